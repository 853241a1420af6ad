"""How often a table's rows would repeat if its columns varied freely."""

from typing import TYPE_CHECKING

import numpy as np

from kernevo.data.features import Rows, is_sparse
from kernevo.tables.distinct import distinct_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: Sparse rows with more entries than this are taken never to repeat by chance.
_MOST_SPARSE_CATEGORIES = 30
#: Looking for columns that follow from others takes time in the square of their number, times the rows.
_MOST_COMPARED_COLUMNS = 100
_MOST_COMPARED_ROWS = 4_000
#: A column can be said to fix another only if its values recur in rows that differ.
_MOST_LEVELS_SHARE = 0.75
#: So few distinct values may be levels. A column of numbers with more is a measurement.
MOST_LEVELS = 50
#: A measurement that occurs more often than this, as zero may, is common by nature.
_MOST_COPIES = 10


def repeats_by_chance(cells: Rows, n_numeric: int = 0) -> int:
    """Counts the rows that repeat an earlier one once each column is shuffled by itself.

    Columns that cannot vary by themselves count as one: a run of one-hot columns, or a shop and its region.
    The first `n_numeric` columns are also measured again, since a shuffle keeps all the copies within a column.
    """
    dense = _sparse_categories(cells) if is_sparse(cells) else cells
    if dense is None:
        return 0
    rng = np.random.default_rng(0)
    is_independent = _independent_columns(_with_one_hot_decoded(dense))
    redrawn = dense.copy()
    for column in range(0 if is_sparse(cells) else n_numeric):
        redrawn[:, column] = _measured_again(dense[:, column], rng)
    shuffled = rng.permuted(_with_one_hot_decoded(redrawn)[:, is_independent], axis=0)
    distinct, _ = distinct_rows(shuffled, [])
    return len(shuffled) - len(distinct)


def _measured_again(numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moves each rare value to anywhere between its two neighbours, by whole steps of the column's precision."""
    values, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    known = values[np.isfinite(values)]
    if len(known) <= MOST_LEVELS:
        return numbers
    below, above = (known[np.clip(places + side, 0, len(known) - 1)] for side in (-1, 1))
    step = max(np.diff(known).min(), np.spacing(np.abs(known).max()))
    share = rng.random(len(numbers))
    moved = step * np.rint((share * below + (1 - share) * above) / step)
    return np.where(np.isfinite(numbers) & (counts[places] <= _MOST_COPIES), moved, numbers)


def _sparse_categories(cells: "csr_array") -> np.ndarray | None:
    """Decodes one-hot rows as the column of each entry, with shape (n_rows, n_categories). None for other rows."""
    entries_by_row = np.diff(cells.indptr)
    n_categories = entries_by_row[0]
    if (entries_by_row != n_categories).any() or not 0 < n_categories <= _MOST_SPARSE_CATEGORIES:
        return None
    if np.ptp(cells.data) != 0:
        return None
    return np.asarray(cells.sorted_indices().indices.reshape(-1, n_categories), float)


def _with_one_hot_decoded(cells: np.ndarray) -> np.ndarray:
    """Replaces each run of one-hot columns with the one category that it spells."""
    is_indicator = ((cells == 0) | (cells == 1)).all(axis=0)
    categories: list[np.ndarray] = []  # each has a level for each row, or 0 for none
    for column in np.flatnonzero(is_indicator):
        is_set = cells[:, column] == 1
        starts_a_run = not categories or categories[-1][is_set].any()
        if starts_a_run:
            categories.append(np.zeros(len(cells)))
        categories[-1][is_set] = 1 + column
    return np.column_stack([cells[:, ~is_indicator], *categories])


def _independent_columns(cells: np.ndarray) -> np.ndarray:
    """Flags the columns whose value no other column's value fixes."""
    n_columns = cells.shape[1]
    is_kept = np.ones(n_columns, bool)
    if n_columns > _MOST_COMPARED_COLUMNS:
        return is_kept
    distinct, _ = distinct_rows(cells, [])
    compared = cells[distinct[:_MOST_COMPARED_ROWS]]
    for column in range(n_columns):
        _, first_rows, levels = np.unique(compared[:, column], return_index=True, return_inverse=True)
        if is_kept[column] and len(first_rows) <= _MOST_LEVELS_SHARE * len(compared):
            varies_within_a_level = (compared != compared[first_rows[levels]]).any(axis=0)
            is_kept &= varies_within_a_level
            is_kept[column] = True
    return is_kept
