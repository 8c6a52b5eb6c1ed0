"""JSON messages to a table.

Most streams repeat one shape. Once it has been seen, messages are decoded by that `Shape`; any
that does not fit takes the general way.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from consumers.codecs.json_shape import ANYTHING, FAILURES, Shape, form_of
from stream_nb.limits import MAX_RECORD_BYTES
from stream_nb.records.paths import dig, dig_columns, parents
from stream_nb.records.table import Table
from stream_nb.wording import shown

Records = dict[int, dict[str, Any]]

_MOST_FIELDS = 2_000
_TOO_LONG = f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MiB"


def decoded(message: bytes) -> Any:
    """One message, the general way. Raises ValueError with the reason for a refusal."""
    if len(message) > MAX_RECORD_BYTES:
        raise ValueError(_TOO_LONG)
    try:
        return msgspec.json.decode(message)
    except FAILURES as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        raise ValueError(f"not valid JSON: {cause}") from None


class JsonDecoder:
    def __init__(self, root: str | None = None, verbatim: Sequence[str] = ()) -> None:
        """`root` is the dotted path to the record in an envelope. `verbatim` names the fields
        that are read for more than features (label, id), which then need no second decoding.
        """
        self._root, self._verbatim = root, verbatim
        self._shape = Shape({})

    def decode(self, messages: Sequence[bytes]) -> Table:
        size, refused = len(messages), dict[int, str]()
        if size and max(map(len, messages)) > MAX_RECORD_BYTES:
            too_long = [row for row in range(size) if len(messages[row]) > MAX_RECORD_BYTES]
            refused = dict.fromkeys(too_long, _TOO_LONG)
            messages = [b"{}" if row in refused else messages[row] for row in range(size)]
        fitted = self._shape.fit(messages)
        records = self._general(messages, fitted.misfits, refused)
        raw = _Raw(self._shape, fitted.plain, records, size, partial(self._general, messages))
        table = Table(size, raw, fitted.blocks, fitted.columns, refused, is_bounded=True)
        table.records_at = lambda rows: list(self._general(messages, rows, {}).values())
        table.add_records(list(records.values()), np.array(list(records), np.int64), "")
        if self._root is None and len(records) * 10 > size:
            self._reshape(list(records.values()))
        return table

    def _general(
        self, messages: Sequence[bytes], rows: Sequence[int], refused: dict[int, str]
    ) -> Records:
        records = {}
        for row in rows:
            try:
                record = decoded(messages[row])
            except ValueError as error:
                refused[row] = str(error)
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
        forms = dict(self._shape.forms)
        for record in records[:20]:
            for name, value in record.items():
                if value is not None or name not in forms:
                    form = ANYTHING if name in self._verbatim else form_of(value)
                    forms[name] = form if forms.get(name, form) == form else ANYTHING
        # A struct cannot name a field with these characters, nor be of any size.
        usable = {n: own for n, own in forms.items() if n.isprintable() and not {'"', "\\"} & {*n}}
        if usable != self._shape.forms and len(usable) <= _MOST_FIELDS:
            self._shape = Shape(usable)


class _Raw:
    """A field's value in every message, in the type that it came in."""

    def __init__(
        self, shape: Shape, plain: dict[str, list[Any]], misfits: Records, size: int, decode: Any
    ) -> None:
        self._forms, self._plain, self._misfits = shape.forms, plain, misfits
        self._size, self._decode = size, decode
        self._everything: Records | None = None

    def __call__(self, name: str) -> list[Any]:
        if self._forms.get(name, ANYTHING) != ANYTHING:  # The shape has made every number a float.
            self._everything = self._everything or self._decode(range(self._size), {})
            return [dig(self._everything.get(row), name) for row in range(self._size)]
        if name not in self._plain:
            values = dig_columns(self._plain, name, self._size)
        elif any(outer in self._plain for outer in parents(name)):
            pairs = zip(self._plain[name], dig_columns(self._plain, name, self._size), strict=True)
            values = [nested if value is None else value for value, nested in pairs]
        else:
            values = self._plain[name].copy()
        for row, record in self._misfits.items():
            values[row] = dig(record, name)
        return values
