"""Records of any form as columns: the one shape in which data enters a model."""

import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from itertools import chain, starmap
from operator import itemgetter
from typing import Any, Self

import numpy as np

from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.limits import MAX_NESTING
from stream_nb.records.paths import dig, dig_columns, name_of, parents
from stream_nb.records.values import plain

ARRAY = ""  # The field that holds a whole array or sparse matrix, as one vector.
STRING = "text"  # The field that holds a record which is only a string.

_NUMBERS = frozenset({int, float, np.float64, np.float32, np.int64, np.int32})
_PLAIN = _NUMBERS | {str, bool, list, type(None)}


@dataclass(slots=True)
class Block:
    """Fields that hold only numbers, side by side: the fast lane for wide records."""

    names: tuple[str, ...]
    rows: Ints
    matrix: Floats
    nan_is_gap: bool = True


@dataclass(slots=True)
class Column:
    """One field's values for some rows: a list in which None is a gap, or a matrix of vectors."""

    name: str
    rows: Ints
    values: Any
    types: set[type] = field(init=False)

    def __post_init__(self) -> None:
        self.types = set(map(type, self.values)) if isinstance(self.values, list) else set()
        if not self.types <= _PLAIN and any(
            issubclass(own, Enum | str) for own in self.types - {str}
        ):
            self.values = list(map(plain, self.values))
            self.types = set(map(type, self.values))

    def cells(self) -> Iterator[tuple[int, Any]]:
        """Each row that has a value, with that value."""
        values = self.values.tolist() if isinstance(self.values, np.ndarray) else self.values
        pairs = zip(self.rows.tolist(), values, strict=True)
        return ((row, value) for row, value in pairs if value is not None)

    @property
    def filled(self) -> int:
        """How many rows have a value."""
        if self.types == {str, type(None)}:  # Counting None among strings is three times slower.
            return len(list(filter(None, self.values)))
        return len(self.filled_rows())

    def filled_rows(self) -> Ints:
        """The rows that have a value."""
        if type(None) not in self.types:
            return self.rows
        return self.rows[[value is not None for value in self.values]]


@dataclass(slots=True)
class Table:
    """A batch of records. A field may be spread over several blocks and columns."""

    size: int
    raw: Callable[[str], list[Any]]  # A field's value in every row, in the type that it came in.
    blocks: list[Block] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    refused: dict[int, str] = field(default_factory=dict)
    has_header: bool = False
    is_bounded: bool = False  # Whether each record is known to be within the size limit.
    has_gap_words: bool = True  # False if the user has listed the gaps, so that "NA" is a value.
    # Where the columns cannot tell a null from an absent field: the records of some rows.
    records_at: Callable[[list[int]], list[Mapping[Any, Any]]] | None = None

    @property
    def is_array(self) -> bool:
        """Whether the whole table is one matrix, whose columns have no names."""
        return (
            self.has_header
            and len(self.columns) == 1
            and not self.columns[0].types
            and self.columns[0].name == ARRAY
        )

    def names(self) -> set[str]:
        """The fields that any row has."""
        names = {column.name for column in self.columns}
        return names.union(*[block.names for block in self.blocks]) if self.blocks else names

    def take(self, rows: Ints) -> Self:
        """The values of these rows, in that order."""
        places = np.full(self.size, -1)
        places[rows] = np.arange(len(rows))
        part = replace(
            self, size=len(rows), raw=lambda name: list(map(self.raw(name).__getitem__, rows)),
            blocks=[], columns=[], refused={}, records_at=None,
        )  # fmt: skip
        parts: list[Block | Column] = [*self.blocks, *self.columns]
        for own in parts:
            if not len(at := np.flatnonzero((moved := places[own.rows]) >= 0)):
                continue
            at = at[moved[at].argsort(kind="stable")]
            if isinstance(own, Block):
                part.blocks.append(replace(own, rows=moved[at], matrix=own.matrix[at]))
            else:
                values = [own.values[i] for i in at.tolist()] if own.types else own.values[at]
                part.columns.append(Column(own.name, moved[at], values))
        return part

    def add_records(self, records: Sequence[Mapping[Any, Any]], rows: Ints, prefix: str) -> None:
        """Add the fields of the records in these `rows`, with `prefix` before each name."""
        if not records:
            return
        keys = list(records[0])
        if not all(record.keys() == records[0].keys() for record in records):
            self._add_ragged(records, rows, prefix)
            return
        numbers = [key for key in keys if type(records[0][key]) in _NUMBERS]
        if len(numbers) > 1:
            matrix = _number_matrix(list(map(itemgetter(*numbers), records)))
            if matrix is not None:
                names = tuple([prefix + name_of(key) for key in numbers])
                self.blocks.append(Block(names, rows, matrix, nan_is_gap=False))
                keys = [key for key in keys if type(records[0][key]) not in _NUMBERS]
        self.columns += [
            Column(prefix + name_of(key), rows, list(map(itemgetter(key), records))) for key in keys
        ]

    def _add_ragged(self, records: Iterable[Mapping[Any, Any]], rows: Ints, prefix: str) -> None:
        found: dict[Any, list[tuple[int, Any]]] = defaultdict(list)
        for row, record in zip(rows.tolist(), records, strict=True):
            for key, value in record.items():
                found[key].append((row, value))
        self.columns += [_column(prefix + name_of(key), cells) for key, cells in found.items()]

    def flattened(self, keeps_objects: Callable[[str], bool]) -> Table:
        """The table with nested objects opened into fields named with dots."""
        if not any(map(_holds_objects, self.columns)):
            return self
        flat = replace(self, blocks=[*self.blocks], columns=[], refused={**self.refused})
        level = self.columns
        for _ in range(MAX_NESTING):
            inner = Table(self.size, self.raw)
            for column in level:
                if not _holds_objects(column) or keeps_objects(column.name):
                    flat.columns.append(column)
                    continue
                objects, others = _objects_and_others(column)
                inner.add_records(objects.values, objects.rows, f"{column.name}.")
                flat.columns += [others] if others.values else []
            flat.blocks += inner.blocks
            level = inner.columns
        for column in level:
            for row, _ in column.cells():
                flat.refused.setdefault(row, f"objects are nested more than {MAX_NESTING} deep")
        return flat


def _holds_objects(column: Column) -> bool:
    return not column.types <= _PLAIN and any(issubclass(kind, dict) for kind in column.types)


def _objects_and_others(column: Column) -> tuple[Column, Column]:
    if column.types == {dict}:
        return column, _column(column.name, [])
    cells = list(column.cells())
    return (
        _column(column.name, [cell for cell in cells if isinstance(cell[1], dict)]),
        _column(column.name, [cell for cell in cells if not isinstance(cell[1], dict)]),
    )


def _column(name: str, cells: list[tuple[int, Any]]) -> Column:
    return Column(name, np.array([row for row, _ in cells], np.int64), [v for _, v in cells])


def _number_matrix(rows: list[tuple[Any, ...]]) -> Floats | None:
    if not _NUMBERS.issuperset(map(type, chain.from_iterable(rows))):
        return None
    try:
        return packed(rows, len(rows[0]))
    except struct.error:
        return None


def packed(rows: Iterable[Sequence[Any]], width: int, code: str = "d") -> Floats:
    """Rows of floats ("d") or integers ("q") as a matrix, several times quicker than by numpy.

    Raises struct.error if a row has another length or holds anything else.
    """
    data = bytearray().join(starmap(struct.Struct(f"{width}{code}").pack, rows))
    return np.frombuffer(data, code).astype(np.float64, copy=False).reshape(-1, width)


def from_records(records: Sequence[Mapping[Any, Any]]) -> Table:
    """From dicts, which need not have the same keys."""
    table = Table(len(records), lambda name: [dig(record, name) for record in records])
    table.add_records(records, np.arange(len(records)), "")
    return table


def from_strings(texts: list[str]) -> Table:
    """From records that are each only a text."""
    size = len(texts)
    column = Column(STRING, np.arange(size), texts)
    return Table(size, lambda name: [*texts] if name == STRING else [None] * size, columns=[column])


def from_frame(frame: Any) -> Table:
    """From a polars or pandas frame. NaN and null are gaps."""
    labels = {str(label): label for label in frame.columns}
    if len(labels) < len(frame.columns):
        raise InputError("the frame has two columns with the same name")
    is_pandas = hasattr(frame, "iloc")

    raw = partial(_frame_values, frame, labels)
    kinds = dict(zip(labels, frame.dtypes, strict=True))
    numbers = tuple(
        n for n, k in kinds.items() if (k.kind in "iuf" if is_pandas else k.is_numeric())
    )
    rows = np.arange(len(frame))
    table = Table(len(frame), raw, has_header=True)
    if numbers:
        part = frame if len(numbers) == len(labels) else frame[[labels[n] for n in numbers]]
        matrix = part.to_numpy(np.float64, na_value=np.nan) if is_pandas else part.to_numpy()
        table.blocks.append(Block(numbers, rows, as_matrix(matrix)))
    others = labels.keys() - numbers
    table.columns += [Column(name, rows, raw(name)) for name in labels if name in others]
    return table


def _frame_values(frame: Any, labels: dict[str, Any], name: str) -> list[Any]:
    if name not in labels:
        outers = {own: _frame_values(frame, labels, own) for own in parents(name) if own in labels}
        return dig_columns(outers, name, len(frame))
    series = frame[labels[name]]
    if hasattr(series, "iloc"):
        return list(series.to_numpy(dtype=object, na_value=None))
    return list((series.fill_nan(None) if series.dtype.is_float() else series).to_list())


def from_matrix(matrix: Any) -> Table:
    """From an array or a sparse matrix, as one vector field."""
    size = matrix.shape[0]

    def raw(name: str) -> list[Any]:
        if not name.isdigit() or int(name) >= matrix.shape[1]:
            return [None] * size
        column = matrix[:, [int(name)]]
        return list((column.toarray() if is_sparse(column) else column).ravel().tolist())

    return Table(size, raw, columns=[Column(ARRAY, np.arange(size), matrix)], has_header=True)


def as_matrix(array: Any) -> Floats:
    """The one layout that the kernels are compiled for."""
    matrix = np.ascontiguousarray(array, np.float64)
    return matrix if matrix.flags.writeable else matrix.copy()


def dense(matrix: Any) -> Floats:
    """As `as_matrix`, for a matrix that may be sparse."""
    return as_matrix(matrix.toarray() if is_sparse(matrix) else matrix)


def is_sparse(data: object) -> bool:
    """Whether this is one of SciPy's sparse matrices."""
    # Whoever holds a sparse matrix has imported SciPy's module; nobody else should wait for it.
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def as_record(x: Any) -> Mapping[Any, Any]:
    """A dict as it is, or a string as a record of one text."""
    if isinstance(x, str):
        return {STRING: x}
    if isinstance(x, Mapping):
        return x
    raise InputError(f"expected a dict or a string, but got {type(x).__name__}")


def as_table(data: Any) -> Table:
    """From anything that a model's methods take as `X`."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "biuf":
        return from_matrix(as_matrix(data))
    if hasattr(data, "columns"):
        return from_frame(data)
    if isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise InputError(f"expected a batch of records, but got one {type(data).__name__}")
    if is_sparse(data) and data.ndim == 2:  # type: ignore[attr-defined]
        return from_matrix(data.tocsr())  # type: ignore[attr-defined]
    if not (isinstance(data, np.ndarray) and data.ndim == 2):
        data = data.to_list() if hasattr(data, "to_list") else list(data)
        first = next((x for x in data if x is not None), None)
        if isinstance(first, str) and set(map(type, data)) == {str}:
            return from_strings(data)
        if first is None or isinstance(first, str | Mapping):
            return from_records(_as_records(data))
        data = _as_array(data)
    if data.dtype.kind in "biuf":
        return from_matrix(as_matrix(data))
    return from_records([{str(i): v for i, v in enumerate(row)} for row in data.tolist()])


def _as_records(items: list[Any]) -> list[Mapping[Any, Any]]:
    if set(map(type, items)) == {dict}:
        return items
    records = []
    for row, x in enumerate(items):
        try:
            records.append({} if x is None or x != x else as_record(x))
        except InputError as error:
            raise InputError(f"row {row}: {error}") from None
    return records


def _as_array(rows: list[Any]) -> np.ndarray[Any, Any]:
    try:
        array = np.array(rows)
    except ValueError:
        raise InputError("the rows do not all have the same length") from None
    if array.ndim != 2:
        raise InputError(f"expected rows and columns, but got an array of shape {array.shape}")
    return array if array.dtype.kind in "biuf" else np.array(rows, object)


def one_row(x: Any) -> Table:
    """From anything that the row methods take as `x`."""
    if hasattr(x, "to_dict") and hasattr(x, "index"):
        x = x.to_dict()
    if is_sparse(x):
        return as_table(x.reshape(1, -1))
    return from_records([as_record(x)]) if isinstance(x, str | Mapping) else as_table([x])
