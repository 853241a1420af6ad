"""How `auto` makes a child: by one mutation. A new one is a function here, and a line in `MUTATIONS`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kernevo.search.methods.base import pick
from kernevo.search.methods.genome import Factor, Genome, Term, tidied
from kernevo.search.methods.search_space import SearchSpace

# A spread is the standard deviation of the log of the factor by which a number changes.
_NUDGE_SPREAD = 0.7  # for a genome of one factor; a longer one takes smaller steps, since all its numbers move
_NUDGE_SPREAD_OF_C = 0.9
_SPREAD_OF_C = 0.3  # beside a change of structure
_SPREAD_OF_FRESH_GAMMA = 0.9
# A new term starts weaker than the strongest, which weighs 1. One that has done well in the father starts less so.
_ADDED_WEIGHT = 0.5
_SPREAD_OF_ADDED_WEIGHT = 1.0
_CROSSED_WEIGHT = 0.7
_SPREAD_OF_CROSSED_WEIGHT = 0.7
# The gammas of a product add up, so its factors share the bandwidth that one had.
_OLD_SHARE_OF_GAMMA = 0.6
_NEW_SHARE_OF_GAMMA = 0.4
_RANK_OFFSET = 3  # a factor is drawn in proportion to 1 / (this + its rank), so that the best do not take all


class Breeder:
    """Draws what mutations need. New factors are drawn by their `scores` alone, in the first generation."""

    def __init__(
        self, rng: np.random.Generator, space: SearchSpace, factors: list[Factor], scores: Sequence[float]
    ) -> None:
        self.rng = rng
        self.most_factors = space.most_factors
        self._space = space
        self._factors = factors
        ranks = np.argsort(np.argsort(np.negative(scores), kind="stable"))
        sampling_weights = 1 / (_RANK_OFFSET + ranks)
        self._cumulative = np.cumsum(sampling_weights) / sampling_weights.sum()

    def child(self, mother: Genome, father: Genome) -> tuple[Genome, bool]:
        """The child, and whether the father had a part in it."""
        term_place = pick(self.rng, range(len(mother.terms)))
        factor_place = pick(self.rng, range(len(mother.terms[term_place].factors)))
        possible = [mutation for mutation in MUTATIONS if 1 <= mother.size + mutation.growth <= self.most_factors]
        mutation = pick(self.rng, [mutation for mutation in possible for _ in range(mutation.odds)])
        terms = mutation.terms(Site(mother, father, term_place, factor_place), self)
        child = Genome(terms, self.scaled(mother.C, mutation.spread_of_C))
        return tidied(child), mutation.uses_father

    def scaled(self, value: float, spread: float) -> float:
        return value * math.exp(self.rng.normal(0, spread))

    def fresh(self, share_of_gamma: float = 1.0) -> Factor:
        place = int(np.searchsorted(self._cumulative, self.rng.random()))
        factor = self._factors[min(place, len(self._factors) - 1)]
        return replace(factor, gamma=self.scaled(share_of_gamma * factor.gamma, _SPREAD_OF_FRESH_GAMMA))

    def neighbour(self, factor: Factor) -> Factor:
        """The same but for its shape, its view or its metric."""
        near = [other for other in self._factors if _count_differences(other, factor) == 1]
        if factor.formula or not near:
            return self.fresh()
        other = pick(self.rng, near)
        return replace(other, gamma=other.gamma * factor.gamma / self._space.usual_gamma(factor))


def _count_differences(first: Factor, second: Factor) -> int:
    return sum(one != other for one, other in zip(first.kind, second.kind, strict=True))


@dataclass(frozen=True)
class Site:
    """The parents, and a factor of the mother's that was drawn at random."""

    mother: Genome
    father: Genome
    term_place: int
    factor_place: int

    @property
    def term(self) -> Term:
        return self.mother.terms[self.term_place]

    @property
    def factor(self) -> Factor:
        return self.term.factors[self.factor_place]

    @property
    def other_factors(self) -> tuple[Factor, ...]:
        return self.term.factors[: self.factor_place] + self.term.factors[self.factor_place + 1 :]

    def with_factors(self, factors: tuple[Factor, ...]) -> tuple[Term, ...]:
        """The mother's terms, with these factors in this one. With none, the term goes."""
        terms = list(self.mother.terms)
        terms[self.term_place] = Term(self.term.weight, factors)
        return tuple(term for term in terms if term.factors)


def nudge(site: Site, breeder: Breeder) -> tuple[Term, ...]:
    """Moves every weight and bandwidth."""
    spread = _NUDGE_SPREAD / site.mother.size**0.25
    terms = []
    for term in site.mother.terms:
        weight = breeder.scaled(term.weight, spread)
        factors = [replace(factor, gamma=breeder.scaled(factor.gamma, spread)) for factor in term.factors]
        terms.append(Term(weight, tuple(factors)))
    return tuple(terms)


def swap(site: Site, breeder: Breeder) -> tuple[Term, ...]:
    """Gives a factor another shape, view or metric."""
    return site.with_factors((*site.other_factors, breeder.neighbour(site.factor)))


def drop(site: Site, breeder: Breeder) -> tuple[Term, ...]:
    return site.with_factors(site.other_factors)


def add(site: Site, breeder: Breeder) -> tuple[Term, ...]:
    weight = breeder.scaled(_ADDED_WEIGHT, _SPREAD_OF_ADDED_WEIGHT)
    return (*site.mother.terms, Term(weight, (breeder.fresh(),)))


def multiply(site: Site, breeder: Breeder) -> tuple[Term, ...]:
    wider = [replace(factor, gamma=_OLD_SHARE_OF_GAMMA * factor.gamma) for factor in site.term.factors]
    return site.with_factors((*wider, breeder.fresh(_NEW_SHARE_OF_GAMMA)))


def cross(site: Site, breeder: Breeder) -> tuple[Term, ...]:
    """Adds one of the father's terms, or as much of it as there is room for."""
    factors = pick(breeder.rng, site.father.terms).factors[: breeder.most_factors - site.mother.size]
    weight = breeder.scaled(_CROSSED_WEIGHT, _SPREAD_OF_CROSSED_WEIGHT)
    return (*site.mother.terms, Term(weight, factors))


class Mutation(NamedTuple):
    """`terms` makes the child's. `odds` is how often it is drawn, and `growth` the least change in the size."""

    terms: Callable[[Site, Breeder], tuple[Term, ...]]
    odds: int
    growth: int = 0
    spread_of_C: float = _SPREAD_OF_C
    uses_father: bool = False


MUTATIONS = (
    Mutation(nudge, odds=7, spread_of_C=_NUDGE_SPREAD_OF_C),
    Mutation(swap, odds=3),
    Mutation(drop, odds=1, growth=-1),
    Mutation(add, odds=3, growth=1),
    Mutation(multiply, odds=2, growth=1),
    Mutation(cross, odds=3, growth=1, uses_father=True),
)
