"""The kernel that reads a batch's strings, numbers their distinct words and counts each one."""

import numpy as np

from stream_nb.encoding import tokens
from stream_nb.encoding.words import EXTENT, FIELD, START, STOP, key_of, slot_of, slots_for
from stream_nb.kernels.arrays import Floats, Indexes, Ints, Keys, Letters
from stream_nb.kernels.compiled import inlined, kernel

RAW, DAMPED = range(2)  # The layers of values.
WHOLE, TOKENS, TOKENS_AND_PAIRS, PAIRS_ALONE, PIECES_ALONE = range(5)  # How a string is read.

_WORDS, _ENTRIES = range(2)
_DAMPED_COUNTS = np.log2(1.0 + np.arange(64))


@kernel
def collect(
    size: int, order: Ints, row: Ints, field: Ints, seeds: Keys, text: Letters, bounds: Ints,
    counts: Floats, extents: Ints, reading: int, has_gap_words: bool, roles: tokens.Roles,
    layers: int, salt: np.uint64,
) -> tuple[Ints, Indexes, Floats, Keys, Ints, Letters]:  # fmt: skip
    """String n is `text[bounds[n]:bounds[n + 1]]`, and `order` sorts the strings by row.

    Returns the parts of `Terms` and of its `Words`. An empty string is no word.
    """
    longest = 1
    for n in range(len(order)):
        longest = max(longest, bounds[n + 1] - bounds[n])
    most = len(order) if reading == WHOLE else 2 * len(text)
    # These have room for the worst case. Pages that are never written cost nothing.
    word, values = np.empty(most, np.uint32), np.empty((layers, most))
    letters = np.empty((1 if reading == WHOLE else 8) * len(text), np.uint32)
    starts, made = np.zeros(size + 1, np.int64), np.zeros(2, np.int64)
    keys, facts = np.zeros(1, np.uint64), np.zeros((1, 4), np.int64)  # Word 0 marks an empty slot.

    spelled, spans = np.empty(2 * longest + 1, np.uint32), np.empty((2 * longest, 2), np.int64)
    piece_keys, symbols_met = np.empty(2 * longest, np.uint64), np.zeros(tokens.ASCII, np.int64)
    done, needed = 0, min(len(order) if reading == WHOLE else len(text) // 16, 2048)
    while done < len(order):
        slots = slots_for(keys, made[_WORDS] + 1, 2 * needed, salt)
        keys, facts = _moved(keys, facts, made[_WORDS] + 1, len(slots) // 2 + 1)
        latest_entry = np.zeros(len(keys), np.int64)
        latest_entry.fill(-1)
        done, needed = _collect_until_full(
            done, order, row, field, seeds, text, bounds, counts, extents, reading, has_gap_words,
            roles, salt, symbols_met, spelled, spans, piece_keys, slots, starts, word, values, keys,
            facts, letters, latest_entry, made,
        )  # fmt: skip
    for index in range(size):
        starts[index + 1] = max(starts[index + 1], starts[index])
    last = made[_WORDS]
    return (
        starts,
        word,
        values,
        keys[1 : last + 1],
        facts[1 : last + 1],
        letters[: facts[last, STOP]],
    )


@kernel
def _moved(keys: Keys, facts: Ints, size: int, room: int) -> tuple[Keys, Ints]:
    more_keys, more_facts = np.empty(room, np.uint64), np.empty((room, 4), np.int64)
    for word in range(size):
        more_keys[word] = keys[word]
        for fact in range(4):
            more_facts[word, fact] = facts[word, fact]
    return more_keys, more_facts


@inlined
def _collect_until_full(
    done: int, order: Ints, row: Ints, field: Ints, seeds: Keys, text: Letters, bounds: Ints,
    counts: Floats, extents: Ints, reading: int, has_gap_words: bool, roles: tokens.Roles,
    salt: np.uint64, symbols_met: Ints, spelled: Letters, spans: Ints, piece_keys: Keys,
    slots: Indexes, starts: Ints, word: Indexes, values: Floats, keys: Keys, facts: Ints,
    letters: Letters, latest_entry: Ints, made: Ints,
) -> tuple[int, int]:  # fmt: skip
    """Returns how many strings are done and, if it stopped early, the words that need slots."""
    words, entries = made[_WORDS], made[_ENTRIES]
    for position in range(done, len(order)):
        n = order[position]
        start, stop, seed = bounds[n], bounds[n + 1], seeds[field[n]]
        if reading == WHOLE:
            pieces = int(start < stop)
            for at in range(start, stop):
                spelled[at - start] = text[at]
            spans[0, 0], spans[0, 1], piece_keys[0] = (
                0,
                stop - start,
                key_of(seed, text, start, stop),
            )
        else:
            start, stop = tokens.meant(text, start, stop, has_gap_words)
            pieces = tokens.split(
                text, start, stop, seed, roles, reading in (TOKENS_AND_PAIRS, PAIRS_ALONE),
                symbols_met, spelled, spans, piece_keys,
            )  # fmt: skip
            if reading == PAIRS_ALONE:
                pieces = tokens.keep_pairs(pieces, spelled, spans, piece_keys)
            elif reading == PIECES_ALONE:
                pieces = tokens.cut_pieces(pieces, seed, spelled, spans, piece_keys)
        if 2 * (words + pieces) > len(slots):
            for letter in range(tokens.ASCII):
                symbols_met[letter] = 0
            return position, words + pieces
        first_entry, count = entries, counts[n] if len(counts) else 1.0
        for piece in range(pieces):
            slot = slot_of(slots, keys, piece_keys[piece], salt)
            if slots[slot] == 0:
                words += 1
                slots[slot], keys[words] = words, piece_keys[piece]
                facts[words, FIELD], facts[words, EXTENT] = (
                    field[n],
                    extents[n] if len(extents) else 0,
                )
                end = facts[words, START] = facts[words - 1, STOP]
                for at in range(spans[piece, 0], spans[piece, 1]):
                    letters[end] = spelled[at]
                    end += 1
                facts[words, STOP] = end
            found = np.uint64(slots[slot])
            # A repeat is unpredictable, so it is arithmetic and not a branch.
            is_first = latest_entry[found] < first_entry
            entry = np.uint64(entries if is_first else latest_entry[found])
            word[np.uint64(entries)], values[RAW, np.uint64(entries)] = found - np.uint64(1), 0.0
            values[RAW, entry] += count
            latest_entry[found], entries = entry, entries + is_first
        if len(values) > DAMPED:
            _damp(values, first_entry, entries)
        starts[row[n] + 1], made[_WORDS], made[_ENTRIES] = entries, words, entries
    return len(order), 0


@inlined
def _damp(values: Floats, start: int, stop: int) -> None:
    """Logarithmic counts, scaled to unit length (Rennie et al., 2003, sections 4.1 and 4.3)."""
    squares = 0.0
    for entry in range(np.uint64(start), np.uint64(stop)):
        count = values[RAW, entry]
        is_listed = count < len(_DAMPED_COUNTS)
        values[DAMPED, entry] = _DAMPED_COUNTS[int(count)] if is_listed else np.log2(1.0 + count)
        squares += values[DAMPED, entry] ** 2
    scale = 1.0 / np.sqrt(squares)
    for entry in range(np.uint64(start), np.uint64(stop)):
        values[DAMPED, entry] *= scale
