"""With `half_life="auto"`: follows whichever memory has lately predicted best."""

import numpy as np

from stream_nb.arrays import Floats, Ints
from stream_nb.compiled import kernel

# A memory leads by its long record, unless another has been far better just now.
_KEPT = (0.999, 0.9)
_RECENT_WEIGHT = 1.0


def new_losses(memories: int) -> Floats:
    return np.zeros((len(_KEPT), memories))


@kernel
def leader(losses: Floats) -> int:
    best = 0
    for m in range(losses.shape[1]):
        if losses[0, m] + _RECENT_WEIGHT * losses[1, m] < (
            losses[0, best] + _RECENT_WEIGHT * losses[1, best] - 1e-6
        ):
            best = m
    return best


@kernel
def follow(probabilities: Floats, columns: Ints, losses: Floats, out: Floats) -> None:
    """Gives each row the leader's answer, and then judges every memory by the row's label.

    `probabilities` is (memories, rows, classes), and `columns` has each label's column or -1.
    """
    for i in range(len(columns)):
        best = leader(losses)
        for c in range(out.shape[1]):
            out[i, c] = probabilities[best, i, c]
        for m in range(len(probabilities) if columns[i] >= 0 else 0):
            loss = -np.log(probabilities[m, i, columns[i]] + 1e-3)
            for span in range(len(_KEPT)):
                losses[span, m] = losses[span, m] * _KEPT[span] + loss
