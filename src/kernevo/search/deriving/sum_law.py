"""A law that is a sum of a few monomials, and the search for one on a set of rows.

Each monomial is bred as the line that adds most to the others, and is bred again once later ones have joined it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels.derived import values_of, weighted_sum
from kernevo.model.summaries import Equation
from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.breeding import Breeder
from kernevo.search.deriving.fitness import LineFitness, spanning
from kernevo.search.deriving.laws import MOST_SHORTFALL, Law, in_few_digits
from kernevo.search.deriving.monomials import Monomial
from kernevo.search.deriving.noise import Observations, residuals_of, robust_weights

_MOST_SUMMANDS = 5
_MOST_BREEDINGS = 9
_STEPS = 4
_LEAST_GAIN = 1.0  # in log likelihood
_MOST_CANCELLING = 10  # a term may vary this many times as much as its sum with the others on the same columns


@dataclass(frozen=True, eq=False, kw_only=True)
class SumLaw(Law):
    has_intercept: bool

    def as_equation(self) -> Equation:
        return Equation(weighted_sum(list(zip(self.summands, self.coefficients, strict=True)), self.intercept))

    def fitted(self, features: Features, y: np.ndarray, weight: np.ndarray) -> "SumLaw":
        design = np.column_stack([*(values_of(each, features.numbers) for each in self.summands), np.ones(len(y))])
        is_known = ~np.isnan(design).any(axis=1)
        if not is_known.any():
            return replace(self, coefficients=(0.0,) * len(self.summands), intercept=float(np.mean(y)))
        design = design[is_known]
        if not self.has_intercept:
            design = design[:, :-1]
        fit = _Regression.of(design, y[is_known], weight[is_known] / weight[is_known].mean(), self.softness)
        errors = 1 / np.linalg.norm(design * fit.roots[:, None], axis=0)  # if the others were known
        numbers = [in_few_digits(number, error) for number, error in zip(fit.numbers, errors, strict=True)]
        intercept = numbers.pop() if self.has_intercept else 0.0
        misses = y[is_known] - design[:, : len(numbers)] @ numbers - intercept
        shortfall = float(np.average(misses, weights=weight[is_known]))
        # The fit discounts a heavy tail, and predictions are to add up to the targets.
        if abs(shortfall) > MOST_SHORTFALL * np.average(np.abs(y), weights=weight):
            intercept = in_few_digits(intercept + shortfall, abs(shortfall) / 100)
        return replace(self, coefficients=tuple(numbers), intercept=intercept)


class _Regression(NamedTuple):
    """A fit by reweighted least squares. Each row's error times its root has about the variance 1."""

    numbers: np.ndarray
    residuals: np.ndarray
    variance: float
    roots: np.ndarray

    @classmethod
    def of(cls, design: np.ndarray, y: np.ndarray, weight: np.ndarray, softness: float) -> "_Regression":
        roots = np.sqrt(weight) / np.hypot(y, softness)
        for _ in range(_STEPS):
            weighted = np.nan_to_num(design * roots[:, None], posinf=0, neginf=0)
            sizes = np.linalg.norm(weighted, axis=0).clip(np.finfo(float).tiny)
            numbers = np.linalg.lstsq(weighted / sizes, y * roots, rcond=None)[0] / sizes
            predictions = np.nan_to_num(design @ numbers)
            residuals = residuals_of(y, predictions, softness)
            weights, variance = robust_weights(residuals, weight)
            roots = np.sqrt(weights / variance / np.hypot(y, softness) / np.hypot(predictions, softness))
        return cls(numbers, residuals, variance, roots)


class _Sum(NamedTuple):
    """A sum of monomials with its cost. The empty monomial among its `terms` is the intercept."""

    cost: float
    terms: tuple[Monomial, ...]
    softness: float
    roots: np.ndarray

    @classmethod
    def of(cls, seen: Observations, terms: Sequence[Monomial], softnesses: Sequence[float]) -> "_Sum":
        """The sum of these terms, at the best of these softnesses."""
        length = sum(1 + seen.quantities.length(term) for term in terms)
        design = _design(seen, terms)
        sums = []
        for softness in softnesses:
            fit = _Regression.of(design, seen.y, seen.weight, softness)
            cost = seen.misfit(fit.residuals, fit.variance, softness) + seen.charge * length
            sums.append(cls(cost, tuple(terms), softness, fit.roots))
        return min(sums, key=lambda each: each.cost)

    def pruned(self, seen: Observations) -> "_Sum":
        """The sum without the terms that do not pay, which are dropped from the least useful on. One is always left."""
        terms = list(self.terms)
        design = np.nan_to_num(_design(seen, terms) * self.roots[:, None], posinf=0, neginf=0)
        design /= np.linalg.norm(design, axis=0).clip(np.finfo(float).tiny)
        while len(terms) > 1:
            steps = np.linalg.pinv(design)
            losses = np.square(steps @ (seen.y * self.roots)) / np.square(steps).sum(axis=1) / 2
            gains = seen.charge * np.array([1 + seen.quantities.length(term) for term in terms]) - losses
            if not gains.max() > 0:
                break
            design = np.delete(design, gains.argmax(), axis=1)
            del terms[gains.argmax()]
        return _Sum.of(seen, terms, [self.softness])

    def is_a_series(self, seen: Observations) -> bool:
        """Whether large terms on the same columns all but cancel. They then trace a curve, and mean nothing singly."""
        design = np.nan_to_num(_design(seen, self.terms), posinf=0, neginf=0)
        parts = design * _Regression.of(design, seen.y, seen.weight, self.softness).numbers
        columns = [seen.quantities.columns(term) for term in self.terms]
        sums = parts @ np.array([[one == other for one in columns] for other in columns])
        return bool(np.any(np.ptp(parts, axis=0) > _MOST_CANCELLING * np.ptp(sums, axis=0)))


def _design(seen: Observations, terms: Sequence[Monomial]) -> np.ndarray:
    return np.column_stack([seen.quantities.values(term) if term else np.ones(len(seen.y)) for term in terms])


def sum_on(seen: Observations, breeder: Breeder, stop: Stop) -> SumLaw:
    """The best sum on these rows, whose coefficients are yet to be fitted.

    Each breeding may use an intercept and a line in each column for free.
    """
    softnesses = seen.softnesses.tolist()
    lines: list[Monomial] = [(), *(((key, 1),) for key in seen.quantities.keys)]
    best = _Sum.of(seen, lines, softnesses).pruned(seen)
    waiting: list[Monomial] = [()]  # the terms to breed again. The intercept stands for a new one
    for _ in range(_MOST_BREEDINGS):
        if not waiting or stop.is_set:
            break
        replaced = waiting.pop()
        others = [*lines, *(term for term in best.terms if term not in (*lines, replaced))]
        directions = spanning(_design(seen, others) * best.roots[:, None])
        fittest = breeder.fittest(LineFitness(seen.quantities, directions, seen.y * best.roots, best.roots))
        new = [term for term in list(fittest)[:1] if term not in others]
        grown = _Sum.of(seen, [*others, *new], softnesses).pruned(seen)
        if grown.cost < best.cost - _LEAST_GAIN:
            best = grown
            waiting = [(), *(term for term in best.terms if term not in (*lines, *new))]
    summands = tuple(column for term in best.terms if term and isinstance(column := seen.quantities.operand(term), str))
    cost = math.inf if len(summands) > _MOST_SUMMANDS or best.is_a_series(seen) else best.cost
    return SumLaw(summands, best.softness, cost, not waiting, has_intercept=() in best.terms)
