"""Opening and closing librdkafka's handles, and saying what their errors mean."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from consumers.kafka.client import (
    FencedInstanceError,
    OffsetLostError,
    Offsets,
    RefusedError,
    TransientError,
)
from consumers.kafka.deadline import DeadlineThread
from consumers.kafka.properties import OWNED, Properties
from stream_nb.errors import OptionError, StreamNBError

log = logging.getLogger(__name__)

_TUNING = {
    # A full prefetch queue would otherwise stop fetching for a second.
    "fetch.queue.backoff.ms": "5",
    # A new leader is tried after this long, and half a second by default.
    "fetch.error.backoff.ms": "100",
    # Java's and kafka-python's partitioner, so that a key lands in the same place with each.
    "partitioner": "murmur2_random",
    # Callers flush, which bounds the queue. A full one would raise in the middle of a batch.
    "queue.buffering.max.messages": "2147483647",
}
# A sound close takes milliseconds. This fits in the 10 s that Docker allows after SIGTERM.
_CLOSE_TIMEOUT = 5.0
_REFUSALS = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
}


def is_fenced_instance(error: KafkaError) -> bool:
    """Whether the error says that another member has this `group.instance.id`."""
    return (
        error.code() == KafkaError.FENCED_INSTANCE_ID or "fenced by other consumer" in error.str()
    )


class Connections:
    """The connection failures of one librdkafka handle, and the meaning of its errors.

    librdkafka reports a lost connection only to its `logger`. This object is that logger itself,
    and no part of `logging`, so nothing that an application configures can come between them.
    """

    def __init__(self, properties: Properties) -> None:
        self._properties = properties
        self.failures = 0
        self._refusal = ""
        self._last_failure = ""

    def log(self, level: int, template: str, *arguments: object) -> None:
        """Take one event from librdkafka, which calls this inside the handle's `poll`."""
        text = self._properties.redact(template % arguments)
        if text.startswith(("FAIL", "REQTMOUT")):
            self.failures += 1
            if level > logging.DEBUG:
                self._last_failure = text.rpartition("]: ")[2]
        elif text.startswith("TXNERR") and (name := re.search(r"\((\w+)\)$", text)):
            # The calls that follow say only "erroneous state".
            if getattr(KafkaError, name[1], None) in _REFUSALS:
                self._refusal = text.rpartition("]: ")[2]
        elif text.startswith("OIDC"):
            self._last_failure = text.rpartition("]: ")[2].partition("\n")[0]
        log.debug("%s", text)

    def open(self, kind: Any, **settings: Any) -> Any:
        """A handle of the class `kind`. In `settings`, `__` is a dot and None unsets."""
        owned = {name: value for name, value in OWNED.items() if value is not None}
        config: dict[str, Any] = _TUNING | self._properties.with_defaults() | owned
        config["delivery.report.only.error"] = True
        if kind is ck.Consumer:
            del config["delivery.report.only.error"]
        config |= {name.replace("__", "."): value for name, value in settings.items()}
        try:
            return kind({k: v for k, v in config.items() if v is not None}, logger=self)
        except KafkaException as error:
            reason = self._properties.redact(error.args[0].str())
            raise OptionError(f"Kafka properties: {reason}") from None

    def explain(self, error: KafkaError, doing: str) -> StreamNBError:
        """The error to raise for librdkafka's, which says whether to try again."""
        text = self._properties.redact(f"cannot {doing}: {error.str()}")
        if self._refusal:
            return RefusedError(f"cannot write: {self._refusal}")
        if is_fenced_instance(error):
            return FencedInstanceError()
        if error.code() in _REFUSALS:
            return RefusedError(text)
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            return OffsetLostError(text)
        return TransientError(f"{text} ({self._last_failure})" if self._last_failure else text)

    @contextmanager
    def doing(self, what: str, polled: Any = None) -> Iterator[None]:
        """Translate the errors of a block that tries to do `what`.

        `polled` is a handle whose log may hold the cause. It is delivered only inside poll().
        """
        try:
            yield
        except TimeoutError:
            raise self.explain(KafkaError(KafkaError._TIMED_OUT), what) from None
        except (KafkaException, SystemError) as raised:
            # A fatal error comes wrapped, once for each line that is logged while it is raised.
            error: BaseException | None = raised
            while isinstance(error, SystemError):
                error = error.__cause__
            if not isinstance(error, KafkaException):
                raise
            if polled is not None:
                with suppress(KafkaException, SystemError):  # A fatal error is raised again.
                    polled.poll(0)
            raise self.explain(error.args[0], what) from None


def dispose(what: str, action: Callable[[], object], thread: DeadlineThread | None = None) -> None:
    """Run the action that closes a handle, and wait for it only briefly.

    Closing or dropping a handle waits for librdkafka's threads, and they for silent brokers.
    """
    with closing(thread or DeadlineThread()) as call, suppress(KafkaException, SystemError):
        try:
            call(action, _CLOSE_TIMEOUT)
        except TimeoutError:
            log.warning("a Kafka %s is slow to close; going on without waiting for it", what)


def topic_partitions(offsets: Offsets) -> list[TopicPartition]:
    """Offsets in confluent-kafka's form."""
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
