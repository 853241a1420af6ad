"""`forecast`: the next steps of every series, with their predictions and intervals."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from kernevo import limits
from kernevo.analysis.uncertainty.intervals import check_conformal, intervals_of
from kernevo.data.series import joint_codes, places_among, places_within
from kernevo.data.times import SECONDS_A_DAY
from kernevo.errors import InputError, in_prose, listed, notify, quoted
from kernevo.model.fitted import Model
from kernevo.model.series import Series
from kernevo.tables.columns.new_rows import new_table
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text
from kernevo.tables.columns.zones import has_changes, in_local_time, in_utc

_RESULTS = ("prediction", "lower", "upper")
_FUTURE = "the table of future rows (X, or --future FILE)"
_NEAR = 0.25  # of a step. A given row this close to a forecast's time counts as being at that time
_LAST_SECOND = 253_402_300_799  # of the year 9999


def forecast(model: Model, horizon: int, X: Any = None, coverage: float = 0.9) -> pl.DataFrame:
    """Forecasts the next `horizon` times of each series. `X` has the other columns that the model reads."""
    series = known_series(model)
    check_conformal(model, coverage)
    if isinstance(horizon, bool) or not isinstance(horizon, Integral) or horizon < 1:
        raise InputError(f"horizon (--horizon) is a whole number of steps, from 1, not {quoted(horizon)}.")
    if int(horizon) * len(series) > limits.FORECAST_ROWS:
        raise InputError(f"That is {int(horizon) * len(series):,} rows, and the limit is {limits.FORECAST_ROWS:,}.")
    needed = other_columns(model)
    if needed and X is None:
        keys = in_prose([quoted(name) for name in (*model.schema.series, _time_name(model))])
        raise InputError(
            f"A forecast needs the future values of {listed(needed, len(needed))}. Give a table of them as X, or as "
            f"--future FILE, with each row's {keys}."
        )
    given = None if X is None else new_table(X, model.schema, optional_columns(model))
    table = _later_rows(model, series, given, int(horizon))
    if needed and given is not None:
        table = _with_columns_of(given, table, model, int(horizon))
    predictions = model.predict(table)
    lower, upper = intervals_of(model, table, predictions, coverage).T
    results = [pl.Series(name, values) for name, values in zip(_RESULTS, (predictions, lower, upper), strict=True)]
    own = [*(_key_column(name, table.text(name)) for name in model.schema.series), _time_column(model, table)]
    return pl.DataFrame(
        [each.alias(f"{each.name} (input)") if each.name in _RESULTS else each for each in own] + results
    )


def known_series(model: Model) -> Series:
    if model.series is not None:
        return model.series
    if model.head.n_classes:
        raise InputError("A forecast is of numbers, and this model predicts classes. Predict rows with later times.")
    if model.origin.time_column is None:
        raise InputError("This model has no time column. Fit it again with time_column (--time-column).")
    raise InputError("This model does not know its series' steps. Fit it again, or predict rows with later times.")


def other_columns(model: Model) -> list[str]:
    """The columns that the model reads, apart from the time and the key."""
    optional = optional_columns(model)
    return [column.name for column in model.schema.inputs if column.name not in optional]


def optional_columns(model: Model) -> frozenset[str]:
    """The columns that the user's future rows may lack."""
    return model.unread.union(model.schema.series, [_time_name(model)])


def later_times(model: Model, ends: np.ndarray, count: int) -> np.ndarray:
    """The next `count` times after each of the `ends`, in shape (n_ends, count)."""
    timetable = known_series(model).timetable
    zone = model.time.zone_in(model.schema) if timetable.follows_the_clock else ""
    times = timetable.after(in_local_time(ends, zone), count)
    if model.time.is_date and times.max() > _LAST_SECOND:
        raise InputError("That horizon lies past the year 9999.")
    return in_utc(times.ravel(), zone).reshape(times.shape)


def _time_name(model: Model) -> str:
    return model.schema.numeric_name(model.time.place)


def _later_rows(model: Model, series: Series, given: Table | None, horizon: int) -> Table:
    """The rows to forecast, with only their keys and times.

    A series that first appears in the `given` rows starts after the latest known time.
    """
    schema = model.schema
    key = [levels for levels in model.encoder.levels if levels.column in schema.series]
    names = {
        each.column: np.array(list(each.codes), object)[own] for each, own in zip(key, series.names.T, strict=True)
    }
    ends = series.ends
    if given is not None and key and given.absent.isdisjoint(schema.series):
        new = given[model.series_numbers(given) < 0]
        new = new[np.unique(new.series_codes(), return_index=True)[1]]
        names = {name: np.r_[own, new.column(name)] for name, own in names.items()}
        ends = np.r_[ends, np.full(len(new), ends.max())]
    texts = {name: Text.of(own.tolist()) for name, own in names.items()}
    columns = (_key_column(name, text).rank("dense").fill_null(0).to_numpy() for name, text in texts.items())
    order = np.argsort(joint_codes(columns))
    numbers = np.full((len(ends) * horizon, len(schema.numeric)), np.nan, order="F")
    numbers[:, model.time.place] = later_times(model, ends[order], horizon).ravel()
    empty = dict.fromkeys(schema.categories + schema.strings, Text(np.zeros(len(numbers), np.int32), [""]))
    texts = {name: text[np.repeat(order, horizon)] for name, text in texts.items()}
    return Table(numbers, schema, empty | texts, absent=model.unread.difference(schema.series))


def _with_columns_of(given: Table, later: Table, model: Model, horizon: int) -> Table:
    """Fills each later row with the cells of the given row that has the same key and time."""
    time = model.time
    key = [name for name in model.schema.series if name not in given.absent]
    places = _places_in(given, later, model, key, horizon)
    is_planned = (places >= 0).reshape(-1, horizon).any(axis=1)
    if is_planned.any() and not is_planned.all():
        notify(f"Left out {np.count_nonzero(~is_planned):,} series for which {_FUTURE} has no row at the next times.")
        rows = np.flatnonzero(np.repeat(is_planned, horizon))
        later = later[rows]
        places = places[rows]
    if (places < 0).any():
        row = later[np.flatnonzero(places < 0)[:1]]
        cells = [f"{quoted(name)} {quoted(row.column(name)[0])}" for name in key]
        cells.append(f"{quoted(time.name)} {_time_column(model, row)[0]}")
        raise InputError(f"There is no row for {in_prose(cells)} in {_FUTURE}.")
    table = given[places]
    numbers = np.array(table.numbers(), order="F")
    numbers[:, time.place] = time.times(later)
    texts = {**table.texts, **{name: later.text(name) for name in model.schema.series}}
    return replace(table, data=numbers, texts=texts, absent=table.absent & later.absent)


def _places_in(given: Table, later: Table, model: Model, key: list[str], horizon: int) -> np.ndarray:
    """For each later row, the place of the given one with the same `key` and time, or −1.

    Given rows without the key serve every series, and rows without the time are taken in order, or one for all times.
    """
    time = model.time
    known = [_names(model, given, name) for name in key]
    wanted = [_names(model, later, name) for name in key]
    given_times = time.times(given)
    if _time_name(model) in given.absent or np.isnan(given_times).all():
        turns = places_within(joint_codes([np.zeros(len(given)), *known]))
        if turns.max(initial=0) >= horizon:
            raise InputError(f"With more rows than the horizon, {_FUTURE} needs the column {quoted(time.name)}.")
        later_turns = np.arange(len(later)) % horizon if turns.any() else np.zeros(len(later))
        return places_among([*known, turns], [*wanted, later_turns])
    times = time.times(later)
    distinct = np.unique(times)
    nearest = distinct[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, given_times)]
    is_near = np.abs(nearest - given_times) < _NEAR * known_series(model).timetable.step
    return places_among([*known, np.where(is_near, nearest, np.inf)], [*wanted, times])


def _names(model: Model, table: Table, name: str) -> np.ndarray:
    """A key column's cells, each in its training spelling if it has one."""
    levels = next(each for each in model.encoder.levels if each.column == name)
    text = table.text(name)
    spellings = list(levels.codes)
    pairs = zip(levels.codes_of(text.values), text.values, strict=True)
    return np.array([spellings[code] if code >= 0 else value for code, value in pairs], object)[text.codes]


def _key_column(name: str, text: Text) -> pl.Series:
    """A key column for the result. It holds integers if all its names are whole numbers, and text otherwise."""
    names = pl.Series(name, [None, *text.values[1:]], pl.String)
    numbers = names.cast(pl.Int64, strict=False)
    return (numbers if numbers.cast(pl.String).equals(names) else names).gather(text.codes)


def _time_column(model: Model, table: Table) -> pl.Series:
    """Days, moments or numbers, as the training rows had them."""
    time = model.time
    times = time.times(table)
    if not time.is_date:
        return pl.Series(time.name, times if (times % 1).any() else times.astype(np.int64))
    moments = pl.Series(time.name, np.rint(times * 1e6).astype("M8[us]"))
    if zone := time.zone_in(model.schema):
        return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone if has_changes(zone) else "UTC")
    are_days = known_series(model).timetable.step >= SECONDS_A_DAY and not (times % SECONDS_A_DAY).any()
    return moments.cast(pl.Date) if are_days else moments
