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
    twin: tuple[np.ndarray, np.ndarray] | None,
) -> tuple[Expansion, np.ndarray | None, list[Ending]]:
    """Fits each member of the blend on all rows.

    `twin` flags the learning and the held-out rows of a second model, which is there to calibrate the first. Returns
    the blend, the twin's values of shape (n_held, n_outputs), and why each member's solves ended.
    """
    workspace = Workspace(sample.rows, embeddings.__getitem__)
    everything = np.ones(len(sample), bool)
    learning = np.array([everything, twin[0]] if twin else [everything])
    held = twin[1] if twin else ~everything
    abreast = min(effort.threads, len(blend))
    each = replace(effort, threads=effort.threads // abreast, memory=effort.memory // abreast)

    def fit_member(blended: Blended) -> tuple[Member, np.ndarray, Ending]:
        program = workspace.program(blended.kernel)
        coefficients = np.empty((len(sample), formulation.outputs))
        intercepts = np.empty(formulation.outputs)
        values = np.empty((held.sum(), formulation.outputs))
        ending = Ending.CONVERGED
        for outputs in formulation.batches(len(sample), len(learning), each.memory // 2):
            solution = solve(program, formulation.problems(sample, learning, outputs), blended.C, each)
            count = len(solution.intercepts) // len(learning)
            coefficients[:, outputs] = solution.coefficients[:count].T
            intercepts[outputs] = solution.intercepts[:count]
            values[:, outputs] = solution.values[-count:, held].T
            ending = max(ending, solution.ending)
        return Member(*blended, coefficients, intercepts), values, ending

    members, values, endings = zip(*in_threads(fit_member, blend, abreast, effort.stop.request), strict=True)
    support = np.flatnonzero(np.any([member.coefficients.any(axis=1) for member in members], axis=0))
    members = tuple(replace(member, coefficients=member.coefficients[support]) for member in members)
    blended_values = np.tensordot([member.weight for member in blend], values, 1) if twin else None
    return Expansion(sample.rows[support], embeddings, members), blended_values, list(endings)
