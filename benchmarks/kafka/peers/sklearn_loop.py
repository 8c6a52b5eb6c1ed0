"""confluent-kafka, orjson and scikit-learn's `partial_fit`, in transactions."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
from confluent_kafka import Message
from sklearn import config_context
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

from benchmarks.kafka.peers.confluent_loop import loop
from benchmarks.kafka.peers.job import Job, Layout, given_job

Records = list[dict[str, Any]]

_BATCHES = (250, 1000, 4000, 16000)
_HASHED = 2**16  # scikit-learn's default is 16 times this, and much slower to update.
_MOST_CATEGORIES = 1024


class Pipeline:
    """One estimator for each kind of field, with their log likelihoods added."""

    def __init__(self, layout: Layout) -> None:
        self._classes = sorted(layout.classes)
        self._codes = {label: code for code, label in enumerate(self._classes)}
        self._has_learned = False
        self._parts: list[tuple[Callable[[Records], Any], Any]] = []
        if layout.numbers:
            self._parts.append((_matrix(*layout.numbers), GaussianNB()))
        if layout.vector:
            self._parts.append((_matrix(layout.vector), GaussianNB()))
        if layout.counts:
            self._parts.append((_matrix(layout.counts), MultinomialNB()))
        if layout.categories:
            model = CategoricalNB(min_categories=_MOST_CATEGORIES)
            self._parts.append((_coded(layout.categories), model))
        if layout.text:
            hashed = HashingVectorizer(n_features=_HASHED, alternate_sign=False, norm=None)
            text = itemgetter(layout.text)
            model = MultinomialNB(alpha=0.1)
            self._parts.append((lambda records: hashed.transform(map(text, records)), model))

    def answer(self, records: Records, topic: str, places: Iterable[Any]) -> list[bytes]:
        features = [extract(records) for extract, _ in self._parts]
        chances = self._predict(features)
        self._learn(features, [self._codes.get(record.get("label"), -1) for record in records])
        classes, dumps = self._classes, orjson.dumps
        rows = zip(chances.argmax(axis=1).tolist(), chances.tolist(), places, strict=True)
        return [
            dumps(
                {
                    "prediction": classes[best],
                    "confidence": row[best],
                    "probabilities": dict(zip(classes, row)),  # noqa: B905 (the check is slow)
                    "source": {"topic": topic, "partition": partition, "offset": offset},
                }
            )
            for best, row, (partition, offset) in rows
        ]

    def _predict(self, features: list[Any]) -> Any:
        scores = np.zeros((features[0].shape[0], len(self._classes)))
        if self._has_learned:
            for x, (_, model) in zip(features, self._parts, strict=True):
                scores += model.predict_joint_log_proba(x)
            scores -= (len(features) - 1) * np.log(model.class_count_ + 1)
            scores[np.isnan(scores)] = -np.inf
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)

    def _learn(self, features: list[Any], labels: list[int]) -> None:
        y = np.array(labels)
        rows = np.flatnonzero(y >= 0)
        if len(rows) > 1:
            for x, (_, model) in zip(features, self._parts, strict=True):
                known = x if len(rows) == len(y) else x[rows]
                model.partial_fit(known, y[rows], np.arange(len(self._classes)))
            self._has_learned = True


def _matrix(*names: str) -> Callable[[Records], Any]:
    cells = itemgetter(*names)
    return lambda records: np.fromiter(chain.from_iterable(map(cells, records)), float).reshape(
        len(records), -1
    )


def _coded(names: Sequence[str]) -> Callable[[Records], Any]:
    codes = {name: defaultdict(count().__next__) for name in names}
    return lambda records: np.column_stack(
        [
            np.fromiter(map(own.__getitem__, map(itemgetter(name), records)), int, len(records))
            for name, own in codes.items()
        ]
    )


def best_batch(layout: Layout, messages: list[bytes]) -> int:
    """The batch size that is quickest away from Kafka. Commits go by time, so it is there too."""
    rates = {}
    for size in _BATCHES:
        pipeline, places, times = Pipeline(layout), [(0, 0)] * size, []
        batch = (messages * (size // len(messages) + 1))[:size]
        with _unchecked(), np.errstate(all="ignore"):
            for _ in range(3):
                started = time.perf_counter()
                pipeline.answer(list(map(orjson.loads, batch)), "in", places)
                times.append(time.perf_counter() - started)
        rates[size] = size / min(times[1:])
        if min(times) > 0.08:  # Four times this would be too coarse to measure, and no faster.
            break
    return max(rates, key=rates.__getitem__)


def _unchecked() -> Any:
    return config_context(assume_finite=True, skip_parameter_validation=True)


def _decoder(job: Job) -> Callable[[bytes], Any]:
    if not job.registry:
        return orjson.loads
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroDeserializer

    return AvroDeserializer(SchemaRegistryClient({"url": job.registry}))


def main(job: Job) -> None:
    pipeline, decode = Pipeline(job.layout), _decoder(job)

    def answer(messages: list[Message]) -> list[bytes]:
        places = zip(map(Message.partition, messages), map(Message.offset, messages), strict=True)
        return pipeline.answer(list(map(decode, map(Message.value, messages))), job.input, places)

    with _unchecked(), np.errstate(all="ignore"):
        loop(job, answer)


if __name__ == "__main__":
    main(given_job())
