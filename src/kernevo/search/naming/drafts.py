"""A teacher's kernel, regrouped as named terms and a remainder, with the terms that a search adds to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kernevo.kernels import Kernel
from kernevo.kernels.descriptions import has_cycle
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import Product, sum_of, weighted
from kernevo.kernels.remainder import MOST_NAMED_TERMS, opened, with_rest
from kernevo.search.candidates import Proposal
from kernevo.search.evolution.forms import readable
from kernevo.search.naming.bases import Group
from kernevo.search.naming.lessons import group_of, has_a_basis, short_terms

_DIGITS = 3  # the significant digits of a weight


@dataclass(frozen=True)
class Draft:
    """The teacher's terms are `kept` by name or lie in the `remainder`. The `new` ones are at strength 1."""

    kept: list[Product]
    new: list[Product]
    remainder: list[Product]

    @classmethod
    def of(
        cls, teacher: Kernel, groups: Sequence[Group], found: Mapping[Group, list[Product]], table: ColumnViews
    ) -> "Draft":
        """A draft that names these groups, in their order and while there is room.

        It prefers the teacher's own term for each.
        """
        own = short_terms(teacher, table)
        kept: list[Product] = []
        new: list[Product] = []
        named = set()
        for group in groups:
            terms = (
                _as_one_term(own[group], group, table)
                if group in own
                else opened(readable(sum_of(found[group]), table))
            )
            if len(kept) + len(new) + len(terms) <= MOST_NAMED_TERMS:
                (kept if group in own else new).extend(terms)
                named.add(group)
        return cls(kept, new, [term for term in opened(teacher) if group_of(term, table) not in named])

    @property
    def has_named_terms(self) -> bool:
        return bool(self.kept or self.new)

    def without_remainder(self) -> "Draft":
        """The draft without its remainder, unless that is all it has."""
        return replace(self, remainder=[]) if self.has_named_terms else self

    def named(self, strength: float) -> list[Product]:
        return [*self.kept, *(Product(rounded(strength * term.weight), term.factors) for term in self.new)]

    def kernel(self, strength: float, multiplier: float = 1.0) -> Kernel:
        def times(terms: list[Product]) -> list[Product]:
            return [Product(rounded(term.weight * multiplier, _DIGITS), term.factors) for term in terms]

        return with_rest(times(self.named(strength)), times(self.remainder))


def _as_one_term(terms: list[Product], group: Group, table: ColumnViews) -> list[Product]:
    """Joins a group's terms in one, since they would read the same.

    Trends, cycles and kernels on strings stay apart.
    """
    kernel = sum_of(terms)
    if len(terms) == 1 or not has_a_basis(group, table) or has_cycle(kernel) or group == (table.time,):
        return terms
    return [Product(terms[0].weight, (weighted(kernel, 1 / terms[0].weight, _DIGITS),))]


def proposal_of(drafts: Sequence[Draft], strength: float, teacher: Proposal, may_change_C: bool) -> Proposal:
    """The first draft, with the others as its counterparts.

    If it `may_change_C`, a power of ten moves from C to the weights, so that the named terms have plain ones.
    """
    multiplier = 1.0
    if drafts[0].has_named_terms and may_change_C:
        multiplier = 10.0 ** -math.ceil(math.log10(max(abs(term.weight) for term in drafts[0].named(strength))))
    kernel, *counterparts = (draft.kernel(strength, multiplier) for draft in drafts)
    return replace(teacher, kernel=kernel, C=rounded(teacher.C / multiplier, _DIGITS), counterparts=tuple(counterparts))
