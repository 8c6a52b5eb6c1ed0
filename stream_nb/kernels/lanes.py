"""Eight floats at once, for kernels.

numba vectorises only long, simple loops, and a record has few classes and often few columns. So
kernels say it outright: `load` gives `Lanes`, which take arithmetic and comparisons like a float.
LLVM maps them to whatever vector instructions the processor has.
"""

import math
from typing import TYPE_CHECKING, Any

from stream_nb.kernels.compiled import IS_INTERPRETED, inlined
from stream_nb.kernels.plain_lanes import LANES as LANES

if TYPE_CHECKING or IS_INTERPRETED:
    from stream_nb.kernels import plain_lanes as _form
else:
    from stream_nb.kernels import vector_lanes as _form

load, store, repeated, where = _form.load, _form.store, _form.repeated, _form.where
anywhere, total, largest = _form.anywhere, _form.total, _form.largest
sqrt, mantissa = _form.sqrt, _form.mantissa

LOG_2 = math.log(2)

Lanes = Any  # These exist only inside kernels.

# Added to an exponent, this leaves the exponent's stored form in the low bits.
_EXPONENT_ZERO = 2.0**52 + 1023


@inlined
def exponent(x: Lanes) -> Lanes:
    return _form.lower_exponent(x) - _EXPONENT_ZERO


@inlined
def at_least(x: Lanes, least: Lanes) -> Lanes:
    return where(x > least, x, least)


@inlined
def log(x: Lanes) -> Lanes:
    """Of positive, normal numbers, to 1e-13, from log(m/√2) = 2 atanh((m-√2) / (m+√2))."""
    m = mantissa(x)
    s = (m - 2**0.5) / (m + 2**0.5)
    z = s * s
    tail = 2 / 9 + z * (2 / 11 + z * (2 / 13 + z * (2 / 15)))
    series = 2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * tail)))
    return s * series + (exponent(x) * LOG_2 + LOG_2 / 2)


@inlined
def exp(x: Lanes) -> Lanes:
    """Of numbers up to 0, to 1e-13: a power of two times Taylor's series. Below -700 it is 0."""
    rounded = at_least(x, -700.0) * (1 / LOG_2) + _EXPONENT_ZERO
    r = at_least(x, -700.0) - (rounded - _EXPONENT_ZERO) * LOG_2
    tail = 1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800))))
    middle = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * tail)))
    series = 1 + r * (1 + r * (0.5 + r * middle))
    return where(x > -700.0, series * _form.raise_exponent(rounded), 0.0)
