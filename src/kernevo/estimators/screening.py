"""Keeping a few outlying targets, cells and weights from steering a fit."""

from dataclasses import replace

import numpy as np

from kernevo.errors import counted, listed, quoted
from kernevo.estimators.training import Labelled
from kernevo.search.repeats import cells_of, tallied_counts
from kernevo.svm.problems import distinct_rows
from kernevo.tables.encoding import is_wide
from kernevo.tables.outliers import (
    COLUMN_RATIO,
    TARGET_RATIO,
    Fence,
    columns_with_gaps,
    fence_of,
    heavy_rows,
    shown_number,
)

_TO_KEEP = "If that is meant, use --keep-outliers (keep_outliers=True)."
_NAMED_COLUMNS = 3  # each gets a warning of its own, and the rest share one
#: Far values count as a kind of row, and no slip, if another column would single out their rows so rarely by chance.
_COINCIDENCE = 0.01


def screened(labelled: Labelled, is_classes: bool) -> tuple[Labelled, list[str]]:
    """The rows without outlying targets, with outlying weights capped and fences set; and a message for each repair."""
    messages: list[str] = []
    if not is_classes:
        labelled = _without_outlying_targets(labelled, messages)
    labelled = _with_capped_weights(labelled, is_classes, messages)
    return _with_fences(labelled, is_classes, messages), messages


def _without_outlying_targets(labelled: Labelled, messages: list[str]) -> Labelled:
    y = labelled.numeric_targets()
    fence = fence_of(y, TARGET_RATIO)
    if fence is None:
        return labelled
    is_outlier = fence.excludes(y)
    may_be_explained = not fence.is_stand_in and not is_wide(labelled.table)
    if may_be_explained and _stand_apart(_without_copies(labelled, is_outlier, y), _timeless_cells(labelled)):
        return labelled
    messages.append(
        f"The target has {_described(labelled, y, is_outlier)}. "
        f"{counted(int(is_outlier.sum()), 'such row')} left out of the fit, though not of test scores. {_TO_KEEP}"
    )
    return labelled[np.flatnonzero(~is_outlier)]


def _with_capped_weights(labelled: Labelled, is_classes: bool, messages: list[str]) -> Labelled:
    weight = labelled.weight
    is_heavy = heavy_rows(weight, labelled.strata(is_classes))
    if not is_heavy.any() or tallied_counts(labelled.table, labelled.y, weight) is not None:
        return labelled
    cap = weight[~is_heavy].max()
    messages.append(
        f"The weights have {_described(labelled, weight, is_heavy)}. "
        f"{counted(int(is_heavy.sum()), 'such weight')} lowered to {cap:g} for the fit. {_TO_KEEP}"
    )
    return replace(labelled, weight=np.minimum(weight, cap))


def _with_fences(labelled: Labelled, is_classes: bool, messages: list[str]) -> Labelled:
    table = labelled.table
    numbers = table.data if is_wide(table) else table.numbers()
    names = table.schema.numeric
    dates = {column.name for column in table.schema.used if column.type == "date"}
    fences: dict[int, Fence] = {}
    for place, values in columns_with_gaps(numbers):
        fence = fence_of(values, COLUMN_RATIO, is_date=names[place] in dates)
        if fence is None:
            continue
        column = table.data[:, [place]].toarray()[:, 0] if is_wide(table) else values
        is_outlier = fence.excludes(column)
        if is_wide(table) and fence.excludes(np.zeros(1))[0]:
            continue
        # Far values that go with far targets, or with one class, carry the signal.
        targets = labelled.strata(is_classes) if is_classes else labelled.numeric_targets()
        if not fence.is_stand_in and _stand_apart(_without_copies(labelled, is_outlier, targets), targets[:, None]):
            continue
        fences[place] = fence
        if len(fences) <= _NAMED_COLUMNS:
            messages.append(
                f"Column {quoted(names[place])} has {_described(labelled, column, is_outlier, names[place] in dates)}. "
                f"{counted(int(is_outlier.sum()), 'such cell')} taken as missing. {_TO_KEEP}"
            )
    if others := [names[place] for place in list(fences)[_NAMED_COLUMNS:]]:
        messages.append(f"Outliers in {listed(others)} are taken as missing too.")
    return replace(labelled, fences=fences)


def _timeless_cells(labelled: Labelled) -> np.ndarray:
    """Without dates, since slips that were made on the same day are slips still."""
    schema = labelled.table.schema
    dates = {column.name for column in schema.used if column.type == "date"}
    places = [place for place, name in enumerate(schema.numeric) if name in dates]
    return np.delete(cells_of(labelled.table), places, axis=1)


def _without_copies(labelled: Labelled, is_flagged: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The places of the flagged rows, each once: a slip that was copied is one slip."""
    rows = np.flatnonzero(is_flagged)
    return rows[distinct_rows(cells_of(labelled.table[rows]), [targets[rows]])[0]]


def _stand_apart(rows: np.ndarray, others: np.ndarray) -> bool:
    """Whether these rows lie closer together in one of the other columns than chance would put them."""
    count = len(rows)
    if count < 2 or not others.shape[1]:
        return False
    low = others[rows].min(axis=0)
    high = others[rows].max(axis=0)
    share_between = ((others >= low) & (others <= high)).mean(axis=0)
    chance = np.where(low == high, share_between**count, count * share_between ** (count - 1))
    return bool(chance.min() * others.shape[1] < _COINCIDENCE)


def _described(labelled: Labelled, values: np.ndarray, is_outlier: np.ndarray, is_date: bool = False) -> str:
    first = int(is_outlier.argmax())
    rest = values[~is_outlier]
    shown = [shown_number(value, is_date) for value in (values[first], np.nanmin(rest), np.nanmax(rest))]
    return (
        f"the outlier {shown[0]} in row {labelled.row_numbers[first]:,}, far from the rest ({shown[1]} to {shown[2]})"
    )
