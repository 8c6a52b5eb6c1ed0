"""Which kind each field has: declared by the user, or inferred from its name and first value."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import date, time
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from stream_nb.encoding.times import hour_and_weekday
from stream_nb.kernels.arrays import Flags
from stream_nb.kinds import PRESETS, Kind
from stream_nb.limits import (
    MAX_FIELDS,
    MAX_NAME_LENGTH,
)
from stream_nb.options import Options, covers
from stream_nb.records.table import ARRAY, Table
from stream_nb.records.values import is_blank, is_gap, is_list, is_number, to_flag
from stream_nb.wording import shown

# A count field is a word of the model, and words are unlimited. Only the first are listed.
_LISTED_COUNTS = MAX_FIELDS // 2

_FIELD = re.compile(rf"({'|'.join(Kind)})(?:\[([0-9]{{1,10}})\])?")
# In one letter case, only what comes before it can tell "userid" from "paid".
_IDENTIFIED = (
    "account|client|customer|device|employee|event|item|message|order|passenger|patient|product"
    "|record|request|row|session|ticket|trace|transaction|user"
)
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_]|{_IDENTIFIED})(id|uuid|guid))$|[a-z0-9](Id|ID|Uuid|UUID)$|^Unnamed: 0$"
)
_TIME_NAME = re.compile(r"(?i:time|date|epoch|(^|[\W_])(ts|at|created|updated)($|[\W_]))|[a-z]At$")
_ID_OR_TIME = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,128}"
    r"|(\d{4}([-/.])\d\d?\3\d\d?|\d\d?([-/.])\d\d?\4\d{4}|\d\d?/\d\d?/\d\d"
    r"|([a-z]{3},? )?(\d\d?[- ][a-z]{3,9}|[a-z]{3,9} \d\d?,?)[- ]\d{4})"
    r"([t ,]+\d\d?:\d\d[\d:., +z-]*([ap]m|utc|gmt)?)?",
    re.IGNORECASE,
)


class Field(NamedTuple):
    """How one field is read. Its text, such as "numeric[784]", is also its stored form."""

    kind: Kind
    width: int = 0  # The length of a vector.

    def __str__(self) -> str:
        return f"{self.kind}[{self.width}]" if self.width else self.kind.value

    @classmethod
    def parse(cls, text: str) -> Field:
        if not (found := _FIELD.fullmatch(text)):
            raise ValueError(f"{shown(text)} is not a kind of field")
        return cls(Kind(found[1]), int(found[2] or 0))


class Schema:
    """The fields that a model has learned from. A field's first kind is its kind for good."""

    def __init__(self, options: Options, fields: Mapping[str, Field] | None = None) -> None:
        self.options = options
        self.fields = dict(fields or {})

    def plus(self, fields: Mapping[str, Field]) -> Schema:
        """A schema with those of `fields` that are new. A schema never changes in place."""
        if fields.keys() <= self.fields.keys():
            return self
        new = {name: field for name, field in fields.items() if name not in self.fields}
        return Schema(self.options, self.fields | new)

    def without(self, names: Collection[str]) -> Schema:
        """A schema in which these fields have no kind yet."""
        kept = {name: field for name, field in self.fields.items() if name not in names}
        return self if len(kept) == len(self.fields) else Schema(self.options, kept)

    def excess(self, fields: Mapping[str, Field]) -> dict[str, str]:
        """Those of `fields` that would pass a limit if they were added in order, with why."""
        count, columns, problems = len(self.fields), self._columns_by_kind(), {}
        for name, field in fields.items():
            if name in self.fields or field == Field(Kind.COUNTS):
                continue
            if problem := _excess(name, field, count, columns[field.kind]):
                problems[name] = problem
            else:
                count += 1
                columns[field.kind] += field.width or 1
        return problems

    def unmatched(self) -> list[str]:
        """The declared names and patterns that no field has fitted."""
        patterns = (pattern for pattern, _ in self.options.declarations)
        return [p for p in patterns if not any(covers(p, name) for name in self.fields)]

    def expected(self, name: str) -> Kind | None:
        """The kind that a field has, or would have if its first value were a number."""
        if name in self.fields:
            return self.fields[name].kind
        return self.options.kind_of(name) or PRESETS.get(self.options.preset or "")

    def get(self, name: str) -> Field | None:
        """How a field is read, or None if it is not known."""
        field = self.fields.get(name)
        if (
            field is None
            and len(self.fields) >= _LISTED_COUNTS
            and self.expected(name) == Kind.COUNTS
        ):
            return Field(Kind.COUNTS)
        return field

    def bytes_for_each_class(self) -> int:
        """Of the statistics that no eviction can shrink."""
        columns = self._columns_by_kind()
        return 32 * columns[Kind.NUMERIC] + 48 * columns[Kind.CORRELATED] ** 2

    def _columns_by_kind(self) -> Counter[Kind]:
        columns = Counter[Kind]()
        for field in self.fields.values():
            columns[field.kind] += field.width or 1
        return columns

    def has_fields_in(self, name: str) -> bool:
        """Whether a kind is declared for something inside this field."""
        return any(pattern.startswith(f"{name}.") for pattern, _ in self.options.declarations)

    def keeps_objects(self, name: str) -> bool:
        """Whether an object in this field is one value, such as a map of token counts."""
        if self.has_fields_in(name):
            return False
        if name in self.fields:
            return self.fields[name].kind.traits.takes_maps
        return self.expected(name) in (Kind.COUNTS, Kind.BINARY)

    def infer(
        self, table: Table, learned: Flags, reserved: Collection[str], refused: dict[int, str]
    ) -> dict[str, tuple[Field, int]]:
        """The fields that the `learned` rows bring, each with the row that decides its kind."""
        found: dict[str, tuple[Field, int]] = {}
        if not (table.size and table.names().difference(self.fields, reserved)):
            return found
        firsts = sorted(self._first_values(table, learned, reserved), key=lambda first: first[0])
        if not firsts:
            return found
        columns = self._columns_by_kind()
        for row, name, value in firsts:
            if name in found or row in refused:
                continue
            field, count = self._field(name, value), len(self.fields) + len(found)
            if field == Field(Kind.COUNTS) and count >= _LISTED_COUNTS and is_number(value):
                continue
            if problem := _excess(name, field, count, columns[field.kind]):
                refused[row] = problem
            else:
                found[name] = field, row
                columns[field.kind] += field.width or 1
        return found

    def _first_values(
        self, table: Table, learned: Flags, reserved: Collection[str]
    ) -> Iterator[tuple[int, str, Any]]:
        def is_new(name: str) -> bool:
            return name not in self.fields and name not in reserved and not self.ignores(name)

        for block in table.blocks:
            if self.fields.keys() >= {*block.names}.difference(reserved):
                continue
            # A count that is NaN must reach the encoder, which refuses it.
            are_counts = [
                not block.nan_is_gap and self.expected(n) == Kind.COUNTS for n in block.names
            ]
            usable = (~np.isnan(block.matrix) | are_counts) & learned[block.rows, None]
            for position, first in enumerate(usable.argmax(axis=0).tolist()):
                if usable[first, position] and is_new(name := block.names[position]):
                    yield int(block.rows[first]), name, float(block.matrix[first, position])
        for column in table.columns:
            if not is_new(column.name):
                continue
            if isinstance(column.values, list):
                cells = column.cells()
            else:
                vector = np.broadcast_to(0.0, column.values.shape[1])
                cells = ((int(row), vector) for row in column.rows)
            kind = self.expected(column.name)
            keeps_words = not table.has_gap_words or (kind and kind.traits.takes_gap_words)
            says_nothing = is_blank if keeps_words else is_gap
            for row, value in cells:
                if learned[row] and not says_nothing(value):
                    yield row, column.name, value
                    break

    def ignores(self, name: str) -> bool:
        """Whether the options leave a field out."""
        return self.options.kind_of(name) == Kind.IGNORED

    def _field(self, name: str, value: Any) -> Field:
        items = [item for item in value if not is_blank(item)][:1] if _is_python_list(value) else []
        is_vector = is_list(value) and all(map(is_number, items)) and not isinstance(value, set)
        if isinstance(value, np.ndarray):
            is_vector = value.ndim == 1 and value.dtype.kind in "biuf"
        if name == ARRAY and isinstance(value, np.ndarray) and self.splits_arrays:
            return Field(Kind.COLUMNS, len(value))
        kind = self.options.kind_of(name) or self._undeclared(name, value, is_vector, items)
        if kind == Kind.BINARY and not is_vector and not self._is_flag(value):
            return Field(Kind.PRESENCE)
        has_width = is_vector and kind.traits.takes_vectors
        return Field(kind, len(value) if has_width else 0)

    def _undeclared(self, name: str, value: Any, is_vector: bool, items: list[Any]) -> Kind:
        preset = PRESETS.get(self.options.preset or "")
        if (preset is None or not is_number(value)) and _is_id_or_time(name, value):
            is_time = not _ID_NAME.search(name) and hour_and_weekday(value) is not None
            return Kind.TIME if is_time and self.options.calibrate else Kind.IGNORED
        if is_list(value) and any(is_list(item) or isinstance(item, dict) for item in items):
            return Kind.IGNORED
        if isinstance(value, str):
            return Kind.TEXT if preset in (None, Kind.COUNTS) else preset
        if preset or is_vector:
            return preset or Kind.NUMERIC
        if isinstance(value, bool | np.bool_):
            return Kind.BINARY
        return Kind.CATEGORY if is_list(value) else Kind.NUMERIC

    @cached_property
    def splits_arrays(self) -> bool:
        """Whether an array's columns are fields of their own, named "0", "1" and so on."""
        patterns = [*self.options.ignore, *(pattern for pattern, _ in self.options.declarations)]
        is_mixed = self.options.time is not None or any(pattern != "*" for pattern in patterns)
        return is_mixed or self.expected(ARRAY) in (Kind.CATEGORY, Kind.TEXT, Kind.COLUMNS)

    def _is_flag(self, value: Any) -> bool:
        if self.options.preset and isinstance(value, str):
            return False
        try:
            to_flag(value)
        except ValueError:
            return False
        return True


def _is_python_list(value: Any) -> bool:
    return is_list(value) and not isinstance(value, np.ndarray)


def _is_id_or_time(name: str, value: Any) -> bool:
    if isinstance(value, date | time | np.datetime64 | UUID):
        return True
    if isinstance(value, bool | np.bool_) or is_list(value):
        return False
    if _ID_NAME.search(name):
        return True
    if isinstance(value, str) and not (value.isdecimal() and len(value) < 20):
        return len(value) <= 128 and _ID_OR_TIME.fullmatch(value.strip()) is not None
    # The name alone is not enough: "response_time" is a measurement.
    count = int(value) if isinstance(value, str) else value
    return bool(_TIME_NAME.search(name)) and is_number(count) and count >= 1e8


def _excess(name: str, field: Field, fields: int, columns: int) -> str | None:
    if len(name) > MAX_NAME_LENGTH:
        return f"the name of field {shown(name)} is over {MAX_NAME_LENGTH:,} characters long"
    limit = field.kind.traits.most_columns
    if fields >= MAX_FIELDS:
        what = f"{MAX_FIELDS:,} fields"
    elif limit and columns + (field.width or 1) > limit:
        what = f"{limit:,} {field.kind} columns"
    else:
        return None
    return (
        f"field {shown(name)} would pass the limit of {what};"
        " if these are counts of words, declare them as counts, or else ignore them"
    )
