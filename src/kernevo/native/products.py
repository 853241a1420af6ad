"""Products of float32 matrices with vectors, for which NumPy would take two passes or make a copy."""

import numpy as np

from kernevo.native import lanes
from kernevo.native.lanes import WIDTH, address_of, load, splat, store
from kernevo.native.short_rows import row_at, shorten, values_at
from kernevo.runtime.compiling import compiled_loop, compiled_sums


@compiled_loop
def multiply_both_ways(
    block: np.ndarray,
    scales: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> None:
    """Writes block·right to `by_row`, and adds left·block to `by_column`, in float32.

    The block has a row of whole vectors for each of `left`. They are short ones, unless their `scales` are 0.
    """
    mode = lanes.flush_subnormals()
    for i in range(left.size):
        row = row_at(address_of(block) + i * block.strides[0], address_of(scales), i)
        weight = splat(left[i])
        total = splat(0.0)
        for t in range(0, right.size, WIDTH):
            values = values_at(row, t, row.unit != 0)
            total = total + values * load(address_of(right), t)
            store(address_of(by_column), t, load(address_of(by_column), t) + weight * values)
        by_row[i] = lanes.reduce_sum(total)
    lanes.set_float_mode(mode)


@compiled_loop
def shorten_rows(block: np.ndarray, shorts: np.ndarray, scales: np.ndarray) -> None:
    """Writes each row of a float32 block to that of `shorts`, which has half as many floats."""
    for i in range(block.shape[0]):
        target = address_of(shorts) + i * shorts.strides[0]
        shorten(address_of(block) + i * block.strides[0], block.shape[1], target, address_of(scales), i)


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
