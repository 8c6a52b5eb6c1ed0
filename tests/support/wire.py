"""Topics as any other program sees them: through confluent-kafka, and none of the product."""

import time
from contextlib import closing, suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec

from tests.support.waiting import eventually


def result_of(futures):
    (future,) = futures.values()
    return future.result()


class Wire:
    def __init__(self, address):
        self.config = {
            "bootstrap.servers": address,
            "log_level": 0,
            "reconnect.backoff.max.ms": 500,
            "retry.backoff.ms": 10,
        }
        self.admin = AdminClient(self.config)

    def create(self, topic, partitions=1, **config):
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        result_of(self.admin.create_topics([NewTopic(topic, partitions, config=config)]))
        self._wait_for(topic, partitions)

    def add_partitions(self, topic, total):
        result_of(self.admin.create_partitions([NewPartitions(topic, total)]))
        self._wait_for(topic, total)

    def _wait_for(self, topic, partitions):
        def is_served():
            with suppress(KafkaException):
                return len(self.offsets(topic)) == partitions

        eventually(is_served)

    def delete(self, topic):
        result_of(self.admin.delete_topics([topic]))
        eventually(lambda: not self.exists(topic))

    def exists(self, topic):
        return topic in self.admin.list_topics(timeout=30).topics

    def offsets(self, topic, which="latest"):
        count = len(result_of(self.admin.describe_topics(TopicCollection([topic]))).partitions)
        futures = self.admin.list_offsets(
            {TopicPartition(topic, n): getattr(OffsetSpec, which)() for n in range(count)},
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
        )
        found = {place.partition: future.result().offset for place, future in futures.items()}
        return [found[number] for number in range(count)]

    def trim(self, topic, partition, offset):
        result_of(self.admin.delete_records([TopicPartition(topic, partition, offset)]))

    def set_group_offsets(self, group, topic, offsets):
        places = [TopicPartition(topic, n, offset) for n, offset in enumerate(offsets)]
        wanted = [ConsumerGroupTopicPartitions(group, places)]
        self._once_empty(lambda: self.admin.alter_consumer_group_offsets(wanted))

    def delete_group(self, group):
        self._once_empty(lambda: self.admin.delete_consumer_groups([group]))

    def _once_empty(self, request):
        def is_done():
            with suppress(KafkaException):
                places = getattr(result_of(request()), "topic_partitions", [])
                return not any(place.error for place in places)

        eventually(is_done)

    def group_offsets(self, group, topic):
        # The admin client's way of asking aborts the process if the coordinator dies meanwhile.
        with closing(Consumer(self.config | {"group.id": group})) as consumer:
            count = len(consumer.list_topics(topic, 5).topics[topic].partitions)
            found = consumer.committed([TopicPartition(topic, n) for n in range(count)], 5)
        return {place.partition: place.offset for place in found if place.offset >= 0}

    def producer(self, topic, config=()):
        producer = Producer(
            self.config
            | {"enable.idempotence": True, "message.max.bytes": 64 << 20, "linger.ms": 20}
            | dict(config)
        )
        producer.list_topics(topic, 60)
        return producer

    def read(self, topic):
        """Every committed message, up to where the topic ends now."""
        firsts = self.offsets(topic, "earliest")
        ends = {n: end for n, end in enumerate(self.offsets(topic)) if end > firsts[n]}
        reader = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        quick = {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 5}
        with closing(Consumer(self.config | reader | quick)) as consumer:
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in ends])
            heard_at = time.monotonic()
            while ends:
                assert time.monotonic() < heard_at + 120, f"{topic} never reached {ends}"
                for message in consumer.consume(10_000, 0.02):
                    heard_at, error = time.monotonic(), message.error()
                    if error is None:
                        yield message
                    elif error.code() == KafkaError._PARTITION_EOF and message.offset() >= ends.get(
                        message.partition(), 0
                    ):
                        ends.pop(message.partition(), None)
