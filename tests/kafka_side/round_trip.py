"""Messages in, a worker to the end of them, and what it committed."""

import json
from contextlib import closing

from consumers.kafka.client import LATEST
from consumers.kafka.topics import ensure
from consumers.step import StepSettings
from consumers.worker import Worker, WorkerSettings
from tests.kafka_side.waiting import eventually


def readings(count):
    """Two classes that a model tells apart once it has seen a few of each."""
    return [{"size": n % 2 * 10 + n % 3, "label": ["small", "big"][n % 2]} for n in range(count)]


def put(client, topic, messages):
    """Each is a record, its bytes, or its bytes and headers."""
    with closing(client.admin()) as admin:
        ensure(admin, topic, 1)
    with closing(client.producer([topic])) as producer:
        for each in messages:
            value, headers = each if isinstance(each, tuple) else (each, ())
            value = json.dumps(value).encode() if isinstance(value, dict) else value
            producer.send(topic, value, b"key", headers)
        producer.flush()


def worker_on(client, name, exit_at_end=True, **step):
    settings = WorkerSettings(
        group=name,
        input=name,
        output=f"{name}-out",
        exit_at_end=exit_at_end,
        step=StepSettings(**step),
    )
    return Worker(client, settings)


def committed(client, topic):
    """The topic's messages, as (key, value, headers)."""
    with closing(client.admin()) as admin:
        ends = admin.offsets(admin.describe(topic).partitions, LATEST)
    found, positions = [], dict.fromkeys(ends, 0)
    with closing(client.consumer(topic)) as consumer:
        consumer.seek(positions)

        def has_all():
            batch = consumer.poll(10_000, 0.05)
            found.extend(
                zip(batch.keys, batch.values, map(batch.headers, range(len(batch))), strict=True)
            )
            positions.update(batch.positions)
            return all(positions[partition] >= end for partition, end in ends.items())

        eventually(has_all)
    return found


def records_in(client, topic):
    return [json.loads(value) for _, value, _ in committed(client, topic)]


def reasons_in(client, group):
    letters = committed(client, f"{group}.dead-letters")
    return [dict(headers)["stream-nb.reason"].decode() for *_, headers in letters]
