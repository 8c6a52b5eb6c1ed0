"""A transactional loop on confluent-kafka. As a command, it only copies."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import repeat

from confluent_kafka import Consumer, Message, Producer

from benchmarks.kafka.peers.job import (
    COMMIT_EVERY,
    CONSUMER,
    PRODUCER,
    Job,
    given_job,
    start_working,
)


def loop(job: Job, answer: Callable[[list[Message]], Iterable[bytes]]) -> None:
    shared = {"bootstrap.servers": job.brokers}
    consumer = Consumer(shared | CONSUMER | {"group.id": job.output, "enable.auto.commit": False})
    producer = Producer(shared | PRODUCER | {"transactional.id": job.output})
    producer.list_topics(job.output)
    producer.init_transactions()
    consumer.subscribe([job.input])
    stop = start_working()
    while not stop.is_set():
        producer.begin_transaction()
        due = time.monotonic() + COMMIT_EVERY
        while time.monotonic() < due:
            if messages := consumer.consume(job.batch, COMMIT_EVERY):
                keys = map(Message.key, messages)
                deque(map(producer.produce, repeat(job.output), answer(messages), keys), maxlen=0)
        if places := [p for p in consumer.position(consumer.assignment()) if p.offset >= 0]:
            producer.send_offsets_to_transaction(places, consumer.consumer_group_metadata())
        producer.commit_transaction()
    consumer.close()


if __name__ == "__main__":
    loop(given_job(), lambda messages: map(Message.value, messages))
