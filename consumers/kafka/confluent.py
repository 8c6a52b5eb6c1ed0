"""The adapter for confluent-kafka (librdkafka)."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import repeat
from typing import Any
from uuid import UUID

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka import admin as ck_admin

from consumers.kafka.client import (
    DEADLINE,
    EARLIEST,
    LATEST,
    Accessors,
    Admin,
    Assignment,
    Batch,
    Client,
    Consumer,
    Headers,
    NameTakenError,
    OffsetLostError,
    Offsets,
    Partition,
    Producer,
    RefusedError,
    Topic,
    TransientError,
)
from consumers.kafka.deadline import LAST_DEADLINE, Caller
from consumers.kafka.properties import OWNED, Properties
from stream_nb.errors import OptionError, StreamNBError

log = logging.getLogger(__name__)

_READ = Accessors(
    Message.topic,
    Message.partition,
    Message.offset,
    Message.key,
    Message.value,
    Message.headers,
    lambda message: message.timestamp()[1],
)
_TUNING = {
    # A full prefetch queue would otherwise stop fetching for a second.
    "fetch.queue.backoff.ms": "5",
    "fetch.error.backoff.ms": "100",
    # Java's and kafka-python's partitioner, so that a key lands in the same place with each.
    "partitioner": "murmur2_random",
    # Callers flush, which bounds the queue. A full one would raise in the middle of a batch.
    "queue.buffering.max.messages": "2147483647",
}
_PATIENCE_AT_CLOSE = 5.0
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


def _tells_of_a_fence(error: KafkaError) -> bool:
    return (
        error.code() == KafkaError.FENCED_INSTANCE_ID or "fenced by other consumer" in error.str()
    )


class _Connections(logging.Handler):
    """One librdkafka handle's log, which is the only place where a lost connection shows."""

    def __init__(self, properties: Properties) -> None:
        super().__init__()
        self._properties = properties
        self.failures = 0
        self._refusal = ""
        self._last_failure = ""

    def emit(self, record: logging.LogRecord) -> None:
        text = self._properties.redact(record.getMessage())
        if text.startswith(("FAIL", "REQTMOUT")):
            self.failures += 1
            self._last_failure = text.rpartition("]: ")[2]
        elif text.startswith("TXNERR") and (name := re.search(r"\((\w+)\)$", text)):
            # The calls that follow say only "erroneous state".
            if getattr(KafkaError, name[1], None) in _REFUSALS:
                self._refusal = text.rpartition("]: ")[2]
        elif text.startswith("OIDC"):
            self._last_failure = text.rpartition("]: ")[2].partition("\n")[0]
        log.debug("%s", text)

    def open(self, kind: Any, **settings: Any) -> Any:
        # Outside the logging tree, so that no application's log level can silence it.
        logger = logging.Logger("librdkafka", logging.DEBUG)
        logger.addHandler(self)
        owned = {name: value for name, value in OWNED.items() if value is not None}
        config: dict[str, Any] = _TUNING | self._properties.with_defaults() | owned
        config["delivery.report.only.error"] = True
        if kind is ck.Consumer:
            del config["delivery.report.only.error"]
        config |= {name.replace("__", "."): value for name, value in settings.items()}
        try:
            return kind({k: v for k, v in config.items() if v is not None}, logger=logger)
        except KafkaException as error:
            reason = self._properties.redact(error.args[0].str())
            raise OptionError(f"Kafka properties: {reason}") from None

    def explain(self, error: KafkaError, doing: str) -> StreamNBError:
        text = self._properties.redact(f"cannot {doing}: {error.str()}")
        if self._refusal:
            return RefusedError(f"cannot write: {self._refusal}")
        if _tells_of_a_fence(error):
            return NameTakenError()
        if error.code() in _REFUSALS:
            return RefusedError(text)
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            return OffsetLostError(text)
        return TransientError(f"{text} ({self._last_failure})" if self._last_failure else text)

    @contextmanager
    def doing(self, what: str, polled: Any = None) -> Iterator[None]:
        """`polled` is a handle whose log may hold the cause. It is delivered only inside poll()."""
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


def _dispose(what: str, action: Callable[[], object], caller: Caller | None = None) -> None:
    """Closing or dropping a handle waits for librdkafka's threads, and they for silent brokers."""
    with closing(caller or Caller()) as call, suppress(KafkaException, SystemError):
        try:
            call(action, _PATIENCE_AT_CLOSE)
        except TimeoutError:
            log.warning("a Kafka %s is slow to close; going on without waiting for it", what)


def _listed(offsets: Offsets) -> list[TopicPartition]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]


class ConfluentConsumer(Consumer):
    def __init__(self, properties: Properties, group: str, member: bool) -> None:
        self._connections = _Connections(properties)
        anonymous = {} if member else {"group__instance__id": None}
        self._consumer = self._connections.open(ck.Consumer, group__id=group, **anonymous)
        self._topics: set[str] = set()
        self._is_closing = self._is_fenced = False

    def subscribe(self, topics: Sequence[str]) -> None:
        self._consumer.subscribe(
            list(topics), on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
        )

    def _assigned(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        consumer.assign([])  # Fetch nothing until `seek` says from where.
        if self._is_closing:
            return
        self.assignment = Assignment(
            tuple(Partition(each.topic, each.partition) for each in partitions),
            consumer.consumer_group_metadata(),
        )

    def _revoked(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        self.assignment = None

    def seek(self, offsets: Offsets) -> None:
        self._topics = {partition.topic for partition in offsets}
        with self._connections.doing("seek"):
            # Unlike seek(), assign() works before the first fetch and after a failed one.
            self._consumer.assign(_listed(offsets))

    def poll(self, limit: int, timeout: float) -> Batch:
        if self._is_fenced:
            raise NameTakenError
        before = self.assignment
        with self._connections.doing("read"):
            # consume() waits until it has all that was asked for, so wait for just one.
            messages = self._consumer.consume(limit, 0)
            if not messages and timeout and self.assignment is before:
                messages = self._consumer.consume(1, timeout)
                if messages and limit > 1:
                    messages += self._consumer.consume(limit - 1, 0)
        errors = list(filter(None, map(Message.error, messages)))
        # It is told only once, often along with a revocation, and then polls on silently.
        self._is_fenced = any(map(_tells_of_a_fence, errors))
        if self._is_fenced:
            raise NameTakenError
        if self.assignment is not before:
            return Batch([], _READ)
        ends: Offsets = {}
        if errors:
            ends = dict(self._end_of(message) for message in messages if message.error())
            messages = [message for message in messages if not message.error()]
        batch = Batch(messages, _READ)
        batch.positions = self._positions_after(batch)
        for partition, end in ends.items():
            batch.positions[partition] = max(end, batch.positions.get(partition, 0))
        return batch

    def _end_of(self, event: Any) -> tuple[Partition, int]:
        # position() is updated on another thread, so around a seek it can be stale. These
        # events come in order with the records, and they too pass transaction markers.
        if event.error().code() != KafkaError._PARTITION_EOF:
            raise self._connections.explain(event.error(), f"read {event.topic() or 'the input'}")
        return Partition(event.topic(), event.partition()), event.offset()

    def _positions_after(self, batch: Batch) -> Offsets:
        if len(self._topics) == 1:
            (topic,) = self._topics
            last = dict(zip(batch.partitions, batch.offsets, strict=True))
            return {Partition(topic, number): offset + 1 for number, offset in last.items()}
        places = zip(batch.topics, batch.partitions, strict=True)
        latest = dict(zip(places, batch.offsets, strict=True))
        return {Partition(*place): offset + 1 for place, offset in latest.items()}

    def committed(self, partitions: Sequence[Partition]) -> Offsets:
        if not partitions:
            return {}
        with self._connections.doing("read the group's offsets"):
            found = self._consumer.committed([TopicPartition(*p) for p in partitions], DEADLINE)
            for each in found:
                if each.error:
                    raise KafkaException(each.error)
        return {Partition(p.topic, p.partition): p.offset for p in found if p.offset >= 0}

    def close(self) -> None:
        self._is_closing = True
        _dispose("consumer", self._consumer.close)


class ConfluentProducer(Producer):
    def __init__(
        self, properties: Properties, topics: Sequence[str], transactional_id: str | None
    ) -> None:
        self._connections = _Connections(properties)
        self._undelivered: list[KafkaError] = []
        undelivered = self._undelivered
        self._producer = self._connections.open(
            ck.Producer,
            transactional__id=transactional_id,
            # A transaction reports its own failures, and a callback costs time for each message.
            on_delivery=None if transactional_id else lambda error, _: undelivered.append(error),
        )
        self._caller = Caller()
        with ExitStack() as undo, self._doing("start a producer"):
            undo.callback(self.close)
            # A topic first met in produce() waits up to a second for its metadata, and
            # init_transactions() half a second for a connection.
            for topic in topics:
                self._producer.list_topics(topic, DEADLINE)
            if transactional_id:
                self._within_deadline(self._producer.init_transactions)
            undo.pop_all()

    def _doing(self, what: str) -> AbstractContextManager[None]:
        return self._connections.doing(what, self._producer)

    def _within_deadline(self, call: Callable[..., None], *arguments: Any) -> None:
        self._caller(partial(call, *arguments, DEADLINE))

    def begin(self) -> None:
        with self._doing("begin a transaction"):
            self._producer.begin_transaction()

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers = (),
        partition: int | None = None,
    ) -> None:
        with self._doing(f"write to {topic}"):
            self._producer.produce(
                topic, value, key, -1 if partition is None else partition, headers=list(headers)
            )

    def send_all(self, topic: str, values: Iterable[bytes], keys: Iterable[bytes | None]) -> None:
        with self._doing(f"write to {topic}"):
            deque(map(self._producer.produce, repeat(topic), values, keys), maxlen=0)

    def flush(self) -> None:
        with self._doing("write"):
            if self._producer.flush(DEADLINE):
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            if self._undelivered:
                raise KafkaException(self._undelivered[0])

    def send_offsets(self, offsets: Offsets, assignment: Assignment) -> None:
        with self._doing("commit offsets"):
            self._within_deadline(
                self._producer.send_offsets_to_transaction, _listed(offsets), assignment.membership
            )

    def commit(self) -> None:
        with self._doing("commit"):
            self._producer.poll(0)  # The log is delivered only inside poll().
            failures = self._connections.failures
            self._within_deadline(self._producer.commit_transaction)
            self._producer.poll(0)
        if self._connections.failures != failures:
            raise TransientError("a connection dropped during a commit")

    def abort(self) -> None:
        with self._doing("abort"):
            self._within_deadline(self._producer.abort_transaction)

    def close(self) -> None:
        # Its own close() hangs on a silent connection.
        if self._producer is not None:
            with suppress(StreamNBError), self._doing("close"):
                self._producer.purge(blocking=False)
                self._producer.poll(0)
            last_reference, self._producer = [self._producer], None
            _dispose("producer", last_reference.clear, self._caller)


class ConfluentAdmin(Admin):
    def __init__(self, properties: Properties) -> None:
        self._connections = _Connections(properties)
        self._admin = self._connections.open(ck_admin.AdminClient)

    def _results(self, doing: str, futures: Mapping[Any, Any], allow: int = 0) -> dict[Any, Any]:
        with self._connections.doing(doing):
            try:
                return {key: future.result(LAST_DEADLINE) for key, future in futures.items()}
            except KafkaException as error:
                if error.args[0].code() == allow:
                    return {}
                raise
            finally:
                self._admin.poll(0)  # Or its log would pile up.

    def describe(self, topic: str) -> Topic | None:
        futures = self._admin.describe_topics(ck.TopicCollection([topic]), request_timeout=DEADLINE)
        found = self._results(f"describe {topic}", futures, KafkaError.UNKNOWN_TOPIC_OR_PART)
        if not found:
            return None
        id_ = found[topic].topic_id
        high, low = id_.get_most_significant_bits(), id_.get_least_significant_bits()
        return Topic(
            str(UUID(int=(high % 2**64) << 64 | low % 2**64)),
            tuple(Partition(topic, number) for number in range(len(found[topic].partitions))),
        )

    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        new = ck_admin.NewTopic(topic, partitions or -1, config=dict(config))  # type: ignore[attr-defined]
        futures = self._admin.create_topics([new], request_timeout=DEADLINE)
        self._results(f"create {topic}", futures, KafkaError.TOPIC_ALREADY_EXISTS)

    def config(self, topic: str) -> dict[str, str]:
        resource = ck_admin.ConfigResource("topic", topic)  # type: ignore[attr-defined]
        futures = self._admin.describe_configs([resource], request_timeout=DEADLINE)
        entries = self._results(f"read the settings of {topic}", futures)[resource]
        return {name: entry.value for name, entry in entries.items()}

    def offsets(self, partitions: Sequence[Partition], time: int) -> Offsets:
        if not partitions:
            return {}
        specs: Any = ck_admin.OffsetSpec  # type: ignore[attr-defined]
        named = {EARLIEST: specs.earliest(), LATEST: specs.latest()}
        spec = named[time] if time in named else specs.for_timestamp(time)
        futures = self._admin.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=ck.IsolationLevel.READ_UNCOMMITTED,
            request_timeout=DEADLINE,
        )
        found = self._results(f"list the offsets of {partitions[0].topic}", futures)
        return {Partition(p.topic, p.partition): info.offset for p, info in found.items()}

    def trim(self, partition: Partition, offset: int) -> None:
        futures = self._admin.delete_records(_listed({partition: offset}), request_timeout=DEADLINE)
        self._results(f"trim {partition.topic}", futures)

    def close(self) -> None:
        last_reference, self._admin = [self._admin], None
        _dispose("admin client", last_reference.clear)


class ConfluentClient(Client):
    def consumer(self, group: str, member: bool = False) -> Consumer:
        return ConfluentConsumer(self.properties, group, member)

    def producer(self, topics: Sequence[str], transactional_id: str | None = None) -> Producer:
        return ConfluentProducer(self.properties, topics, transactional_id)

    def admin(self) -> Admin:
        return ConfluentAdmin(self.properties)
