"""Elementary functions on lanes, to a few units in float32's last place. NaN and infinity pass through."""

import math
from typing import Any

from kernevo.compiling import inlined
from kernevo.svm.native.lanes import (
    absolute,
    at_least,
    at_most,
    bits_of,
    from_bits,
    if_greater,
    splat,
    splat_whole,
    to_real,
)

# Adding this rounds to a whole number, which then sits in the sum's low bits.
_ROUNDER = 1.5 * 2**23


@inlined
def exp(x: Any) -> Any:
    """eˣ = 2ᵏ·eʳ with |r| ≤ ln(2) / 2. At the clamps the exponent's bits are those of zero and infinity."""
    x = at_most(at_least(x, splat(-88.0)), splat(88.72))
    rounded = x * splat(1 / math.log(2)) + splat(_ROUNDER)
    k = rounded - splat(_ROUNDER)
    r = x - k * splat(0.693359375) - k * splat(math.log(2) - 0.693359375)
    tail = splat(1 / 6) + r * (splat(1 / 24) + r * (splat(1 / 120) + r * splat(1 / 720)))
    series = splat(1.0) + r * (splat(1.0) + r * (splat(0.5) + r * tail))
    return series * from_bits((bits_of(rounded) + splat_whole(127)) << splat_whole(23))


@inlined
def tanh(x: Any) -> Any:
    square = x * x
    tail = splat(2 / 15) + square * (splat(-17 / 315) + square * splat(62 / 2835))
    near_zero = x + x * square * (splat(-1 / 3) + square * tail)
    return if_greater(square, splat(0.09), splat(1.0) - splat(2.0) / (exp(x + x) + splat(1.0)), near_zero)


@inlined
def log(x: Any) -> Any:
    """ln(2ᵏ·m) = k·ln(2) + 2·artanh((m − 1) / (m + 1)), with m between √½ and √2."""
    exponent = (bits_of(x) - bits_of(splat(math.sqrt(0.5)))) & splat_whole(-(2**23))
    m = from_bits(bits_of(x) - exponent)
    s = (m - splat(1.0)) / (m + splat(1.0))
    square = s * s
    tail = splat(2 / 3) + square * (splat(2 / 5) + square * (splat(2 / 7) + square * splat(2 / 9)))
    value = to_real(exponent) * splat(math.log(2) / 2**23) + s * (splat(2.0) + square * tail)
    outside = if_greater(splat(0.0), x, splat(math.nan), x * splat(0.0) - splat(math.inf))
    return if_greater(x, splat(0.0), if_greater(x, splat(3e38), x, value), outside)


@inlined
def sine(x: Any, half_turns: float) -> Any:
    """sin(x + π·half_turns), reduced to |r| ≤ π/2. Beyond 10⁶ a float32 has no phase left, and the result is 0."""
    x = if_greater(absolute(x), splat(1e6), x * splat(0.0) - splat(math.pi * half_turns), x)
    rounded = (x * splat(1 / math.pi) + splat(half_turns)) + splat(_ROUNDER)
    k = (rounded - splat(_ROUNDER)) - splat(half_turns)
    r = x - k * splat(3.140625) - k * splat(math.pi - 3.140625)
    square = r * r
    tail = splat(-1 / 5040) + square * (splat(1 / 362880) + square * splat(-1 / 39916800))
    value = r + r * square * (splat(-1 / 6) + square * (splat(1 / 120) + square * tail))
    return from_bits(bits_of(value) + (bits_of(rounded) << splat_whole(31)))


@inlined
def whole_power(x: Any, exponent: int) -> Any:
    result = splat(1.0)
    while exponent:
        if exponent & 1:
            result = result * x
        x = x * x
        exponent >>= 1
    return result
