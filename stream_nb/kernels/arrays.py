"""Names for the array types that the kernels take, and growth for the arrays that hold state."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.uint32]  # Unsigned, so that numba adds no test for a negative index.
Letters = NDArray[np.uint32]  # Unicode code points.
Keys = NDArray[np.uint64]


def enlarged[Array: NDArray[Any]](array: Array, *shape: int) -> Array:
    """`array`, or a copy padded with zeros, so that each axis has at least the length given."""
    if all(map(operator.ge, array.shape, shape, strict=True)):
        return array
    larger = np.zeros(tuple(map(max, array.shape, shape, strict=True)), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger  # type: ignore[return-value]


def with_room[Array: NDArray[Any]](array: Array, rows: int) -> Array:
    """`array`, with at least `rows` rows. It doubles, so adding a row costs constant time."""
    if rows <= len(array):
        return array
    return enlarged(array, max(rows, 2 * len(array)), *array.shape[1:])
