"""kafka-python's consumer."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain
from operator import attrgetter
from typing import Any, override

import kafka
from kafka import TopicPartition, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor

from consumers.kafka.client import (
    Accessors,
    Assignment,
    Consumer,
    FencedInstanceError,
    Offsets,
    Partition,
    Polled,
    TransientError,
)
from consumers.kafka.kafka_python.admin import PythonAdmin
from consumers.kafka.kafka_python.handles import DEADLINE_MS, Handle
from consumers.kafka.properties import Properties

_READ = Accessors(*map(attrgetter, Accessors._fields))
# Each poll lasts a second, and a sound join is followed by its assignment well within four.
_POLLS_FOR_A_SYNC = 4
# One late heartbeat is usual on a busy machine, and each check costs a new connection.
_MISSED_HEARTBEATS = 3


class _Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where it may not wait for the cluster."""

    def __init__(self, owner: PythonConsumer, consumer: Any) -> None:
        self._owner = owner
        self._consumer = consumer

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        partitions = sorted(assigned)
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
    """A `Consumer` over kafka-python's `KafkaConsumer`."""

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
        self._seconds_since_heartbeat = self._metric("last-heartbeat-seconds-ago")
        interval = int(properties.with_defaults()["heartbeat.interval.ms"]) / 1000
        self._longest_silence = _MISSED_HEARTBEATS * interval
        self._checked_at = time.monotonic()
        self._subscribed: list[str] = []
        self._reading: list[Any] = []
        self._sought: Assignment | None = None
        self.generation = -1
        self._polls_since_join = 0

    @override
    def subscribe(self, topics: Sequence[str]) -> None:
        self._subscribed = list(topics)
        self._client.subscribe(list(topics), listener=_Listener(self, self._client))
        with self._doing("subscribe"):
            # A leader that joins before it has their metadata assigns nothing.
            for topic in topics:
                self._client.partitions_for_topic(topic)

    @override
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

    @override
    def poll(self, limit: int, timeout: float) -> Polled:
        before = self.assignment
        if before is not None and self._is_fenced(before):
            raise FencedInstanceError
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

    def _is_fenced(self, assignment: Assignment) -> bool:
        """A fenced static member stops its heartbeats and polls on with no error. An outage stops
        them too, so the coordinator is asked who holds the instance id.
        """
        member = assignment.membership
        if member.group_instance_id is None:
            return False
        silence = min(self._seconds_since_heartbeat(), time.monotonic() - self._checked_at)
        if silence < self._longest_silence:
            return False
        try:
            with closing(PythonAdmin(self._properties)) as admin:
                holder = admin.static_members(member.group_id).get(member.group_instance_id)
        finally:
            self._checked_at = time.monotonic()
        return holder not in (None, member.member_id) and self.assignment is assignment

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

    @override
    def committed(self, partitions: Sequence[Partition]) -> Offsets:
        with self._doing("read the group's offsets"):
            found = {
                partition: self._client.committed(
                    TopicPartition(*partition), timeout_ms=DEADLINE_MS
                )
                for partition in partitions
            }
        return {partition: offset for partition, offset in found.items() if offset is not None}

    @override
    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2000)
