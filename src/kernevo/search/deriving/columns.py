"""The derived columns that one set of rows calls for: those whose curves add to a model with a curve in each column."""

import numpy as np

from kernevo.data.features import Features
from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.breeding import Breeder
from kernevo.search.deriving.fitness import Fitness, curve_values, curves_in, directions_of
from kernevo.search.deriving.monomials import Monomial, Quantities

_MOST_COLUMNS = 4  # that are derived
_MOST_LINES = 40  # of the other numbers and levels
_RIDGE = 1.0
_LEAST_SHARE = 0.05  # of what the model leaves, that a curve must explain however many rows can tell that it does


class AdditiveModel:
    """Of some rows' targets. It has a curve in each of the quantities' columns, and lines in the others."""

    def __init__(
        self, quantities: Quantities, features: Features, rows: np.ndarray, targets: np.ndarray, weight: np.ndarray
    ) -> None:
        self._quantities = quantities
        self._rows = rows
        self._roots = np.sqrt(weight)
        self._targets = (targets - np.average(targets, weights=weight)) * self._roots
        curves = curves_in(curve_values(quantities, [((key, 1),) for key in quantities.keys], rows))
        others = np.delete(features.matrix[rows], quantities.places, axis=1)
        others = others - others.mean(axis=0)
        strengths = np.abs(self._targets @ others) / (np.linalg.norm(others, axis=0) + 1)
        lines = others[:, np.argsort(-strengths, kind="stable")[:_MOST_LINES]]
        self._functions = np.column_stack([curves, lines]) * self._roots[:, None]
        self.fitness = self._fitness()

    def _fitness(self) -> Fitness:
        directions = directions_of(self._functions, _RIDGE)
        return Fitness(self._quantities, self._rows, directions, self._targets, self._roots)

    def add(self, monomial: Monomial) -> None:
        curve = curves_in(curve_values(self._quantities, [monomial], self._rows))
        self._functions = np.column_stack([self._functions, curve * self._roots[:, None]])
        self.fitness = self._fitness()

    def grown(self, breeder: Breeder, stop: Stop) -> list[Monomial]:
        """Adds the fittest expression's curve while one pays, and gives those expressions."""
        added: list[Monomial] = []
        while len(added) < _MOST_COLUMNS and not stop.is_set:
            fittest = breeder.fittest(self.fitness)
            least = _LEAST_SHARE * len(self._rows) / 2
            paying = [each for each in fittest if fittest[each] > least and self._quantities.leaves(each) > 1]
            if not paying or paying[0] in added:
                break
            added.append(paying[0])
            self.add(paying[0])
        return added
