"""The periods that a clock column may have: those of the calendar, and the peaks of a periodogram."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.optimize import minimize_scalar

from kernevo.data.times import DAYS_A_YEAR, usual_step
from kernevo.kernels.printing import rounded

CALENDAR = (1.0, 7.0, DAYS_A_YEAR / 12, DAYS_A_YEAR)  # in days
PERIOD_DIGITS = 6

_FEWEST_TIMES = 12
_FEWEST_CYCLES = 1.5  # a period must fit so often into the rows' span
_OVERSAMPLING = 8  # frequencies for each one that the span can tell apart
_MOST_FREQUENCIES = 2**21
_PEAKS = 3
_MULTIPLES = (1, 2, 3)  # a peak may be an overtone of the true cycle
_SHORT_CYCLE = 8  # a cycle is short if it has fewer time steps than this
_NEARLY_WHOLE = 0.05
_FALSE_ALARMS = 0.05  # the chance that noise alone has a peak as high as one that counts
_SNAPPING = 0.15  # a rounder period is taken if it drifts by less than this share of a cycle over the whole span
_SNAPPING_OF_A_FIT = 0.04


def calendar_periods(times: np.ndarray, is_date: bool) -> list[float]:
    """The calendar's periods that the times can show, in their units. Times that are numbers may be decimal years."""
    return _visible(CALENDAR if is_date else [1.0], np.unique(times))


def peak_periods(times: np.ndarray, residuals: np.ndarray, is_date: bool) -> list[float]:
    """The periods of the periodogram's peaks, the highest first, each with a few of its multiples."""
    distinct = np.unique(times)
    if len(distinct) < _FEWEST_TIMES:
        return []
    span = distinct[-1] - distinct[0]
    step = usual_step(distinct)
    periods = []
    for frequency in _peaks(times - distinct[0], residuals, step, span):
        first = _least_whole_multiple(1 / frequency, step, span) / frequency
        periods += [_snapped(multiple * first, step, span, is_date) for multiple in _MULTIPLES]
    return _visible(periods, distinct)


def _visible(periods: Sequence[float], distinct: np.ndarray) -> list[float]:
    if len(distinct) < _FEWEST_TIMES:
        return []
    shortest, longest = 1.9 * usual_step(distinct), np.ptp(distinct) / _FEWEST_CYCLES
    return [period for period in dict.fromkeys(periods) if shortest < period <= longest]


def strongest_period(times: np.ndarray, targets: np.ndarray, is_date: bool) -> list[float]:
    """The period of the highest peak in the detrended targets.

    The list is empty if there is none, or it is the calendar's.
    """
    distinct = np.unique(times)
    if len(distinct) < _FEWEST_TIMES:
        return []
    step, span = usual_step(distinct), np.ptp(distinct)
    shares = (times - distinct[0]) / span
    trend = np.linalg.qr(np.vander(shares, 3))[0]

    def detrended(values: np.ndarray) -> np.ndarray:
        return np.asarray(values - trend @ (trend.T @ values))

    def misfit(cycles: float) -> float:
        """A periodogram's peak is biased by a trend where the cycles are few. Least squares is not."""
        waves = np.column_stack([wave(2 * np.pi * cycles * shares) for wave in (np.sin, np.cos)])
        return float(np.linalg.lstsq(detrended(waves), left)[1].sum() or left @ left)

    left = detrended(targets)
    rough = [span * frequency for frequency in _peaks(times - distinct[0], left, step, span)[:1]]
    exact = [minimize_scalar(misfit, bounds=(cycles - 0.5, cycles + 0.5), method="bounded").x for cycles in rough]
    calendar = [span / period for period in calendar_periods(times, is_date)]  # which are tried anyway
    exact = [cycles for cycles in exact if all(abs(cycles - other) > _SNAPPING for other in calendar)]
    return _visible([_snapped(span / cycles, step, span, is_date, _SNAPPING_OF_A_FIT) for cycles in exact], distinct)


def divided_periods(period: float, times: np.ndarray) -> list[float]:
    """A half and a third of the period, unless they are short and no whole number of time steps."""
    step = usual_step(np.unique(times))
    periods = [rounded(period / multiple, PERIOD_DIGITS) for multiple in _MULTIPLES[1:]]
    in_steps = np.array(periods) / step
    is_whole = np.abs(in_steps - np.rint(in_steps)) < _NEARLY_WHOLE
    return list(compress(periods, (in_steps > _SHORT_CYCLE) | (is_whole & (in_steps > 1.9))))


def _least_whole_multiple(period: float, step: float, span: float) -> int:
    """The least multiple of a short period that is a whole number of steps.

    In monthly rows a cycle of 2.4 months is an overtone of the year, and repeats only after five of itself.
    """
    if period < _SHORT_CYCLE * step:
        for multiple in range(1, _SHORT_CYCLE):
            whole = max(1, round(multiple * period / step)) * step
            if abs(span / period - multiple * span / whole) < _SNAPPING:
                return multiple
    return 1


def _peaks(times: np.ndarray, residuals: np.ndarray, step: float, span: float) -> list[float]:
    """The frequencies of the highest peaks. The times are rounded to a fine grid, so that an FFT serves."""
    tick = max(step / _OVERSAMPLING, span * _OVERSAMPLING / _MOST_FREQUENCIES)
    size = 2 ** int(np.ceil(np.log2(_OVERSAMPLING * span / tick)))
    ticks = np.rint(times / tick).astype(int)
    frequencies = np.fft.rfftfreq(size, tick)
    is_resolved = frequencies <= 0.51 / step
    centred = residuals - residuals.mean()
    spectrum = np.fft.rfft(np.bincount(ticks, centred), size)[is_resolved]
    power = np.abs(spectrum) ** 2 / max(centred @ centred, 1e-30)
    places = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    places = places[frequencies[places] * span >= _FEWEST_CYCLES]
    places = places[power[places] > np.log(span / step / 2 / _FALSE_ALARMS)]
    found: list[float] = []
    for place in places[np.argsort(-power[places], kind="stable")]:
        below, top, above = power[place - 1 : place + 2]
        frequency = frequencies[place] + frequencies[1] * (above - below) / (2 * (2 * top - below - above))
        if all(abs(frequency - other) * span > 2 for other in found):  # nearer ones are side lobes
            found.append(float(frequency))
        if len(found) == _PEAKS:
            break
    return found


def _snapped(period: float, step: float, span: float, is_date: bool, drift: float = _SNAPPING) -> float:
    """The calendar's period, a round number or a whole number of steps, if the rows cannot tell it from this one."""
    in_steps = rounded(round(period / step) * step, PERIOD_DIGITS)
    whole = float(round(period))
    rounder = [*(CALENDAR if is_date else ()), *((in_steps, whole) if step > 1 else (whole, in_steps))]
    rounder += [rounded(period, digits) for digits in (3, 4)]
    for candidate in rounder:
        if candidate and abs(span / candidate - span / period) < drift:
            return candidate
    return rounded(period, PERIOD_DIGITS)
