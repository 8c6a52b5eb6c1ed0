"""kafka-python's consumer."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any
from weakref import WeakSet

import kafka
from kafka import TopicPartition, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor

from consumers.kafka.client import (
    Accessors,
    Assignment,
    Consumer,
    NameTakenError,
    Offsets,
    Partition,
    Polled,
    TransientError,
)
from consumers.kafka.kafka_python.handles import DEADLINE_MS, Handle
from consumers.kafka.properties import Properties

_READ = Accessors(*map(attrgetter, Accessors._fields))
_POLLS_FOR_A_SYNC = 4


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


_fences = _Fences()


class _Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where it may not wait for the cluster."""

    def __init__(self, owner: PythonConsumer, consumer: Any) -> None:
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


class PythonConsumer(Handle, Consumer):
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
        except ValueError, KeyError:
            raise TransientError("the group rebalanced during a seek") from None

    def poll(self, limit: int, timeout: float) -> Polled:
        if self.io_thread in _fences.threads:
            raise NameTakenError
        before = self.assignment
        with self._doing("read"):
            fetched = self._client.poll(timeout * 1000, limit)
            if self._subscribed and self.assignment is None:
                self._await_assignment()
            elif self.assignment is before is self._sought:
                batch = Polled(list(chain.from_iterable(fetched.values())), _READ)
                batch.positions = self._positions(fetched)
                if self.assignment is before:
                    return batch
        return Polled([], _READ)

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
                    TopicPartition(*partition), timeout_ms=DEADLINE_MS
                )
                for partition in partitions
            }
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2000)
