"""Recognising rows that were copied and then marked, as by a source or a time of export."""

import numpy as np

from kernevo.data.distinct import comparable, distinct_rows
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text
from kernevo.tables.encoding.encoder import is_wide

_MOST_MARKS = 3
_COLUMNS_A_MARK = 3  # a table may have one marking column for each so many of its columns
_MATCHED_COLUMNS = 3  # rows that agree in so many fine columns are compared in full
_FINE_VALUES = 20  # a fine column has so many distinct values; in coarser ones, rows agree by chance
_LEAST_SHARE = 0.05  # of the rows. Fewer copies hardly move a score
_OVER_CHANCE = 5
_FEWEST_COPIES = 10
_MOST_CONFLICTS = 0.1  # of the copies that would have another target by chance
_MOST_COLUMNS = 200
_COUNTED_ROWS = 3_000
_MOST_PAIRS = 20_000


def near_copies(table: Table, y: np.ndarray) -> tuple[list[str], np.ndarray] | None:
    """The columns in which the copies differ, and a number for each row that its copies share."""
    if is_wide(table) or len(table.schema.inputs) < 2:
        return None
    schema = table.schema
    names = (schema.numeric + schema.categories + schema.strings)[:_MOST_COLUMNS]
    columns = [table.values(name) for name in names]
    cells = np.array([each.codes if isinstance(each, Text) else comparable(each) for each in columns], float).T
    some = np.random.default_rng(0).permutation(len(cells))[:_COUNTED_ROWS]
    counts = np.array([len(np.unique(column)) for column in cells[some].T])
    is_mark = _marks(cells, y, np.argsort(-counts, kind="stable"))
    if is_mark is None or counts[~is_mark].max() < _FINE_VALUES:
        return None
    marks = [names[place] for place in np.flatnonzero(is_mark)]
    if len(marks) > 1 and any(_is_measured(table, name) for name in marks):
        return None
    rest = cells[:, ~is_mark]
    firsts, sets = distinct_rows(rest, [])
    n_copies = len(distinct_rows(cells, [])[0]) - len(firsts)
    by_chance = len(rest) - len(distinct_rows(np.random.default_rng(0).permuted(rest, axis=0), [])[0])
    if n_copies < max(_LEAST_SHARE * len(y), _OVER_CHANCE * by_chance, _FEWEST_COPIES):
        return None
    shuffled = np.random.default_rng(0).permutation(y)
    n_conflicts, conflicts_by_chance = (len(distinct_rows(rest, [each])[0]) - len(firsts) for each in (y, shuffled))
    return (marks, sets) if n_conflicts <= _MOST_CONFLICTS * conflicts_by_chance else None


def _is_measured(table: Table, name: str) -> bool:
    """Whether the column has fractions. Rows that differ in it and in another column are separate observations."""
    values = table.values(name)
    return isinstance(values, np.ndarray) and name not in table.schema.dates and bool(np.nansum(values % 1))


def _marks(cells: np.ndarray, y: np.ndarray, finest_first: np.ndarray) -> np.ndarray | None:
    """Flags the few columns in which rows most often differ while they agree in the target and in all other columns.

    Rows are matched on the columns with the most distinct values. Since one of those may be a mark itself, each is
    skipped in turn.
    """
    most_marks = min(_MOST_MARKS, (cells.shape[1] + 1) // _COLUMNS_A_MARK)
    patterns = []
    for n_skipped in range(most_marks + 1):
        n_matched = min(_MATCHED_COLUMNS, cells.shape[1] - most_marks)
        sets = distinct_rows(cells[:, finest_first[n_skipped : n_skipped + n_matched]], [y])[1]
        order = np.argsort(sets, kind="stable")
        pairs = np.flatnonzero(np.diff(sets[order]) == 0)[:_MOST_PAIRS]
        differs = cells[order[pairs]] != cells[order[pairs + 1]]
        patterns.append(differs[differs.any(axis=1) & (differs.sum(axis=1) <= most_marks)])
    found, counts = np.unique(np.concatenate(patterns), axis=0, return_counts=True)
    return found[counts.argmax()] if len(found) else None
