"""Alerts when the error rate changes, by river's ADWIN."""

import logging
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
            if detector.drift_detected and (after := fmean(self._recent)) > before:
                self.alerts.append(Drift(self._seen, before, after))
                log.warning(
                    "drift: the error rate has risen from %.1f%% to %.1f%%",
                    100 * before, 100 * after,
                )  # fmt: skip
        return self.alerts[known:]
