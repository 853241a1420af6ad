"""Telling rows that were copied from rows that repeat by nature.

A table of a few categories is bound to repeat itself, and new rows will repeat it too: its rows are split like any
others. Copies, from a join, an append or oversampling, stay on one side of a split, or they would score themselves.
"""

import hashlib

import numpy as np
from scipy import sparse

from kernevo.data.distinct import comparable, distinct_rows
from kernevo.data.features import Rows, is_sparse
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.encoder import Encoder, is_wide
from kernevo.tables.encoding.outliers import heavy_rows

_FAR_ABOVE_CHANCE = 1.25
_STANDARD_ERRORS = 3.0
#: A few distinct rows that each occur so often are levels, not copies, if their targets differ or a category has them.
_ROWS_A_LEVEL = 5
#: Equal rows are separate observations if their targets disagree at least this often, relative to random rows.
_LEAST_DISAGREEMENT = 0.4
_MOST_TALLIED_ROWS = 2_500
_TOTALS_OF_SHARES = (1, 100)
#: Sparse rows with more entries than this are taken never to repeat by chance.
_MOST_SPARSE_CATEGORIES = 30
#: Looking for columns that follow from others takes time in the square of their number, times the rows.
_MOST_COMPARED_COLUMNS = 100
_MOST_COMPARED_ROWS = 4_000
#: A column can be said to fix another only if its values recur in rows that differ.
_MOST_LEVELS_SHARE = 0.75
#: So few distinct values may be levels. A column of numbers with more is a measurement.
_MOST_LEVELS = 50
#: A measurement that occurs more often than this, as zero may, is common by nature.
_MOST_COPIES = 10


def copy_sets(table: Table, y: np.ndarray, is_classes: bool) -> np.ndarray | None:
    """A number for each row, which its copies share; or None if the table has no copies.

    Copies are repeats far above what the columns' value counts give by chance.
    """
    return _copy_sets(cells_of(table), y, is_classes, table)


def _copy_sets(cells: Rows, y: np.ndarray, is_classes: bool, table: Table) -> np.ndarray | None:
    """As `copy_sets`, for `cells` that have the table's columns and perhaps more rows."""
    sets = distinct_rows(cells, [])[1]
    sizes = np.bincount(sets)
    repeats = len(sets) - len(sizes)
    if not repeats:
        return None
    by_chance = 0 if _is_one_string(table) else _repeats_by_chance(cells, len(table.schema.numeric))
    if repeats <= _FAR_ABOVE_CHANCE * by_chance + _STANDARD_ERRORS * np.sqrt(by_chance):
        return None
    targets = np.unique(y, return_inverse=True)[1]
    conflicts = _count_pairs(sets, targets) - len(sizes)
    conflicts_by_chance = _count_pairs(sets, np.random.default_rng(0).permutation(targets)) - len(sizes)
    if conflicts > _LEAST_DISAGREEMENT * conflicts_by_chance:
        return None
    is_one_category = len(sizes) <= min(_MOST_LEVELS, len(sets) / _ROWS_A_LEVEL)
    if is_one_category and (conflicts or _most_levels(table) >= len(sizes)):
        return None
    # One row that is far commoner than any other, such as all zeros, will be as common among new rows.
    strata = np.zeros(len(sizes), int)
    strata[sets] = targets if is_classes else 0
    is_natural = heavy_rows(sizes.astype(float), strata)[sets]
    sets[is_natural] = len(sizes) + np.arange(is_natural.sum())
    return sets if count_copies(sets) else None


def count_copies(sets: np.ndarray) -> int:
    return len(sets) - len(np.unique(sets))


def copied_from(train: Table, y: np.ndarray, test: Table, y_test: np.ndarray) -> np.ndarray:
    """Flags the test rows that are copies of training rows."""
    parts = [cells_of(train), cells_of(test)]
    cells = sparse.vstack(parts, "csr") if is_sparse(parts[0]) else np.vstack(parts)
    are_numbers = y.dtype.kind in "fiu" and y_test.dtype.kind in "fiu"
    targets = np.r_[y, y_test] if are_numbers else np.r_[y.astype(str), y_test.astype(str)]
    sets = _copy_sets(cells, targets, False, train)
    return np.zeros(len(y_test), bool) if sets is None else np.isin(sets[len(y) :], sets[: len(y)])


def equal_sets(table: Table, encoder: Encoder, keys: list[np.ndarray]) -> np.ndarray:
    """A number for each row, which it shares with those that have exactly its cells and its `keys`.

    The numbers follow a hash of the cells as they were read, with the encoder's outliers as gaps. So they depend on
    neither the processor's rounding nor the order of the rows.
    """
    if is_wide(table):
        cells = table.data.copy()
        cells.data[~np.isfinite(cells.data)] = np.inf
        return distinct_rows(cells, keys)[1]
    numbers = encoder.fenced(table)
    return distinct_rows(_with_texts(np.where(np.isnan(numbers), np.inf, numbers), table), keys)[1]


def cells_of(table: Table) -> Rows:
    """The table as a matrix in which equal cells are equal numbers: a column for each of its own, and no NaN."""
    return table.data if is_wide(table) else _with_texts(comparable(table.numbers()), table)


def _with_texts(numbers: np.ndarray, table: Table) -> np.ndarray:
    """The numbers, and then a column for each of the table's categories and columns of strings."""
    columns = [numbers]
    for name in table.schema.categories + table.schema.strings:
        text = table.text(name)
        columns.append(np.array([_number_for(level) for level in text.values], float)[text.codes])
    return np.column_stack(columns) if len(columns) > 1 else columns[0]


def tallied_counts(table: Table, y: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """For a table of counts, how many rows each row stands for; else None.

    Such a table lists a combination of values once for each class, with its count or share as the weight. Large counts
    are scaled down, since a few thousand rows split as evenly as millions do.
    """
    are_whole = not (weight % 1).any()
    are_shares = np.isclose(weight.sum(), _TOTALS_OF_SHARES, rtol=0.01).any()
    if not np.ptp(weight) or not (are_whole or are_shares):
        return None
    cells = cells_of(table)
    sets = distinct_rows(cells, [])[1]
    labels, targets = np.unique(y, return_inverse=True)
    is_listed_once = _count_pairs(sets, targets) == len(y) >= 2 * len(labels)
    is_shared = np.bincount(sets)[sets] > 1
    if not is_listed_once or weight[is_shared].sum() < weight.sum() / 2:
        return None
    if _repeats_by_chance(cells) < (len(y) - sets.max() - 1) / 2:  # measured rows, each with its votes for each class
        return None
    unit = weight.sum() / max(_MOST_TALLIED_ROWS, _ROWS_A_LEVEL * len(y))
    if are_whole:
        unit = max(unit, 1.0)
    return np.maximum(np.round(weight / unit), 1).astype(int)


def _number_for(level: str) -> int:
    """Hashes a level to a whole number that is the same in any process, and that a float holds exactly."""
    return int.from_bytes(hashlib.blake2b(ascii(level).encode(), digest_size=6).digest())


def _is_one_string(table: Table) -> bool:
    """Whether the only input is a column of strings. Texts and molecules do not repeat by chance."""
    return len(table.schema.strings) == len(table.schema.used) == 1


def _most_levels(table: Table) -> int:
    return max((int(np.count_nonzero(table.text(name).counts())) for name in table.schema.categories), default=0)


def _count_pairs(sets: np.ndarray, targets: np.ndarray) -> int:
    return len(np.unique(sets * (targets.max() + 1) + targets))


def _repeats_by_chance(cells: Rows, n_numeric: int = 0) -> int:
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
    if len(known) <= _MOST_LEVELS:
        return numbers
    below, above = (known[np.clip(places + side, 0, len(known) - 1)] for side in (-1, 1))
    step = max(np.diff(known).min(), np.spacing(np.abs(known).max()))
    share = rng.random(len(numbers))
    moved = step * np.rint((share * below + (1 - share) * above) / step)
    return np.where(np.isfinite(numbers) & (counts[places] <= _MOST_COPIES), moved, numbers)


def _sparse_categories(cells: sparse.csr_array) -> np.ndarray | None:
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
