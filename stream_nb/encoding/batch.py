"""A table made ready for a model: checked, encoded, and with nothing changed yet."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from stream_nb.encoding.encoder import Encoded, Encoder
from stream_nb.encoding.numbers import element_names
from stream_nb.encoding.schema import Field, Schema
from stream_nb.errors import InputError, UnknownFieldsError
from stream_nb.kernels.arrays import Flags, Floats, Ints
from stream_nb.kinds import Kind
from stream_nb.limits import LEAST_WEIGHT, MAX_WEIGHT
from stream_nb.records.labels import UNLABELLED, Label, Labels
from stream_nb.records.paths import parents
from stream_nb.records.table import ARRAY, Block, Table, dense, from_records
from stream_nb.records.values import is_gap, to_seconds
from stream_nb.wording import abridged, shown

NO_TIMES: Floats = np.empty(0)
_NO_KNOWN_FIELD = "none of the model's fields is here"


@dataclass(slots=True)
class Batch:
    """Records as the arrays that a sweep takes."""

    table: Table  # With nested objects opened.
    data: dict[str, Encoded]
    labels: Ints  # Class numbers; UNLABELLED for a row that is not to be learned.
    weights: Floats
    refused: dict[int, str]
    basis: tuple[Schema, int]  # The fields, and the number of classes, that it was prepared for.
    times: Floats = field(default_factory=lambda: NO_TIMES)
    new_fields: dict[str, Field] = field(default_factory=dict)
    new_labels: list[Label] = field(default_factory=list)
    is_late: bool = False  # Whether its labels came some time after their records were answered.

    @property
    def size(self) -> int:
        return self.table.size

    def or_raise(self) -> Batch:
        """The batch, unless a row was refused: then an InputError for the first."""
        if self.refused:
            row = min(self.refused)
            reason = self.refused[row]
            error = UnknownFieldsError if reason.startswith(_NO_KNOWN_FIELD) else InputError
            raise error(f"row {row}: {reason}")
        return self


def prepare(
    table: Table,
    schema: Schema,
    classes: Labels,
    labels: Sequence[Any] | None = None,
    weights: Any = None,
    times: Floats | None = None,
    reserved: Collection[str] = (),
    declared: Collection[Label] = (),
) -> Batch:
    """Check and encode a table. `reserved` fields are not features; `declared` labels are classes.

    Rows that cannot be used are listed in `refused`, and bring no field and no class.
    """
    table = table.flattened(lambda name: name in reserved or schema.keeps_objects(name))
    if table.is_array and schema.splits_arrays:
        (array,) = table.columns
        names = element_names(ARRAY, array.values.shape[1])
        table = replace(table, blocks=[Block(names, array.rows, dense(array.values))])
    refused, basis = dict(table.refused), (schema, len(classes))
    if labels is None:
        encoder = Encoder(table, schema, reserved)
        data, unlabelled = encoder.encode(), np.empty(table.size, np.int64)
        unlabelled.fill(UNLABELLED)
        refused = _strangers(table, schema, reserved, unlabelled) | encoder.refused | refused
        return Batch(table, data, unlabelled, NO_TIMES, refused, basis)

    is_weighted, weights = weights is not None, _checked_weights(weights, table.size, refused)
    seconds = _event_times(table, schema, times, refused)

    def numbered() -> tuple[Ints, list[Label]]:
        numbers, new = classes.encode(
            labels, refused, lambda word: not table.has_gap_words or word in declared
        )
        if is_weighted:
            numbers[weights == 0] = UNLABELLED
        return numbers, new

    numbers, new_labels = numbered()
    known_refusals = len(refused)
    new_fields = _new_fields(table, schema, numbers >= 0, reserved, refused)
    encoder = Encoder(table, schema.plus(new_fields), reserved)
    data = encoder.encode()
    refused = encoder.refused | refused
    if len(refused) > known_refusals:
        numbers, new_labels = numbered()
    excused = np.where(weights > 0, numbers, 0)
    refused = _strangers(table, schema.plus(new_fields), reserved, excused) | refused
    return Batch(table, data, numbers, weights, refused, basis, seconds, new_fields, new_labels)


def _new_fields(
    table: Table, schema: Schema, learned: Flags, reserved: Collection[str], refused: dict[int, str]
) -> dict[str, Field]:
    """The fields that the `learned` rows bring. A refused row must decide no field's kind.

    If one would, each half of the table is settled in turn. To start again without it would take
    time in the square of the bad rows.
    """
    too_many = dict[int, str]()
    inferred = schema.infer(table, learned, reserved, too_many)
    fields = {name: found for name, (found, _) in inferred.items()}
    if not (inferred or too_many):
        return fields
    deciders = {row for _, row in inferred.values()}
    encoder = Encoder(
        table.take(np.arange(max(deciders, default=-1) + 1)), schema.plus(fields), reserved
    )
    encoder.encode()
    if deciders.isdisjoint(faults := encoder.refused | too_many):
        refused |= too_many
        return fields
    if table.size == 1:
        refused |= faults
        return {}
    fields = {}
    for start, stop in pairwise((0, table.size // 2, table.size)):
        own = dict[int, str]()
        half = table.take(np.arange(start, stop))
        fields |= _new_fields(half, schema.plus(fields), learned[start:stop], reserved, own)
        refused |= {start + row: reason for row, reason in own.items()}
    return fields


def _checked_weights(given: Any, size: int, refused: dict[int, str]) -> Floats:
    if given is None:
        return np.ones(size)
    try:
        weights = np.array(np.broadcast_to(np.asarray(given, np.float64), size))
    except TypeError, ValueError:
        raise InputError(f"sample_weight must be one number for each of {size} rows") from None
    for row in np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT))).tolist():
        refused[row] = f"a weight is from 0 to 1e15, but got {weights[row]}"
    weights[(weights > 0) & (weights < LEAST_WEIGHT)] = 0.0
    return weights


def _event_times(
    table: Table, schema: Schema, times: Floats | None, refused: dict[int, str]
) -> Floats:
    name = schema.options.time
    if not schema.options.ages_by_time:
        return NO_TIMES
    if name is None:
        if times is None:
            raise InputError("a half-life in time needs the name of the time field (time=, --time)")
        return np.array(times, np.float64)
    seconds = np.full(table.size, np.nan)
    values = table.raw(name)
    for row, value in enumerate(values):
        try:
            seconds[row] = to_seconds(value)
        except ValueError:
            problem = f"field {shown(name)} is the time but got {shown(value)}"
            refused.setdefault(row, f"{problem}; give ISO 8601 text or a count since 1970")
    if table.has_header and table.size > 1 and all(map(is_gap, values)):
        raise InputError(f"no row has the time field {shown(name)}")
    return seconds


def _strangers(
    table: Table, schema: Schema, reserved: Collection[str], labels: Ints
) -> dict[int, str]:
    """Refuse the rows that are not learned, and have values but name no field of the model.

    They would get the prior, which looks like an answer.
    """
    if labels.min(initial=0) >= 0:
        return {}
    unknown = {
        n for n in table.names().difference(schema.fields, reserved) if not schema.ignores(n)
    }
    if not unknown:
        return {}
    used = [name for name, found in schema.fields.items() if found.kind != Kind.IGNORED]
    # In a bag of words, a new key is only a new word.
    are_words = all(schema.expected(name) in (Kind.COUNTS, Kind.BINARY) for name in unknown)
    if not used or (are_words and not table.has_header):
        return {}
    known = {*used}.union(*map(parents, used))
    if table.has_header and not known.isdisjoint(table.names()):
        return {}
    is_padded = table.records_at is not None
    is_stranger = _rows_with(table, unknown, True) & ~_rows_with(table, known, is_padded)
    rows = np.flatnonzero(is_stranger & (labels < 0)).tolist()
    if rows and table.records_at:
        exact = from_records(table.records_at(rows)).flattened(schema.keeps_objects)
        rows = list(compress(rows, ~_rows_with(exact, known, False)))
    learned = abridged([name or "an array" for name in used], 3)
    return dict.fromkeys(rows, f"{_NO_KNOWN_FIELD}; it learned from {learned}")


def _rows_with(table: Table, names: Collection[str], filled: bool) -> Flags:
    """The rows that name any of these fields or, if `filled`, that have a value in any."""
    found = np.zeros(table.size, np.bool_)
    for block in table.blocks:
        if positions := [at for at, name in enumerate(block.names) if name in names]:
            found[block.rows] |= ~np.isnan(block.matrix[:, positions]).all(axis=1) | (not filled)
    for column in table.columns:
        if column.name in names:
            found[column.filled_rows() if filled else column.rows] = True
    return found
