"""Online learners that a user could run instead, with their default settings."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from river import compose, forest, linear_model, multiclass, preprocessing, tree
from vowpalwabbit import Workspace

from benchmarks.quality_tasks import Figures, read, scored


class _VowpalWabbit:
    """One logistic regression for each class, on river's interface."""

    def __init__(self, _words: list[str], classes: list[Any]) -> None:
        self._classes = classes
        self._model = Workspace(
            f"--oaa {len(classes)} --probabilities --loss_function logistic", quiet=True
        )

    def _line(self, x: dict[str, Any]) -> str:
        cells = (
            f"f{at}={hash(value):x}" if isinstance(value, str) else f"f{at}:{float(value)}"
            for at, value in enumerate(x.values())
        )
        return "| " + " ".join(cells)

    def predict_proba_one(self, x: dict[str, Any]) -> dict[Any, float]:
        return dict(zip(self._classes, self._model.predict(self._line(x)), strict=True))

    def learn_one(self, x: dict[str, Any], y: Any) -> None:
        self._model.learn(f"{self._classes.index(y) + 1} {self._line(x)}")


def _logistic(words: list[str], classes: list[Any]) -> Any:
    numbers = compose.Discard(*words) | preprocessing.StandardScaler()
    features = numbers + (compose.Select(*words) | preprocessing.OneHotEncoder(drop_zeros=True))
    if len(classes) > 2:
        return features | linear_model.SoftmaxRegression()
    return features | multiclass.OneVsRestClassifier(linear_model.LogisticRegression())


PEERS: dict[str, Callable[[list[str], list[Any]], Any]] = {
    "logistic regression": _logistic,
    "Hoeffding tree": lambda words, _: tree.HoeffdingTreeClassifier(nominal_attributes=words),
    "adaptive forest": lambda words, _: forest.ARFClassifier(nominal_attributes=words, seed=0),
    "Vowpal Wabbit": _VowpalWabbit,
}


def figures_of(peer: str, table: str) -> Figures:
    """Each record is predicted and then learned."""
    print(peer, table, file=sys.stderr)
    X, y = read(f"tables/{table}")
    words, classes = [n for n, kind in X.schema.items() if not kind.is_numeric()], sorted(set(y))
    records = X.fill_null("?").fill_null(0).to_dicts()
    model, answers, started = PEERS[peer](words, classes), [], time.perf_counter()
    for x, label in zip(records, y, strict=True):
        found = model.predict_proba_one(x)
        answers.append([found.get(own, 0.0) for own in classes])
        model.learn_one(x, label)
    return scored(np.array(answers), classes, y, (time.perf_counter() - started) / len(y))
