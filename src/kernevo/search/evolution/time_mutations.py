"""Mutations for trends and cycles. Each yields children, the most promising first."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Linear, Matern, Periodic
from kernevo.kernels.products import Product, sum_of
from kernevo.kernels.series_atoms import Walk, without_key
from kernevo.search.evolution.breeder import NARROWER, WIDER, Breeder, times_in
from kernevo.search.evolution.forms import form_of_term, is_local
from kernevo.search.evolution.periods import calendar_periods, divided_periods, peak_periods, strongest_period
from kernevo.search.evolution.walks import drifting, with_own_terms

_WEIGHT_OF_A_BEND = 0.05
_WEIGHT_OF_A_CYCLE = 0.5
_TOLD_APART = 0.5  # two periods can be told apart if they drift by this share of a cycle over the rows' span
_SAME_PERIOD = 0.01
_LEFT_BY_A_CYCLE = 0.02  # a curve that a new cycle replaces keeps this share of its weight
_FEWEST_CYCLES_OF_MANY_SERIES = 4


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
        if breeder.table.series:
            peaks = [period for period in _seen_often(peaks, times) if not _is_an_overtone(period, breeder)]
        for period in dict.fromkeys([*calendar_periods(times, is_date), *peaks]):
            cycles += [breeder.new(Periodic(period), (column,), shift) for shift in (0, NARROWER)]
    yield from breeder.with_best_of([Product(1, (cycle,)) for cycle in cycles])


def repeat(breeder: Breeder) -> Iterator[Kernel]:
    """Replaces a curve or a walk by a cycle.

    Those can follow a few cycles so well that the residuals show none. For the same reason a period that came from the
    residuals may be a little off, and this mutation corrects it.
    """
    known = sorted(site.atom.period for site in breeder.sites() if isinstance(site.atom, Periodic))
    for column in breeder.table.clocks:
        followers = [term for term in breeder.terms if _follows(without_key(term, breeder.table.key), column)]
        if not followers:
            continue
        others = [term for term in breeder.terms if term not in followers]
        faint = [term.times(_LEFT_BY_A_CYCLE) for term in followers]
        span = np.ptp(times_in(breeder.evidence, column))
        for period in _periods_of_targets(breeder, column):
            if near := [other for other in known if abs(span / period - span / other) < _TOLD_APART]:
                yield _with_period(breeder.evidence.kernel, near[0], period)
            else:
                cycle = Product(_WEIGHT_OF_A_CYCLE, (breeder.new(Periodic(period), (column,), WIDER / 2),))
                yield sum_of([*others, *faint, *with_own_terms([cycle], breeder.table)])


def _with_period(kernel: Kernel, old: float, new: float) -> Kernel:
    if isinstance(kernel, Periodic) and kernel.period == old:
        return replace(kernel, period=new)
    return kernel.with_children(*(_with_period(child, old, new) for child in kernel.children))


def _follows(term: Product, column: str) -> bool:
    atom, *others = term.atoms
    return not others and atom.columns == (column,) and (is_local(atom) or isinstance(atom, Walk))


def _periods_of_targets(breeder: Breeder, column: str) -> list[float]:
    """The strongest period in the targets, and the calendar's periods.

    Many series have the calendar's from the start. Each may have its own phase, so one series is also searched alone.
    """
    batches = breeder.evidence.batches
    times = times_in(breeder.evidence, column)
    targets = np.concatenate([batch.targets for batch in batches]).astype(float)
    is_date = _is_date(breeder, column)
    if not breeder.table.series:
        return [*strongest_period(times, targets, is_date), *calendar_periods(times, is_date)[::-1]]
    codes = np.concatenate([batch.rows.series.codes for batch in batches if batch.rows.series])
    is_first = codes == codes[0]
    periods = strongest_period(times, targets, is_date) + strongest_period(times[is_first], targets[is_first], is_date)
    return _seen_often(periods, times)


def _is_an_overtone(period: float, breeder: Breeder) -> bool:
    """Whether one of the mother's cycles has a period that is a multiple of this one."""
    multiples = [site.atom.period / period for site in breeder.sites() if isinstance(site.atom, Periodic)]
    return any(each > 1 / 2 and math.isclose(each, round(each), rel_tol=_SAME_PERIOD) for each in multiples)


def _seen_often(periods: list[float], times: np.ndarray) -> list[float]:
    """The periods that recur several times. The slow swings of many series' walks would pass for a longer cycle."""
    return [period for period in periods if period * _FEWEST_CYCLES_OF_MANY_SERIES <= np.ptp(times)]


def retime(breeder: Breeder) -> Iterator[Kernel]:
    """Gives a cycle a half or a third of its period: whatever repeats in one also repeats in two."""
    for site in breeder.sites():
        cycle = site.atom
        if isinstance(cycle, Periodic):
            for period in divided_periods(cycle.period, times_in(breeder.evidence, cycle.columns[0])):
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
    """Lets a cycle change its shape slowly. With many series the fixed cycle stays, and a drifting one is added."""
    for site in breeder.sites():
        cycle = site.atom
        if not isinstance(cycle, Periodic) or len(without_key(site.term, breeder.table.key).factors) > 1:
            continue
        if breeder.table.series:
            yield from breeder.with_new([drifting(site.term, cycle)])
        else:
            yield breeder.with_atoms(site, cycle, breeder.new(Matern(), cycle.columns, WIDER))


def _is_date(breeder: Breeder, column: str) -> bool:
    return breeder.table.blocks[column].type == "date"
