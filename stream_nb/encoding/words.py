"""Words: the features of every counted kind, known by a hash of their field and spelling."""

import functools
import hashlib
import secrets
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_nb.arrays import Ints, Keys, Letters
from stream_nb.compiled import kernel
from stream_nb.encoding.tokens import read

# A word with an extent is a position: a column of a vector, or a category's code. Its field has
# at least that many words, and each of them counts whether or not it has been seen.
FIELD, EXTENT, START, STOP = range(4)

Slots = NDArray[np.int32]

# Slots are chosen with a secret, so that no sender can craft words that pile up in one place.
SALT = np.uint64(secrets.randbits(64) | 1)


@dataclass(slots=True)
class Words:
    fields: tuple[str, ...]
    keys: Keys  # (words,)
    facts: Ints  # (words, 4): FIELD, EXTENT, and START and STOP in `letters`
    letters: Letters

    def name(self, word: int) -> str:
        """A word as people see it, such as "note=refund"."""
        field, _, start, stop = self.facts[word]
        return "=".join(filter(None, (self.fields[field], read(self.letters[start:stop]))))


@functools.lru_cache(maxsize=256)
def field_seeds(fields: tuple[str, ...]) -> Keys:
    digests = (hashlib.blake2b(f.encode(errors="replace"), digest_size=8).digest() for f in fields)
    return np.frombuffer(bytearray().join(digests), np.uint64)


@kernel
def key_of(seed: np.uint64, letters: Letters, start: int, stop: int) -> np.uint64:
    """A 64-bit hash. Among ten million words, two share one with a chance of 3 in a million."""
    key = seed
    for at in range(start, stop):
        key = (key ^ np.uint64(letters[np.uint64(at)])) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
    return key


@kernel
def new_slots(words: int) -> Slots:
    """An empty hash table that `words` fill no more than half."""
    size = 16
    while size < 2 * words:
        size *= 2
    return np.zeros(size, np.int32)


@kernel
def slot_of(slots: Slots, keys: Keys, key: np.uint64, salt: np.uint64) -> np.uint64:
    """The slot that holds `key`'s word, or the empty one where it belongs. Word 0 means empty."""
    mask = np.uint64(len(slots) - 1)
    slot = (key * salt) >> np.uint64(32) & mask
    while slots[slot] != 0 and keys[np.uint64(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def spell_numbers(numbers: Ints) -> tuple[Letters, Ints]:
    """The digits of whole numbers, and each one's (start, stop) in them."""
    letters = np.empty(16 * len(numbers), np.uint32)
    spans = np.empty((len(numbers), 2), np.int64)
    at = len(letters)
    for index in range(len(numbers)):
        spans[index, 1] = at
        rest = np.uint64(numbers[index])
        while rest or at == spans[index, 1]:
            at -= 1
            letters[at] = 48 + rest % np.uint64(10)
            rest //= np.uint64(10)
        spans[index, 0] = at
    return letters, spans
