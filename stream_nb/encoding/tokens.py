"""Text to tokens, for any script.

A token is a word (with its marks, and any hyphen or apostrophe inside it) or a symbol. Scripts
that are written without spaces give each character and each pair of neighbours. An ASCII
symbol counts once in a text, or ruled lines and quoting would drown the words.
"""

import functools
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_nb.encoding.words import key_of, mixed, spell
from stream_nb.kernels.arrays import Ints, Keys, Letters
from stream_nb.kernels.compiled import inlined
from stream_nb.records.values import GAP_WORDS

Roles = NDArray[np.uint8]

ASCII = 128
_GAP, _LETTER, _MARK, _JOINER, _UNSPACED, _SYMBOL = range(6)
_SPACE, _CAPITAL_A, _ZERO, _POINT, _MINUS = b" A0.-"
_GAP_WORDS = tuple(int.from_bytes(word.encode()) for word in GAP_WORDS)
_LONGEST_GAP_WORD = max(map(len, GAP_WORDS))
_PIECE = 4  # Letters: about a stem or an ending, and few enough to miss a typing error.
_LAST_IDEOGRAPH = 0x3FFFF
_UNSPACED_BLOCKS = (
    (0x0E00, 0x0F00),  # Thai, Lao
    (0x1000, 0x10A0),  # Myanmar
    (0x1780, 0x1800),  # Khmer
    (0x3005, 0x3130),  # Kana, Bopomofo
    (0x31F0, 0xA4D0),  # Han, Yi
    (0xF900, 0xFB00),  # Han
)


@functools.cache
def roles() -> Roles:
    """The part that each code point plays in a token."""
    by_category = {"L": _LETTER, "N": _LETTER, "M": _MARK, "S": _SYMBOL, "P": _SYMBOL}
    categories = map(unicodedata.category, map(chr, range(0x20000)))
    found = np.array([by_category.get(category[0], _GAP) for category in categories], np.uint8)
    for first, last in _UNSPACED_BLOCKS:
        block = found[first:last]
        block[block == _LETTER] = _UNSPACED
    for characters, role in {"-'_": _JOINER, "\u200c\u200d": _MARK}.items():
        found[list(map(ord, characters))] = role
    return found


def spell_folded(texts: Sequence[str]) -> tuple[Letters, Ints]:
    """As `spell`, in one form and case, but for ASCII capitals, which `split` lowers."""
    joined = "".join(texts)
    if joined.isascii():
        return spell(texts, joined)
    return spell([text if text.isascii() else _folded(text) for text in texts])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


@inlined
def _role(roles: Roles, letter: np.uint32) -> int:
    if letter < len(roles):
        return int(roles[letter])
    return _UNSPACED if letter <= _LAST_IDEOGRAPH else _MARK


@inlined
def meant(text: Letters, start: int, end: int, has_gap_words: bool) -> tuple[int, int]:
    """The part of a text to split: none of a word for no value, and only the 3 of "3.0"."""
    while start < end and text[start] <= _SPACE:
        start += 1
    while start < end and text[end - 1] <= _SPACE:
        end -= 1
    if has_gap_words and end - start <= _LONGEST_GAP_WORD:
        packed = 0
        for at in range(start, end):
            letter = min(int(text[at]), 0xFF)
            packed = packed << 8 | letter | 32 * (_CAPITAL_A <= letter < _CAPITAL_A + 26)
        if packed in _GAP_WORDS:
            return start, start
    point = end - 1
    while point > start and text[point] == _ZERO:
        point -= 1
    if not start < point < end - 1 or text[point] != _POINT:
        return start, end
    for at in range(start + int(text[start] == _MINUS), point):
        if not _ZERO <= text[at] < _ZERO + 10:
            return start, end
    return start, point


@inlined
def split(
    text: Letters, at: int, end: int, seed: np.uint64, roles: Roles, pairs: bool,
    symbols_met: Ints, letters: Letters, spans: Ints, keys: Keys,
) -> int:  # fmt: skip
    """Writes each token's letters, its (start, stop) in them and its key, and returns how many.

    Tokens are copied out with one space between them, so a pair is a span like any other.
    """
    written = count = previous_start = 0
    previous_role, previous_end = _GAP, -1
    while at < end:
        letter = text[np.uint64(at)]
        role = _role(roles, letter)
        if role in (_GAP, _MARK):
            at += 1
            continue
        if role != _LETTER and letter < ASCII:
            if symbols_met[letter] == end:
                at, previous_role = at + 1, role
                continue
            symbols_met[letter] = end
        neighbours = role == previous_role == _UNSPACED and at == previous_end
        if not neighbours:
            letters[written] = _SPACE
            written += 1
        start, key = written, seed
        while True:
            letter |= np.uint32(32 * (np.uint32(letter - _CAPITAL_A) < 26))
            letters[np.uint64(written)], key = letter, mixed(key, letter)
            written, at = written + 1, at + 1
            letter = text[np.uint64(at)] if at < end else np.uint32(_SPACE)
            following = _role(roles, letter)
            if following == _JOINER and at + 1 < end and _role(roles, text[at + 1]) == _LETTER:
                following = _LETTER
            if not (following == role == _LETTER or following == _MARK):
                break
        spans[count, 0], spans[count, 1], keys[count] = start, written, key
        count += 1
        if neighbours or (pairs and role == previous_role == _LETTER):
            spans[count, 0], spans[count, 1] = previous_start, written
            keys[count] = key_of(seed, letters, previous_start, written)
            count += 1
        previous_start, previous_role, previous_end = start, role, at
    return count


@inlined
def keep_pairs(count: int, letters: Letters, spans: Ints, keys: Keys) -> int:
    """Of what `split` wrote, keeps only the pairs of words. Returns how many."""
    kept = last_start = 0
    for at in range(count):
        start, is_pair = spans[at, 0], spans[at, 0] < last_start
        if is_pair and letters[last_start - 1] == _SPACE:
            spans[kept, 0], spans[kept, 1], keys[kept] = start, spans[at, 1], keys[at]
            kept += 1
        last_start = last_start if is_pair else start
    return kept


@inlined
def cut_pieces(count: int, seed: np.uint64, letters: Letters, spans: Ints, keys: Keys) -> int:
    """Replaces what `split` wrote with each run of a few of its letters. Returns how many."""
    if not count:
        return 0
    end = spans[count - 1, 1]
    letters[end] = _SPACE
    pieces = max(end + 2 - _PIECE, 0)
    for at in range(pieces):
        spans[at, 0], spans[at, 1], keys[at] = (
            at,
            at + _PIECE,
            key_of(seed, letters, at, at + _PIECE),
        )
    return pieces
