"""How often a table's rows would repeat if its columns varied freely."""

import numpy as np

from kernevo.kernels.spaces import Rows, is_sparse
from kernevo.svm.problems import distinct_rows

_MOST_SPARSE_CATEGORIES = 30
#: Looking for columns that follow from others takes time in the square of their number.
_MOST_COMPARED_COLUMNS = 100
_COMPARED_ROWS = 4_000
#: A column can be said to fix another only if its values recur in rows that differ.
_MOST_LEVELS_SHARE = 0.75


def repeats_by_chance(cells: Rows) -> int:
    """How many rows repeat an earlier one once each column is shuffled by itself.

    Columns that cannot vary by themselves count as one: a run of one-hot columns, or a shop and its region.
    """
    if is_sparse(cells):
        cells = _sparse_categories(cells)
        if cells is None:
            return 0
    free = _without_consequences(_without_indicators(cells))
    shuffled = np.random.default_rng(0).permuted(free, axis=0)
    return len(shuffled) - len(distinct_rows(shuffled, [])[0])


def _sparse_categories(cells: Rows) -> np.ndarray | None:
    """For one-hot rows, each with as many entries, the place of each entry; else None."""
    counts = np.diff(cells.indptr)
    if np.ptp(counts) or not 0 < counts[0] <= _MOST_SPARSE_CATEGORIES or np.ptp(cells.data):
        return None
    return np.asarray(cells.sorted_indices().indices.reshape(len(counts), -1), float)


def _without_indicators(cells: np.ndarray) -> np.ndarray:
    """With each run of one-hot columns as the one category that it spells."""
    is_indicator = ((cells == 0) | (cells == 1)).all(axis=0)
    categories: list[np.ndarray] = []
    for place in np.flatnonzero(is_indicator):
        is_set = cells[:, place] == 1
        if not categories or categories[-1][is_set].any():
            categories.append(np.zeros(len(cells)))
        categories[-1][is_set] = 1 + place
    return np.column_stack([cells[:, ~is_indicator], *categories])


def _without_consequences(cells: np.ndarray) -> np.ndarray:
    """Without each column whose value another column's value fixes."""
    if cells.shape[1] > _MOST_COMPARED_COLUMNS:
        return cells
    distinct = cells[distinct_rows(cells, [])[0][:_COMPARED_ROWS]]
    is_kept = np.ones(cells.shape[1], bool)
    for place in range(cells.shape[1]):
        _, first, levels = np.unique(distinct[:, place], return_index=True, return_inverse=True)
        if is_kept[place] and len(first) <= _MOST_LEVELS_SHARE * len(distinct):
            is_kept &= (distinct != distinct[first[levels]]).any(axis=0)
            is_kept[place] = True
    return cells[:, is_kept]
