"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

from stream_nb.kernels.cache import KernelCache
from stream_nb.kernels.interpreted import interpreted

#: Whether kernels run as plain Python, as `NUMBA_DISABLE_JIT=1` asks.
IS_INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]

#: The dispatcher of each compiled kernel that Python can call.
KERNELS: list[Any] = []


def _compiled[Function: Callable[..., Any]](function: Function, **flags: Any) -> Any:
    return numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, **flags)  # type: ignore[call-overload]


def kernel[Function: Callable[..., Any]](function: Function, **flags: Any) -> Function:
    """Compiled on its first call from Python, and kept on disk for later runs."""
    if IS_INTERPRETED:
        return cast(Function, interpreted(function))
    dispatcher = _compiled(function, **{"nogil": True, "_nrt": True} | flags)
    dispatcher._cache = KernelCache(dispatcher)
    KERNELS.append(dispatcher)
    return cast(Function, dispatcher)


def borrowing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """One that allocates nothing, and so is quicker to call. Other kernels can inline it."""
    return kernel(function, forceinline=True, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of kernels, which Python cannot call and which allocates nothing.

    So it need not count references to its arrays, which would cost more than most parts' work.
    """
    return cast(
        Function, _compiled(function, forceinline=True, no_cpython_wrapper=True, _nrt=False)
    )
