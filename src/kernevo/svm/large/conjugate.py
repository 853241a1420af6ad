"""Regression with every row as a support vector, by preconditioned conjugate gradients.

It solves (K + diag(noise))·α = y, where a row's noise is the Huber width over C·weight. Rows whose α is then beyond the
SVM's bound get more noise, which is a step of reweighted least squares towards the Huber loss. There is no tube.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.splits import Folds
from kernevo.native import short_rows
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram
from kernevo.svm.large.blocks import GramBlocks, cut
from kernevo.svm.large.preconditioner import Preconditioner
from kernevo.svm.large.triangle import Share, shares_of
from kernevo.svm.large.whitening import NotFiniteError
from kernevo.svm.solver import CrossValidation, Solution, SolverOptions, Status
from kernevo.svm.workers import StoppedError

_SCORED_ROWS = 1024  # at a time
_ROUNDING_IN_TOLERANCES = 2  # that Gram values of 16 bits may add to the fitted values
_MOST_PASSES = 80
_TIGHTER_TOL = 1.5  # it bounds the root mean square, so the worst row may be off by some three times the tolerance
_LOOSER_TOL = 6  # for the first solve, which only finds the rows that are beyond their bound


@dataclass(frozen=True, eq=False)
class ConjugateGradients:
    """For a numeric target, under a formulation with a Huber width. The time grows with the square of the rows."""

    formulation: Formulation

    def cross_validate(
        self, gram: Gram, data: TrainingData, folds: Folds, C: float, options: SolverOptions
    ) -> CrossValidation:
        return CrossValidation.of_folds(
            [
                self._solve(gram, data, train, np.flatnonzero(validation), C, options)
                for train, validation in zip(folds.train, folds.validation, strict=True)
            ]
        )

    def fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, calibrating: Folds | None = None
    ) -> Solution:
        solution = self._solve(gram, data, np.ones(len(data), bool), np.empty(0, int), C, options)
        if calibrating is None:
            return replace(solution, held_out_values=None)
        second = self.cross_validate(gram, data, calibrating, C, options)
        return replace(solution, status=max(solution.status, second.status), held_out_values=second.values)

    def _solve(
        self, gram: Gram, data: TrainingData, train: np.ndarray, scored: np.ndarray, C: float, options: SolverOptions
    ) -> Solution:
        """On the rows flagged in `train`, with the values of the `scored` rows."""
        rows = np.flatnonzero(train * data.weight)
        bounds = C * data.weight[rows]
        coefficients, fitted = np.zeros((2, len(data), 1))
        values = np.zeros((len(scored), 1))
        mean = np.average(data.y[rows], weights=bounds)
        intercept = mean
        system = None
        try:
            with np.errstate(all="ignore"):
                noise = self.formulation.huber_width / bounds
                system = _System(gram, rows, data.y[rows] - mean, noise, options)
                system.solve(noise, _LOOSER_TOL * options.tol)
                noise = noise * np.maximum(np.abs(system.alpha) / bounds, 1)
                has_converged = system.solve(noise, options.tol / _TIGHTER_TOL)
                coefficients[rows, 0] = system.alpha
                fitted[rows, 0] = system.fitted + mean
                intercept += system.constant * system.alpha.sum()
                values[:, 0] = system.values_at(scored) + intercept
            status = Status.CONVERGED if has_converged else Status.ITERATION_CAP
        except StoppedError:
            status = Status(options.stop.flag[0])
        except NotFiniteError:
            status = Status.NON_FINITE
        except np.linalg.LinAlgError:
            status = Status.INDEFINITE
        passes = np.array([system.passes if system else 0])
        return Solution(coefficients, np.array([intercept]), fitted, passes, status, values)


class _System:
    """(K + constant + diag(noise))·α = y on some rows. The constant stands for the intercept."""

    def __init__(self, gram: Gram, rows: np.ndarray, y: np.ndarray, noise: np.ndarray, options: SolverOptions) -> None:
        self._gram = gram
        self._rows = rows
        self._y = y
        self._options = options
        options.show(f"preparing {len(rows):,} rows")
        self._precondition = Preconditioner(gram, rows, noise, options)
        self.constant = self._precondition.constant
        # The preconditioner tells about how large α will be, and so how far rounding would move the fitted values.
        rounding = short_rows.ROUNDING * self.constant * np.linalg.norm(self._precondition(y))
        self._start(is_short=bool(rounding <= _ROUNDING_IN_TOLERANCES * options.tol))

    def _start(self, is_short: bool) -> None:
        count = len(self._rows)
        most_bytes = self._options.memory - self._precondition.bytes
        self._is_short = is_short
        self._shares = shares_of(self._gram.among(self._rows), count, most_bytes, is_short)
        self._directions = np.empty((_MOST_PASSES, count))
        self._moves = np.empty((_MOST_PASSES, count))  # (K + constant) times each
        self.passes = 0
        self.alpha = np.zeros(count)
        self.fitted = np.zeros(count)  # (K + constant)·α

    def solve(self, noise: np.ndarray, tol: float) -> bool:
        """As `_iterate`. If that fails on Gram values of 16 bits, it starts again in float32."""
        if self._is_short:
            with suppress(np.linalg.LinAlgError):
                if self._iterate(noise, tol):
                    return True
            self._start(is_short=False)
        return self._iterate(noise, tol)

    def _iterate(self, noise: np.ndarray, tol: float) -> bool:
        """Goes on until the residuals' root mean square is `tol`. Returns whether it got there.

        Rounding in float32 would spoil the usual short recurrence. So `alpha` is the best sum of all directions so far,
        which include those of a solve with another noise.
        """
        noise = noise + self._precondition.nugget
        while True:
            directions = self._directions[: self.passes]
            images = self._moves[: self.passes] + noise * directions
            curvatures = directions @ images.T
            steps = np.linalg.solve(curvatures, directions @ self._y)
            self.alpha = steps @ directions
            self.fitted = steps @ self._moves[: self.passes]
            residuals = self._y - self.fitted - noise * self.alpha
            if math.sqrt(np.average(np.square(residuals), weights=1 / noise)) <= tol:
                return True
            if self.passes == _MOST_PASSES:
                return False
            direction = self._precondition(residuals)
            direction -= np.linalg.solve(curvatures.T, images @ direction) @ directions
            self._add(direction / np.linalg.norm(direction), noise)

    def _add(self, direction: np.ndarray, noise: np.ndarray) -> None:
        """One pass over the Gram matrix."""
        options = self._options
        options.show(f"pass {self.passes + 1} over {len(direction):,} rows")
        rounded = direction.astype(np.float32)
        move = np.sum(options.spread.map(Share.product, self._shares, rounded, options.stop), axis=0)
        move += self.constant * rounded.sum(dtype=float)
        curvature = rounded @ (move + noise * rounded)
        if not math.isfinite(curvature):
            raise NotFiniteError
        if curvature <= 0:
            raise np.linalg.LinAlgError("The matrix has a direction of negative curvature.")
        self._directions[self.passes] = rounded
        self._moves[self.passes] = move
        self.passes += 1

    def values_at(self, others: np.ndarray) -> np.ndarray:
        """K·α at other rows of the Gram matrix."""
        count = len(self._rows)
        blocks = GramBlocks(self._gram.among(np.r_[self._rows, others]))
        parts = cut(range(count, count + len(others)), _SCORED_ROWS)
        alpha = self.alpha.astype(np.float32)
        values = self._options.local.map(blocks.times, parts, alpha, self._options.stop)
        return np.concatenate([np.empty(0), *values])
