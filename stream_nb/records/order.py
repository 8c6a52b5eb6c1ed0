"""Whether records come sorted by class, which hides from the weights how classes differ."""

import numpy as np

from stream_nb.kernels.arrays import Flags, Floats

# The class's changes from row to row, as a share of a shuffled stream's. It is low, so that
# classes which merely come in bursts do not count as sorted.
_LEAST_MIXING = 0.05


def is_sorted(changes: int, class_counts: Floats) -> bool:
    """Whether the class changed from one record to the next far less often than by chance."""
    records = class_counts.sum()
    by_chance = records - class_counts @ class_counts / max(records, 1)
    return bool(changes + 1 - np.count_nonzero(class_counts) < _LEAST_MIXING * by_chance - 1)


def row_numbers(matrix: Floats) -> Flags:
    """The columns of whole numbers that rise with every row. In sorted rows they leak the class."""
    rises: Flags = (np.diff(matrix, axis=0) > 0).all(axis=0)
    rises[rises] = (matrix[:, rises] % 1 == 0).all(axis=0)
    return rises
