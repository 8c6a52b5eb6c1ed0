"""Numbers as spreadsheets write them: either decimal mark, grouped thousands, money, percent."""

import re
import unicodedata
from collections.abc import Iterable

# 1,234 is a thousand and more in London, and little over one in Berlin.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_IN_THE_RED = re.compile(r"^\((.+)\)$|^(.+)-$")  # As accountants write a negative number.
_MONEY = re.compile(r"^([+-]?)[$€£¥₹] ?| ?[$€£¥₹]$")


def _pattern(mark: str) -> re.Pattern[str]:
    group = "[, '\u2019]" if mark == "." else "[. '\u2019]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    return re.compile(rf"([+-]?)(?=[{mark}]?\d)({whole})(?:[{mark}](\d*))?([eE][+-]?\d+)?")


_WRITTEN_WITH = {mark: _pattern(mark) for mark in ".,"}


def _bare(cell: str) -> str:
    plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    plain = _IN_THE_RED.sub(r"-\1\2", plain)
    return _MONEY.sub(r"\1", plain).removesuffix("%").rstrip()


def is_ambiguous(cell: str) -> bool:
    """Whether a cell cannot be read until the decimal mark is known."""
    return _EITHER_WAY.fullmatch(_bare(cell)) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these cells prove, or None if none of them proves either.

    >>> decimal_mark(["7", "1.200", "0,5"]), decimal_mark(["7", "1.200"])
    (',', None)
    """
    marked = [_bare(cell) for cell in cells if "." in cell or "," in cell]
    telling = [cell for cell in marked if not _EITHER_WAY.fullmatch(cell)]
    points, commas = (sum(map(bool, map(_WRITTEN_WITH[mark].fullmatch, telling))) for mark in ".,")
    return "," if commas > points else "." if points else None


def to_number(cell: str, mark: str) -> float | None:
    """A cell's value, or None if it is not a number with this decimal mark.

    >>> [to_number(cell, ",") for cell in ("1.234,5 €", "12,5%", "(7)", "1.5")]
    [1234.5, 0.125, -7.0, None]
    """
    pattern = _WRITTEN_WITH[mark]
    if not (found := pattern.fullmatch(cell) or pattern.fullmatch(_bare(cell))):
        return None
    sign, whole, fraction, exponent = found.groups("")
    digits = whole if whole.isdecimal() else "".join(filter(str.isdecimal, whole))
    value = float(f"{sign}{digits}.{fraction}{exponent}")
    return value / 100 if cell.endswith("%") else value
