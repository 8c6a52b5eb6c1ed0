"""From probabilities to an answer: thresholds, and when to say nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_nb.errors import OptionError
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.records.labels import Label, label_key

# What `decide` gives in place of a class.
NOTHING_LEARNED, TOO_LITTLE_LEARNED, NOT_SURE = -1, -2, -3
NULL_REASONS = {
    NOTHING_LEARNED: "nothing learned yet",
    TOO_LITTLE_LEARNED: "not enough learned yet",
    NOT_SURE: "not sure enough",
}


@dataclass(frozen=True, slots=True)
class Decisions:
    """The rules by which probabilities become a prediction, or none.

    Args:
        thresholds: Predict a class whenever its probability is at least this, and never
            otherwise. If several pass, the one that passes by the largest factor wins.
        min_confidence: Predict nothing when the likeliest class is less likely than this.
        min_records: Predict nothing until this many records have been learned.

    >>> Decisions({"fraud": 0.02}).decide(np.array([[0.03, 0.97], [0.01, 0.99]]), ["fraud", "ok"])
    array([0, 1])
    """

    thresholds: Mapping[Label, float] = field(default_factory=dict)
    min_confidence: float = 0.0
    min_records: int = 0

    def __post_init__(self) -> None:
        if not all(0 < threshold <= 1 for threshold in self.thresholds.values()):
            raise OptionError(f"a threshold is over 0 and at most 1: {dict(self.thresholds)}")

    def decide(
        self, probabilities: Floats, classes: Sequence[Label], learned: Ints | None = None
    ) -> Ints:
        """Each row's column, or a key of NULL_REASONS. `learned` counts the records before each."""
        if not classes:
            return np.full(len(probabilities), NOTHING_LEARNED)
        rows = np.arange(len(probabilities))
        chosen: Ints = probabilities.argmax(axis=1)
        is_blank = probabilities[rows, chosen] == 0
        has_passed = np.zeros(len(rows), np.bool_)
        if self.thresholds:
            by_key = {label_key(label): limit for label, limit in self.thresholds.items()}
            limits = np.array([by_key.get(label_key(label), np.inf) for label in classes])
            margins, others = probabilities / limits, probabilities * np.isinf(limits)
            has_passed = margins.max(axis=1) >= 1
            chosen = np.where(np.isinf(limits).any(), others.argmax(axis=1), NOT_SURE)
            chosen[np.isfinite(limits[chosen.clip(0)])] = NOT_SURE
            chosen[has_passed] = margins.argmax(axis=1)[has_passed]
        if self.min_confidence:
            chosen[~has_passed & (probabilities[rows, chosen.clip(0)] < self.min_confidence)] = (
                NOT_SURE
            )
        if self.min_records and learned is not None:
            chosen[learned < self.min_records] = TOO_LITTLE_LEARNED
        chosen[is_blank] = NOTHING_LEARNED
        return chosen
