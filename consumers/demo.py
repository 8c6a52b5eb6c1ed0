"""The real worker on a real data set, watched from outside through its topics."""

import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import msgspec
from river.datasets import ImageSegments

from consumers.kafka.client import Client
from consumers.kafka.topics import ensure, reach
from consumers.step import StepSettings
from consumers.worker import Worker, WorkerSettings
from stream_nb.errors import StreamNBError

# Labelled records, fewest at first, when accuracy changes fastest. The rest go without a label.
_ROUNDS = (10, 40, 150, 300, 600, 900)
_SHOWN = 3  # So that the whole demo fits on one screen.
_PATIENCE = 180.0  # A first start compiles the kernels.

Record = dict[str, Any]
Ask = Callable[[list[Record]], list[Record]]


def show(client: Client, say: Callable[[str], None]) -> None:
    """Send the data set through a worker in rounds, and `say` how its accuracy grows."""
    segments: Any = ImageSegments()
    records = [{"id": n, **x, "label": y} for n, (x, y) in enumerate(segments)]
    group = f"stream-nb-demo-{uuid.uuid4().hex[:6]}"
    settings = WorkerSettings(
        group=group, input=f"{group}.in", output=f"{group}.out", step=StepSettings(id="id")
    )
    classes = sorted({record["label"] for record in records})
    say(f"{len(records):,} patches of outdoor photographs: {', '.join(classes)}.")
    say(f"{settings.input} -> worker -> {settings.output}, at {client.properties.brokers}\n")
    with _running(client, settings) as ask:
        say("Each record is answered first, then learned.\n\n  records  accuracy")
        sent = 0
        for size in _ROUNDS:
            some = records[sent : sent + size]
            sent += size
            accuracy = _accuracy(ask(some), some)
            say(f"{sent:9,}  {accuracy:8.1%}  {'#' * round(40 * accuracy)}")
        rest = records[sent:]
        answers = ask([{**record, "label": None} for record in rest])
    say(f"\n{len(rest)} more, sent without labels: {_accuracy(answers, rest):.1%} right.")
    say("The last few, as read back from the output topic:\n")
    for answer, record in zip(answers[-_SHOWN:], rest[-_SHOWN:], strict=True):
        place = "partition {partition}, offset {offset}".format(**answer["source"])
        say(
            f"  id {answer['id']} ({place}): {answer['prediction']}, "
            f"confidence {answer['confidence']:.2f}; it is {record['label']}"
        )


def _accuracy(answers: list[Record], records: list[Record]) -> float:
    pairs = zip(answers, records, strict=True)
    return sum(bool(a["prediction"] == r["label"]) for a, r in pairs) / len(records)


@contextmanager
def _running(client: Client, settings: WorkerSettings) -> Iterator[Ask]:
    """Run a worker, and yield a function that sends it records and waits for their answers."""
    with ExitStack() as stack:
        with closing(reach(client, settings.input)) as admin:
            ensure(admin, settings.input)
            output = ensure(admin, str(settings.output))
        producer = stack.enter_context(closing(client.producer([settings.input])))
        reader = stack.enter_context(closing(client.consumer(settings.group)))
        reader.seek(dict.fromkeys(output.partitions, 0))
        worker = Worker(client, settings)
        working = stack.enter_context(ThreadPoolExecutor(1)).submit(worker.run)
        stack.callback(worker.stop)

        def ask(records: list[Record]) -> list[Record]:
            messages = list(map(msgspec.json.encode, records))
            producer.send_all(settings.input, messages, [b"%d" % each["id"] for each in records])
            producer.flush()
            answers: dict[int, Record] = {}
            deadline = time.monotonic() + _PATIENCE
            while len(answers) < len(records):
                _check(working, deadline)
                found = map(msgspec.json.decode, filter(None, reader.poll(1000, 0.1).values))
                answers |= {answer["id"]: answer for answer in found}
            return [answers[record["id"]] for record in records]

        yield ask
    working.result()


def _check(working: Future[None], deadline: float) -> None:
    if working.done():
        working.result()
    if time.monotonic() > deadline:
        raise StreamNBError(f"the worker gave no answer for {_PATIENCE:.0f} s; see its log above")
