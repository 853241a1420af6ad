"""Many series in one table. Each is learned in multiples of its own size, so that a large one drowns no other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernevo import limits
from kernevo.data.series import SeriesRows, means_by_code, rows_by_code
from kernevo.data.timetable import Timetable
from kernevo.errors import InputError, listed, notify
from kernevo.model.expansion import Blended, Expansion
from kernevo.model.heads import Head, ValueHead
from kernevo.model.losses import Pinball
from kernevo.model.series import Series
from kernevo.model.transforms import Transform
from kernevo.svm.blockwise import fit_series
from kernevo.svm.data import TrainingData
from kernevo.svm.solver import Status
from kernevo.svm.training import learn_maps
from kernevo.tables.checks.dependence import codes_of
from kernevo.tables.columns.schema import Schema
from kernevo.tables.columns.zones import in_local_time
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.labelled import Dataset
from kernevo.tables.time_column import TimeColumn

_STEPS_OF_THE_USUAL_SPREAD = 3  # that each series is credited with, so that a short one is not trusted too far
_LEAST_SPREAD = 0.1  # so that a series that never moves does not settle the shared terms
_LOWEST_LEVEL = 0.05  # of a series' size
_HEAD_START_OF_LOGS = 0.05  # for each step. What series share is nearly always a factor
_LARGEST_FACTOR = 3.0
_STATIC = "the same throughout each series"


class Scaled(NamedTuple):
    """The `rows` as they are learned. Many series are in order of series and time, and in multiples of their `sizes`.

    A size is the mean absolute target. A series of zeros has the size 0 and nothing to teach, and its targets are ones.
    """

    rows: Dataset
    sizes: np.ndarray | None = None

    @classmethod
    def of(cls, dataset: Dataset, is_blockwise: bool) -> "Scaled":
        if not is_blockwise:
            return cls(dataset)
        assert dataset.splitting.times is not None
        dataset = dataset[np.lexsort((dataset.splitting.times, dataset.table.series_codes()))]
        codes = dataset.table.series_codes()
        sizes = means_by_code(np.abs(dataset.as_rates().numeric_targets()), codes)
        if not sizes.any():
            raise InputError("Every target is 0, so there is nothing to learn.")
        y = np.array(dataset.table.exposures())
        np.divide(dataset.numeric_targets(), sizes[codes], out=y, where=sizes[codes] > 0)
        return cls(replace(dataset, y=y), sizes)


class Scales(NamedTuple):
    """For the series with these `codes`: the `factors` by which their means add up, and their errors' `spreads`."""

    codes: np.ndarray
    factors: np.ndarray
    spreads: np.ndarray

    def spreads_of(self, codes: np.ndarray) -> np.ndarray:
        """For series that were learned from."""
        return self.spreads[np.searchsorted(self.codes, codes)]


def without_static_columns(dataset: Dataset) -> Dataset:
    """Without those that never change within a series, whose own size and terms stand for them."""
    table = dataset.table
    codes = table.series_codes()
    firsts = np.unique(codes, return_index=True)[1][codes]
    free = [column for column in table.schema.used if not column.is_given and column.name != dataset.time_name]
    cells = {column: codes_of(table.values(column.name)) for column in free}
    static = [column for column, own in cells.items() if np.array_equal(own, own[firsts])]
    if static:
        notify(f"Left out {listed(column.name for column in static)}: {_STATIC}.")
    return dataset.with_columns(column.left_out(_STATIC) for column in static)


def series_data(dataset: Dataset, sizes: np.ndarray, head: Head) -> tuple[Encoder, TrainingData]:
    """As `prepare`, for rows that are `Scaled`. Their order depends on no target."""
    key = dataset.table.schema.series
    encoder = Encoder.fit(dataset.table, "mixed", dataset.weight, dataset.fences, unflagged=key)
    codes = dataset.table.series_codes()
    rows_to_come = np.searchsorted(codes, codes, "right") - np.arange(len(codes))
    if rows_to_come.max() > limits.SERIES_ROWS:
        notify(f"Each series is learned from its latest {limits.SERIES_ROWS:,} rows.")
    rows = np.flatnonzero((rows_to_come <= limits.SERIES_ROWS) & (sizes[codes] > 0))
    rates = dataset[rows].as_rates()
    assert isinstance(head, ValueHead)
    series = SeriesRows(key, codes[rows], np.ones(len(rows)))
    y = head.targets(rates.y)
    data = TrainingData(encoder(rates.table), y, rates.weight, 0, rates.splitting, rates.row_numbers, head.loss, series)
    return encoder, with_spreads(data)


def with_spreads(data: TrainingData) -> TrainingData:
    """Each series' spread is its mean step on the scale that is learned, over the median series'."""
    if data.series is None:
        return data
    codes = data.series.codes
    is_within = codes[1:] == codes[:-1]
    spreads = _relative(np.abs(np.diff(data.y))[is_within], codes[1:][is_within], codes.max() + 1).clip(_LEAST_SPREAD)
    return replace(data, series=replace(data.series, spreads=spreads[codes]))


def _relative(values: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Each series' mean over the median one's."""
    means = means_by_code(values, codes, count)
    if not means.any():
        return np.ones(count)
    counts = np.bincount(codes, minlength=count)
    ratios = means / np.median(means[means > 0])
    shrunk = (counts * ratios + _STEPS_OF_THE_USUAL_SPREAD) / (counts + _STEPS_OF_THE_USUAL_SPREAD)
    return np.asarray(shrunk)


def steadiest_transform(dataset: Dataset) -> Transform | None:
    """That under which a series' steps depend least on its level, by their likelihood under Laplace's law.

    The rows are `Scaled`.
    """
    y = dataset.as_rates().numeric_targets()
    codes = dataset.table.series_codes()
    is_step = codes[1:] == codes[:-1]
    is_step &= np.bincount(codes[1:], is_step & (np.diff(y) != 0))[codes[1:]] > 0  # a constant series tells nothing
    steps = np.abs(np.diff(y))[is_step]
    levels = np.maximum((y[1:] + y[:-1])[is_step] / 2, _LOWEST_LEVEL)
    owners = codes[1:][is_step]

    def deviance(transform: Transform | None) -> float:
        slopes = transform.inverse_slope(levels) if transform else np.ones(len(levels))
        scales = slopes * means_by_code(steps / slopes, owners)[owners]
        return float(np.log(scales).sum()) - (_HEAD_START_OF_LOGS * len(steps) if transform is Transform.LOG else 0)

    return min([*(transform for transform in Transform if transform.takes(y).all()), None], key=deviance)


def fitted_series(winner: Blended, data: TrainingData, head: ValueHead, threads: int) -> tuple[Expansion, Scales]:
    """The winner on all the series, and what that tells of each."""
    assert data.series is not None
    maps = learn_maps(data, np.arange(len(data)), [winner.kernel], threads)
    try:
        fit = fit_series(winner.kernel, maps, data, winner.C)
    except np.linalg.LinAlgError:
        raise InputError(f"Cannot fit {winner.kernel} on many series: {Status.INDEFINITE.reason}.") from None
    codes, places = np.unique(data.series.codes, return_inverse=True)
    factors = np.ones(len(codes))
    if head.stops_at_zero and not isinstance(head.loss, Pinball):
        true, fitted = (np.bincount(places, data.weight * head.labels(y).clip(0)) for y in (data.y, fit.fitted))
        factors = np.divide(true, fitted, out=factors, where=fitted > 0).clip(1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
    return fit.expansion, Scales(codes, factors, np.sqrt(_relative(fit.surprises, places, len(codes))))


def series_of(scaled: Scaled, encoder: Encoder, scales: Scales | None) -> Series | None:
    """What a forecast needs to know of a numeric target's rows in time."""
    dataset = scaled.rows
    times = dataset.splitting.times
    if dataset.time_column is None or times is None or dataset.is_classification or not np.ptp(times):
        return None
    codes = dataset.table.series_codes()
    each = list(rows_by_code(codes).values())
    names = encoder.key_codes(dataset.table[np.array([rows[0] for rows in each])])
    ends = np.array([times[rows].max() for rows in each])
    longest = max((np.unique(times[rows]) for rows in each), key=len)
    sizes, spreads = np.ones((2, len(ends)))
    if scaled.sizes is not None and scales is not None:
        sizes[scales.codes] = scales.factors
        sizes *= scaled.sizes
        spreads[scales.codes] = scales.spreads
    return Series(names, ends, _timetable(dataset.table.schema, dataset.time_column, longest, times), sizes, spreads)


def _timetable(schema: Schema, time: TimeColumn, longest: np.ndarray, times: np.ndarray) -> Timetable:
    """In local time. `longest` has the distinct times of the series that has most."""
    zone = schema.column(schema.numeric[time.place]).zone if time.is_date else ""
    longest, everything = (np.unique(in_local_time(each, zone)) for each in (longest, times))
    return Timetable.of(longest, everything, time.is_date)
