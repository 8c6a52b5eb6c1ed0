"""A script that sends a CSV file of numbers, or JSON Lines: FILE BROKERS TOPIC."""

import csv
import sys

import orjson
from confluent_kafka import Producer

from benchmarks.kafka.peers.job import PRODUCER


def main(path: str, brokers: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True} | PRODUCER)
    producer.list_topics(topic)
    with open(path, newline="") as file:
        if path.endswith(".csv"):
            *names, label = next(rows := csv.reader(file))
            for *cells, own in rows:
                record = dict(zip(names, map(float, cells)))  # noqa: B905 (the check is slow)
                record[label] = own
                producer.produce(topic, orjson.dumps(record))
        else:
            for line in file.buffer:
                producer.produce(topic, line[:-1])
    producer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
