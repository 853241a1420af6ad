"""What a solver is. `smo.py` and `least_squares.py` each hold one, and `large` holds two."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np

from kernevo.data.splits import Folds
from kernevo.errors import InputError, warn
from kernevo.native import smo
from kernevo.runtime.stopping import Stop
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram
from kernevo.svm.workers import LocalWorkers, Workers


class Status(IntEnum):
    """Why a solve ended, from best to worst."""

    CONVERGED = smo.CONVERGED
    DEADLINE = smo.DEADLINE
    STOPPED = smo.STOPPED
    ITERATION_CAP = smo.ITERATION_CAP
    IMPRECISE = smo.IMPRECISE
    NON_FINITE = smo.NON_FINITE
    INDEFINITE = smo.NON_FINITE + 1

    @property
    def reason(self) -> str:
        return {
            Status.CONVERGED: "it converged",
            Status.DEADLINE: "the time limit was reached",
            Status.STOPPED: "it was interrupted",
            Status.ITERATION_CAP: "it needs more iterations than its cap",
            Status.IMPRECISE: "the kernel's values are too large for their differences to be resolved",
            Status.NON_FINITE: "the kernel's values overflow or are not numbers",
            Status.INDEFINITE: "the Gram matrix is not positive semi-definite",
        }[self]

    @property
    def was_cut_short(self) -> bool:
        return self in (Status.DEADLINE, Status.STOPPED)

    def check(self, kernel: object) -> None:
        """Refuses a solution that is of no use, and warns of one that is rough."""
        if self == Status.NON_FINITE:
            raise InputError(f"Cannot fit {kernel}: {self.reason}. Scale the columns, or lower its degree or gamma.")
        if self == Status.INDEFINITE:
            raise InputError(f"Cannot fit {kernel} by least squares: {self.reason}.")
        if self != Status.CONVERGED:
            from sklearn.exceptions import ConvergenceWarning

            hint = "" if self.was_cut_short else " Scale the columns, or lower C."
            warn(f"The solver did not converge for {kernel}: {self.reason}.{hint}", ConvergenceWarning)


def _show_nothing(doing: str) -> None:
    pass


@dataclass(frozen=True)
class SolverOptions:
    """What a solve may spend. With no `iterations`, the cap is far beyond any problem that converges."""

    tol: float = 1e-3
    iterations: int | None = None
    memory: int = 2**30
    threads: int = 1
    stop: Stop = field(default_factory=Stop)
    persist: bool = True  # whether to go on to the next fold or output once one has failed
    cluster: Workers | None = None
    show: Callable[[str], None] = _show_nothing  # a long solve tells it what it is doing

    @property
    def local(self) -> Workers:
        return LocalWorkers(self.threads)

    @property
    def spread(self) -> Workers:
        """Where the passes over blocks of rows are made."""
        return self.cluster or self.local


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Out-of-fold decision values. Unless the solver was told to persist, they hold only if it converged.

    `values` has shape (len(folds.validation_rows), n_outputs), and `intercepts` has shape (n_folds, n_outputs).
    """

    values: np.ndarray
    intercepts: np.ndarray
    status: Status

    @classmethod
    def of_folds(cls, solutions: "list[Solution]") -> "CrossValidation":
        """From a solution for each fold, whose `held_out_values` are those of the fold's validation rows."""
        values = np.concatenate([np.asarray(solution.held_out_values) for solution in solutions])
        intercepts = np.array([solution.intercepts for solution in solutions])
        return cls(values, intercepts, max(solution.status for solution in solutions))


@dataclass(frozen=True, eq=False)
class Solution:
    """f(x) = Σᵢ coefficientsᵢ · K(x, rowᵢ) + intercepts, for each output.

    `coefficients` has shape (n_rows, n_outputs); `intercepts` and `iterations` have shape (n_outputs,). The
    `fitted_values` are f's at the rows that train, in the shape of the coefficients. With a calibrating split,
    `held_out_values` are those of its validation rows. A solution `is_rough` if it is of use, but short of the minimum.
    """

    coefficients: np.ndarray
    intercepts: np.ndarray
    fitted_values: np.ndarray
    iterations: np.ndarray
    status: Status
    held_out_values: np.ndarray | None = None
    is_rough: bool = False


class Solver(Protocol):
    """Trains the SVMs of a `formulation` on a Gram matrix.

    A class is built as `solver(formulation)`. A row of weight 0 plays no part in training, and a solve ends with its
    status once `options.stop` is set.

    A result depends only on the arguments and on `options.tol` and `options.iterations`: never on threads or memory.
    """

    @property
    def formulation(self) -> Formulation: ...

    def cross_validate(
        self, gram: Gram, data: TrainingData, folds: Folds, C: float, options: SolverOptions
    ) -> CrossValidation:
        """Trains on each fold's training rows, and gives the decision values of its validation rows."""

    def fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, calibrating: Folds | None = None
    ) -> Solution:
        """Trains on all rows. `calibrating` is one fold to train on as well, whose values can calibrate the model."""
