"""The base kernels that suit a table, which the first generation tries alone and later ones combine."""

import math
from collections.abc import Hashable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features, Rows, is_sparse
from kernevo.kernels import Input, Kernel
from kernevo.kernels.atoms import ATOMS, Atom, Match, Matern, Shape
from kernevo.kernels.metrics import MAPPED_COLUMNS
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.kernels.string_atoms import Embedding
from kernevo.search.candidates import Proposal
from kernevo.search.evolution.string_kernels import atoms_for
from kernevo.svm.data import TrainingData

USUAL_C = 2.0  # for a kernel whose swing is 1, on rows of weight 1
_MOST_COLUMNS_FOR_LARGE_METRICS = MAPPED_COLUMNS // 4  # warps and maps learn many numbers a column, in every fold
_UNEVEN_DEVIATIONS = 2.0  # if two columns' deviations differ by this ratio, their scales look deliberate
_ROWS_FOR_SWINGS = 32
_LEAST_SWING = 1e-3  # a swing is at least this share of the peak, so that an almost constant term gets a bounded weight


class Family(NamedTuple):
    """Base kernels that tell much the same: those on one column of strings, or those on all the other columns.

    A text's meaning is a family apart from its words, since their sum is far better than either.
    """

    columns: tuple[str, ...] = ()
    is_meaning: bool = False


def family_of(atom: Atom) -> Family:
    return Family(atom.columns, isinstance(atom, Embedding))


class BaseKernels:
    """Each `Shape` on all the ordinary columns, in each view and metric; and those of each column of strings.

    `table_rows` counts the whole table, of which `data` may be a sample.
    """

    def __init__(self, data: TrainingData, table_rows: int) -> None:
        features = data.features
        self.atoms = [atom for name in features.blocks.string_names for atom in atoms_for(name, features, table_rows)]
        if features.width:
            self.atoms += _on_all_columns(data)
        self._places = {_without_gamma(atom): place for place, atom in enumerate(self.atoms)}
        self._learner = data.learner()
        self._mean_weight = float(data.weight.mean())
        self._few = features[np.random.default_rng(0).permutation(len(features))[:_ROWS_FOR_SWINGS]]
        self._coordinates: dict[Input, Rows] = {}
        self._values: dict[Kernel, tuple[float, float]] = {}

    @property
    def by_family(self) -> dict[Family, list[Atom]]:
        groups: dict[Family, list[Atom]] = {}
        for atom in self.atoms:
            groups.setdefault(family_of(atom), []).append(atom)
        return groups

    def place_of(self, factor: Kernel) -> int | None:
        """The place of the base kernel that differs from this factor only in its gamma, if there is one."""
        return self._places.get(_without_gamma(factor)) if isinstance(factor, Atom) else None

    def first_kernels(self) -> list[Kernel]:
        """Each base kernel alone.

        Before them comes a sum over all families, so that even a short search sees every column.
        """
        firsts = [atoms[0] for atoms in self.by_family.values()]
        overall = sum_of(Product(rounded(self.swing(firsts[0]) / self.swing(atom)), (atom,)) for atom in firsts)
        return [overall, *self.atoms] if len(firsts) > 1 else [*self.atoms]

    def proposal(self, kernel: Kernel, strength: float = USUAL_C) -> Proposal:
        """A proposal of the kernel, with the C that gives it this strength."""
        return Proposal(kernel, rounded(strength / self.swing(kernel) / self._mean_weight))

    def strength(self, kernel: Kernel, C: float) -> float:
        """C on a scale that is free of the kernel's size and the rows' weights."""
        return C * self.swing(kernel) * self._mean_weight

    def swing(self, kernel: Kernel) -> float:
        """How far the kernel's value falls from a row with itself to two typical rows. Only that matters to an SVM."""
        own = typical = 0.0
        for term in products_of(kernel):
            values = [self._typical_values(factor) for factor in term.factors]
            own += term.weight * math.prod(each[0] for each in values)
            typical += term.weight * math.prod(each[1] for each in values)
        swing = max(own - typical, _LEAST_SWING * own)
        return swing if 0 < swing < math.inf else 1.0

    def _typical_values(self, factor: Kernel) -> tuple[float, float]:
        """The factor's mean value between a row and itself, and between two rows.

        A learned metric is replaced by its view, which has the same mean distance and needs no labels.
        """
        if factor not in self._values:
            embedded = {space: self._few_under(space.without_labels) for space in factor.spaces}
            gram = embedded_gram(factor.expression, embedded, embedded, len(self._few), len(self._few))
            with np.errstate(all="ignore"):
                self._values[factor] = float(gram.diagonal().mean()), float(gram.mean())
        return self._values[factor]

    def _few_under(self, space: Input) -> Rows:
        if space not in self._coordinates:
            self._coordinates[space] = self._learner.coordinates(space, self._few)
        return self._coordinates[space]


def generic_kernel(features: Features, metric: str | None = None, view: str = "standard") -> Kernel:
    """A kernel that does fairly well on most tables: a term for the ordinary columns, and one for each other."""
    atoms: list[Atom] = [atoms_for(name, features, len(features))[0] for name in features.blocks.string_names]
    if features.width:
        is_dense = not is_sparse(features.matrix)
        atoms.insert(0, Matern(2.0, view=view, metric=metric) if is_dense else Matern(2.0, view="standard"))
    return sum_of(Product(1, (atom,)) for atom in atoms)


def on_all_levels(features: Features) -> list[Kernel]:
    """A kernel that tells pooled levels apart, if there are any."""
    names = [] if features.codes is None else features.blocks.names
    pooled = tuple(name for name in names if features.blocks[name].pools_levels)
    return [generic_kernel(features) + Match(1 / len(pooled), columns=pooled)] if pooled else []


def _without_gamma(atom: Atom) -> Hashable:
    settings = tuple(value for name, value in atom.parameters.items() if name != "gamma")
    return atom.name, settings, atom.view, atom.metric, atom.columns


def _on_all_columns(data: TrainingData) -> list[Atom]:
    matrix = data.features.matrix
    shapes = [(kind.of_shape(shape), shape) for kind in ATOMS.values() for shape in kind.shapes]
    places = product(_metrics_for(data.features), _views_for(data.features, data.is_forecast), shapes)
    return [
        replace(atom, view=view, metric=metric)
        for metric, view, (atom, shape) in places
        if _suits(atom, shape, view, metric, is_sparse(matrix))
    ]


def _suits(atom: Atom, shape: Shape, view: str, metric: str | None, are_rows_sparse: bool) -> bool:
    """Whether the shape is tried in this view and metric.

    A shape that goes column by column needs dense columns on one scale. Only a radial shape gains from mixing columns.
    """
    if view == "decorrelated":
        return shape.is_radial and not metric
    if metric == "linear":
        return shape.is_radial and view != "plain"
    if metric and not shape.tries_weights:
        return False
    if metric == "warps":
        return view == "rank"
    is_by_column = any(leaf.op not in ("squared", "manhattan", "dot") for leaf in atom.expression.leaves())
    return not is_by_column or (view != "plain" and not are_rows_sparse)


def _metrics_for(features: Features) -> list[str | None]:
    if is_sparse(features.matrix) or features.width == 1:
        return [None]
    if features.width > _MOST_COLUMNS_FOR_LARGE_METRICS or features.blocks.string_names:
        return [None, "weights"]
    return [None, "weights", "warps", "linear"]


def _views_for(features: Features, is_forecast: bool) -> list[str]:
    matrix = features.matrix
    views = ["standard"]
    if is_sparse(matrix):
        return views
    is_number = ((matrix != matrix.min(axis=0)) & (matrix != matrix.max(axis=0))).any(axis=0)
    if not is_number.any():
        return views
    if not is_forecast:  # a rank is flat past the last time, and the folds cannot show that
        views.append("rank")
        if is_number.sum() > 1 and "linear" in _metrics_for(features):  # it mixes the columns as that metric does
            views.append("decorrelated")
    # The encoder leaves a table in [−1, 1] as it is. Someone scaled that, perhaps for a reason.
    least_deviation = matrix[:, is_number].std(axis=0).min(initial=1)
    if np.abs(matrix).max() <= 1 and matrix.std(axis=0).max() > _UNEVEN_DEVIATIONS * least_deviation:
        views.append("plain")
    return views
