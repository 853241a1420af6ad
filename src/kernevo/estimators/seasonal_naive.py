"""The seasonal-naive forecast: the last season of the training rows, repeated. With no season, their last value."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import correlate

from kernevo.data.series import rows_by_code
from kernevo.data.times import SECONDS_A_DAY, SECONDS_A_YEAR, usual_step

_CALENDAR_SEASONS = np.r_[SECONDS_A_DAY * np.array([1 / 24, 1, 7]), SECONDS_A_YEAR / np.array([12, 4, 1])]
_CALENDAR_TOLERANCE = 0.03  # a season this close to one of the calendar's is taken to be that one
_MOST_STEPS = 2**17  # only this many of the latest steps are searched for a season
_MOST_SERIES = 100
_FEWEST_PAIRS = 6  # of values a lag apart
_LARGEST_ERROR_RATIO = 0.6  # of repeating a season, over that of holding the last value for as long
_STANDARD_ERRORS = 3.0
_TIED_RATIO = 0.1  # a season's multiples repeat as well as it does, to within this
_MOST_SEASONS_BACK = 4  # to find a value where the last season has a gap
_ROUNDING = 1e-9  # of the target's variance


@dataclass(frozen=True, eq=False)
class SeasonalNaive:
    """The mean target at each distinct training time, in order. `step` and `period` are in the times' own unit."""

    times: np.ndarray
    values: np.ndarray
    step: float
    period: float | None

    @classmethod
    def for_each(
        cls, codes: np.ndarray, times: np.ndarray, y: np.ndarray, weight: np.ndarray, is_date: bool
    ) -> "dict[int, SeasonalNaive]":
        """Fits a forecast for each series, by its code.

        All share one season, which is found in the longest series. Dates are in seconds.
        """
        each = {}
        for code, rows in rows_by_code(codes).items():
            distinct, index = np.unique(times[rows], return_inverse=True)
            each[code] = distinct, np.bincount(index, weight[rows] * y[rows]) / np.bincount(index, weight[rows])
        longest = sorted(each.values(), key=lambda series: -len(series[0]))[:_MOST_SERIES]
        step, period = 0.0, None
        if len(longest[0][0]) > _FEWEST_PAIRS:
            step = usual_step(longest[0][0])
            if lag := _seasonal_lag(longest, step):
                period = _by_the_calendar(lag * step) if is_date else lag * step
        return {code: cls(*series, step, period) for code, series in each.items()}

    def predict(self, times: np.ndarray) -> np.ndarray:
        """A forecast for each time. A missing time gets the last value."""
        if self.period is None:
            return np.full(len(times), self.values[-1])
        end = self.times[-1] + self.step / 2
        in_last_season = end - (end - np.nan_to_num(times, nan=self.times[-1])) % self.period
        places = self._nearest(in_last_season)
        for seasons_back in reversed(range(_MOST_SEASONS_BACK)):  # so that the latest has the last word
            wanted = in_last_season - seasons_back * self.period
            nearest = self._nearest(wanted)
            is_present = np.abs(self.times[nearest] - wanted) <= self.step / 2
            places[is_present] = nearest[is_present]
        return self.values[places]

    def _nearest(self, times: np.ndarray) -> np.ndarray:
        midpoints = (self.times[1:] + self.times[:-1]) / 2
        return np.searchsorted(midpoints, times)


def _by_the_calendar(seconds: float) -> float:
    is_near = np.abs(_CALENDAR_SEASONS - seconds) <= _CALENDAR_TOLERANCE * _CALENDAR_SEASONS
    return float(_CALENDAR_SEASONS[is_near][0]) if is_near.any() else seconds


def _seasonal_lag(each: list[tuple[np.ndarray, np.ndarray]], step: float) -> int | None:
    """The shortest lag, in steps, at which values are much more alike than at the lags below it.

    `each` has a series' times and values. They all count alike, whatever their sizes.
    """
    of_each = [_variogram(times, values / (values.std() or 1), step) for times, values in each]
    sums, pairs = np.zeros((2, max(len(own) for own, _ in of_each)))
    for own, own_pairs in of_each:
        sums[: len(own)] += own * own_pairs
        pairs[: len(own)] += own_pairs
    variogram = sums / np.maximum(pairs, 1)
    lags = np.flatnonzero(pairs >= _FEWEST_PAIRS)[1:]
    if len(lags) < 2:
        return None
    mean_below = np.cumsum(variogram[lags])[:-1] / np.arange(1, len(lags))
    lags = lags[1:]
    ratios = (variogram[lags] + _ROUNDING) / (mean_below + _ROUNDING)
    is_seasonal = ratios < np.minimum(_LARGEST_ERROR_RATIO, np.exp(-2 * _STANDARD_ERRORS / np.sqrt(pairs[lags])))
    if not is_seasonal.any():
        return None
    first = lags[ratios <= ratios[is_seasonal].min() + _TIED_RATIO][0]
    same_dip = lags[(lags >= first) & (lags < first + first / 2)]
    return int(same_dip[variogram[same_dip].argmin()])


def _variogram(times: np.ndarray, values: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """For each lag from 0 to half the series: the detrended values' mean squared difference, and its count of pairs."""
    steps_back = np.rint((times[-1] - times) / step)
    is_recent = steps_back < _MOST_STEPS
    slots = steps_back[is_recent].astype(int)
    values = values[is_recent]
    design = np.column_stack([np.ones(len(slots)), slots])
    detrended = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    counts = np.bincount(slots)
    is_filled = (counts > 0).astype(float)
    series = np.bincount(slots, detrended) / np.maximum(counts, 1)

    def lagged_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.asarray(correlate(first, second, method="fft")[len(first) - 1 :][: len(first) // 2 + 1])

    pairs = np.rint(lagged_sums(is_filled, is_filled))
    squares = lagged_sums(series**2, is_filled) + lagged_sums(is_filled, series**2)
    differences = np.maximum(squares - 2 * lagged_sums(series, series), 0)
    return differences / np.maximum(pairs, 1), pairs
