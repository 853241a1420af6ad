"""Noticing that rows are a series in time, which a shuffled split flatters: each test row has neighbours to copy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernevo.tables.encoding import is_wide
from kernevo.tables.schema import Table
from kernevo.times import SECONDS_A_DAY, SECONDS_A_YEAR

_FEWEST_TIMES = 20
_STANDARD_ERRORS = 4.0
_SEASONS = (7 * SECONDS_A_DAY, SECONDS_A_YEAR)
_TIME_WORD = re.compile(
    r"(?:t|ts|dt|ym|time|timestamp|datetime|epoch|date|created|updated"
    r"|second|minute|hour|day|week|month|quarter|year|period|step|tick|cycle)s?",
    re.IGNORECASE,
)
_LEAST_STAMP = 1e5  # from here whole numbers in order are such as 199501, 20000131 or seconds since 1970
_STEP_TOLERANCE = 0.25
#: The autocorrelation from which the target follows a column. A key that was left out may be no time at all, and
#: files are often sorted by something else, so it takes more.
_FOLLOWS_TIME = 0.3
_FOLLOWS_KEY = 0.8
_LEAST_SHARE_OF_VARIANCE = 0.06
_HARMONICS = 8  # of a season; enough to follow one that goes by months
_IN_ORDER = 0.9  # of the steps from row to row; several series may stand one below the other
_TREND = 0.3  # the least correlation with time
_TREND_TERMS = 3  # a parabola
_ORDER_ROWS = 2000  # the first so many show whether a column is in order
_LEAST_SPREAD = 1e-300  # so that a constant target divides by no zero
_RCOND = 1e-6  # harmonics coincide where the times are coarse, as the days of a week are


@dataclass(frozen=True, eq=False)
class _Clock:
    """A column that may tell the time. It `ticks` if it runs through the rows in their order, as a series does."""

    name: str
    times: np.ndarray
    ticks: bool


def followed_column(table: Table, targets: np.ndarray) -> str | None:
    """A date or counter in whose order neighbouring rows have like targets.

    `targets` has shape (n_rows, n_outputs): the target's ranks, or a flag for each class.
    """
    if _is_sorted_by_class(targets):
        return None
    variance = float(targets.var(axis=0).sum())
    rows = np.arange(len(targets))
    clocks = list(_clocks(table))
    for clock in clocks:
        # Where times only describe the rows, a smooth dependence on them is an ordinary effect.
        unexplained = targets if clock.ticks else _without_trend_and_seasons(targets, clock.times)
        if _follows(unexplained, clock.times, _FOLLOWS_TIME, variance):
            return clock.name
    # A day of the month, or a key that was left out, only shows that the rows themselves are in order.
    names = [clock.name for clock in clocks if clock.ticks]
    names += [column.name for column in table.schema.columns if column.counts_rows and not column.used]
    steps = np.diff(targets, axis=0)
    if not names or (steps >= 0).all() or (steps <= 0).all():
        return None
    unexplained = _without_blocks(targets, table)
    for name in names:
        least = _FOLLOWS_TIME if _has_time_word(name) else _FOLLOWS_KEY
        if _follows(unexplained, rows, least, variance):
            return name
    return None


def trending_columns(table: Table, targets: np.ndarray) -> tuple[str, ...]:
    """The dates and counters with which the target rises or falls."""
    centred = targets - targets.mean(axis=0)
    names = []
    for clock in _clocks(table):
        is_known = ~np.isnan(clock.times)
        places = np.unique(clock.times[is_known], return_inverse=True)[1]
        places = (places - places.mean()) / places.std()
        spread = np.sqrt(np.square(centred[is_known]).mean(axis=0)).clip(min=_LEAST_SPREAD)
        correlation = np.abs(places @ centred[is_known] / len(places) / spread).max()
        if correlation > max(_TREND, _STANDARD_ERRORS / np.sqrt(len(places))):
            names.append(clock.name)
    return tuple(names)


def _clocks(table: Table) -> Iterator[_Clock]:
    """Each date, and each number that counts the rows off."""
    if is_wide(table) or len(table) < _FEWEST_TIMES:
        return
    numbers = table.numbers()
    steps = np.diff(numbers[:_ORDER_ROWS], axis=0)
    rises = (steps > 0).sum(axis=0)
    falls = (steps < 0).sum(axis=0)
    is_in_order = np.maximum(rises, falls) > _IN_ORDER * (rises + falls)
    dates = {column.name for column in table.schema.used if column.type == "date"}
    for place, name in enumerate(table.schema.numeric):
        times = numbers[:, place]
        if not (name in dates or is_in_order[place]) or len(np.unique(times)) < _FEWEST_TIMES:
            continue
        if name in dates:
            yield _Clock(name, times, bool(is_in_order[place]))
            continue
        moves = steps[np.abs(steps[:, place]) > 0, place]
        is_regular = np.isclose(moves, np.median(moves), rtol=_STEP_TOLERANCE).mean() > _IN_ORDER
        is_whole = not np.nansum(times % 1)
        is_counter = is_whole and is_regular and len(moves) > _IN_ORDER * len(steps)
        is_stamp = is_whole and np.nanmin(times) >= _LEAST_STAMP and np.nanmax(times) < 2 * np.nanmin(times)
        if is_counter or is_stamp or _has_time_word(name):
            yield _Clock(name, times, bool(is_regular or is_stamp))


def _has_time_word(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(map(_TIME_WORD.fullmatch, words))


def _without_blocks(targets: np.ndarray, table: Table) -> np.ndarray:
    """The targets less the mean of each long run of one level, since files are often sorted by a category."""
    is_start = np.zeros(len(targets) - 1, bool)
    for name in table.schema.categories:
        changes = np.diff(table.text(name).codes) != 0
        if changes.sum() < len(targets) / _FEWEST_TIMES:
            is_start |= changes
    blocks = np.append(0, np.cumsum(is_start))
    return targets - _means(targets, blocks)[blocks]


def _means(targets: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(places, output) / np.bincount(places) for output in targets.T])


def _follows(targets: np.ndarray, times: np.ndarray, least: float, variance: float) -> bool:
    """Whether the mean target at one time is like that at the next, and that likeness is much of the `variance`."""
    is_known = ~np.isnan(times)
    centred = targets[is_known] - targets[is_known].mean(axis=0)
    places = np.unique(times[is_known], return_inverse=True)[1]
    means = _means(centred, places)
    covariance = (means[1:] * means[:-1]).mean(axis=0).sum()
    correlation = max(least, _STANDARD_ERRORS / np.sqrt(len(means)))
    is_correlated = covariance > correlation * np.square(means).mean(axis=0).sum()
    return bool(is_correlated and covariance > _LEAST_SHARE_OF_VARIANCE * variance)


def _without_trend_and_seasons(targets: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    seconds = np.nan_to_num(seconds, nan=np.nanmedian(seconds))
    ranks = np.unique(seconds, return_inverse=True)[1]
    columns = [np.vander(ranks / ranks.max(), _TREND_TERMS)]
    for period in _SEASONS:
        if np.ptp(seconds) > 2 * period:
            angles = np.outer(2 * np.pi * seconds / period, 1 + np.arange(_HARMONICS))
            columns += [np.sin(angles), np.cos(angles)]
    design = np.hstack(columns)
    return targets - design @ np.linalg.lstsq(design, targets, rcond=_RCOND)[0]


def _is_sorted_by_class(targets: np.ndarray) -> bool:
    """Whether each class is one run of rows."""
    return bool(np.count_nonzero(np.diff(targets, axis=0), axis=0).max() <= 2)
