"""Mutations that are drawn by chance, and judged by cross-validation alone.

Each draws an `Edit` once, which is then made alike to the mother and to her counterpart in each fold. Those may have
other terms than she has. So an edit finds a factor by its place among the table's base kernels, and takes all the
other factors, which the evidence or the user made, as one block with the place None.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.search.draws import pick
from kernevo.search.evolution.base_kernels import BaseKernels, family_of

#: From a mother's terms and a father's, the child's.
Edit: TypeAlias = Callable[[list[Product], list[Product]], list[Product]]
#: The places of a term's factors among the base kernels.
Places: TypeAlias = frozenset[int | None]

# A spread is the standard deviation of the log of the factor by which a number changes.
_NUDGE_SPREAD = 0.7  # for one base kernel; more take smaller steps, since all their numbers move
_SPREAD_OF_NEW_NUMBERS = 0.8
_NEW_SHARE = 0.6  # a new term starts with this share of the swing of the mother's strongest term
_SHARE_OF_GAMMA = 0.5  # each side of a new product keeps this share of its gamma, since their gammas add up
_GAMMA_RANGE = (0.02, 40)  # times the usual; beyond it a kernel is all but constant, or all but the identity


@dataclass(frozen=True, eq=False)
class Draw:
    """What a drawn mutation is given: the parents, the table's base kernels and the source of chance."""

    mother: Kernel
    father: Kernel
    bases: BaseKernels
    rng: np.random.Generator

    def places(self, term: Product) -> Places:
        return frozenset(map(self.bases.place_of, term.factors))

    def parts(self, kernel: Kernel) -> dict[Places, list[Product]]:
        """The kernel's terms by the places of their factors. The terms of a block are together."""
        parts = defaultdict(list)
        for term in products_of(kernel):
            parts[self.places(term)].append(term)
        return parts

    def size(self, kernel: Kernel) -> int:
        """The number of the kernel's base kernels, where a block counts as one."""
        return sum(map(len, self.parts(kernel)))

    def site(self) -> tuple[Places, int | None]:
        """Draws one of the mother's terms, and one of that term's factors."""
        places = pick(self.rng, list(self.parts(self.mother)))
        return places, pick(self.rng, sorted(places, key=lambda place: -1 if place is None else place))

    def multiplier(self, spread: float) -> float:
        return math.exp(self.rng.normal(0, spread))

    def rescaled(self, factor: Kernel, multiplier: float) -> Kernel:
        """The factor with its gamma multiplied, if it has one."""
        if not isinstance(factor, Atom) or not factor.parameters.get("gamma"):
            return factor
        gamma = factor.parameters["gamma"] * multiplier
        if (place := self.bases.place_of(factor)) is not None:
            least, most = (self.bases.atoms[place].parameters["gamma"] * end for end in _GAMMA_RANGE)
            gamma = min(max(gamma, least), most)
        return factor.with_gamma(gamma)


def nudge(draw: Draw) -> Edit:
    """Moves every weight and gamma."""
    spread = _NUDGE_SPREAD / draw.size(draw.mother) ** 0.25
    multipliers: dict[object, float] = defaultdict(lambda: draw.multiplier(spread))

    def nudged(term: Product) -> Product:
        factors = [draw.rescaled(factor, multipliers[draw.bases.place_of(factor)]) for factor in term.factors]
        return Product(term.weight * multipliers[draw.places(term)], tuple(factors))

    return lambda terms, _: [nudged(term) for term in terms]


def swap(draw: Draw) -> Edit | None:
    """Gives a base kernel another shape, view or metric, and keeps its swing."""
    places, place = draw.site()
    if place is None:
        return None
    old = draw.bases.atoms[place]
    near = [atom for atom in draw.bases.by_family[family_of(old)] if _count_differences(atom, old) == 1]
    if not near:
        return None
    usual = pick(draw.rng, near)
    own = next(each for each in draw.parts(draw.mother)[places][0].atoms if draw.bases.place_of(each) == place)
    new = draw.rescaled(usual, own.parameters.get("gamma", 1) / old.parameters.get("gamma", 1))
    multiplier = draw.bases.swing(own) / draw.bases.swing(new) if len(places) == 1 else 1.0

    def swapped(term: Product) -> Product:
        factors = tuple(new if draw.bases.place_of(factor) == place else factor for factor in term.factors)
        return Product(term.weight * multiplier, factors)

    return lambda terms, _: [swapped(term) if draw.places(term) == places else term for term in terms]


def drop(draw: Draw) -> Edit:
    """Drops one factor, and a term that had no other."""
    places, place = draw.site()

    def shortened(term: Product) -> Product:
        return Product(term.weight, tuple(factor for factor in term.factors if draw.bases.place_of(factor) != place))

    def edit(terms: list[Product], _: list[Product]) -> list[Product]:
        terms = [shortened(term) if draw.places(term) == places else term for term in terms]
        return [term for term in terms if term.factors]

    return edit


def add(draw: Draw) -> Edit | None:
    """Adds one of the father's terms that the mother lacks."""
    own = draw.parts(draw.mother)
    others = [(places, terms) for places, terms in draw.parts(draw.father).items() if places not in own]
    if not others:
        return None
    places, added = pick(draw.rng, others)
    strongest = max(draw.bases.swing(sum_of(terms)) for terms in own.values())
    multiplier = _NEW_SHARE * draw.multiplier(_SPREAD_OF_NEW_NUMBERS) * strongest / draw.bases.swing(sum_of(added))
    return lambda terms, fathers: terms + [term.times(multiplier) for term in fathers if draw.places(term) == places]


def multiply(draw: Draw) -> Edit | None:
    """Multiplies a term by one of the father's base kernels."""
    places, _ = draw.site()
    factors = [factor for term in products_of(draw.father) for factor in term.atoms]
    others = [each for each in factors if draw.bases.place_of(each) not in (None, *places) and each.theta.size]
    if not others:
        return None
    new = draw.rescaled(pick(draw.rng, others), _SHARE_OF_GAMMA * draw.multiplier(_SPREAD_OF_NEW_NUMBERS))

    def multiplied(term: Product) -> Product:
        return Product(term.weight, (*(draw.rescaled(factor, _SHARE_OF_GAMMA) for factor in term.factors), new))

    return lambda terms, _: [multiplied(term) if draw.places(term) == places else term for term in terms]


def _count_differences(first: Atom, second: Atom) -> int:
    """In how many of shape, view and metric the two base kernels differ."""
    sides = [(atom.name, {**atom.parameters, "gamma": 0}) for atom in (first, second)]
    return [sides[0] == sides[1], first.view == second.view, first.metric == second.metric].count(False)
