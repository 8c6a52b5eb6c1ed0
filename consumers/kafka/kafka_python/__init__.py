"""The adapter for kafka-python."""

from collections.abc import Sequence
from typing import override

from consumers.kafka.client import Admin, Client, Consumer, Producer
from consumers.kafka.kafka_python.admin import PythonAdmin
from consumers.kafka.kafka_python.consumer import PythonConsumer
from consumers.kafka.kafka_python.producer import PythonProducer


class PythonClient(Client):
    """The `Client` that uses kafka-python."""

    @override
    def consumer(self, group: str, member: bool = False) -> Consumer:
        return PythonConsumer(self.properties, group, member)

    @override
    def producer(self, topics: Sequence[str], transactional_id: str | None = None) -> Producer:
        return PythonProducer(self.properties, topics, transactional_id)

    @override
    def admin(self) -> Admin:
        return PythonAdmin(self.properties)
