"""A kernel's evidence on some rows, with its gradient and curvature.

The targets are taken as a Gaussian process with covariance A = K + noise, as in the least-squares SVM. With α = A⁻¹y,
the gradient of the log evidence by K is (ααᵀ − A⁻¹) / 2. The curvature is the average information of Gilmour, Thompson
and Cullis (1995): Vᵀ·A⁻¹·V / 2, where each column of V is the derivative of A by one number, times α.

The rows are cut into batches whose evidences add up, so the time grows with the rows and not with their cube.
"""

import math
from collections.abc import Hashable, Iterator
from functools import partial, reduce
from typing import Generic, NamedTuple, TypeAlias

import numpy as np

from kernevo.kernels.algebra import Kernel
from kernevo.kernels.evidence.batches import USUAL_LOG_NOISE, AnyRows, Batch
from kernevo.kernels.evidence.factors import PINNED, Factor
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.native import process
from kernevo.native.buffers import with_padding
from kernevo.runtime.machine import ParallelMap

#: Each term's diagonal is raised by this share, so that float32 can factorise any kernel.
NUGGET = 2e-5
INTERCEPT_VARIANCE = 0.3

# The prior is normal in the logs. Each factor has its own.
_USUAL_LOG_WEIGHT = -1.5
_SPREAD_OF_WEIGHT = 2.5
_SPREAD_OF_NOISE = 4.0

_MOST_BATCHES_WITH_GRAMS = 7  # with more batches, making a Gram matrix again is as fast as reading it from memory
_ByKey: TypeAlias = dict[Hashable, process.Triangles]


class Weighted(NamedTuple):
    """One term of the kernel."""

    log_weight: float
    factors: tuple[Factor, ...]


class Derivatives(NamedTuple):
    """The log evidence's derivatives by its `numbers`.

    A number's `influence` is the sum of squares by which it moves the fitted values.
    """

    gradient: np.ndarray
    curvature: np.ndarray
    influence: np.ndarray


class Prior(NamedTuple):
    mean: np.ndarray
    precision: np.ndarray


class Posterior(Generic[AnyRows]):
    """A kernel conditioned on one batch. `value` is the log evidence, or −inf if the covariance is singular.

    The factors' Gram matrices are taken from `parent` where it has the same ones. Unless it `keeps_grams`, it makes
    them again when it needs them.
    """

    def __init__(
        self,
        terms: list[Weighted],
        log_noise: float,
        keeps_grams: bool,
        batch: Batch[AnyRows],
        parent: "Posterior[AnyRows] | None",
    ) -> None:
        self.terms = terms
        self.log_noise = log_noise
        self.batch = batch
        self._kept: _ByKey = {}
        grams = self._grams(parent._kept if parent else {}, self._kept if keeps_grams else {})
        self._kept_by_term = grams if keeps_grams else None
        weighted = [(math.exp(term.log_weight), _product(own)) for term, own in zip(terms, grams, strict=True)]
        noise = math.exp(log_noise) * batch.noise
        targets = np.atleast_2d(batch.targets)
        self.covariance = process.Covariance(weighted, noise, targets, INTERCEPT_VARIANCE, NUGGET)
        self.alpha = self.covariance.alpha[0, : len(batch)]
        self.value = -math.inf
        if self.covariance.is_definite:
            misfit = float(np.vdot(self.covariance.alpha[:, : len(batch)].astype(float), targets))
            value = -(misfit + len(targets) * self.covariance.log_determinant) / 2
            if math.isfinite(value):
                self.value = value

    def _grams(self, known: _ByKey, made: _ByKey) -> list[list[process.Triangles]]:
        """The Gram matrices of each term's factors.

        Each is taken from `known` if it is there, and is entered in `made`.
        """

        def gram_of(factor: Factor) -> process.Triangles:
            key = factor.key
            made[key] = known.get(key) or made.get(key) or factor.gram(self.batch.rows)
            return made[key]

        return [[gram_of(factor) for factor in term.factors] for term in self.terms]

    @property
    def variances(self) -> np.ndarray:
        """The variance of each row's target about its prediction by the other rows."""
        return 1 / self.covariance.inverse_diagonal

    @property
    def residuals(self) -> np.ndarray:
        """Each row's target, less its prediction by the other rows."""
        return np.asarray(self.alpha * self.variances)

    def refined_batch(self) -> Batch[AnyRows]:
        return self.batch.refined(self.residuals, self.variances, self.log_noise)

    def derivatives(self) -> Derivatives:
        """This batch's derivatives.

        With several outputs, the curvature of their sum stands for the sum of their curvatures.
        """
        n_rows = len(self.batch)
        alpha = self.covariance.alpha.sum(axis=0) / np.float32(len(self.covariance.alpha) ** 0.5)
        by_gram = self.covariance.by_gram()
        by_diagonal = process.diagonal_of(by_gram, n_rows)
        process.scale_diagonal(by_gram, n_rows, 1 + NUGGET)
        gradients = []
        changes = []
        for term, grams in zip(self.terms, self._kept_by_term or self._grams({}, {}), strict=True):
            weight = math.exp(term.log_weight)
            by_weight, change = process.whole_derivative(_product(grams), alpha, by_gram)
            gradients.append([weight * by_weight])
            changes.append(weight * change[None])
            for place, factor in enumerate(term.factors):
                others = _product(grams[:place] + grams[place + 1 :]) if len(grams) > 1 else None
                by_numbers, change = factor.derivatives(self.batch.rows, grams[place], others, alpha, by_gram)
                gradients.append(weight * by_numbers)
                changes.append(weight * change)
        noise = math.exp(self.log_noise) * self.batch.noise
        if not self.batch.is_gaussian:
            noise = np.zeros_like(noise)
        gradients.append([noise @ by_diagonal])
        changes.append(with_padding(noise * alpha[:n_rows])[None])
        change = np.concatenate(changes, dtype=np.float32)
        moves = change[:, :n_rows].astype(float)
        half_outputs = len(self.covariance.alpha) / 2
        return Derivatives(
            gradient=half_outputs * np.concatenate(gradients),
            curvature=half_outputs * self.covariance.information(change),
            influence=np.einsum("ij,ij->i", moves, moves) - np.square(moves.sum(axis=1)) / n_rows,
        )


def _product(grams: list[process.Triangles]) -> np.ndarray:
    return reduce(np.multiply, [gram.values for gram in grams])


class Evidence(Generic[AnyRows]):
    """A kernel and a noise, conditioned on each of some batches, which `parallel_map` may share among threads.

    Its `numbers` are logs: for each term its weight and then its factors' numbers, and last the noise's variance.
    It caches by hand: before Python 3.12, `cached_property` would make all threads wait for one lock.
    """

    def __init__(
        self,
        terms: list[Weighted],
        log_noise: float,
        batches: list[Batch[AnyRows]],
        parallel_map: ParallelMap,
        parent: "Evidence[AnyRows] | None" = None,
    ) -> None:
        self.terms = terms
        self.log_noise = log_noise
        self.batches = batches
        self.parallel_map = parallel_map
        parents = parent.posteriors if parent else [None] * len(batches)
        posterior_of = partial(Posterior, terms, log_noise, len(batches) <= _MOST_BATCHES_WITH_GRAMS)
        self.posteriors: list[Posterior[AnyRows]] = list(parallel_map(posterior_of, batches, parents))
        self.value = sum(posterior.value for posterior in self.posteriors)
        self._derivatives: Derivatives | None = None
        self._prior: Prior | None = None
        self._kernel: Kernel | None = None

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        batches: list[Batch[AnyRows]],
        log_noise: float = USUAL_LOG_NOISE,
        parallel_map: ParallelMap = map,
    ) -> "Evidence[AnyRows]":
        """Each of the kernel's terms must have a positive weight, and a factor."""
        return cls(_terms(kernel, batches[0]), log_noise, batches, parallel_map)

    def of_child(self, kernel: Kernel) -> "Evidence[AnyRows]":
        """The evidence of a related kernel, with the same rows and noise."""
        child = Evidence(_terms(kernel, self.batches[0]), self.log_noise, self.batches, self.parallel_map, self)
        child._kernel = kernel
        return child

    def at(self, numbers: np.ndarray) -> "Evidence[AnyRows]":
        terms = []
        for term, (weight, places) in zip(self.terms, self.places(), strict=True):
            factors = [factor.at(numbers[own]) for factor, own in zip(term.factors, places, strict=True)]
            terms.append(Weighted(float(numbers[weight]), tuple(factors)))
        moved = Evidence(terms, float(numbers[-1]), self.batches, self.parallel_map, self)
        moved._prior = self._prior
        return moved

    def refined(self) -> "Evidence[AnyRows]":
        """The evidence on batches whose targets and noise suit this kernel.

        Its value cannot be compared with this one's.
        """
        if not self.is_sound:
            return self
        batches = list(self.parallel_map(Posterior.refined_batch, self.posteriors))
        refined = Evidence(self.terms, self.log_noise, batches, self.parallel_map, self)
        refined._prior = self._prior
        refined._kernel = self._kernel
        return refined if refined.is_sound else self

    @property
    def is_sound(self) -> bool:
        """Whether every batch's covariance could be factorised. If not, it has no derivatives."""
        return self.value > -math.inf

    @property
    def kernel(self) -> Kernel:
        if self._kernel is None:
            self._kernel = sum_of(
                Product(math.exp(term.log_weight), tuple(factor.kernel for factor in term.factors))
                for term in self.terms
            )
        return self._kernel

    @property
    def numbers(self) -> np.ndarray:
        parts = [part for term in self.terms for part in ([term.log_weight], *(each.numbers for each in term.factors))]
        return np.concatenate([*parts, [self.log_noise]])

    def places(self) -> Iterator[tuple[int, list[slice]]]:
        """For each term, where its weight is among the numbers, and where each factor's own are."""
        start = 0
        for term in self.terms:
            weight = start
            start += 1
            own = []
            for factor in term.factors:
                own.append(slice(start, start + len(factor.numbers)))
                start = own[-1].stop
            yield weight, own

    @property
    def derivatives(self) -> Derivatives:
        if self._derivatives is None:
            each = self.parallel_map(Posterior.derivatives, self.posteriors)
            self._derivatives = Derivatives(*(reduce(np.add, part) for part in zip(*each, strict=True)))
        return self._derivatives

    @property
    def prior(self) -> Prior:
        """The normal prior on the numbers.

        It pins a trend's weight, because the evidence cannot tell a trend from a slow wave, which turns back in a
        forecast.
        """
        if self._prior is None:
            size = len(self.numbers)
            mean = np.full(size, USUAL_LOG_NOISE)
            precision = np.eye(size) / _SPREAD_OF_NOISE**2
            for term, (weight, places) in zip(self.terms, self.places(), strict=True):
                is_trend = len(term.factors) == 1 and term.factors[0].is_trend
                mean[weight], deviation = (0.0, PINNED) if is_trend else (_USUAL_LOG_WEIGHT, _SPREAD_OF_WEIGHT)
                precision[weight, weight] = deviation**-2
                for factor, own in zip(term.factors, places, strict=True):
                    mean[own], precision[own, own] = factor.prior()
            self._prior = Prior(mean, precision)
        return self._prior

    @property
    def log_posterior(self) -> float:
        """The log evidence plus the log prior, up to a constant."""
        offset = self.numbers - self.prior.mean
        return float(self.value - offset @ self.prior.precision @ offset / 2)


def _terms(kernel: Kernel, batch: Batch[AnyRows]) -> list[Weighted]:
    return [
        Weighted(math.log(product.weight), tuple(map(batch.rows.factor, product.factors)))
        for product in products_of(kernel)
    ]
