"""A batch of counted values as a sparse matrix over the batch's own few words.

The model's vocabulary is consulted once for each distinct word, so cost follows the batch.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_nb.encoding import tokens
from stream_nb.encoding.collecting import WHOLE, collect
from stream_nb.encoding.words import (
    FIELD,
    SALT,
    START,
    STOP,
    Words,
    field_seeds,
    key_of,
    spell,
    spell_numbers,
)
from stream_nb.kernels.arrays import Flags, Floats, Indexes, Ints, Keys, Letters
from stream_nb.kernels.compiled import kernel
from stream_nb.records.table import Block, dense

Extents = Callable[[Ints, Ints], Ints]  # From cells' fields and codes.

_NO_ROLES = np.empty(0, np.uint8)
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
    order: Ints | None = None  # What sorts them by row, if that is known.


def from_texts(
    cells: Cells, texts: Sequence[str], reading: int, layers: int, has_gap_words: bool = True
) -> Terms:
    """From prose, as its tokens."""
    return _collected(
        cells, *tokens.spell_folded(texts), _NO_FLOATS, _NO_INTS, reading, layers, has_gap_words
    )


def from_words(cells: Cells, words: Sequence[str], counts: Floats = _NO_FLOATS) -> Terms:
    """From strings that are each one word, just as they are spelled."""
    return _collected(cells, *spell(words), counts, _NO_INTS)


def from_codes(cells: Cells, codes: Ints, extents: Ints, counts: Floats = _NO_FLOATS) -> Terms:
    """From whole numbers below 1e15. An extent of 0 makes one a word like any other."""
    return _collected(cells, *spell_numbers(codes), counts, extents)


def from_code_columns(cells: Cells, codes: Ints, extents_of: Extents) -> Terms:
    """As `from_codes`, for cells in row order with at most one of each field in a row.

    Codes are usually few and small, and then each distinct one is spelled only once.
    """
    span = int(codes.max(initial=0)) + 1
    if 8 * span * len(cells.fields) > len(codes):
        return from_codes(cells, codes, extents_of(cells.field, codes))
    keys = cells.field * span + codes
    is_used = np.bincount(keys) > 0
    fields, used = np.divmod(np.flatnonzero(is_used), span)
    each = np.arange(len(used))
    distinct = Cells(len(used), cells.fields, each, fields, each)
    words = from_codes(distinct, used, extents_of(fields, used)).words
    starts = np.append(0, np.bincount(cells.row, minlength=cells.size).cumsum())
    word = (is_used.cumsum() - 1).astype(np.uint32).take(keys)
    return Terms(starts, word, np.ones((1, len(keys))), words)


def from_named_columns(size: int, rows: Ints, matrix: Floats, names: tuple[str, ...]) -> Terms:
    """From count fields, which are words of one bag. A zero is kept: it makes its word known."""
    return Terms(*_entries(matrix, rows, size, True, np.nan), _bag(names))


def from_flags(size: int, block: Block, threshold: float) -> Terms:
    """From binary fields. One that is a gap has no entry."""
    matrix = np.where(np.isnan(block.matrix), -np.inf, block.matrix)
    return Terms(*_entries(matrix, block.rows, size, False, threshold), _flags(block.names))


def from_vectors(size: int, rows: Ints, matrix: Any, name: str, threshold: float = np.nan) -> Terms:
    """From a dense or sparse matrix whose columns are positions in one field.

    With a `threshold`, each value but NaN becomes whether it is over that.
    """
    width = matrix.shape[1]
    if isinstance(matrix, np.ndarray) or threshold < 0:
        entries = _entries(dense(matrix), rows, size, False, threshold)
        return Terms(*entries, _positions(name, width))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values = matrix.data.astype(np.float64)
    if threshold == threshold:
        values = np.where(np.isnan(values), values, values > threshold)
    if width <= 4 * matrix.nnz:
        starts, word = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        return Terms(starts, word, values[None], _positions(name, width))
    owners = np.repeat(rows, np.diff(matrix.indptr))
    cells = Cells(size, (name,), owners, np.zeros_like(owners), np.arange(len(owners)))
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
    letters, bounds = spell(names)
    return _listed(("",), letters, 0, 0, bounds[:-1], bounds[1:])


@functools.lru_cache(maxsize=16)
def _flags(names: tuple[str, ...]) -> Words:
    return _listed(names, np.empty(0, np.uint32), np.arange(len(names)), 1, 0, 0)


@functools.lru_cache(maxsize=16)
def _positions(name: str, width: int) -> Words:
    letters, bounds = spell_numbers(np.arange(width))
    return _listed((name,), letters, 0, width, bounds[:-1], bounds[1:])


def _listed(fields: tuple[str, ...], letters: Letters, *columns: Ints | int) -> Words:
    facts, letters = np.column_stack(np.broadcast_arrays(*columns)), letters.copy()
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
    matrix: Floats, rows: Ints, size: int, keep_zeros: bool, threshold: float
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
            if threshold == threshold:
                value = 1.0 if value > threshold else (0.0 if value == value else value)
            word[count], values[0, count] = column, value
            count += np.uint64(value == value if keep_zeros else value != 0)
        starts[rows[index] + 1] = count
    for row in range(size):
        starts[row + 1] = max(starts[row + 1], starts[row])
    return starts, word, values


def _collected(
    cells: Cells, text: Letters, bounds: Ints, counts: Floats, extents: Ints, reading: int = WHOLE,
    layers: int = 1, has_gap_words: bool = False,
) -> Terms:  # fmt: skip
    order = cells.row.argsort(kind="stable") if cells.order is None else cells.order
    roles = _NO_ROLES if reading == WHOLE else tokens.roles()
    starts, word, values, keys, facts, letters = collect(
        cells.size, order, cells.row, cells.field, field_seeds(cells.fields), text, bounds, counts,
        extents, reading, has_gap_words, roles, layers, SALT,
    )  # fmt: skip
    return Terms(starts, word, values, Words(cells.fields, keys, facts, letters))
