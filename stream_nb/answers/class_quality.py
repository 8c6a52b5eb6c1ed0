"""How good each class's probabilities are, so that a rare class cannot hide in an average."""

from dataclasses import dataclass

import numpy as np

from stream_nb.kernels.arrays import Floats, Ints, enlarged
from stream_nb.kernels.compiled import borrowing_kernel

# Probabilities are ranked by their log-odds, in steps of a 32nd, which suits a rare class too.
_RANKS, _RANKS_TO_A_NAT = 1024, 32
_RANKS_TO_A_BIN = 32  # Of the calibration error.
_RECORDS, _EXPECTED, _TRUE = range(3)


@dataclass(frozen=True)
class ClassQuality:
    """The probabilities given to one class, beside the truth."""

    expected: float  # Their sum, which is near the class's support if they are calibrated.
    calibration_error: float  # The records that they misplace, as a share of the support.
    average_precision: float


class ClassTallies:
    """Each class's probabilities, tallied by rank in constant memory."""

    def __init__(self) -> None:
        self._tallies = np.zeros((0, _RANKS, 3))

    def add(self, chances: Floats, truth: Ints) -> None:
        """Take (records, classes) probabilities, and each record's class."""
        self._tallies = enlarged(self._tallies, chances.shape[1], 0, 0)
        _tally(self._tallies, np.ascontiguousarray(chances.T), np.ascontiguousarray(truth))

    def quality(self, number: int) -> ClassQuality:
        """That of one class, against all the others."""
        tallies = enlarged(self._tallies, number + 1, 0, 0)[number]
        support = max(tallies[:, _TRUE].sum(), 1)
        bins = tallies.reshape(-1, _RANKS_TO_A_BIN, 3).sum(axis=1)
        flagged, _, right = tallies[::-1].cumsum(axis=0).T
        return ClassQuality(
            float(tallies[:, _EXPECTED].sum()),
            float(np.abs(bins[:, _EXPECTED] - bins[:, _TRUE]).sum() / support),
            float(tallies[::-1, _TRUE] @ (right / np.maximum(flagged, 1)) / support),
        )


@borrowing_kernel
def _tally(tallies: Floats, chances: Floats, truth: Ints) -> None:
    for c in range(len(chances)):
        for i, chance in enumerate(chances[c]):
            log_odds = np.log(max(chance, 1e-30) / max(1 - chance, 1e-30))
            rank = min(max(int(_RANKS // 2 + _RANKS_TO_A_NAT * log_odds), 0), _RANKS - 1)
            tallies[c, rank, _RECORDS] += 1
            tallies[c, rank, _EXPECTED] += chance
            tallies[c, rank, _TRUE] += truth[i] == c
