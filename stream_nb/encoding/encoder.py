"""Sends each field of a table to the view of its kind, and refuses the rows that misfit."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat
from types import NoneType
from typing import Any

import numpy as np

from stream_nb.encoding import numbers, terms
from stream_nb.encoding.collecting import PAIRS_ALONE, PIECES_ALONE, TOKENS, TOKENS_AND_PAIRS
from stream_nb.encoding.numbers import Numbers, any_outside, element_names
from stream_nb.encoding.schema import Field, Schema
from stream_nb.encoding.terms import Cells, Presences, Terms
from stream_nb.encoding.times import hour_and_weekday
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kinds import Kind
from stream_nb.limits import MAX_MAGNITUDE, MAX_RECORD_BYTES
from stream_nb.records.table import Block, Column, Table, dense, is_sparse
from stream_nb.records.values import is_gap, is_list, to_category, to_flag, to_number, to_word
from stream_nb.wording import shown

Encoded = Numbers | Terms | Presences

# The parts of a batch, beside each kind's own, that only the weighted model reads.
VALUES, WORD_PAIRS, PIECES = "values", "word pairs", "pieces"
_FLAGS = np.array(["false", "true", ""], object)
_LONGEST_VALUE = 32  # A longer string is seldom met twice.
_LONGEST_PHRASE = 200  # In a longer text, pairs and pieces add much time and little else.


@dataclass(slots=True)
class _Strings:
    """The strings that one view gets, gathered so that one kernel call reads them all."""

    fields: dict[str, int] = field(default_factory=dict)
    rows: list[Ints] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    counts: list[float] = field(default_factory=list)

    def add(self, name: str, rows: Ints, values: list[str]) -> None:
        self.owners.append(self.fields.setdefault(name, len(self.fields)))
        self.rows.append(rows)
        self.values += values

    def cells(self, size: int) -> Cells:
        owners = np.array(self.owners).repeat(list(map(len, self.rows)))
        order = None
        if all(rows is self.rows[0] for rows in self.rows):
            order = np.arange(len(owners)).reshape(len(self.rows), -1).T.ravel()
        return Cells(size, tuple(self.fields), np.concatenate(self.rows), owners, order)


class Encoder:
    """Encodes one table. Fields that the schema lacks add nothing."""

    def __init__(self, table: Table, schema: Schema, reserved: Collection[str] = ()) -> None:
        self.refused: dict[int, str] = {}
        self._table, self._schema, self._reserved = table, schema, reserved
        self._numbers: dict[Kind, list[Block]] = defaultdict(list)
        self._terms: dict[str, list[Terms]] = defaultdict(list)
        self._texts: dict[str, _Strings] = defaultdict(_Strings)
        self._words: dict[str, _Strings] = defaultdict(_Strings)
        self._is_weighted = schema.options.calibrate
        self._given: list[tuple[str, int, Ints]] = []

    def encode(self) -> dict[str, Encoded]:
        """The arrays for each kind's view. The rows that misfit are then in `refused`."""
        for block in self._table.blocks:
            self._add_block(block)
        for column in self._table.columns:
            found = None if column.name in self._reserved else self._schema.get(column.name)
            if found and found.kind != Kind.IGNORED:
                self._add_column(column, found)
        return dict(self._results())

    def _results(self) -> Iterator[tuple[str, Encoded]]:
        size, options = self._table.size, self._schema.options
        for kind, texts in self._texts.items():
            layers = 1 if kind == Kind.BINARY else options.text_layers
            usual = TOKENS_AND_PAIRS if options.word_pairs else TOKENS
            reading = {WORD_PAIRS: PAIRS_ALONE, PIECES: PIECES_ALONE}.get(kind, usual)
            part = terms.from_texts(
                texts.cells(size),
                texts.values,
                reading,
                layers,
                self._table.has_gap_words,
            )
            self._terms[kind].append(part)
        for kind, words in self._words.items():
            counts = np.array(words.counts, np.float64)
            self._terms[kind].append(terms.from_words(words.cells(size), words.values, counts))
        for kind, blocks in self._numbers.items():
            yield kind, numbers.joined(size, blocks)
        for kind, parts in self._terms.items():
            joined = terms.joined(parts)
            yield kind, self._presences(joined) if kind == Kind.BINARY else joined

    def _presences(self, joined: Terms) -> Presences:
        positions = {name: position for position, name in enumerate(joined.words.fields)}
        given = np.zeros((self._table.size, len(positions)), np.bool_)
        widths = np.zeros(len(positions), np.int64)
        for name, width, rows in self._given:
            given[rows, positions[name]] = True
            widths[positions[name]] = width
        return Presences(joined, given, widths)

    def _add_block(self, block: Block) -> None:
        for found, names, positions in _grouped(self._schema, block.names, tuple(self._reserved)):
            whole = len(names) == len(block.names)
            matrix = block.matrix if whole else block.matrix.take(positions, axis=1)
            part = Block(names, block.rows, matrix, block.nan_is_gap)
            if found.width or found.kind in (Kind.TEXT, Kind.PRESENCE, Kind.TIME):
                self._add_as_they_came(part)
            elif found.kind == Kind.CATEGORY:
                self._add_codes(part)
            else:
                self._add_scalars(found.kind, part)

    def _add_as_they_came(self, block: Block) -> None:
        for name, own in zip(block.names, block.matrix.T, strict=True):
            values = own.tolist()
            if (np.abs(own) >= 2**53).any():  # As a float, a long code has lost its last digits.
                raw = self._table.raw(name)
                values = [raw[row] for row in block.rows.tolist()]
            self._add_column(Column(name, block.rows, values), self._schema.fields[name])

    def _add_column(self, column: Column, found: Field) -> None:
        kind, name = found.kind, column.name
        convert = to_flag if kind == Kind.BINARY else to_number
        misfit = functools.partial(self._misfit, name, found)
        if found.width:
            if isinstance(column.values, list):
                column = numbers.vectors(column, found.width, convert, misfit)
            self._add_vectors(column, found)
        elif not isinstance(column.values, list):
            self._add_column(Column(name, column.rows, column.values.tolist()), found)
        elif kind == Kind.TEXT:
            self._add_texts(kind, column, misfit)
        elif kind == Kind.CATEGORY:
            self._add_categories(column, misfit)
        elif kind == Kind.TIME:
            self._add_times(column)
        elif kind in (Kind.COUNTS, Kind.PRESENCE):
            self._add_members(column, found, misfit)
        else:
            matrix = numbers.scalars(column, convert, misfit)
            self._add_scalars(kind, Block((name,), column.rows, matrix))

    def _add_scalars(self, kind: Kind, block: Block) -> None:
        size = self._table.size
        matrix = self._checked(kind, block)
        if kind == Kind.COUNTS:
            self._terms[kind].append(
                terms.from_named_columns(size, block.rows, matrix, block.names)
            )
        elif kind == Kind.BINARY:
            flags = Block(block.names, block.rows, matrix)
            self._terms[kind].append(terms.from_flags(size, flags, self._schema.options.binarize))
            for name, given in zip(block.names, ~np.isnan(matrix.T), strict=True):
                self._given.append((name, 1, block.rows[given]))
            for name, own in zip(block.names, matrix.T, strict=True) if self._is_weighted else ():
                words = _FLAGS.take(np.where(np.isnan(own), 2, own > 0)).tolist()
                self._words[VALUES].add(name, block.rows, words)
        else:
            self._numbers[kind].append(Block(block.names, block.rows, matrix))

    def _add_vectors(self, column: Column, found: Field) -> None:
        kind, name, rows, matrix = found.kind, column.name, column.rows, column.values
        if matrix.shape[1] != found.width:
            what = f"field {shown(name)}" if name else "the array"
            problem = f"{what} has {matrix.shape[1]} columns, but the model's has {found.width}"
            self.refused |= dict.fromkeys(rows.tolist(), problem)
        elif kind == Kind.COUNTS:
            self._add_count_vectors(name, rows, matrix)
        elif kind == Kind.BINARY:
            size, threshold = self._table.size, self._schema.options.binarize
            self._terms[kind].append(terms.from_vectors(size, rows, matrix, name, threshold))
            self._given.append((name, found.width, rows))
        elif kind == Kind.NUMERIC and is_sparse(matrix) and _is_plain(matrix):
            self._numbers[kind].append(Block(element_names(name, found.width), rows, matrix))
        elif kind != Kind.COLUMNS:
            self._add_scalars(kind, Block(element_names(name, found.width), rows, dense(matrix)))

    def _add_count_vectors(self, name: str, rows: Ints, matrix: Any) -> None:
        part = terms.from_vectors(self._table.size, rows, matrix, name)
        values = part.values[0, : part.starts[-1]]
        if any_outside(values, 0.0, MAX_MAGNITUDE, False):
            for entry in np.flatnonzero(~((values >= 0) & (values <= MAX_MAGNITUDE))).tolist():
                row = int(part.starts.searchsorted(entry, "right")) - 1
                position = part.words.name(int(part.word[entry])).replace("=", ".")
                self._misfit(position, Field(Kind.COUNTS), row, values[entry])
                values[entry] = 0.0
        self._terms[Kind.COUNTS].append(part)

    def _checked(self, kind: Kind, block: Block) -> Floats:
        """The block's matrix, with a gap for each value whose row it refuses."""
        matrix, nan_fits = block.matrix, block.nan_is_gap or kind != Kind.COUNTS
        least = 0.0 if kind == Kind.COUNTS else -MAX_MAGNITUDE
        if not any_outside(matrix.ravel(), least, MAX_MAGNITUDE, nan_fits):
            return matrix
        bad = (matrix < least) | (matrix > MAX_MAGNITUDE) | (np.isnan(matrix) & (not nan_fits))
        for index in np.flatnonzero(bad.any(axis=1)):
            at = bad[index].argmax()
            self._misfit(block.names[at], Field(kind), int(block.rows[index]), matrix[index, at])
        return np.where(bad, np.nan, matrix)

    def _add_codes(self, block: Block) -> None:
        """Categories that are numbers. In the preset they are codes, as in scikit-learn."""
        are_codes, rows, owners, codes = numbers.as_codes(block.matrix, block.rows)
        if are_codes:
            cells = Cells(self._table.size, block.names, rows, owners, np.arange(len(rows)))
            extents_of = functools.partial(self._extents, block.names)
            self._terms[Kind.CATEGORY].append(terms.from_code_columns(cells, codes, extents_of))
        else:
            self._add_as_they_came(block)

    def _extents(self, names: tuple[str, ...], owners: Ints, codes: Ints) -> Ints:
        options = self._schema.options
        extents = codes + 1 if options.preset else np.zeros_like(codes)
        if options.min_categories:
            listed = [name for name, f in self._schema.fields.items() if f.kind == Kind.CATEGORY]
            least = dict(zip(listed, np.resize(options.min_categories, len(listed)), strict=True))
            extents = np.maximum(extents, np.array([least[name] for name in names])[owners])
        return extents

    def _add_categories(self, column: Column, misfit: numbers.Misfit) -> None:
        rows, words = _strings(column, _tags, misfit)
        if respelled := {word: own for word in set(words) if (own := to_category(word)) != word}:
            words = [respelled.get(word, word) for word in words]
        if self._schema.options.preset and any(map(str.isdecimal, words)):
            is_code = np.array([w.isdecimal() and len(w) < 16 and w == str(int(w)) for w in words])
            codes = np.array(words, object)[is_code].astype(np.int64)
            names, owners = (column.name,), np.zeros_like(codes)
            cells = Cells(self._table.size, names, rows[is_code], owners, np.arange(len(codes)))
            extents = self._extents(names, owners, codes)
            self._terms[Kind.CATEGORY].append(terms.from_codes(cells, codes, extents))
            rows, words = rows[~is_code], np.array(words, object)[~is_code].tolist()
        self._words[Kind.CATEGORY].add(column.name, rows, words)

    def _add_texts(self, kind: Kind, column: Column, misfit: numbers.Misfit) -> None:
        rows, texts = _strings(column, lambda value: [" ".join(_tags(value))], misfit)
        if not self._table.is_bounded and max(map(len, texts), default=0) > MAX_RECORD_BYTES:
            for row, text in zip(rows.tolist(), texts, strict=True):
                if len(text) > MAX_RECORD_BYTES:
                    self.refused[row] = f"field {shown(column.name)} is over the limit of 16 MiB"
            texts = [text if len(text) <= MAX_RECORD_BYTES else "" for text in texts]
        self._texts[kind].add(column.name, rows, texts)
        if kind == Kind.TEXT and self._is_weighted:
            self._add_short_texts(column.name, rows, texts)

    def _add_short_texts(self, name: str, rows: Ints, texts: list[str]) -> None:
        """A short string is also an exact value, and a short phrase is also pairs and pieces."""
        distinct = [text for text in set(texts) if len(text) <= _LONGEST_PHRASE]
        values = {
            text: to_category(text)
            for text in distinct
            if len(text) <= _LONGEST_VALUE and not (self._table.has_gap_words and is_gap(text))
        }
        if any(values.values()):
            self._words[VALUES].add(
                name, rows, list(map(values.get, texts, repeat(""), strict=False))
            )
        if phrases := {text for text in distinct if " " in text.strip()}:
            own = [text if text in phrases else "" for text in texts]
            self._texts[PIECES].add(name, rows, own)
            if not self._schema.options.word_pairs:  # Or else they are among the words.
                self._texts[WORD_PAIRS].add(name, rows, own)

    def _add_times(self, column: Column) -> None:
        """What is not a time is a gap: the field would otherwise have been left out."""
        read = [hour_and_weekday(value) or ("", "") for value in column.values]
        for part, words in zip(("hour", "weekday"), zip(*read, strict=True), strict=False):
            self._words[VALUES].add(f"{column.name}.{part}", column.rows, list(words))

    def _add_members(self, column: Column, found: Field, misfit: numbers.Misfit) -> None:
        """Maps of counts, lists of tags, lone counts and, where presence counts, prose."""
        kind, name = (Kind.COUNTS if found.kind == Kind.COUNTS else Kind.BINARY), column.name
        if kind == Kind.BINARY:
            given = [row for row, value in column.cells() if is_list(value) or value == value]
            self._given.append((name, 0, np.array(given, np.int64)))
            listed = [v if is_list(v) or isinstance(v, dict) else None for v in column.values]
            prose = [
                v if own is None else None for v, own in zip(column.values, listed, strict=True)
            ]
            self._add_texts(kind, Column(name, column.rows, prose), misfit)
            column = replace(column, values=listed)
        rows, members = _exploded(column, functools.partial(_members, name), misfit)
        is_lone = np.array([owner == "" for owner, _, _ in members], np.bool_)
        for owner, owned in {name: ~is_lone, "": is_lone}.items():
            chosen = [member for member, is_owned in zip(members, owned, strict=True) if is_owned]
            if kind == Kind.BINARY:
                threshold = self._schema.options.binarize
                chosen = [(owner, word, count > threshold) for _, word, count in chosen]
            if chosen:
                self._words[kind].add(owner, rows[owned], [word for _, word, _ in chosen])
                self._words[kind].counts += [count for _, _, count in chosen]

    def _misfit(self, name: str, found: Field, row: int, value: Any) -> None:
        got = f"{len(value)} values" if found.width and is_list(value) else shown(value)
        advice = found.kind.traits.advice
        if isinstance(value, float) and abs(value) > MAX_MAGNITUDE:
            advice = f"the limit is ±{MAX_MAGNITUDE:g}"
        self.refused.setdefault(row, f"field {shown(name)} is {found} but got {got}; {advice}")


@functools.lru_cache(maxsize=32)
def _grouped(
    schema: Schema, names: tuple[str, ...], reserved: tuple[str, ...]
) -> list[tuple[Field, tuple[str, ...], Ints]]:
    """A block's names and their positions, by kind."""
    groups: dict[Field, list[int]] = defaultdict(list)
    for position, name in enumerate(names):
        if (found := schema.get(name)) and found.kind != Kind.IGNORED and name not in reserved:
            groups[found].append(position)
    return [(found, tuple(names[at] for at in own), np.array(own)) for found, own in groups.items()]


def _is_plain(matrix: Any) -> bool:
    values = matrix.data.astype(np.float64)
    return matrix.has_canonical_format and not any_outside(
        values, -MAX_MAGNITUDE, MAX_MAGNITUDE, True
    )


def _strings(
    column: Column, parts_of: Callable[[Any], list[str]], misfit: numbers.Misfit
) -> tuple[Ints, list[str]]:
    if column.types == {str}:
        return column.rows, column.values
    if column.types == {str, NoneType}:
        return column.rows, [value or "" for value in column.values]
    return _exploded(column, parts_of, misfit)


def _exploded(
    column: Column, parts_of: Callable[[Any], list[Any]], misfit: numbers.Misfit
) -> tuple[Ints, list[Any]]:
    """The parts of every value, and the row of each."""
    rows: list[int] = []
    parts: list[Any] = []
    for row, value in column.cells():
        try:
            parts += parts_of(value)
        except ValueError:
            misfit(row, value)
        rows += [row] * (len(parts) - len(rows))
    return np.array(rows, np.int64), parts


def _tags(value: Any) -> list[str]:
    return list(map(to_word, value)) if is_list(value) else [to_word(value)]


def _is_absent(count: Any) -> bool:
    return count is None or (isinstance(count, str) and is_gap(count))


def _members(name: str, value: Any) -> list[tuple[str, str, float]]:
    """Each (field, word, count). A lone count is a word in the bag that has no name."""
    if is_list(value):
        return [(name, tag, float(count)) for tag, count in Counter(_tags(value)).items()]
    if isinstance(value, dict):
        members = [(name, to_word(k), to_number(v)) for k, v in value.items() if not _is_absent(v)]
    else:
        members = [] if _is_absent(value) else [("", name, to_number(value))]
    if not all(0 <= count <= MAX_MAGNITUDE for _, _, count in members):
        raise ValueError
    return members
