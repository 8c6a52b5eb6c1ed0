"""How a model's methods take turns with other threads, and keep clear of interrupts."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Concatenate, Protocol

from stream_nb.engine.interrupts import uninterrupted


class _Locked(Protocol):
    _lock: threading.RLock


type _Method[M, **Arguments, Result] = Callable[Concatenate[M, Arguments], Result]


def reads[M: _Locked, **A, R](method: _Method[M, A, R]) -> _Method[M, A, R]:
    """For a method that must not see half of another thread's learning."""

    @functools.wraps(method)
    def locked(model: M, /, *arguments: A.args, **named: A.kwargs) -> R:
        with model._lock:
            return method(model, *arguments, **named)

    return locked


def wholly[R](work: Callable[[], R], *locks: Any) -> R:
    """Call `work`, which takes these locks, where no interrupt can cut it short."""
    # A signal's handler or a debugger may have cut in while this thread held a lock.
    return work() if any(lock._is_owned() for lock in locks) else uninterrupted(work)


def changes[M: _Locked, **A, R](method: _Method[M, A, R]) -> _Method[M, A, R]:
    """For a method that must happen wholly or not at all, and one at a time."""
    locked = reads(method)

    @functools.wraps(method)
    def whole(model: M, /, *arguments: A.args, **named: A.kwargs) -> R:
        return wholly(lambda: locked(model, *arguments, **named), model._lock)

    return whole
