"""The adapter for confluent-kafka (librdkafka)."""

from collections.abc import Sequence
from typing import override

from consumers.kafka.client import Admin, Client, Consumer, Producer
from consumers.kafka.confluent.admin import ConfluentAdmin
from consumers.kafka.confluent.consumer import ConfluentConsumer
from consumers.kafka.confluent.producer import ConfluentProducer


class ConfluentClient(Client):
    """The `Client` that uses confluent-kafka."""

    @override
    def consumer(self, group: str, member: bool = False) -> Consumer:
        return ConfluentConsumer(self.properties, group, member)

    @override
    def producer(self, topics: Sequence[str], transactional_id: str | None = None) -> Producer:
        return ConfluentProducer(self.properties, topics, transactional_id)

    @override
    def admin(self) -> Admin:
        return ConfluentAdmin(self.properties)
