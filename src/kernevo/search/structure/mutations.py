"""How a formula has children. Each inherits its parent's numbers.

A mutation is a function from a `Breeder` to children, the most promising first. A new one is a function here, and a
line in `MUTATIONS`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from kernevo.search.structure import interactions
from kernevo.search.structure.columns import VIEWS, Columns
from kernevo.search.structure.evidence import Evidence
from kernevo.search.structure.formula import Factor, Formula, Site, Term
from kernevo.search.structure.periods import divided_periods, likely_periods
from kernevo.search.structure.pruning import weakest_first, without
from kernevo.search.structure.screening import screened
from kernevo.search.structure.shapes import LOCAL_SHAPES, SHAPES, TREND

MOST_TERMS = 7

_SCREENED_SINGLES = 12
_SCREENED_GROUPS = 24
_GROUP_SIZES = (2, 2, 2, 3)
_NARROWER = 1.3  # added to log rates, for a term that is to see finer structure
_WIDER = -1.2
_FAINT = -2.0  # from its factor's mean log rate, for a column on trial
_MOST_ON_TRIAL = 40
_DROPS = 3
_LOG_WEIGHT_OF_A_BEND = -3.0


@dataclass(frozen=True, eq=False)
class Breeder:
    """The mother with her evidence, other parents, and each column's `importance`: how readily it is drawn."""

    evidence: Evidence
    fathers: tuple[Formula, ...]
    importance: np.ndarray
    view: str
    charge: float
    rng: np.random.Generator

    @property
    def mother(self) -> Formula:
        return self.evidence.formula

    @property
    def columns(self) -> Columns:
        return self.evidence.batches[0].columns

    def drawn_columns(self, count: int) -> tuple[int, ...]:
        count = min(count, int(np.count_nonzero(self.importance)))
        chances = self.importance / self.importance.sum()
        return tuple(self.rng.choice(len(chances), count, replace=False, p=chances).tolist())

    def factor(self, shape: str, columns: tuple[int, ...], shift: float = 0.0) -> Factor:
        return self.columns.factor(shape, self.view, columns, shift)

    def shuffled_sites(self) -> list[tuple[Site, Factor]]:
        """Those of the factors that may be changed. A match of levels can only lose columns, by pruning."""
        sites = [(site, factor) for site, factor in self.mother.sites() if factor.shape not in (TREND, "match")]
        return [sites[place] for place in self.rng.permutation(len(sites))]

    def with_best_of(self, terms: list[Term]) -> Iterator[Formula]:
        """The mother with each of the terms that promises to pay for itself."""
        if not terms or len(self.mother.terms) >= MOST_TERMS:
            return
        used: list[tuple[frozenset[int], float]] = []
        for gain, term in screened(self.evidence, terms):
            subject = (term.columns, term.factors[0].period)
            if gain > self.charge and subject not in used:
                used.append(subject)
                yield self.mother.plus(term)


def add(breeder: Breeder) -> Iterator[Formula]:
    """Adds the small term that best explains what the mother does not."""
    factors = []
    for column in breeder.drawn_columns(_SCREENED_SINGLES):
        factors.append(breeder.factor("matern", (column,)))
        if breeder.columns.is_number[column]:
            factors.append(breeder.factor("matern", (column,), _NARROWER))
    groups = {tuple(sorted(breeder.drawn_columns(size))) for size in breeder.rng.choice(_GROUP_SIZES, _SCREENED_GROUPS)}
    for group in sorted(groups):
        factors.append(breeder.factor("matern", group, breeder.rng.choice([0, _NARROWER])))
    yield from breeder.with_best_of([Term(0, (factor,)) for factor in factors])


def add_cycle(breeder: Breeder) -> Iterator[Formula]:
    """Adds a cycle in a date or in the time column."""
    output = breeder.rng.choice([batch.output for batch in breeder.evidence.batches])
    posteriors = [posterior for posterior in breeder.evidence.posteriors if posterior.batch.output == output]
    residuals = np.concatenate([posterior.alpha for posterior in posteriors])
    terms = []
    for column in breeder.columns.clocks:
        times = np.concatenate([posterior.batch.columns.clocks[column] for posterior in posteriors])
        for period in likely_periods(times, residuals, column in breeder.columns.dates):
            for shift in (0, _NARROWER):
                terms.append(Term(0, (replace(breeder.factor("periodic", (column,), shift), period=period),)))
    yield from breeder.with_best_of(terms)


def repeat(breeder: Breeder) -> Iterator[Formula]:
    """Makes a cycle of a curve in time. A curve can follow a few cycles so well that the residuals show none."""
    if any(factor.period for _, factor in breeder.mother.sites()):
        return
    for site, factor in breeder.mother.sites():
        column, *others = breeder.mother.terms[site.term].columns
        if others or column not in breeder.columns.clocks or factor.shape not in LOCAL_SHAPES:
            continue
        times = np.concatenate([batch.columns.clocks[column] for batch in breeder.evidence.batches])
        for period in reversed(likely_periods(times, np.zeros(len(times)), column in breeder.columns.dates)):
            yield breeder.mother.with_factors(site, replace(breeder.factor("periodic", (column,)), period=period))


def retime(breeder: Breeder) -> Iterator[Formula]:
    """Gives a cycle a half or a third of its period: whatever repeats in one also repeats in two."""
    for site, factor in breeder.shuffled_sites():
        if factor.period:
            times = np.concatenate([batch.columns.clocks[factor.columns[0]] for batch in breeder.evidence.batches])
            for period in divided_periods(factor.period, times):
                shorter = replace(factor, period=period).shifted(math.log(period / factor.period))
                yield breeder.mother.with_factors(site, shorter)


def bend(breeder: Breeder) -> Iterator[Formula]:
    """Lets the trend curve: for ever, as a parabola, or for a while."""
    time = breeder.columns.time
    if time is None or len(breeder.mother.terms) >= MOST_TERMS:
        return
    line = breeder.factor(TREND, (time,))
    parabola = Term(_LOG_WEIGHT_OF_A_BEND, (line, line))
    if all(term.outline != parabola.outline for term in breeder.mother.terms):
        yield breeder.mother.plus(parabola)
    yield breeder.mother.plus(Term(_LOG_WEIGHT_OF_A_BEND, (breeder.factor("matern", (time,), _WIDER),)))


def swell(breeder: Breeder) -> Iterator[Formula]:
    """Lets a cycle grow or shrink steadily with time, as the seasons of a growing business do."""
    for site, factor in breeder.shuffled_sites():
        if factor.period and factor.columns == (breeder.columns.time,):
            term = breeder.mother.terms[site.term]
            growth = Term(term.log_weight + _LOG_WEIGHT_OF_A_BEND, (factor, breeder.factor(TREND, factor.columns)))
            is_new = all(other.outline != growth.outline for other in breeder.mother.terms)
            if is_new and len(breeder.mother.terms) < MOST_TERMS:
                yield breeder.mother.with_terms(site.term, replace(term, factors=(factor,)), growth)


def split(breeder: Breeder) -> Iterator[Formula]:
    """Parts a term's columns into groups that do not act together, with a term for each."""
    for site, factor in breeder.shuffled_sites():
        term = breeder.mother.terms[site.term]
        is_joint = len(term.factors) == 1 and factor.shape in LOCAL_SHAPES
        if not is_joint or not 1 < len(factor.columns) <= interactions.MOST_COLUMNS:
            continue
        for groups in interactions.groupings(breeder.evidence, factor)[:2]:
            log_weight = term.log_weight - math.log(len(groups))
            terms = [Term(log_weight, (factor.on(group),)) for group in groups]
            if len(breeder.mother.terms) + len(terms) - 1 <= MOST_TERMS:
                yield breeder.mother.with_terms(site.term, *terms)


def widen(breeder: Breeder) -> Iterator[Formula]:
    """Gives a factor one more column: the one that, let in faintly, the evidence most wants more of."""
    mother = breeder.mother
    on_trial = breeder.drawn_columns(_MOST_ON_TRIAL)
    widened = mother
    for site, factor in mother.sites():
        if not factor.period and factor.shape not in (TREND, "match"):
            taken = mother.terms[site.term].columns
            outsiders = [column for column in on_trial if column not in taken and column != breeder.columns.time]
            faint = min(fmean(factor.log_rates), 0) + _FAINT - math.log(1 + len(outsiders)) / 2
            for column in outsiders:
                factor = factor.with_column(column, faint)
            widened = widened.with_factors(site, factor)
    trial = breeder.evidence.of(widened)
    if widened == mother or not trial.is_sound:
        return
    gradient, curvature, _ = trial.derivatives
    _, places = widened.places_in_theta()
    options = []
    for (site, factor), (_, wider) in zip(mother.sites(), widened.sites(), strict=True):
        for offset in range(len(factor.columns), len(wider.columns)):
            place = places[site].start + offset
            if gradient[place] > 0:
                gain = gradient[place] ** 2 / (2 * curvature[place, place] + 1e-12)
                log_rate = min(fmean(factor.log_rates), 0) - 1
                options.append((gain, mother.with_factors(site, factor.with_column(wider.columns[offset], log_rate))))
    for gain, child in sorted(options, key=lambda option: -option[0]):
        if gain > breeder.charge / 4:
            yield child


def drop(breeder: Breeder) -> Iterator[Formula]:
    """Drops a weak column or term, which the others may make up for once they are tuned."""
    for part in weakest_first(breeder.evidence)[:_DROPS]:
        yield without(breeder.mother, [part])
    for site, factor in breeder.shuffled_sites():
        elsewhere = breeder.mother.with_terms(site.term).columns
        own = [column for column in factor.columns if column not in elsewhere]
        if len(own) < len(factor.columns):
            yield breeder.mother.with_factors(site, factor.on(own))


def reshape(breeder: Breeder) -> Iterator[Formula]:
    """Gives a factor another shape or view."""
    children = []
    for site, factor in breeder.shuffled_sites():
        if factor.period or not breeder.columns.is_number[list(factor.columns)].any():
            continue
        count = len(factor.columns)
        for shape in (*LOCAL_SHAPES, "linear"):
            if shape == factor.shape or (shape == "laplace1" and count == 1):
                continue
            child = _as_shape(factor, shape)
            if shape == "linear":
                children.append(_as_lines(breeder, site, child))
            else:
                children.append(breeder.mother.with_factors(site, child))
        if breeder.columns.time not in factor.columns:
            children += [breeder.mother.with_factors(site, replace(factor, view=view)) for view in VIEWS]
    for place in breeder.rng.permutation(len(children)):
        yield children[place]


def straighten(breeder: Breeder) -> Iterator[Formula]:
    """Makes a line of a curve that hardly bends."""
    for site, factor in breeder.shuffled_sites():
        column, *others = breeder.mother.terms[site.term].columns
        if others or column == breeder.columns.time or not breeder.columns.is_number[column]:
            continue
        if factor.shape in LOCAL_SHAPES and factor.log_rates[0] < SHAPES[factor.shape].log_rate(1):
            yield _as_lines(breeder, site, _as_shape(factor, "linear"))


def _as_shape(factor: Factor, shape: str) -> Factor:
    count = len(factor.columns)
    return replace(factor, shape=shape).shifted(SHAPES[shape].log_rate(count) - SHAPES[factor.shape].log_rate(count))


def _as_lines(breeder: Breeder, site: Site, lines: Factor) -> Formula:
    """A line in a rank would be a curve in the column, so lines are in the columns themselves."""
    return breeder.mother.with_factors(site, replace(lines, view="standard").shifted(_WIDER / 2))


def multiply(breeder: Breeder) -> Iterator[Formula]:
    """Lets a cycle change slowly with time, or makes one of a factor's columns a line that multiplies the rest."""
    for site, factor in breeder.shuffled_sites():
        if len(breeder.mother.terms[site.term].factors) > 1:
            continue
        if factor.period:
            yield breeder.mother.with_factors(site, factor, breeder.factor("matern", factor.columns, _WIDER))
        elif factor.shape != "linear" and 1 < len(factor.columns) <= max(_GROUP_SIZES):
            for column in factor.columns:
                if breeder.columns.is_number[column]:
                    rest = factor.on([other for other in factor.columns if other != column])
                    line = breeder.columns.factor("linear", "standard", (column,), _WIDER / 2)
                    yield breeder.mother.with_factors(site, rest, line)


def join(breeder: Breeder) -> Iterator[Formula]:
    """Makes two terms one, on the columns of both. Those that share columns come first."""
    terms = breeder.mother.terms
    plain = [term for term in terms if len(term.factors) == 1 and term.factors[0].shape in (*LOCAL_SHAPES, "linear")]
    pairs = list(combinations(plain, 2))
    pairs = [pairs[place] for place in breeder.rng.permutation(len(pairs))]
    for pair in sorted(pairs, key=lambda pair: not pair[0].columns & pair[1].columns):
        lighter, heavier = sorted(pair, key=lambda term: term.log_weight)
        factor = heavier.factors[0]
        added = _as_shape(lighter.factors[0], factor.shape).shifted((lighter.log_weight - heavier.log_weight) / 4)
        for column, log_rate in zip(added.columns, added.log_rates, strict=True):
            if column not in factor.columns:
                factor = factor.with_column(column, log_rate)
        if breeder.columns.time not in factor.columns or factor.view == "standard":
            others = tuple(term for term in terms if term not in pair)
            yield replace(breeder.mother, terms=(*others, Term(heavier.log_weight, (factor,))))


def cross(breeder: Breeder) -> Iterator[Formula]:
    """Adds a term of another parent's."""
    own = {term.outline for term in breeder.mother.terms}
    foreign = {term.outline: term for father in breeder.fathers for term in father.terms if term.outline not in own}
    yield from breeder.with_best_of(list(foreign.values()))


class Mutation(NamedTuple):
    """At `most` so many of its new `children` are tuned in a generation."""

    children: Callable[[Breeder], Iterator[Formula]]
    most: int


#: In the order in which they take their turns. Each breeds from the best formula so far.
MUTATIONS = (
    Mutation(add_cycle, 2),
    Mutation(repeat, 1),
    Mutation(retime, 2),
    Mutation(bend, 2),
    Mutation(swell, 1),
    Mutation(split, 2),
    Mutation(add, 2),
    Mutation(widen, 1),
    Mutation(drop, 1),
    Mutation(straighten, 2),
    Mutation(reshape, 2),
    Mutation(multiply, 1),
    Mutation(join, 1),
    Mutation(cross, 1),
)
