"""All the statistics kept under one half-life, and the passage of a batch through them."""

import math
from typing import Any, Self

import numpy as np

from stream_nb import priors
from stream_nb.arrays import Floats, Ints
from stream_nb.batch import Batch
from stream_nb.calibration import set_probabilities
from stream_nb.likelihoods.base import Lesson, Likelihood, Transfer
from stream_nb.likelihoods.bernoulli import Bernoulli
from stream_nb.likelihoods.correlated import Correlated
from stream_nb.likelihoods.counted import Counted
from stream_nb.likelihoods.gaussian import Gaussian
from stream_nb.likelihoods.multinomial import Multinomial, NormalisedComplement
from stream_nb.options import KINDS, Options
from stream_nb.packing import Saved
from stream_nb.priors import INFLATED, LIFETIME, MOST_INFLATION, NEXT_PROBE, RECORDS, ClassWeights
from stream_nb.tuning import FIRST_TRIAL, Tuner

NOTHING: Floats = np.empty((0, 0))
NO_TRIALS: Floats = np.empty((0, 0, 0))


def _likelihood(kind: str, options: Options) -> Likelihood[Any]:
    match kind:
        case "numeric":
            return Gaussian(options)
        case "correlated":
            return Correlated(options)
        case "binary":
            return Bernoulli(options)
    return (NormalisedComplement if options.norm else Multinomial)(options, kind)


class Memory:
    def __init__(self, options: Options, half_life: float) -> None:
        self.records = 0
        self.weights = ClassWeights(half_life, options.ages_by_time)
        self.likelihoods: dict[str, Likelihood[Any]] = {}  # Only the kinds that have been learned.
        self.expected_sizes: dict[str, int] = {}
        self._options = options
        candidates = [len(_likelihood(kind, options).candidates) for kind in KINDS]
        self.tuner = Tuner(candidates, options.calibrate)

    @property
    def classes(self) -> int:
        return int(self.weights.state.shape[1])

    @property
    def inflation(self) -> Floats:
        return self.weights.state[INFLATED]  # type: ignore[no-any-return]

    def choice(self, kind: str) -> int:
        return int(self.tuner.choices[KINDS.index(kind)])

    def grow(self, classes: int) -> None:
        if classes > self.classes:
            self.weights.grow(classes)
            self.tuner.grow(classes)
            for likelihood in self.likelihoods.values():
                likelihood.grow(classes)

    def likelihood(self, kind: str) -> Likelihood[Any]:
        if kind not in self.likelihoods:
            self.likelihoods[kind] = likelihood = _likelihood(kind, self._options)
            likelihood.first_trial = FIRST_TRIAL + int(self.tuner.bounds[KINDS.index(kind)])
            likelihood.expected_size = self.expected_sizes.get(kind, 0)
            likelihood.grow(self.classes)
        return self.likelihoods[kind]

    def expect_as_much_as(self, other: Self) -> None:
        """Regrowing a table step by step would cost a worker's delta more than filling it."""
        for kind, own in other.likelihoods.items():
            if isinstance(own, Counted):
                self.expected_sizes[kind] = own.vocabulary.size * 9 // 8

    def absorb(self, other: Self, classes: Ints, sign: int = 1) -> None:
        transfer = self.weights.absorb(other.weights, classes, float(sign))
        for kind, theirs in other.likelihoods.items():
            self.likelihood(kind).absorb(theirs, transfer)
        self.records = int(self.weights.state[RECORDS].sum())
        self.deflate()

    def check_removal(self, other: Self, classes: Ints) -> None:
        records_left = self.weights.state[RECORDS].copy()
        records_left[classes] -= other.weights.state[RECORDS]
        for kind, theirs in other.likelihoods.items():
            ours = self.likelihoods.get(kind) or Memory(self._options, math.inf).likelihood(kind)
            ours.grow(self.classes)
            ours.check_removal(theirs, Transfer(classes, np.full(len(classes), -1.0), records_left))

    def account_for(self, learned: int, probes: int, tunes: bool) -> None:
        """What follows the sweeps of a stretch of records."""
        self.records += learned
        if probes:
            self.tuner.observe(probes)
        if tunes and learned and self.records >= self.tuner.due_at:
            # The probes of one class alone would favour whatever flatters it.
            is_fair = len(np.flatnonzero(self.weights.state[NEXT_PROBE])) > 1
            weights = self.weights.state[LIFETIME]
            self.tuner.tune(self.records, is_fair, float(weights.max() / weights.sum()))
        if self.weights.half_life < math.inf:
            self.deflate()

    def deflate(self) -> None:
        """Take inflation out of the statistics before it can overflow. No answer changes."""
        if self.weights.half_life < math.inf and self.inflation.max(initial=0) > MOST_INFLATION:
            for likelihood in self.likelihoods.values():
                likelihood.rescale(1 / self.inflation)
            self.inflation[:] = 1

    def dump(self) -> Saved:
        return {
            "weights": self.weights.dump(),
            "tuner": self.tuner.dump(),
            "likelihoods": {kind: own.dump() for kind, own in self.likelihoods.items()},
        }

    def restore(self, saved: Saved, classes: int) -> None:
        self.weights.restore(saved["weights"], classes)
        self.tuner.restore(saved["tuner"])
        self.tuner.grow(classes)
        for kind in saved["likelihoods"]:
            self.likelihood(kind).restore(saved["likelihoods"][kind], classes)
        self.records = int(self.weights.state[RECORDS].sum())


class Passage:
    """One batch on its way through one memory: each record is scored, then learned."""

    def __init__(
        self, memory: Memory, batch: Batch, order: Ints | None, fixed_prior: Floats, tunes: bool
    ) -> None:
        """`order` lists the classes to give probabilities for. With None, nothing is scored."""
        self.memory, self._batch, self._order, self.fixed_prior = memory, batch, order, fixed_prior
        learned = batch.labels >= 0 if len(batch.weights) else None
        self._tunes = tunes and learned is not None and memory.tuner.is_active
        self.bound = {}
        for kind, data in batch.data.items():
            if learned is not None or kind in memory.likelihoods:
                self.bound[kind] = memory.likelihood(kind).bind(data, learned)
        self.position, size = 0, len(batch.labels)
        self._steps = np.empty((size, 4))
        self._scores = self._priors = self.probabilities = NOTHING
        if order is not None:
            self._scores = np.zeros((size, memory.classes))
            self._priors = np.empty(self._scores.shape)
            self.probabilities = np.empty((size, len(order)))

    def advance(self, stop: int, as_logs: bool = False) -> None:
        memory, batch = self.memory, self._batch
        tuner, weights = memory.tuner, memory.weights
        trials = tuner.trials if self._tunes else NO_TRIALS
        while (start := self.position) < stop:
            inflation = weights.state[INFLATED].copy()
            until_round = max(tuner.due_at - memory.records, 1) if self._tunes else -1
            self.position, learned, probes = priors.sweep(
                batch.labels, batch.weights, batch.times, weights.state, weights.now,
                self._steps, self._priors, trials, weights.half_life, weights.kept_at_least,
                until_round, start, stop,
            )  # fmt: skip
            lesson = Lesson(start, self.position, self._steps, inflation, self._scores, trials)
            for kind, bound in self.bound.items():
                memory.likelihoods[kind].sweep(bound, lesson, memory.choice(kind))
            if self._order is not None:
                set_probabilities(
                    self._scores, self._priors, self.fixed_prior, self._order, self.probabilities,
                    tuner.strength, tuner.form, as_logs, start, self.position,
                )  # fmt: skip
            memory.account_for(learned, probes, self._tunes)
