"""Noticing that rows are a series in time, which a shuffled split flatters: each test row has neighbours to copy."""

import re
from collections.abc import Iterator

import numpy as np

from kernevo.tables.encoding import is_wide
from kernevo.tables.schema import Table

_FEWEST_TIMES = 20
_STANDARD_ERRORS = 4.0
_DAY = 86_400.0
_SEASONS = (7 * _DAY, 365.2425 * _DAY)
_TIME_NAME = re.compile(
    r"(?<![a-z])(?:t|time|timestamp|epoch|date|day|week|month|quarter|year|hour|period|step|tick)s?(?![a-z])", re.I
)
#: The autocorrelation from which the target follows a column. A key that was left out may be no time at all, and
#: files are often sorted by something else, so it takes more.
_FOLLOWS_TIME = 0.3
_FOLLOWS_KEY = 0.8
_LEAST_SHARE_OF_VARIANCE = 0.06
_HARMONICS = 8  # of a season; enough to follow one that goes by months
_IN_ORDER = 0.9  # of the steps from row to row; several series may stand one below the other
_TREND = 0.3  # the least correlation with time


def followed_column(table: Table, targets: np.ndarray) -> str | None:
    """A date or counter in whose order neighbouring rows have like targets.

    `targets` has shape (n_rows, n_outputs): the target's ranks, or a flag for each class.
    """
    variance = float(targets.var(axis=0).sum())
    for name, times, is_in_order in _time_columns(table):
        # Where dates only describe shuffled rows, a smooth dependence on them is an ordinary effect.
        unexplained = targets if is_in_order else _without_trend_and_seasons(targets, times)
        if _follows(unexplained, times, _FOLLOWS_TIME, variance) and not _is_sorted_by_class(targets):
            return name
    if _is_sorted_by_class(targets) or (np.diff(targets, axis=0) >= 0).all() or (np.diff(targets, axis=0) <= 0).all():
        return None
    for column in table.schema.columns:
        least = _FOLLOWS_TIME if _TIME_NAME.search(column.name) else _FOLLOWS_KEY
        if column.counts_rows and not column.used and _follows(targets, np.arange(len(targets)), least, variance):
            return column.name
    return None


def trending_columns(table: Table, targets: np.ndarray) -> tuple[str, ...]:
    """The dates and counters with which the target rises or falls."""
    centred = targets - targets.mean(axis=0)
    names = []
    for name, times, _ in _time_columns(table):
        is_known = ~np.isnan(times)
        places = np.unique(times[is_known], return_inverse=True)[1]
        places = (places - places.mean()) / places.std()
        spread = np.sqrt(np.square(centred[is_known]).mean(axis=0)).clip(min=1e-300)
        correlation = np.abs(places @ centred[is_known] / len(places) / spread).max()
        if correlation > max(_TREND, _STANDARD_ERRORS / np.sqrt(len(places))):
            names.append(name)
    return tuple(names)


def _time_columns(table: Table) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each date, and each number that counts rows off: its name, its values, and whether the rows are in order."""
    if is_wide(table) or len(table) < _FEWEST_TIMES:
        return
    numbers = table.numbers()
    steps = np.diff(numbers[:2000], axis=0)
    rises = (steps > 0).sum(axis=0)
    falls = (steps < 0).sum(axis=0)
    is_in_order = np.maximum(rises, falls) > _IN_ORDER * (rises + falls)
    dates = {column.name for column in table.schema.used if column.type == "date"}
    for place, name in enumerate(table.schema.numeric):
        if name not in dates and not is_in_order[place]:
            continue
        times = numbers[:, place]
        is_counter = np.ptp(steps[:, place]) == 0 and not (times % 1).any()
        is_time = name in dates or is_counter or _TIME_NAME.search(name)
        if is_time and len(np.unique(times)) >= _FEWEST_TIMES:
            yield name, times, bool(is_in_order[place])


def _follows(targets: np.ndarray, times: np.ndarray, least: float, variance: float) -> bool:
    """Whether the mean target at one time is like that at the next, and that likeness is much of the `variance`."""
    is_known = ~np.isnan(times)
    centred = targets[is_known] - targets[is_known].mean(axis=0)
    places = np.unique(times[is_known], return_inverse=True)[1]
    means = np.column_stack([np.bincount(places, output) / np.bincount(places) for output in centred.T])
    covariance = (means[1:] * means[:-1]).mean(axis=0).sum()
    correlation = max(least, _STANDARD_ERRORS / np.sqrt(len(means)))
    is_correlated = covariance > correlation * np.square(means).mean(axis=0).sum()
    return bool(is_correlated and covariance > _LEAST_SHARE_OF_VARIANCE * variance)


def _without_trend_and_seasons(targets: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    seconds = np.nan_to_num(seconds, nan=np.nanmedian(seconds))
    ranks = np.unique(seconds, return_inverse=True)[1]
    columns = [np.vander(ranks / ranks.max(), 3)]
    for period in _SEASONS:
        if np.ptp(seconds) > 2 * period:
            angles = np.outer(2 * np.pi * seconds / period, 1 + np.arange(_HARMONICS))
            columns += [np.sin(angles), np.cos(angles)]
    design = np.hstack(columns)
    return targets - design @ np.linalg.lstsq(design, targets, rcond=1e-6)[0]


def _is_sorted_by_class(targets: np.ndarray) -> bool:
    """Whether each class is one run of rows."""
    return bool(np.count_nonzero(np.diff(targets, axis=0), axis=0).max() <= 2)
