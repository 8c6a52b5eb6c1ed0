"""Whether a contender's committed output is right. Each check also gives its append times."""

from operator import attrgetter

import msgspec
import numpy as np

from benchmarks.kafka.topics import PARTITIONS, Input, Topics
from stream_nb.kernels.arrays import Ints

BAD = b'{"cut short": '


class _Source(msgspec.Struct, gc=False):
    partition: int
    offset: int


class _Answer(msgspec.Struct, gc=False):
    prediction: str | int | None
    source: _Source


_decode = msgspec.json.Decoder(_Answer).decode


def record_number(answer: bytes) -> int:
    source = _decode(answer).source
    return source.offset * PARTITIONS + source.partition


def copies(topics: Topics, source: Input, output: str) -> tuple[Ints, str]:
    times, known = [], set(source.messages)
    for batch in topics.committed(output):
        _require(known.issuperset(batch.values), "a copy differs from its original")
        times += batch.timestamps
    _require(len(times) <= source.size, "there are more copies than originals")
    return np.array(times), f"{len(times):,} copies"


def answers(topics: Topics, source: Input, output: str) -> tuple[Ints, str]:
    """One answer for each sound record up to where it stopped, and better than guessing."""
    times, found = [], []
    for batch in topics.committed(output):
        times += batch.timestamps
        found += map(_decode, batch.values)
    offsets, partitions = (
        np.fromiter(map(attrgetter(f"source.{part}"), found), np.int64, len(found))
        for part in ("offset", "partition")
    )
    numbers = offsets * PARTITIONS + partitions
    is_sound = np.array([message != BAD for message in source.messages])
    for partition in range(PARTITIONS):
        own = np.sort(numbers[partitions == partition])
        due = np.arange(partition, own.max(initial=-1) + 1, PARTITIONS)
        _require(np.array_equal(own, due[is_sound[due % len(is_sound)]]), "not one answer each")
    if not is_sound.all():
        letters = [v for each in topics.committed(f"{output}.dead-letters") for v in each.values]
        _require(set(letters) == {BAD}, "the dead letters are not the bad messages")

    codes = {label: code for code, label in enumerate(sorted(set(source.labels)))}
    truth = np.array([codes[label] for label in source.labels])[numbers % len(source.labels)]
    said = np.array([codes.get(answer.prediction, len(codes)) for answer in found])
    shares = (np.bincount(each, minlength=len(codes) + 1) / len(found) for each in (truth, said))
    accuracy, by_chance = np.mean(truth == said), np.dot(*shares)
    _require(accuracy > by_chance, f"an accuracy of {accuracy:.1%} is no better than chance")
    return np.array(times), f"{len(found):,} answers, {accuracy:.1%} right"


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise RuntimeError(f"wrong output: {fault}")
