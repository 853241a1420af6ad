"""Which columns name a row's series: the fewest that make each time unique."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from kernevo.data.distinct import distinct_rows
from kernevo.data.series import joint_codes
from kernevo.errors import InputError, in_prose, notify, quoted
from kernevo.tables.checks.dependence import codes_of, n_levels
from kernevo.tables.checks.names import names_a_time
from kernevo.tables.checks.repeats import cells_of
from kernevo.tables.checks.time_order import rises
from kernevo.tables.columns.names import SERIES_PARAMETER
from kernevo.tables.columns.schema import Table
from kernevo.tables.labelled import Dataset

_NEARLY_ALL = 0.9
_MOST_KEY_COLUMNS = 3
_MOST_CANDIDATES = 10
_FEWEST_STEPS = 6  # of a series, on average
#: A series has a row at this share of the table's times between its first and last. Irregular events have far fewer.
_LEAST_FILL = 0.3


def with_series(dataset: Dataset) -> Dataset:
    """Adds the key of the series that a regression table in time order shows, or checks the key that the user gave."""
    schema = dataset.table.schema
    times = dataset.splitting.times
    if schema.series and dataset.is_classification:
        raise InputError(f"{SERIES_PARAMETER} is for a numeric target, and the task is classification. See --task.")
    if schema.series and dataset.time_column is None:
        raise InputError(f"{SERIES_PARAMETER} needs each row's time too. Name it with time_column (--time-column).")
    if schema.series or dataset.is_classification or dataset.time_column is None or not schema.columns:
        return dataset
    assert times is not None
    time_name = schema.numeric[dataset.time_column.place]
    key = _key_of(dataset.table, times, time_name)
    if not key:
        return dataset
    table = dataset.table.with_series(key)
    notify(
        f"Each {in_prose([quoted(name) for name in key])} is a series of its own, {table.series_codes().max() + 1:,} "
        "in all. --series names other columns, and --no-series (series_column=False) none."
    )
    return replace(dataset, table=table).in_time(schema.names.index(time_name), is_recognised=True)


def date_of_a_grid(table: Table) -> str | None:
    """Finds a column of dates at which nearly every series has a row, in order.

    That column tells the time even if the target does not follow it.
    """
    for name in table.schema.dates:
        times = table.column(name)
        n_times = len(np.unique(times))
        if np.isnan(times).any() or not _FEWEST_STEPS <= n_times <= len(table) / 2:
            continue
        if key := _key_of(table, times, name):
            series = joint_codes(codes_of(table.values(each)) for each in key)
            if len(table) >= _NEARLY_ALL * n_times * (series.max() + 1) and rises(times, series):
                return name
    return None


def _key_of(table: Table, times: np.ndarray, time_name: str) -> tuple[str, ...]:
    """The fewest columns that make each time unique, or () if none do. Rows that are wholly equal count once."""
    steps = codes_of(times)
    if n_levels(steps) >= _NEARLY_ALL * len(table):
        return ()
    rows = distinct_rows(cells_of(table), [])[0]
    steps = steps[rows]
    if n_levels(steps) >= _NEARLY_ALL * len(rows):
        return ()
    codes = {name: codes_of(table.values(name))[rows] for name in _candidates(table, time_name)}
    names = [name for name in codes if 1 < n_levels(codes[name]) <= len(rows) / _FEWEST_STEPS]
    names = sorted(names, key=lambda name: -_fill(joint_codes([codes[name]]), steps))[:_MOST_CANDIDATES]
    counts = {name: n_levels(codes[name]) + 1 for name in names}
    for size in range(1, _MOST_KEY_COLUMNS + 1):
        found = {}
        for key in combinations([name for name in table.schema.names if name in names], size):
            if math.prod(counts[name] for name in key) * n_levels(steps) >= _NEARLY_ALL * len(steps):
                series = joint_codes(codes[name] for name in key)
                if _are_series(series, steps):
                    found[key] = series.max()
        if found:
            return min(found, key=found.__getitem__)
    return ()


def _candidates(table: Table, time_name: str) -> Sequence[str]:
    """The columns that may name a series: categories, text, and whole numbers whose type the user did not give."""
    schema = table.schema
    numbers = [
        column.name
        for column in schema.used
        if column.type == "number" and not (column.is_given or column.missing or names_a_time(column.name))
    ]
    whole = [name for name in numbers if name != time_name and not (table.column(name) % 1).any()]
    texts = [column.name for column in schema.used if column.type == "text" and not column.is_given]
    return [*schema.categories, *texts, *whole]


def _are_series(series: np.ndarray, steps: np.ndarray) -> bool:
    n_pairs = joint_codes([series, steps]).max() + 1
    is_long = n_pairs >= _FEWEST_STEPS * (series.max() + 1)
    return bool(n_pairs >= _NEARLY_ALL * len(steps) and is_long and _fill(series, steps) >= _LEAST_FILL)


def _fill(series: np.ndarray, steps: np.ndarray) -> float:
    first = np.full(series.max() + 1, steps.max())
    last = np.zeros(series.max() + 1, int)
    np.minimum.at(first, series, steps)
    np.maximum.at(last, series, steps)
    return float((joint_codes([series, steps]).max() + 1) / (last - first + 1).sum())
