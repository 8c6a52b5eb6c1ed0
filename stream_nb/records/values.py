"""One raw value as a number, a flag, a word or a time. A misfit raises ValueError."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

# Whichever comes first, these must not make text of a number. "NA" is also a country and a region.
NO_VALUE = ("n/a", "#n/a", "nan", "null")

_FLAGS = dict.fromkeys(("true", "yes", "y", "t", "on"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "f", "off"), 0.0
)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def is_gap(value: Any) -> bool:
    """Whether a value says nothing, not even what kind its field is."""
    if isinstance(value, str):
        return not value.strip()
    if is_list(value) or isinstance(value, dict):
        return len(value) == 0
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def means_no_value(value: Any) -> bool:
    """A gap, or a word for one. Only to a category is such a word a value like any other."""
    return is_gap(value) or (isinstance(value, str) and value[:5].lower() in NO_VALUE)


def to_number(value: Any) -> float:
    if means_no_value(value):
        return math.nan
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not (is_number(value) or isinstance(value, str)):
        raise ValueError
    try:
        return float(value)
    except OverflowError:
        return math.inf


def to_flag(value: Any) -> float:
    if isinstance(value, str) and (word := value.strip().lower()) in _FLAGS:
        return _FLAGS[word]
    return to_number(value)


def to_word(value: Any) -> str:
    """The spelling of a category, so that 3, 3.0 and "3" are one. A gap is the empty string."""
    if isinstance(value, str):
        return value
    if is_gap(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    if not is_number(value):
        raise ValueError
    return str(int(value)) if abs(value) < math.inf and value == int(value) else str(float(value))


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
