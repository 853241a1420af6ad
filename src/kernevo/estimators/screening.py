"""Keeping a few outlying targets, cells and weights from steering a fit."""

from dataclasses import replace

import numpy as np

from kernevo.data.series import rows_by_code
from kernevo.errors import counted, listed, quoted, warn
from kernevo.estimators.target_outliers import on_a_second_scale, outlying_targets, stand_apart
from kernevo.tables.checks.repeats import tallied_counts
from kernevo.tables.encoding.encoder import is_wide
from kernevo.tables.encoding.outliers import (
    COLUMN_RATIO,
    Fence,
    columns_with_gaps,
    fence_of,
    heavy_rows,
    shown_number,
)
from kernevo.tables.labelled import Dataset

_TO_KEEP = "If that is meant, use --keep-outliers (keep_outliers=True)."
_NAMED_COLUMNS = 3  # each gets a warning of its own, and the rest share one


def screened(dataset: Dataset) -> Dataset:
    """The rows without outlying targets, with outlying weights capped and fences set.

    It warns of each repair, unless `dataset.warned` shows that the user has already been told of it.
    """
    messages: dict[str, str] = {}
    if not dataset.is_classification:
        dataset = _without_outlying_targets(dataset, messages)
    dataset = _with_capped_weights(dataset, messages)
    dataset = _with_fences(dataset, messages)
    for topic, message in messages.items():
        if topic not in dataset.warned:
            warn(message)
    return replace(dataset, warned=dataset.warned.union(messages))


def _without_outlying_targets(dataset: Dataset, messages: dict[str, str]) -> Dataset:
    y = dataset.numeric_targets()
    is_outlier = outlying_targets(_in_usual_sizes(dataset))
    if is_outlier.any():
        messages["targets"] = (
            f"The target has {_described(dataset, y, is_outlier)}. "
            f"{counted(int(is_outlier.sum()), 'such row')} left out of the fit, though not of test scores. {_TO_KEEP}"
        )
        dataset = dataset[np.flatnonzero(~is_outlier)]
    is_far = on_a_second_scale(_in_usual_sizes(dataset))
    if is_far.any():
        messages["second scale"] = (
            f"The target has {_described(dataset, dataset.numeric_targets(), is_far)}. {is_far.sum():,} such rows "
            "are too many to be slips, and count in the fit: check whether they are in another unit. "
            "--keep-outliers (keep_outliers=True) silences this."
        )
    return dataset


def _in_usual_sizes(dataset: Dataset) -> Dataset:
    """Divides the targets of many series by each series' median size, so that a large series is not an outlier.

    A zero becomes 1, because it marks a day on which the series was closed.
    """
    if not dataset.table.schema.series:
        return dataset
    y = dataset.numeric_targets()
    for rows in rows_by_code(dataset.table.series_codes()).values():
        sizes = np.abs(y[rows])
        y[rows] /= np.median(sizes[sizes > 0]) if sizes.any() else 1
    return replace(dataset, y=np.where(y == 0, 1.0, y))


def _with_capped_weights(dataset: Dataset, messages: dict[str, str]) -> Dataset:
    weight = dataset.weight
    is_heavy = heavy_rows(weight, dataset.strata())
    if not is_heavy.any() or tallied_counts(dataset.table, dataset.y, weight) is not None:
        return dataset
    cap = weight[~is_heavy].max()
    messages["weights"] = (
        f"The weights have {_described(dataset, weight, is_heavy)}. "
        f"{counted(int(is_heavy.sum()), 'such weight')} lowered to {cap:g} for the fit. {_TO_KEEP}"
    )
    return replace(dataset, weight=np.minimum(weight, cap))


def _with_fences(dataset: Dataset, messages: dict[str, str]) -> Dataset:
    table = dataset.table
    numbers = table.data if is_wide(table) else table.numbers()
    names = table.schema.numeric
    fences: dict[int, Fence] = {}
    for place, values in columns_with_gaps(numbers):
        is_date = names[place] in table.schema.dates
        fence = fence_of(values, COLUMN_RATIO, is_date=is_date)
        if fence and dataset.time_column and place == dataset.time_column.place:
            fence = _open_to_later_times(fence)
        if fence is None or place == table.schema.exposure_place:
            continue
        column = table.data[:, [place]].toarray()[:, 0] if is_wide(table) else values
        is_outlier = fence.excludes(column)
        if is_wide(table) and fence.excludes(np.zeros(1))[0]:
            continue
        # Far values that go with far targets, or with one class, carry the signal.
        targets = dataset.numeric_targets()
        if not fence.stand_ins and stand_apart(dataset, is_outlier, targets, targets[:, None]).any():
            continue
        fences[place] = fence
        if len(fences) <= _NAMED_COLUMNS:
            messages[f"column {place}"] = (
                f"Column {quoted(names[place])} has {_described(dataset, column, is_outlier, is_date)}. "
                f"{counted(int(is_outlier.sum()), 'such cell')} taken as missing. {_TO_KEEP}"
            )
    if others := [names[place] for place in list(fences)[_NAMED_COLUMNS:]]:
        messages["more columns"] = f"Outliers in {listed(others)} are taken as missing too."
    return replace(dataset, fences=fences)


def _open_to_later_times(fence: Fence) -> Fence | None:
    """The lower side of a time column's fence, if it has one. An upper side would exclude the rows to forecast."""
    if fence.low == -np.inf:
        return None
    return Fence(low=fence.low, stand_ins=tuple(value for value in fence.stand_ins if value < fence.low))


def _described(dataset: Dataset, values: np.ndarray, is_outlier: np.ndarray, is_date: bool = False) -> str:
    first = int(is_outlier.argmax())
    rest = values[~is_outlier]
    outlier = shown_number(values[first], is_date, digits=10)  # enough to find it by
    low = shown_number(np.nanmin(rest), is_date)
    high = shown_number(np.nanmax(rest), is_date)
    return f"the outlier {outlier} in row {dataset.row_numbers[first]:,}, far from the rest ({low} to {high})"
