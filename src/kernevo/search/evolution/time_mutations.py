"""Mutations for trends, cycles, steps and days of the calendar. Each yields children, the most promising first."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernevo.data.times import DAYS_A_YEAR, usual_step
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Linear, Matern, Periodic
from kernevo.kernels.products import Product
from kernevo.kernels.series_atoms import DayOfMonth, DayOfYear, Step
from kernevo.search.evolution.breeder import NARROWER, WIDER, Breeder
from kernevo.search.evolution.forms import form_of_term, is_local, within_a_series
from kernevo.search.evolution.periods import calendar_periods, divided_periods, peak_periods
from kernevo.search.evolution.walks import drifting

_WEIGHT_OF_A_BEND = 0.05
_FEWEST_TIMES_ON_A_SIDE = 4  # of a step
_LONGEST_STEP_FOR_DAYS = 1.5  # in days
_FEWEST_CYCLES_OF_MANY_SERIES = 4
_FEWEST_REPEATS = 1.5


def add_step(breeder: Breeder) -> Iterator[Kernel]:
    """Adds a step in the level, at the time where one explains most of what the mother does not."""
    if not (time := breeder.table.time):
        return
    times = np.unique(_times(breeder, time))
    cuts = ((times[1:] + times[:-1]) / 2)[_FEWEST_TIMES_ON_A_SIDE - 1 : -_FEWEST_TIMES_ON_A_SIDE + 1]
    if not len(cuts):
        return
    pulls, informations = np.zeros((2, len(cuts)))
    for posterior in breeder.evidence.posteriors:
        order = np.argsort(posterior.batch.rows.clocks[time])
        counts = np.searchsorted(posterior.batch.rows.clocks[time][order], cuts)
        whitened = np.cumsum(posterior.covariance.inverse_factor()[:, order], axis=1)
        pulls += np.r_[0, np.cumsum(posterior.alpha[order])][counts]
        informations += np.r_[0, np.square(whitened).sum(axis=0)][counts]
    gains = np.square(pulls) / (2 * informations + 1e-12)
    if gains.max() > 2 * breeder.charge:
        best = int(gains.argmax())
        place = np.searchsorted(times, cuts[best])
        step = Step(_round_between(times[place - 1], times[place]), columns=(time,))
        yield breeder.plus(Product(float(pulls[best] / informations[best]) ** 2, (step,)))


def _round_between(low: float, high: float) -> float:
    """A number of few digits, in the middle half between the two."""
    digits = math.ceil(-math.log10((high - low) / 2.1))
    return float(round((low + high) / 2, digits))


def add_calendar_days(breeder: Breeder) -> Iterator[Kernel]:
    """Adds an effect for each day of the month, or of the year. A cycle would slip off months of unequal length."""
    for column in breeder.table.clocks:
        times = np.unique(_times(breeder, column))
        if not _is_date(breeder, column) or len(times) < 2 or usual_step(times) > _LONGEST_STEP_FOR_DAYS:
            continue
        for kind, period in ((DayOfMonth, DAYS_A_YEAR / 12), (DayOfYear, DAYS_A_YEAR)):
            days = Product(math.exp(breeder.evidence.log_noise), (kind(columns=(column,)),))
            if np.ptp(times) > _FEWEST_REPEATS * period:
                yield from breeder.with_new([days])


def add_cycle(breeder: Breeder) -> Iterator[Kernel]:
    """Adds a cycle in a date or in the time column."""
    output = breeder.rng.choice([batch.output for batch in breeder.evidence.batches])
    posteriors = [posterior for posterior in breeder.evidence.posteriors if posterior.batch.output == output]
    residuals = np.concatenate([posterior.alpha for posterior in posteriors])
    cycles = []
    for column in breeder.table.clocks:
        times = np.concatenate([posterior.batch.rows.clocks[column] for posterior in posteriors])
        is_date = _is_date(breeder, column)
        peaks = peak_periods(times, residuals, is_date)
        if breeder.table.series:  # a walk's slow swings pass for a cycle that is seen only a few times
            peaks = [period for period in peaks if period * _FEWEST_CYCLES_OF_MANY_SERIES <= np.ptp(times)]
        for period in dict.fromkeys([*calendar_periods(times, is_date), *peaks]):
            cycles += [breeder.new(Periodic(period), (column,), shift) for shift in (0, NARROWER)]
    yield from breeder.with_best_of([Product(1, (cycle,)) for cycle in cycles])


def repeat(breeder: Breeder) -> Iterator[Kernel]:
    """Makes a cycle of a curve in time. A curve can follow a few cycles so well that the residuals show none."""
    sites = breeder.sites()
    periods = {site.atom.period for site in sites if isinstance(site.atom, Periodic)}
    for site in sites:
        column, *others = within_a_series(site.term).columns
        if len(within_a_series(site.term).factors) > 1:
            continue
        if not others and column in breeder.table.clocks and is_local(site.atom):
            times = _times(breeder, column)
            targets = np.concatenate([batch.targets for batch in breeder.evidence.batches]).astype(float)
            detrended = targets - np.polynomial.Polynomial.fit(times, targets, 2)(times)
            is_date = _is_date(breeder, column)
            for period in [*peak_periods(times, detrended, is_date)[:1], *calendar_periods(times, is_date)[::-1]]:
                if period not in periods:
                    yield breeder.with_atoms(site, breeder.new(Periodic(period), (column,)))


def retime(breeder: Breeder) -> Iterator[Kernel]:
    """Gives a cycle a half or a third of its period: whatever repeats in one also repeats in two."""
    for site in breeder.sites():
        cycle = site.atom
        if isinstance(cycle, Periodic):
            for period in divided_periods(cycle.period, _times(breeder, cycle.columns[0])):
                gamma = cycle.gamma * math.pow(period / cycle.period, 2)
                yield breeder.with_atoms(site, replace(cycle, period=period, gamma=gamma))


def bend(breeder: Breeder) -> Iterator[Kernel]:
    """Lets the trend curve: for ever, as a parabola, or for a while."""
    if (time := breeder.table.time) and not breeder.table.series:
        line = breeder.new(Linear(), (time,))
        parabola = Product(_WEIGHT_OF_A_BEND, (line, line))
        yield from breeder.with_new([parabola])
        yield breeder.plus(Product(_WEIGHT_OF_A_BEND, (breeder.new(Matern(), (time,), WIDER),)))


def swell(breeder: Breeder) -> Iterator[Kernel]:
    """Lets a cycle grow or shrink steadily with time, as the seasons of a growing business do."""
    for site in breeder.sites():
        cycle = site.atom
        if isinstance(cycle, Periodic) and cycle.columns == (breeder.table.time,) and not breeder.table.series:
            growth = Product(site.term.weight * _WEIGHT_OF_A_BEND, (cycle, breeder.new(Linear(), cycle.columns)))
            if form_of_term(growth) not in map(form_of_term, breeder.terms):
                yield breeder.with_terms(site, Product(site.term.weight, (cycle,)), growth)


def let_drift(breeder: Breeder) -> Iterator[Kernel]:
    """Lets a cycle change its shape slowly. That of many series keeps a lasting part, from which it wanders."""
    for site in breeder.sites():
        cycle = site.atom
        if not isinstance(cycle, Periodic) or len(within_a_series(site.term).factors) > 1:
            continue
        if breeder.table.series:
            yield from breeder.with_new([drifting(site.term, cycle)])
        else:
            yield breeder.with_atoms(site, cycle, breeder.new(Matern(), cycle.columns, WIDER))


def _times(breeder: Breeder, column: str) -> np.ndarray:
    return np.concatenate([batch.rows.clocks[column] for batch in breeder.evidence.batches])


def _is_date(breeder: Breeder, column: str) -> bool:
    return breeder.table.blocks[column].type == "date"
