"""Opening kafka-python's clients, and saying what their errors mean."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors

from consumers.kafka.client import (
    DEADLINE,
    FencedInstanceError,
    OffsetLostError,
    RefusedError,
    TransientError,
)
from consumers.kafka.kafka_python.config import arguments
from consumers.kafka.properties import Properties
from stream_nb.errors import OptionError, StreamNBError

DEADLINE_MS = int(DEADLINE * 1000)
# Each request is costly in Python, so batches are large, and linger as long as librdkafka's do.
_TUNING = {"batch_size": 256 << 10, "linger_ms": 5, "bootstrap_timeout_ms": DEADLINE_MS}
_REFUSED_LOGIN = re.compile("sasl|ssl", re.IGNORECASE)
_REFUSALS = (
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidConfigurationError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
)


class _FailureCauses(logging.Handler):
    """Why a connection last failed, which kafka-python tells only its log.

    It adds a hint to an error's text. Nothing is decided by it, since logging can be turned off.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.last_failure = ""
        self._refused_at = -math.inf
        logging.getLogger("kafka.net").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        causes = [each for each in record.args or () if isinstance(each, Exception)]
        if not causes or isinstance(
            causes[0], errors.KafkaTimeoutError | errors.RequestTimedOutError
        ):
            return
        cause = str(causes[0])
        if _REFUSED_LOGIN.search(f"{type(causes[0]).__name__} {cause}"):
            self.last_failure, self._refused_at = cause, time.monotonic()
        # Vaguer failures follow a refusal, up to and a little past the deadline.
        elif time.monotonic() - self._refused_at > 3 * DEADLINE:
            self.last_failure = cause


_causes = _FailureCauses()


class Handle:
    """The base of the three adapters: one kafka-python client, and the meaning of its errors."""

    def __init__(self, properties: Properties, kind: Any, **settings: Any) -> None:
        self._properties = properties
        wanted = _TUNING | arguments(properties) | {"allow_auto_create_topics": False} | settings
        try:
            with self._doing("connect"):
                self._client = kind(**{k: v for k, v in wanted.items() if k in kind.DEFAULT_CONFIG})
        except (ValueError, OSError, AssertionError) as error:
            raise OptionError(properties.redact(f"Kafka properties: {error}")) from None

    @contextmanager
    def _doing(self, what: str) -> Iterator[None]:
        try:
            yield
        except (errors.KafkaError, TimeoutError) as error:
            raise self._explain(error, what) from None

    def _metric(self, name: str) -> Callable[[], float]:
        """A function that reads one of the client's metrics."""
        (metric,) = (m for key, m in self._client.metrics(raw=True).items() if key.name == name)
        read: Callable[[], float] = metric.value
        return read

    def _explain(self, error: BaseException, doing: str) -> StreamNBError:
        text = self._properties.redact(f"cannot {doing}: {str(error) or 'timed out'}")
        # A failed transaction wraps its cause, sometimes as text alone.
        if errors.FencedInstanceIdError.__name__ in text:
            return FencedInstanceError()
        if isinstance(error, _REFUSALS) or any(kind.__name__ in text for kind in _REFUSALS):
            return RefusedError(text)
        if isinstance(error, errors.UnsupportedCodecError):
            return RefusedError(
                f"{text}; kafka-python needs a package for each codec, and lz4 has no build for "
                "Python 3.15; use --client confluent-kafka"
            )
        if isinstance(error, errors.KafkaConfigurationError):
            return OptionError(text)
        if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
            return OffsetLostError(text)
        cause = self._properties.redact(_causes.last_failure)
        logs_in = "sasl" in self._properties.given.get("security.protocol", "").lower()
        # The client often loses the refusal that comes just before the broker hangs up.
        if doing == "connect" and logs_in and "socket disconnected" in cause:
            cause = "the broker hung up, as it does when authentication fails"
        return TransientError(f"{text} ({cause})" if cause else text)
