"""The search space of `auto` and `random` on one table: the factors that suit it, and the formula of each genome."""

import math
import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features, Rows, is_sparse
from kernevo.kernels import Constant, Input, Kernel
from kernevo.kernels.atoms import ATOMS, Atom, Shape
from kernevo.kernels.expression import Expression, evaluate, summand
from kernevo.kernels.metrics import MAPPED_COLUMNS
from kernevo.kernels.string_atoms import SimilarityAtom, StringAtom
from kernevo.search.candidates import Proposal, rounded
from kernevo.search.methods.genome import MOST_FACTORS, USUAL_C, Factor, Genome, Kind, Term
from kernevo.search.methods.string_shapes import atoms_for, typical_distance, with_gamma
from kernevo.search.tuning import divided
from kernevo.svm.data import TrainingData

_MOST_COLUMNS_FOR_LARGE_METRICS = MAPPED_COLUMNS // 4  # warps and maps have many numbers for each, in every fold
_UNEVEN_DEVIATIONS = 2.0  # the ratio of two columns' deviations from which their scales look meant
_SAMPLED_PAIRS = 64
_LEAST_SWING = 1e-3  # of a term's peak, so that an almost constant term gets a bounded weight
_PLAIN_GAMMA = 0.15  # below it, exp(−gamma·(1 − s)) is all but a constant plus the similarity s, which reads better


class Similarity(NamedTuple):
    """A kernel's value between a row and itself, and between two typical rows."""

    own: float
    typical: float


class _OnStrings(NamedTuple):
    """A base kernel on a column of strings, and the distance between two typical rows under it."""

    atom: StringAtom
    distance: float


#: In a learned space the rows are centred, and their mean distance is 1.
_KNOWN_SUMS = {"squared": Similarity(0, 1), "manhattan": Similarity(0, 1), "dot": Similarity(0.5, 0)}
_SEED = Similarity(1, 0)


class SearchSpace:
    """The factors are each base kernel's `shapes`, on each view and under each metric that suits the table.

    A column of strings has factors of its own. `n_rows` is that of the whole table, of which `data` may be a sample.
    """

    def __init__(self, data: TrainingData, affords_ranks: bool = True, n_rows: int = 0) -> None:
        self._features = data.features
        self._learner = data.learner()
        self._mean_weight = float(data.weight.mean())
        self._shapes = {shape.name: (atom, shape) for atom in ATOMS.values() for shape in atom.shapes}
        self._pairs: dict[Input, tuple[Rows, Rows]] = {}
        self._string_atoms: dict[Kind, _OnStrings] = {}
        self.factors: list[Factor] = []
        for name in data.features.blocks.string_names:
            self.factors += [self._string_factor(atom) for atom in atoms_for(name, data.features, n_rows or len(data))]
        if data.features.width:
            self.factors += self._ordinary_factors(data, affords_ranks)
        # Each further column of strings makes room for a factor more.
        self.most_factors = MOST_FACTORS + len({factor.column for factor in self.factors}) - 1

    def openings(self) -> list[Genome]:
        """With strings beside other columns, one genome on them all, so that even a short search sees every column."""
        firsts = {factor.column: factor for factor in reversed(self.factors)}
        if len(firsts) == 1:
            return []
        return [Genome(tuple(Term(1, (factor,)) for factor in reversed(firsts.values())), USUAL_C)]

    def _ordinary_factors(self, data: TrainingData, affords_ranks: bool) -> list[Factor]:
        matrix = data.features.matrix
        # A rank is flat past the last time, and the folds cannot show that, since a view is fitted on all their rows.
        forecasts_numbers = data.splitting.runs_forward and not data.n_classes
        views = _views_for(matrix, affords_ranks and not forecasts_numbers)
        every = [
            Factor(name, view, metric, shape.gamma)
            for metric in _metrics_for(data.features)
            for view in views
            for name, (_, shape) in self._shapes.items()
        ]
        return [factor for factor in every if self._allows(factor)]

    def _string_factor(self, atom: StringAtom) -> Factor:
        settings = dict(atom.parameters)
        gamma = settings.pop("gamma")
        shape = " ".join([atom.name, *map(str, settings.values())])
        factor = Factor(shape, atom.view or "standard", atom.metric, gamma, column=atom.columns[0])
        self._string_atoms[factor.kind] = _OnStrings(atom, typical_distance(atom, self._features))
        return factor

    def usual_gamma(self, factor: Factor) -> float:
        if factor.column:
            return self._string_atoms[factor.kind].atom.parameters["gamma"]
        return self.shape_of(factor).gamma

    def shape_of(self, factor: Factor) -> Shape:
        return self._shapes[factor.shape][1]

    def _allows(self, factor: Factor) -> bool:
        """A shape that goes column by column needs dense columns on one scale. Only a radial one gains from a mix."""
        if factor.metric == "linear":
            return self.shape_of(factor).is_radial and factor.view != "plain"
        if factor.metric == "warps" and factor.view != "rank":
            return False
        leaves = self._atom(factor, is_alone=True).expression.leaves()
        if all(leaf.op in _KNOWN_SUMS for leaf in leaves):
            return True
        return factor.view != "plain" and not is_sparse(self._features.matrix)

    def proposal(self, genome: Genome, generation: int = 0, parents: tuple[int, ...] = ()) -> Proposal:
        """The genome's formula, with its strongest term first and that term's weight left out; and its C."""
        kernel, C = self._formula(genome)
        n_twins = max(len(factor.twins) for factor in genome.factors)
        twins = tuple(self._formula(genome.for_fold(fold))[0] for fold in range(n_twins))
        return Proposal(kernel, C, generation, parents, twins)

    def _formula(self, genome: Genome) -> tuple[Kernel, float]:
        total = sum(term.weight for term in genome.terms)
        products = []
        weights = []
        are_structures = []
        for term in sorted(genome.terms, key=lambda term: -term.weight):
            kernels, swing = self._product(term.factors)
            products.append(kernels)
            are_structures.append(len(kernels) == 1 and bool(term.factors[0].twins))
            weights.append(term.weight / total / swing)
        terms = []
        for kernels, weight, is_structure in zip(products, weights, are_structures, strict=True):
            relative = rounded(weight / weights[0])
            if is_structure and relative != 1:  # its terms stay terms of the whole
                terms.append(divided(kernels[0], 1 / relative))
                continue
            factors = kernels if relative == 1 else [Constant(relative), *kernels]
            terms.append(reduce(operator.mul, factors))
        return reduce(operator.add, terms), rounded(genome.C * weights[0] / self._mean_weight)

    def _product(self, factors: tuple[Factor, ...]) -> tuple[list[Kernel], float]:
        """The base kernels, and their product's swing: how far it falls from a row with itself to two typical rows."""
        kernels = []
        own = 1.0
        typical = 1.0
        for factor in sorted(factors, key=lambda factor: factor.kind):
            kernel = factor.formula or self._atom(factor, is_alone=len(factors) == 1)
            if factor.formula:
                similarity = _SEED
            elif factor.column and kernel.spaces[0].has_feature_ids:
                similarity = self._similarity_of_strings(factor, kernel)
            else:
                similarity = self._similarity(kernel.expression)
            kernels.append(kernel)
            own *= similarity.own
            typical *= similarity.typical
        return kernels, max(own - typical, _LEAST_SWING * own)

    def _atom(self, factor: Factor, is_alone: bool) -> Atom:
        if factor.column:
            template, distance = self._string_atoms[factor.kind]
            is_plain = is_alone and isinstance(template, SimilarityAtom) and factor.gamma < _PLAIN_GAMMA * distance
            return with_gamma(template, 0.0 if is_plain else rounded(factor.gamma / distance))
        atom, shape = self._shapes[factor.shape]
        return atom.for_search(shape, rounded(factor.gamma), is_alone, view=factor.view, metric=factor.metric)

    def _similarity_of_strings(self, factor: Factor, kernel: Kernel) -> Similarity:
        if kernel.all_parameters:
            return Similarity(1, math.exp(-factor.gamma))
        return Similarity(1, 1 - self._string_atoms[factor.kind].distance)

    def _similarity(self, expression: Expression) -> Similarity:
        own, typical = evaluate(expression, lambda leaf: np.array(self._column_sum(leaf), float))
        return Similarity(float(own), float(typical))

    def _column_sum(self, leaf: Expression) -> Similarity:
        if leaf.op in _KNOWN_SUMS:
            return _KNOWN_SUMS[leaf.op]
        first, second = self._sampled_pairs(leaf.space.without_labels)
        own = summand(leaf, first, first).sum(axis=1).mean()
        return Similarity(own, summand(leaf, first, second).sum(axis=1).mean())

    def _sampled_pairs(self, space: Input) -> tuple[Rows, Rows]:
        if space not in self._pairs:
            embedding = self._learner.map_of(space)
            rng = np.random.default_rng(0)
            first = self._features[rng.integers(len(self._features), size=_SAMPLED_PAIRS)]
            second = self._features[rng.integers(len(self._features), size=_SAMPLED_PAIRS)]
            self._pairs[space] = embedding(space.select(first)), embedding(space.select(second))
        return self._pairs[space]


def _metrics_for(features: Features) -> list[str | None]:
    matrix = features.matrix
    if is_sparse(matrix) or matrix.shape[1] == 1:
        return [None]
    if matrix.shape[1] > _MOST_COLUMNS_FOR_LARGE_METRICS or features.strings is not None:
        return [None, "weights"]
    return [None, "weights", "warps", "linear"]


def _views_for(matrix: Rows, affords_ranks: bool) -> list[str]:
    views = ["standard"]
    if is_sparse(matrix):
        return views
    is_number = ((matrix != matrix.min(axis=0)) & (matrix != matrix.max(axis=0))).any(axis=0)
    if not is_number.any():
        return views
    if affords_ranks:
        views.append("rank")
    # The encoder leaves a table in [−1, 1] as it is. Someone scaled that, perhaps for a reason.
    least_deviation = matrix[:, is_number].std(axis=0).min(initial=1)
    if np.abs(matrix).max() <= 1 and matrix.std(axis=0).max() > _UNEVEN_DEVIATIONS * least_deviation:
        views.append("plain")
    return views
