"""All the statistics kept under one half-life, and the sweep of a batch through them."""

import math
from typing import Any, Self

import numpy as np

from stream_nb.encoding.batch import Batch
from stream_nb.engine import priors
from stream_nb.engine.calibration import set_probabilities
from stream_nb.engine.interrupts import uninterrupted
from stream_nb.engine.priors import (
    INFLATED,
    LIFETIME,
    MOST_INFLATION,
    NEXT_SAMPLE,
    RECORDS,
    ClassCounts,
)
from stream_nb.engine.tuning import FIRST_TRIAL, Tuner
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kinds import DECLARABLE, Kind
from stream_nb.options import Options
from stream_nb.packing import Saved
from stream_nb.views.base import Span, Transfer, View
from stream_nb.views.counted import Counted
from stream_nb.views.registry import view_for

NOTHING: Floats = np.empty((0, 0))
NO_TRIALS: Floats = np.empty((0, 0, 0))


class Submodel:
    """The class counts, the views and the tuning of one half-life."""

    def __init__(self, options: Options, half_life: float) -> None:
        self.records = 0
        self.class_counts = ClassCounts(half_life, options.ages_by_time)
        self.views: dict[Kind, View[Any]] = {}  # Only the kinds that have been learned.
        self.expected_sizes: dict[Kind, int] = {}
        self._options = options
        candidates = {kind: view_for(kind, options).candidates for kind in DECLARABLE}
        self.tuner = Tuner(candidates, options.calibrate)

    @property
    def classes(self) -> int:
        """How many classes there is room for."""
        return int(self.class_counts.state.shape[1])

    @property
    def inflation(self) -> Floats:
        """What each class's statistics are multiplied by, so that it can forget cheaply."""
        return self.class_counts.state[INFLATED]  # type: ignore[no-any-return]

    def choice(self, kind: Kind) -> int:
        """Which of a view's candidates is in use."""
        return int(self.tuner.choices[DECLARABLE.index(kind)])

    def grow(self, classes: int) -> None:
        """Make room for that many classes."""
        if classes > self.classes:
            self.class_counts.grow(classes)
            self.tuner.grow(classes)
            for view in self.views.values():
                view.grow(classes)

    def view(self, kind: Kind) -> View[Any]:
        """The view of one kind, which is made when it is first needed."""
        if kind not in self.views:
            self.views[kind] = view = view_for(kind, self._options)
            view.first_trial = FIRST_TRIAL + int(self.tuner.bounds[DECLARABLE.index(kind)])
            view.expected_size = self.expected_sizes.get(kind, 0)
            view.grow(self.classes)
        return self.views[kind]

    def expect_as_much_as(self, other: Self) -> None:
        """Size each vocabulary for as many words as `other` holds.

        Growing a table step by step costs a worker's delta more than filling it does.
        """
        for kind, own in other.views.items():
            if isinstance(own, Counted):
                self.expected_sizes[kind] = own.vocabulary.size * 9 // 8

    def absorb(self, other: Self, classes: Ints, sign: int = 1) -> None:
        """Add another's statistics, or take them away. `classes` has our number for each of its."""
        transfer = self.class_counts.absorb(other.class_counts, classes, float(sign))
        for kind, theirs in other.views.items():
            self.view(kind).absorb(theirs, transfer)
        self.records = int(self.class_counts.state[RECORDS].sum())
        self.deflate()

    def check_removal(self, other: Self, classes: Ints) -> None:
        """Raise InputError unless `other` can be taken away."""
        records_left = self.class_counts.state[RECORDS].copy()
        records_left[classes] -= other.class_counts.state[RECORDS]
        for kind, theirs in other.views.items():
            ours = self.views.get(kind) or Submodel(self._options, math.inf).view(kind)
            ours.grow(self.classes)
            ours.check_removal(theirs, Transfer(classes, np.full(len(classes), -1.0), records_left))

    def account_for(self, learned: int, samples: int, tunes: bool) -> None:
        """What follows the sweeps of a stretch of records."""
        self.records += learned
        if samples:
            self.tuner.observe(samples)
        if tunes and learned and self.records >= self.tuner.due_at:
            # The samples of one class alone would favour whatever flatters it.
            is_fair = len(np.flatnonzero(self.class_counts.state[NEXT_SAMPLE])) > 1
            weights = self.class_counts.state[LIFETIME]
            self.tuner.tune(self.records, is_fair, float(weights.max() / weights.sum()))
        if self.class_counts.half_life < math.inf:
            self.deflate()

    def deflate(self) -> None:
        """Take inflation out of the statistics before it can overflow. No answer changes."""
        if (
            self.class_counts.half_life < math.inf
            and self.inflation.max(initial=0) > MOST_INFLATION
        ):
            uninterrupted(self._deflate)

    def _deflate(self) -> None:
        for view in self.views.values():
            view.rescale(1 / self.inflation)
        self.inflation[:] = 1

    def mend(self) -> None:
        """Bring all that follows from the statistics up to date, after an interrupt."""
        self.records = int(self.class_counts.state[RECORDS].sum())
        self.tuner.trials.fill(0.0)
        self.deflate()
        for view in self.views.values():
            view.mend()

    def dump(self) -> Saved:
        return {
            "class_counts": self.class_counts.dump(),
            "tuning": self.tuner.dump(),
            "views": {kind.value: own.dump() for kind, own in self.views.items()},
        }

    def restore(self, saved: Saved, classes: int) -> None:
        self.class_counts.restore(saved["class_counts"], classes)
        self.tuner.restore(saved["tuning"])
        self.tuner.grow(classes)
        for kind in saved["views"]:
            self.view(Kind(kind)).restore(saved["views"][kind], classes)
        self.records = int(self.class_counts.state[RECORDS].sum())


class Sweep:
    """One batch on its way through one submodel: each record is scored, then learned."""

    def __init__(
        self, submodel: Submodel, batch: Batch, order: Ints | None, fixed_prior: Floats, tunes: bool
    ) -> None:
        """`order` lists the classes to give probabilities for. With None, nothing is scored."""
        self.submodel, self._batch, self._order, self.fixed_prior = (
            submodel,
            batch,
            order,
            fixed_prior,
        )
        learned = batch.labels >= 0 if len(batch.weights) else None
        self._tunes = tunes and learned is not None and submodel.tuner.is_active
        self.bound = {}
        for kind, data in batch.data.items():
            if learned is not None or kind in submodel.views:
                self.bound[kind] = submodel.view(kind).bind(data, learned)
        self.position, size = 0, len(batch.labels)
        self._steps = np.empty((size, 4))
        self._scores = self._priors = self.probabilities = NOTHING
        if order is not None:
            self._scores = np.zeros((size, submodel.classes))
            self._priors = np.empty(self._scores.shape)
            self.probabilities = np.empty((size, len(order)))

    def advance(self, stop: int, as_logs: bool = False) -> None:
        """Sweep the rows up to `stop`."""
        submodel, batch = self.submodel, self._batch
        tuner, weights = submodel.tuner, submodel.class_counts
        trials = tuner.trials if self._tunes else NO_TRIALS
        while (start := self.position) < stop:
            inflation = weights.state[INFLATED].copy()
            until_round = max(tuner.due_at - submodel.records, 1) if self._tunes else -1
            self.position, learned, samples = priors.sweep(
                batch.labels, batch.weights, batch.times, weights.state, weights.now,
                self._steps, self._priors, trials, weights.half_life, weights.kept_at_least,
                until_round, start, stop,
            )  # fmt: skip
            span = Span(start, self.position, self._steps, inflation, self._scores, trials)
            for kind, bound in self.bound.items():
                submodel.views[kind].sweep(bound, span, submodel.choice(kind))
            if self._order is not None:
                set_probabilities(
                    self._scores, self._priors, self.fixed_prior, self._order, self.probabilities,
                    tuner.strength, tuner.form, as_logs, start, self.position,
                )  # fmt: skip
            submodel.account_for(learned, samples, self._tunes)
