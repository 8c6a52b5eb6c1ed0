"""The adapter for kafka-python."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from operator import attrgetter
from typing import Any
from weakref import WeakSet

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.range import RangePartitionAssignor

from consumers.kafka.client import (
    DEADLINE,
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
from consumers.kafka.deadline import Caller
from consumers.kafka.kafka_python_config import arguments
from consumers.kafka.properties import Properties
from stream_nb.errors import OptionError, StreamNBError

_DEADLINE_MS = int(DEADLINE * 1000)
_READ = Accessors(*map(attrgetter, Accessors._fields))
_TUNING = {"batch_size": 256 << 10, "linger_ms": 5, "bootstrap_timeout_ms": _DEADLINE_MS}
_POLLS_FOR_A_SYNC = 4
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


class _Connections(logging.Handler):
    """kafka-python's network log, the only place where a lost connection or its cause shows.

    The whole process shares it, so at worst a sound producer is retired with an unsound one.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.failures = 0
        self.last_failure = ""
        self._refused_at = -math.inf
        logging.getLogger("kafka.net.connection").setLevel(logging.WARNING)
        logging.getLogger("kafka.net").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "kafka.net.connection":
            self.failures += 1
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


class _Fences(logging.Handler):
    """A fenced static member polls on silently. Only its I/O thread's log tells."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.threads: WeakSet[threading.Thread] = WeakSet()
        logger = logging.getLogger("kafka.coordinator.heartbeat")
        logger.setLevel(logging.ERROR)
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if "fenced" in str(record.msg):
            self.threads.add(threading.current_thread())


_connections, _fences = _Connections(), _Fences()


class _Handle:
    """What the consumer, the producer and the admin client have in common."""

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

    def _explain(self, error: BaseException, doing: str) -> StreamNBError:
        text = self._properties.redact(f"cannot {doing}: {str(error) or 'timed out'}")
        # A failed transaction wraps its cause, sometimes as text alone.
        if errors.FencedInstanceIdError.__name__ in text:
            return NameTakenError()
        if isinstance(error, _REFUSALS) or any(kind.__name__ in text for kind in _REFUSALS):
            return RefusedError(text)
        if isinstance(error, errors.KafkaConfigurationError):
            return OptionError(text)
        if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
            return OffsetLostError(text)
        cause = self._properties.redact(_connections.last_failure)
        logs_in = "sasl" in self._properties.given.get("security.protocol", "").lower()
        # The client often loses the refusal that comes just before the broker hangs up.
        if doing == "connect" and logs_in and "socket disconnected" in cause:
            cause = "the broker hung up, as it does when authentication fails"
        return TransientError(f"{text} ({cause})" if cause else text)


class _Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where it may not wait for the cluster."""

    def __init__(self, owner: "PythonConsumer", consumer: Any) -> None:
        self._owner = owner
        self._consumer = consumer

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        partitions = sorted(assigned)
        self._owner.io_thread = threading.current_thread()
        self._consumer.pause(*partitions)
        for partition in partitions:
            self._consumer.seek(partition, 0)  # Without a position, poll() would raise.
        membership = self._consumer.group_metadata()
        self._owner.generation = membership.generation_id
        self._owner.assignment = Assignment(tuple(Partition(*p) for p in partitions), membership)

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._owner.assignment = None

    on_partitions_lost = on_partitions_revoked


class PythonConsumer(_Handle, Consumer):
    def __init__(self, properties: Properties, group: str, member: bool) -> None:
        super().__init__(
            properties,
            kafka.KafkaConsumer,
            group_id=group,
            auto_offset_reset="none",
            enable_auto_commit=False,
            isolation_level="read_committed",
            partition_assignment_strategy=(RangePartitionAssignor,),
            **({} if member else {"group_instance_id": None}),
        )
        self.io_thread: threading.Thread | None = None
        self._subscribed: list[str] = []
        self._reading: list[Any] = []
        self._sought: Assignment | None = None
        self.generation = -1
        self._polls_since_join = 0

    def subscribe(self, topics: Sequence[str]) -> None:
        self._subscribed = list(topics)
        self._client.subscribe(list(topics), listener=_Listener(self, self._client))
        with self._doing("subscribe"):
            # A leader that joins before it has their metadata assigns nothing.
            for topic in topics:
                self._client.partitions_for_topic(topic)

    def seek(self, offsets: Offsets) -> None:
        self._reading = [TopicPartition(*partition) for partition in offsets]
        self._sought = self.assignment
        if not self._subscribed:
            self._client.assign(self._reading)
        try:
            with self._doing("seek"):
                for partition, offset in zip(self._reading, offsets.values(), strict=True):
                    self._client.seek(partition, offset)
                self._client.resume(*self._reading)
        except (ValueError, KeyError):
            raise TransientError("the group rebalanced during a seek") from None

    def poll(self, limit: int, timeout: float) -> Batch:
        if self.io_thread in _fences.threads:
            raise NameTakenError
        before = self.assignment
        with self._doing("read"):
            fetched = self._client.poll(timeout * 1000, limit)
            if self._subscribed and self.assignment is None:
                self._await_assignment()
            elif self.assignment is before is self._sought:
                batch = Batch(list(chain.from_iterable(fetched.values())), _READ)
                batch.positions = self._positions(fetched)
                if self.assignment is before:
                    return batch
        return Batch([], _READ)

    def _await_assignment(self) -> None:
        """A join that completes between two polls is begun again, so stay inside poll(). If
        added partitions caused it, it is not even begun again, and only leaving gets it going.
        """
        self._client.poll(1000)  # It loses no records: a new assignment is paused.
        generation = self._client.group_metadata().generation_id
        has_joined = self.assignment is None and generation > self.generation
        self._polls_since_join = self._polls_since_join + 1 if has_joined else 0
        if self._polls_since_join >= _POLLS_FOR_A_SYNC:
            self._client.unsubscribe()
            self.subscribe(self._subscribed)

    def _positions(self, fetched: Mapping[Any, list[Any]]) -> Offsets:
        positions = {Partition(*p): records[-1].offset + 1 for p, records in fetched.items()}
        for partition in self._reading:
            if (position := self._client.position(partition, timeout_ms=0)) is not None:
                positions[Partition(*partition)] = position
        return positions

    def committed(self, partitions: Sequence[Partition]) -> Offsets:
        with self._doing("read the group's offsets"):
            found = {
                partition: self._client.committed(
                    TopicPartition(*partition), timeout_ms=_DEADLINE_MS
                )
                for partition in partitions
            }
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2000)


class PythonProducer(_Handle, Producer):
    def __init__(
        self, properties: Properties, topics: Sequence[str], transactional_id: str | None
    ) -> None:
        super().__init__(
            properties,
            kafka.KafkaProducer,
            transactional_id=transactional_id,
            enable_idempotence=True,
            acks="all",
            max_block_ms=_DEADLINE_MS,
        )
        self._unconfirmed: list[Any] = []
        self._caller = Caller()
        try:
            with self._doing("start a producer"):
                for topic in topics:
                    self._client.partitions_for(topic)
                if transactional_id:
                    self._caller(self._client.init_transactions)
        except StreamNBError:
            self.close()
            raise

    def _within_deadline(self, doing: str, call: Callable[[], Any]) -> None:
        with self._doing(doing):
            self._caller(call)

    def begin(self) -> None:
        with self._doing("begin a transaction"):
            self._client.begin_transaction()

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers = (),
        partition: int | None = None,
    ) -> None:
        # kafka-python refuses a null header, and a null value without a key.
        filled = [(name, content or b"") for name, content in headers]
        if value is None and key is None:
            key = b""
        with self._doing(f"write to {topic}"):
            self._unconfirmed.append(self._client.send(topic, value, key, filled, partition))

    def send_all(self, topic: str, values: Iterable[bytes], keys: Iterable[bytes | None]) -> None:
        send = self._client.send
        with self._doing(f"write to {topic}"):
            self._unconfirmed += [send(topic, v, k) for v, k in zip(values, keys, strict=False)]

    def flush(self) -> None:
        sent, self._unconfirmed = self._unconfirmed, []
        with self._doing("write"):
            self._client.flush(DEADLINE)
            for failure in filter(None, map(attrgetter("exception"), sent)):
                raise failure

    def send_offsets(self, offsets: Offsets, assignment: Assignment) -> None:
        if assignment.membership.generation_id < 0:
            # The broker takes this to mean "do not check", which would let a zombie commit.
            raise TransientError("this worker is no longer a member of its group")
        listed = {TopicPartition(*p): OffsetAndMetadata(offset) for p, offset in offsets.items()}
        self._within_deadline(
            "commit offsets",
            lambda: self._client.send_offsets_to_transaction(listed, assignment.membership),
        )

    def commit(self) -> None:
        self.flush()
        failures = _connections.failures
        self._within_deadline("commit", self._client.commit_transaction)
        if _connections.failures != failures:
            raise TransientError("a connection dropped during a commit")

    def abort(self) -> None:
        self._within_deadline("abort", self._client.abort_transaction)

    def close(self) -> None:
        self._caller.close()
        if not self._try_to_close():
            threading.Thread(target=self._keep_closing, daemon=True).start()

    def _try_to_close(self) -> bool:
        # Its close() first flushes, and leaves everything open if that times out.
        with suppress(errors.KafkaError):
            self._client.close(timeout=0)
            return True
        return False

    def _keep_closing(self) -> None:
        """Whatever it still sends meanwhile belongs to a transaction that is never committed."""
        while not self._try_to_close():
            time.sleep(0.5)


class PythonAdmin(_Handle, Admin):
    def __init__(self, properties: Properties) -> None:
        super().__init__(properties, kafka.KafkaAdminClient, request_timeout_ms=_DEADLINE_MS)

    def describe(self, topic: str) -> Topic | None:
        with self._doing(f"describe {topic}"):
            (found,) = self._client.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])()
        numbers = range(len(found["partitions"]))
        return Topic(str(found["topic_id"]), tuple(Partition(topic, n) for n in numbers))

    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        with self._doing(f"create {topic}"), suppress(errors.TopicAlreadyExistsError):
            self._client.create_topics(
                {topic: {"num_partitions": partitions or -1, "configs": dict(config)}}
            )

    def config(self, topic: str) -> dict[str, str]:
        with self._doing(f"read the settings of {topic}"):
            resource = ConfigResource("TOPIC", topic)
            found = self._client.describe_configs([resource], config_filter="all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def offsets(self, partitions: Sequence[Partition], time: int) -> Offsets:
        if not partitions:
            return {}
        with self._doing(f"list the offsets of {partitions[0].topic}"):
            found = self._client.list_partition_offsets(
                {TopicPartition(*partition): time for partition in partitions}
            )
        return {Partition(*partition): entry.offset for partition, entry in found.items()}

    def trim(self, partition: Partition, offset: int) -> None:
        with self._doing(f"trim {partition.topic}"):
            self._client.delete_records({TopicPartition(*partition): offset})

    def close(self) -> None:
        self._client.close()


class PythonClient(Client):
    def consumer(self, group: str, member: bool = False) -> Consumer:
        return PythonConsumer(self.properties, group, member)

    def producer(self, topics: Sequence[str], transactional_id: str | None = None) -> Producer:
        return PythonProducer(self.properties, topics, transactional_id)

    def admin(self) -> Admin:
        return PythonAdmin(self.properties)
