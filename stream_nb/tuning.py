"""Chooses smoothing and calibration, by the log loss of records that were not yet learned.

A sample of records is probed: scored under every candidate of every likelihood, each with the
other likelihoods as they stand. The loss of each candidate under each calibration on a grid is
added up. At fixed record counts the best is taken, so batch size plays no part.
"""

from typing import Self

import msgspec
import numpy as np

from stream_nb.arrays import Floats, Ints
from stream_nb.calibration import POWERS, best_score, shaped
from stream_nb.compiled import fast_log, summing_kernel
from stream_nb.packing import Saved, pack, unpack

FIRST_TRIAL = 2  # Before it come a probe's prior, and its label and importance.

_STRENGTHS = 2.0 ** np.arange(-11, 9)  # Each is twice the last, so squaring steps through them.
_PROBES_AT_ONCE = 32
_FIRST_ROUND, _GROWTH, _LONGEST_ROUND = 64, 1.25, 16_384
_KEPT_EACH_ROUND = 0.85
_LEAST_PROBABILITY = 1e-5  # So that a mislabelled record or two cannot decide everything.
_SWITCH_MARGIN = 0.003
_DOUBT = 0.25  # The loss, in probes, that each halving or doubling of the strength must save.


class Tuner:
    def __init__(self, candidates: list[int], calibrates: bool) -> None:
        """`candidates` says how many each likelihood has."""
        self.calibrates = calibrates
        self.is_active = calibrates or max(candidates) > 1
        self.bounds: Ints = np.cumsum([0, *candidates])
        self.choices = np.zeros(len(candidates), np.int64)
        self.strength = self.power = 1.0
        self.tuned_at = 0  # In records learned.
        grid = (len(POWERS), len(_STRENGTHS)) if calibrates else (1, 1)
        self._losses = np.zeros((self.bounds[-1] * self.is_active, *grid))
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
        losses = self._losses * (probes / importance)
        if self.calibrates:
            losses += _DOUBT * (np.abs(np.log2(_STRENGTHS)) + np.arange(len(POWERS))[:, None])
        least = losses.min(axis=(1, 2))
        current, best = self.bounds[0] + self.choices[0], int(least.argmin())
        if least[best] < least[current] * (1 - _SWITCH_MARGIN) - 1:
            self._switch(best)
            current = best
        if self.calibrates:
            self._calibrate(losses[current])
        self._losses *= _KEPT_EACH_ROUND
        self._evidence *= _KEPT_EACH_ROUND

    def _switch(self, candidate: int) -> None:
        kind = self.bounds.searchsorted(candidate, "right") - 1
        self.choices[kind] = candidate - self.bounds[kind]
        # The other likelihoods' candidates were judged beside the old choice, so they start level.
        self._losses[: self.bounds[kind]] = self._losses[candidate]
        self._losses[self.bounds[kind + 1] :] = self._losses[candidate]

    def _calibrate(self, losses: Floats) -> None:
        """The grid is coarse, so each power's best strength is read off a parabola."""
        at = losses.argmin(axis=1).clip(1, len(_STRENGTHS) - 2)
        below, middle, above = (losses[np.arange(len(POWERS)), at + step] for step in (-1, 0, 1))
        slope, curvature = (above - below) / 2, np.maximum(below + above - 2 * middle, 1e-9)
        offset = (-slope / curvature).clip(-1, 1)
        power = int((middle + slope * offset + curvature * offset**2 / 2).argmin())
        self.power, self.strength = POWERS[power], float(_STRENGTHS[at[power]] * 2 ** offset[power])

    def adopt(self, other: Self) -> None:
        self.choices[:], self.tuned_at = other.choices, other.tuned_at
        self.strength, self.power = other.strength, other.power
        self._losses[:], self._evidence[:] = other._losses, other._evidence

    def dump(self) -> Saved:
        return {
            "tuned_at": self.tuned_at,
            "choices": self.choices.tolist(),
            "calibration": (self.strength, self.power),
            "losses": pack(self._losses),
            "evidence": pack(self._evidence),
        }

    def restore(self, saved: Saved) -> None:
        self.tuned_at = msgspec.convert(saved["tuned_at"], int)
        choices = np.array(msgspec.convert(saved["choices"], list[int]), np.int64)
        self.strength, self.power = msgspec.convert(saved["calibration"], tuple[float, float])
        self._losses = unpack(saved["losses"], *self._losses.shape, least=-1.0)
        self._evidence = unpack(saved["evidence"], 2)
        if not (
            choices.shape == self.choices.shape
            and ((choices >= 0) & (choices < np.diff(self.bounds))).all()
            and _STRENGTHS[0] <= self.strength <= _STRENGTHS[-1]
            and self.power in POWERS
            and 0 <= self.tuned_at <= 2**53
            and self._evidence.all() == self._evidence.any()
        ):
            raise ValueError("the tuning is out of range")
        self.choices = choices


@summing_kernel
def _observe(
    trials: Floats, probes: int, bounds: Ints, choices: Ints, weakest: float, losses: Floats,
    evidence: Floats,
) -> None:  # fmt: skip
    classes = trials.shape[2]
    as_chosen, scores, odds = np.empty(classes), np.empty(classes), np.empty(classes)
    usual, own = np.empty(losses.shape[1:]), np.empty(losses.shape[1:])
    for probe in range(probes):
        trial = trials[probe]
        label, importance = int(trial[1, 0]), trial[1, 1]
        for c in range(classes):
            as_chosen[c] = 0.0
            for kind in range(len(choices)):
                as_chosen[c] += trial[FIRST_TRIAL + bounds[kind] + choices[kind], c]
        _set_losses(usual, as_chosen, trial[0], label, weakest, odds)
        for kind in range(len(choices)):
            chosen = FIRST_TRIAL + bounds[kind] + choices[kind]
            for k in range(bounds[kind], bounds[kind + 1]):
                differs = False
                for c in range(classes):
                    differs |= trial[FIRST_TRIAL + k, c] != trial[chosen, c]
                    scores[c] = as_chosen[c] - trial[chosen, c] + trial[FIRST_TRIAL + k, c]
                if differs:
                    _set_losses(own, scores, trial[0], label, weakest, odds)
                grid = own if differs else usual
                for p in range(grid.shape[0]):
                    for s in range(grid.shape[1]):
                        losses[k, p, s] += importance * grid[p, s]
        evidence[0] += 1
        evidence[1] += importance
        for k in range(len(trial)):
            for c in range(classes):
                trial[k, c] = 0.0


@summing_kernel
def _set_losses(
    grid: Floats, scores: Floats, prior: Floats, label: int, weakest: float, odds: Floats
) -> None:
    best = best_score(scores, prior)
    for p in range(grid.shape[0]):
        for c in range(len(odds)):
            odds[c] = (
                np.exp(-weakest * shaped(best - scores[c], POWERS[p])) if prior[c] > 0 else 0.0
            )
        for s in range(grid.shape[1]):
            right, total = prior[label] * odds[label], 0.0
            for c in range(len(odds)):
                total += prior[c] * odds[c]
                odds[c] = odds[c] * odds[c] if odds[c] > 1e-100 else 0.0
            grid[p, s] = right / total
        for s in range(grid.shape[1]):
            grid[p, s] = -fast_log((grid[p, s] + _LEAST_PROBABILITY) / (1 + _LEAST_PROBABILITY))
