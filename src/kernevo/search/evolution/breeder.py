"""What a mutation that the evidence guides is given: the mother with her evidence, and ways to edit her."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom, Match
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.search.evolution.island import IslandState
from kernevo.search.evolution.screening import screened

MOST_TERMS = 7
#: Added to log rates, for a term that is to see finer or broader structure.
NARROWER = 1.3
WIDER = -1.2


class Site(NamedTuple):
    """One of the mother's base kernels, with its term and the places of both."""

    atom: Atom
    term: Product
    atom_place: int
    term_place: int


@dataclass(frozen=True, eq=False)
class Breeder:
    evidence: Evidence[ColumnViews]
    state: IslandState
    charge: float
    rng: np.random.Generator

    @property
    def terms(self) -> list[Product]:
        """The mother's."""
        return products_of(self.evidence.kernel)

    @property
    def table(self) -> ColumnViews:
        return self.evidence.batches[0].rows

    def drawn_columns(self, count: int) -> tuple[str, ...]:
        names = list(self.state.importance)
        chances = np.fromiter(self.state.importance.values(), float)
        places = self.rng.choice(len(names), min(count, len(names)), replace=False, p=chances / chances.sum())
        return tuple(names[place] for place in places)

    def new(self, shape: Atom, columns: tuple[str, ...], shift: float = 0.0) -> Atom:
        return self.table.usual(shape, columns, self.state.view, shift)

    def sites(self) -> list[Site]:
        """Those that may change, in random order. The trend stays, and a match can only lose columns by pruning."""
        sites = [
            Site(atom, term, atom_place, term_place)
            for term_place, term in enumerate(self.terms)
            for atom_place, atom in enumerate(term.atoms)
            if not self.table.is_trend(atom) and not isinstance(atom, Match)
        ]
        return [sites[place] for place in self.rng.permutation(len(sites))]

    def plus(self, term: Product) -> Kernel:
        return sum_of([*self.terms, term])

    def with_terms(self, site: Site, *new: Product) -> Kernel:
        """The mother, with these in place of the site's term."""
        terms = self.terms
        terms[site.term_place : site.term_place + 1] = new
        return sum_of(terms)

    def with_atoms(self, site: Site, *new: Atom) -> Kernel:
        """The mother, with these in place of the site's base kernel. A term with no factor goes."""
        atoms = site.term.atoms[: site.atom_place] + new + site.term.atoms[site.atom_place + 1 :]
        return self.with_terms(site, Product(site.term.weight, atoms)) if atoms else self.with_terms(site)

    def with_best_of(self, terms: list[Product]) -> Iterator[Kernel]:
        """The mother with each of the terms that promises to pay for itself, the most promising first."""
        if not terms or len(self.terms) >= MOST_TERMS:
            return
        used = set()
        for gain, term in screened(self.evidence, terms):
            subject = (term.columns, getattr(term.factors[0], "period", None))
            if gain > self.charge and subject not in used:
                used.add(subject)
                yield self.plus(term)
