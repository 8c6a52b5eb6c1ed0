"""The one rule for values: what is a gap, a number or a label, and when two are the same.

Every route reads its values here, so a record means the same as a dict, a row of a file or a
message. A value that is not what it is asked to be raises ValueError.
"""

import math
import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from stream_nb.limits import MAX_LABEL_LENGTH
from stream_nb.wording import shown

Label = bool | int | float | str

#: What R, spreadsheets, databases and survey files write for no value, in any letter case. Each
#: is a value like any other in a field declared a category, and as a class that is declared.
GAP_WORDS = ("?", "na", "n/a", "#n/a", "nan", "null", r"\n")

TRUTHS = {"true": True, "false": False}

_LONGEST_GAP_WORD = max(map(len, GAP_WORDS))
_FLAGS = dict.fromkeys(("yes", "y", "t", "on"), 1.0) | dict.fromkeys(("no", "n", "f", "off"), 0.0)
# Python's own `float` also takes "1_000" and "infinity", which no other reader does.
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
# As a whole number is written once a gap in its column has made it a float.
_WHOLE_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def plain(value: Any) -> Any:
    """A member of an enum, a numpy scalar or a subclass of `str` as the value that it holds."""
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, np.number | np.bool_):
        return value.item()
    return str.__str__(value) if isinstance(value, str) else value


def is_number(value: Any) -> bool:
    """Whether a value is a number by its type. A boolean is 0 or 1."""
    return isinstance(value, Real | Decimal | np.bool_)


def is_list(value: Any) -> bool:
    """Whether a value is a collection of values that have no names."""
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def is_blank(value: Any) -> bool:
    """Whether a value is None, NaN, or empty. It is then a gap in a field of any kind."""
    if isinstance(value, str):
        return not value.strip()
    if is_list(value) or isinstance(value, dict):
        return len(value) == 0
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def is_gap_word(value: Any) -> bool:
    """Whether a value is one of `GAP_WORDS`.

    >>> [is_gap_word(value) for value in ("NA", " Null ", "none")]
    [True, True, False]
    """
    return isinstance(value, str) and value.strip()[: _LONGEST_GAP_WORD + 1].lower() in GAP_WORDS


def is_gap(value: Any) -> bool:
    """Whether a value is blank, or a word for no value."""
    return is_blank(value) or is_gap_word(value)


def to_number(value: Any) -> float:
    """A measurement or a count, or NaN for a gap.

    >>> [to_number(value) for value in (" 1e3", True, "False", "?")]
    [1000.0, 1.0, 0.0, nan]
    """
    value = plain(value)
    if is_gap(value):
        return math.nan
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str):
        text = value.strip()
        value = text if _NUMBER.fullmatch(text) else TRUTHS.get(text.lower())
    elif not is_number(value):
        value = None
    if value is None:
        raise ValueError
    try:
        return float(value)
    except OverflowError:
        return math.inf


def to_flag(value: Any) -> float:
    """As `to_number`, which also reads words such as "yes" and "off"."""
    if isinstance(value, str) and (word := value.strip().lower()) in _FLAGS:
        return _FLAGS[word]
    return to_number(value)


def to_word(value: Any) -> str:
    """A value as text, so that 3 and 3.0 are one. Text stays as it is, and a blank is empty."""
    if type(value) is str:
        return value
    value = plain(value)
    if isinstance(value, str):
        return value
    if is_blank(value):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    if not is_number(value):
        raise ValueError
    return str(int(value)) if abs(value) < math.inf and value == int(value) else str(float(value))


def to_category(value: Any) -> str:
    """The spelling shared by all ways to write a category. A blank is the empty string.

    >>> {to_category(value) for value in (3, 3.0, "3", "3.0 ")}, to_category("TRUE")
    ({'3'}, 'true')
    """
    text = unicodedata.normalize("NFC", to_word(value).strip())
    if whole := _WHOLE_DECIMAL.fullmatch(text):
        return whole[1]
    return lower if (lower := text.lower()) in TRUTHS else text


def label_key(label: Any) -> str | None:
    """The spelling shared by all ways to write a label. None if the label is blank.

    >>> {label_key(label) for label in (1, 1.0, "1", "1.0", True, "TRUE")}
    {'1'}
    """
    label = plain(label)
    if isinstance(label, str):
        if len(label) > MAX_LABEL_LENGTH or not label.isprintable():
            raise ValueError(
                f"a label is at most {MAX_LABEL_LENGTH} printable characters, not {shown(label)}"
            )
        if (truth := TRUTHS.get(label.lower())) is not None:
            return str(int(truth))
        return whole[1] if (whole := _WHOLE_DECIMAL.fullmatch(label)) else label or None
    if label is None or (isinstance(label, float) and label != label):
        return None
    if not isinstance(label, int | float) or not abs(label) < 2**63:
        raise ValueError(f"a label is text, a 64-bit number or a boolean, not {shown(label)}")
    return str(int(label)) if label == int(label) else repr(float(label))


def label_text(label: Label) -> str:
    """A label as JSON spells it, without quotes."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def to_seconds(value: Any) -> float:
    """Seconds since 1970, from a date, ISO 8601 text, or a count of s, ms, µs or ns."""
    if isinstance(value, date) or (isinstance(value, str) and "-" in value[1:]):
        moment = datetime.fromisoformat(str(value).strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    count = to_number(value)
    if abs(count) >= 1e20:
        raise ValueError
    while abs(count) >= 1e11:  # As seconds, that would be past the year 5000.
        count /= 1000
    return count
