"""confluent-kafka's consumer."""

from collections.abc import Sequence
from typing import Any, override

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from consumers.kafka.client import (
    DEADLINE,
    Accessors,
    Assignment,
    Consumer,
    FencedInstanceError,
    Offsets,
    Partition,
    Polled,
)
from consumers.kafka.confluent.handles import (
    Connections,
    dispose,
    is_fenced_instance,
    topic_partitions,
)
from consumers.kafka.properties import Properties

_READ = Accessors(
    Message.topic,
    Message.partition,
    Message.offset,
    Message.key,
    Message.value,
    Message.headers,
    lambda message: message.timestamp()[1],
)


class ConfluentConsumer(Consumer):
    """A `Consumer` over confluent-kafka's."""

    def __init__(self, properties: Properties, group: str, member: bool) -> None:
        self._connections = Connections(properties)
        anonymous = {} if member else {"group__instance__id": None}
        self._consumer = self._connections.open(ck.Consumer, group__id=group, **anonymous)
        self._topics: set[str] = set()
        self._is_closing = self._is_fenced = False

    @override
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

    @override
    def seek(self, offsets: Offsets) -> None:
        self._topics = {partition.topic for partition in offsets}
        with self._connections.doing("seek"):
            # Unlike seek(), assign() works before the first fetch and after a failed one.
            self._consumer.assign(topic_partitions(offsets))

    @override
    def poll(self, limit: int, timeout: float) -> Polled:
        if self._is_fenced:
            raise FencedInstanceError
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
        self._is_fenced = any(map(is_fenced_instance, errors))
        if self._is_fenced:
            raise FencedInstanceError
        if self.assignment is not before:
            return Polled([], _READ)
        ends: Offsets = {}
        if errors:
            ends = dict(self._end_of(message) for message in messages if message.error())
            messages = [message for message in messages if not message.error()]
        batch = Polled(messages, _READ)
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

    def _positions_after(self, batch: Polled) -> Offsets:
        if len(self._topics) == 1:
            (topic,) = self._topics
            last = dict(zip(batch.partitions, batch.offsets, strict=True))
            return {Partition(topic, number): offset + 1 for number, offset in last.items()}
        places = zip(batch.topics, batch.partitions, strict=True)
        latest = dict(zip(places, batch.offsets, strict=True))
        return {Partition(*place): offset + 1 for place, offset in latest.items()}

    @override
    def committed(self, partitions: Sequence[Partition]) -> Offsets:
        if not partitions:
            return {}
        with self._connections.doing("read the group's offsets"):
            found = self._consumer.committed([TopicPartition(*p) for p in partitions], DEADLINE)
            for each in found:
                if each.error:
                    raise KafkaException(each.error)
        return {Partition(p.topic, p.partition): p.offset for p in found if p.offset >= 0}

    @override
    def close(self) -> None:
        self._is_closing = True
        dispose("consumer", self._consumer.close)
