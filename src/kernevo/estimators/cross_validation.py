"""The engine's work for one candidate, by itself."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_X_y, column_or_1d

from kernevo.errors import InputError
from kernevo.estimators.checks import check_classes, check_positive, finite_C
from kernevo.estimators.kernel_argument import (
    KernelArgument,
    called_gram,
    is_precomputed,
    is_svc_name,
    named_kernel,
    square_gram,
    takes_raw_rows,
)
from kernevo.kernels import Kernel, as_kernel
from kernevo.kernels.pairs import as_rows
from kernevo.machine import memory_bytes, thread_count
from kernevo.model.heads import class_scores
from kernevo.search.folds import Folds
from kernevo.svm.problems import Formulation, Sample
from kernevo.svm.program import Program, program_for_matrix
from kernevo.svm.solver import Effort, solve
from kernevo.svm.training import check_ending, fitted_kernel
from kernevo.svm.workspace import program_on


def cross_val_decision(
    kernel: KernelArgument, X: Any, y: Any, *, C: float = 1.0, cv: Any = 5, tol: float = 1e-3, n_jobs: int | None = None
) -> np.ndarray:
    """Out-of-fold decision values, as `cross_val_predict(SVC(...), method="decision_function")` gives them.

    `kernel` is anything that `KernelSVC` takes. The folds share one Gram matrix.
    Views and metrics that the kernel names are learned inside each fold.
    """
    C = finite_C(C)
    check_positive("tol", tol)
    if takes_raw_rows(kernel):
        check_consistent_length(X, y)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
    elif not _is_plain(X, y):
        X, y = check_X_y(X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
    classes, first, codes, counts = np.unique(y, return_index=True, return_inverse=True, return_counts=True)
    check_classes(classes)
    if isinstance(cv, int) and 2 <= cv <= counts.min():
        folds = _stratified(np.argsort(np.argsort(first))[codes], cv)
    else:
        folds = Folds.of_pairs(check_cv(cv, y, classifier=True).split(X, y), len(y))
    if not (folds.held.sum(axis=0) == 1).all():
        raise InputError("cv must hold out each row exactly once.")
    if isinstance(kernel, str) and not (is_precomputed(kernel) or is_svc_name(kernel)):
        kernel = as_kernel(kernel)
    is_learned = bool(kernel.unlearned) if isinstance(kernel, Kernel) else is_svc_name(kernel)
    needs_numbers = is_learned or not (is_precomputed(kernel) or takes_raw_rows(kernel))
    sample = Sample(as_rows(X) if needs_numbers else None, codes, np.ones(len(y)), len(classes))
    formulation = Formulation(np.ones(len(classes)), True)
    effort = Effort(tol, None, memory_bytes(None), thread_count(n_jobs))
    pairs = len(formulation.signs)
    values = np.empty((len(y), pairs))
    is_large = len(folds) * pairs * len(y) > 2**23
    for together in np.array_split(np.arange(len(folds)), len(folds) if is_learned or is_large else 1):
        program = _program(kernel, X, sample, folds.learning[together[0]])
        solution = solve(program, formulation.problems(sample, folds.learning[together]), C, effort)
        check_ending(solution.ending, kernel)
        held = folds.held[together]
        values[np.nonzero(held)[1]] = solution.values.reshape(len(together), pairs, -1).transpose(0, 2, 1)[held]
    return values[:, 0] if len(classes) == 2 else class_scores(values, len(classes), True)


def _program(kernel: KernelArgument, X: Any, sample: Sample, training: np.ndarray) -> Program:
    """The Gram matrix of all rows. Whatever the kernel learns, it learns from the rows flagged in `training`."""
    if is_precomputed(kernel):
        return program_for_matrix(square_gram(X))
    if is_svc_name(kernel):
        kernel = named_kernel(str(kernel), sample.rows, training * sample.weight)
    if isinstance(kernel, Kernel):
        kernel = fitted_kernel(kernel, sample, training)
    if callable(kernel) and takes_raw_rows(kernel):
        return program_for_matrix(called_gram(kernel, X, X))
    return program_on(as_kernel(kernel), sample.rows)


def _is_plain(X: Any, y: Any) -> bool:
    """Input that needs none of scikit-learn's checks, which on a small table take longer than the SVMs do."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray or X.dtype != float or y.dtype.kind not in "biuU":
        return False
    return X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1] and bool(np.isfinite(X.sum()))


def _stratified(strata: np.ndarray, count: int) -> Folds:
    """The folds of `StratifiedKFold`, for strata numbered in order of first appearance."""
    order = np.argsort(strata, kind="stable")
    dealt = np.arange(len(strata)) % count
    fold = np.empty(len(strata), int)
    fold[order] = np.sort(strata[order] * count + dealt) % count
    held = fold == np.arange(count)[:, None]
    return Folds(~held, held)
