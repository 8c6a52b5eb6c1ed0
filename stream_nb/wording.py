"""How users' values and names are quoted in errors and logs."""

import reprlib
from collections.abc import Sequence
from typing import Any


def shown(value: Any) -> str:
    """A value as an error message quotes it: short, and on one line."""
    if isinstance(value, str):
        return '"' + repr(value if len(value) <= 60 else value[:57] + "...")[1:-1] + '"'
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    return reprlib.repr(value.item() if getattr(value, "shape", None) == () else value)


def abridged(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many are left out.

    >>> abridged(["a", "b", "c", "d"], 2)
    'a, b and 2 more'
    """
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
