"""The ways to evaluate on files: test-then-train, with or without late labels, and hold-out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from consumers.files.file_run import FileRun, refusals_by_place
from consumers.files.readers.chunks import Chunk, joined
from consumers.files.readers.source import STDIN, source_name
from consumers.files.retuning import retune_if_sorted
from consumers.step import Outcome
from consumers.watches.drift import Drift, DriftWatch
from stream_nb.answers.evaluation import Evaluation
from stream_nb.errors import OptionError
from stream_nb.kernels.arrays import Flags, Ints
from stream_nb.records.labels import Labels
from stream_nb.records.table import Table


@dataclass(frozen=True)
class Plan:
    file: str
    test: str | None = None
    split: float | None = None  # The chance of each record being held out.
    shuffle: bool = False
    seed: int = 0
    label_delay: int = 0

    def __post_init__(self) -> None:
        if sum(map(bool, (self.test, self.split, self.label_delay))) > 1:
            raise OptionError("--test, --split and --label-delay do not go together; choose one")
        if (self.split and not os.path.isfile(self.file)) or self.file == self.test == STDIN:
            raise OptionError(f"{source_name(self.file)} cannot be read twice; give a file")

    def __str__(self) -> str:
        order = f", shuffled with seed {self.seed}" if self.shuffle else ""
        if self.test:
            return f"Learned{order}, then tested on {os.path.basename(source_name(self.test))}"
        if self.split:
            return f"Learned{order}, then tested on a random {self.split:.0%} (seed {self.seed})"
        delay = f" {self.label_delay:,} records later" if self.label_delay else ""
        return f"Each record predicted, then learned{delay}{order}"


class Evaluator:
    def __init__(self, run: FileRun, plan: Plan, watch_drift: bool = False) -> None:
        self.unlabelled = 0
        self._run = run
        self._plan = plan
        self._evaluation = Evaluation(plan.label_delay)
        self._drift = DriftWatch() if watch_drift and not (plan.test or plan.split) else None

    @property
    def drifts(self) -> list[Drift] | None:
        """The alerts, or None if drift was not watched."""
        return self._drift.alerts if self._drift else None

    def evaluate(self) -> Evaluation:
        plan, run = self._plan, self._run
        with run.open(plan.file, labelled=True) as chunks:
            if plan.test or plan.split:
                self._train(self._ordered(self._part(chunks, held_out=False)))
            elif plan.label_delay:
                self._with_late_labels(self._ordered(chunks))
            else:
                self._test_then_train(self._ordered(chunks))
        run.check_learned(plan.file, run.model.records)
        if plan.test or plan.split:
            retune_if_sorted(run, [plan.file], partial(self._part, held_out=False))
            with run.open(plan.test or plan.file, labelled=True) as chunks:
                self._test(self._part(chunks, held_out=True))
        if plan.test:
            run.check_learned(plan.test, self._evaluation.records)
        run.log_omissions(self.unlabelled)
        return self._evaluation

    def _test_then_train(self, chunks: Iterator[Chunk]) -> None:
        for chunk in chunks:
            outcome = self._run.process(chunk, learn=True, answer=True)
            is_right = self._evaluation.add_positions(
                outcome.labels, outcome.predicted, outcome.probabilities, outcome.classes
            )
            self._note(is_right, len(outcome.rows))

    def _train(self, chunks: Iterator[Chunk]) -> None:
        for chunk in chunks:
            outcome = self._run.process(chunk, learn=True, answer=False)
            self.unlabelled += int((outcome.labels < 0).sum())

    def _test(self, chunks: Iterator[Chunk]) -> None:
        for chunk in chunks:
            table = self._run.table(chunk)
            labels = self._checked_labels(chunk, table)
            outcome = self._run.step.run(table, learn=False)
            self._run.refuse(chunk.refused | refusals_by_place(chunk, outcome))
            self._score(outcome, [labels[row] for row in outcome.rows.tolist()])

    def _with_late_labels(self, chunks: Iterator[Chunk]) -> None:
        """Each record passes twice: to be scored without its label, and later to be learned."""
        delay = self._plan.label_delay
        waiting: Chunk | None = None
        reported: set[int] = set()

        def take_turns(known: Chunk, scored: range, learned: range) -> None:
            rows = np.array([*scored, *learned], np.int64)
            order = np.argsort(rows + (np.arange(len(rows)) >= len(scored)) * (delay + 0.5))
            turns, is_scored = known.take(rows[order]), (order < len(scored)).tolist()
            table = self._run.table(turns)
            labels = self._checked_labels(turns, table)
            arrived = [None if s else label for s, label in zip(is_scored, labels, strict=True)]
            outcome = self._run.step.run(table, labels=arrived)
            refused = refusals_by_place(turns, outcome)
            self._run.refuse({place: refused[place] for place in refused.keys() - reported})
            reported.update(refused)
            kept = [i for i, row in enumerate(outcome.rows.tolist()) if is_scored[row]]
            self._score(outcome, [labels[row] for row in outcome.rows[kept].tolist()], kept)

        for chunk in chunks:
            self._run.refuse(chunk.refused)
            known = chunk if waiting is None else joined([waiting, chunk])
            due = max(len(known) - delay, 0)
            take_turns(known, range(len(known) - len(chunk), len(known)), range(due))
            waiting = known.take(np.arange(due, len(known)))
            reported.intersection_update(waiting.places.tolist())
        if waiting is not None:
            take_turns(waiting, range(0), range(len(waiting)))

    def _ordered(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        if not self._plan.shuffle:
            yield from chunks
            return
        read = []
        for chunk in chunks:
            self._run.refuse(chunk.refused)
            read.append(chunk)
        if read:
            everything = joined(read)
            order = np.random.default_rng([self._plan.seed, 1]).permutation(len(everything))
            yield from map(everything.take, np.array_split(order, len(read)))

    def _part(self, chunks: Iterator[Chunk], held_out: bool) -> Iterator[Chunk]:
        """One side of the split, or all of a file that is not being split."""
        if not (share := self._plan.split):
            yield from chunks
            return
        random = np.random.default_rng(self._plan.seed)
        for chunk in chunks:
            part = chunk.take(np.flatnonzero((random.random(len(chunk)) < share) == held_out))
            part.refused = {} if held_out else chunk.refused
            yield part

    def _checked_labels(self, chunk: Chunk, table: Table) -> list[Any]:
        """The labels of a table that is not being learned. A row with a bad one is refused."""
        settings = self._run.settings
        labels = table.raw(settings.label)
        if settings.classes:
            table.refused |= settings.refusals(labels, self._run.model)

        def is_declared(word: str) -> bool:
            has_class = self._run.model.has_class
            return not table.has_gap_words or word in settings.classes or has_class(word)

        numbers, classes = Labels().encode(labels, table.refused, is_declared)
        self._run.check_spellings(classes, chunk, table)
        return list(map([*classes, None].__getitem__, numbers.tolist()))

    def _score(self, outcome: Outcome, labels: list[Any], kept: list[int] | None = None) -> None:
        rows = slice(None) if kept is None else kept
        predictions = _labels_at(outcome, outcome.predicted[rows])
        is_right = self._evaluation.add(
            labels, predictions, outcome.probabilities[rows], outcome.classes
        )
        self._note(is_right, len(labels))

    def _note(self, is_right: Flags, records: int) -> None:
        self.unlabelled += records - len(is_right)
        if self._drift:
            self._drift.observe(~is_right)


def _labels_at(outcome: Outcome, positions: Ints) -> list[Any]:
    """The classes at these positions. A negative position stands for none."""
    return list(map([*outcome.classes, None].__getitem__, positions.clip(-1).tolist()))
