"""Many series in one table. Each is learned in multiples of its own size, so that a large one drowns no other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernevo import limits
from kernevo.data.series import SeriesRows, means_by_code, rows_by_code
from kernevo.errors import InputError, listed, notify
from kernevo.model.expansion import Blended, Expansion
from kernevo.model.heads import Head, ValueHead
from kernevo.model.losses import Pinball
from kernevo.svm.blockwise import fit_series
from kernevo.svm.data import TrainingData
from kernevo.svm.solver import Status
from kernevo.svm.training import learn_maps
from kernevo.tables.checks.dependence import codes_of
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.labelled import Dataset

_STEPS_OF_THE_USUAL_SPREAD = 3  # each series is credited with so many typical steps, lest a short one mislead
_LEAST_AMPLITUDE = 0.1  # so that a series that never moves does not settle the shared terms
# How long a run of zeros must be to show that a series had not yet opened, or had closed.
_FEWEST_ROWS_OF_A_RUN = 8
_LEAST_SHARE_OF_A_RUN = 0.05
_FAR_LONGER = 3
_MOST_FACTOR = 3.0
_BISECTIONS = 24
_STATIC = "the same throughout each series"


class Scaled(NamedTuple):
    """The `rows` as they are learned. Many series are in order of series and time, and in multiples of their `sizes`.

    A size is the mean absolute target while the series `is_open`. The rows of a closed series have nothing to teach,
    and get the target 1.
    """

    rows: Dataset
    sizes: np.ndarray | None = None
    is_open: np.ndarray | None = None

    @classmethod
    def of(cls, dataset: Dataset, is_blockwise: bool) -> "Scaled":
        if not is_blockwise:
            return cls(dataset)
        assert dataset.splitting.times is not None
        dataset = dataset[np.lexsort((dataset.splitting.times, dataset.table.series_codes()))]
        codes = dataset.table.series_codes()
        rates = dataset.as_rates().numeric_targets()
        if not rates.any():
            raise InputError("Every target is 0, so there is nothing to learn.")
        is_open = np.concatenate([_while_open(rates[rows]) for rows in rows_by_code(codes).values()])
        sizes = means_by_code(np.abs(rates[is_open]), codes[is_open], codes.max() + 1)
        y = np.array(dataset.table.exposures())
        np.divide(dataset.numeric_targets(), sizes[codes], out=y, where=is_open)
        return cls(replace(dataset, y=y), sizes, is_open)


def _while_open(y: np.ndarray) -> np.ndarray:
    """Flags a series' rows, except a run of zeros at either end that is far longer than any run within it."""
    active = np.flatnonzero(y)
    is_open = np.full(len(y), len(active) > 0)
    if len(active) >= _FEWEST_ROWS_OF_A_RUN:
        longest = max(_FEWEST_ROWS_OF_A_RUN, _LEAST_SHARE_OF_A_RUN * len(y), _FAR_LONGER * np.diff(active).max())
        is_open[: active[0]] = active[0] < longest
        is_open[active[-1] + 1 :] = len(y) - 1 - active[-1] < longest
    return is_open


class Scales(NamedTuple):
    """For each series, the factor on its size that makes its means add up, and the relative spread of its errors."""

    factors: np.ndarray
    spreads: np.ndarray


def without_static_columns(dataset: Dataset) -> Dataset:
    """Leaves out the columns that never change within a series, since its own size and terms stand for them."""
    table = dataset.table
    codes = table.series_codes()
    firsts = np.unique(codes, return_index=True)[1][codes]
    free = [column for column in table.schema.used if not column.is_given and column.name != dataset.time_name]
    cells = {column: codes_of(table.values(column.name)) for column in free}
    static = [column for column, own in cells.items() if np.array_equal(own, own[firsts])]
    if static:
        notify(f"Left out {listed(column.name for column in static)}: {_STATIC}.")
    return dataset.with_columns(column.left_out(_STATIC) for column in static)


def series_data(dataset: Dataset, is_open: np.ndarray, head: Head) -> tuple[Encoder, TrainingData]:
    """Does what `prepare` does, for rows that are `Scaled`. Their order depends on no target."""
    key = dataset.table.schema.series
    encoder = Encoder.fit(dataset.table, "mixed", dataset.weight, dataset.fences, key, dataset.time_name)
    codes = dataset.table.series_codes()
    counts = np.cumsum(is_open)
    rows_to_come = counts[np.searchsorted(codes, codes, "right") - 1] - counts + 1
    if rows_to_come.max() > limits.SERIES_ROWS:
        notify(f"Each series is learned from its latest {limits.SERIES_ROWS:,} rows.")
    rows = np.flatnonzero((rows_to_come <= limits.SERIES_ROWS) & is_open)
    rates = dataset[rows].as_rates()
    assert isinstance(head, ValueHead)
    series = SeriesRows(key, codes[rows], np.ones(len(rows)))
    y = head.targets(rates.y)
    data = TrainingData(encoder(rates.table), y, rates.weight, 0, rates.splitting, rates.row_numbers, head.loss, series)
    return encoder, with_amplitudes(data)


def with_amplitudes(data: TrainingData) -> TrainingData:
    """Gives each series its amplitude: its mean step on the learned scale, divided by that of the median series."""
    if data.series is None:
        return data
    codes = data.series.codes
    is_within = codes[1:] == codes[:-1]
    amplitudes = _relative(np.abs(np.diff(data.y))[is_within], codes[1:][is_within], codes.max() + 1).clip(
        _LEAST_AMPLITUDE
    )
    return replace(data, series=replace(data.series, amplitudes=amplitudes[codes]))


def _relative(values: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Each series' mean divided by that of the median series, and drawn towards 1 if the series is short."""
    means = means_by_code(values, codes, count)
    if not means.any():
        return np.ones(count)
    counts = np.bincount(codes, minlength=count)
    ratios = means / np.median(means[means > 0])
    shrunk = (counts * ratios + _STEPS_OF_THE_USUAL_SPREAD) / (counts + _STEPS_OF_THE_USUAL_SPREAD)
    return np.asarray(shrunk)


def fitted_series(winner: Blended, data: TrainingData, head: ValueHead, threads: int) -> tuple[Expansion, Scales]:
    """Fits the winner on all the series, and gives each one's scales.

    Undoing a transform gives less than the mean. A factor makes up for that, and keeps a series' zeros at zero. What
    the factor cannot make up, as in a series of rare events, is added to the series' level.
    """
    assert data.series is not None
    maps = learn_maps(data, np.arange(len(data)), [winner.kernel], threads)
    try:
        fit = fit_series(winner.kernel, maps, data, winner.C)
    except np.linalg.LinAlgError:
        raise InputError(f"Cannot fit {winner.kernel} on many series: {Status.INDEFINITE.reason}.") from None
    codes = data.series.codes
    spreads = np.sqrt(_relative(fit.surprises, codes, codes.max() + 1))
    factors = np.ones(len(spreads))
    if isinstance(head.loss, Pinball):
        return fit.expansion, Scales(factors, spreads)

    def totals_at(shifts: np.ndarray) -> np.ndarray:
        return np.bincount(codes, data.weight * head.predictions((fit.fitted + shifts[codes])[:, None]))

    shifts = np.zeros(len(spreads))
    totals = np.bincount(codes, data.weight * head.labels(data.y))
    if head.transform:
        factors = (totals / np.maximum(totals_at(shifts), np.finfo(float).eps)).clip(1 / _MOST_FACTOR, _MOST_FACTOR)
    for step in np.ptp(np.r_[data.y, fit.fitted]) / 2 ** np.arange(1, _BISECTIONS):
        shifts += step * np.sign(totals - factors * totals_at(shifts))
    *terms, levels = fit.expansion.members
    is_first = np.diff(codes, prepend=-1) > 0
    levels = replace(levels, coefficients=levels.coefficients + (is_first * shifts[codes])[:, None])
    return replace(fit.expansion, members=(*terms, levels)), Scales(factors, spreads)
