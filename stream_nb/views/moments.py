"""Welford's moments: merging them, taking them apart again, and reading them."""

from collections.abc import Iterator

import numpy as np

from stream_nb.kernels.arrays import Flags, Floats
from stream_nb.views.base import ROUNDING

# NONZERO is the weight of the values that are not 0. After unlearning, only it can tell a column
# of zeros from one whose values an outlier has rounded away.
WEIGHT, MEAN, M2, NONZERO = range(4)
MOMENTS = ("weight", "mean", "m2", "nonzero")

# Row 0 pools all classes, and is never forgotten. Class c is row c + 1.
POOLED = 0


def combined(ours: Floats, theirs: Floats, are_pairs: bool = False) -> Floats:
    """Chan, Golub and LeVeque's (1979) formula. With negative weights it subtracts.

    If the cells `are_pairs` of columns, M2 holds co-moments.
    """
    merged = ours + theirs
    is_filled = merged[WEIGHT] > ROUNDING * ours[WEIGHT]
    share = np.divide(theirs[WEIGHT], merged[WEIGHT], np.zeros_like(ours[WEIGHT]), where=is_filled)
    gap = theirs[MEAN] - ours[MEAN]
    merged[MEAN] = ours[MEAN] + gap * share
    merged[M2] += gap * (gap.T if are_pairs else gap) * (ours[WEIGHT] * share)
    np.copyto(merged, 0.0, where=~is_filled)
    return merged


def _noise(before: Floats) -> Floats:
    """A bound on the rounding error in M2."""
    cross_term = np.abs(before[MEAN]) * np.sqrt(before[WEIGHT]) * np.sqrt(before[M2])
    return 4e-15 * (before[M2] + cross_term)  # type: ignore[no-any-return]


def tidied(left: Floats, before: Floats) -> Floats:
    """Clears the rounding that a subtraction leaves where there should be nothing."""
    left[M2] *= left[M2] > _noise(before) * _amplification(left, before)
    left[MEAN:] *= left[NONZERO] > ROUNDING * before[NONZERO]
    return left


def _amplification(left: Floats, before: Floats) -> Floats:
    """Taking most of a weight away magnifies the error in what is left."""
    return np.divide(  # type: ignore[no-any-return]
        before[WEIGHT], left[WEIGHT], np.ones_like(left[WEIGHT]), where=left[WEIGHT] > 0
    )


def removal_faults(
    left: Floats, before: Floats, taken: Floats, records_left: Floats
) -> Iterator[tuple[Flags, str]]:
    noise = _noise(before) * _amplification(left, before)
    overdrawn = before + taken < -ROUNDING * before
    yield (
        overdrawn[WEIGHT] | overdrawn[NONZERO] | (left[M2] < -1e3 * noise - 1e-9 * before[M2]),
        "these values were never learned",
    )
    # Where M2 is down to noise, what is left is either one value repeated or lost to rounding.
    # The mean settles it, for it is large against the noise only in the first case.
    is_single = (records_left <= 1) | (np.abs(left[WEIGHT] - 1) < ROUNDING)
    tolerance = np.where(is_single, 1e2, 1e-4) * np.abs(left[MEAN])
    yield (
        (left[NONZERO] > ROUNDING * before[NONZERO])
        & (left[M2] < 1e3 * noise)
        & (noise > tolerance**2 * left[WEIGHT]),
        "the value is so extreme that the precision of the others is gone; relearn without it",
    )


def telling_means(
    names: tuple[str, ...], weight: Floats, mean: Floats, m2: Floats, top: int
) -> Iterator[tuple[int, str, float]]:
    """Ranks columns by how far a class's mean is from the pooled one, which is in row 0."""
    spread = np.sqrt(m2[POOLED] / np.maximum(weight[POOLED], 1e-300))
    usable = (weight[1:] > 0) & (spread > 0)
    distances = np.where(usable, mean[1:] - mean[POOLED], 0) / np.where(spread > 0, spread, 1)
    for label, row in enumerate(distances):
        for column in np.argsort(-np.abs(row), kind="stable")[:top]:
            if row[column]:
                side = "high" if row[column] > 0 else "low"
                yield label, f"{names[column]} {side}", float(row[column] ** 2 / 2)
