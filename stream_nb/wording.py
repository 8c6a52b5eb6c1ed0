"""How users' values and names are quoted in errors, logs and answers."""

import math
import reprlib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_LONGEST_VALUE = 60  # Two values and their advice still make a line that can be read.
_LONGEST_NAME = 200  # Room for a nested field and a URL; a hundred such reasons are a small answer.
_LONGEST_NUMBER_BITS = 256  # About the digits of the longest value. Python refuses to print many.
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji are spelled with them.


def escaped(text: str) -> str:
    r"""Text with line breaks, escape codes and whatever else cannot be seen spelled out.

    Escaping twice changes nothing more.

    >>> print(escaped("naïve\n\x1b[2J"))
    naïve\n\x1b[2J
    """
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(letter: str) -> str:
    is_text = letter.isprintable() or letter in _JOINERS or unicodedata.category(letter) == "Zs"
    return letter if is_text else ascii(letter)[1:-1]


def shortened(name: str, most: int = _LONGEST_NAME) -> str:
    """A name in at most `most` characters. Both ends stay, as a field's word or index comes last.

    >>> shortened("attachment=0123456789", 15)
    'attach...456789'
    """
    if len(name) <= most:
        return name
    kept = (most - 3) // 2
    return f"{name[:kept]}...{name[-kept:]}"


def shown(value: Any) -> str:
    """A value as an error message quotes it: short, and on one line."""
    if isinstance(value, str):
        start = value if len(value) <= _LONGEST_VALUE else value[: _LONGEST_VALUE - 3] + "..."
        return '"' + repr(start)[1:-1] + '"'
    if isinstance(value, int) and value.bit_length() > _LONGEST_NUMBER_BITS:
        return "a huge number"
    return escaped(reprlib.repr(value.item() if getattr(value, "shape", None) == () else value))


def abridged(names: Sequence[str], most: int = 5) -> str:
    """The first few names, each short and on one line, and how many are left out.

    >>> abridged(["a", "b", "c", "d"], 2)
    'a, b and 2 more'
    """
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(escaped(shortened(name)) for name in names[:most]) + more


def ranged(name: str, value: float, edges: Iterable[float]) -> str:
    """The range between `edges` that a field's value is in.

    >>> ranged("age", 33, [18, 30.0, 45.5]), ranged("age", 7, [18])
    ('30 ≤ age < 45.5', 'age < 18')
    """
    finite = [edge for edge in edges if abs(edge) < math.inf]
    low = max((edge for edge in finite if edge <= value), default=None)
    high = min((edge for edge in finite if edge > value), default=None)
    if high is None:
        return name if low is None else f"{name} ≥ {low:.6g}"
    return f"{name} < {high:.6g}" if low is None else f"{low:.6g} ≤ {name} < {high:.6g}"
