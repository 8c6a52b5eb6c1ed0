"""One small Kafka interface, with an adapter for each of two clients."""

from consumers.kafka.client import Client
from consumers.kafka.properties import Properties
from stream_nb.errors import OptionError

CLIENTS = ("confluent-kafka", "kafka-python")


def connect(properties: Properties, client: str = CLIENTS[0]) -> Client:
    """The adapter of that name. Only its own library is imported."""
    if client == "confluent-kafka":
        from consumers.kafka.confluent import ConfluentClient

        return ConfluentClient(properties)
    if client == "kafka-python":
        from consumers.kafka.kafka_python import PythonClient

        return PythonClient(properties)
    raise OptionError(f'there is no client "{client}"; choose {" or ".join(CLIENTS)}')
