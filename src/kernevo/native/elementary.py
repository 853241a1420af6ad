"""Elementary functions on lanes, to about the rounding of their float32 arguments. NaN and infinity pass through.

Each reduces its argument to a short interval, and sums a series there.
"""

import math

from kernevo.native.lanes import (
    Floats,
    absolute,
    at_least,
    at_most,
    bits_of,
    from_bits,
    if_greater,
    splat,
    splat_int,
    to_float,
)
from kernevo.runtime.compiling import inlined

# The layout of a float32.
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_SIGN_BIT = 31
_EXPONENT_UNIT = 2**_MANTISSA_BITS

# Adding this rounds to a whole number, which then sits in the sum's low bits.
ROUNDER = 1.5 * _EXPONENT_UNIT

# Cody and Waite's reduction: the high part has so few bits that its product with a whole number is exact.
_PI_HIGH = 3.140625
_PI_LOW = math.pi - _PI_HIGH

_UNDERFLOW = -127.0  # here 2ᵏ has the bits of zero
_OVERFLOW = 128.0  # and here those of infinity
_TANH_SERIES_SQUARE = 0.09  # for x² up to this, the formula with exp loses digits to cancellation
_NEARLY_INFINITE = 3e38
_LARGEST_ANGLE = 1e6  # beyond it a float32 has no phase left


@inlined
def exp(x: Floats) -> Floats:
    """eˣ = 2ᵏ·2ʳ with |r| ≤ ½. Beyond the series' error, it loses as much as the rounding of x does.

    The series is a minimax one, summed in pairs: the length of the chain of steps, not their number, limits the speed.
    """
    power = at_most(at_least(x * splat(1 / math.log(2)), splat(_UNDERFLOW)), splat(_OVERFLOW))
    rounded = power + splat(ROUNDER)
    r = power - (rounded - splat(ROUNDER))
    square = r * r
    low = splat(1.0) + r * splat(0.693146978)
    middle = splat(0.240222421) + r * splat(0.0555073374)
    high = splat(0.00967151281) + r * splat(0.00132647272)
    series = low + square * (middle + square * high)
    power_of_two = from_bits((bits_of(rounded) + splat_int(_EXPONENT_BIAS)) << splat_int(_MANTISSA_BITS))
    return series * power_of_two


@inlined
def tanh(x: Floats) -> Floats:
    """1 − 2 / (e²ˣ + 1), or a series near zero."""
    square = x * x
    tail = splat(2 / 15) + square * (splat(-17 / 315) + square * splat(62 / 2835))
    near_zero = x + x * square * (splat(-1 / 3) + square * tail)
    elsewhere = splat(1.0) - splat(2.0) / (exp(x + x) + splat(1.0))
    return if_greater(square, splat(_TANH_SERIES_SQUARE), elsewhere, near_zero)


@inlined
def log(x: Floats) -> Floats:
    """ln(2ᵏ·m) = k·ln(2) + 2·artanh((m − 1) / (m + 1)), with m between √½ and √2."""
    shifted_k = (bits_of(x) - bits_of(splat(math.sqrt(0.5)))) & splat_int(-_EXPONENT_UNIT)
    m = from_bits(bits_of(x) - shifted_k)
    s = (m - splat(1.0)) / (m + splat(1.0))
    square = s * s
    tail = splat(2 / 3) + square * (splat(2 / 5) + square * (splat(2 / 7) + square * splat(2 / 9)))
    value = to_float(shifted_k) * splat(math.log(2) / _EXPONENT_UNIT) + s * (splat(2.0) + square * tail)
    at_zero = x * splat(0.0) - splat(math.inf)  # the product keeps a NaN
    if_not_positive = if_greater(splat(0.0), x, splat(math.nan), at_zero)
    if_positive = if_greater(x, splat(_NEARLY_INFINITE), x, value)
    return if_greater(x, splat(0.0), if_positive, if_not_positive)


@inlined
def sine(x: Floats, half_turns: float) -> Floats:
    """sin(x + π·half_turns) = ±sin(r) with |r| ≤ π/2. Beyond `_LARGEST_ANGLE` the result is 0."""
    root = x * splat(0.0) - splat(math.pi * half_turns)  # the product turns infinity into NaN
    x = if_greater(absolute(x), splat(_LARGEST_ANGLE), root, x)
    rounded = (x * splat(1 / math.pi) + splat(half_turns)) + splat(ROUNDER)
    k = (rounded - splat(ROUNDER)) - splat(half_turns)
    r = x - k * splat(_PI_HIGH) - k * splat(_PI_LOW)
    square = r * r
    tail = splat(-1 / 5040) + square * (splat(1 / 362880) + square * splat(-1 / 39916800))
    value = r + r * square * (splat(-1 / 6) + square * (splat(1 / 120) + square * tail))
    sign_flip = bits_of(rounded) << splat_int(_SIGN_BIT)  # set after an odd number of half turns
    return from_bits(bits_of(value) + sign_flip)
