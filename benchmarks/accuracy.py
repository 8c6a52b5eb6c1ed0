"""Accuracy beside river's models and the last label, with no setting chosen for any one set."""

import json
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from river import feature_extraction, forest, naive_bayes, tree

from benchmarks import data
from benchmarks.results import table


class Task(NamedTuple):
    title: str
    file: str
    preset: str | None
    test: str | None = None
    delay: int = 0
    also: tuple[str, ...] = ()
    has_trees: bool = True  # river's trees take hours on hundreds of columns or on text.


_AUTO, _CORRELATED = ("--half-life", "auto"), ("--correlated", "*")
_TASKS = [
    Task("Elec2", "elec2", "gaussian", also=_AUTO),
    Task("Elec2, labels 48 late", "elec2", "gaussian", delay=48, also=_AUTO),
    Task("NOAA weather", "noaa-weather", "gaussian", also=_CORRELATED),
    Task("Outdoor objects", "outdoor", "gaussian", also=_AUTO),
    Task("Mushroom", "mushroom", "categorical"),
    Task("SMS spam", "sms-spam", "multinomial", has_trees=False),
    Task("Drifting spam", "spam-drift", "multinomial", also=_AUTO, has_trees=False),
    Task("Adult, held out", "adult-train", None, "adult-test"),
    Task(
        "MNIST, held out",
        "mnist-train",
        "gaussian",
        "mnist-test",
        also=_CORRELATED,
        has_trees=False,
    ),
    Task("20 Newsgroups, held out", "20news-train", "multinomial", "20news-test", has_trees=False),
    Task(
        "THUCNews, held out",
        "thucnews-titles-dev",
        "multinomial",
        "thucnews-titles-test",
        has_trees=False,
    ),
]
_HEAD = (
    "Data", "Default", "Its calibration error", "With an option", "Preset", "river's Naive Bayes",
    "Hoeffding tree", "Adaptive forest", "Last label",
)  # fmt: skip


def markdown() -> str:
    return table([_HEAD, *(list(_cells(task)) for task in _TASKS)])


def _cells(task: Task) -> Iterator[str]:
    print(task.title, file=sys.stderr)
    default = _ours(task)
    yield from (task.title, f"{default['accuracy']:.3f}", f"{default['calibration_error']:.3f}")
    yield f"{_ours(task, *task.also)['accuracy']:.3f} `{' '.join(task.also)}`" if task.also else ""
    yield f"{_ours(task, '--preset', task.preset)['accuracy']:.3f}" if task.preset else ""
    frame = data.public(task.file)
    words = [name for name, kind in frame.drop("label").schema.items() if not kind.is_numeric()]
    if task.preset == "multinomial":
        bayes = feature_extraction.BagOfWords(on=words[0]) | naive_bayes.MultinomialNB()
    else:
        bayes = None if words else naive_bayes.GaussianNB()
    trees = (
        tree.HoeffdingTreeClassifier(nominal_attributes=words),
        forest.ARFClassifier(nominal_attributes=words, seed=0),
    )
    for model in (
        bayes,
        *(trees if task.has_trees else (None, None)),
        None if task.test else _LastLabel(),
    ):
        yield "" if model is None else f"{_theirs(task, model):.3f}"


def _ours(task: Task, *options: str) -> Any:
    how = ["--label-delay", str(task.delay)] if task.delay else []
    how += ["--test", str(data.path(task.test)), "--shuffle"] if task.test else []
    command = [sys.executable, "-m", "consumers", "evaluate", data.path(task.file), "--json"]
    return json.loads(
        subprocess.check_output([*command, *how, *options], stderr=subprocess.DEVNULL)
    )


class _LastLabel:
    label = None

    def learn_one(self, x: Any, y: Any) -> None:
        self.label = y

    def predict_one(self, x: Any) -> Any:
        return self.label


def _theirs(task: Task, model: Any) -> float:
    hits, waiting = [], deque[Any]()
    for x, y in _records(task.file, shuffled=bool(task.test)):
        if not task.test:
            hits.append(model.predict_one(x) == y)
        waiting.append((x, y))
        if len(waiting) > task.delay:
            model.learn_one(*waiting.popleft())
    if task.test:
        hits = [model.predict_one(x) == y for x, y in _records(task.test)]
    return sum(hits) / len(hits)


def _records(file: str, shuffled: bool = False) -> Iterator[tuple[dict[str, Any], Any]]:
    for row in data.public(file, shuffled).iter_rows(named=True):
        label = row.pop("label")
        yield {name: "?" if value is None else value for name, value in row.items()}, label


if __name__ == "__main__":
    print(markdown())
