"""Messages in, a worker to the end of them, and what it committed."""

import json
from contextlib import closing

from consumers.kafka.topics import ensure
from consumers.step import StepSettings
from consumers.worker import Worker, WorkerSettings
from tests.support.wire import Wire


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
    return list(Wire(client.properties.brokers).read(topic))


def records_in(client, topic):
    return [json.loads(message.value()) for message in committed(client, topic)]
