"""Topic to topic with one worker and default settings, beside what a user could write instead."""

import sys
from collections.abc import Collection, Iterator
from statistics import geometric_mean

from benchmarks.kafka.command import main
from benchmarks.kafka.contenders import QUIX_PYTHON, few, interleaved, peer, warm_up, worker
from benchmarks.kafka.peers.sklearn_loop import best_batch
from benchmarks.kafka.topics import Topics, broker
from benchmarks.kafka.workloads import HELD_ASIDE, WORKLOADS, Workload
from benchmarks.results import Row

_UNIT = "k records/s"
_SKLEARN = "Topic to topic, beside confluent-kafka, orjson and scikit-learn"
_RIVER = "Topic to topic, beside river"
_COPY = "Topic to topic, beside a transactional loop that only copies"


def run(repeats: int, only: Collection[str] = (), held_aside: bool = False) -> list[Row]:
    if not QUIX_PYTHON.exists():
        raise SystemExit("Quix Streams is not installed; `make benchmark` does that")
    everything = WORKLOADS | HELD_ASIDE
    rows: list[Row] = []
    with broker() as topics:
        warm_up(topics)
        for name in only or (everything if held_aside else WORKLOADS):
            workload = everything[name]()
            for labelled in (1.0, 0.1):
                rows += _rows(topics, name, workload, labelled, repeats)
    close = [row for row in rows if row.group == _SKLEARN]
    ours, theirs = (
        list(map(geometric_mean, zip(*(getattr(row, side) for row in close), strict=True)))
        for side in ("ours", "theirs")
    )
    return [*rows, Row(_SKLEARN, "Geometric mean", _UNIT, ours, "", theirs, 2.0)]


def _rows(
    topics: Topics, name: str, workload: Workload, labelled: float, repeats: int
) -> Iterator[Row]:
    title = name if labelled == 1 else f"{name}, {labelled:.0%} labelled"
    print(title, file=sys.stderr)
    layout, messages = workload.layout, workload.messages(labelled)
    batch = best_batch(layout, messages)
    ours = worker()
    sklearn = peer(f"scikit-learn, batch {batch:,}", "sklearn_loop", layout, batch)
    river = peer("kafka-python and river", "python_river", layout)
    quix = peer("Quix Streams and river", "quix_river", layout, python=str(QUIX_PYTHON))
    pairs = [(_SKLEARN, ours, sklearn, 1.4), (_RIVER, ours, river, 30), (_RIVER, ours, quix, 30)]
    turns = {ours: repeats, sklearn: repeats}
    if labelled == 1:  # Copying takes no notice of labels.
        copy = peer("confluent-kafka", "confluent_loop", layout, only_copies=True)
        python_copy = peer("kafka-python", "python_copy", layout, only_copies=True)
        pairs.append((_COPY, ours, copy, 0.65 if name == "10-numbers" else None))
        pairs.append((_COPY, worker("--client", "kafka-python"), python_copy, 0.8))
    if labelled == 1 and name == "10-numbers":
        plain = peer("kafka-python and river's `predict_proba_one`", "python_river_plain", layout)
        pairs.append((_RIVER, ours, plain, 30))
    for _, mine, other, _ in pairs:
        usual = repeats if name == "10-numbers" and other.only_copies else few(repeats)
        turns.setdefault(mine, usual)
        turns.setdefault(other, usual)
    with topics.filled(messages, workload.labels, workload.size) as source:
        rates = interleaved(topics, source, turns)
    for group, mine, other, target in pairs:
        column = "" if group == _SKLEARN else other.name
        yield Row(group, title, _UNIT, rates[mine], other.name, rates[other], target, column)


if __name__ == "__main__":
    main(run, WORKLOADS | HELD_ASIDE, held_aside="Also run the two workloads that are held aside.")
