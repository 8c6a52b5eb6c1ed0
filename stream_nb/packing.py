"""Arrays as they are stored: a bitmap of the cells that are not zero, then those cells."""

import math
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from stream_nb.kernels.arrays import Floats

Saved = dict[str, Any]

_TYPES = {1: "u1", 2: "<u2", 4: "<f4", 8: "<f8"}  # By size. The first that loses nothing is used.
_LARGEST = 1e290  # Leaves room for sums, so that what was checked stays finite when merged.


def pack(array: np.ndarray[Any, Any]) -> tuple[bytes, bytes]:
    """An array's stored form. Its shape is not part of that."""
    filled = array != 0
    values = array[filled].astype("<f8", copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = (values.astype(own, copy=False) for own in _TYPES.values())
        data = next((own for own in narrow if np.array_equal(own, values)), values)
    return np.packbits(filled).tobytes(), data.tobytes()


def rounded(array: Floats, bits: int) -> Floats:
    """With only that many bits of each mantissa, which packs smaller."""
    mantissas, exponents = np.frexp(array)
    return np.ldexp(np.round(mantissas * 2 ** (bits + 1)), exponents - bits - 1)  # type: ignore[no-any-return]


def rough_counts(counts: Floats) -> Floats:
    """Whole counts as they are, and any others to within a ninth, which is less than chance."""
    return counts if np.array_equal(counts, counts.round()) else rounded(counts, 2)


def unpack(saved: object, *shape: int, least: float = 0.0, most: float = _LARGEST) -> Floats:
    """Restore an array of a known shape. Raises ValueError unless every cell is in range."""
    bitmap, data = msgspec.convert(saved, tuple[bytes, bytes])
    size = math.prod(shape)
    if len(bitmap) != (size + 7) // 8:
        raise ValueError(f"an array does not have the shape {shape}")
    filled = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=size).view(np.bool_)
    width, rest = (
        divmod(len(data), count) if (count := int(np.count_nonzero(filled))) else (8, len(data))
    )
    if rest or width not in _TYPES:
        raise ValueError("an array is cut short")
    values = np.frombuffer(data, _TYPES[width]).astype(np.float64, copy=False)
    inside = (values >= max(least, -_LARGEST)) & (values <= most)
    if not inside.all() or (least > 0 and len(values) < size):
        raise ValueError("an array holds a value out of range")
    array = np.zeros(size)
    array[filled] = values
    return array.reshape(shape)


def pack_each(names: Iterable[str], arrays: Iterable[Floats]) -> Saved:
    """Arrays by name, so that their order in the code is no part of the format."""
    return {name: pack(array) for name, array in zip(names, arrays, strict=True)}


def unpack_each(
    saved: Saved, names: Iterable[str], *shape: int, axis: int = 0, least: float = 0.0
) -> Floats:
    """Restore the named arrays, of one shape, and stack them along a new `axis`."""
    return np.stack([unpack(saved[name], *shape, least=least) for name in names], axis)


def unpack_names(saved: object) -> dict[str, int]:
    """Restore a list of distinct names, as each name's position."""
    names = msgspec.convert(saved, list[str])
    positions = {name: position for position, name in enumerate(names)}
    if len(positions) != len(names):
        raise ValueError("a name is repeated")
    return positions
