"""kafka-python, orjson and river, with no transactions."""

from collections.abc import Callable

import orjson

from benchmarks.kafka.peers.job import Job, given_job, start_working
from benchmarks.kafka.peers.python_clients import connect
from benchmarks.kafka.peers.river_model import Record, RiverModel


def loop(job: Job, answer: Callable[[Record, str, int, int], Record]) -> None:
    consumer, producer = connect(job, transactional=False)
    stop = start_working()
    while not stop.is_set():
        for messages in consumer.poll(1000, 100).values():
            for each in messages:
                found = answer(orjson.loads(each.value), each.topic, each.partition, each.offset)
                producer.send(job.output, orjson.dumps(found), each.key)
    producer.flush()
    consumer.close()


if __name__ == "__main__":
    given = given_job()
    loop(given, RiverModel(given.layout).answer)
