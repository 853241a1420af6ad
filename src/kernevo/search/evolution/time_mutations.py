"""Mutations for trends and cycles. Each yields children, the most promising first."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Linear, Matern, Periodic
from kernevo.kernels.products import Product
from kernevo.search.evolution.breeder import NARROWER, WIDER, Breeder
from kernevo.search.evolution.forms import form_of_term, is_local
from kernevo.search.evolution.periods import divided_periods, likely_periods

_WEIGHT_OF_A_BEND = 0.05


def add_cycle(breeder: Breeder) -> Iterator[Kernel]:
    """Adds a cycle in a date or in the time column."""
    output = breeder.rng.choice([batch.output for batch in breeder.evidence.batches])
    posteriors = [posterior for posterior in breeder.evidence.posteriors if posterior.batch.output == output]
    residuals = np.concatenate([posterior.alpha for posterior in posteriors])
    cycles = []
    for column in breeder.table.clocks:
        times = np.concatenate([posterior.batch.rows.clocks[column] for posterior in posteriors])
        for period in likely_periods(times, residuals, _is_date(breeder, column)):
            cycles += [breeder.new(Periodic(period), (column,), shift) for shift in (0, NARROWER)]
    yield from breeder.with_best_of([Product(1, (cycle,)) for cycle in cycles])


def repeat(breeder: Breeder) -> Iterator[Kernel]:
    """Makes a cycle of a curve in time. A curve can follow a few cycles so well that the residuals show none."""
    sites = breeder.sites()
    if any(isinstance(site.atom, Periodic) for site in sites):
        return
    for site in sites:
        column, *others = site.term.columns
        if not others and column in breeder.table.clocks and is_local(site.atom):
            times = _times(breeder, column)
            for period in reversed(likely_periods(times, np.zeros(len(times)), _is_date(breeder, column))):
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
    if time := breeder.table.time:
        line = breeder.new(Linear(), (time,))
        parabola = Product(_WEIGHT_OF_A_BEND, (line, line))
        if form_of_term(parabola) not in map(form_of_term, breeder.terms):
            yield breeder.plus(parabola)
        yield breeder.plus(Product(_WEIGHT_OF_A_BEND, (breeder.new(Matern(), (time,), WIDER),)))


def swell(breeder: Breeder) -> Iterator[Kernel]:
    """Lets a cycle grow or shrink steadily with time, as the seasons of a growing business do."""
    for site in breeder.sites():
        cycle = site.atom
        if isinstance(cycle, Periodic) and cycle.columns == (breeder.table.time,):
            growth = Product(site.term.weight * _WEIGHT_OF_A_BEND, (cycle, breeder.new(Linear(), cycle.columns)))
            if form_of_term(growth) not in map(form_of_term, breeder.terms):
                yield breeder.with_terms(site, Product(site.term.weight, (cycle,)), growth)


def let_drift(breeder: Breeder) -> Iterator[Kernel]:
    """Lets a cycle change its shape slowly."""
    for site in breeder.sites():
        if isinstance(site.atom, Periodic) and len(site.term.factors) == 1:
            yield breeder.with_atoms(site, site.atom, breeder.new(Matern(), site.atom.columns, WIDER))


def _times(breeder: Breeder, column: str) -> np.ndarray:
    return np.concatenate([batch.rows.clocks[column] for batch in breeder.evidence.batches])


def _is_date(breeder: Breeder, column: str) -> bool:
    return breeder.table.blocks[column].type == "date"
