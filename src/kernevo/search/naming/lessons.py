"""What a candidate's SVM has learned in one fold: outputs that guide a search for terms, and its own short terms."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.descriptions import has_cycle, is_additive
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.products import Product, sum_of
from kernevo.kernels.remainder import is_remainder, is_short, opened
from kernevo.model.losses import Deviance, Pinball
from kernevo.search.candidates import Proposal
from kernevo.search.evaluator import MORE_ITERATIONS_FOR_CLOSE_FITS, Objective
from kernevo.search.naming.bases import Bases, Group
from kernevo.search.naming.growth import LEAST_SHARE
from kernevo.svm.solver import SolverOptions

_LEAST_NOISE = 1e-4  # where the targets' variance is about 1; float32 could not resolve a fit to less


def group_of(term: Product, table: ColumnViews) -> Group | None:
    """The columns that a term compares, if it may be named: it is short, and is no sum of an effect for each column."""
    kernel = sum_of([term])
    group = tuple(sorted({name for space in kernel.spaces for name in space.compared or table.only_with(()).blocks}))
    if is_remainder(kernel) or (len(group) > 1 and is_additive(kernel)):
        return None
    return group if is_short(group) else None


def short_terms(kernel: Kernel, table: ColumnViews) -> dict[Group, list[Product]]:
    by_group = defaultdict(list)
    for term in opened(kernel):
        if group := group_of(term, table):
            by_group[group].append(term)
    return dict(by_group)


@dataclass(frozen=True, eq=False)
class Lesson:
    """Decision values on all rows, in shape (n_rows, n_outputs), from one fold's training rows.

    `outputs` are the `values` without the terms that no basis could follow: those in time alone, on strings or on many
    levels. `shares` are those of the short terms in the variance on the training rows, without what fewer of their
    columns could explain. A term with next to none is left out.
    """

    values: np.ndarray
    outputs: np.ndarray
    shares: dict[Group, float]


def lesson_of(teacher: Proposal, objective: Objective, bases: Bases, options: SolverOptions, fold: int) -> Lesson:
    kernel = teacher.kernel_in(fold)
    is_training = objective.folds.train[fold]
    data = replace(objective.data, weight=objective.data.weight * is_training)
    options = replace(options, tol=objective.tol, iterations=objective.iterations * MORE_ITERATIONS_FOR_CLOSE_FITS)
    solution = objective.solver.fit(objective.evaluator.gram_in(fold, kernel), data, teacher.C, options)
    support = np.flatnonzero(solution.coefficients.any(axis=1))
    coefficients = solution.coefficients[support].astype(np.float32)

    def part(terms: Kernel) -> np.ndarray:
        program = objective.evaluator.gram_in(fold, terms).program
        return np.asarray(program.scale * (program.rows(support).T @ coefficients).astype(float))

    def variance(values: np.ndarray) -> float:
        deviations = values - np.average(values, axis=0, weights=data.weight)
        return float(data.weight @ np.square(deviations).sum(axis=1))

    outputs = values = part(kernel) + solution.intercepts
    shares = {}
    for group, terms in short_terms(kernel, bases.table).items():
        own = part(sum_of(terms))
        if _can_be_followed(group, sum_of(terms), bases.table):
            own = _joint_part(own, group, bases, is_training)
        else:
            outputs = outputs - own
        share = variance(own) / (variance(values) or 1)
        if share > LEAST_SHARE * len(group):
            shares[group] = share
    return Lesson(values, outputs, shares)


def _joint_part(values: np.ndarray, group: Group, bases: Bases, is_training: np.ndarray) -> np.ndarray:
    """What a term's values hold beyond effects of fewer of its columns, by least squares on the training rows."""
    fewer = [bases.of_group(part) for size in range(1, len(group)) for part in combinations(group, size)]
    if not fewer:
        return values
    functions = np.vstack([*fewer, np.ones(len(values))])
    own = functions[:, is_training]
    coefficients = np.linalg.solve(own @ own.T + np.eye(len(own)), own @ values[is_training])
    return np.asarray(values - functions.T @ coefficients)


def has_a_basis(group: Group, table: ColumnViews) -> bool:
    """Whether a search may name the group. Terms on strings come only from the teacher."""
    return all(name in table.blocks for name in group)


def _can_be_followed(group: Group, kernel: Kernel, table: ColumnViews) -> bool:
    if not has_a_basis(group, table) or has_cycle(kernel) or group == (table.time,):
        return False
    return not any(table.blocks[name].pools_levels for name in group)


def noise_about(lessons: Sequence[Lesson], objective: Objective) -> float:
    """The mean squared error of the folds' values on their validation rows. For classes, the squared hinge loss.

    A deviance has a noise of its own.
    """
    if isinstance(objective.data.loss, Deviance):
        return objective.data.loss.dispersion / objective.data.unit_weight
    values = np.array([lesson.values for lesson in lessons])[objective.folds.validation]
    targets = objective.solver.formulation.targets(objective.validation).T
    errors = np.maximum(1 - targets * values, 0) if objective.data.n_classes else targets - values
    if isinstance(objective.data.loss, Pinball):
        errors = errors - np.average(errors, axis=0, weights=objective.validation.weight)
    return max(float(np.average(np.square(errors).mean(axis=1), weights=objective.validation.weight)), _LEAST_NOISE)
