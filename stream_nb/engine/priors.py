"""How much each class weighs, and how the classes age.

This sweep goes first: it gives each record its prior, and tells the views what to learn.
"""

import math
from typing import Self

import numpy as np

from stream_nb.kernels.arrays import Floats, Ints, enlarged
from stream_nb.kernels.compiled import borrowing_kernel, inlined
from stream_nb.limits import LEAST_WEIGHT
from stream_nb.packing import Saved, pack_each, unpack_each
from stream_nb.views.base import (
    GAIN,
    IMPORTANCE,
    INFLATION,
    LABEL,
    ROUNDING,
    SCORED,
    STEP,
    UNIT,
    Transfer,
)

# For each class: its weight as of now and with nothing forgotten, its records, its inflation, and
# the time of its last record.
WEIGHT, LIFETIME, RECORDS, INFLATED, LAST_SEEN = range(5)
_STATE = ("weight", "lifetime", "records", "inflation", "last_seen")
# The time, in records or in seconds; the last label; and how many in a row have had it.
NOW, _RUN_LABEL, _RUN = range(3)
_NOW = ("now", "run_label", "run")

# What a sweep is for. FITS picks records for the weights to learn from, even in a long run of one
# class if it FOLLOWS. SCALES has smoothing go by the mean sample weight, where that is under 1.
# THINS picks far fewer records.
ANSWERS, FITS, FOLLOWS, SCALES, THINS = 1, 2, 4, 8, 16

# However long a class has been away, its next record leaves this much of what it knew. So a rare
# class remembers about its last ten records, and is not forgotten away.
KEPT_AT_LEAST = 0.9
MOST_INFLATION = 1e30  # Times the largest weight and square, it is still finite.

# The weights learn from each of a class's records at first, and then from ever fewer.
_RECORDS_TO_A_STRIDE, _LONGEST_STRIDE = 2**15, 16
_THIN_RECORDS_TO_A_STRIDE, _LONGEST_THIN_STRIDE = 64, 256
# A run that holds most of its class, and is as unlikely as one in a billion, means that the records
# are sorted. It says nothing of the weights.
_MOST_SURPRISE = 21.0
_MOST_IMPORTANCE = 100.0  # In mean sample weights. One record may not set the weights by itself.


class ClassCounts:
    """The statistics behind the prior, and the clock by which they age."""

    def __init__(self, half_life: float, ages_by_time: bool) -> None:
        self.half_life, self.ages_by_time = half_life, ages_by_time
        self.kept_at_least = (
            KEPT_AT_LEAST if ages_by_time else min(KEPT_AT_LEAST, max(0.25 ** (1 / half_life), 0.1))
        )
        self.state = np.zeros((len(_STATE), 0))
        self.now = np.zeros(len(_NOW))

    @property
    def unit(self) -> float:
        """The mean sample weight, or 1 if that is more."""
        records = self.state[RECORDS].sum()
        return min(float(self.state[LIFETIME].sum() / records), 1.0) if records else 1.0

    def grow(self, classes: int) -> None:
        known = self.state.shape[1]
        self.state = enlarged(self.state, 0, classes)
        self.state[INFLATED, known:] = 1.0

    def absorb(self, other: Self, classes: Ints, sign: float) -> Transfer:
        """Add another's weights, and say how its views join ours. It is the later stream."""
        ours, theirs = self.state[:, classes], other.state.copy()
        factors = np.full(len(classes), sign)
        if self.half_life < math.inf:
            shift = 0.0 if self.ages_by_time else self.now[NOW]
            theirs[LAST_SEEN] += shift
            now = max(self.now[NOW], other.now[NOW] + shift)
            self.state[WEIGHT] *= self._left_after(now - self.now[NOW])
            theirs[WEIGHT] *= self._left_after(now - other.now[NOW] - shift)
            ours[WEIGHT], self.now[NOW] = self.state[WEIGHT, classes], now
            lead = theirs[LAST_SEEN] - ours[LAST_SEEN]
            ours[INFLATED] /= self._kept(lead, theirs[RECORDS])
            factors = ours[INFLATED] * self._kept(-lead, ours[RECORDS]) / theirs[INFLATED]
            ours[LAST_SEEN] += np.maximum(lead, 0) * (theirs[RECORDS] > 0)
        after = ours[:INFLATED] + sign * theirs[:INFLATED]
        ours[:INFLATED] = np.where(after > ROUNDING * ours[:INFLATED], after, 0.0)
        # Rounding may have lost the weight of a light record beside a heavy one that is gone.
        ours[LIFETIME] = np.where(ours[RECORDS] > 0, np.maximum(ours[LIFETIME], LEAST_WEIGHT), 0)
        if self.half_life == math.inf:
            ours[WEIGHT] = ours[LIFETIME]
        self.state[:, classes] = ours
        return Transfer(classes, factors, self.state[RECORDS])

    def prior(self) -> Floats:
        """The next record's, as one row."""
        prior, nothing = np.empty((1, self.state.shape[1])), np.empty(0)
        sweep(
            np.full(1, -1), nothing, nothing, self.state, self.now, np.empty((1, STEP)), prior,
            self.half_life, self.kept_at_least, 0, -1, 0, 1,
        )  # fmt: skip
        return prior

    def _left_after(self, elapsed: Floats | float) -> Floats:
        return np.exp2(-np.maximum(elapsed, 0) / self.half_life)

    def _kept(self, elapsed: Floats, newer_records: Floats) -> Floats:
        least = np.maximum(self.kept_at_least**newer_records, 1 / MOST_INFLATION)
        return np.maximum(self._left_after(elapsed), least)

    def dump(self) -> Saved:
        return pack_each(_STATE, self.state) | pack_each(_NOW, self.now[:, None])

    def restore(self, saved: Saved, classes: int) -> None:
        self.state, self.now = (
            unpack_each(saved, _STATE, classes),
            unpack_each(saved, _NOW, 1).ravel(),
        )
        inflation, records = self.state[INFLATED], self.state[RECORDS]
        if (inflation < 1).any() or (inflation > MOST_INFLATION).any() or records.sum() > 2**53:
            raise ValueError("a class's weight is out of range")
        if ((records > 0) & (self.state[LIFETIME] == 0)).any():
            raise ValueError("a class has records but no weight")


@borrowing_kernel
def sweep(
    labels: Ints, weights: Floats, times: Floats, state: Floats, now: Floats, steps: Floats,
    priors: Floats, half_life: float, kept_at_least: float, mode: int, most_records: int,
    start: int, stop: int,
) -> tuple[int, int]:  # fmt: skip
    """Returns where it stopped, and how many records it learned.

    It stops early after `most_records`, or when a class must be deflated.
    """
    learned, records, lifetime = 0, 0.0, 0.0
    for c in range(state.shape[1]):
        records, lifetime = records + state[RECORDS, c], lifetime + state[LIFETIME, c]
    for i in range(start, stop):
        label, mean_weight = labels[i], lifetime / records if records else 1.0
        steps[i, LABEL], steps[i, IMPORTANCE] = label, 0.0
        steps[i, UNIT] = min(mean_weight, 1.0) if mode & SCALES else 1.0
        if label >= 0 and mode & FITS:
            stride = _stride(state, now, label, mode)
            steps[i, IMPORTANCE] = stride * min(weights[i] / mean_weight, _MOST_IMPORTANCE)
        steps[i, SCORED] = mode & ANSWERS or steps[i, IMPORTANCE] > 0
        if len(priors):
            _set_prior(priors, i, state, half_life, records)
        if label < 0:
            continue
        if half_life < np.inf:
            time = max(times[i], now[NOW]) if len(times) else now[NOW] + 1
            left = np.exp2((now[NOW] - time) / half_life)
            for c in range(state.shape[1]):
                state[WEIGHT, c] *= left
            kept = np.exp2((state[LAST_SEEN, label] - time) / half_life)
            state[INFLATED, label] /= max(kept, kept_at_least)
            now[NOW] = state[LAST_SEEN, label] = time
        state[WEIGHT, label] += weights[i]
        state[LIFETIME, label] += weights[i]
        state[RECORDS, label] += 1
        records, lifetime = records + 1, lifetime + weights[i]
        inflation = state[INFLATED, label]
        steps[i, GAIN], steps[i, INFLATION] = weights[i] * inflation, inflation
        learned += 1
        if learned == most_records or inflation > MOST_INFLATION:
            return i + 1, learned
    return stop, learned


@inlined
def _stride(state: Floats, now: Floats, label: int, mode: int) -> int:
    """How many of its class's records the next one stands for, when the weights learn from it."""
    own, total = state[WEIGHT, label], 0.0
    for c in range(state.shape[1]):
        total += state[WEIGHT, c]
    records, run = int(state[RECORDS, label]), now[_RUN] if now[_RUN_LABEL] == label else 0.0
    now[_RUN_LABEL], now[_RUN] = label, run + 1
    if not 0 < own < total:
        return 0
    if 2 * run > records and run * np.log(total / own) > _MOST_SURPRISE and not mode & FOLLOWS:
        return 0
    stride = 1 if mode & FOLLOWS else min(1 + records // _RECORDS_TO_A_STRIDE, _LONGEST_STRIDE)
    if mode & THINS:
        stride = min(1 + records // _THIN_RECORDS_TO_A_STRIDE, _LONGEST_THIN_STRIDE)
    return stride if records % stride == 0 else 0


@inlined
def _set_prior(priors: Floats, i: int, state: Floats, half_life: float, records: float) -> None:
    """In proportion only. Under forgetting, the long-run shares keep the weight of one record."""
    share = 1.0 / max(records, 1.0) if half_life < np.inf else 0.0
    for c in range(state.shape[1]):
        weight = state[WEIGHT, c] + share * state[LIFETIME, c]
        priors[i, c] = weight if state[RECORDS, c] > 0 else 0.0
