"""The row methods beside river's: predict one record, then learn it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from river import feature_extraction, naive_bayes

from benchmarks import data
from benchmarks.results import Row, show
from benchmarks.timing import interleaved, microseconds
from stream_nb import GaussianNB, MultinomialNB, NaiveBayes
from stream_nb.river import NaiveBayesClassifier

Stream = list[tuple[Any, Any]]


def run(repeats: int) -> list[Row]:
    return [
        *_beside("10 numbers", _numbers(30_000, 10, 2), GaussianNB, repeats),
        *_beside("100 numbers, 20 classes", _numbers(20_000, 100, 20), GaussianNB, repeats),
        *_beside("SMS", _texts("sms-spam"), MultinomialNB, repeats),
        *_beside("20 Newsgroups", _texts("20news-train"), MultinomialNB, repeats),
    ]


def _numbers(rows: int, columns: int, classes: int) -> Stream:
    X, y = data.numbers(rows, columns, classes)
    names = [f"x{column}" for column in range(columns)]
    return [(dict(zip(names, x, strict=True)), int(y[i])) for i, x in enumerate(X.tolist())]


def _texts(name: str) -> Stream:
    return [(row, row.pop("label")) for row in data.public(name, shuffled=True).to_dicts()]


def _river_text() -> Any:
    return feature_extraction.BagOfWords(on="text") | naive_bayes.MultinomialNB()


def _loop(make: Callable[[], Any], stream: Stream) -> list[bool]:
    model, hits = make(), []
    for x, y in stream:
        hits.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    return hits


def _beside(name: str, stream: Stream, preset: type, repeats: int) -> Iterator[Row]:
    peer, target = (naive_bayes.GaussianNB, 10) if preset is GaussianNB else (_river_text, 5)
    # river's cost for each record does not fall as it learns, so the start of a stream will do.
    start = stream[: 600 if len({y for _, y in stream}) > 2 else 5000]
    makers = (NaiveBayes, preset, NaiveBayesClassifier)
    (*ours, theirs), (*our_hits, their_hits) = interleaved(
        repeats, *(partial(_loop, make, stream) for make in makers), partial(_loop, peer, start)
    )
    for make, own, hits in zip(makers, ours, our_hits, strict=True):
        assert sum(hits[: len(start)]) >= sum(their_hits) - 0.1 * len(start)
        yield Row(
            "Predict, then learn, by row", f"{make.__name__}, {name}", "µs",
            microseconds(own, len(stream)), "river", microseconds(theirs, len(start)), target,
        )  # fmt: skip


if __name__ == "__main__":
    show(run(repeats=3))
