"""With `half_life="auto"`: follows whichever submodel has lately predicted best.

How lately is itself learned. A patient judge and a hasty one each name a leader, and the judge
whose leaders have done better over the long run is heeded.
"""

import numpy as np

from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kernels.compiled import borrowing_kernel, inlined

# Row m of `losses` has submodel m's fading sums of squared errors. The last row has each judge's.
_LONG, _SHORT = range(2)
_KEPT_LONG, _KEPT_SHORT, _KEPT_BY_JUDGES = 0.99, 0.6, 0.999
_PATIENCE = (1.0, 0.03)  # The weight that each judge gives the long sum beside the short one.


def new_losses(submodels: int) -> Floats:
    return np.zeros((submodels + 1, 2))


@inlined
def _named_by(losses: Floats, judge: int) -> int:
    best, least = 0, np.inf
    for m in range(len(losses) - 1):
        loss = _PATIENCE[judge] * losses[m, _LONG] + losses[m, _SHORT]
        if loss < least - 1e-9:
            best, least = m, loss
    return best


@borrowing_kernel
def leader(losses: Floats) -> int:
    return _named_by(losses, 1 if losses[-1, 1] < losses[-1, 0] - 1e-9 else 0)


@borrowing_kernel
def follow(probabilities: Floats, columns: Ints, losses: Floats, out: Floats) -> None:
    """Gives each row the leader's answer, and then judges every submodel by the row's label.

    `probabilities` is (submodels, rows, classes), and `columns` has each label's column or -1.
    """
    for i, column in enumerate(columns):
        best = leader(losses)
        for c in range(out.shape[1]):
            out[i, c] = probabilities[best, i, c]
        if column < 0:
            continue
        for judge in range(len(_PATIENCE)):
            error = 1 - probabilities[_named_by(losses, judge), i, column]
            losses[-1, judge] = losses[-1, judge] * _KEPT_BY_JUDGES + error**2
        for m in range(len(probabilities)):
            error = 1 - probabilities[m, i, column]
            losses[m, _LONG] = losses[m, _LONG] * _KEPT_LONG + error**2
            losses[m, _SHORT] = losses[m, _SHORT] * _KEPT_SHORT + error**2
