"""A timestamp as the hour and the weekday that it falls in."""

from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from stream_nb.records.values import to_seconds

_HOURS = tuple(f"{hour:02}:00" for hour in range(24))
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def hour_and_weekday(value: Any) -> tuple[str, str] | None:
    """By the clock that it is written in, or by UTC for a count. None if it is not a time.

    >>> hour_and_weekday("2026-02-02T23:30:00-05:00"), hour_and_weekday(1_770_000_000_000)
    (('23:00', 'Monday'), ('02:00', 'Monday'))
    """
    try:
        if isinstance(value, date | np.datetime64) or (isinstance(value, str) and "-" in value[1:]):
            moment = datetime.fromisoformat(str(value).strip())
        else:
            moment = datetime.fromtimestamp(to_seconds(value), UTC)
    except ValueError, OverflowError, OSError:
        return None
    return _HOURS[moment.hour], _WEEKDAYS[moment.weekday()]
