"""Event time as the model believes it, so that one wrong timestamp cannot erase or freeze it."""

import numpy as np

from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.kernels.compiled import kernel
from stream_nb.packing import Saved, pack_each, unpack_each

_NOW, _DOUBTS, _CLAIMED = range(3)
_STATE = ("now", "doubts", "claimed")

# A time this many half-lives ahead is believed once that many records in a row agree.
_FAR_AHEAD, _WITNESSES = 2, 3


class Clock:
    """Moves only forward. A record that is late, or has no time, counts as arriving now."""

    def __init__(self, half_life: float) -> None:
        self._half_life = half_life
        self._state = np.zeros(3)

    def believed(self, times: Floats, labels: Ints, present: float) -> Floats:
        """The clock at each labelled record. Times well after the `present` are never believed."""
        return _believed(times, labels, self._state, _FAR_AHEAD * self._half_life, present + 86_400)

    def catch_up(self, now: float) -> None:
        self._state[_NOW] = max(self._state[_NOW], now)

    def dump(self) -> Saved:
        return pack_each(_STATE, self._state[:, None])

    def restore(self, saved: Saved) -> None:
        self._state = unpack_each(saved, _STATE, 1).ravel()


@kernel
def _believed(times: Floats, labels: Ints, state: Floats, far: float, latest: float) -> Floats:
    believed = np.empty(len(times))
    for i, time in enumerate(times):
        if labels[i] >= 0 and time <= latest:
            if time <= state[_NOW] + far or state[_NOW] == 0:
                state[_NOW], state[_DOUBTS] = max(state[_NOW], time), 0
            else:
                state[_CLAIMED] = min(state[_CLAIMED], time) if state[_DOUBTS] else time
                state[_DOUBTS] += 1
                if state[_DOUBTS] >= _WITNESSES:
                    state[_NOW], state[_DOUBTS] = state[_CLAIMED], 0
        believed[i] = state[_NOW]
    return believed
