"""Decimal digits to the nearest float, in compiled code."""

import numpy as np
from numpy.typing import NDArray

from stream_nb.kernels.compiled import inlined

Bytes = NDArray[np.uint8]

_PLUS, _MINUS, _ZERO, _E = b"+-0e"
_U = np.uint64  # An unsigned index spares numba its test for a negative one.
_EXACT_TENS = 10.0 ** np.arange(23)
_MOST_EXPONENT = 128


def _leading_bits(exponent: int) -> tuple[int, int]:
    """10**exponent as (m, e), where m * 2**e is that power cut to 64 bits."""
    scaled = (10 ** max(exponent, 0) << 1024) // 10 ** max(-exponent, 0)
    excess = scaled.bit_length() - 64
    return scaled >> excess, excess - 1024


_TENS = [_leading_bits(exponent) for exponent in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1)]
_TEN_BITS = np.array([bits for bits, _ in _TENS], np.uint64)
_TEN_SHIFTS = np.array([shift for _, shift in _TENS])


@inlined
def number_at(text: Bytes, at: int, decimal: int) -> tuple[float, int]:
    """The number at this offset, exactly as `float` reads it, or NaN; and the offset after it."""
    is_negative = text[_U(at)] == _MINUS
    first = at + is_negative
    mantissa, at = _digits(text, first, _U(0))
    digits, exponent = at - first, 0
    if text[_U(at)] == decimal:
        point = at + 1
        mantissa, at = _digits(text, point, mantissa)
        digits, exponent = digits + at - point, point - at
    if text[_U(at)] | 0x20 == _E:
        sign = text[_U(at + 1)]
        after_sign = at + 1 + (sign in (_PLUS, _MINUS))
        power, at = _digits(text, after_sign, _U(0))
        if not 0 < at - after_sign < 5:
            return np.nan, at
        exponent += -int(np.int64(power)) if sign == _MINUS else int(np.int64(power))
    while digits > 19 and (text[_U(first)] == _ZERO or text[_U(first)] == decimal):
        digits -= text[_U(first)] == _ZERO
        first += 1
    if not 0 < digits <= 19:  # More have overflowed the mantissa.
        return np.nan, at
    return _scaled(mantissa, exponent) * (1 - 2 * is_negative), at


@inlined
def _digits(text: Bytes, at: int, value: np.uint64) -> tuple[np.uint64, int]:
    while _U(text[_U(at)] - _ZERO) < _U(10):
        value = value * _U(10) + _U(text[_U(at)] - _ZERO)
        at += 1
    return value, at


@inlined
def _scaled(mantissa: np.uint64, exponent: int) -> float:
    """mantissa * 10**exponent, correctly rounded, or NaN in the few cases that need more bits.

    Two exact operands round once (Clinger, 1990). Otherwise the leading bits of the product
    nearly always decide (Lemire, "Number parsing at a gigabyte per second", 2021).
    """
    if mantissa < _U(2**53) and -len(_EXACT_TENS) < exponent <= 0:
        exact = float(np.int64(mantissa))
        return exact / float(_EXACT_TENS[_U(-exponent)]) if exponent else exact
    if mantissa == _U(0) or abs(exponent) > _MOST_EXPONENT:
        return np.nan
    zeros = 1023 + 63 - (int(np.float64(mantissa).view(np.int64)) >> 52)
    a, b, half = mantissa << _U(zeros), _TEN_BITS[exponent + _MOST_EXPONENT], _U(32)
    a_high, a_low, b_high, b_low = a >> half, a & _U(2**32 - 1), b >> half, b & _U(2**32 - 1)
    least = a_high * b_high + (a_high * b_low >> half) + (a_low * b_high >> half)
    if float(least) != float(least + _U(4)):  # Each of four truncations has lost less than one.
        return np.nan
    shift = int(_TEN_SHIFTS[exponent + _MOST_EXPONENT]) + 64 - zeros
    return float(least) * float(np.int64((1023 + shift) << 52).view(np.float64))
