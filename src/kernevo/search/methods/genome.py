"""What `auto` and `random` vary: a weighted sum of products of positive semi-definite base kernels.

Genes are scale-free. A bandwidth is relative to the mean distance, and a term's weight and C are relative to how much
the term varies, so that changing one gene does not call for changing the others. `search_space.py` gives its formula.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kernevo.kernels import Kernel

MOST_FACTORS = 4  # longer formulas cost time, and seldom score better
USUAL_C = 2.0

#: Beyond these a kernel is all but constant, or all but the identity; and an SVM learns nothing, or is slow.
_GAMMA_RANGE = (0.02, 60)
_C_RANGE = (0.01, 1000)
_FAINTEST_WEIGHT = 0.004  # of the largest


class Kind(NamedTuple):
    """A factor without its bandwidth."""

    shape: str
    view: str
    metric: str
    formula: str
    column: str


@dataclass(frozen=True)
class Factor:
    """A shape on a view under a metric; or, with `formula`, a user's seed, taken whole.

    It is on all the ordinary columns, unless it has a `column` of strings. The formula may also be one that the search
    for structure found, with its `twins`.
    """

    shape: str
    view: str = "standard"
    metric: str | None = None
    gamma: float = 1.0
    formula: Kernel | None = None
    column: str = ""
    twins: tuple[Kernel, ...] = ()

    @property
    def kind(self) -> Kind:
        return Kind(self.shape, self.view, self.metric or "", str(self.formula), self.column)


@dataclass(frozen=True)
class Term:
    weight: float
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class Genome:
    terms: tuple[Term, ...]
    C: float

    @property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for factor in term.factors]

    @property
    def size(self) -> int:
        return len(self.factors)

    def for_fold(self, fold: int) -> "Genome":
        """With that fold's twin in place of each formula that has twins."""
        terms = []
        for term in self.terms:
            factors = [replace(each, formula=each.twins[fold]) if each.twins else each for each in term.factors]
            terms.append(Term(term.weight, tuple(factors)))
        return Genome(tuple(terms), self.C)


def tidied(genome: Genome) -> Genome:
    """Without repeated factors, repeated terms, and terms too faint to matter. Genes stay in their ranges."""
    terms: dict[tuple[Kind, ...], Term] = {}
    strongest = max(term.weight for term in genome.terms)
    for term in genome.terms:
        factors = {factor.kind: replace(factor, gamma=_clipped(factor.gamma, _GAMMA_RANGE)) for factor in term.factors}
        if term.weight > _FAINTEST_WEIGHT * strongest:
            terms.setdefault(tuple(sorted(factors)), Term(term.weight / strongest, tuple(factors.values())))
    return Genome(tuple(terms.values()), _clipped(genome.C, _C_RANGE))


def _clipped(value: float, limits: tuple[float, float]) -> float:
    return float(np.clip(value, *limits))
