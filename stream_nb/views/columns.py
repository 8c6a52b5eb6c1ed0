"""The named columns of a dense likelihood, which a batch may give in any order or in part."""

import numpy as np

from stream_nb.encoding.numbers import Numbers
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.packing import unpack_names
from stream_nb.records.table import dense


class Columns:
    def __init__(self, saved: object = ()) -> None:
        self._positions = unpack_names(saved)
        self.names = tuple(self._positions)

    def __len__(self) -> int:
        return len(self.names)

    def add(self, names: tuple[str, ...]) -> None:
        if names != self.names:
            for name in names:
                self._positions.setdefault(name, len(self._positions))
            self.names = tuple(self._positions)

    def find(self, names: tuple[str, ...]) -> Ints:
        """The position of each name, or -1."""
        return np.array([self._positions.get(name, -1) for name in names], np.int64)

    def aligned(self, numbers: Numbers) -> Floats:
        """The batch's matrix with exactly these columns."""
        if numbers.names == self.names:
            return numbers.matrix
        positions = self.find(numbers.names)
        matrix = np.full((numbers.matrix.shape[0], len(self)), np.nan)
        matrix[:, positions[positions >= 0]] = dense(numbers.matrix)[:, positions >= 0]
        return matrix
