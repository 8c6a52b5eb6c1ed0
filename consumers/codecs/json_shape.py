"""Decodes messages that repeat one shape straight into columns, with no dict between."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from consumers.codecs.digits import Bytes, number_at
from stream_nb.kernels.arrays import Flags, Floats, Ints
from stream_nb.kernels.compiled import borrowing_kernel
from stream_nb.records.table import Block, Column, packed

FAILURES = (msgspec.MsgspecError, RecursionError, UnicodeError)

# A field's form is one of these, or else the length of the list of numbers that it holds.
ANYTHING, NUMBER = -1, 0

_SHORTEST_VECTOR = 8
_VALUES_AT_ONCE = 4096  # So that the Python objects made for them never leave the cache.
_OPEN, _CLOSE, _COMMA, _POINT, _SPACE = b"[],. "


def form_of(value: Any) -> int:
    if type(value) is list and len(value) >= _SHORTEST_VECTOR and type(value[0]) in (int, float):
        return len(value)
    return NUMBER if type(value) in (int, float) else ANYTHING


@dataclass(slots=True)
class Fitted:
    """The messages that do not fit have gaps here."""

    blocks: list[Block]
    columns: list[Column]
    plain: dict[str, list[Any]]  # The values of the fields that may hold anything.
    misfits: Sequence[int]


class Shape:
    """Fits records that have some of these fields, in these forms, and no others."""

    def __init__(self, forms: Mapping[str, int]) -> None:
        self.forms = forms
        self._numbers = tuple(name for name, form in forms.items() if form == NUMBER)
        self._others = tuple(name for name, form in forms.items() if form != NUMBER)
        slots = {f"f{n}": name for n, name in enumerate(self._numbers + self._others)}
        fields = [(slot, *_type_and_default(forms[name])) for slot, name in slots.items()]
        record = msgspec.defstruct(
            "Record", fields, rename=slots, forbid_unknown_fields=True, gc=False
        )
        self._blank = msgspec.structs.astuple(record())
        self._decode = msgspec.json.Decoder(record).decode

    def fit(self, messages: Sequence[bytes]) -> Fitted:
        size, width = len(messages), len(self._numbers)
        if not self.forms:
            return Fitted([], [], {}, range(size))
        matrix, others, misfits = np.empty((size, width)), list[Any](), list[int]()
        step = max(_VALUES_AT_ONCE // len(self.forms), 16)
        for start in range(0, size, step):
            records = self._records(messages[start : start + step], start, misfits)
            if width:
                matrix[start : start + step] = _matrix(records, width)
            others += chain.from_iterable(map(itemgetter(slice(width, None)), records))
        rows = np.arange(size)
        fitted = Fitted([Block(self._numbers, rows, matrix)] if width else [], [], {}, misfits)
        for position, name in enumerate(self._others):
            values = others[position :: len(self._others)]
            if self.forms[name] == ANYTHING:
                fitted.plain[name] = values
                fitted.columns.append(Column(name, rows, values))
            else:
                fitted.columns += _vectors(name, values, self.forms[name], misfits)
        return fitted

    def _records(self, messages: Sequence[bytes], first: int, misfits: list[int]) -> list[Any]:
        records, rest = list[Any](), iter(messages)
        while True:
            try:
                records.extend(map(msgspec.structs.astuple, map(self._decode, rest)))
                return records
            except FAILURES:
                misfits.append(first + len(records))
                records.append(self._blank)


def _type_and_default(form: int) -> tuple[Any, Any]:
    if form == NUMBER:
        return float | None, math.nan
    return (Any, None) if form == ANYTHING else (msgspec.Raw, msgspec.Raw(b"null"))


def _matrix(records: list[Any], width: int) -> Floats:
    rows = list(map(itemgetter(slice(width)), records))
    try:
        return packed(rows, width)
    except struct.error:  # There is a null.
        return np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, width)


def _vectors(name: str, raws: list[msgspec.Raw], width: int, misfits: list[int]) -> list[Column]:
    """Lists that are not plainly vectors are decoded one by one. An unreadable one is a misfit."""
    text = np.frombuffer(b" ".join([*raws, b""]), np.uint8)
    lengths = np.fromiter(map(len, raws), np.int64, len(raws))
    # Each number takes two bytes or more, so the matrix is never much larger than its text.
    is_read = lengths > 2 * width
    matrix = np.empty((np.count_nonzero(is_read), width))
    count = _read_vectors(text, lengths, matrix, is_read)
    rows, values = [], []
    for row in np.flatnonzero(~is_read).tolist():
        try:
            values.append(msgspec.json.decode(raws[row]))
            rows.append(row)
        except FAILURES:
            misfits.append(row)
    vectors = Column(name, np.flatnonzero(is_read), matrix[:count])
    return [own for own in (vectors, Column(name, np.array(rows), values)) if len(own.rows)]


@borrowing_kernel
def _read_vectors(text: Bytes, lengths: Ints, matrix: Floats, is_read: Flags) -> int:
    """The text is known to be JSON. Clears `is_read` where it is not just that many numbers."""
    start = count = 0
    for row in range(len(lengths)):
        at, fits = start, is_read[row] and text[start] == _OPEN
        for column in range(matrix.shape[1] if fits else 0):
            value, at = number_at(text, at + 1 + (text[np.uint64(at + 1)] == _SPACE), _POINT)
            matrix[count, column] = value
            follower = _COMMA if column + 1 < matrix.shape[1] else _CLOSE
            if not abs(value) < 2**53 or text[np.uint64(at)] != follower:
                fits = False
                break
        is_read[row], start, count = fits, start + lengths[row] + 1, count + fits
    return count
