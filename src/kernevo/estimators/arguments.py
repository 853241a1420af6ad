"""A user's X, y, weights, groups and folds, as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kernevo.errors import InputError, counted, listed, notify, warn
from kernevo.kernels import Kernel
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.given_labels import groups_of, labels_of, row_weights
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.columns.targets import is_missing
from kernevo.tables.labelled import Dataset, mixes_text_and_numbers

#: The number of folds for rows with times, where the fit does not set one.
_FORWARD_FOLDS = 3


def read_arguments(X: Any, y: Any, sample_weight: Any, groups: Any, hints: Hints, task: str) -> Dataset:
    """Every row that was given, with or without a target."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    name = getattr(y, "name", None)
    groups = groups_of(groups)
    table = infer_table(X, hints)
    y = labels_of(y)
    if len(y) != len(table) and table.schema.width:
        raise InputError(f"X and y have inconsistent numbers of samples: {len(table):,} and {len(y):,}.")
    if groups is not None and np.shape(groups) != (len(y),):
        raise InputError(f"groups must have one value for each of the {len(y):,} rows.")
    groups = None if groups is None else np.asarray(groups)
    dataset = Dataset.of(table, y, task, str(name) if name else None, weight=sample_weight, groups=groups)
    return dataset.in_time(hints.time)


def key_labels(series_column: Any) -> tuple[Any, ...]:
    """The parameter `series_column` as a tuple, whether it names one column, several or none."""
    if series_column is None or series_column is False:
        return ()
    return tuple(series_column) if isinstance(series_column, list | tuple) else (series_column,)


def seed_formulas(seed_kernels: Sequence[Kernel | str] | Kernel | None) -> Sequence[Kernel | str]:
    """The parameter `seed_kernels` as a sequence, whether it holds one formula, several or none."""
    if isinstance(seed_kernels, str | Kernel):
        return [seed_kernels]
    return seed_kernels or ()


def has_own_splits(cv: Any) -> bool:
    """Whether `cv` is a splitter or index pairs, and not just a number of folds."""
    return not isinstance(cv, Integral | None)


def trainable(dataset: Dataset, cv: Any = None, usual_folds: int | None = _FORWARD_FOLDS, X: Any = None) -> Dataset:
    """The rows that have a target, an input and a weight above zero, with their folds.

    A splitter is shown all the rows, as `X` if that is given, so that its row numbers mean what the user meant.
    """
    if not dataset.table.schema.width:
        raise InputError(f"Found 0 feature(s) (shape=({len(dataset.table)}, 0)) while a minimum of 1 is required.")
    if len(dataset) < 2:
        raise InputError(f"Found {counted(len(dataset), 'sample')}: at least 2 rows are needed.")
    weight = row_weights(dataset.weight, len(dataset))
    has_target = ~is_missing(dataset.y)
    if has_target.any() and not has_target.all():
        notify(f"Left out {counted(int((~has_target).sum()), 'row')} with no target.")
    is_empty = has_target & ~dataset.table.has_input()
    if is_empty.any() and not is_empty[has_target].all():
        notify(f"Left out {counted(int(is_empty.sum()), 'row')} with no input.")
        has_target &= ~is_empty
    y = _without_gaps(dataset.y, has_target)
    dataset = replace(dataset, y=y, weight=weight)
    runs_forward = dataset.splitting.times is not None and not has_own_splits(cv)
    if runs_forward and not has_target.all():  # rows that are yet to be forecast must not take a fold
        return trainable(dataset[np.flatnonzero(has_target)], cv, usual_folds)
    has_many_series = bool(dataset.table.schema.series)
    if has_many_series:
        usual_folds = usual_folds and _FORWARD_FOLDS
    splitting = dataset.splitting.with_cv(cv, dataset.table.data if X is None else X, y, usual_folds, has_many_series)
    dataset = replace(dataset, splitting=splitting)
    is_kept = has_target & (weight > 0)
    if not is_kept.any():
        raise InputError("No row has both a target and a weight above zero.")
    if not is_kept.all():
        if dataset.is_classification:
            _warn_of_weightless_classes(y[has_target], weight[has_target])
        dataset = dataset[np.flatnonzero(is_kept)]
    if dataset.splitting.given is not None:
        return replace(dataset, splitting=replace(dataset.splitting, given=dataset.splitting.given.usable()))
    return dataset


def _without_gaps(y: np.ndarray, has_target: np.ndarray) -> np.ndarray:
    """Fills each missing target with another label, so that the array can have the labels' own type."""
    if not has_target.any():
        raise InputError("Input y contains NaN in every row: no row has a target.")
    if not has_target.all():
        y = np.where(has_target, y, y[has_target][0])
    if y.dtype.kind == "O" and not isinstance(y[0], str) and not mixes_text_and_numbers(y):
        y = np.array(y.tolist())
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise InputError("Input y contains infinity.")
    return y


def _warn_of_weightless_classes(y: np.ndarray, weight: np.ndarray) -> None:
    weighted = set(y[weight > 0].tolist())
    if weightless := [label for label in dict.fromkeys(y[weight == 0].tolist()) if label not in weighted]:
        warn(f"Every row of {listed(weightless)} has a weight of 0, so the model does not know that class.")
