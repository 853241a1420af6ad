"""Products of float32 matrices with vectors, for which NumPy would take two passes or make a copy."""

import numpy as np

from kernevo.native import lanes
from kernevo.native.lanes import WIDTH, Address, address_of, load, offset, splat, store
from kernevo.runtime.compiling import compiled_loop, compiled_sums

_AHEAD = 64 * WIDTH  # floats: the block comes from main memory, and is asked for so far in advance


@compiled_loop
def multiply_both_ways(
    block: Address, left: np.ndarray, right: np.ndarray, by_row: np.ndarray, by_column: np.ndarray
) -> None:
    """Writes block·right to `by_row`, and adds left·block to `by_column`.

    All are float32. The block has shape (len(left), len(right)), and its rows are whole vectors.
    """
    mode = lanes.flush_subnormals()
    for i in range(left.size):
        row = offset(block, i * right.size)
        weight = splat(left[i])
        total = splat(0.0)
        for t in range(0, right.size, WIDTH):
            lanes.prefetch(row, t + _AHEAD)
            values = load(row, t)
            total = total + values * load(address_of(right), t)
            store(address_of(by_column), t, load(address_of(by_column), t) + weight * values)
        by_row[i] = lanes.reduce_sum(total)
    lanes.set_float_mode(mode)


@compiled_loop
def add_rows(matrix: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Adds weights·matrix to `total`, in float64."""
    for i in range(matrix.shape[0]):
        for k in range(matrix.shape[1]):
            total[k] += weights[i] * matrix[i, k]


@compiled_sums
def subtract_columns(matrix: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    """Takes matrix·weights from `total`, in float64."""
    for i in range(matrix.shape[0]):
        product = 0.0
        for k in range(matrix.shape[1]):
            product += weights[k] * matrix[i, k]
        total[i] -= product
