"""river's Naive Bayes, a record at a time, with one model for each kind of field.

It normalises `joint_log_likelihood` itself, which is much quicker than `predict_proba_one`.
"""

import math
from collections.abc import Callable
from typing import Any

from river.feature_extraction import BagOfWords
from river.naive_bayes import GaussianNB, MultinomialNB

from benchmarks.kafka.peers.job import Layout

Record = dict[str, Any]


class RiverModel:
    def __init__(self, layout: Layout) -> None:
        self._parts: list[tuple[Callable[[Record], Any], Any]] = []
        add, words = self._parts.append, BagOfWords()
        if layout.numbers:
            add((lambda r: {name: r[name] for name in layout.numbers}, GaussianNB()))
        if layout.vector:
            add((lambda r: dict(enumerate(r[layout.vector])), GaussianNB()))
        if layout.counts:
            add((lambda r: {i: n for i, n in enumerate(r[layout.counts]) if n}, MultinomialNB()))
        if layout.categories:
            add((lambda r: {(name, r[name]): 1 for name in layout.categories}, MultinomialNB()))
        if layout.text:
            add((lambda r: words.transform_one(r[layout.text]), MultinomialNB(alpha=0.1)))

    def answer(self, record: Record, topic: str, partition: int, offset: int) -> Record:
        label, scores = record.get("label"), {}
        for number, (extract, model) in enumerate(self._parts):
            x = extract(record)
            for each, score in model.joint_log_likelihood(x).items():
                repeated_prior = math.log(model.p_class(each)) if number else 0.0
                scores[each] = scores.get(each, 0.0) + score - repeated_prior
            if label is not None:
                model.learn_one(x, label)
        best = max(scores, key=scores.__getitem__, default=None)
        odds = {each: math.exp(score - scores[best]) for each, score in scores.items()}
        total = sum(odds.values())
        return {
            "prediction": best,
            "confidence": 1 / total if total else 0.0,
            "probabilities": {each: share / total for each, share in odds.items()},
            "source": {"topic": topic, "partition": partition, "offset": offset},
        }
