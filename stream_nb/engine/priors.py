"""How much each class weighs, and how the classes age.

This sweep goes first: it gives each record its prior, and tells the views what to learn.
"""

import math
from typing import Self

import numpy as np

from stream_nb.kernels.arrays import Floats, Ints, enlarged
from stream_nb.kernels.compiled import borrowing_kernel, inlined
from stream_nb.limits import LEAST_WEIGHT
from stream_nb.packing import Saved, pack, pack_each, unpack, unpack_each
from stream_nb.views.base import GAIN, INFLATION, LABEL, ROUNDING, SAMPLE, Transfer

# For each class: its weight as of now and with nothing forgotten, its records, its inflation, the
# time of its last record, the count of its records at which the tuner looks at another, and how
# many records the model had learned when the class first appeared.
WEIGHT, LIFETIME, RECORDS, INFLATED, LAST_SEEN, NEXT_SAMPLE, FIRST_SEEN = range(7)
_STATE = ("weight", "lifetime", "records", "inflation", "last_seen", "next_sample", "first_seen")

# However long a class has been away, its next record leaves this much of what it knew. So a rare
# class remembers about its last ten records, and is not forgotten away.
KEPT_AT_LEAST = 0.9
MOST_INFLATION = 1e30  # Times the largest weight and square, it is still finite.

# A class is sampled at every record at first, and then ever less, down to one in this many.
_LONGEST_STRIDE = 251
_RECORDS_PER_STRIDE = 512
_MATURE = 0.7


class ClassCounts:
    """The statistics behind the prior, and the clock by which they age."""

    def __init__(self, half_life: float, ages_by_time: bool) -> None:
        self.half_life, self.ages_by_time = half_life, ages_by_time
        self.kept_at_least = (
            KEPT_AT_LEAST if ages_by_time else min(KEPT_AT_LEAST, max(0.25 ** (1 / half_life), 0.1))
        )
        self.state = np.zeros((7, 0))
        self.now = np.zeros(1)  # In records, or in seconds.

    def grow(self, classes: int) -> None:
        known = self.state.shape[1]
        self.state = enlarged(self.state, 7, classes)
        self.state[INFLATED, known:] = 1.0

    def absorb(self, other: Self, classes: Ints, sign: float) -> Transfer:
        """Add another's weights, and say how its views join ours. It is the later stream."""
        ours, theirs = self.state[:, classes], other.state.copy()
        factors = np.full(len(classes), sign)
        if self.half_life < math.inf:
            shift = 0.0 if self.ages_by_time else self.now[0]
            theirs[LAST_SEEN] += shift
            now = max(self.now[0], other.now[0] + shift)
            self.state[WEIGHT] *= self._left_after(now - self.now[0])
            theirs[WEIGHT] *= self._left_after(now - other.now[0] - shift)
            ours[WEIGHT], self.now[0] = self.state[WEIGHT, classes], now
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
            np.full(1, -1), nothing, nothing, self.state, self.now, np.empty((1, 4)), prior,
            np.empty((0, 0, 0)), self.half_life, self.kept_at_least, -1, 0, 1,
        )  # fmt: skip
        return prior

    def _left_after(self, elapsed: Floats | float) -> Floats:
        return np.exp2(-np.maximum(elapsed, 0) / self.half_life)

    def _kept(self, elapsed: Floats, newer_records: Floats) -> Floats:
        least = np.maximum(self.kept_at_least**newer_records, 1 / MOST_INFLATION)
        return np.maximum(self._left_after(elapsed), least)

    def dump(self) -> Saved:
        return pack_each(_STATE, self.state) | {"now": pack(self.now)}

    def restore(self, saved: Saved, classes: int) -> None:
        self.state, self.now = unpack_each(saved, _STATE, classes), unpack(saved["now"], 1)
        inflation, records = self.state[INFLATED], self.state[RECORDS]
        if (inflation < 1).any() or (inflation > MOST_INFLATION).any() or records.sum() > 2**53:
            raise ValueError("a class's weight is out of range")
        if ((records > 0) & (self.state[LIFETIME] == 0)).any():
            raise ValueError("a class has records but no weight")


@borrowing_kernel
def sweep(
    labels: Ints, weights: Floats, times: Floats, state: Floats, now: Floats,
    steps: Floats, priors: Floats, trials: Floats, half_life: float, kept_at_least: float,
    most_records: int, start: int, stop: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Returns where it stopped, and how many records it learned and sampled.

    It stops early after `most_records`, when `trials` is full, or when a class must be deflated.
    A sample's prior goes to its first trial, and its label and its importance to the second.
    """
    learned = samples = known = 0
    total = 0.0
    for c in range(state.shape[1]):
        known += state[RECORDS, c] > 0
        total += state[RECORDS, c]
    for i in range(start, stop):
        label = labels[i]
        steps[i, LABEL], steps[i, SAMPLE] = label, -1
        if len(priors):
            _set_prior(priors, i, state, half_life)
        if label < 0:
            continue

        records = state[RECORDS, label]
        if records == 0:
            state[FIRST_SEEN, label] = total
        # In a file sorted by class, a class is a poor witness until it is as big as the others.
        is_filling = (
            2 * records >= total - state[FIRST_SEEN, label] and records * known < _MATURE * total
        )
        if len(trials) and known > 1 and records >= state[NEXT_SAMPLE, label] and not is_filling:
            stride = min(1 + int(records * known / _RECORDS_PER_STRIDE), _LONGEST_STRIDE)
            _set_prior(trials[samples], np.int64(0), state, half_life)
            trials[samples, 1, 0], trials[samples, 1, 1] = label, stride * weights[i]
            state[NEXT_SAMPLE, label], steps[i, SAMPLE] = records + stride, samples
            samples += 1

        if half_life < np.inf:
            time = max(times[i], now[0]) if len(times) else now[0] + 1
            left = np.exp2((now[0] - time) / half_life)
            for c in range(state.shape[1]):
                state[WEIGHT, c] *= left
            kept = np.exp2((state[LAST_SEEN, label] - time) / half_life)
            state[INFLATED, label] /= max(kept, kept_at_least)
            now[0] = state[LAST_SEEN, label] = time
        state[WEIGHT, label] += weights[i]
        state[LIFETIME, label] += weights[i]
        state[RECORDS, label] += 1
        known, total = known + (records == 0), total + 1
        inflation = state[INFLATED, label]
        steps[i, GAIN], steps[i, INFLATION] = weights[i] * inflation, inflation
        learned += 1
        if learned == most_records or 0 < len(trials) == samples or inflation > MOST_INFLATION:
            return i + 1, learned, samples
    return stop, learned, samples


@inlined
def _set_prior(priors: Floats, i: int | np.int64, state: Floats, half_life: float) -> None:
    """In proportion only. Under forgetting, the long-run shares keep the weight of one record."""
    share = 0.0
    if half_life < np.inf:
        for c in range(state.shape[1]):
            share += state[RECORDS, c]
        share = 1.0 / max(share, 1.0)
    for c in range(state.shape[1]):
        weight = state[WEIGHT, c] + share * state[LIFETIME, c]
        priors[i, c] = weight if state[RECORDS, c] > 0 else 0.0
