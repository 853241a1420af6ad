"""Keeping a few outlying targets, cells and weights from steering a fit."""

from dataclasses import replace

import numpy as np

from kernevo.errors import counted, listed, quoted, warn
from kernevo.estimators.training import Labelled
from kernevo.estimators.wild_targets import on_a_second_scale, outlying_targets, stand_apart
from kernevo.search.repeats import tallied_counts
from kernevo.tables.encoding import is_wide
from kernevo.tables.outliers import (
    COLUMN_RATIO,
    Fence,
    columns_with_gaps,
    fence_of,
    heavy_rows,
    shown_number,
)

_TO_KEEP = "If that is meant, use --keep-outliers (keep_outliers=True)."
_NAMED_COLUMNS = 3  # each gets a warning of its own, and the rest share one


def screened(labelled: Labelled, is_classes: bool) -> Labelled:
    """The rows without outlying targets, with outlying weights capped and fences set.

    It warns of each repair, unless that of the same column is among those already `warned` of.
    """
    messages: dict[str, str] = {}
    if not is_classes:
        labelled = _without_outlying_targets(labelled, messages)
    labelled = _with_capped_weights(labelled, is_classes, messages)
    labelled = _with_fences(labelled, is_classes, messages)
    for topic, message in messages.items():
        if topic not in labelled.warned:
            warn(message)
    return replace(labelled, warned=labelled.warned.union(messages))


def _without_outlying_targets(labelled: Labelled, messages: dict[str, str]) -> Labelled:
    y = labelled.numeric_targets()
    is_outlier = outlying_targets(labelled)
    if is_outlier.any():
        messages["targets"] = (
            f"The target has {_described(labelled, y, is_outlier)}. "
            f"{counted(int(is_outlier.sum()), 'such row')} left out of the fit, though not of test scores. {_TO_KEEP}"
        )
        labelled = labelled[np.flatnonzero(~is_outlier)]
    is_far = on_a_second_scale(labelled)
    if is_far.any():
        messages["second scale"] = (
            f"The target has {_described(labelled, labelled.numeric_targets(), is_far)}. {is_far.sum():,} such rows "
            f"are too many to leave out, and will rule the fit: check whether they are in another unit. {_TO_KEEP}"
        )
    return labelled


def _with_capped_weights(labelled: Labelled, is_classes: bool, messages: dict[str, str]) -> Labelled:
    weight = labelled.weight
    is_heavy = heavy_rows(weight, labelled.strata(is_classes))
    if not is_heavy.any() or tallied_counts(labelled.table, labelled.y, weight) is not None:
        return labelled
    cap = weight[~is_heavy].max()
    messages["weights"] = (
        f"The weights have {_described(labelled, weight, is_heavy)}. "
        f"{counted(int(is_heavy.sum()), 'such weight')} lowered to {cap:g} for the fit. {_TO_KEEP}"
    )
    return replace(labelled, weight=np.minimum(weight, cap))


def _with_fences(labelled: Labelled, is_classes: bool, messages: dict[str, str]) -> Labelled:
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
        if not fence.stand_ins and stand_apart(labelled, is_outlier, targets, targets[:, None]).any():
            continue
        fences[place] = fence
        if len(fences) <= _NAMED_COLUMNS:
            messages[f"column {place}"] = (
                f"Column {quoted(names[place])} has {_described(labelled, column, is_outlier, names[place] in dates)}. "
                f"{counted(int(is_outlier.sum()), 'such cell')} taken as missing. {_TO_KEEP}"
            )
    if others := [names[place] for place in list(fences)[_NAMED_COLUMNS:]]:
        messages["more columns"] = f"Outliers in {listed(others)} are taken as missing too."
    return replace(labelled, fences=fences)


def _described(labelled: Labelled, values: np.ndarray, is_outlier: np.ndarray, is_date: bool = False) -> str:
    first = int(is_outlier.argmax())
    rest = values[~is_outlier]
    outlier = shown_number(values[first], is_date, digits=10)  # enough to find it by
    low = shown_number(np.nanmin(rest), is_date)
    high = shown_number(np.nanmax(rest), is_date)
    return f"the outlier {outlier} in row {labelled.row_numbers[first]:,}, far from the rest ({low} to {high})"
