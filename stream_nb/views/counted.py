"""What the multinomial and Bernoulli views share: a table of counts over a vocabulary."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from stream_nb.encoding.terms import Terms
from stream_nb.encoding.words import EXTENT, FIELD, START, STOP
from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Flags, Floats, Indexes, Ints, enlarged, with_room
from stream_nb.kernels.compiled import borrowing_kernel
from stream_nb.packing import Saved, pack, pack_each, unpack, unpack_each
from stream_nb.views.base import ROUNDING, Transfer, View
from stream_nb.views.placed import Placed
from stream_nb.views.vocabulary import BYTES_PER_WORD, NOWHERE, Vocabulary
from stream_nb.wording import shown

# A field's vocabulary is its NAMED words that have been learned, plus its WIDTH in positions.
NAMED, WIDTH = range(2)


class Counted[Bound](View[Bound]):
    """Counts each word in each class, in one way for each of `layers`."""

    def __init__(self, layers: tuple[str, ...]) -> None:
        self.layers = layers
        self.vocabulary = Vocabulary()
        self.table = np.zeros((1, len(layers), 0))  # (words, layers, classes), with rows to spare
        self.mentions = np.zeros(1)  # How many learned records hold each word.
        self.sizes = np.zeros((0, 2), np.int64)  # (fields, 2)
        self.totals = np.zeros((0, len(layers), 0))  # (fields, layers, classes)

    def grow(self, classes: int) -> None:
        if classes > self.table.shape[2]:
            self.table = enlarged(self.table[: self.vocabulary.size], 0, 0, classes)
        self._fit_vocabulary()

    def _fit_vocabulary(self) -> None:
        words, fields = self.vocabulary.size, len(self.vocabulary.fields)
        self.table = with_room(self.table, max(words, self.expected_size))
        self.mentions = enlarged(self.mentions, len(self.table))
        if self.totals.shape[::2] != (fields, self.table.shape[2]):
            self.sizes = enlarged(self.sizes, fields, 0)
            self.totals = enlarged(self.totals, fields, 0, self.table.shape[2])

    def place(self, terms: Terms, learned: Flags | None) -> Placed:
        """Find each word's row, and give one to those that the `learned` rows bring."""
        vocabulary, words = self.vocabulary, terms.words
        fields = vocabulary.field_numbers(words.fields, add=learned is not None)
        rows, missing = vocabulary.find(words)
        if learned is not None:
            if missing:
                wanted = np.zeros(len(rows), np.bool_)
                _mark_words(terms.starts, terms.word, learned, wanted)
                vocabulary.add(words, fields, wanted, rows, missing)
            if vocabulary.size > len(self.table) or len(vocabulary.fields) > len(self.totals):
                self._fit_vocabulary()
        return Placed(terms, rows, fields)

    def _place_other(self, other: Self, add: bool) -> tuple[Ints, Ints]:
        """Our row for each of its words, and our number for each of its fields."""
        words = other.vocabulary.words
        fields = self.vocabulary.field_numbers(words.fields, add)
        is_live = other.mentions[: other.vocabulary.size] > 0
        rows, missing = self.vocabulary.find(words)
        if add and missing:
            self.vocabulary.add(words, fields, is_live, rows, missing)
        self._fit_vocabulary()
        return np.where(is_live, rows, NOWHERE), fields

    def _add_counts(self, other: Self, rows: Ints, transfer: Transfer) -> None:
        _add_counts(
            self.table, self.mentions, self.sizes, self.vocabulary.facts,
            other.table, other.mentions, rows, transfer.classes, transfer.factors, transfer.removes,
        )  # fmt: skip

    def _add_totals(self, other: Self, fields: Ints, transfer: Transfer) -> None:
        cells = np.ix_(fields, np.arange(self.totals.shape[1]), transfer.classes)
        before = self.totals[cells]
        after = before + other.totals * transfer.factors
        self.totals[cells] = np.where(after > ROUNDING * before, after, 0.0)
        if not transfer.removes:
            self.sizes[fields, WIDTH] = np.maximum(self.sizes[fields, WIDTH], other.sizes[:, WIDTH])

    def check_removal(self, other: Self, transfer: Transfer) -> None:
        rows, _ = self._place_other(other, add=False)
        ours, theirs = self.table[rows][:, :, transfer.classes], other.table[: len(rows)]
        overdrawn = (theirs > ours * (1 + ROUNDING)).any(axis=(1, 2))
        overdrawn |= other.mentions[: len(rows)] > self.mentions[rows]
        if overdrawn.any():
            name = other.vocabulary.words.name(int(overdrawn.argmax()))
            raise InputError(f"cannot unlearn {shown(name)}: its count would be negative")

    def rescale(self, factors: Floats) -> None:
        self.table[: self.vocabulary.size] *= factors
        self.totals *= factors

    def telling(self, inflation: Floats, top: int) -> Iterator[tuple[int, str, float]]:
        """Ranks words by their part in the divergence between a class and all the others."""
        words = self.vocabulary.words
        if not words.fields:
            return
        counts, totals = self.table[: len(words.keys), 0] / inflation, self.totals[:, 0] / inflation
        field, everywhere = words.facts[:, FIELD], counts.sum(axis=1)
        for label, own in enumerate(counts.T):
            rate = own / np.maximum(totals[field, label], 1e-300)
            others_total = totals.sum(axis=1)[field] - totals[field, label]
            others_rate = (np.maximum(everywhere - own, 0) + 1) / (np.maximum(others_total, 0) + 2)
            ratio = np.maximum(rate / others_rate, 1)
            strength = rate * np.log(ratio) * (1 - 1 / ratio)
            for row in np.argsort(-strength, kind="stable")[:top]:
                if strength[row] > 0:
                    yield label, words.name(int(row)), float(strength[row])

    @property
    def nbytes(self) -> int:
        return self.evictable_bytes(self.table.shape[2])

    def evictable_bytes(self, classes: int) -> int:
        return self.vocabulary.nbytes + self.vocabulary.size * self._row_bytes(classes)

    def _row_bytes(self, classes: int) -> int:
        return 8 + 8 * int(self.table.shape[1]) * classes

    def usefulness(self, classes: int) -> tuple[Floats, Ints]:
        """How often each word is met, and the bytes that it takes."""
        facts = self.vocabulary.facts[1:]
        letters = 4 * (facts[:, STOP] - facts[:, START])
        return self.mentions[1 : len(facts) + 1], letters + BYTES_PER_WORD + self._row_bytes(
            classes
        )

    def keep(self, kept: Flags) -> None:
        """Evict the other words, as if they had never been in any record."""
        kept = np.append(True, kept)
        self.table, self.mentions = self.table[: len(kept)][kept], self.mentions[: len(kept)][kept]
        self.vocabulary.keep(kept)
        self._recount()

    def _recount(self) -> None:
        """Work out again whatever follows from the table."""
        facts = self.vocabulary.facts
        is_named = (self.mentions[: len(facts)] > 0) & (facts[:, EXTENT] == 0)
        self.sizes[:, NAMED] = np.bincount(facts[is_named, FIELD], minlength=len(self.sizes))

    def vacated(self, taken: Self) -> set[str]:
        words, in_use = taken.vocabulary.words, self._fields_in_use()
        vacated = {name for name in words.fields if not in_use[self.vocabulary.fields[name]]}
        if "" in words.fields:  # Fields that are lone counts are the words of that one.
            rows, _ = self.vocabulary.find(words)
            is_lone = words.facts[:, FIELD] == words.fields.index("")
            gone = np.flatnonzero(is_lone & (self.mentions[rows] == 0))
            vacated.update(words.name(word) for word in gone.tolist() if word != NOWHERE)
        return vacated

    def _fields_in_use(self) -> Flags:
        return self.totals.any(axis=(1, 2)) | (self.sizes[:, NAMED] > 0)

    def mend(self) -> None:
        self.vocabulary.mend()
        self._fit_vocabulary()

    def dump(self) -> Saved:
        vocabulary, fields = self.vocabulary, self._fields_in_use()
        kept = self.mentions[: vocabulary.size] > 0
        fields[vocabulary.facts[kept, FIELD]] = kept[NOWHERE] = True
        rows: slice | Ints = slice(vocabulary.size)
        if not (kept.all() and fields.all()):
            vocabulary, rows = vocabulary.part(kept, fields), np.flatnonzero(kept)
        return {
            "vocabulary": vocabulary.dump(),
            "counts": pack_each(self.layers, self.table[rows].swapaxes(0, 1)),
            "mentions": pack(self.mentions[rows]),
            "totals": pack_each(self.layers, self.totals[fields].swapaxes(0, 1)),
            "widths": pack(self.sizes[fields, WIDTH]),
        }

    def restore(self, saved: Saved, classes: int) -> None:
        self.vocabulary.restore(saved["vocabulary"])
        words, fields = self.vocabulary.size, len(self.vocabulary.fields)
        self.table = unpack_each(saved["counts"], self.layers, words, classes, axis=1)
        self.mentions = unpack(saved["mentions"], words)
        self.totals = unpack_each(saved["totals"], self.layers, fields, classes, axis=1)
        self.sizes = np.zeros((fields, 2), np.int64)
        self.sizes[:, WIDTH] = unpack(saved["widths"], fields, most=2**53)
        if self.mentions[NOWHERE] or self.table[NOWHERE].any():
            raise ValueError("a word that does not exist has been counted")


@borrowing_kernel
def _mark_words(starts: Ints, word: Indexes, rows: Flags, found: Flags) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                found[word[entry]] = True


@borrowing_kernel
def _add_counts(
    table: Floats, mentions: Floats, sizes: Ints, facts: Ints, their_table: Floats,
    their_mentions: Floats, rows: Ints, classes: Ints, factors: Floats, removes: bool,
) -> None:  # fmt: skip
    for theirs, row in enumerate(rows):
        if row == NOWHERE:
            continue
        was_known = mentions[row] > 0
        mentions[row] = max(mentions[row] + their_mentions[theirs] * (-1 if removes else 1), 0)
        if facts[row, EXTENT] == 0:
            sizes[facts[row, FIELD], NAMED] += int(mentions[row] > 0) - int(was_known)
        for layer in range(table.shape[1]):
            for c in range(len(classes)):
                before = table[row, layer, classes[c]]
                after = before + their_table[theirs, layer, c] * factors[c]
                table[row, layer, classes[c]] = after if after > ROUNDING * before else 0.0
