"""Measures whichever stream-nb is installed, and prints the figures as JSON.

It uses only the public interface, so that it runs with any release.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream_nb import NaiveBayes

TABLES = (
    "adult", "bank", "churn", "elec2", "flights", "lending-club", "letter", "magic", "noaa-weather",
    "nursery", "phoneme", "spambase",
)  # fmt: skip
_LEAST_PROBABILITY = 1e-4  # So that a stream's first records cannot decide its log loss.
_CALIBRATION_BINS = 15


class Task(NamedTuple):
    """Each record is predicted and then learned or, with a `test`, that is predicted at the end."""

    train: str
    test: str | None = None
    least: float = 0.0  # Accuracy.
    options: tuple[tuple[str, str], ...] = ()


class Figures(NamedTuple):
    accuracy: float
    log_loss: float
    calibration_error: float
    microseconds: float  # For each record learned.


HOLD_OUTS = {
    "Banking77": Task("banking77-train", "banking77-test", 0.90),
    "20 Newsgroups": Task("20news-train", "20news-test", 0.86),
    "MNIST": Task("mnist-train", "mnist-test", 0.87),
}
_AUTO, _CORRELATED = (("half_life", "auto"),), (("correlated", "*"),)
WITH_OPTIONS = {
    'elec2, `half_life="auto"`': Task("tables/elec2", None, 0.90, _AUTO),
    'noaa-weather, `correlated="*"`': Task("tables/noaa-weather", None, 0.78, _CORRELATED),
    'MNIST, `correlated="*"`': Task("mnist-train", "mnist-test", 0.955, _CORRELATED),
}


def read(name: str) -> tuple[pl.DataFrame, list[Any]]:
    """A data set's features and labels, in the file's order."""
    path = Path(os.environ["STREAM_NB_DATA"], f"{name}.csv.gz")
    frame = pl.read_csv(path, infer_schema_length=None)
    return frame.drop("label"), frame["label"].to_list()


def scored(probabilities: np.ndarray, classes: list[Any], y: list[Any], seconds: float) -> Figures:
    """A row with no probabilities counts as wrong."""
    truth = np.array(list(map(classes.index, y)))
    confidence = probabilities.max(axis=1)
    hits = (probabilities.argmax(axis=1) == truth) & (confidence > 0)
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    return Figures(
        hits.mean(),
        -np.log(probabilities[np.arange(len(y)), truth].clip(_LEAST_PROBABILITY)).mean(),
        np.abs(np.bincount(bins, confidence - hits)).sum() / len(y),
        1e6 * seconds,
    )


def class_shares_loss(table: str) -> float:
    """The log loss of always answering with the classes' shares of the whole table."""
    _, counts = np.unique(read(f"tables/{table}")[1], return_counts=True)
    return float(counts @ np.log(counts.sum() / counts) / counts.sum())


def measured(task: Task) -> Figures:
    print(task, file=sys.stderr)
    (X, y), model = read(task.train), NaiveBayes(**dict(task.options))
    if task.test:
        order = np.random.default_rng(0).permutation(len(y)).tolist()
        X, y = X[order], [y[row] for row in order]
    if X.width < 100:
        model.copy().test_then_train(X[:200], y[:200])  # Loads the kernels.
    started = time.perf_counter()
    answers = model.partial_fit(X, y) if task.test else model.test_then_train(X, y)
    seconds = (time.perf_counter() - started) / len(y)
    if task.test:
        X, y = read(task.test)
        answers = model.predict_proba(X)
    return scored(answers, model.classes_.tolist(), y, seconds)


if __name__ == "__main__":
    tasks = {name: Task(f"tables/{name}") for name in TABLES} | HOLD_OUTS | WITH_OPTIONS
    print(json.dumps({name: measured(task) for name, task in tasks.items()}))
