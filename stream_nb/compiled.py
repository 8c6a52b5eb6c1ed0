"""How kernels are compiled, and the logarithm that they share."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., Any])

LOG_2 = float(np.log(2.0))


def _compiler(fastmath: bool | set[str]) -> Callable[[_Function], _Function]:
    def compile_lazily(function: _Function) -> _Function:
        dispatcher = numba.njit(error_model="numpy", fastmath=fastmath)(function)
        try:
            dispatcher.enable_caching()
        except RuntimeError:  # No folder is writable, as in a read-only container.
            logging.getLogger(__name__).debug("cannot cache %s", function.__name__)
        return cast(_Function, dispatcher)

    return compile_lazily


kernel = _compiler(fastmath=False)

# A sum is vectorised only if it may be reordered. NaN and infinity keep their meaning.
summing_kernel = _compiler(fastmath={"reassoc", "contract", "nsz"})


@kernel
def bits_of(x: float) -> int:
    return np.float64(x).view(np.int64)  # type: ignore[return-value]


@kernel
def float_of(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@summing_kernel
def fast_log(x: float) -> float:
    """The logarithm of a positive, normal number, to 1e-13.

    The C library's is a call, which stops a loop from being vectorised. This is the series
    log m = 2 atanh((m - 1) / (m + 1)), with the mantissa m taken between 1/√2 and √2.
    """
    bits = bits_of(x)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = float_of(bits - (exponent << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    tail = 2 / 9 + z * (2 / 11 + z * (2 / 13 + z * (2 / 15)))
    return s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * tail)))) + exponent * LOG_2


class _CompileNotice(event.Listener):
    """Explains the pause, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("stream_nb."):
            self.given = True
            logging.getLogger(__name__).info("compiling the kernels; later runs reuse them")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())  # type: ignore[no-untyped-call]
