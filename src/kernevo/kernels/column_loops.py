"""Compiled float64 loops for the column sums that are no matrix product. Large prediction jobs use them."""

import numpy as np

from kernevo.compiling import compiled_loop
from kernevo.kernels.expression import Expression


def add_columns(leaf: Expression, x: np.ndarray, z_by_column: np.ndarray, total: np.ndarray) -> bool:
    """Adds a "manhattan" or "decay" sum to `total`, or returns False if the values are out of the loop's range."""
    if leaf.op == "manhattan":
        _add_distances(x, z_by_column, total)
        return True
    u, v = leaf.value * (x - z_by_column[:, 0]), leaf.value * (z_by_column - z_by_column[:, :1])
    if not max(np.abs(u).max(initial=0), np.abs(v).max(initial=0)) < 300:
        return False
    up = np.exp(v)
    _add_decays(np.exp(u), up, 1 / up, total)
    return True


@compiled_loop
def _add_distances(x: np.ndarray, z: np.ndarray, total: np.ndarray) -> None:
    whole = x.shape[1] // 4 * 4
    for i in range(x.shape[0]):
        for k in range(0, whole, 4):
            a, b, c, d = x[i, k], x[i, k + 1], x[i, k + 2], x[i, k + 3]
            for j in range(z.shape[1]):
                total[i, j] += abs(a - z[k, j]) + abs(b - z[k + 1, j]) + abs(c - z[k + 2, j]) + abs(d - z[k + 3, j])
        for k in range(whole, x.shape[1]):
            a = x[i, k]
            for j in range(z.shape[1]):
                total[i, j] += abs(a - z[k, j])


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
