"""Alerts when the error rate changes, by river's ADWIN, or leaps for a short while.

A model that follows a change within a hundred records is over it before ADWIN is sure.
"""

import logging
import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from stream_nb.kernels.arrays import Flags

log = logging.getLogger(__name__)

# ADWIN is called once for each group of this many answers, which keeps it off the hot path.
_GROUP = 32
# Gives a group's mean the variance of one answer, which ADWIN's bound assumes.
_SCALE = _GROUP**0.5
_GROUPS_BETWEEN_TESTS = 2  # ADWIN's own 32 would be a thousand answers, and the alert that late.
_RECENT_GROUPS = 8  # Enough for a steady rate, and few enough to lie mostly after the change.
_LEAP_GROUPS = 2
_LEAP_NATS = 21.0  # So many errors come by chance about once in a billion times.
_LEAST_ERROR = 0.02  # Where errors are rarer, a few together are still no leap.
_CALM = 2048  # Answers, at the start and after an alert, in which no leap is reported.


@dataclass(frozen=True, slots=True)
class Drift:
    """An alert that the error rate has risen."""

    at: int  # How many labelled answers had been seen.
    error_before: float
    error_after: float  # Over the last 256 answers.


class DriftWatch:
    """Watches a stream of right and wrong answers, and logs each rise in the error rate."""

    def __init__(self) -> None:
        from river.drift import ADWIN  # Slow to import, and most commands never need it.

        self.alerts: list[Drift] = []
        self._detector = ADWIN(clock=_GROUPS_BETWEEN_TESTS)
        self._pending = np.empty(0, np.bool_)
        self._recent = deque[float](maxlen=_RECENT_GROUPS)
        self._seen = 0

    def observe(self, is_wrong: Flags) -> list[Drift]:
        """Take the errors of labelled answers, in order, and return the rises that they reveal."""
        errors = np.concatenate((self._pending, is_wrong))
        whole = len(errors) - len(errors) % _GROUP
        self._pending = errors[whole:]
        detector, known = self._detector, len(self.alerts)
        for rate in errors[:whole].reshape(-1, _GROUP).mean(axis=1).tolist():
            self._seen += _GROUP
            before = detector.estimation / _SCALE
            detector.update(rate * _SCALE)
            self._recent.append(rate)
            after = fmean(self._recent)
            if (detector.drift_detected or self._has_leapt(before)) and after > before:
                self.alerts.append(Drift(self._seen, before, after))
                log.warning(
                    "drift: the error rate has risen from %.1f%% to %.1f%%",
                    100 * before, 100 * after,
                )  # fmt: skip
        return self.alerts[known:]

    def _has_leapt(self, before: float) -> bool:
        """Whether the last few answers' errors are beyond chance, by Chernoff's bound."""
        if self._seen < _CALM + (self.alerts[-1].at if self.alerts else 0):
            return False
        usual, rate = max(before, _LEAST_ERROR), fmean(list(self._recent)[-_LEAP_GROUPS:])
        if rate <= usual:
            return False
        shares = (rate, usual), (1 - rate, 1 - usual)
        divergence = sum(own * math.log(own / other) for own, other in shares if own)
        return _LEAP_GROUPS * _GROUP * divergence > _LEAP_NATS
