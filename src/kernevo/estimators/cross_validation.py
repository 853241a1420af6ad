"""The engine's work for one candidate, by itself."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_X_y

from kernevo.errors import InputError
from kernevo.estimators.checks import check_classes, check_positive
from kernevo.kernels import Kernel, as_kernel
from kernevo.kernels.pairs import as_rows
from kernevo.machine import memory_bytes, thread_count
from kernevo.model.heads import class_scores
from kernevo.search.folds import Folds
from kernevo.svm.problems import Formulation, Sample
from kernevo.svm.program import program_for_matrix
from kernevo.svm.solver import Effort, solve
from kernevo.svm.training import check_ending, fitted_kernel
from kernevo.svm.workspace import program_on


def cross_val_decision(
    kernel: Kernel | str, X: Any, y: Any, *, C: float = 1.0, cv: Any = 5, tol: float = 1e-3, n_jobs: int | None = None
) -> np.ndarray:
    """Out-of-fold decision values, as `cross_val_predict(SVC(...), method="decision_function")` gives them.

    The folds share one Gram matrix. Views and metrics that the kernel names are learned inside each fold.
    """
    check_positive("C", C)
    check_positive("tol", tol)
    if not _is_plain(X, y):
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
    sample = Sample(as_rows(X), codes, np.ones(len(y)), len(classes))
    formulation, effort = (
        Formulation(np.ones(len(classes)), True),
        Effort(tol, None, memory_bytes(None), thread_count(n_jobs)),
    )
    values, pairs = np.empty((len(y), len(formulation.signs))), len(formulation.signs)
    recipe = None if isinstance(kernel, str) and kernel == "precomputed" else as_kernel(kernel)
    if recipe is None and X.shape[0] != X.shape[1]:
        raise InputError(f"A precomputed kernel must be a square matrix, not {X.shape[0]}x{X.shape[1]}.")
    is_learned = recipe and any(not space.is_given and space not in recipe.embeddings for space in recipe.spaces)
    is_large = len(folds) * pairs * len(y) > 2**23
    for together in np.array_split(np.arange(len(folds)), len(folds) if is_learned or is_large else 1):
        if recipe:
            program = program_on(fitted_kernel(recipe, sample, folds.learning[together[0]]), sample.rows)
        else:
            program = program_for_matrix(X.toarray() if hasattr(X, "toarray") else X)
        solution = solve(program, formulation.problems(sample, folds.learning[together]), C, effort)
        check_ending(solution.ending, kernel)
        held = folds.held[together]
        values[np.nonzero(held)[1]] = solution.values.reshape(len(together), pairs, -1).transpose(0, 2, 1)[held]
    return values[:, 0] if len(classes) == 2 else class_scores(values, len(classes), True)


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
