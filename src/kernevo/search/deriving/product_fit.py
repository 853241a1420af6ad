"""The numbers of y = c · Π factor ** exponent, fitted by the method of Gauss and Newton."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernevo.search.deriving.factors import PLAIN, Factor, logs_of
from kernevo.search.deriving.noise import Observations, residuals_of, robust_weights

_STEPS = 8
_HALVINGS = 3
_NEAR_A_HALF = 0.15
_LEAST_PROGRESS = 0.1  # in log likelihood
_STEP_OF_LOG_K = 1e-6
_LARGEST_LOG = 300.0
_RIDGE = 1e-12
_AGREEING_SIGNS = 0.9  # a law has the right signs if the signed total is this share of the targets' total size


@dataclass(frozen=True, eq=False)
class ProductFit:
    """A product on some rows.

    Its numbers are log c, each factor's exponent, and the log of each factor's k. Only those that `are_free` move.
    """

    seen: Observations
    factors: tuple[Factor, ...]
    exponents: np.ndarray
    log_constant: float
    softness: float
    are_free: np.ndarray

    @classmethod
    def of(cls, seen: Observations, factors: tuple[Factor, ...]) -> "ProductFit":
        """The fit of these factors, started from least squares in logs."""
        are_free = np.array([True] * (1 + len(factors)) + [False] * len(factors))
        start = cls(seen, factors, np.zeros(len(factors)), 0.0, seen.softnesses[0], are_free)
        design = np.column_stack([np.ones(len(seen.y)), start.logs])
        numbers = np.linalg.lstsq(design, np.log(np.abs(seen.y) + start.softness), rcond=None)[0]
        return replace(start, log_constant=numbers[0], exponents=numbers[1:]).with_best_softness()

    def with_factor(self, factor: Factor) -> "ProductFit":
        """The fit with one more factor, whose exponent starts at 0. Its k is free unless it is round."""
        count = len(self.factors)
        are_free = np.r_[self.are_free[: 1 + count], True, self.are_free[1 + count :], False]
        grown = replace(self, factors=(*self.factors, factor), exponents=np.r_[self.exponents, 0], are_free=are_free)
        grown = grown.fitted(steps=2)
        return replace(grown, are_free=np.r_[are_free[:-1], abs(factor.k) not in factor.form.round_numbers]).fitted()

    def holding(self, places: Sequence[int] | np.ndarray, values: Sequence[float] | np.ndarray) -> "ProductFit":
        """The fit with the numbers at these places held at these values. The others are not fitted again."""
        numbers = self.numbers
        numbers[places] = values
        return replace(self, are_free=self.are_free & ~np.isin(np.arange(len(numbers)), places)).at(numbers)

    def freed(self) -> "ProductFit":
        """The fit with every number free."""
        has_k = [bool(each.form.signs) for each in self.factors]
        return replace(self, are_free=np.array([True] * (1 + len(self.factors)) + has_k)).fitted()

    def in_logs(self) -> "ProductFit":
        """The fit with nearly relative errors, if the targets have one sign.

        A missing factor would make its errors look absolute.
        """
        is_too_soft = self.softness > self.seen.softnesses[1] and not np.ptp(np.sign(self.seen.y))
        return replace(self, softness=self.seen.softnesses[1]).fitted() if is_too_soft else self

    def with_halves(self) -> "ProductFit":
        """The fit with each column's exponent held at a multiple of a half, if it is near one, whatever that loses."""
        halves = np.round(2 * self.exponents) / 2
        is_plain = np.array([each.form is PLAIN for each in self.factors], bool)
        places = np.flatnonzero(is_plain & (np.abs(self.exponents - halves) < _NEAR_A_HALF))
        return self.holding(1 + places, halves[places]).fitted()

    # Its values.

    def argument(self, factor: Factor) -> np.ndarray:
        return factor.k * self.seen.quantities.values(factor.argument)

    @cached_property
    def logs(self) -> np.ndarray:
        """The logs of the factors' sizes, in shape (n_rows, n_factors)."""
        logs = [logs_of(factor.form, self.argument(factor)) for factor in self.factors]
        return np.array(logs).reshape(len(self.factors), len(self.seen.y)).T

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.exp((self.log_constant + self.logs @ self.exponents).clip(-_LARGEST_LOG, _LARGEST_LOG))

    @cached_property
    def signed_targets(self) -> np.ndarray | None:
        """The targets times the law's signs, if it has about the right ones. Noise may take some below 0."""
        y = self.seen.y
        is_odd = self.exponents.round() % 2 == 1
        options = (y, y * (-1) ** self.are_negative[:, is_odd].sum(axis=1))
        signed = max(options, key=lambda option: abs(option.sum()))
        return np.sign(signed.sum()) * signed if abs(signed.sum()) > _AGREEING_SIGNS * np.abs(y).sum() else None

    @cached_property
    def are_negative(self) -> np.ndarray:
        """Flags where each factor is negative, in shape (n_rows, n_factors)."""
        flags = [each.form.function(self.argument(each)) < 0 for each in self.factors]
        return np.array(flags, bool).reshape(len(self.factors), len(self.seen.y)).T

    @cached_property
    def residuals(self) -> np.ndarray:
        targets = np.abs(self.seen.y) if self.signed_targets is None else self.signed_targets
        return residuals_of(targets, self.sizes, self.softness)

    @cached_property
    def _robust(self) -> tuple[np.ndarray, float]:
        return robust_weights(self.residuals, self.seen.weight)

    @cached_property
    def misfit(self) -> float:
        return self.seen.misfit(self.residuals, self._robust[1], self.softness)

    # The law as a weighted linear model about its present numbers.

    @cached_property
    def roots(self) -> np.ndarray:
        """How much each row's standardised residual moves with the log of the law."""
        weights, variance = self._robust
        return np.asarray(np.sqrt(weights / variance) * self.sizes / np.hypot(self.sizes, self.softness))

    @cached_property
    def standardised(self) -> np.ndarray:
        weights, variance = self._robust
        return np.asarray(np.sqrt(weights / variance) * self.residuals)

    @cached_property
    def design(self) -> np.ndarray:
        """The design matrix, with a column for each free number."""
        by_k = np.zeros(self.logs.shape)
        for place in np.flatnonzero(self.are_free[1 + len(self.factors) :]):
            factor = self.factors[place]
            moved = logs_of(factor.form, self.argument(factor) * (1 + _STEP_OF_LOG_K))
            by_k[:, place] = self.exponents[place] * (moved - self.logs[:, place]) / _STEP_OF_LOG_K
        return np.column_stack([np.ones(len(by_k)), self.logs, by_k])[:, self.are_free] * self.roots[:, None]

    @cached_property
    def covariance(self) -> np.ndarray:
        """The covariance of all the numbers. It is 0 for those that are not free."""
        information = np.nan_to_num(self.design.T @ self.design, posinf=0, neginf=0)
        scales = np.sqrt(information.diagonal()) + _RIDGE
        scales = np.outer(scales, scales)
        covariance = np.zeros((len(self.are_free),) * 2)
        inverse = np.linalg.inv(information / scales + _RIDGE * np.eye(len(scales))) / scales
        covariance[np.ix_(self.are_free, self.are_free)] = inverse
        return covariance

    @property
    def numbers(self) -> np.ndarray:
        return np.r_[self.log_constant, self.exponents, np.log([abs(factor.k) for factor in self.factors])]

    def at(self, numbers: np.ndarray) -> "ProductFit":
        count = len(self.factors)
        sizes = np.exp(numbers[1 + count :].clip(-_LARGEST_LOG, _LARGEST_LOG))
        factors = tuple(
            each._replace(k=math.copysign(size, each.k)) for each, size in zip(self.factors, sizes, strict=True)
        )
        return replace(self, factors=factors, exponents=numbers[1 : 1 + count], log_constant=float(numbers[0]))

    # Fitting.

    def fitted(self, steps: int = _STEPS) -> "ProductFit":
        fit = self
        for _ in range(steps):
            step = fit.covariance[:, fit.are_free] @ (fit.standardised @ fit.design)
            tried = (fit.at(fit.numbers + np.nan_to_num(step) / 2**halvings) for halvings in range(_HALVINGS))
            better = next((each for each in tried if each.misfit < fit.misfit + _LEAST_PROGRESS), fit)
            if better.misfit > fit.misfit - _LEAST_PROGRESS:
                return min(fit, better, key=lambda each: each.misfit)
            fit = better
        return fit

    def with_best_softness(self) -> "ProductFit":
        """The fit at the softness that suits it best.

        A law that cannot yet tell the targets' signs gets the least. It lacks a factor that passes through 0, which
        logs show best.
        """
        softnesses = self.seen.softnesses
        if self.signed_targets is None:
            softnesses = softnesses[:1]
        trials = [replace(self, softness=softness).fitted(steps=2) for softness in softnesses]
        return min(trials, key=lambda trial: trial.misfit).fitted()

    def with_only(self, flags: Sequence[bool] | np.ndarray) -> "ProductFit":
        """The fit with only the flagged factors."""
        is_kept = np.array(flags, bool)
        factors = tuple(factor for factor, kept in zip(self.factors, is_kept, strict=True) if kept)
        are_free = self.are_free[np.r_[True, is_kept, is_kept]]
        return replace(self, factors=factors, exponents=self.exponents[is_kept], are_free=are_free)
