"""The operations on lanes in plain numpy, for kernels that run without the compiler."""

from typing import Any

import numpy as np

from stream_nb.kernels.arrays import Floats

LANES = 8  # The floats in the widest vector that processors have, of 512 bits.

Index = int | np.integer[Any] | tuple[int | np.integer[Any], ...]


class _Lanes(np.ndarray[Any, Any]):
    """A value, like a float: `x += y` does not change another name for the same lanes."""

    def _not_in_place(self, other: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _not_in_place


def _cells(array: Floats, index: Index) -> Floats:
    if isinstance(index, tuple):
        return array[index[:-1]][index[-1] :][:LANES]  # type: ignore[no-any-return]
    return array.reshape(-1, copy=False)[index:][:LANES]


def load(array: Floats, index: Index) -> Any:
    """The floats from `array[index]` on. Lanes past the end of the last axis are 0.

    An index that is not a tuple counts through the whole array, as if it were flat.
    """
    lanes, cells = repeated(0.0), _cells(array, index)
    lanes[: len(cells)] = cells
    return lanes


def store(array: Floats, index: Index, lanes: Any) -> None:
    """Write from `array[index]` on, as far as the last axis goes."""
    cells = _cells(array, index)
    cells[:] = lanes[: len(cells)]


def repeated(value: Any) -> Any:
    """A number in every lane."""
    return np.full(LANES, value, np.float64).view(_Lanes)


def where(mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `mask` is set, and `otherwise` in the rest."""
    return repeated(np.where(mask, chosen, otherwise))


def anywhere(mask: Any) -> Any:
    """Whether any lane of a mask is set."""
    return np.asarray(mask).any()


def total(lanes: Any) -> Any:
    """The sum of the lanes."""
    return np.asarray(lanes).sum()


def largest(lanes: Any) -> Any:
    """The largest of lanes that hold no NaN."""
    return np.asarray(lanes).max()


def sqrt(lanes: Any) -> Any:
    """The square root of each lane."""
    return np.sqrt(lanes)


def mantissa(x: Any) -> Any:
    """The factor from 1 to 2 that a power of two leaves of a positive, normal number."""
    return (x.view(np.uint64) & 2**52 - 1 | 1023 << 52).view(np.float64)


def lower_exponent(x: Any) -> Any:
    """2**52 plus the stored form of the exponent."""
    return (x.view(np.uint64) >> 52 | 1075 << 52).view(np.float64)


def raise_exponent(x: Any) -> Any:
    """The power of two whose exponent's stored form is in the low bits of `x`."""
    return (x.view(np.uint64) << 52).view(np.float64)
