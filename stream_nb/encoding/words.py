"""Words: the features of every counted kind, known by a hash of their field and spelling."""

import functools
import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_nb.kernels.arrays import Indexes, Ints, Keys, Letters
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.wording import shortened

# A word with an extent is a position: a column of a vector, or a category's code. Its field has
# at least that many words, and each of them counts whether or not it has been seen.
FIELD, EXTENT, START, STOP = range(4)

# Slots are chosen with a secret, so that no sender can craft words that pile up in one place.
SALT = np.uint64(secrets.randbits(64) | 1)


@dataclass(slots=True)
class Words:
    """A list of words: each one's key, field and spelling."""

    fields: tuple[str, ...]
    keys: Keys  # (words,)
    facts: Ints  # (words, 4): FIELD, EXTENT, and START and STOP in `letters`
    letters: Letters

    def name(self, word: int) -> str:
        """A word as people see it, such as "note=refund". Two long words may get one name."""
        field, _, start, stop = self.facts[word]
        parts = self.fields[field], read(self.letters[start:stop])
        return shortened("=".join(filter(None, parts)))


@functools.lru_cache(maxsize=256)
def field_seeds(fields: tuple[str, ...]) -> Keys:
    """A hash of each field's name, from which the keys of its words start."""
    digests = (hashlib.blake2b(f.encode(errors="replace"), digest_size=8).digest() for f in fields)
    return np.frombuffer(bytearray().join(digests), np.uint64)


def spell(strings: Sequence[str], joined: str = "") -> tuple[Letters, Ints]:
    """The strings' code points end to end, and where each string starts and the last one ends."""
    letters = np.frombuffer(
        (joined or "".join(strings)).encode("utf-32-le", "surrogatepass"), np.uint32
    )
    if len(strings) == 1:
        return letters, np.array((0, len(letters)))
    bounds = np.zeros(len(strings) + 1, np.int64)
    np.fromiter(map(len, strings), np.int64, len(strings)).cumsum(out=bounds[1:])
    return letters, bounds


def spell_numbers(numbers: Ints) -> tuple[Letters, Ints]:
    """The digits of whole numbers below 1e16, in the form that `spell` gives."""
    letters, bounds = _digits(numbers)
    letters.flags.writeable = False  # As `spell` gives them, so that kernels compile once.
    return letters, bounds


def read(letters: Letters) -> str:
    """The string that these code points spell."""
    return letters.tobytes().decode("utf-32-le", "surrogatepass")


@inlined
def mixed(key: np.uint64, letter: np.uint32) -> np.uint64:
    """A hash with one more letter in it: a step of Fibonacci hashing, and a shift to spread it."""
    key = (key ^ np.uint64(letter)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ key >> np.uint64(29)


@inlined
def key_of(seed: np.uint64, letters: Letters, start: int, stop: int) -> np.uint64:
    """A word's 64-bit hash. Among ten million, two share one with a chance of 3 in a million."""
    for at in range(np.uint64(start), np.uint64(stop)):
        seed = mixed(seed, letters[at])
    return seed


@kernel
def slots_for(keys: Keys, size: int, room: int, salt: np.uint64) -> Indexes:
    """A hash table of `keys[1:size]`, which `room` words fill no more than half."""
    length = 16
    while length < 2 * room:
        length *= 2
    slots = np.zeros(length, np.uint32)
    for row in range(1, size):
        slots[slot_of(slots, keys, keys[row], salt)] = row
    return slots


@inlined
def slot_of(slots: Indexes, keys: Keys, key: np.uint64, salt: np.uint64) -> np.uint64:
    """The slot that holds `key`'s word, or the empty one where it belongs. Word 0 means empty."""
    mask = np.uint64(len(slots) - 1)
    slot = (key * salt) >> np.uint64(32) & mask
    while slots[slot] != 0 and keys[slots[slot]] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _digits(numbers: Ints) -> tuple[Letters, Ints]:
    letters, bounds = np.empty(16 * len(numbers), np.uint32), np.zeros(len(numbers) + 1, np.int64)
    for index in range(len(numbers)):
        rest, end, limit = np.uint64(numbers[index]), bounds[index] + 1, np.uint64(10)
        while limit <= rest:
            end, limit = end + 1, limit * np.uint64(10)
        for at in range(end - 1, bounds[index] - 1, -1):
            letters[at] = np.uint64(48) + rest % np.uint64(10)
            rest //= np.uint64(10)
        bounds[index + 1] = end
    return letters[: bounds[-1]], bounds
