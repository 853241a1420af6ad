"""What a mutation that the evidence guides is given: the mother with her evidence, and ways to edit her."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom, Match, Periodic
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.kernels.series_atoms import Fixed, Kinds
from kernevo.search.evolution.forms import form_of_term, says_something
from kernevo.search.evolution.island import IslandState
from kernevo.search.evolution.screening import screened

_MOST_TERMS = 7
_MOST_TERMS_OF_MANY_SERIES = 18  # more, because the shared terms and each series' own both count
#: Added to log rates, for a term that is to see finer or broader structure.
NARROWER = 1.3
WIDER = -1.2


def times_in(evidence: Evidence[ColumnViews], column: str) -> np.ndarray:
    """The times of all the rows in the evidence's batches, in the column's own units."""
    return np.concatenate([batch.rows.clocks[column] for batch in evidence.batches])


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
        """The mother's terms."""
        return products_of(self.evidence.kernel)

    @property
    def table(self) -> ColumnViews:
        return self.evidence.batches[0].rows

    def has_room_for(self, terms: list[Product]) -> bool:
        """Whether a kernel may have so many terms.

        Steps and single days do not count, or a few holidays would leave no room for a cycle.
        """
        count = sum(not all(isinstance(atom.space, Kinds) for atom in term.atoms) for term in terms)
        return count <= (_MOST_TERMS_OF_MANY_SERIES if self.table.series else _MOST_TERMS)

    def drawn_columns(self, count: int) -> tuple[str, ...]:
        names = list(self.state.importance)
        if not names:
            return ()
        chances = np.fromiter(self.state.importance.values(), float)
        places = self.rng.choice(len(names), min(count, len(names)), replace=False, p=chances / chances.sum())
        return tuple(names[place] for place in places)

    def new(self, shape: Atom, columns: tuple[str, ...], shift: float = 0.0) -> Atom:
        return self.table.usual(shape, columns, self.state.view, shift)

    def sites(self) -> list[Site]:
        """The mother's base kernels that may change, in random order."""
        sites = [
            Site(atom, term, atom_place, term_place)
            for term_place, term in enumerate(self.terms)
            for atom_place, atom in enumerate(term.atoms)
            if self._may_change(atom)
        ]
        return [sites[place] for place in self.rng.permutation(len(sites))]

    def _may_change(self, atom: Atom) -> bool:
        """Whether a mutation may edit this base kernel.

        The trend stays as it is, and so do many series' terms in time, except cycles. A match loses columns only by
        pruning.
        """
        if self.table.series and self.table.time in atom.columns:
            return isinstance(atom, Periodic)
        return not self.table.is_trend(atom) and not isinstance(atom, Match | Fixed)

    def plus(self, term: Product) -> Kernel:
        return sum_of([*self.terms, term])

    def with_new(self, terms: Iterable[Product]) -> Iterator[Kernel]:
        """The mother with each of these terms whose form she lacks."""
        forms = set(map(form_of_term, self.terms))
        return (self.plus(term) for term in terms if form_of_term(term) not in forms)

    def with_terms(self, site: Site, *new: Product) -> Kernel:
        """The mother, with these in place of the site's term."""
        terms = self.terms
        terms[site.term_place : site.term_place + 1] = new
        return sum_of(terms)

    def with_atoms(self, site: Site, *new: Atom) -> Kernel:
        """The mother, with these in place of the site's base kernel. A term with no factor goes."""
        atoms = site.term.atoms[: site.atom_place] + new + site.term.atoms[site.atom_place + 1 :]
        return (
            self.with_terms(site, Product(site.term.weight, atoms)) if says_something(atoms) else self.with_terms(site)
        )

    def with_best_of(self, terms: list[Product]) -> Iterator[Kernel]:
        """The mother with each of the terms that promises to pay for itself, the most promising first."""
        if not terms or not self.has_room_for([*self.terms, terms[0]]):
            return
        used = set()
        for gain, term in screened(self.evidence, terms):
            subject = (term.columns, type(term.factors[0]), getattr(term.factors[0], "period", None))
            if gain > self.charge and subject not in used:
                used.add(subject)
                yield self.plus(term)
