"""kafka-python's producer."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, override

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors

from consumers.kafka.client import (
    DEADLINE,
    Assignment,
    Headers,
    Offsets,
    Producer,
    TransientError,
)
from consumers.kafka.deadline import DeadlineThread
from consumers.kafka.kafka_python.handles import DEADLINE_MS, Handle
from consumers.kafka.properties import Properties
from stream_nb.errors import StreamNBError

# kafka-python gives closed connections only as a rate. Over a window that never ends, and beside
# which a process's age is nothing, the rate times the window is their count.
_METRICS_WINDOW = 1e12


class PythonProducer(Handle, Producer):
    """A `Producer` over kafka-python's `KafkaProducer`."""

    def __init__(
        self, properties: Properties, topics: Sequence[str], transactional_id: str | None
    ) -> None:
        super().__init__(
            properties,
            kafka.KafkaProducer,
            transactional_id=transactional_id,
            enable_idempotence=True,
            acks="all",
            max_block_ms=DEADLINE_MS,
            metrics_sample_window_ms=_METRICS_WINDOW * 1000,
        )
        self._close_rate = self._metric("connection-close-rate")
        self._unconfirmed: list[Any] = []
        self._thread = DeadlineThread()
        try:
            with self._doing("start a producer"):
                for topic in topics:
                    self._client.partitions_for(topic)
                if transactional_id:
                    self._thread(self._client.init_transactions)
        except StreamNBError:
            self.close()
            raise

    def _within_deadline(self, doing: str, call: Callable[[], Any]) -> None:
        with self._doing(doing):
            self._thread(call)

    @override
    def begin(self) -> None:
        with self._doing("begin a transaction"):
            self._client.begin_transaction()

    @override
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

    @override
    def send_all(self, topic: str, values: Iterable[bytes], keys: Iterable[bytes | None]) -> None:
        send = self._client.send
        with self._doing(f"write to {topic}"):
            self._unconfirmed += [send(topic, v, k) for v, k in zip(values, keys, strict=False)]

    @override
    def flush(self) -> None:
        sent, self._unconfirmed = self._unconfirmed, []
        with self._doing("write"):
            self._client.flush(DEADLINE)
            for failure in filter(None, map(attrgetter("exception"), sent)):
                raise failure

    @override
    def send_offsets(self, offsets: Offsets, assignment: Assignment) -> None:
        if assignment.membership.generation_id < 0:
            # The broker takes this to mean "do not check", which would let a zombie commit.
            raise TransientError("this worker is no longer a member of its group")
        topic_partitions = {
            TopicPartition(*p): OffsetAndMetadata(offset) for p, offset in offsets.items()
        }
        self._within_deadline(
            "commit offsets",
            lambda: self._client.send_offsets_to_transaction(
                topic_partitions, assignment.membership
            ),
        )

    @override
    def commit(self) -> None:
        self.flush()
        closed = self._closed_connections()
        self._within_deadline("commit", self._client.commit_transaction)
        if self._closed_connections() != closed:
            raise TransientError("a connection dropped during a commit")

    def _closed_connections(self) -> int:
        return round(self._close_rate() * _METRICS_WINDOW)

    @override
    def abort(self) -> None:
        self._within_deadline("abort", self._client.abort_transaction)

    @override
    def close(self) -> None:
        self._thread.close()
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
