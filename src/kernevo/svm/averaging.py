"""Fits beyond one SVM's reach: an average of SVMs on parts of the rows, in time that grows with the rows.

The average is kept as a kernel expansion on a fixed number of landmark rows, so that prediction stays fast. Landmarks
ride along in each part as held-out rows, where their decision values cost nothing more.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from kernevo.kernels import Embedding, Space
from kernevo.machine import in_threads
from kernevo.model.expansion import Expansion, Member
from kernevo.model.fitted import Blended
from kernevo.svm.problems import Formulation, Sample, even_draw
from kernevo.svm.solver import Effort, Ending, Solution, solve
from kernevo.svm.workspace import Workspace

PART_ROWS = 12_000
LANDMARKS = 4_000  # half as many under a time limit, since solving for them cannot be cut short


def parts_of(strata: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Parts of `size` rows that together hold every row. A rare class is in all of them, a common one is dealt out."""
    quotas = np.bincount(strata[even_draw(strata, size, rng)])
    members = [rng.permutation(np.flatnonzero(strata == stratum)) for stratum in range(len(quotas))]
    dealt = [(rows, quota) for rows, quota in zip(members, quotas, strict=True) if quota]
    count = max(-(-len(rows) // quota) for rows, quota in dealt)
    return [
        np.concatenate([rows.take(range(k * quota, (k + 1) * quota), mode="wrap") for rows, quota in dealt])
        for k in range(count)
    ]


def fit_average(
    sample: Sample,
    formulation: Formulation,
    blend: Sequence[Blended],
    embeddings: Mapping[Space, Embedding],
    effort: Effort,
    rng: np.random.Generator,
) -> tuple[Expansion, list[Ending], float]:
    """The average, why each member's solves ended, and the share of the parts that it holds.

    Each member's C is that for one part. Once the stop flag is set, the parts that are done make the average.
    """
    landmarks = even_draw(sample.strata, LANDMARKS // (1 + (effort.stop.deadline is not None)), rng)
    each = replace(effort, threads=1, memory=effort.memory // effort.threads)

    def solve_part(part: np.ndarray) -> list[Solution]:
        joined = sample[np.r_[landmarks, part]]
        joined = replace(joined, weight=np.r_[np.zeros(len(landmarks)), sample.at_true_rate(part).weight])
        workspace = Workspace(joined.rows, embeddings.__getitem__)
        problems = formulation.problems(joined, np.ones((1, len(joined)), bool))
        solutions = (solve(workspace.program(member.kernel), problems, member.C, each) for member in blend)
        return [replace(s, values=s.values[:, : len(landmarks)].copy(), coefficients=np.empty(0)) for s in solutions]

    parts = parts_of(sample.strata, PART_ROWS, rng)
    solved = in_threads(
        lambda k: None if k and effort.stop.is_set else solve_part(parts[k]),
        range(len(parts)),
        effort.threads,
        effort.stop.request,
    )
    begun = [solutions for solutions in solved if solutions]
    done = [solutions for solutions in begun if all(s.ending != Ending.DEADLINE for s in solutions)] or begun[:1]
    workspace = Workspace(sample.rows[landmarks], embeddings.__getitem__)
    members = []
    endings = []
    for member, solutions in zip(blend, zip(*done, strict=True), strict=True):
        endings.append(max(s.ending for s in solutions))
        intercepts = np.mean([s.intercepts for s in solutions], axis=0)
        values = np.mean([s.values for s in solutions], axis=0).T - intercepts
        program = workspace.program(member.kernel)
        gram = program.rows(np.arange(len(landmarks))).astype(float)
        gram[np.diag_indices_from(gram)] += 1e-4 * np.abs(gram.diagonal()).mean()
        coefficients = linalg.lu_solve(linalg.lu_factor(gram.T, overwrite_a=True), values) / program.scale
        members.append(Member(*member, np.ascontiguousarray(coefficients), intercepts))
    return Expansion(sample.rows[landmarks], embeddings, tuple(members)), endings, len(done) / len(parts)
