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

from stream_nb.arrays import Ints, Letters
from stream_nb.compiled import kernel

_GAP, _LETTER, _MARK, _JOINER, _UNSPACED, _SYMBOL = range(6)
_SPACE, _ASCII = 32, 128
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
def _roles() -> NDArray[np.uint8]:
    by_category = {"L": _LETTER, "N": _LETTER, "M": _MARK, "S": _SYMBOL, "P": _SYMBOL}
    categories = map(unicodedata.category, map(chr, range(0x20000)))
    roles = np.array([by_category.get(category[0], _GAP) for category in categories], np.uint8)
    for first, last in _UNSPACED_BLOCKS:
        block = roles[first:last]
        block[block == _LETTER] = _UNSPACED
    for characters, role in {"-'_": _JOINER, "\u200c\u200d": _MARK}.items():
        roles[list(map(ord, characters))] = role
    return roles


def spell(strings: Sequence[str]) -> tuple[Letters, Ints]:
    """The strings' code points end to end, and where each string starts and the last one ends."""
    return _letters("".join(strings)), _bounds(strings)


def read(letters: Letters) -> str:
    return letters.tobytes().decode("utf-32-le", "surrogatepass")


def _letters(text: str) -> Letters:
    return np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), np.uint32)


def _bounds(strings: Sequence[str]) -> Ints:
    if len(strings) == 1:
        return np.array((0, len(strings[0])))
    bounds = np.zeros(len(strings) + 1, np.int64)
    np.fromiter(map(len, strings), np.int64, len(strings)).cumsum(out=bounds[1:])
    return bounds


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def tokenise(texts: Sequence[str], pairs: bool) -> tuple[Letters, Ints, Ints]:
    """The tokens' letters, each token's (start, stop) in them, and each text's first token.

    >>> letters, spans, _ = tokenise(["Café e-mail: 机器学习"], pairs=False)
    >>> [read(letters[start:stop]) for start, stop in spans]
    ['café', 'e-mail', ':', '机', '器', '机器', '学', '器学', '习', '学习']
    """
    joined = "".join(texts)
    if joined.isascii():
        joined = joined.lower()
    else:
        texts = list(map(_folded, texts))
        joined = "".join(texts)
    return _tokenise(_letters(joined), _bounds(texts), _roles(), pairs)


@kernel
def _role(roles: NDArray[np.uint8], letter: np.uint32) -> int:
    if letter < len(roles):
        return int(roles[letter])
    return _UNSPACED if letter <= _LAST_IDEOGRAPH else _MARK


@kernel
def _tokenise(
    text: Letters, bounds: Ints, roles: NDArray[np.uint8], pairs: bool
) -> tuple[Letters, Ints, Ints]:
    # Tokens are copied out with one space between them, so a pair is a span like any other.
    letters = np.empty(2 * len(text), np.uint32)
    spans = np.empty((2 * len(text), 2), np.int64)
    firsts = np.zeros(len(bounds), np.int64)
    latest_text_with = np.full(_ASCII, -1)
    written = count = 0
    for index in range(len(bounds) - 1):
        at, end = bounds[index], bounds[index + 1]
        previous_start, previous_role, previous_end = 0, _GAP, -1
        while at < end:
            role = _role(roles, text[at])
            if role in (_GAP, _MARK):
                at += 1
                continue
            if role in (_SYMBOL, _JOINER) and text[at] < _ASCII:
                if latest_text_with[text[at]] == index:
                    at, previous_role = at + 1, role
                    continue
                latest_text_with[text[at]] = index
            neighbours = role == previous_role == _UNSPACED and at == previous_end
            if not neighbours:
                letters[written] = _SPACE
                written += 1
            start = written
            while True:
                letters[written] = text[at]
                written += 1
                at += 1
                following = _role(roles, text[at]) if at < end else _GAP
                if following == _JOINER and at + 1 < end:
                    following = _LETTER if _role(roles, text[at + 1]) == _LETTER else _GAP
                if not (following == _MARK or following == role == _LETTER):
                    break
            spans[count, 0], spans[count, 1] = start, written
            count += 1
            if neighbours or (pairs and role == previous_role == _LETTER):
                spans[count, 0], spans[count, 1] = previous_start, written
                count += 1
            previous_start, previous_role, previous_end = start, role, at
        firsts[index + 1] = count
    return letters[:written], spans[:count], firsts
