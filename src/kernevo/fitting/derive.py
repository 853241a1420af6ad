"""derive: before the search, the derived columns and any law that the rows call for.

They are bred once on all the rows, and once on each fold's training rows, so that a fold scores only what was bred
without its validation rows. A table with nothing of the kind costs only the first of these.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from kernevo.data.features import Features
from kernevo.data.geography import is_latitude, is_longitude
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.plan import DERIVING_SHARE
from kernevo.kernels.derived import Derived, values_of
from kernevo.kernels.evidence.column_views import named_blocks
from kernevo.model.heads import ValueHead
from kernevo.model.transforms import Transform
from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.breeding import Breeder
from kernevo.search.deriving.columns import AdditiveModel
from kernevo.search.deriving.laws import Law
from kernevo.search.deriving.monomials import Quantities
from kernevo.search.deriving.noise import Observations, residuals_of
from kernevo.search.deriving.product_law import ProductLaw
from kernevo.search.deriving.product_search import product_on
from kernevo.search.deriving.sum_law import SumLaw, sum_on
from kernevo.svm.data import TrainingData

_MOST_ROWS = 1_000  # that one breeding sees
_MOST_COLUMNS = 16
_MOST_DATES = 4  # whose differences are columns
_NEARLY_AS_GOOD = 1.1  # times the additive model's squared error, for a law to be worth seeking in the folds


@dataclass(frozen=True, eq=False)
class Derivation:
    """What one set of rows calls for."""

    columns: tuple[Derived, ...] = ()
    law: Law | None = None


def derive(
    data: TrainingData, trains: Sequence[np.ndarray], configuration: Configuration, context: Context
) -> list[Derivation]:
    """That of all the rows, and then that of each fold, whose training rows are flagged in `trains`.

    There are none if the first is empty, or time runs out.
    """
    head = configuration.scoring.uncalibrated
    if not configuration.names_terms or not isinstance(head, ValueHead):
        return []
    rng = context.rng("deriving")
    order = rng.permutation(len(data))
    with Stop(context.deadline_after(DERIVING_SHARE)) as stop, np.errstate(all="ignore"):
        quantities = _quantities(data, configuration.time_column)
        if not quantities.keys or stop.is_set:
            return []
        context.progress.stage("Breeding derived columns")
        breeding = _Breeding(data, head, quantities, int(rng.integers(2**32)), configuration.strategy.is_blind, stop)
        first = breeding.on(order[:_MOST_ROWS])
        if not first.columns and not first.law:
            return []
        others = [breeding.on(order[train[order]][:_MOST_ROWS], first) for train in trains]
        return [] if stop.is_set else [first, *others]


@dataclass(frozen=True, eq=False)
class _Breeding:
    data: TrainingData
    head: ValueHead
    quantities: Quantities
    seed: int
    is_blind: bool
    stop: Stop

    def on(self, rows: np.ndarray, first: Derivation | None = None) -> Derivation:
        """A fold seeks only the kind of law that the `first` derivation has.

        That keeps a law which is about as good as the curves.
        """
        data = self.data[rows]
        data = replace(data, weight=data.weight / data.weight.mean())
        model = AdditiveModel(self.quantities, self.data.features, rows, data.y, data.weight)
        law = self._law(rows, data, type(first.law) if first else Law)
        error = self._error(law, data) if law else np.inf
        columns = []
        if not (law and law.is_complete and error < model.fitness.noise):
            columns = [self.quantities.operand(monomial) for monomial in model.grown(self._breeder(False), self.stop)]
        if law and error < model.fitness.noise:
            is_logged = self.head.transform is Transform.LOG and isinstance(law, ProductLaw) and law.coefficients[0] > 0
            columns[:0] = [Derived("log", *law.summands)] if is_logged else law.summands
        is_promising = first is not None or error < _NEARLY_AS_GOOD * model.fitness.noise
        derived = tuple(dict.fromkeys(each for each in columns if isinstance(each, Derived)))
        return Derivation(derived, law if is_promising else None)

    def _breeder(self, has_waves: bool) -> Breeder:
        return Breeder(self.quantities, self.seed, self.is_blind, has_waves)

    def _law(self, rows: np.ndarray, data: TrainingData, kind: type) -> Law | None:
        """A product or a sum, whichever costs less. One that names its columns over and over is only a fitted curve."""
        y = self.head.labels(data.y)
        seen = Observations(self.quantities, rows, y, data.weight)
        laws: list[Law] = []
        is_settled = not np.ptp(y)
        if issubclass(ProductLaw, kind) and not is_settled:
            laws.append(product := product_on(seen, self._breeder(True), self.stop))
            is_settled = product.is_a_plain_power_law
        if issubclass(SumLaw, kind) and not is_settled:
            laws.append(sum_on(seen, self._breeder(True), self.stop))
        laws = [law for law in laws if law.summands and law.repeats <= len(law.columns) and law.cost < np.inf]
        if not laws:
            return None
        law = min(laws, key=lambda law: law.cost).fitted(data.features, y, data.weight)
        return replace(law, is_complete=False) if self._others_matter(law, data, y) else law

    def _others_matter(self, law: Law, data: TrainingData, y: np.ndarray) -> bool:
        """Whether its errors go with a level, a flag or any other number that no expression was bred from."""
        others = np.delete(data.features.matrix, self.quantities.places, axis=1)
        errors = residuals_of(y, law.predictions(data.features, data.features), law.softness)
        others -= others.mean(axis=0)
        signs = np.sign(errors - np.median(errors))
        scores = np.square(signs @ others) / np.square(others).sum(axis=0)
        return bool((scores > math.log(len(y)) + 2 * math.log(len(scores) or 1)).any())

    def _error(self, law: Law, data: TrainingData) -> float:
        """The mean squared error, on the scale on which the target is learned."""
        values = self.head.targets(law.predictions(data.features, data.features))
        return float(np.average(np.square(values - data.y), weights=data.weight))


def _quantities(data: TrainingData, time_column: str | None) -> Quantities:
    """The numbers with more than two values, and the days between dates. Their gaps are filled."""
    features = data.features
    blocks = [block for block in named_blocks(features, time_column) if block.value_place is not None]
    dates = [block.name for block in blocks if block.type == "date"][:_MOST_DATES]
    names: list[str] = [block.name for block in blocks if block.type == "number" and block.name != time_column]
    names = [name for name in names if not is_latitude(name) and not is_longitude(name)]  # a place is one thing
    names += [_days_between(features, *pair) for pair in combinations(dates, 2)]
    columns = {}
    for name in names:
        values = values_of(name, features.numbers)
        if len(np.unique(values[~np.isnan(values)])) > 2:
            columns[name] = np.where(np.isnan(values), np.nanmedian(values), values)
    if len(columns) > _MOST_COLUMNS:
        strengths = {
            name: abs(np.corrcoef(values.argsort().argsort(), data.y)[0, 1]) for name, values in columns.items()
        }
        kept = sorted(columns, key=lambda name: -strengths[name])[:_MOST_COLUMNS]
        columns = {name: values for name, values in columns.items() if name in kept}
    return Quantities(columns, [features.blocks[name].places[0] for name in columns if not isinstance(name, Derived)])


def _days_between(features: Features, first: str, second: str) -> Derived:
    is_later = np.nanmean(features.numbers(second) - features.numbers(first)) > 0
    return Derived("-", second, first) if is_later else Derived("-", first, second)
