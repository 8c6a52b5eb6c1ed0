"""kafka-python's admin client."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import override

import kafka
from kafka import TopicPartition, errors
from kafka.admin import ConfigResource

from consumers.kafka.client import (
    Admin,
    Offsets,
    Partition,
    Topic,
)
from consumers.kafka.kafka_python.handles import DEADLINE_MS, Handle
from consumers.kafka.properties import Properties


class PythonAdmin(Handle, Admin):
    """An `Admin` over kafka-python's `KafkaAdminClient`."""

    def __init__(self, properties: Properties) -> None:
        super().__init__(properties, kafka.KafkaAdminClient, request_timeout_ms=DEADLINE_MS)

    @override
    def describe(self, topic: str) -> Topic | None:
        with self._doing(f"describe {topic}"):
            (found,) = self._client.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])()
        numbers = range(len(found["partitions"]))
        return Topic(str(found["topic_id"]), tuple(Partition(topic, n) for n in numbers))

    @override
    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        with self._doing(f"create {topic}"), suppress(errors.TopicAlreadyExistsError):
            self._client.create_topics(
                {topic: {"num_partitions": partitions or -1, "configs": dict(config)}}
            )

    @override
    def config(self, topic: str) -> dict[str, str]:
        with self._doing(f"read the settings of {topic}"):
            resource = ConfigResource("TOPIC", topic)
            found = self._client.describe_configs([resource], config_filter="all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    @override
    def _ask_offsets(self, partitions: Sequence[Partition], time: int) -> Offsets:
        with self._doing(f"list the offsets of {partitions[0].topic}"):
            found = self._client.list_partition_offsets(
                {TopicPartition(*partition): time for partition in partitions}
            )
        return {Partition(*partition): entry.offset for partition, entry in found.items()}

    @override
    def trim(self, partition: Partition, offset: int) -> None:
        with self._doing(f"trim {partition.topic}"):
            self._client.delete_records({TopicPartition(*partition): offset})

    def static_members(self, group: str) -> dict[str, str]:
        """The member id that the group's coordinator holds for each `group.instance.id`."""
        with self._doing(f"describe group {group}"):
            members = self._client.describe_groups([group])[group]["members"]
        return {m["group_instance_id"]: m["member_id"] for m in members if m["group_instance_id"]}

    @override
    def close(self) -> None:
        self._client.close()
