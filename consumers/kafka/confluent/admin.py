"""confluent-kafka's admin client."""

from collections.abc import Mapping, Sequence
from typing import Any, override
from uuid import UUID

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka import admin as ck_admin

from consumers.kafka.client import (
    DEADLINE,
    EARLIEST,
    LATEST,
    Admin,
    Offsets,
    Partition,
    Topic,
)
from consumers.kafka.confluent.handles import Connections, dispose, topic_partitions
from consumers.kafka.deadline import LAST_DEADLINE
from consumers.kafka.properties import Properties


class ConfluentAdmin(Admin):
    """An `Admin` over confluent-kafka's `AdminClient`."""

    def __init__(self, properties: Properties) -> None:
        self._connections = Connections(properties)
        # It is a producer inside, and an idempotent one would need a right to write at once.
        self._admin = self._connections.open(ck_admin.AdminClient, enable__idempotence=None)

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

    @override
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

    @override
    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        new = ck_admin.NewTopic(topic, partitions or -1, config=dict(config))  # type: ignore[attr-defined]
        futures = self._admin.create_topics([new], request_timeout=DEADLINE)
        self._results(f"create {topic}", futures, KafkaError.TOPIC_ALREADY_EXISTS)

    @override
    def config(self, topic: str) -> dict[str, str]:
        resource = ck_admin.ConfigResource("topic", topic)  # type: ignore[attr-defined]
        futures = self._admin.describe_configs([resource], request_timeout=DEADLINE)
        entries = self._results(f"read the settings of {topic}", futures)[resource]
        return {name: entry.value for name, entry in entries.items()}

    @override
    def _ask_offsets(self, partitions: Sequence[Partition], time: int) -> Offsets:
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

    @override
    def trim(self, partition: Partition, offset: int) -> None:
        futures = self._admin.delete_records(
            topic_partitions({partition: offset}), request_timeout=DEADLINE
        )
        self._results(f"trim {partition.topic}", futures)

    @override
    def close(self) -> None:
        last_reference, self._admin = [self._admin], None
        dispose("admin client", last_reference.clear)
