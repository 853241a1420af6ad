"""The columns that expressions are made of; and the derived columns whose curves add to a curve in each of those."""

from itertools import combinations

import numpy as np

from kernevo.data.features import Features
from kernevo.data.geography import is_latitude, is_longitude
from kernevo.kernels.derived import Derived, values_of
from kernevo.kernels.evidence.column_views import named_blocks
from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.breeding import Breeder
from kernevo.search.deriving.fitness import Fitness, curve_values, curves_in, directions_of
from kernevo.search.deriving.monomials import Monomial, Quantities
from kernevo.svm.data import TrainingData

_MOST_COLUMNS = 16
_MOST_DATES = 4  # the differences between so many dates may be leaves
_MOST_DERIVED = 4
_MOST_LINES = 40  # the additive model has a line in so many of the other numbers and levels
_RIDGE = 1.0
_LEAST_SHARE = 0.05  # a curve must explain this share of what the model leaves, however many rows there are


def leaves_of(data: TrainingData, time_column: str | None) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The numbers with more than two values, and the days between dates, with their gaps filled.

    Of too many, they are those whose ranks go most with the target. It also gives the rest of the matrix, centred.
    """
    features = data.features
    blocks = [block for block in named_blocks(features, time_column) if block.value_place is not None]
    dates = [block.name for block in blocks if block.type == "date"][:_MOST_DATES]
    names: list[str] = [block.name for block in blocks if block.type == "number"]
    names = [name for name in names if not is_latitude(name) and not is_longitude(name)]  # a place is one thing
    leaves = {}
    strengths = {}
    for name in [*names, *(_days_between(features, *pair) for pair in combinations(dates, 2))]:
        values = values_of(name, features.numbers)
        if len(np.unique(values[~np.isnan(values)])) > 2:
            leaves[name] = np.where(np.isnan(values), np.nanmedian(values), values)
            strengths[name] = abs((leaves[name].argsort().argsort() - (len(values) - 1) / 2) @ data.y)
    kept = sorted(strengths, key=lambda name: -strengths[name])[:_MOST_COLUMNS]
    others = np.delete(features.matrix, [block.places[0] for block in blocks if block.name in kept], axis=1)
    return {name: values for name, values in leaves.items() if name in kept}, others - others.mean(axis=0)


def _days_between(features: Features, first: str, second: str) -> Derived:
    is_later = np.nanmean(features.numbers(second) - features.numbers(first)) > 0
    return Derived("-", second, first) if is_later else Derived("-", first, second)


class AdditiveModel:
    """A model with a curve in each of the quantities' columns, and lines in the `others`, which are centred."""

    def __init__(self, quantities: Quantities, others: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> None:
        self._quantities = quantities
        self._roots = np.sqrt(weight)
        self._targets = (targets - np.average(targets, weights=weight)) * self._roots
        strengths = np.abs(self._targets @ others) / (np.linalg.norm(others, axis=0) + 1)
        self._functions = others[:, np.argsort(-strengths, kind="stable")[:_MOST_LINES]]
        self.fitness = self._with_curves([((key, 1),) for key in quantities.keys])

    def _with_curves(self, monomials: list[Monomial]) -> Fitness:
        """Adds a curve in each monomial, and gives the fitness of any further curve."""
        self._functions = np.column_stack([self._functions, curves_in(curve_values(self._quantities, monomials))])
        directions = directions_of(self._functions * self._roots[:, None], _RIDGE)
        return Fitness(self._quantities, directions, self._targets, self._roots)

    def grown(self, breeder: Breeder, stop: Stop) -> list[Monomial]:
        """Adds the fittest expression's curve while one pays, and gives those expressions."""
        added: list[Monomial] = []
        least = _LEAST_SHARE * len(self._targets) / 2
        while len(added) < _MOST_DERIVED and not stop.is_set:
            fittest = breeder.fittest(self.fitness)
            paying = [each for each in fittest if fittest[each] > least and self._quantities.leaves(each) > 1]
            if not paying or paying[0] in added:
                break
            added.append(paying[0])
            self.fitness = self._with_curves(paying[:1])
        return added
