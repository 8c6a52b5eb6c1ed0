"""librdkafka's built-in broker, for the demo.

It speaks the Kafka protocol on loopback with nothing to install. It does not keep transactions
apart, so it proves nothing about exactly-once.
"""

import logging
from typing import override

from confluent_kafka import Producer

from consumers.kafka.client import DEADLINE, Admin, Partition, Topic
from consumers.kafka.confluent import ConfluentClient
from consumers.kafka.confluent.admin import ConfluentAdmin
from consumers.kafka.properties import Properties


class BuiltinBroker(ConfluentClient):
    """A client of a broker that lives as long as this object does."""

    def __init__(self) -> None:
        self._host = Producer(
            {"test.mock.num.brokers": 1, "log_level": 0, "logger": logging.getLogger(__name__)}
        )
        (broker,) = self._host.list_topics(timeout=DEADLINE).brokers.values()
        super().__init__(Properties(f"{broker.host}:{broker.port}"))

    @override
    def admin(self) -> Admin:
        return _Unmanaged(self.properties, self._host)


class _Unmanaged(ConfluentAdmin):
    """This broker has no controller: it makes each topic that it is asked about, and no more."""

    def __init__(self, properties: Properties, host: Producer) -> None:
        super().__init__(properties)
        self._host = host

    @override
    def describe(self, topic: str) -> Topic:
        numbers = self._host.list_topics(topic, DEADLINE).topics[topic].partitions
        return Topic(topic, tuple(Partition(topic, number) for number in sorted(numbers)))

    @override
    def config(self, topic: str) -> dict[str, str]:
        return {}

    @override
    def trim(self, partition: Partition, offset: int) -> None:
        """It drops old records by itself."""
