"""A batch of counted values as a sparse matrix over the batch's own few words.

The model's vocabulary is consulted once for each distinct word, so cost follows the batch.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_nb.arrays import Flags, Floats, Indexes, Ints, Keys, Letters
from stream_nb.compiled import kernel
from stream_nb.encoding import tokens
from stream_nb.encoding.words import (
    EXTENT,
    FIELD,
    SALT,
    START,
    STOP,
    Words,
    field_seeds,
    key_of,
    new_slots,
    slot_of,
    spell_numbers,
)

RAW, DAMPED = range(2)
_NO_FLOATS = np.empty(0)
_NO_INTS = np.empty(0, np.int64)


@dataclass(slots=True)
class Terms:
    """Row `i` has the entries from `starts[i]` to `starts[i + 1]`; the arrays may run longer."""

    starts: Ints  # (rows + 1,)
    word: Indexes  # (entries,)
    values: Floats  # (layers, entries): RAW and, for text, DAMPED
    words: Words


@dataclass(slots=True)
class Presences:
    """Terms of binary fields, in which a word's absence says something too."""

    terms: Terms
    given: Flags  # (rows, fields)
    widths: Ints  # (fields,): how many positions each has


@dataclass(slots=True)
class Cells:
    """Where a run of values belongs: each one's row, and its field among `fields`."""

    size: int
    fields: tuple[str, ...]
    row: Ints
    field: Ints


def from_texts(cells: Cells, texts: Sequence[str], pairs: bool) -> Terms:
    return _collected(cells, *tokens.tokenise(texts, pairs), layers=2)


def from_words(cells: Cells, words: Sequence[str], counts: Floats = _NO_FLOATS) -> Terms:
    letters, bounds = tokens.spell(words)
    spans = np.column_stack((bounds[:-1], bounds[1:]))
    return _collected(cells, letters, spans, np.arange(len(bounds)), counts)


def from_codes(cells: Cells, codes: Ints, extents: Ints, counts: Floats = _NO_FLOATS) -> Terms:
    """From whole numbers below 1e15. An extent of 0 makes one a word like any other."""
    return _collected(cells, *spell_numbers(codes), np.arange(len(codes) + 1), counts, extents)


def from_named_columns(size: int, rows: Ints, matrix: Floats, names: tuple[str, ...]) -> Terms:
    """From count fields, which are words of one bag. A zero is kept: it makes its word known."""
    return Terms(*_entries(matrix, rows, size, True), _bag(names))


def from_flags(size: int, rows: Ints, matrix: Floats, names: tuple[str, ...]) -> Terms:
    return Terms(*_entries(matrix, rows, size, False), _flags(names))


def from_vectors(size: int, rows: Ints, matrix: Any, name: str) -> Terms:
    """From a dense or sparse matrix whose columns are positions in one field."""
    width = matrix.shape[1]
    if isinstance(matrix, np.ndarray):
        return Terms(*_entries(matrix, rows, size, False), _positions(name, width))
    values = matrix.data.astype(np.float64)
    if width <= matrix.nnz and matrix.has_canonical_format:
        starts, word = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        return Terms(starts, word, values[None], _positions(name, width))
    owners = np.repeat(rows, np.diff(matrix.indptr))
    cells = Cells(size, (name,), owners, np.zeros_like(owners))
    return from_codes(cells, matrix.indices.astype(np.int64), np.full_like(owners, width), values)


def joined(parts: list[Terms]) -> Terms:
    """Several parts of one batch as one, with each distinct word once."""
    if len(parts) == 1:
        return parts[0]
    size, layers = len(parts[0].starts) - 1, min(len(part.values) for part in parts)
    fields = {name: None for part in parts for name in part.words.fields}
    numbers = {name: number for number, name in enumerate(fields)}
    facts, word, letters, words = [], [], 0, 0
    for part in parts:
        moved = part.words.facts + np.array([0, 0, letters, letters])
        moved[:, FIELD] = np.array([numbers[name] for name in part.words.fields])[moved[:, FIELD]]
        facts.append(moved)
        word.append(part.word[: part.starts[-1]] + words)
        letters, words = letters + len(part.words.letters), words + len(moved)
    all_keys = np.concatenate([part.words.keys for part in parts])
    keys, first, distinct = np.unique(all_keys, return_index=True, return_inverse=True)
    rows = np.concatenate([np.repeat(np.arange(size), np.diff(part.starts)) for part in parts])
    order = np.argsort(rows, kind="stable")
    return Terms(
        np.sum([part.starts for part in parts], axis=0),
        distinct[np.concatenate(word)[order]].astype(np.uint32),
        np.hstack([part.values[:layers, : part.starts[-1]] for part in parts]).take(order, axis=1),
        Words(
            tuple(fields),
            keys,
            np.concatenate(facts)[first],
            np.concatenate([part.words.letters for part in parts]),
        ),
    )


@functools.lru_cache(maxsize=16)
def _bag(names: tuple[str, ...]) -> Words:
    letters, bounds = tokens.spell(names)
    return _listed(("",), letters, 0, 0, bounds[:-1], bounds[1:])


@functools.lru_cache(maxsize=16)
def _flags(names: tuple[str, ...]) -> Words:
    return _listed(names, np.empty(0, np.uint32), np.arange(len(names)), 1, 0, 0)


@functools.lru_cache(maxsize=16)
def _positions(name: str, width: int) -> Words:
    letters, spans = spell_numbers(np.arange(width))
    return _listed((name,), letters, 0, width, spans[:, 0], spans[:, 1])


def _listed(fields: tuple[str, ...], letters: Letters, *columns: Ints | int) -> Words:
    facts = np.column_stack(np.broadcast_arrays(*columns))
    return Words(fields, keys_of(field_seeds(fields), facts, letters), facts, letters)


@kernel
def keys_of(seeds: Keys, facts: Ints, letters: Letters) -> Keys:
    keys = np.empty(len(facts), np.uint64)
    for word in range(len(facts)):
        keys[word] = key_of(
            seeds[facts[word, FIELD]], letters, facts[word, START], facts[word, STOP]
        )
    return keys


@kernel
def _entries(
    matrix: Floats, rows: Ints, size: int, keep_zeros: bool
) -> tuple[Ints, Indexes, Floats]:
    """Drop the NaNs if zeros are kept, and otherwise the zeros."""
    starts = np.zeros(size + 1, np.int64)
    word = np.empty(matrix.size + 1, np.uint32)
    values = np.empty((1, matrix.size + 1))
    count = np.uint64(0)
    for index in range(len(rows)):
        for column in range(matrix.shape[1]):
            # Writing always and advancing sometimes has no branch to mispredict.
            value = matrix[index, column]
            word[count], values[0, count] = column, value
            count += np.uint64(value == value if keep_zeros else value != 0)
        starts[rows[index] + 1] = count
    for row in range(size):
        starts[row + 1] = max(starts[row + 1], starts[row])
    return starts, word, values


def _collected(
    cells: Cells,
    letters: Letters,
    spans: Ints,
    firsts: Ints,
    counts: Floats = _NO_FLOATS,
    extents: Ints = _NO_INTS,
    layers: int = 1,
) -> Terms:
    order = cells.row.argsort(kind="stable")
    seeds = field_seeds(cells.fields)
    starts, word, values, keys, facts = _collect(
        cells.size, order, cells.row, cells.field, seeds, letters, spans, firsts, counts, extents,
        layers, SALT,
    )  # fmt: skip
    return Terms(starts, word, values, Words(cells.fields, keys, facts, letters))


@kernel
def _collect(
    size: int, order: Ints, row: Ints, field: Ints, seeds: Keys, letters: Letters, spans: Ints,
    firsts: Ints, counts: Floats, extents: Ints, layers: int, salt: np.uint64,
) -> tuple[Ints, Indexes, Floats, Keys, Ints]:  # fmt: skip
    """Number the distinct words, and add up each cell's repeats. Empty words are dropped."""
    starts = np.zeros(size + 1, np.int64)
    word, values = np.empty(len(spans), np.uint32), np.empty((layers, len(spans)))
    keys, facts = np.empty(len(spans) + 1, np.uint64), np.empty((len(spans) + 1, 4), np.int64)
    latest_entry = np.empty(len(spans) + 1, np.int64)
    slots = new_slots(len(spans))
    words = entries = 0
    for cell in order:
        first_entry = entries
        for piece in range(firsts[cell], firsts[cell + 1]):
            start, stop = spans[piece, 0], spans[piece, 1]
            if start == stop:
                continue
            key = key_of(seeds[field[cell]], letters, start, stop)
            slot = slot_of(slots, keys, key, salt)
            if slots[slot] == 0:
                words += 1
                slots[slot], keys[words], latest_entry[words] = words, key, -1
                facts[words, FIELD], facts[words, START], facts[words, STOP] = (
                    field[cell],
                    start,
                    stop,
                )
                facts[words, EXTENT] = extents[piece] if len(extents) else 0
            found = slots[slot]
            if latest_entry[found] < first_entry:
                latest_entry[found], word[entries], values[RAW, entries] = entries, found - 1, 0.0
                entries += 1
            values[RAW, latest_entry[found]] += counts[piece] if len(counts) else 1.0
        if layers > DAMPED:
            _damp(values, first_entry, entries)
        starts[row[cell] + 1] = entries
    for index in range(size):
        starts[index + 1] = max(starts[index + 1], starts[index])
    return starts, word, values, keys[1 : words + 1], facts[1 : words + 1]


@kernel
def _damp(values: Floats, start: int, stop: int) -> None:
    """Logarithmic counts, scaled to unit length (Rennie et al., 2003, sections 4.1 and 4.3)."""
    squares = 0.0
    for entry in range(start, stop):
        count = values[RAW, entry]
        values[DAMPED, entry] = 1.0 if count == 1.0 else np.log2(1.0 + count)
        squares += values[DAMPED, entry] ** 2
    scale = 1.0 / np.sqrt(squares)
    for entry in range(start, stop):
        values[DAMPED, entry] *= scale
