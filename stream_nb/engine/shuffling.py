"""Shuffles a batch that is sorted by class, so that weights can be learned from it."""

import numpy as np

from stream_nb.encoding.batch import Batch
from stream_nb.encoding.numbers import Numbers
from stream_nb.engine.core import Core
from stream_nb.kinds import Kind
from stream_nb.records.order import is_sorted, row_numbers
from stream_nb.records.table import Table, is_sparse


def unsorted(core: Core, table: Table, batch: Batch) -> Batch:
    """The batch of a model that has no class yet, shuffled if it came sorted by class."""
    learned = batch.labels[batch.labels >= 0]
    if not is_sorted(int(np.count_nonzero(np.diff(learned))), np.bincount(learned).astype(float)):
        return batch
    order = np.random.default_rng(0).permutation(batch.size)
    labels = list(map([*batch.new_labels, None].__getitem__, batch.labels[order].tolist()))
    # The kinds are those of the rows as they came.
    core.declare(batch.new_fields)
    shuffled = core.prepare(table.take(order), labels, batch.weights[order]).or_raise()
    numbers = batch.data.get(Kind.NUMERIC)
    if isinstance(numbers, Numbers) and not is_sparse(numbers.matrix):
        leaks = row_numbers(numbers.matrix)
        if leaks.any() and (len(batch.data) > 1 or not leaks.all()):
            matrix = np.where(leaks, np.nan, numbers.matrix)[order]
            shuffled.data[Kind.NUMERIC] = Numbers(numbers.names, matrix)
    return shuffled
