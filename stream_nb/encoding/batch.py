"""A table made ready for a model: checked, encoded, and with nothing changed yet."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_nb.encoding.encoder import Encoded, Encoder
from stream_nb.encoding.numbers import element_names
from stream_nb.encoding.schema import Field, Schema
from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Flags, Floats, Ints
from stream_nb.kinds import Kind
from stream_nb.limits import MAX_WEIGHT
from stream_nb.records.labels import UNLABELLED, Label, Labels
from stream_nb.records.table import ARRAY, Block, Table, dense
from stream_nb.records.values import is_gap, to_seconds
from stream_nb.wording import abridged, shown

NO_TIMES: Floats = np.empty(0)


@dataclass(slots=True)
class Batch:
    table: Table  # With nested objects opened.
    data: dict[Kind, Encoded]
    labels: Ints  # Class numbers; UNLABELLED for a row that is not to be learned.
    weights: Floats
    refused: dict[int, str]
    basis: tuple[Schema, int]  # The fields, and the number of classes, that it was prepared for.
    times: Floats = field(default_factory=lambda: NO_TIMES)
    new_fields: dict[str, Field] = field(default_factory=dict)
    new_labels: list[Label] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.table.size

    def or_raise(self) -> Batch:
        if self.refused:
            row = min(self.refused)
            raise InputError(f"row {row}: {self.refused[row]}")
        return self


def prepare(
    table: Table,
    schema: Schema,
    classes: Labels,
    labels: Sequence[Any] | None = None,
    weights: Any = None,
    times: Floats | None = None,
    reserved: Collection[str] = (),
) -> Batch:
    """Rows that cannot be used are listed in `refused`, and bring no field and no class."""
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
    while True:
        numbers, new_labels = classes.encode(labels, refused)
        if is_weighted:
            numbers[weights == 0] = UNLABELLED
        known_refusals = len(refused)
        inferred = schema.infer(table, numbers >= 0, reserved, refused)
        new_fields = {name: found for name, (found, _) in inferred.items()}
        encoder = Encoder(table, schema.plus(new_fields), reserved)
        data = encoder.encode()
        # A refused row must decide nothing, so the kinds that it decided are inferred again.
        rejected = (encoder.refused | refused).keys() & {row for _, row in inferred.values()}
        if not rejected:
            break
        refused = {row: encoder.refused.get(row, "") for row in rejected} | refused
    refused = encoder.refused | refused
    if len(refused) > known_refusals:
        numbers, new_labels = classes.encode(labels, refused)
        numbers[weights == 0] = UNLABELLED
    excused = np.where(weights > 0, numbers, 0)
    refused = _strangers(table, schema.plus(new_fields), reserved, excused) | refused
    return Batch(table, data, numbers, weights, refused, basis, seconds, new_fields, new_labels)


def _checked_weights(given: Any, size: int, refused: dict[int, str]) -> Floats:
    if given is None:
        return np.ones(size)
    try:
        weights = np.array(np.broadcast_to(np.asarray(given, np.float64), size))
    except TypeError, ValueError:
        raise InputError(f"sample_weight must be one number for each of {size} rows") from None
    usable = (weights == 0) | ((weights >= 1 / MAX_WEIGHT) & (weights <= MAX_WEIGHT))
    for row in np.flatnonzero(~usable).tolist():
        refused[row] = f"a weight is 0, or from 1e-15 to 1e15, but got {weights[row]}"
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
    if labels.min(initial=0) >= 0:
        return {}
    rows = np.flatnonzero(strangers(table, schema, reserved) & (labels < 0)).tolist()
    return dict.fromkeys(rows, stranger_message(schema)) if rows else {}


def strangers(table: Table, schema: Schema, reserved: Collection[str] = ()) -> Flags:
    """The rows that have values, but none in a field of the model: they would get the prior."""
    names = table.names()
    unknown = {n for n in names.difference(schema.fields, reserved) if not schema.ignores(n)}
    if not unknown:
        return np.zeros(table.size, np.bool_)
    used = {name for name, found in schema.fields.items() if found.kind != Kind.IGNORED}
    if not used or (
        not table.has_header and all(schema.expected(n) == Kind.COUNTS for n in unknown)
    ):
        return np.zeros(table.size, np.bool_)
    if table.has_header:
        return np.full(table.size, used.isdisjoint(names))
    return rows_with(table, unknown) & ~rows_with(table, used)


def rows_with(table: Table, names: Collection[str]) -> Flags:
    found = np.zeros(table.size, np.bool_)
    for block in table.blocks:
        positions = [position for position, name in enumerate(block.names) if name in names]
        found[block.rows] |= ~np.isnan(block.matrix[:, positions]).all(axis=1)
    for column in table.columns:
        if column.name in names:
            found[column.filled_rows()] = True
    return found


def stranger_message(schema: Schema) -> str:
    used = [
        name or "an array" for name, found in schema.fields.items() if found.kind != Kind.IGNORED
    ]
    return f"none of the model's fields is here; it learned from {abridged(used, 3)}"
