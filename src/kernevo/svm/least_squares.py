"""The second solver: the least-squares SVM (Suykens and Vandewalle, 1999), by Cholesky.

With A = K + diag(1 / (C·weight)), each output solves A·α + b = y with Σα = 0. A is also the covariance of a Gaussian
process with that noise, so the same factor gives the evidence, and its gradient tunes a kernel's numbers.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from kernevo.data.features import Rows
from kernevo.data.splits import Folds
from kernevo.errors import InputError
from kernevo.kernels import Input, Kernel
from kernevo.kernels.pairs import embedded_gram
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram
from kernevo.svm.solver import CrossValidation, Solution, SolverOptions, Status

MOST_ROWS = 12_000  # the matrix and its factor then take 2.3 GB


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Every row is a support vector. The formulation's `epsilon` and `huber_width` play no part."""

    formulation: Formulation

    def cross_validate(
        self, gram: Gram, data: TrainingData, folds: Folds, C: float, options: SolverOptions
    ) -> CrossValidation:
        matrix = _whole(gram, data)
        values = []
        intercepts = []
        status = Status.CONVERGED
        for train, validation in zip(folds.train, folds.validation, strict=True):
            solution = self._solve(matrix, data, train, C, options)
            values.append(matrix[validation] @ solution.coefficients + solution.intercepts)
            intercepts.append(solution.intercepts)
            status = max(status, solution.status)
        return CrossValidation(np.concatenate(values), np.array(intercepts), status)

    def fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, twin: Folds | None = None
    ) -> Solution:
        solution = self._solve(_whole(gram, data), data, np.ones(len(data), bool), C, options)
        if twin is None:
            return solution
        second = self.cross_validate(gram, data, twin, C, options)
        status = max(solution.status, second.status)
        return Solution(solution.coefficients, solution.intercepts, solution.iterations, status, second.values)

    def _solve(
        self, matrix: np.ndarray, data: TrainingData, train: np.ndarray, C: float, options: SolverOptions
    ) -> Solution:
        """On the rows flagged in `train`. Outputs that have the same rows share one factor."""
        n_outputs = self.formulation.n_outputs
        targets = self.formulation.targets(data).T
        weight = self.formulation.weights(data) * train
        is_pairwise = self.formulation.pairwise and data.n_classes > 2
        coefficients = np.zeros((len(data), n_outputs))
        intercepts = np.zeros(n_outputs)
        status = Status.CONVERGED if np.isfinite(matrix).all() else Status.NON_FINITE
        for outputs in np.array_split(np.arange(n_outputs), n_outputs if is_pairwise else 1):
            status = max(status, Status(options.stop.flag[0]))
            rows = np.flatnonzero(weight * targets[:, outputs[0]] if is_pairwise else weight)
            if status != Status.CONVERGED or not rows.size:
                continue
            factor = _factor(matrix[np.ix_(rows, rows)], 1 / (C * weight[rows]))
            if factor is None:
                status = Status.INDEFINITE
                continue
            for_ones = linalg.cho_solve((factor, True), np.ones(len(rows)), check_finite=False)
            for_targets = linalg.cho_solve((factor, True), targets[np.ix_(rows, outputs)], check_finite=False)
            intercepts[outputs] = for_targets.sum(axis=0) / for_ones.sum()
            coefficients[np.ix_(rows, outputs)] = for_targets - np.outer(for_ones, intercepts[outputs])
        return Solution(coefficients, intercepts, np.ones(n_outputs, int), status)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The log marginal likelihood, with its gradient by the kernel's `theta` and by the log of the noise.

    `scale` is what the whole covariance was multiplied by.
    """

    value: float
    by_theta: np.ndarray
    by_log_noise: float
    scale: float


def evidence(
    kernel: Kernel, embedded: Mapping[Input, Rows], targets: np.ndarray, noise: np.ndarray, scale: float | None = 1.0
) -> Evidence | None:
    """The evidence of a Gaussian process with mean 0 and covariance scale·(K + diag(noise)).

    Parameters
    ----------
    kernel : Kernel
    embedded : mapping
        The rows in each of the kernel's spaces.
    targets : array of shape (n_rows, n_outputs)
        The outputs are independent, so their evidences add up.
    noise : array of shape (n_rows,)
        1 / (C·weight).
    scale : float or None
        None takes the most likely scale, which an SVM's predictions do not depend on.

    Returns
    -------
    Evidence or None
        None if the covariance is not finite and positive definite.
    """
    n_rows, n_outputs = targets.shape
    matrix = embedded_gram(kernel.expression, embedded, embedded, n_rows, n_rows)
    factor = _factor(matrix, noise) if np.isfinite(matrix).all() else None
    if factor is None:
        return None
    alpha = linalg.cho_solve((factor, True), targets, check_finite=False)
    misfit = float(np.vdot(targets, alpha))
    if scale is None:
        scale = misfit / targets.size
    if not 0 < scale < math.inf:
        return None
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    value = -(misfit / scale + n_outputs * log_determinant + targets.size * math.log(2 * math.pi * scale)) / 2
    lower_inverse, _ = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)
    inverse = lower_inverse + np.tril(lower_inverse, -1).T
    by_gram = (alpha @ alpha.T / scale - n_outputs * inverse) / 2
    return Evidence(float(value), kernel.chained_gradient(embedded, by_gram), float(by_gram.diagonal() @ noise), scale)


def _whole(gram: Gram, data: TrainingData) -> np.ndarray:
    if len(data) > MOST_ROWS:
        raise InputError(f"Least squares needs a whole Gram matrix, which is limited to {MOST_ROWS:,} rows.")
    return gram.matrix


def _factor(matrix: np.ndarray, noise: np.ndarray) -> np.ndarray | None:
    """The lower Cholesky factor of matrix + diag(noise), or None if there is none. The matrix is overwritten."""
    matrix[np.diag_indices_from(matrix)] += noise
    factor, has_failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if has_failed else np.asarray(factor)
