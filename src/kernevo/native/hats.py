"""The sums from which many expressions' curves are judged. A curve is piecewise linear: a sum of hat functions."""

import numpy as np

from kernevo.native.lanes import WIDTH, address_of, load, splat, store
from kernevo.runtime.compiling import compiled_loop


def hat_sums(
    values: np.ndarray, knots: np.ndarray, weight: np.ndarray, functions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each expression, with B its hats at the rows: BᵀWB, and Bᵀ·functions.

    `values` has shape (n_expressions, n_rows), `knots` (n_expressions, n_knots), and `functions` (n_rows, n_functions).
    A hat is level beyond the outer knots.
    """
    count, n_knots = knots.shape
    n_functions = functions.shape[1]
    padded = np.zeros((len(functions), -(-n_functions // WIDTH) * WIDTH), np.float32)
    padded[:, :n_functions] = functions
    grams = np.zeros((count, n_knots, n_knots), np.float32)
    products = np.zeros((count, n_knots, padded.shape[1]), np.float32)
    _add_up(*(np.ascontiguousarray(each, np.float32) for each in (values, knots, weight)), padded, grams, products)
    return grams, products[:, :, :n_functions]


def compile_hats() -> None:
    hat_sums(np.zeros((1, 1)), np.zeros((1, 2)), np.ones(1), np.ones((1, 1)))


@compiled_loop
def _add_up(
    values: np.ndarray,
    knots: np.ndarray,
    weight: np.ndarray,
    functions: np.ndarray,
    grams: np.ndarray,
    products: np.ndarray,
) -> None:
    n_knots = knots.shape[1]
    width = functions.shape[1]
    source = address_of(functions)
    sums = address_of(products)
    for expression in range(values.shape[0]):
        for row in range(values.shape[1]):
            value = values[expression, row]
            low = 0
            for knot in range(1, n_knots - 1):
                low += knots[expression, knot] < value
            start = knots[expression, low]
            gap = knots[expression, low + 1] - start
            upper = min(max(value - start, np.float32(0)), gap) / gap if gap > 0 else np.float32(0)
            lower = np.float32(1) - upper
            grams[expression, low, low] += weight[row] * lower * lower
            grams[expression, low, low + 1] += weight[row] * lower * upper
            grams[expression, low + 1, low] += weight[row] * lower * upper
            grams[expression, low + 1, low + 1] += weight[row] * upper * upper
            first = (expression * n_knots + low) * width
            for place in range(0, width, WIDTH):
                own = load(source, row * width + place)
                store(sums, first + place, load(sums, first + place) + splat(lower) * own)
                store(sums, first + width + place, load(sums, first + width + place) + splat(upper) * own)
