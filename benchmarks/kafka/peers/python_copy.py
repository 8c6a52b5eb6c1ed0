"""A transactional loop on kafka-python that only copies."""

import time

from kafka import OffsetAndMetadata

from benchmarks.kafka.peers.job import COMMIT_EVERY, Job, given_job, start_working
from benchmarks.kafka.peers.python_clients import connect


def main(job: Job) -> None:
    consumer, producer = connect(job, transactional=True)
    producer.init_transactions()
    stop, send = start_working(), producer.send
    while not stop.is_set():
        producer.begin_transaction()
        places, due = {}, time.monotonic() + COMMIT_EVERY
        while time.monotonic() < due:
            for partition, messages in consumer.poll(1000, job.batch).items():
                for message in messages:
                    send(job.output, message.value, message.key)
                places[partition] = OffsetAndMetadata(messages[-1].offset + 1)
        if places:
            producer.send_offsets_to_transaction(places, consumer.group_metadata())
        producer.commit_transaction()
    consumer.close()


if __name__ == "__main__":
    main(given_job())
