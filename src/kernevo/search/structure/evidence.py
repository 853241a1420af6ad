"""A formula's evidence on some rows, with its gradient and curvature.

The targets are taken as a Gaussian process with covariance A = K + noise, as in the least-squares SVM. With α = A⁻¹y,
the gradient of the log evidence by K is (ααᵀ − A⁻¹) / 2. The curvature is the average information of Gilmour, Thompson
and Cullis (1995): Vᵀ·A⁻¹·V / 2, where each column of V is the derivative of A by one number, times α.

The rows are cut into batches whose evidences add up, so the time grows with the rows and not with their cube.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from kernevo.search.structure import loops
from kernevo.search.structure.batches import Batch
from kernevo.search.structure.columns import Columns
from kernevo.search.structure.formula import Factor, Formula
from kernevo.search.structure.shapes import SHAPES

#: Each term's diagonal is raised by this share, so that float32 can factorise any formula.
NUGGET = 2e-5

INTERCEPT_VARIANCE = 0.3


class _FactorGram(NamedTuple):
    coordinates: np.ndarray
    values: np.ndarray
    slope: np.ndarray


def gram_between(factor: Factor, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The factor's values between two sets of its coordinates."""
    return _values_and_slope(factor, left, right)[0]


def _values_and_slope(factor: Factor, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = SHAPES[factor.shape]
    if shape.kind == loops.MISMATCH:
        return shape.profile(loops.mismatches(left, right, np.exp(factor.log_rates)))
    return shape.profile(loops.column_sums(shape.kind, left, right))


class Posterior:
    """A formula conditioned on one batch. `value` is the log evidence, or −inf if the covariance is singular.

    The factors' Gram matrices are taken from `parent` where it has the same ones.
    """

    def __init__(self, formula: Formula, batch: Batch, parent: "Posterior | None" = None) -> None:
        self.formula = formula
        self.batch = batch
        known = parent._grams if parent else {}
        self._grams: dict[Factor, _FactorGram] = {
            factor: known.get(factor) or self._gram(factor) for _, factor in formula.sites()
        }
        covariance = np.full((len(batch), len(batch)), INTERCEPT_VARIANCE, np.float32)
        for term in formula.terms:
            covariance += math.exp(term.log_weight) * self._product(term.factors)
        diagonal = covariance.reshape(-1)[:: len(batch) + 1]
        diagonal += NUGGET * diagonal + math.exp(formula.log_noise) * batch.noise
        self._cholesky, has_failed = lapack.spotrf(covariance.T, lower=True, overwrite_a=True)
        self._inverse_cholesky: np.ndarray | None = None
        self.value = -math.inf
        if has_failed:
            return
        self.alpha, _ = lapack.spotrs(self._cholesky, batch.targets, lower=True)
        misfit = np.sum(self.alpha * batch.targets, dtype=float)
        half_log_determinant = np.log(self._cholesky.diagonal()).sum(dtype=float)
        value = float(-misfit / 2 - half_log_determinant)
        if math.isfinite(value):
            self.value = value

    def _gram(self, factor: Factor) -> _FactorGram:
        coordinates = self.batch.columns.coordinates(factor)
        return _FactorGram(coordinates, *_values_and_slope(factor, coordinates, coordinates))

    def _product(self, factors: tuple[Factor, ...]) -> np.ndarray:
        return reduce(np.multiply, [self._grams[factor].values for factor in factors])

    @property
    def inverse_cholesky(self) -> np.ndarray:
        """It caches by hand: before Python 3.12, `cached_property` would make all threads wait for one lock."""
        if self._inverse_cholesky is None:
            self._inverse_cholesky, _ = lapack.strtri(self._cholesky, lower=True)
        return self._inverse_cholesky

    @property
    def variances(self) -> np.ndarray:
        """Of each row's target about its prediction by the other rows."""
        return np.asarray(1 / np.einsum("ij,ij->j", self.inverse_cholesky, self.inverse_cholesky))

    @property
    def residuals(self) -> np.ndarray:
        """What each row's target differs by from its prediction by the other rows."""
        return np.asarray(self.alpha * self.variances)

    def mean_at(self, columns: Columns) -> np.ndarray:
        """The fitted function on other rows."""
        mean = INTERCEPT_VARIANCE * self.alpha.sum()
        for term in self.formula.terms:
            grams = [
                gram_between(factor, columns.coordinates(factor), self._grams[factor].coordinates)
                for factor in term.factors
            ]
            mean = mean + math.exp(term.log_weight) * (reduce(np.multiply, grams) @ self.alpha)
        return np.asarray(mean)

    def derivatives(self) -> "Derivatives":
        alpha = self.alpha
        by_gram = np.outer(alpha, alpha)
        by_gram -= self.inverse_cholesky.T @ self.inverse_cholesky
        gradient = []
        changes = []
        for term in self.formula.terms:
            weight = math.exp(term.log_weight)
            product = self._product(term.factors)
            nugget = NUGGET * (by_gram.diagonal() @ product.diagonal())
            gradient.append([weight * (np.einsum("ij,ij->i", by_gram, product).sum(dtype=float) + nugget)])
            changes.append([weight * (product @ alpha)])
            for place, factor in enumerate(term.factors):
                others = term.factors[:place] + term.factors[place + 1 :]
                by_rates, by_rates_times_alpha = self._by_rates(factor, others, by_gram, alpha)
                gradient.append(weight * by_rates)
                changes.append(weight * by_rates_times_alpha)
        noise = math.exp(self.formula.log_noise) * self.batch.noise
        if self.batch.signs is not None:  # the likelihood of classes has no noise to tune
            noise = np.zeros_like(noise)
        gradient.append([noise @ by_gram.diagonal()])
        changes.append([noise * alpha])
        change = np.concatenate(changes, dtype=np.float32)
        whitened = (change @ self.inverse_cholesky.T).astype(float)
        curvature = whitened @ whitened.T / 2
        return Derivatives(np.concatenate(gradient) / 2, curvature, len(alpha) * change.var(axis=1))

    def _by_rates(
        self, factor: Factor, others: tuple[Factor, ...], by_gram: np.ndarray, alpha: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = SHAPES[factor.shape]
        gram = self._grams[factor]
        slope = gram.slope * self._product(others) if others else gram.slope
        gradient, changes = loops.column_derivatives(shape.kind, gram.coordinates, slope, by_gram, alpha)
        if shape.kind == loops.MISMATCH:
            gains = shape.gain * np.exp(factor.log_rates)
            return gains * gradient, gains[:, None] * changes
        firsts = np.flatnonzero(np.diff(self.batch.columns.owners(factor), prepend=-1))
        return shape.gain * np.add.reduceat(gradient, firsts), shape.gain * np.add.reduceat(changes, firsts)


class Derivatives(NamedTuple):
    """By a formula's `theta`. A number's `influence` is the sum of squares by which it moves the fitted values."""

    gradient: np.ndarray
    curvature: np.ndarray
    influence: np.ndarray


class Evidence:
    """A formula conditioned on each of some batches."""

    def __init__(self, formula: Formula, batches: list[Batch], parent: "Evidence | None" = None) -> None:
        self.formula = formula
        self.batches = batches
        self.posteriors: list[Posterior] = [
            Posterior(formula, batch, parent.posteriors[place] if parent else None)
            for place, batch in enumerate(batches)
        ]
        self.value = sum(posterior.value for posterior in self.posteriors)
        self._derivatives: Derivatives | None = None

    def of(self, formula: Formula) -> "Evidence":
        """That of a related formula, on the same rows."""
        return Evidence(formula, self.batches, self)

    @property
    def is_sound(self) -> bool:
        """Whether every batch's covariance could be factorised. If not, nothing else can be asked of it."""
        return self.value > -math.inf

    def mean_at(self, columns: Columns, output: int) -> np.ndarray:
        means = [posterior.mean_at(columns) for posterior in self.posteriors if posterior.batch.output == output]
        return np.asarray(np.mean(means, axis=0))

    def refined(self) -> "Evidence":
        """On batches whose targets suit this formula. Its value cannot be compared with this one's."""
        if not self.is_sound:
            return self
        log_noise = self.formula.log_noise
        batches = [each.batch.refined(each.residuals, each.variances, log_noise) for each in self.posteriors]
        refined = Evidence(self.formula, batches, self)
        return refined if refined.is_sound else self

    @property
    def derivatives(self) -> Derivatives:
        if self._derivatives is None:
            each = [posterior.derivatives() for posterior in self.posteriors]
            self._derivatives = Derivatives(*(np.sum(part, axis=0) for part in zip(*each, strict=True)))
        return self._derivatives
