"""Fits beyond one SVM's reach: an average of SVMs on parts of the rows, in time that grows with the rows.

The average is kept as a kernel expansion on a fixed number of Nyström centres, so that prediction stays fast. The
centres ride along in each part as validation rows, where their decision values cost nothing more.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from kernevo.kernels import Embedding, Space
from kernevo.machine import in_threads
from kernevo.model.expansion import Blended, Expansion, Member
from kernevo.splits import Folds, even_draw
from kernevo.svm.data import TrainingData
from kernevo.svm.gram import Workspace
from kernevo.svm.program import Program
from kernevo.svm.solver import CrossValidation, Solver, SolverOptions, Status
from kernevo.svm.training import BlendFit

PART_ROWS = 12_000  # whose Gram matrix a thread can cache
CENTRES = 4_000  # half as many under a time limit, since solving for them cannot be cut short

_JITTER = 1e-4  # of the mean diagonal, which covers the rounding of float32 Gram rows


def parts_of(strata: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Parts of `size` rows that together hold every row. A rare class is in all of them, a common one is dealt out."""
    quotas = np.bincount(strata[even_draw(strata, size, rng)])
    members = [rng.permutation(np.flatnonzero(strata == stratum)) for stratum in range(len(quotas))]
    dealt = [(rows, quota) for rows, quota in zip(members, quotas, strict=True) if quota]
    count = max(math.ceil(len(rows) / quota) for rows, quota in dealt)
    return [
        np.concatenate([rows.take(range(k * quota, (k + 1) * quota), mode="wrap") for rows, quota in dealt])
        for k in range(count)
    ]


def fit_average(
    data: TrainingData,
    solver: Solver,
    blend: Sequence[Blended],
    embeddings: Mapping[Space, Embedding],
    options: SolverOptions,
    rng: np.random.Generator,
) -> BlendFit:
    """Fits each member of the blend on each part, and averages the parts.

    Each member's C is that for one part. Once the stop flag is set, the parts that are done make the average.
    """
    centres = even_draw(data.strata, CENTRES if options.stop.deadline is None else CENTRES // 2, rng)
    parts = parts_of(data.strata, PART_ROWS, rng)
    each = replace(options, threads=1, memory=options.memory // options.threads)

    def solve_part(part: np.ndarray) -> list[CrossValidation]:
        if options.stop.is_set and part is not parts[0]:
            return []
        weight = np.r_[np.zeros(len(centres)), data.at_true_rate(part).weight]
        joined = replace(data[np.r_[centres, part]], weight=weight)
        split = Folds.holding_out(np.arange(len(joined)) < len(centres))
        workspace = Workspace(joined.features, embeddings.__getitem__)
        return [solver.cross_validate(workspace.gram(one.kernel), joined, split, one.C, each) for one in blend]

    begun = [results for results in in_threads(solve_part, parts, options.threads, options.stop.request) if results]
    done = [results for results in begun if all(result.status != Status.DEADLINE for result in results)] or begun[:1]
    workspace = Workspace(data.features[centres], embeddings.__getitem__)
    members = []
    statuses = []
    for blended, by_part in zip(blend, zip(*done, strict=True), strict=True):
        intercepts = np.mean([result.intercepts[0] for result in by_part], axis=0)
        values = np.mean([result.values for result in by_part], axis=0)
        coefficients = _interpolating(workspace.gram(blended.kernel).program, values - intercepts)
        members.append(Member(*blended, coefficients, intercepts))
        statuses.append(max(result.status for result in by_part))
    expansion = Expansion(workspace.features, embeddings, tuple(members))
    return BlendFit(expansion, statuses, share_done=len(done) / len(parts))


def _interpolating(program: Program, values: np.ndarray) -> np.ndarray:
    """The coefficients that give these values at the centres, of shape (n_centres, n_outputs)."""
    gram = program.rows(np.arange(program.count)).astype(float)
    gram[np.diag_indices_from(gram)] += _JITTER * np.abs(gram.diagonal()).mean()
    return np.ascontiguousarray(linalg.lu_solve(linalg.lu_factor(gram.T, overwrite_a=True), values) / program.scale)
