"""Fitting chosen kernels on all rows, exactly where that is affordable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kernevo.errors import InputError, warn
from kernevo.kernels import Embedding, FittedKernel, Kernel, Space
from kernevo.machine import in_threads, serial_blas
from kernevo.model.expansion import Expansion, Member
from kernevo.model.fitted import Blended
from kernevo.svm.problems import Formulation, Sample
from kernevo.svm.solver import Effort, Ending, solve
from kernevo.svm.workspace import Workspace

#: An exact fit makes a Gram row for each support vector. So many values fill 2 GiB.
EXACT_PAIRS = 2**29


def learn_embeddings(sample: Sample, kernels: Sequence[Kernel], threads: int) -> dict[Space, Embedding]:
    learner = sample.learner()
    spaces = list(dict.fromkeys(space for kernel in kernels for space in kernel.spaces if not space.is_given))
    return dict(zip(spaces, in_threads(learner.embedding, spaces, threads), strict=True))


def fitted_kernel(kernel: Kernel, sample: Sample, learning: np.ndarray) -> Kernel:
    """The kernel, with any parts that it has yet to learn learned from these rows."""
    unlearned = [space for space in kernel.spaces if not space.is_given and space not in kernel.embeddings]
    if not unlearned:
        return kernel
    learner = sample[learning].learner()
    with serial_blas():
        return FittedKernel(kernel, {**kernel.embeddings, **{space: learner.embedding(space) for space in unlearned}})


def check_ending(ending: Ending, kernel: object) -> None:
    if ending == Ending.NON_FINITE:
        raise InputError(f"Cannot fit {kernel}: {ending.reason}. Scale the columns, or lower its degree or gamma.")
    if ending != Ending.CONVERGED:
        from sklearn.exceptions import ConvergenceWarning

        hint = "" if ending < Ending.ITERATION_CAP else " Scale the columns, or lower C."
        warn(f"The solver did not converge for {kernel}: {ending.reason}.{hint}", ConvergenceWarning)


def fit_exactly(
    sample: Sample,
    formulation: Formulation,
    blend: Sequence[Blended],
    embeddings: Mapping[Space, Embedding],
    effort: Effort,
    aside: np.ndarray,
) -> tuple[Expansion, np.ndarray | None]:
    """The blend on all rows; and, for the rows flagged `aside`, the values of a twin that did not learn from them."""
    workspace = Workspace(sample.rows, embeddings.__getitem__)
    learning = np.array([np.ones(len(sample), bool), ~aside][: 1 + bool(aside.any())])
    problems = formulation.problems(sample, learning)
    own = len(problems.y) // len(learning)
    abreast = min(effort.threads, len(blend))
    each = replace(effort, threads=effort.threads // abreast, memory=effort.memory // abreast)
    solutions = in_threads(
        lambda part: solve(workspace.program(part.kernel), problems, part.C, each), blend, abreast, effort.stop.request
    )
    for part, solution in zip(blend, solutions, strict=True):
        check_ending(solution.ending, part.kernel)
    support = np.flatnonzero(np.any([solution.coefficients[:own].any(axis=0) for solution in solutions], axis=0))
    members = tuple(
        Member(*part, np.ascontiguousarray(solution.coefficients[:own, support].T), solution.intercepts[:own].copy())
        for part, solution in zip(blend, solutions, strict=True)
    )
    values = None
    if aside.any() and not effort.stop.is_set:
        values = np.tensordot([part.weight for part in blend], [s.values[own:, aside].T for s in solutions], 1)
    return Expansion(sample.rows[support], embeddings, members), values
