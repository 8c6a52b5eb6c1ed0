"""The benchmarks' broker: filling its topics, and reading them back."""

import os
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from benchmarks.kafka.peers.job import PRODUCER
from consumers.kafka import Properties, connect
from consumers.kafka.client import LATEST, Consumer, Partition, Polled
from consumers.kafka.topics import ensure
from tests.broker import LocalCluster

PARTITIONS = 4
_FLUSH_EVERY = 50_000


@dataclass(frozen=True)
class Input:
    """Record number n is `messages[n % len(messages)]`, in partition `n % PARTITIONS`."""

    topic: str
    messages: list[bytes]
    labels: list[str]  # The truth, also of the messages that do not carry it.
    size: int


class Topics:
    def __init__(self, address: str) -> None:
        self.address = address
        self._quiet = {"bootstrap.servers": address, "log_level": 0}
        self._client = connect(Properties(address))
        self._admin = self._client.admin()
        self._producer = Producer(self._quiet | PRODUCER | {"enable.idempotence": True})

    @contextmanager
    def new(self) -> Iterator[str]:
        """A topic that is deleted afterwards, with those whose names start with its own."""
        topic = f"b{uuid.uuid4().hex[:10]}"
        ensure(self._admin, topic, PARTITIONS, {"message.timestamp.type": "LogAppendTime"})
        self._producer.list_topics(topic)
        yield topic
        admin = AdminClient(self._quiet)
        own = [each for each in admin.list_topics().topics if each.startswith(topic)]
        for deletion in admin.delete_topics(own).values():
            deletion.result()

    @contextmanager
    def filled(self, messages: list[bytes], labels: list[str], size: int) -> Iterator[Input]:
        with self.new() as topic:
            source = Input(topic, messages, labels, size)
            for start in range(0, size, _FLUSH_EVERY):
                self.append(source, range(start, min(start + _FLUSH_EVERY, size)))
            os.sync()  # Or the first contender would share the machine with the disk's writes.
            yield source

    def append(self, source: Input, numbers: range) -> None:
        produce, messages = self._producer.produce, source.messages
        for number in numbers:
            produce(source.topic, messages[number % len(messages)], None, number % PARTITIONS)
        self._producer.flush()

    def length(self, topic: str) -> int:
        """In offsets, so with transaction markers and what is not yet committed."""
        return sum(self._ends(topic).values())

    def _ends(self, topic: str) -> dict[Partition, int]:
        return self._admin.offsets([Partition(topic, n) for n in range(PARTITIONS)], LATEST)

    @contextmanager
    def reader(self, topic: str) -> Iterator[Consumer]:
        with closing(self._client.consumer("reader")) as consumer:
            consumer.seek(dict.fromkeys(ensure(self._admin, topic).partitions, 0))
            yield consumer

    def committed(self, topic: str) -> Iterator[Polled]:
        ends = self._admin.offsets(ensure(self._admin, topic).partitions, LATEST)
        with self.reader(topic) as consumer:
            while any(ends.values()):
                batch = consumer.poll(20_000, 1.0)
                ends |= {p: 0 for p, offset in batch.positions.items() if offset >= ends[p]}
                yield batch


@contextmanager
def broker(is_default: bool = False) -> Iterator[Topics]:
    """Unless `is_default`, a new group need not wait three seconds for more members."""
    settings = {} if is_default else {"group.initial.rebalance.delay.ms": 0}
    with LocalCluster(quick=False, settings=settings) as cluster:
        yield Topics(cluster.address)
