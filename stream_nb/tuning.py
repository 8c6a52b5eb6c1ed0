"""Chooses smoothing and calibration, by the log loss of records that were not yet learned.

A sample of records is probed: scored under every candidate of every likelihood, each with the
other likelihoods as they stand. The loss of each candidate under each calibration on a grid is
added up. At fixed record counts the best is taken, so batch size plays no part.
"""

from typing import Self

import msgspec
import numpy as np

from stream_nb.arrays import Floats, Ints
from stream_nb.calibration import FORMS, set_gaps
from stream_nb.compiled import fast_log, summing_kernel
from stream_nb.packing import Saved, pack, unpack

FIRST_TRIAL = 2  # Before it come a probe's prior, and its label and importance.
LOG_LOSS, ERROR = range(2)

_STRENGTHS = 2.0 ** np.arange(-9, 7)  # Each is twice the last, so squaring steps through them.
_PROBES_AT_ONCE = 32
_FIRST_ROUND, _GROWTH, _LONGEST_ROUND = 64, 1.25, 16_384
_KEPT_EACH_ROUND = 0.85
_LEAST_PROBABILITY = 1e-5  # So that a mislabelled record or two cannot decide everything.
_ERROR_COST = 2.0  # What a wrong answer adds to its log loss, when candidates are compared.
_HANDICAP = 1.02
_CAUTION = 0.9  # The strength is fitted to the past, and the future is usually a little harder.
_FORM_HANDICAPS = np.array([1.0 if tempers_prior else _HANDICAP for _, tempers_prior in FORMS])
_SWITCH_COST, _SWITCH_MARGIN = 1.0, 0.003
_DOUBT = 0.25  # The loss, in probes, that each halving or doubling of the strength must save.


class Tuner:
    def __init__(self, candidates: list[int], calibrates: bool) -> None:
        """`candidates` says how many each likelihood has."""
        self.calibrates = calibrates
        self.is_active = calibrates or max(candidates) > 1
        self.bounds: Ints = np.cumsum([0, *candidates])
        self.choices = np.zeros(len(candidates), np.int64)
        self.strength, self.form = 1.0, 0
        self.tuned_at = 0  # In records learned.
        grid = (len(FORMS), len(_STRENGTHS)) if calibrates else (1, 1)
        self._losses = np.zeros((self.bounds[-1] * self.is_active, 2, *grid))
        self._evidence = np.zeros(2)  # The probes' number and their total importance.
        self._trials = np.empty((0, 0, 0))

    def records_until_round(self, records: int) -> int:
        due = min(int(self.tuned_at * _GROWTH), self.tuned_at + _LONGEST_ROUND)
        return max(max(due, _FIRST_ROUND) - records, 1) if self.is_active else 2**62

    def trials(self, classes: int) -> Floats:
        """Where probes leave their scores. `observe` clears it."""
        if self.is_active and self._trials.shape[2] != classes:
            self._trials = np.zeros((_PROBES_AT_ONCE, FIRST_TRIAL + self.bounds[-1], classes))
        return self._trials

    def observe(self, probes: int) -> None:
        weakest = _STRENGTHS[0] if self.calibrates else 1.0
        _observe(
            self._trials, probes, self.bounds, self.choices, weakest, self._losses, self._evidence
        )

    def tune(self, records: int) -> None:
        self.tuned_at = records
        probes, importance = self._evidence
        if not probes:
            return
        log_losses, errors = (self._losses * (probes / importance)).transpose(1, 0, 2, 3)
        strengths, costs = np.ones(errors.shape[:2]), (log_losses + _ERROR_COST * errors)[:, :, 0]
        if self.calibrates:
            strengths, costs = _best_strengths(log_losses, errors)
            costs *= _FORM_HANDICAPS
        least = costs.min(axis=1)
        current = self.bounds[0] + self.choices[0]
        # A likelihood's first candidate is the plainest, and another must clearly beat it.
        for first, last, choice in zip(self.bounds, self.bounds[1:], self.choices, strict=False):
            least[first + 1 : last] *= _HANDICAP
            least[first:last] -= least[first + choice]
        if least.min() < -_SWITCH_COST - _SWITCH_MARGIN * costs[current].min():
            current = int(least.argmin())
            self._switch(current)
        self.form = int(costs[current].argmin())
        self.strength = float(strengths[current, self.form]) * (_CAUTION if self.calibrates else 1)
        self._losses *= _KEPT_EACH_ROUND
        self._evidence *= _KEPT_EACH_ROUND

    def _switch(self, candidate: int) -> None:
        kind = self.bounds.searchsorted(candidate, "right") - 1
        self.choices[kind] = candidate - self.bounds[kind]
        # The other likelihoods' candidates were judged beside the old choice, so they start level.
        self._losses[: self.bounds[kind]] = self._losses[candidate]
        self._losses[self.bounds[kind + 1] :] = self._losses[candidate]

    def adopt(self, other: Self) -> None:
        self.choices[:], self.tuned_at = other.choices, other.tuned_at
        self.strength, self.form = other.strength, other.form
        self._losses[:], self._evidence[:] = other._losses, other._evidence

    def dump(self) -> Saved:
        return {
            "tuned_at": self.tuned_at,
            "choices": self.choices.tolist(),
            "calibration": (self.strength, self.form),
            "losses": pack(self._losses),
            "evidence": pack(self._evidence),
        }

    def restore(self, saved: Saved) -> None:
        self.tuned_at = msgspec.convert(saved["tuned_at"], int)
        choices = np.array(msgspec.convert(saved["choices"], list[int]), np.int64)
        self.strength, self.form = msgspec.convert(saved["calibration"], tuple[float, int])
        self._losses = unpack(saved["losses"], *self._losses.shape, least=-1.0)
        self._evidence = unpack(saved["evidence"], 2)
        if not (
            choices.shape == self.choices.shape
            and ((choices >= 0) & (choices < np.diff(self.bounds))).all()
            and 0 < self.strength <= _STRENGTHS[-1]
            and 0 <= self.form < len(FORMS)
            and 0 <= self.tuned_at <= 2**53
            and self._evidence.all() == self._evidence.any()
        ):
            raise ValueError("the tuning is out of range")
        self.choices = choices


def _best_strengths(log_losses: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """For each candidate and form, the best strength and its cost.

    The grid is coarse, so the least loss is read off a parabola.
    """
    log_losses = log_losses + _DOUBT * np.abs(np.log2(_STRENGTHS))
    at = log_losses.argmin(axis=2, keepdims=True).clip(1, len(_STRENGTHS) - 2)
    around = np.take_along_axis(log_losses, at + np.array([-1, 0, 1]), axis=2)
    below, middle, above = around.transpose(2, 0, 1)
    slope, curvature = (above - below) / 2, np.maximum(below + above - 2 * middle, 1e-9)
    offset = (-slope / curvature).clip(-1, 1)
    least = np.maximum(middle + slope * offset + curvature * offset**2 / 2, 0)
    cost = least + _ERROR_COST * np.take_along_axis(errors, at, axis=2)[:, :, 0]
    return _STRENGTHS[at[:, :, 0]] * 2**offset, cost


@summing_kernel
def _observe(
    trials: Floats, probes: int, bounds: Ints, choices: Ints, weakest: float, losses: Floats,
    evidence: Floats,
) -> None:  # fmt: skip
    classes = trials.shape[2]
    as_chosen, scores, work = np.empty((1, classes)), np.empty((1, classes)), np.empty((2, classes))
    grids = np.empty((2, losses.shape[1], losses.shape[2], losses.shape[3]))
    flat_grids, flat_losses = grids.reshape(2, -1), losses.reshape(len(losses), -1)
    for probe in range(probes):
        trial = trials[probe]
        label, importance = int(trial[1, 0]), trial[1, 1]
        for c in range(classes):
            as_chosen[0, c] = 0.0
            for kind in range(len(choices)):
                as_chosen[0, c] += trial[FIRST_TRIAL + bounds[kind] + choices[kind], c]
        _set_losses(grids[0], as_chosen, trial, label, weakest, work)
        for kind in range(len(choices)):
            chosen = FIRST_TRIAL + bounds[kind] + choices[kind]
            for k in range(bounds[kind], bounds[kind + 1]):
                differs = 0
                for c in range(classes):
                    differs |= trial[FIRST_TRIAL + k, c] != trial[chosen, c]
                    scores[0, c] = as_chosen[0, c] - trial[chosen, c] + trial[FIRST_TRIAL + k, c]
                if differs:
                    _set_losses(grids[1], scores, trial, label, weakest, work)
                for cell in range(flat_losses.shape[1]):
                    flat_losses[k, cell] += importance * flat_grids[differs, cell]
        evidence[0] += 1
        evidence[1] += importance
        for k in range(len(trial)):
            for c in range(classes):
                trial[k, c] = 0.0


@summing_kernel
def _set_losses(
    grid: Floats, scores: Floats, priors: Floats, label: int, weakest: float, work: Floats
) -> None:
    odds, bases = work[0], work[1]
    for form in range(grid.shape[1]):
        set_gaps(odds, bases, scores, priors, 0, form)
        for c in range(len(odds)):
            odds[c] = np.exp(-weakest * odds[c])
        for s in range(grid.shape[2]):
            right, total, beaten_by = bases[label] * odds[label], 0.0, 0
            for c in range(len(odds)):
                total += bases[c] * odds[c]
                beaten_by += bases[c] * odds[c] > right * (1 + 1e-9)
                odds[c] = odds[c] * odds[c] if odds[c] > 1e-100 else 0.0
            grid[LOG_LOSS, form, s], grid[ERROR, form, s] = right / total, beaten_by > 0
        for s in range(grid.shape[2]):
            probability = (grid[LOG_LOSS, form, s] + _LEAST_PROBABILITY) / (1 + _LEAST_PROBABILITY)
            grid[LOG_LOSS, form, s] = -fast_log(probability)
