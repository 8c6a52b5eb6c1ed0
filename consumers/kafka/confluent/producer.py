"""confluent-kafka's producer."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from itertools import repeat
from typing import Any, override

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException

from consumers.kafka.client import (
    DEADLINE,
    Assignment,
    Headers,
    Offsets,
    Producer,
    TransientError,
)
from consumers.kafka.confluent.handles import Connections, dispose, topic_partitions
from consumers.kafka.deadline import DeadlineThread
from consumers.kafka.properties import Properties
from stream_nb.errors import StreamNBError


class ConfluentProducer(Producer):
    """A `Producer` over confluent-kafka's."""

    def __init__(
        self, properties: Properties, topics: Sequence[str], transactional_id: str | None
    ) -> None:
        self._connections = Connections(properties)
        self._undelivered: list[KafkaError] = []
        undelivered = self._undelivered
        # librdkafka reports a failure that is like the last ones only under this debug context.
        contexts = ",".join(filter(None, [properties.given.get("debug"), "broker"]))
        self._producer = self._connections.open(
            ck.Producer,
            transactional__id=transactional_id,
            debug=contexts,
            # A transaction reports its own failures, and a callback costs time for each message.
            on_delivery=None if transactional_id else lambda error, _: undelivered.append(error),
        )
        self._thread = DeadlineThread()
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
        self._thread(partial(call, *arguments, DEADLINE))

    @override
    def begin(self) -> None:
        with self._doing("begin a transaction"):
            self._producer.begin_transaction()

    @override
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

    @override
    def send_all(self, topic: str, values: Iterable[bytes], keys: Iterable[bytes | None]) -> None:
        with self._doing(f"write to {topic}"):
            deque(map(self._producer.produce, repeat(topic), values, keys), maxlen=0)

    @override
    def flush(self) -> None:
        with self._doing("write"):
            if self._producer.flush(DEADLINE):
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            if self._undelivered:
                raise KafkaException(self._undelivered[0])

    @override
    def send_offsets(self, offsets: Offsets, assignment: Assignment) -> None:
        with self._doing("commit offsets"):
            self._within_deadline(
                self._producer.send_offsets_to_transaction,
                topic_partitions(offsets),
                assignment.membership,
            )

    @override
    def commit(self) -> None:
        with self._doing("commit"):
            self._producer.poll(0)  # The log is delivered only inside poll().
            failures = self._connections.failures
            self._within_deadline(self._producer.commit_transaction)
            self._producer.poll(0)
        if self._connections.failures != failures:
            raise TransientError("a connection dropped during a commit")

    @override
    def abort(self) -> None:
        with self._doing("abort"):
            self._within_deadline(self._producer.abort_transaction)

    @override
    def close(self) -> None:
        # Its own close() hangs on a silent connection.
        if self._producer is not None:
            with suppress(StreamNBError), self._doing("close"):
                self._producer.purge(blocking=False)
                self._producer.poll(0)
            last_reference, self._producer = [self._producer], None
            dispose("producer", last_reference.clear, self._thread)
