"""Compiled float64 loops for what NumPy does slowly in a Gram matrix. Large prediction jobs use them."""

import math

import numpy as np

from kernevo.compiling import compiled_loop, inlined
from kernevo.kernels.expression import Expression


def add_columns(leaf: Expression, x: np.ndarray, z_by_column: np.ndarray, total: np.ndarray) -> bool:
    """Adds a distance or a "decay" sum to `total`, or returns False if the values are out of the loop's range."""
    if leaf.op != "decay":
        _add_distances(x, z_by_column, leaf.op == "squared", total)
        return True
    u, v = leaf.value * (x - z_by_column[:, 0]), leaf.value * (z_by_column - z_by_column[:, :1])
    if not max(np.abs(u).max(initial=0), np.abs(v).max(initial=0)) < 300:
        return False
    up = np.exp(v)
    _add_decays(np.exp(u), up, 1 / up, total)
    return True


@inlined
def _apart(difference: float, squared: bool) -> float:
    return difference * difference if squared else abs(difference)


@compiled_loop
def _add_distances(x: np.ndarray, z: np.ndarray, squared: bool, total: np.ndarray) -> None:
    whole = x.shape[1] // 4 * 4
    for i in range(x.shape[0]):
        for k in range(0, whole, 4):
            a, b, c, d = x[i, k], x[i, k + 1], x[i, k + 2], x[i, k + 3]
            for j in range(z.shape[1]):
                first = _apart(a - z[k, j], squared) + _apart(b - z[k + 1, j], squared)
                total[i, j] += first + _apart(c - z[k + 2, j], squared) + _apart(d - z[k + 3, j], squared)
        for k in range(whole, x.shape[1]):
            a = x[i, k]
            for j in range(z.shape[1]):
                total[i, j] += _apart(a - z[k, j], squared)


@compiled_loop
def _add_decays(x_up: np.ndarray, z_up: np.ndarray, z_down: np.ndarray, total: np.ndarray) -> None:
    """exp(−|u − v|) is the lesser of eᵘe⁻ᵛ and e⁻ᵘeᵛ, so no exponential is needed for each pair."""
    for k in range(x_up.shape[1]):
        for i in range(x_up.shape[0]):
            up = x_up[i, k]
            down = 1 / up
            for j in range(z_up.shape[1]):
                a, b = up * z_down[k, j], down * z_up[k, j]
                total[i, j] += a if a < b else b


_SERIES = tuple(1 / math.factorial(k) for k in range(12))
_ROUNDER = 1.5 * 2**52  # adding this rounds to a whole number, which then sits in the sum's low bits


def exponentials(values: np.ndarray, weight: float, of_roots: bool) -> np.ndarray:
    """exp(weight·values), or exp(weight·√values). Without AVX-512, NumPy's float64 exp is not vectorised."""
    out = np.empty(values.shape)
    _exponentials(values.ravel(), weight, of_roots, out.ravel())
    return out


@compiled_loop
def _exponentials(values: np.ndarray, weight: float, of_roots: bool, out: np.ndarray) -> None:
    """eˣ = 2ᵏ·eʳ with |r| ≤ ln(2) / 2, to a relative 1e-14. The series is split so that its parts overlap in time."""
    c = _SERIES
    for t in range(values.size):
        x = weight * (np.sqrt(values[t]) if of_roots else values[t])
        x = 710.0 if x > 710.0 else x
        rounded = x * (1 / math.log(2)) + _ROUNDER
        k = rounded - _ROUNDER
        r = x - k * 0.693145751953125 - k * 1.4286068203094173e-06
        square = r * r
        fourth = square * square
        low = c[0] + r * c[1] + square * (c[2] + r * c[3])
        middle = c[4] + r * c[5] + square * (c[6] + r * c[7])
        high = c[8] + r * c[9] + square * (c[10] + r * c[11])
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        out[t] = 0.0 if x < -600.0 else (low + fourth * (middle + fourth * high)) * power
