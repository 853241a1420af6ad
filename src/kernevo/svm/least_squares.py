"""The second solver: the least-squares SVM (Suykens and Vandewalle, 1999), by Cholesky.

With A = K + diag(1 / (C·weight)), each output solves A·α + b = y with Σα = 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from kernevo.data.splits import Folds
from kernevo.errors import InputError
from kernevo.model.losses import SquaredError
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
            values.append(solution.fitted_values[validation])
            intercepts.append(solution.intercepts)
            status = max(status, solution.status)
        return CrossValidation(np.concatenate(values), np.array(intercepts), status)

    def fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, calibrating: Folds | None = None
    ) -> Solution:
        solution = self._solve(_whole(gram, data), data, np.ones(len(data), bool), C, options)
        if calibrating is None:
            return solution
        second = self.cross_validate(gram, data, calibrating, C, options)
        status = max(solution.status, second.status)
        return replace(solution, status=status, held_out_values=second.values)

    def _solve(
        self, matrix: np.ndarray, data: TrainingData, train: np.ndarray, C: float, options: SolverOptions
    ) -> Solution:
        """On the rows flagged in `train`. Outputs that have the same rows share one factor."""
        if not isinstance(data.loss, SquaredError):
            raise InputError(f"Least squares cannot minimise the loss {data.loss.name}.")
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
        return Solution(coefficients, intercepts, matrix @ coefficients + intercepts, np.ones(n_outputs, int), status)


def _whole(gram: Gram, data: TrainingData) -> np.ndarray:
    if len(data) > MOST_ROWS:
        raise InputError(f"Least squares needs a whole Gram matrix, which is limited to {MOST_ROWS:,} rows.")
    return gram.matrix


def _factor(matrix: np.ndarray, noise: np.ndarray) -> np.ndarray | None:
    """The lower Cholesky factor of matrix + diag(noise), or None if there is none. The matrix is overwritten."""
    matrix[np.diag_indices_from(matrix)] += noise
    factor, has_failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if has_failed else np.asarray(factor)
