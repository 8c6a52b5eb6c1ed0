"""A growing set of words, each with its row in a view's table."""

import copy
from itertools import compress
from typing import Self

import msgspec
import numpy as np

from stream_nb.encoding.terms import keys_of
from stream_nb.encoding.words import (
    EXTENT,
    FIELD,
    SALT,
    START,
    STOP,
    Words,
    field_seeds,
    read,
    slot_of,
    slots_for,
    spell,
)
from stream_nb.kernels.arrays import Flags, Indexes, Ints, Keys, Letters, with_room
from stream_nb.kernels.compiled import borrowing_kernel
from stream_nb.packing import Saved, pack, unpack, unpack_names

NOWHERE = 0  # The row of every word that is not in the vocabulary. Its counts stay zero.
BYTES_PER_WORD = 56  # The key, the facts and four slots.


class Vocabulary:
    """A hash table from a word's key to its row, which also keeps how the word is spelled."""

    def __init__(self) -> None:
        self.fields: dict[str, int] = {}
        self._salt = SALT
        self._last_fields: tuple[tuple[str, ...], Ints] = (), np.empty(0, np.int64)
        self._index(np.zeros(1, np.uint64), np.zeros((1, 4), np.int64), np.empty(0, np.uint32))

    def _index(self, keys: Keys, facts: Ints, letters: Letters) -> None:
        self.size, self._keys, self._facts, self._letters = len(keys), keys, facts, letters
        self._spelled = len(letters)
        self._slots = slots_for(keys, self.size, self.size, self._salt)

    @property
    def words(self) -> Words:
        return Words(
            tuple(self.fields), self._keys[: self.size], self.facts, self._letters[: self._spelled]
        )

    @property
    def facts(self) -> Ints:
        return self._facts[: self.size]

    @property
    def nbytes(self) -> int:
        return BYTES_PER_WORD * self.size + 4 * self._spelled

    def field_numbers(self, names: tuple[str, ...], add: bool) -> Ints:
        """Our number for each field, or -1."""
        known_names, numbers = self._last_fields
        if names != known_names:
            for name in names if add else ():
                self.fields.setdefault(name, len(self.fields))
            numbers = np.array([self.fields.get(name, -1) for name in names], np.int64)
            if self.fields.keys() >= set(names):
                self._last_fields = names, numbers
        return numbers

    def find(self, words: Words) -> tuple[Ints, int]:
        """The row of each word, and how many are NOWHERE."""
        rows = np.empty(len(words.keys), np.int64)
        return rows, _find(self._slots, self._keys, words.keys, self._salt, rows)

    def add(self, words: Words, fields: Ints, wanted: Flags, rows: Ints, missing: int) -> None:
        """Give a row to each `wanted` word that `find` left without."""
        size = self.size + missing
        if size > len(self._keys):
            self._keys, self._facts = with_room(self._keys, size), with_room(self._facts, size)
        self._letters = with_room(self._letters, self._spelled + len(words.letters))
        if 2 * size > len(self._slots):
            self._slots = slots_for(self._keys, self.size, size, self._salt)
        self.size, self._spelled = _insert(
            self._slots, self._keys, self._facts, self._letters, self.size, self._salt,
            words.keys, words.facts, words.letters, fields, wanted, rows,
        )  # fmt: skip

    def keep(self, kept: Flags) -> None:
        """Drop every other word. The rest keep their order."""
        lengths = self.facts[:, STOP] - self.facts[:, START]
        letters = self._letters[: lengths.sum()][kept.repeat(lengths)]
        facts = self.facts[kept]
        facts[:, STOP] = lengths[kept].cumsum()
        facts[:, START] = facts[:, STOP] - lengths[kept]
        self._index(self._keys[: self.size][kept], facts, letters)

    def mend(self) -> None:
        """Forget the words that an interrupted `add` had not finished with."""
        self.keep(np.ones(self.size, np.bool_))

    def part(self, kept: Flags, fields: Flags) -> Self:
        """A copy that has only the `kept` words, and the `fields` that they are in."""
        part = copy.copy(self)
        part.keep(kept)
        part.facts[1:, FIELD] = (fields.cumsum() - 1)[part.facts[1:, FIELD]]
        part.fields = unpack_names(list(compress(self.fields, fields)))
        return part

    def dump(self) -> Saved:
        field, extent, start, stop = self.facts.T
        return {
            "fields": list(self.fields),
            "size": self.size,
            "field": pack(field),
            "extent": pack(extent),
            "length": pack(stop - start),
            "letters": read(self._letters[: stop[-1]]).encode(errors="surrogatepass"),
        }

    def restore(self, saved: Saved) -> None:
        self.fields = unpack_names(saved["fields"])
        size = msgspec.convert(saved["size"], int)
        text = msgspec.convert(saved["letters"], bytes).decode(errors="surrogatepass")
        letters = spell([text])[0].copy()
        lengths = unpack(saved["length"], size, most=len(letters)).astype(np.int64)
        if size < 1 or lengths.sum() != len(letters):
            raise ValueError("the words do not match their letters")
        facts = np.empty((size, 4), np.int64)
        facts[:, FIELD] = unpack(saved["field"], size, most=len(self.fields) - 1)
        facts[:, EXTENT] = unpack(saved["extent"], size, most=2**53)
        facts[:, STOP] = lengths.cumsum()
        facts[:, START] = facts[:, STOP] - lengths
        if facts[NOWHERE].any() or (size > 1 and not self.fields):
            raise ValueError("a word has no field")
        keys = np.zeros(size, np.uint64)
        keys[1:] = keys_of(field_seeds(tuple(self.fields)), facts[1:], letters)
        self._index(keys, facts, letters)
        if np.count_nonzero(self._slots) != size - 1:
            raise ValueError("a word is repeated")


@borrowing_kernel
def _find(slots: Indexes, keys: Keys, their_keys: Keys, salt: np.uint64, rows: Ints) -> int:
    missing = 0
    for word in range(len(rows)):
        rows[word] = slots[slot_of(slots, keys, their_keys[word], salt)]
        missing += rows[word] == NOWHERE
    return missing


@borrowing_kernel
def _insert(
    slots: Indexes, keys: Keys, facts: Ints, letters: Letters, size: int, salt: np.uint64,
    their_keys: Keys, their_facts: Ints, their_letters: Letters, fields: Ints, wanted: Flags,
    rows: Ints,
) -> tuple[int, int]:  # fmt: skip
    for word in range(len(rows)):
        if rows[word] != NOWHERE or not wanted[word]:
            continue
        slot = slot_of(slots, keys, their_keys[word], salt)
        if slots[slot] == NOWHERE:
            at = facts[size, START] = facts[size - 1, STOP]
            for source in range(their_facts[word, START], their_facts[word, STOP]):
                letters[at] = their_letters[source]
                at += 1
            facts[size, STOP], facts[size, EXTENT] = at, their_facts[word, EXTENT]
            facts[size, FIELD] = fields[their_facts[word, FIELD]]
            slots[slot], keys[size] = size, their_keys[word]
            size += 1
        rows[word] = slots[slot]
    return size, facts[size - 1, STOP]
