"""Mutations for what happens at certain times: a step in the level, and days of the calendar that stand out.

Each tries every place at once. A flag s on the rows gains (sᵀα)² / (2·sᵀA⁻¹s) in log evidence, at its best height.
"""

import math
from collections.abc import Iterator

import numpy as np

from kernevo.data.times import DAYS_A_YEAR, ROUNDING_OF_A_DATE, day_of_month, day_of_year
from kernevo.kernels import Kernel
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.products import Product
from kernevo.kernels.series_atoms import DayOfMonth, DayOfYear, StepAt
from kernevo.search.evolution.breeder import Breeder, times_in

_FEWEST_TIMES_ON_A_SIDE = 4  # of a step
_LONGEST_STEP_FOR_DAYS = 1.5  # in days
_FEWEST_MONTHS = 3
_LEAST_GAIN = 2  # a child is worth tuning if it promises this many times the charge
_TINY = 1e-12


def add_step(breeder: Breeder) -> Iterator[Kernel]:
    """Adds a step in the level, at the time where one explains most of what the mother does not."""
    if not (time := breeder.table.time):
        return
    times = np.unique(times_in(breeder.evidence, time))
    places = np.arange(_FEWEST_TIMES_ON_A_SIDE, len(times) - _FEWEST_TIMES_ON_A_SIDE + 1)
    if not len(places):
        return
    pulls, informations = np.zeros((2, len(places)))
    for posterior in breeder.evidence.posteriors:
        own = posterior.batch.rows.clocks[time]
        order = np.argsort(own)
        counts = np.searchsorted(own[order], times[places])
        whitened = np.cumsum(posterior.covariance.inverse_factor()[:, order], axis=1)
        pulls += np.r_[0, np.cumsum(posterior.alpha[order])][counts]
        informations += np.r_[0, np.square(whitened).sum(axis=0)][counts]
    gains = np.square(pulls) / (2 * informations + _TINY)
    best = int(gains.argmax())
    if gains[best] > _LEAST_GAIN * breeder.charge:
        step = StepAt(_round_between(*times[places[best] - 1 : places[best] + 1]), columns=(time,))
        yield breeder.plus(Product(float(pulls[best] / informations[best]) ** 2, (step,)))


def _round_between(low: float, high: float) -> float:
    """A number of few digits, in the middle half between the two."""
    digits = math.ceil(-math.log10((high - low) / 2.1))
    return float(round((low + high) / 2, digits))


def add_calendar_days(breeder: Breeder) -> Iterator[Kernel]:
    """Adds the day that stands out most, or an effect for each day of the month. A cycle would slip off the months."""
    if time := daily_time(breeder.table):
        each = Product(math.exp(breeder.evidence.log_noise), (DayOfMonth(columns=(time,)),))
        yield from breeder.with_new([*special_day(breeder.evidence, _LEAST_GAIN * breeder.charge), each])


def special_day(evidence: Evidence[ColumnViews], least_gain: float) -> list[Product]:
    """The term for the day of the month or of the year that gains most, if any gains enough.

    A day's gain is that without its most telling date, so that one odd date makes no holiday.
    """
    time = daily_time(evidence.batches[0].rows)
    if not time or not evidence.is_sound:
        return []
    days = np.floor(times_in(evidence, time) + ROUNDING_OF_A_DATE)
    dates, places = np.unique(days, return_inverse=True)
    pulls = np.bincount(places, np.concatenate([posterior.alpha for posterior in evidence.posteriors]))
    informations = np.bincount(places, np.concatenate([1 / posterior.variances for posterior in evidence.posteriors]))
    options = []
    for kinds, is_yearly in ((day_of_month(dates), False), (day_of_year(dates), True)):
        pull, information = np.bincount(kinds, pulls), np.bincount(kinds, informations)
        gains = np.full(len(pull), np.inf)
        np.minimum.at(gains, kinds, (pull[kinds] - pulls) ** 2 / (2 * (information[kinds] - informations) + _TINY))
        kind = int(np.where(np.bincount(kinds) > 1, gains, 0).argmax())
        if information[kind] and gains[kind] > least_gain:
            day = DayOfYear.of_kind(kind, time) if is_yearly else DayOfMonth(kind, columns=(time,))
            options.append((gains[kind], Product(float(pull[kind] / information[kind]) ** 2, (day,))))
    return [max(options, key=lambda option: option[0])[1]] if options else []


def daily_time(table: ColumnViews) -> str | None:
    """The time column, if it has dates that can show the days of a few months."""
    if not table.time or table.blocks[table.time].type != "date":
        return None
    is_long = table.span > _FEWEST_MONTHS * DAYS_A_YEAR / 12
    return table.time if is_long and table.step <= _LONGEST_STEP_FOR_DAYS else None
