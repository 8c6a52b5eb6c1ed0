"""Runs a kernel as plain Python, under `NUMBA_DISABLE_JIT=1`, with compiled code's arithmetic."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

_IN_KERNEL = ContextVar("in_kernel", default=False)


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, in which integers wrap around and floats reach inf or NaN without a warning.

    As from a compiled kernel, Python gets plain numbers back, and another kernel numpy's.
    """

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        # Python's own floats raise an error when divided by zero.
        arguments = tuple(np.float64(own) if type(own) is float else own for own in arguments)
        if _IN_KERNEL.get():
            return function(*arguments, **named)
        with _IN_KERNEL.set(True), np.errstate(all="ignore"):
            return _plain(function(*arguments, **named))

    return call


def _plain(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_plain, result))
    return result.item() if isinstance(result, np.generic) else result
