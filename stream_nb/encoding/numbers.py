"""A batch of measured values as one dense matrix, in which NaN is a gap."""

import functools
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType
from typing import Any

import numpy as np

from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kernels.compiled import borrowing_kernel, kernel
from stream_nb.records.table import Block, Column, dense, packed
from stream_nb.records.values import is_gap, is_list

Misfit = Callable[[int, Any], None]


@dataclass(slots=True)
class Numbers:
    names: tuple[str, ...]
    matrix: Floats  # (rows, names). A sparse matrix stays one, to be filled out a part at a time.

    def rows(self, start: int, stop: int) -> Floats:
        """Some of the matrix, filled out."""
        return dense(self.matrix[start:stop])


@functools.lru_cache(maxsize=64)
def element_names(name: str, width: int) -> tuple[str, ...]:
    return tuple(f"{name}.{i}" if name else str(i) for i in range(width))


def scalars(column: Column, convert: Callable[[Any], float], misfit: Misfit) -> Floats:
    """A column as a matrix of one column."""
    if column.types <= {int, float, bool, NoneType}:
        try:
            return np.array(column.values, np.float64).reshape(-1, 1)
        except OverflowError:
            pass
    matrix = np.full((len(column.rows), 1), np.nan)
    for index, value in enumerate(column.values):
        try:
            matrix[index] = convert(value)
        except ValueError:
            misfit(int(column.rows[index]), value)
    return matrix


def vectors(column: Column, width: int, convert: Callable[[Any], float], misfit: Misfit) -> Column:
    """A column of lists as a column whose values are a matrix, without the rows that are gaps."""
    for code in "qd" if column.types == {list} else "":
        with suppress(struct.error):
            return Column(column.name, column.rows, packed(column.values, width, code))
    matrix = np.empty((len(column.rows), width))
    pack = struct.Struct(f"{width}d").pack_into
    rows: list[int] = []
    for row, value in column.cells():
        try:
            if is_gap(value):
                continue
            if not is_list(value) or len(value) != width:
                raise ValueError
            try:
                pack(matrix.data, 8 * width * len(rows), *value)
            except struct.error:
                matrix[len(rows)] = list(map(convert, value))
            rows.append(row)
        except ValueError:
            misfit(row, value)
    return Column(column.name, np.array(rows, np.int64), matrix[: len(rows)])


def joined(size: int, blocks: list[Block]) -> Numbers:
    if len(blocks) == 1 and len(blocks[0].rows) == size:
        return Numbers(blocks[0].names, blocks[0].matrix)
    names = tuple({name: None for block in blocks for name in block.names})
    positions = {name: position for position, name in enumerate(names)}
    matrix = np.full((size, len(names)), np.nan)
    for block in blocks:
        columns = np.array([positions[name] for name in block.names])
        _scatter(block.matrix, block.rows, columns, matrix)
    return Numbers(names, matrix)


@borrowing_kernel
def _scatter(part: Floats, rows: Ints, columns: Ints, matrix: Floats) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            if part[i, j] == part[i, j]:
                matrix[rows[i], columns[j]] = part[i, j]


@kernel
def as_codes(matrix: Floats, rows: Ints) -> tuple[bool, Ints, Ints, Ints]:
    """Whether all values are whole and from 0 to 1e15; then their rows, columns and selves."""
    cells, count, are_codes = np.empty((3, matrix.size), np.int64), 0, True
    for i in range(len(rows)):
        for j in range(matrix.shape[1]):
            value = matrix[i, j]
            if value == value:
                are_codes &= (value >= 0) & (value <= 1e15) & (value == np.floor(value))
                cells[0, count], cells[1, count] = rows[i], j
                cells[2, count] = value if are_codes else 0.0  # Another may not fit an integer.
                count += 1
    return are_codes, cells[0][:count], cells[1][:count], cells[2][:count]


@borrowing_kernel
def any_outside(values: Floats, least: float, most: float, nan_fits: bool) -> bool:
    outside = False
    for index in range(len(values)):
        value = values[index]
        outside |= (value < least) | (value > most) | ((value != value) & (not nan_fits))
    return outside
