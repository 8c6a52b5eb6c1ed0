"""How kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event


def _compiled[Function: Callable[..., Any]](function: Function, **flags: Any) -> Any:
    return numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, **flags)  # type: ignore[call-overload]


def kernel[Function: Callable[..., Any]](function: Function, **flags: Any) -> Function:
    """Compiled on its first call from Python, and kept on disk for later runs."""
    dispatcher = _compiled(function, **{"nogil": True, "_nrt": True} | flags)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # No folder is writable, as in a read-only container.
        _CompileNotice.outlook = "to keep them, set NUMBA_CACHE_DIR to a writable folder"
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


class _CompileNotice(event.Listener):
    """Explains the pause, once, when a kernel is not in the cache."""

    given = False
    outlook = "later runs reuse them"

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("stream_nb."):
            self.given = True
            logging.getLogger(__name__).info("compiling the kernels; %s", self.outlook)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
