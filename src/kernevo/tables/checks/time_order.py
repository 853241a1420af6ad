"""Recognising rows that are a series in time, which a shuffled split flatters: each test row has neighbours to copy.

A date or a counter tells the time if the rows come in its order, alone or within a key, and the target follows it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import takewhile
from typing import TypeAlias

import numpy as np

from kernevo.data.distinct import distinct_rows
from kernevo.data.times import SECONDS_A_DAY
from kernevo.tables.checks.dependence import (
    STANDARD_ERRORS,
    beyond_a_curve,
    beyond_a_forest,
    centred,
    codes_of,
    is_sorted,
    n_levels,
    unexplained,
    within,
)
from kernevo.tables.checks.names import CALENDAR_PARTS, names_a_row, names_a_time, names_an_origin
from kernevo.tables.columns.dates import YEARS, is_between, spell_dates
from kernevo.tables.columns.names import spaced_words
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.encoder import is_wide
from kernevo.tables.time_column import filled

_FEWEST_TIMES = 20
_FEWEST_TIMES_OF_A_CALENDAR = 8  # distinct times suffice if they are dates or years, or if each series has each once
_NEARLY_ALL = 0.9
_STEP_TOLERANCE = 0.25  # of the usual step, as months and rounded decimal years need
_FIRST_ROWS = 5_000  # so many rows show whether a column is in order
_ROWS_A_KEY = 4
_MOST_KEYS = 20
_FEWEST_LIVES = 10
_LAGS = range(1, 13)  # up to a season of months
#: The autocorrelation from which the target follows a clock. Files are often sorted by something else before their
#: rows are numbered, so it takes more where only a count speaks for the clock.
_FOLLOWS_A_TIME = 0.1
_FOLLOWS_A_COUNT = 0.5
_LEAST_SHARE_OF_A_COUNT = 0.03  # of the variance. Less may be the misfit of the other columns
_SECONDS_SINCE_1970 = (6e8, 2.6e9)
_TREND = 0.3  # the least correlation with time
_LEAST_SPREAD = 1e-300  # so that a constant target divides by no zero


#: The column that names the series (None if several do, or none does), and each row's series code.
_Key: TypeAlias = tuple[str | None, np.ndarray]


class _Kind(IntEnum):
    """The kind of evidence that a column tells the time, the strongest first."""

    CALENDAR = 0  # dates, or numbers that spell them
    TIME = 1  # even steps, under a name such as `week`
    ROW_NUMBER = 2
    QUANTITY = 3  # it may as well be a dose that was raised in steps


@dataclass(frozen=True, eq=False)
class Clock:
    """The column, or the parts of a date, that may tell each row's time.

    If it has an `owner`, that column names entities, and the times are each entity's own age.
    """

    names: tuple[str, ...]
    times: np.ndarray
    kind: _Kind
    owner: str | None = None


def followed_clock(table: Table, targets: np.ndarray, is_classes: bool) -> Clock | None:
    """The clock that tells the rows' time, if one does. A row with no time gets that of the row before."""
    if is_wide(table) or len(table) < _FEWEST_TIMES or (is_classes and is_sorted(targets, is_classes)):
        return None
    clocks = sorted(_clocks(table), key=lambda clock: clock.kind)
    keys = _keys(table) if clocks else []
    for clock in clocks:
        times = filled(clock.times)
        for key, series in _series_in_order(clock, times, keys):
            if _is_followed(clock, times, series, table, targets, is_classes):
                is_age = clock.kind is not _Kind.CALENDAR and _do_lives_differ(times, series)
                may_own = key is not None and table.schema.named and not table.schema.column(key).is_given
                return Clock(clock.names, times, clock.kind, key if is_age and may_own else None)
    return None


def trending_columns(table: Table, targets: np.ndarray) -> tuple[str, ...]:
    """The dates and counters with which the target rises or falls."""
    if is_wide(table) or len(table) < _FEWEST_TIMES:
        return ()
    names = []
    for clock in _clocks(table):
        is_date = clock.names[0] in table.schema.dates
        if len(clock.names) > 1 or clock.names[0] not in table.schema.numeric or not (is_date or rises(clock.times)):
            continue
        is_known = ~np.isnan(clock.times)
        places = centred(codes_of(clock.times[is_known]))
        known = centred(targets[is_known])
        spread = (places.std() * known.std(axis=0)).clip(min=_LEAST_SPREAD)
        correlation = np.abs(places @ known / len(places) / spread).max()
        if correlation > max(_TREND, STANDARD_ERRORS / np.sqrt(len(places))):
            names.append(clock.names[0])
    return tuple(names)


def _clocks(table: Table) -> Iterator[Clock]:
    """Each column that may tell the time, whatever the order of the rows. A date in several columns is one clock."""
    counters = [name for name, values in table.identifiers.items() if isinstance(values, np.ndarray)]
    for name in dict.fromkeys([*table.schema.dates, *table.schema.numeric, *counters]):
        values = table.column(name)
        kind = _kind_of(name, values, name in table.schema.dates)
        if kind is not None and name != table.schema.exposure:
            yield Clock((name,), values, kind)
    by_part = {spaced_words(name): name for name in table.schema.numeric}
    first = next((place for place, part in enumerate(CALENDAR_PARTS) if part in by_part), 0)
    names = tuple(by_part[part] for part in takewhile(by_part.__contains__, CALENDAR_PARTS[first:]))
    if len(names) > 1:
        parts = np.column_stack([filled(table.column(name)) for name in names])
        yield Clock(names, np.unique(parts, axis=0, return_inverse=True)[1].astype(float), _Kind.CALENDAR)


def _kind_of(name: str, values: np.ndarray, is_date: bool) -> _Kind | None:
    if names_an_origin(name):
        return None
    if not (is_date or names_a_time(name) or rises(values)) or np.isfinite(values).mean() < _NEARLY_ALL:
        return None
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < _FEWEST_TIMES_OF_A_CALENDAR:
        return None
    if is_date:
        is_time_of_day = distinct[0] >= 0 and distinct[-1] < SECONDS_A_DAY
        return _Kind.CALENDAR if not is_time_of_day or len(distinct) > _NEARLY_ALL * len(values) else None
    steps = np.diff(distinct)
    is_even = np.isclose(steps, np.median(steps), rtol=_STEP_TOLERANCE).mean() > _NEARLY_ALL
    is_whole = not (distinct % 1).any()
    if names_a_row(name) and not names_a_time(name):
        return _Kind.ROW_NUMBER if is_whole else None
    are_years = is_between(distinct, YEARS).all() and (is_even or names_a_time(name))
    are_since_1970 = any(is_between(distinct / unit, _SECONDS_SINCE_1970).all() for unit in (1, 1000))  # s or ms
    if are_years or (is_whole and (are_since_1970 or spell_dates(name, distinct))):
        return _Kind.CALENDAR
    if names_a_time(name):
        return _Kind.TIME if is_even else _Kind.QUANTITY
    return _Kind.QUANTITY if is_whole and is_even else None


def rises(times: np.ndarray, series: np.ndarray | None = None) -> bool:
    """Whether the first rows' times nearly always step one way, within each series. The latest may come first."""
    times = times[:_FIRST_ROWS]
    steps = np.diff(times)
    if series is not None:
        order = np.argsort(series[:_FIRST_ROWS], kind="stable")
        steps = np.diff(times[order])[np.diff(series[order]) == 0]
    counts = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(max(counts) >= _NEARLY_ALL * sum(counts))


def _keys(table: Table) -> list[_Key]:
    """Each column that may name a row's series, the coarsest first. Several may do so together."""
    schema = table.schema
    numbers = [name for name in schema.numeric if not names_a_time(name) and name not in schema.dates]
    names = schema.categories + [name for name in numbers if not np.nansum(table.column(name)[:_FIRST_ROWS] % 1)]
    codes = {name: codes_of(table.values(name)) for name in names}
    coarsest = sorted(codes, key=lambda name: n_levels(codes[name]))[:_MOST_KEYS]
    keys: list[_Key] = [(name, codes[name]) for name in coarsest]
    categories = [codes[name] for name in schema.categories]
    runs = [own for _, own in keys if np.count_nonzero(np.diff(own)) < len(table) / _ROWS_A_KEY]
    for several in (categories, runs):
        if len(several) > 1:
            keys.append((None, distinct_rows(np.array(several, float).T, [])[1]))
    return [(name, own) for name, own in keys if 1 < n_levels(own) <= len(table) / _ROWS_A_KEY]


def _series_in_order(clock: Clock, times: np.ndarray, keys: list[_Key]) -> Iterator[_Key]:
    """Yields each way to divide the rows into series that come in the clock's order. One series may have all rows."""
    codes = codes_of(times)
    n_times = n_levels(codes)
    is_long = n_times >= _FEWEST_TIMES or clock.kind is _Kind.CALENDAR
    # An hour of the day rises too, but then starts again. So do series that stand one below the other with no key.
    starts_again = abs(np.corrcoef(codes, np.arange(len(codes)))[0, 1]) < _NEARLY_ALL
    is_in_order = rises(times) and (clock.kind is _Kind.CALENDAR or not starts_again)
    has_ties = n_times < _NEARLY_ALL * len(times)  # a counter with ties does not number the rows
    if is_long and is_in_order and not (has_ties and clock.kind >= _Kind.ROW_NUMBER):
        yield None, np.zeros(len(times), int)
    if n_times == len(times) and is_in_order:
        return
    for key, series in keys:
        if rises(times, series):
            n_pairs = len(np.unique((series + 1) * n_times + codes))
            has_each_once = n_pairs >= _NEARLY_ALL * len(times)
            do_times_move = n_pairs >= _ROWS_A_KEY * n_levels(series)
            if has_each_once or (clock.kind is _Kind.CALENDAR and do_times_move):
                yield key, series


def _do_lives_differ(times: np.ndarray, series: np.ndarray) -> bool:
    """Whether many series each end at a time of their own, as engines that run until they fail do."""
    ends = np.full(series.max() + 2, -np.inf)
    np.maximum.at(ends, series, times)
    _, counts = np.unique(ends[np.isfinite(ends)], return_counts=True)
    return bool(counts.sum() >= _FEWEST_LIVES and counts.max() < counts.sum() / 2)


def _is_followed(
    clock: Clock, times: np.ndarray, series: np.ndarray, table: Table, targets: np.ndarray, is_classes: bool
) -> bool:
    """Whether targets that are near in time are alike.

    The weaker the evidence for the clock, the more of the target is first explained by the other columns.
    """
    ties_broken = np.random.default_rng(0).random(len(times))
    order = np.lexsort((ties_broken, times, series))
    if clock.kind >= _Kind.ROW_NUMBER and (is_sorted(targets, is_classes) or _is_sorted_by_another(table, clock)):
        return False
    own = within(targets, series)
    left = within(unexplained(own, table, clock.names), series)
    if clock.kind <= _Kind.TIME:
        return any(_follows(each[order], series[order], _FOLLOWS_A_TIME, _LAGS) for each in (own, left))

    def is_left_in(residuals: np.ndarray, rows: np.ndarray) -> bool:
        if clock.kind is _Kind.QUANTITY:
            residuals = beyond_a_curve(residuals, times[rows])
        is_much = np.square(residuals).sum() > _LEAST_SHARE_OF_A_COUNT * np.square(own[rows]).sum()
        return is_much and _follows(residuals, series[rows], _FOLLOWS_A_COUNT, _LAGS[:1])

    first = order[:_FIRST_ROWS]
    return is_left_in(left[order], order) and is_left_in(beyond_a_forest(left[first], table[first], clock.names), first)


def _is_sorted_by_another(table: Table, clock: Clock) -> bool:
    """Whether the rows are in the order of a measurement, which a count of them then only repeats."""
    steps = np.diff(table.numbers()[:_FIRST_ROWS], axis=0)
    ups, downs = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    is_in_order = (np.minimum(ups, downs) == 0) & (ups + downs >= _FEWEST_TIMES)
    return any(table.schema.numeric[place] not in clock.names for place in np.flatnonzero(is_in_order))


def _follows(targets: np.ndarray, series: np.ndarray, least: float, lags: range) -> bool:
    """Whether the autocorrelation within a series is above `least` at one of the lags, and beyond chance."""
    squares = np.square(targets).sum()
    if not squares:
        return False
    products = [np.vdot(targets[lag:] * (series[lag:] == series[:-lag])[:, None], targets[:-lag]) for lag in lags]
    return bool(max(products) / squares > max(least, STANDARD_ERRORS / np.sqrt(len(targets))))
