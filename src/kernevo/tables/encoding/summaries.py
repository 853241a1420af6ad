"""The weighted median, mean, deviation and ends of each numeric column. A gap counts as the median."""

import numpy as np

_N_SUMMARIES = 6
_BLOCK_CELLS = 2**17
_HALVES = np.array([1 - 1e-12, 1 + 1e-12])  # of half the weight: to either side of the middle


def summaries(numbers: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Summarises the columns, a block of them at a time. The order of the rows changes no bit of the result.

    Returns shape (6, n_columns): median, mean, deviation, both ends, and whether it is all 0 and 1. An empty column
    has 0 for each.
    """
    step = max(1, _BLOCK_CELLS // len(numbers))
    lightest_first = np.argsort(weight)
    result = np.empty((_N_SUMMARIES, numbers.shape[1]))
    for start in range(0, numbers.shape[1], step):
        block = slice(start, start + step)
        result[:, block] = _of_block(numbers[lightest_first, block].T, weight[lightest_first])
    return np.nan_to_num(result)


def _of_block(columns: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Summarises some columns. The rows come sorted by weight, so that equal values are always summed in one order."""
    columns = np.ascontiguousarray(columns)
    order = np.argsort(columns, axis=1, kind="stable" if np.ptp(weight) else "quicksort")  # NaN goes last
    values = np.take_along_axis(columns, order, axis=1)
    is_gap = np.isnan(values)
    below = np.cumsum(np.where(is_gap, 0, weight[order]), axis=1)
    each = np.arange(len(values))
    lower, upper = (values[each, (below < below[:, -1:] / 2 * half).sum(axis=1)] for half in _HALVES)
    low = values[:, 0]
    high = np.fmax.reduce(values, axis=1)
    is_binary = (low == 0) & (high == 1) & ((values == 0) | (values == 1) | is_gap).all(axis=1)
    fill = np.where(is_binary, lower, (lower + upper) / 2)
    share = weight[order] / weight.sum()
    shifted = np.where(is_gap, 0, values - fill[:, None])
    mean = (share * shifted).sum(axis=1)
    deviation = np.sqrt((share * np.square(shifted - mean[:, None])).sum(axis=1))
    return np.array([fill, fill + mean, deviation, low, high, is_binary])
