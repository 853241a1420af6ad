"""A formula's evidence on some rows, with its gradient and curvature.

The targets are taken as a Gaussian process with covariance A = K + noise, as in the least-squares SVM. With α = A⁻¹y,
the gradient of the log evidence by K is (ααᵀ − A⁻¹) / 2. The curvature is the average information of Gilmour, Thompson
and Cullis (1995): Vᵀ·A⁻¹·V / 2, where each column of V is the derivative of A by one number, times α.

The rows are cut into batches whose evidences add up, so the time grows with the rows and not with their cube.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from kernevo.native import process
from kernevo.native.buffers import padded, with_padding
from kernevo.native.tiles import DOT, MISMATCH
from kernevo.runtime.machine import Spread
from kernevo.search.structure.batches import Batch
from kernevo.search.structure.columns import Columns
from kernevo.search.structure.formula import Factor, Formula
from kernevo.search.structure.shapes import SHAPES

#: Each term's diagonal is raised by this share, so that float32 can factorise any formula.
NUGGET = 2e-5

INTERCEPT_VARIANCE = 0.3


def gram_panels(factor: Factor, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The factor's values between two sets of its coordinates, as `process.gram_panels` lays them out."""
    shape = SHAPES[factor.shape]
    return process.gram_panels(shape.kind, shape.profile, left, right, _weights_of(factor))


def gram_between(factor: Factor, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The same in shape (n_left, n_right)."""
    panels = gram_panels(factor, left, right)
    return panels.transpose(1, 0, 2).reshape(panels.shape[1], -1)[: left.shape[1], : right.shape[1]]


def _weights_of(factor: Factor) -> np.ndarray | None:
    """The rates of a match. Those of other shapes are in their coordinates."""
    return np.exp(factor.log_rates) if SHAPES[factor.shape].kind == MISMATCH else None


class Posterior:
    """A formula conditioned on one batch. `value` is the log evidence, or −inf if the covariance is singular.

    The factors' Gram matrices are taken from `parent` where it has the same ones.
    """

    def __init__(self, formula: Formula, batch: Batch, parent: "Posterior | None" = None) -> None:
        self.formula = formula
        self.batch = batch
        known = parent._grams if parent else {}
        self._grams: dict[Factor, process.Triangles] = {
            factor: known.get(factor) or self._gram(factor) for term in formula.terms for factor in term.factors
        }
        terms = [(math.exp(term.log_weight), self._product(term.factors)) for term in formula.terms]
        noise = math.exp(formula.log_noise) * batch.noise
        self.covariance = process.Covariance(terms, noise, batch.targets[None], INTERCEPT_VARIANCE, NUGGET)
        self.alpha = self.covariance.alpha[0, : len(batch)]
        self.value = -math.inf
        if self.covariance.is_definite:
            misfit = float(self.alpha.astype(float) @ batch.targets)
            value = -(misfit + self.covariance.log_determinant) / 2
            if math.isfinite(value):
                self.value = value

    def _gram(self, factor: Factor) -> process.Triangles:
        shape = SHAPES[factor.shape]
        return process.gram_among(
            shape.kind, shape.profile, self.batch.columns.coordinates(factor), _weights_of(factor)
        )

    def _product(self, factors: tuple[Factor, ...]) -> np.ndarray:
        return reduce(np.multiply, [self._grams[factor].values for factor in factors])

    @property
    def variances(self) -> np.ndarray:
        """Of each row's target about its prediction by the other rows."""
        return 1 / self.covariance.inverse_diagonal

    @property
    def residuals(self) -> np.ndarray:
        """What each row's target differs by from its prediction by the other rows."""
        return np.asarray(self.alpha * self.variances)

    def refined_batch(self) -> Batch:
        return self.batch.refined(self.residuals, self.variances, self.formula.log_noise)

    def mean_at(self, columns: Columns) -> np.ndarray:
        """The fitted function on other rows."""
        mean = INTERCEPT_VARIANCE * self.alpha.sum()
        alpha = self.covariance.alpha[0]
        for term in self.formula.terms:
            grams = [
                gram_panels(factor, self._grams[factor].coordinates, columns.coordinates(factor))
                for factor in term.factors
            ]
            mean = mean + math.exp(term.log_weight) * (alpha @ reduce(np.multiply, grams)).ravel()
        return np.asarray(mean[: columns.n_rows])

    def derivatives(self) -> "Derivatives":
        n_rows = len(self.batch)
        alpha = self.covariance.alpha[0]
        by_gram = self.covariance.by_gram()
        by_diagonal = process.diagonal_of(by_gram, n_rows)
        ones = np.ones((1, padded(n_rows)), np.float32)
        gradients = []
        changes = []
        for term in self.formula.terms:
            weight = math.exp(term.log_weight)
            product = self._product(term.factors)
            by_weight, change = process.derivatives(DOT, ones, product, alpha, by_gram)
            gradients.append(weight * (by_weight + NUGGET * (by_diagonal @ process.diagonal_of(product, n_rows))))
            changes.append(weight * change)
            for place, factor in enumerate(term.factors):
                others = term.factors[:place] + term.factors[place + 1 :]
                by_rates, change = self._by_rates(factor, others, by_gram, alpha)
                gradients.append(weight * by_rates)
                changes.append(weight * change)
        noise = math.exp(self.formula.log_noise) * self.batch.noise
        if self.batch.signs is not None:  # the likelihood of classes has no noise to tune
            noise = np.zeros_like(noise)
        gradients.append(np.array([noise @ by_diagonal]))
        changes.append(with_padding(noise * self.alpha)[None])
        change = np.concatenate(changes, dtype=np.float32)
        curvature = self.covariance.information(change) / 2
        return Derivatives(np.concatenate(gradients) / 2, curvature, n_rows * change[:, :n_rows].var(axis=1))

    def _by_rates(
        self, factor: Factor, others: tuple[Factor, ...], by_gram: np.ndarray, alpha: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = SHAPES[factor.shape]
        gram = self._grams[factor]
        slopes = gram.slopes * self._product(others) if others else gram.slopes
        gradient, changes = process.derivatives(shape.kind, gram.coordinates, slopes, alpha, by_gram)
        if shape.kind == MISMATCH:
            gains = shape.gain * np.exp(factor.log_rates)
            return gains * gradient, gains[:, None] * changes
        if len(gradient) > len(factor.columns):
            firsts = self.batch.columns.layout(factor).firsts
            gradient = np.add.reduceat(gradient, firsts)
            changes = np.add.reduceat(changes, firsts)
        return shape.gain * gradient, shape.gain * changes


class Derivatives(NamedTuple):
    """By a formula's `theta`. A number's `influence` is the sum of squares by which it moves the fitted values."""

    gradient: np.ndarray
    curvature: np.ndarray
    influence: np.ndarray


class Evidence:
    """A formula conditioned on each of some batches, over which its work is `spread`."""

    def __init__(
        self, formula: Formula, batches: list[Batch], parent: "Evidence | None" = None, spread: Spread = map
    ) -> None:
        self.formula = formula
        self.batches = batches
        self.spread = spread
        parents = parent.posteriors if parent else [None] * len(batches)
        self.posteriors: list[Posterior] = list(spread(partial(Posterior, formula), batches, parents))
        self.value = sum(posterior.value for posterior in self.posteriors)
        self._derivatives: Derivatives | None = None

    def of(self, formula: Formula) -> "Evidence":
        """That of a related formula, on the same rows."""
        return Evidence(formula, self.batches, self, self.spread)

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
        batches = list(self.spread(Posterior.refined_batch, self.posteriors))
        refined = Evidence(self.formula, batches, self, self.spread)
        return refined if refined.is_sound else self

    @property
    def derivatives(self) -> Derivatives:
        if self._derivatives is None:
            each = self.spread(Posterior.derivatives, self.posteriors)
            self._derivatives = Derivatives(*(reduce(np.add, part) for part in zip(*each, strict=True)))
        return self._derivatives
