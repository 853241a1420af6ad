"""The weighted median, mean, deviation and ends of each numeric column. A gap counts as the median."""

import numpy as np

from kernevo import limits

_N_SUMMARIES = 6
_BLOCK_CELLS = 2**17
_HALVES = np.array([1 - 1e-12, 1 + 1e-12])  # of half the weight: to either side of the middle


def summaries(numbers: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Summarises each column: one at a time or, in a wide table, in blocks.

    Returns shape (6, n_columns): median, mean, deviation, both ends, and whether it is all 0 and 1. An empty column
    has 0 for each.

    The two ways differ only in rounding. But `auto` deals its folds by a hash of the encoded rows, so its released
    checkpoints hold only for the first; and that one is too slow for thousands of columns.
    """
    if numbers.shape[1] <= limits.WIDE:
        return np.array([_of_column(column, weight) for column in numbers.T]).reshape(-1, _N_SUMMARIES).T
    step = max(1, _BLOCK_CELLS // len(numbers))
    blocks = [_of_block(numbers[:, start : start + step].T, weight) for start in range(0, numbers.shape[1], step)]
    return np.nan_to_num(np.hstack(blocks))


def _of_column(column: np.ndarray, weight: np.ndarray) -> tuple[float, ...]:
    """One column's summaries. They come from its distinct values, and so are blind to the order of the rows."""
    known = ~np.isnan(column)
    if not known.any():
        return 0, 0, 0, 0, 0, 0
    values, index = np.unique(column[known], return_inverse=True)
    mass = np.bincount(index, weight[known])
    below = np.cumsum(mass)
    middle = values[np.searchsorted(below, below[-1] / 2 * _HALVES)]
    is_binary = len(values) == 2 and values.tolist() == [0, 1]
    fill = middle[0] if is_binary else middle.mean()
    share = np.append(mass, weight[~known].sum())
    share = share / share.sum()
    shifted = np.append(values, fill) - fill
    mean = share @ shifted
    return fill, fill + mean, np.sqrt(share @ np.square(shifted - mean)), values[0], values[-1], is_binary


def _of_block(columns: np.ndarray, weight: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(columns)
    order = np.argsort(columns, axis=1)  # NaN goes last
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
