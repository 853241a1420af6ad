"""The derived columns and the law that one set of rows calls for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from kernevo.kernels.derived import Derived, Operand, columns_in
from kernevo.model.heads import ValueHead
from kernevo.model.transforms import Transform
from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.breeding import Breeder
from kernevo.search.deriving.columns import AdditiveModel, leaves_of
from kernevo.search.deriving.laws import Law
from kernevo.search.deriving.monomials import Quantities
from kernevo.search.deriving.noise import Observations, residuals_of
from kernevo.search.deriving.product_law import ProductLaw
from kernevo.search.deriving.product_search import product_on
from kernevo.search.deriving.sum_law import sum_on
from kernevo.svm.data import TrainingData

LawSearch: TypeAlias = Callable[[Observations, Breeder, Stop], Law]
LAW_SEARCHES: tuple[LawSearch, ...] = (product_on, sum_on)

_NEARLY_AS_GOOD = 1.1  # a promising law has less than this many times the additive model's squared error


@dataclass(frozen=True, eq=False)
class Derivation:
    """What one set of rows gave.

    It `is_promising` if its law fits about as well as an additive model with the derived columns does.
    """

    columns: tuple[Derived, ...] = ()
    law: Law | None = None
    is_promising: bool = False


@dataclass(frozen=True, eq=False)
class Deriver:
    """Breeds derived columns and laws, on rows whose targets are on the scale of its `head`."""

    head: ValueHead
    time_column: str | None
    seed: int
    is_blind: bool
    stop: Stop

    def on(self, data: TrainingData, law_searches: Sequence[LawSearch]) -> Derivation:
        """The derivation of these rows, which are in random order."""
        gaussian = data.as_gaussian()
        leaves, others = leaves_of(gaussian, self.time_column)
        if not leaves or not np.ptp(data.y) or self.stop.is_set:
            return Derivation()
        data = replace(data, weight=data.weight / data.weight.mean())
        gaussian = replace(gaussian, weight=gaussian.weight / gaussian.weight.mean())
        quantities = Quantities(leaves)
        model = AdditiveModel(quantities, others, gaussian.y, gaussian.weight)
        y = self.head.labels(data.y)
        law = self._cheapest(Observations(quantities, y, data.weight), law_searches)
        error = math.inf
        if law:
            law = law.fitted(data.features, y, data.weight)
            predictions = law.predictions(data.features, data.features)
            error = float(np.average(np.square(self.head.targets(predictions) - gaussian.y), weights=gaussian.weight))
            if _goes_with(residuals_of(y, predictions, law.softness), others):
                law = replace(law, is_complete=False)
        columns = []
        if not (law and law.is_complete and error < model.fitness.noise):
            breeder = Breeder(quantities, self.seed, self.is_blind)
            columns = [quantities.operand(monomial) for monomial in model.grown(breeder, self.stop)]
        if law and error < model.fitness.noise:
            is_logged = self.head.transform is Transform.LOG and isinstance(law, ProductLaw) and law.coefficients[0] > 0
            columns[:0] = [Derived("log", *law.summands)] if is_logged else law.summands
        return Derivation(self._for_kernels(columns), law, error < _NEARLY_AS_GOOD * model.fitness.noise)

    def _for_kernels(self, columns: Sequence[Operand]) -> tuple[Derived, ...]:
        """The derived columns that kernels may use.

        A curve in a function of one column is only a curve in that column, and a kernel on the time cannot forecast.
        """
        derived = dict.fromkeys(each for each in columns if isinstance(each, Derived) and len(columns_in(each)) > 1)
        return tuple(each for each in derived if self.time_column not in columns_in(each))

    def _cheapest(self, seen: Observations, searches: Sequence[LawSearch]) -> Law | None:
        """The law with the least cost.

        One that names its columns over and over is only a fitted curve, and does not count.
        """
        laws = []
        for search in searches:
            law = search(seen, Breeder(seen.quantities, self.seed, self.is_blind, has_waves=True), self.stop)
            if law.summands and law.repeats <= len(law.columns) and law.cost < math.inf:
                laws.append(law)
            if isinstance(law, ProductLaw) and law.is_a_plain_power_law:
                break
        return min(laws, key=lambda law: law.cost, default=None)


def searches_for(law: Law) -> Sequence[LawSearch]:
    """The searches that could find this law again. A sum of one term is a product too."""
    if isinstance(law, ProductLaw):
        return [product_on]
    return LAW_SEARCHES if len(law.summands) == 1 and not law.intercept else [sum_on]


def is_found_exactly(derivations: Sequence[Derivation]) -> bool:
    """Whether most folds have a law with the very summands of the first derivation's."""
    if not derivations or derivations[0].law is None:
        return False
    summands = set(derivations[0].law.summands)
    of_folds = derivations[1:]
    agreeing = sum(set(each.law.summands) == summands for each in of_folds if each.law)
    return agreeing > len(of_folds) / 2


def _goes_with(errors: np.ndarray, others: np.ndarray) -> bool:
    """Whether the errors' signs go with any of these centred numbers, by more than the BIC puts down to chance."""
    scores = np.square(np.sign(errors - np.median(errors)) @ others) / np.square(others).sum(axis=0)
    return bool((scores > math.log(len(errors)) + 2 * math.log(len(scores) or 1)).any())
