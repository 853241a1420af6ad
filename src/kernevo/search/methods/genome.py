"""The space that `auto` and `random` search: weighted sums of products of positive semi-definite base kernels.

Genes are scale-free. A bandwidth is relative to the mean distance, and a term's weight and C are relative to how much
the term varies, so that changing one gene does not call for changing the others.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce

import numpy as np

from kernevo.kernels import Kernel, Space
from kernevo.kernels.atoms import RBF, Additive, Atom, Laplace, Linear, Matern, Poly
from kernevo.kernels.learning import MAPPED_COLUMNS
from kernevo.kernels.spaces import is_sparse
from kernevo.search.candidates import rounded
from kernevo.svm.problems import Sample

MOST_FACTORS = 4


@dataclass(frozen=True)
class Shape:
    make: Callable[..., Atom]
    usual: float  # a bandwidth that suits most tables
    similarity: Callable[[float], float]  # the kernel's value at the mean distance


SHAPES = {
    "rbf": Shape(RBF, 1.5, lambda gamma: math.exp(-gamma)),
    "matern": Shape(Matern, 2.0, lambda gamma: (1 + gamma) * math.exp(-gamma)),
    "laplace2": Shape(partial(Laplace, p=2), 0.8, lambda gamma: math.exp(-gamma)),
    "laplace1": Shape(partial(Laplace, p=1), 0.8, lambda gamma: math.exp(-gamma)),
    "additive": Shape(Additive, 0.5, lambda gamma: 1.0),
    "linear": Shape(partial(Poly, coef0=1, degree=1), 1.0, lambda gamma: 1.0),
}


@dataclass(frozen=True)
class Factor:
    """A shape on a view under a metric; or, with `formula`, a user's seed, taken whole."""

    shape: str
    view: str = "standard"
    metric: str | None = None
    gamma: float = 1.0
    formula: Kernel | None = None

    @property
    def kind(self) -> tuple[str, str, str, str]:
        return self.shape, self.view, self.metric or "", str(self.formula)


@dataclass(frozen=True)
class Term:
    weight: float
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class Genome:
    terms: tuple[Term, ...]
    C: float

    @property
    def size(self) -> int:
        return sum(len(term.factors) for term in self.terms)


class Palette:
    """The factors that suit a table, and how a genome becomes a formula for it."""

    def __init__(self, sample: Sample, has_ranks: bool = True) -> None:
        rows, self._mean_weight = sample.rows, float(sample.weight.mean())
        self._learner, self._rows = sample.learner(), rows
        self.shapes, self.views = list(SHAPES), ["standard"]
        self.metrics: list[str | None] = [None]
        if is_sparse(rows):
            self.shapes.remove("additive")
        else:
            self.metrics += ["weights", "linear"][: (rows.shape[1] > 1) * (1 + (rows.shape[1] <= MAPPED_COLUMNS // 4))]
            is_number = ((rows != rows.min(axis=0)) & (rows != rows.max(axis=0))).any(axis=0)
            # The encoder leaves a table in [−1, 1] as it is. Someone scaled that, perhaps for a reason.
            is_prescaled = np.abs(rows).max() <= 1 and rows.std(axis=0).max() > 2 * rows[:, is_number].std(axis=0).min(
                initial=1
            )
            if is_number.any() and has_ranks:
                self.views.append("rank")
            if is_number.any() and is_prescaled:
                self.views.append("plain")
        self._differences = cache(self._sample_differences)

    def allows(self, factor: Factor) -> bool:
        """A linear map mixes columns, which defeats the shapes that go column by column, and adds nothing to a line."""
        if factor.view == "plain" and (factor.metric == "linear" or factor.shape == "additive"):
            return False
        return factor.metric != "linear" or factor.shape in ("rbf", "matern", "laplace2")

    def factors(self) -> list[Factor]:
        every = (Factor(s, v, m, SHAPES[s].usual) for m in self.metrics for v in self.views for s in self.shapes)
        return [factor for factor in every if self.allows(factor)]

    def express(self, genome: Genome) -> tuple[Kernel, float]:
        """The formula, with its largest weight left out, and C."""
        total = sum(term.weight for term in genome.terms)
        products = [self._product(term.factors) for term in genome.terms]
        weights = [term.weight / total / swing for term, (_, swing) in zip(genome.terms, products, strict=True)]
        order = sorted(range(len(weights)), key=lambda k: -genome.terms[k].weight)
        unit, parts = weights[order[0]], []
        for k in order:
            weight = rounded(weights[k] / unit)
            parts.append(reduce(operator.mul, products[k][0] if weight == 1 else [weight, *products[k][0]]))
        return reduce(operator.add, parts), rounded(genome.C * unit / self._mean_weight)  # type: ignore[return-value]

    def _product(self, factors: tuple[Factor, ...]) -> tuple[list[Kernel], float]:
        """The base kernels, and how far their product falls from a row with itself to two typical rows."""
        kernels, peak, typical = [], 1.0, 1.0
        for factor in sorted(factors, key=lambda factor: factor.kind):
            kernel, own, between = self._base(factor, len(factors) == 1)
            kernels.append(kernel)
            peak, typical = peak * own, typical * between
        return kernels, max(peak - typical, 1e-3 * peak)

    def _base(self, factor: Factor, is_alone: bool) -> tuple[Kernel, float, float]:
        if factor.formula:
            return factor.formula, 1.0, 0.0
        shape, gamma = SHAPES[factor.shape], rounded(factor.gamma)
        place = {"view": factor.view, "metric": factor.metric}
        if factor.shape == "linear":
            return (Linear(**place), 0.5, 0.0) if is_alone else (shape.make(gamma, **place), 1 + gamma / 2, 1.0)
        if factor.shape == "additive":  # few bandwidths, since each needs its own pass over the columns
            gamma = rounded(2.0 ** round(math.log2(gamma)), 3)
            differences = self._differences(factor.view)
            return (
                shape.make(gamma, **place),
                differences.shape[1],
                float(np.exp(-gamma * differences).sum(axis=1).mean()),
            )
        return shape.make(gamma, **place), 1.0, shape.similarity(gamma)

    def _sample_differences(self, view: str) -> np.ndarray:
        embedding, rng = self._learner.embedding(Space(view, None, "column")), np.random.default_rng(0)
        first, second = (embedding(self._rows[rng.integers(len(self._rows), size=64)]) for _ in range(2))
        return np.asarray(np.abs(first - second))


def tidied(genome: Genome) -> Genome:
    """Without repeated factors, repeated terms, and terms too faint to matter. Genes stay in their ranges."""
    terms: dict[tuple[tuple[str, ...], ...], Term] = {}
    strongest = max(term.weight for term in genome.terms)
    for term in genome.terms:
        factors = {f.kind: replace(f, gamma=min(max(f.gamma, 0.02), 60)) for f in term.factors}
        if term.weight > 0.004 * strongest:
            terms.setdefault(tuple(sorted(factors)), Term(term.weight / strongest, tuple(factors.values())))
    return Genome(tuple(terms.values()), min(max(genome.C, 0.01), 1000))
