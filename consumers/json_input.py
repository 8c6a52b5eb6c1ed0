"""JSON messages to a table.

Most streams repeat one shape. Once it has been seen, messages are decoded straight into a struct
of that shape, with no dict between; any message that does not fit takes the general way.
"""

import math
import struct
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np

from stream_nb.encoding.values import shown
from stream_nb.limits import MAX_RECORD_BYTES
from stream_nb.table import Block, Column, Table, dig, packed

_FAILURES = (msgspec.MsgspecError, RecursionError, UnicodeError)
_MOST_FIELDS = 2_000


class _Shape:
    """A struct type for records with some of these fields and no others."""

    def __init__(self, is_number: dict[str, bool]) -> None:
        self.is_number = is_number
        self._slots = {name: f"f{number}" for number, name in enumerate(is_number)}
        self.numbers = tuple(name for name in is_number if is_number[name])
        kinds: list[tuple[str, Any, Any]] = [
            *((self._slots[name], float | None, math.nan) for name in self.numbers),
            *((self._slots[name], Any, None) for name, own in is_number.items() if not own),
        ]
        record = msgspec.defstruct(
            "Record",
            kinds,
            rename={slot: name for name, slot in self._slots.items()},
            forbid_unknown_fields=True,
            gc=False,
        )
        self.blank = record()
        self.decode = msgspec.json.Decoder(record).decode

    def values(self, structs: list[Any], name: str) -> list[Any]:
        return list(map(attrgetter(self._slots[name]), structs))

    def matrix(self, structs: list[Any]) -> np.ndarray[Any, Any]:
        width = len(self.numbers)
        rows = list(map(itemgetter(slice(width)), map(msgspec.structs.astuple, structs)))
        try:
            return packed(rows, width)
        except struct.error:  # There is a null.
            cells = np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * width)
            return cells.reshape(-1, width)


class JsonDecoder:
    def __init__(self, root: str | None = None, verbatim: Sequence[str] = ()) -> None:
        """`root` is the dotted path to the record in an envelope. `verbatim` names the fields
        that are read for more than features (label, id), which then need no second decoding.
        """
        self._root, self._verbatim = root, verbatim
        self._shape = _Shape({})

    def decode(self, messages: Sequence[bytes]) -> Table:
        shape, size = self._shape, len(messages)
        refused: dict[int, str] = {}
        if size and max(map(len, messages)) > MAX_RECORD_BYTES:
            too_long = [row for row in range(size) if len(messages[row]) > MAX_RECORD_BYTES]
            refused = dict.fromkeys(too_long, "the record is over the limit of 16 MiB")
            messages = [b"{}" if row in refused else messages[row] for row in range(size)]
        structs, misfits = self._fitted(messages)
        records = self._general(messages, misfits, refused)

        def raw(name: str) -> list[Any]:
            outer, _, inner = (name, "", "") if name in shape.is_number else name.partition(".")
            if shape.is_number.get(outer):  # The struct has made every number a float.
                everything = self._general(messages, range(size), {})
                return [dig(everything.get(row), name) for row in range(size)]
            values = shape.values(structs, outer) if outer in shape.is_number else [None] * size
            values = [dig(value, inner) for value in values] if inner else values
            for row, record in records.items():
                values[row] = dig(record, name)
            return values

        table, rows = Table(size, raw, refused=refused, is_bounded=True), np.arange(size)
        if len(misfits) < size:
            if shape.numbers:
                table.blocks.append(Block(shape.numbers, rows, shape.matrix(structs)))
            others = (name for name, is_number in shape.is_number.items() if not is_number)
            table.columns += [Column(name, rows, shape.values(structs, name)) for name in others]
        table.add_records(list(records.values()), np.array(list(records), np.int64), "")
        if self._root is None and len(records) * 10 > size:
            self._reshape(list(records.values()))
        return table

    def _fitted(self, messages: Sequence[bytes]) -> tuple[list[Any], Sequence[int]]:
        shape = self._shape
        if not shape.is_number:
            return [], range(len(messages))
        structs: list[Any] = []
        misfits: list[int] = []
        rest = iter(messages)
        while True:
            try:
                structs.extend(map(shape.decode, rest))
                return structs, misfits
            except _FAILURES:
                misfits.append(len(structs))
                structs.append(shape.blank)

    def _general(
        self, messages: Sequence[bytes], rows: Sequence[int], refused: dict[int, str]
    ) -> dict[int, dict[str, Any]]:
        records = {}
        for row in rows:
            try:
                record = msgspec.json.decode(messages[row])
            except _FAILURES as error:
                cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
                refused[row] = f"not valid JSON: {cause}"
                continue
            if self._root is not None:
                record = dig(record, self._root)
            if isinstance(record, dict):
                records[row] = record
            else:
                place = "" if self._root is None else f" at {shown(self._root)}"
                refused.setdefault(row, f"expected a JSON object{place}, but got {shown(record)}")
        return records

    def _reshape(self, records: list[dict[str, Any]]) -> None:
        is_number = dict(self._shape.is_number)
        for record in records[:20]:
            for name, value in record.items():
                if value is not None or name not in is_number:
                    fits = type(value) in (int, float) and name not in self._verbatim
                    is_number[name] = fits and is_number.get(name, True)
        # A struct cannot name a field with these characters, nor be of any size.
        usable = {
            n: own for n, own in is_number.items() if n.isprintable() and not {'"', "\\"} & {*n}
        }
        if usable != self._shape.is_number and len(usable) <= _MOST_FIELDS:
            self._shape = _Shape(usable)
