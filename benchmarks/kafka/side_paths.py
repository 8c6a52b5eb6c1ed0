"""Avro, bad messages, the label join and `send`: each at a usual size and at ten times it."""

import json
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

import polars as pl
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.kafka.checks import BAD
from benchmarks.kafka.command import main
from benchmarks.kafka.contenders import (
    STREAM_NB,
    few,
    interleaved,
    peer,
    rate,
    seconds_to_finish,
    warm_up,
    worker,
)
from benchmarks.kafka.topics import Topics, broker
from benchmarks.kafka.workloads import numbers
from benchmarks.results import Row
from stream_nb import load
from tests.support.fake_registry import FakeRegistry

_GROUP, _UNIT = "Other paths through Kafka", "k records/s"
_WIDTHS = (10, 100)


def _avro(topics: Topics, repeats: int) -> Iterator[Row]:
    for width in _WIDTHS:
        workload = numbers(width, 2, 5_000_000 // width)
        fields = [{"name": name, "type": "double"} for name in workload.layout.numbers]
        fields.append({"name": "label", "type": "string"})
        schema = json.dumps({"type": "record", "name": "Reading", "fields": fields})
        with FakeRegistry() as registry:
            write = AvroSerializer(SchemaRegistryClient({"url": registry.url}), schema)
            context = SerializationContext("readings", MessageField.VALUE)
            messages = [write(record, context) for record in workload.frame.head(2000).to_dicts()]
            ours = worker("--schema-registry", registry.url)
            name = "Confluent's deserialiser and scikit-learn"
            other = peer(name, "sklearn_loop", workload.layout, 1000, registry.url)
            with topics.filled(messages, workload.labels[:2000], workload.size) as source:
                rates = interleaved(topics, source, {ours: repeats, other: repeats})
        yield Row(_GROUP, f"Avro, {width} numbers", _UNIT, rates[ours], name, rates[other])


def _bad_messages(topics: Topics, repeats: int) -> Iterator[Row]:
    for width in _WIDTHS:
        workload = numbers(width, 2, 10_000_000 // width)
        sound = workload.messages()
        spoiled = [BAD if row % 101 == 50 else message for row, message in enumerate(sound)]
        with (
            topics.filled(spoiled, workload.labels, workload.size) as bad,
            topics.filled(sound, workload.labels, workload.size) as good,
        ):
            runs = [[rate(topics, each, worker()) for each in (bad, good)] for _ in range(repeats)]
        ours, clean = zip(*runs, strict=True)
        yield Row(_GROUP, f"1% bad messages, {width} numbers", _UNIT, ours, "none bad", clean)


def _label_join(topics: Topics, repeats: int) -> Iterator[Row]:
    """Whole commands are timed, with their start-up."""
    pool = numbers(10, 2, 0).frame
    for size in (100_000, 1_000_000):
        frame = pl.concat([pool] * (size // len(pool))).with_row_index("id")
        parts = frame, frame.drop("label"), frame.select("id", "label")
        lines = [part.write_ndjson().encode().splitlines() for part in parts]
        with ExitStack() as stack:
            whole, events, labels = (
                stack.enter_context(topics.filled(own, [], size)).topic for own in lines
            )
            ways = (events, "--label-topic", labels), (whole,)
            runs = [[_learned(topics, size, *way) for way in ways] for _ in range(repeats)]
        joined, inline = zip(*runs, strict=True)
        name = f"Late labels for {size:,} events"
        yield Row(_GROUP, name, _UNIT, joined, "labels in the events", inline)


def _learned(topics: Topics, size: int, source: str, *options: str) -> float:
    with topics.new() as output, tempfile.TemporaryDirectory() as folder:
        checkpoint = f"{folder}/model.nb"
        own = worker("--id", "id", "--exit-at-end", "--checkpoint", checkpoint, *options)
        seconds = seconds_to_finish(own.command(topics.address, source, output))
        if load(checkpoint).records != size:
            raise RuntimeError("wrong output: not every record was learned once")
    return size / seconds / 1000


def _send(topics: Topics, repeats: int) -> Iterator[Row]:
    """Whole commands are timed, with their start-up."""
    pool = numbers(10, 2, 0).frame
    for size in (100_000, 1_000_000):
        frame = pl.concat([pool] * (size // len(pool)))
        for suffix, write in (("csv", frame.write_csv), ("jsonl", frame.write_ndjson)):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, f"records.{suffix}"))
                ours = [*STREAM_NB, "send", str(path), "-b", topics.address, "--topic"]
                script = [sys.executable, "-m", "benchmarks.kafka.peers.send_script"]
                commands = (ours, [*script, str(path), topics.address])
                runs = [[_sent(topics, each, size) for each in commands] for _ in range(repeats)]
            mine, theirs = zip(*runs, strict=True)
            name = f"`send`, {size:,} records of {suffix.upper()}"
            yield Row(_GROUP, name, _UNIT, mine, "a confluent-kafka script", theirs)


def _sent(topics: Topics, command: list[str], size: int) -> float:
    with topics.new() as topic:
        seconds = seconds_to_finish([*command, topic])
        if topics.length(topic) != size:
            raise RuntimeError("wrong output: not one message for each record")
    return size / seconds / 1000


_PARTS = {"avro": _avro, "bad-messages": _bad_messages, "label-join": _label_join, "send": _send}


def run(repeats: int, only: Collection[str] = ()) -> list[Row]:
    with broker() as topics:
        warm_up(topics)
        return [row for part in only or _PARTS for row in _PARTS[part](topics, few(repeats))]


if __name__ == "__main__":
    main(run, _PARTS)
