"""What would flatter a score or spoil a fit: rows in time, entities, copies and outliers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kernevo.errors import notify
from kernevo.estimators.arguments import has_own_splits, seed_formulas
from kernevo.estimators.screening import screened
from kernevo.kernels import as_kernel
from kernevo.tables.checks.exposure import with_exposure
from kernevo.tables.checks.repeats import copy_sets, count_copies
from kernevo.tables.checks.series import with_series
from kernevo.tables.checks.splitting import with_splitting_recognised
from kernevo.tables.columns.names import Names
from kernevo.tables.labelled import Dataset

MANY_COPIES = 0.2  # of the rows


def with_roles(dataset: Dataset, settings: Mapping[str, Any], may_be_in_time: bool) -> Dataset:
    """Recognises the dataset's times, series or groups, unless an estimator's `settings` say how to split it.

    A column that one of their formulas names keeps its role, as if its type had been given.
    """
    formulas = [settings.get("kernel"), *seed_formulas(settings.get("seed_kernels"))]
    spaces = [space for formula in formulas if formula is not None for space in as_kernel(formula).spaces]
    schema = dataset.table.schema
    index = Names(column.name for column in schema.used)
    named = {found for space in spaces for name in space.columns if (found := index.find(name))}
    dataset = dataset.with_columns(replace(schema.column(name), is_given=True) for name in named)
    if not has_own_splits(settings.get("cv")):
        dataset = with_splitting_recognised(dataset, may_be_in_time)
    if settings.get("kernel") is None:
        dataset = with_exposure(dataset)
    return dataset if settings.get("series_column") is False else with_series(dataset)


def audit(dataset: Dataset, keep_outliers: bool) -> Dataset:
    """Tells of outliers and copied rows, and returns the rows as they are to be fitted."""
    dataset.table.exposures(dataset.row_numbers)  # refuses a bad one before its row can be taken for an outlier
    if not keep_outliers:
        dataset = screened(dataset)
    _tell_of_copies(dataset)
    return dataset


def _tell_of_copies(dataset: Dataset) -> None:
    targets = dataset.numeric_targets()
    sets = copy_sets(dataset.table, targets, dataset.is_classification)
    if sets is None or count_copies(sets) <= MANY_COPIES * len(sets):
        return
    _, leaders, sets = np.unique(sets, return_index=True, return_inverse=True)
    copy = int(np.argmax(leaders[sets] != np.arange(len(sets))))
    numbers = dataset.row_numbers
    notify(
        f"{count_copies(sets):,} of the {len(sets):,} rows are copies: row {numbers[copy]:,} duplicates row "
        f"{numbers[leaders[sets[copy]]]:,}. The hold-out and auto's folds keep copies on one side, and each counts in "
        "the fit."
    )
