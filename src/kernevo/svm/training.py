"""Fitting chosen kernels on all rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.splits import Folds, even_draw
from kernevo.kernels import FittedKernel, Input, Kernel, Map
from kernevo.model.expansion import Blended, Expansion, Member
from kernevo.native.buffers import Allowance
from kernevo.runtime.machine import in_threads, serial_blas
from kernevo.svm.data import TrainingData
from kernevo.svm.gram import Workspace
from kernevo.svm.hashed_leaves import SumResources
from kernevo.svm.smo import SMO
from kernevo.svm.solver import Solution, Solver, SolverOptions, Status

_LEARNING_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class BlendFit:
    """A fitted blend, and why each member's solves ended.

    `fitted_values` has shape (n_members, n_rows, n_outputs). `validation_values` are those of rows that a split kept
    apart. It `is_rough` if a member's solution is.
    """

    expansion: Expansion
    statuses: list[Status]
    fitted_values: np.ndarray
    validation_values: np.ndarray | None = None
    is_rough: bool = False


def learn_maps(data: TrainingData, rows: np.ndarray, kernels: Sequence[Kernel], threads: int) -> dict[Input, Map]:
    """From these rows, or from a sample if they are very many."""
    spaces = list(dict.fromkeys(space for kernel in kernels for space in kernel.unlearned))
    if len(rows) > _LEARNING_ROWS:
        data = data.at_true_rate(rows[even_draw(data.strata[rows], _LEARNING_ROWS, np.random.default_rng(0))])
    elif len(rows) < len(data):
        data = data[rows]
    return dict(zip(spaces, in_threads(data.learner().map_of, spaces, threads), strict=True))


def fitted_kernel(kernel: Kernel, data: TrainingData, train: np.ndarray) -> Kernel:
    """The kernel, with any parts that it has yet to learn learned from the rows flagged in `train`."""
    if not kernel.unlearned:
        return kernel
    with serial_blas():
        return FittedKernel(kernel, learn_maps(data, np.flatnonzero(train), [kernel], threads=1))


def fit_blend(
    data: TrainingData,
    solver: Solver,
    blend: Sequence[Blended],
    maps: Mapping[Input, Map],
    options: SolverOptions,
    calibrating: Folds | None,
) -> BlendFit:
    """Fits each member of the blend on all rows, and with `calibrating` on that fold too, to calibrate by."""
    resources = SumResources(Allowance(options.memory // 2 if len(blend) > 1 else 0), options.threads)
    workspace = Workspace(data.features, maps.__getitem__, resources=resources)

    def fit_member(blended: Blended, own: SolverOptions) -> Solution:
        return solver.fit(workspace.gram(blended.kernel), data, blended.C, own, calibrating)

    if isinstance(solver, SMO):
        concurrent = min(options.threads, len(blend))
        each = replace(options, threads=options.threads // concurrent, memory=options.memory // concurrent)
        solutions = in_threads(lambda blended: fit_member(blended, each), blend, concurrent, options.stop.request)
    else:  # the others use all the threads, and all the time that they are given
        solutions = []
        for place, blended in enumerate(blend):
            with options.stop.for_a_share(1 / (len(blend) - place)) as stop:
                solutions.append(fit_member(blended, replace(options, stop=stop)))
    support = np.flatnonzero(np.any([solution.coefficients.any(axis=1) for solution in solutions], axis=0))
    members = tuple(
        Member(*blended, solution.coefficients[support], solution.intercepts)
        for blended, solution in zip(blend, solutions, strict=True)
    )
    values = None
    if calibrating is not None:
        values = np.array([solution.held_out_values for solution in solutions])
    statuses = [solution.status for solution in solutions]
    is_rough = any(solution.is_rough for solution in solutions)
    kept = data[support]
    fitted_values = np.array([solution.fitted_values for solution in solutions])
    return BlendFit(
        Expansion(kept.features, maps, members, kept.row_numbers), statuses, fitted_values, values, is_rough
    )
