"""Chooses smoothing and calibration, by the log loss of records that were not yet learned.

A sample of records is sampled: scored under every candidate of every view, each with the
other views as they stand. The loss of each candidate under each calibration on a grid is
added up. At fixed record counts the best is taken, so batch size plays no part.
"""

from itertools import pairwise
from typing import Self

import msgspec
import numpy as np

from stream_nb.engine.calibration import FORMS, set_gaps
from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store, where
from stream_nb.kinds import Kind
from stream_nb.packing import Saved, pack, unpack

FIRST_TRIAL = 2  # Before it come a sample's prior, and its label and importance.
LOG_LOSS, ERROR = range(2)

_STRENGTHS: Floats = np.exp2(np.arange(-9.0, 7))
_UNTEMPERED = np.ones(1)
_SAMPLES_AT_ONCE = 32
_FIRST_ROUND, _GROWTH, _LONGEST_ROUND = 64, 1.25, 32_768
_KEPT_EACH_ROUND = 0.85
_LEAST_PROBABILITY = 1e-5  # So that a mislabelled record or two cannot decide everything.
_ERROR_COST = 2.0  # What a wrong answer adds to its log loss, when candidates are compared.
_HANDICAP = 1.02
_CAUTION = 0.9
# A form must clearly be better if it leaves the prior whole, which can change the winning class,
# or if it has not the middle power, since a few extreme gaps in the sample can favour either end.
_FORM_HANDICAPS = np.array(
    [1 + 0.1 * (not tempers) + 0.02 * (power != 0.75) for power, tempers in FORMS]
)
_SWITCH_COST, _SWITCH_MARGIN = 1.0, 0.003
_DOUBT = 0.25  # The loss, in samples, that each halving or doubling of the strength must save.


class Tuner:
    def __init__(self, settings: dict[Kind, Floats], calibrates: bool) -> None:
        """`settings` has the candidates of each kind's view."""
        self._settings, candidates = settings, list(map(len, settings.values()))
        self.calibrates = calibrates
        self.is_active = calibrates or max(candidates) > 1
        self.bounds: Ints = np.cumsum([0, *candidates])
        self.choices = np.zeros(len(candidates), np.int64)
        self.strength, self.form = 1.0, 0
        self._schedule(0)
        grid = (len(FORMS), len(_STRENGTHS)) if calibrates else (1, 1)
        self._losses = np.zeros((self.bounds[-1] * self.is_active, 2, *grid))
        self._evidence = np.zeros(2)  # The samples' number, and the sum of 1 / importance.
        self.trials = np.empty((0, 0, 0))  # Where samples leave their scores. `observe` clears it.

    def grow(self, classes: int) -> None:
        if self.is_active:
            self.trials = np.zeros((_SAMPLES_AT_ONCE, FIRST_TRIAL + self.bounds[-1], classes))

    def _schedule(self, tuned_at: int) -> None:
        self.tuned_at = tuned_at  # In records learned.
        due = min(int(tuned_at * _GROWTH), tuned_at + _LONGEST_ROUND)
        self.due_at = max(due, _FIRST_ROUND) if self.is_active else 2**62

    def observe(self, samples: int) -> None:
        strengths = _STRENGTHS if self.calibrates else _UNTEMPERED
        _observe(
            self.trials, samples, self.bounds, self.choices, strengths, self._losses, self._evidence
        )

    def tune(self, records: int, is_fair: bool, largest_share: float) -> None:
        """`largest_share` is that of the commonest class."""
        self._schedule(records)
        samples, inverse_importance = self._evidence
        if not (samples and is_fair):
            return
        # In units of a sample. The harmonic mean of importance does justice to a rare class.
        log_losses, errors = (self._losses * (inverse_importance / samples)).transpose(1, 0, 2, 3)
        strengths, costs = np.ones(errors.shape[:2]), (log_losses + _ERROR_COST * errors)[:, :, 0]
        if self.calibrates:
            strengths, costs = _best_strengths(log_losses, errors, largest_share)
        least = costs.min(axis=1)
        current = self.bounds[0] + self.choices[0]
        # A likelihood's first candidate is the plainest, and another must clearly beat it.
        for first, last, choice in zip(self.bounds, self.bounds[1:], self.choices, strict=False):
            least[first + 1 : last] *= _HANDICAP
            least[first:last] -= least[first + choice]
        if least.min() < -_SWITCH_COST - _SWITCH_MARGIN * costs[current].min():
            current = int(least.argmin())
            self._switch(current)
        self.form = int((costs[current] * _FORM_HANDICAPS).argmin()) if self.calibrates else 0
        self.strength = float(strengths[current, self.form])
        self._losses *= _KEPT_EACH_ROUND
        self._evidence *= _KEPT_EACH_ROUND

    def _switch(self, candidate: int) -> None:
        kind = self.bounds.searchsorted(candidate, "right") - 1
        self.choices[kind] = candidate - self.bounds[kind]
        # The other likelihoods' candidates were judged beside the old choice, so they start level.
        self._losses[: self.bounds[kind]] = self._losses[candidate]
        self._losses[self.bounds[kind + 1] :] = self._losses[candidate]

    def adopt(self, other: Self) -> None:
        self._schedule(other.tuned_at)
        self.choices[:] = other.choices
        self.strength, self.form = other.strength, other.form
        self._losses[:], self._evidence[:] = other._losses, other._evidence

    def dump(self) -> Saved:
        return {
            "tuned_at": self.tuned_at,
            "views": {
                kind.value: {"choice": own[choice].tolist(), "losses": pack(self._losses[span])}
                for (kind, own), choice, span in zip(
                    self._settings.items(), self.choices, self._spans(), strict=True
                )
            },
            "strength": self.strength,
            "form": FORMS[self.form],
            "evidence": pack(self._evidence),
        }

    def restore(self, saved: Saved) -> None:
        self._schedule(msgspec.convert(saved["tuned_at"], int))
        for at, ((kind, own), span) in enumerate(
            zip(self._settings.items(), self._spans(), strict=True)
        ):
            view = saved["views"][kind]
            self.choices[at] = own.tolist().index(view["choice"]) if len(own) > 1 else 0
            self._losses[span] = unpack(view["losses"], *self._losses[span].shape, least=-1.0)
        self.strength = msgspec.convert(saved["strength"], float)
        self.form = FORMS.index(tuple(saved["form"]))
        self._evidence = unpack(saved["evidence"], 2)
        if not (
            0 < self.strength <= _STRENGTHS[-1]
            and 0 <= self.tuned_at <= 2**53
            and self._evidence.all() == self._evidence.any()
        ):
            raise ValueError("the tuning is out of range")

    def _spans(self) -> list[slice]:
        return [slice(*own) for own in pairwise(self.bounds.tolist())]


def _best_strengths(
    log_losses: Floats, errors: Floats, largest_share: float
) -> tuple[Floats, Floats]:
    """For each candidate and form, the strength to use and its cost.

    The grid is coarse, so the least loss is read off a parabola. One through the strengths' logs
    errs low, which suits a future that is usually harder than the past. But where nearly all
    records are of one class, weak evidence would hide the other, so the exact reading takes over.
    """
    log_losses = log_losses + _DOUBT * np.abs(np.log2(_STRENGTHS))
    at = log_losses.argmin(axis=2, keepdims=True).clip(1, len(_STRENGTHS) - 2)
    around = np.take_along_axis(log_losses, at + np.array([-1, 0, 1]), axis=2)
    below, middle, above = around.transpose(2, 0, 1)
    slope, curvature = (above - below) / 2, np.maximum(below + above - 2 * middle, 1e-9)
    offset = (-slope / curvature).clip(-1, 1)
    least = np.maximum(middle + slope * offset + curvature * offset**2 / 2, 0)
    cost = least + _ERROR_COST * np.take_along_axis(errors, at, axis=2)[:, :, 0]
    falling, rising = 2 * (middle - below), above - middle
    exact = (1 - (2 * falling + rising) / np.maximum(4 * (rising - falling), 1e-9)).clip(0.5, 2)
    cautious = _CAUTION * 2**offset
    return _STRENGTHS[at[:, :, 0]] * (cautious + (exact - cautious) * largest_share**8), cost


@kernel
def _observe(
    trials: Floats, samples: int, bounds: Ints, choices: Ints, strengths: Floats, losses: Floats,
    evidence: Floats,
) -> None:  # fmt: skip
    work, rows = np.empty((4, len(losses) + 1, trials.shape[2])), np.empty(len(losses), np.int64)
    grids = np.empty((len(losses) + 1, 2, losses.shape[2], losses.shape[3]))
    for sample in range(samples):
        distinct = _set_outcomes(work[0], work[1], rows, trials[sample], bounds, choices)
        label, importance = int(trials[sample, 1, 0]), trials[sample, 1, 1]
        _set_losses(grids, work, distinct, label, strengths)
        _add_losses(losses, grids, rows, importance)
        evidence[0] += 1
        evidence[1] += 1 / importance
    trials[:samples].fill(0.0)


@inlined
def _set_outcomes(
    scores: Floats, priors: Floats, rows: Ints, trial: Floats, bounds: Ints, choices: Ints
) -> int:
    """Row 0 gets the scores as chosen, and each candidate that changes them gets another row."""
    classes, distinct = trial.shape[1], 1
    for c in range(classes):
        scores[0, c], priors[0, c] = 0.0, trial[0, c]
        for kind in range(len(choices)):
            scores[0, c] += trial[FIRST_TRIAL + bounds[kind] + choices[kind], c]
    for kind in range(len(choices)):
        chosen = FIRST_TRIAL + bounds[kind] + choices[kind]
        for k in range(bounds[kind], bounds[kind + 1]):
            differs = False
            for c in range(classes):
                change = trial[FIRST_TRIAL + k, c] - trial[chosen, c]
                scores[distinct, c], priors[distinct, c] = scores[0, c] + change, trial[0, c]
                differs |= change != 0
            rows[k] = distinct if differs else 0
            distinct += differs
    return distinct


@inlined
def _set_losses(grids: Floats, work: Floats, rows: int, label: int, strengths: Floats) -> None:
    gaps, bases = work[2], work[3]
    for form in range(grids.shape[2]):
        set_gaps(gaps, bases, work[0][:rows], work[1][:rows], form)
        for row in range(rows):
            for s in range(0, len(strengths), LANES):
                strength = 0 - load(strengths, s)
                right = bases[row, label] * lanes.exp(strength * gaps[row, label])
                total = most = right
                for c in range(gaps.shape[1]):
                    if c != label:
                        weight = bases[row, c] * lanes.exp(strength * gaps[row, c])
                        total, most = total + weight, lanes.at_least(weight, most)
                probability = (right / total + _LEAST_PROBABILITY) * (1 / (1 + _LEAST_PROBABILITY))
                store(grids, (row, LOG_LOSS, form, s), 0 - lanes.log(probability))
                store(grids, (row, ERROR, form, s), where(most > right * (1 + 1e-9), 1.0, 0.0))


@inlined
def _add_losses(losses: Floats, grids: Floats, rows: Ints, importance: float) -> None:
    for k in range(len(rows)):
        sums, grid = losses[k], grids[rows[k]]
        for at in range(0, sums.size, LANES):
            store(sums, at, load(sums, at) + importance * load(grid, at))
