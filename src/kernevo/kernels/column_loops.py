"""Compiled float64 loops for what NumPy does slowly in a Gram matrix. Large prediction jobs use them."""

import math

import numpy as np

from kernevo.kernels.expression import Expression
from kernevo.runtime.compiling import compiled_loop, inlined

_LARGEST_DECAY_EXPONENT = 300  # the product of two such exponentials still fits in float64

# The layout of a float64.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023

_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # adding this rounds to a whole number, which then sits in the sum's low bits
# Cody and Waite's reduction: the high part has so few bits that its product with a whole number is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12))
_EXP_OVERFLOW = 710.0  # here 2ᵏ has the bits of infinity
_EXP_NEGLIGIBLE = -600.0  # below it the result is 0, well before the slow subnormal numbers


def add_columns(leaf: Expression, x: np.ndarray, z_by_column: np.ndarray, total: np.ndarray) -> bool:
    """Adds a "squared", "manhattan" or "decay" sum to `total`, of shape (n_x, n_z).

    `x` has shape (n_x, n_columns), and `z_by_column` (n_columns, n_z). Returns False, with nothing added, if the values
    are out of the loop's range.
    """
    if leaf.op != "decay":
        _add_distances(x, z_by_column, leaf.op == "squared", total)
        return True
    # Only differences matter, so the first z serves as the origin.
    u = leaf.value * (x - z_by_column[:, 0])
    v = leaf.value * (z_by_column - z_by_column[:, :1])
    largest_exponent = max(np.abs(u).max(initial=0), np.abs(v).max(initial=0))
    if not largest_exponent < _LARGEST_DECAY_EXPONENT:
        return False
    exp_v = np.exp(v)
    _add_decays(np.exp(u), exp_v, 1 / exp_v, total)
    return True


@inlined
def _distance(difference: float, squared: bool) -> float:
    return difference * difference if squared else abs(difference)


@compiled_loop
def _add_distances(x: np.ndarray, z: np.ndarray, squared: bool, total: np.ndarray) -> None:
    """Adds squared Euclidean or Manhattan distances, four columns in each pass over a row of `total`."""
    groups_end = x.shape[1] // 4 * 4
    for i in range(x.shape[0]):
        for k in range(0, groups_end, 4):
            x_0 = x[i, k]
            x_1 = x[i, k + 1]
            x_2 = x[i, k + 2]
            x_3 = x[i, k + 3]
            for j in range(z.shape[1]):
                first_two = _distance(x_0 - z[k, j], squared) + _distance(x_1 - z[k + 1, j], squared)
                total[i, j] += first_two + _distance(x_2 - z[k + 2, j], squared) + _distance(x_3 - z[k + 3, j], squared)
        for k in range(groups_end, x.shape[1]):
            x_0 = x[i, k]
            for j in range(z.shape[1]):
                total[i, j] += _distance(x_0 - z[k, j], squared)


@compiled_loop
def _add_decays(exp_u: np.ndarray, exp_v: np.ndarray, exp_minus_v: np.ndarray, total: np.ndarray) -> None:
    """Adds Σ exp(−|u − v|). Each term is the lesser of eᵘe⁻ᵛ and e⁻ᵘeᵛ, so no pair needs an exponential of its own."""
    for k in range(exp_u.shape[1]):
        for i in range(exp_u.shape[0]):
            exp_u_ik = exp_u[i, k]
            exp_minus_u_ik = 1 / exp_u_ik
            for j in range(exp_v.shape[1]):
                forward = exp_u_ik * exp_minus_v[k, j]
                backward = exp_minus_u_ik * exp_v[k, j]
                total[i, j] += forward if forward < backward else backward


@compiled_loop
def add_mismatches(x: np.ndarray, z_by_column: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Adds the weight of each column in which two rows differ."""
    for i in range(x.shape[0]):
        for k in range(x.shape[1]):
            own = x[i, k]
            weight = weights[k]
            for j in range(z_by_column.shape[1]):
                total[i, j] += weight if own != z_by_column[k, j] else 0.0


def exponentials(values: np.ndarray, weight: float, of_roots: bool, slope: float = 0.0) -> np.ndarray:
    """(1 + slope·v)·exp(weight·v), where v is the values or their roots. NumPy's exp is vectorised only for AVX-512."""
    out = np.empty(values.shape)
    _exponentials(values.ravel(), weight, of_roots, slope, out.ravel())
    return out


@compiled_loop
def _exponentials(values: np.ndarray, weight: float, of_roots: bool, slope: float, out: np.ndarray) -> None:
    """eˣ = 2ᵏ·eʳ with |r| ≤ ln(2) / 2, to a relative 1e-14. By Estrin's scheme, the series' parts overlap in time."""
    c = _EXP_SERIES
    for t in range(values.size):
        value = np.sqrt(values[t]) if of_roots else values[t]
        x = weight * value
        if x > _EXP_OVERFLOW:
            x = _EXP_OVERFLOW
        rounded = x * (1 / math.log(2)) + _ROUNDER
        k = rounded - _ROUNDER
        r = x - k * _LN2_HIGH - k * _LN2_LOW
        square = r * r
        fourth = square * square
        low = c[0] + r * c[1] + square * (c[2] + r * c[3])
        middle = c[4] + r * c[5] + square * (c[6] + r * c[7])
        high = c[8] + r * c[9] + square * (c[10] + r * c[11])
        biased_exponent = np.float64(rounded).view(np.int64) + _EXPONENT_BIAS
        power_of_two = np.int64(biased_exponent << _MANTISSA_BITS).view(np.float64)
        factor = (1 + slope * value) * power_of_two if slope else power_of_two
        out[t] = 0.0 if x < _EXP_NEGLIGIBLE else (low + fourth * (middle + fourth * high)) * factor
