"""For each numeric column, how often each class has had a value in each narrow range.

A cell is the values that agree in their sign, their exponent and the first bits of their mantissa,
so it needs no range to be known, and an outlier gets one of its own. A column starts with all but
exact values, and gives up a bit whenever it has too many cells. How many it has left depends only
on which values it has met, so histograms add up exactly, in any order.
"""

from itertools import compress
from typing import Self

import msgspec
import numpy as np

from stream_nb.encoding.words import SALT, slot_of, slots_for
from stream_nb.kernels.arrays import Flags, Floats, Indexes, Ints, Keys, enlarged, with_room
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.packing import Saved, pack, unpack
from stream_nb.views.base import ROUNDING, Transfer
from stream_nb.views.columns import Columns

# A cell's key is its column, and then the first bits of its values: enough for eight digits.
# They are stored so that keys sort as the values do.
BITS = np.uint64(40)
VALUE = np.uint64((1 << 40) - 1)
_UNUSED, _SIGN = np.uint64(24), np.uint64(1 << 63)
NO_CELL = 0


@inlined
def key_of(bits: np.uint64, column: int, dropped: int) -> np.uint64:
    """The key of the float that has these `bits`, in a column that has `dropped` so many."""
    ordered = ~bits if bits > _SIGN else bits | _SIGN
    shift = np.uint64(dropped)
    return np.uint64(column) << BITS | ordered >> _UNUSED >> shift << shift


def values_of(keys: Keys) -> Floats:
    """The least value that has each key."""
    ordered = (keys & VALUE) << _UNUSED
    return np.where(ordered >= _SIGN, ordered ^ _SIGN, ~ordered).view(np.float64)


class Histogram:
    """A hash table of cells. Row 0 is for a value that has none, and stays empty."""

    def __init__(self) -> None:
        self.columns = Columns()
        self.dropped: Ints = np.zeros(0, np.int64)  # The bits that each column has given up.
        self._index(np.zeros(1, np.uint64), np.zeros((1, 0)))

    def _index(self, keys: Keys, counts: Floats) -> None:
        self.keys, self.counts, self.size = keys, counts, np.array([len(keys)])
        self.slots: Indexes = slots_for(keys, len(keys), len(keys), SALT)

    def __len__(self) -> int:
        return int(self.size[0])

    def grow(self, classes: int) -> None:
        """Make room for that many classes."""
        self.counts = enlarged(self.counts, 0, classes)

    def add_columns(self, names: tuple[str, ...]) -> None:
        """Number any that are new."""
        self.columns.add(names)
        self.dropped = enlarged(self.dropped, len(self.columns))

    def reserve(self, cells: int) -> None:
        """Make room for that many more cells."""
        size = len(self) + cells
        self.keys, self.counts = with_room(self.keys, size), with_room(self.counts, size)
        if 2 * len(self.keys) > len(self.slots):
            self.slots = slots_for(self.keys, len(self), len(self.keys), SALT)

    def cells(self) -> tuple[Keys, Floats]:
        """The keys of the cells that are not empty, in order, and their counts."""
        rows = np.flatnonzero(self.counts[: len(self)].any(axis=1))
        rows = rows[self.keys[rows].argsort()]
        return self.keys[rows], self.counts[rows]

    def limit(self, most_cells: int) -> bool:
        """Drop bits until no column has more than that many cells. Returns whether any had."""
        keys, _ = self.cells()
        return self.coarsen(_bits_to_drop(keys, len(self.columns), most_cells))

    def coarsen(self, dropped: Ints) -> bool:
        """Have each column drop at least so many bits. Returns whether any cell has moved."""
        if (dropped <= self.dropped).all():
            return False
        self.dropped = np.maximum(self.dropped, dropped)
        keys, counts = self.cells()
        self._index(np.zeros(1, np.uint64), np.zeros((1, counts.shape[1])))
        classes = np.arange(counts.shape[1])
        self._add(keys, counts, np.arange(len(self.columns)), classes, np.ones(len(classes)))
        return True

    def match(self, other: Self) -> bool:
        """Take the columns of `other`, and be no finer. Returns whether any cell has moved."""
        self.add_columns(other.columns.names)
        dropped = self.dropped.copy()
        dropped[self.columns.find(other.columns.names)] = other.dropped
        return self.coarsen(dropped)

    def absorb(self, other: Self, transfer: Transfer) -> None:
        """Add another's counts, or take them away."""
        self.match(other)
        cells, columns = slice(1, len(other)), self.columns.find(other.columns.names)
        self._add(
            other.keys[cells], other.counts[cells], columns, transfer.classes, transfer.factors
        )

    def _add(self, keys: Keys, counts: Floats, columns: Ints, classes: Ints, by: Floats) -> None:
        done = 0
        while done < len(keys):
            self.reserve(1)
            done = _add(
                self.slots, self.keys, self.counts, self.size, SALT, self.dropped, keys, counts,
                columns, classes, by, done,
            )  # fmt: skip

    def in_use(self) -> Flags:
        """Which columns have any count."""
        filled = self.keys[: len(self)][self.counts[: len(self)].any(axis=1)]
        return np.bincount((filled >> BITS).astype(np.int64), minlength=len(self.columns)) > 0

    def dump(self) -> Saved:
        """The cells that are not empty, each as its distance from the one before."""
        (keys, counts), used = self.cells(), self.in_use()
        owners = (keys >> BITS).astype(np.int64)
        steps = np.diff(
            ((keys & VALUE) >> self.dropped[owners].astype(np.uint64)).astype(np.int64), prepend=0
        )
        return {
            "columns": list(compress(self.columns.names, used)),
            "dropped": pack(self.dropped[used]),
            "cells": np.bincount(owners, minlength=len(used))[used].tolist(),
            "steps": pack(steps),
            "counts": pack(counts),
        }

    def restore(self, saved: Saved, classes: int) -> None:
        """Take the state from `dump`."""
        self.columns = Columns(saved["columns"])
        self.dropped = unpack(saved["dropped"], len(self.columns), most=40).astype(np.int64)
        cells = msgspec.convert(saved["cells"], list[int])
        steps = unpack(saved["steps"], sum(cells), least=-(2**40), most=2**40).astype(np.int64)
        owners = np.arange(len(self.columns), dtype=np.uint64).repeat(cells)
        values = steps.cumsum().astype(np.uint64) << self.dropped[owners].astype(np.uint64)
        keys = owners << BITS | values & VALUE
        if (keys[1:] <= keys[:-1]).any():
            raise ValueError("the buckets are out of order")
        counts = unpack(saved["counts"], len(keys), classes)
        self._index(np.append(np.uint64(0), keys), np.vstack([np.zeros(classes), counts]))


@inlined
def cell_of(
    slots: Indexes, keys: Keys, size: Ints, salt: np.uint64, key: np.uint64, adds: bool
) -> int:
    """A key's row. If it has none, NO_CELL or, if it `adds`, a new one."""
    slot = slot_of(slots, keys, key, salt)
    if slots[slot] == NO_CELL and adds:
        slots[slot], keys[size[0]] = size[0], key
        size[0] += 1
    return int(slots[slot])


@kernel
def _add(
    slots: Indexes, keys: Keys, counts: Floats, size: Ints, salt: np.uint64, dropped: Ints,
    their_keys: Keys, their_counts: Floats, columns: Ints, classes: Ints, factors: Floats,
    done: int,
) -> int:  # fmt: skip
    """Returns how many of their cells are done, which is not all if the table fills."""
    for theirs in range(done, len(their_keys)):
        if size[0] == len(keys):
            return theirs
        column = columns[their_keys[theirs] >> BITS]
        shift = np.uint64(dropped[column])
        key = np.uint64(column) << BITS | (their_keys[theirs] & VALUE) >> shift << shift
        row = cell_of(slots, keys, size, salt, key, True)
        for c in range(len(classes)):
            before = counts[row, classes[c]]
            after = before + their_counts[theirs, c] * factors[c]
            counts[row, classes[c]] = after if after > ROUNDING * before else 0.0
    return len(their_keys)


@kernel
def _bits_to_drop(keys: Keys, columns: int, most_cells: int) -> Ints:
    """Two neighbours among the sorted `keys` become one once the last bit that parts them goes."""
    parted, dropped = np.zeros((columns, 41), np.int64), np.zeros(columns, np.int64)
    for at in range(1, len(keys)):
        differing, highest = keys[at] ^ keys[at - 1], 0
        if differing <= VALUE:
            while differing > 1:
                differing, highest = differing >> np.uint64(1), highest + 1
            parted[keys[at] >> BITS, highest] += 1
    for column in range(columns):
        cells = 1 + parted[column].sum()
        while cells > most_cells:
            cells -= parted[column, dropped[column]]
            dropped[column] += 1
    return dropped
