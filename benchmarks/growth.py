"""The operations that have no peer, at a usual size and with ten times as much of one thing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.results import Row, show
from benchmarks.timing import interleaved
from consumers.step import Step, StepSettings
from stream_nb import BernoulliNB, ComplementNB, NaiveBayes
from stream_nb.models import from_bytes
from stream_nb.records.table import from_records
from stream_nb.replica import Replica


class Size(NamedTuple):
    classes: int = 5
    fields: int = 20
    words: int = 100_000
    records: int = 2_000


def run(repeats: int) -> list[Row]:
    usual, rows = _operations(Size()), []
    for dimension, count in Size()._asdict().items():
        for name, larger in _operations(Size(**{dimension: 10 * count})).items():
            (short, long), _ = interleaved(repeats, usual[name], larger)
            column = f"{10 * count:,} {dimension}"
            rows.append(Row("How much longer it takes", name, "s", short, "", long, column=column))
    return rows


def _operations(size: Size) -> dict[str, Callable[[], Any]]:
    random = np.random.default_rng(0)
    names = [f"x{field}" for field in range(size.fields)]
    y = (np.arange(size.records) % size.classes).tolist()
    words = (random.zipf(1.2, (size.records, 20)) % size.words).tolist()
    texts = [" ".join(f"w{word}" for word in own) for own in words]
    values = random.normal(size=(size.records, size.fields)).tolist()
    X = [dict(zip(names, own, strict=True), text=texts[row]) for row, own in enumerate(values)]
    every_word = [f"w{word}" for word in range(size.words)]

    def taught(model: Any, records: list[Any] = X) -> Any:
        return model.fit(every_word, np.arange(size.words) % size.classes).partial_fit(records, y)

    model, forgetting = taught(NaiveBayes()), taught(NaiveBayes(half_life=1000))
    complement, bernoulli = taught(ComplementNB(), texts), taught(BernoulliNB(), texts)
    replica, saved, other = Replica(model.copy()), model.to_bytes(), model.copy()

    bad_rows = from_records([{"x": 1e200, "label": 0}] * size.records)

    def commit() -> None:
        replica.live.test_then_train(X, y)
        replica.fold(replica.take_delta(), own=True)

    return {
        "`test_then_train`": lambda: model.test_then_train(X, y),
        "the same, under a half-life": lambda: forgetting.test_then_train(X, y),
        "the same, with a delta and its fold": commit,
        "the same, `ComplementNB` on the text": lambda: complement.test_then_train(texts, y),
        "the same, `BernoulliNB` on the text": lambda: bernoulli.test_then_train(texts, y),
        "learn and `unlearn`": lambda: model.partial_fit(X, y).unlearn(X, y),
        "`explain`, 100 records": lambda: list(map(model.explain, X[:100])),
        "refusing rows that would each decide a kind": lambda: Step(
            NaiveBayes(), StepSettings()
        ).run(bad_rows),
        "`merge`": lambda: model.merge(other),
        "save": lambda: model.to_bytes(),
        "load": lambda: from_bytes(saved),
    }


if __name__ == "__main__":
    show(run(repeats=3))
