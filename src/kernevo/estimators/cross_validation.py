"""`cross_val_decision`: the cross-validation that a search runs for each candidate, as a function of its own."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_X_y, column_or_1d

from kernevo.data.features import Features
from kernevo.data.splits import Folds, stratified_in_order
from kernevo.errors import InputError
from kernevo.estimators.checks import check_positive, finite_C
from kernevo.estimators.kernel_argument import (
    KernelArgument,
    called_gram,
    checked_formula,
    column_reader,
    is_precomputed,
    is_svc_name,
    named_kernel,
    no_features,
    square_gram,
    takes_raw_rows,
)
from kernevo.kernels import Kernel, as_kernel
from kernevo.kernels.parser import needs_checking
from kernevo.kernels.reading import read_matrix
from kernevo.model.heads import class_scores
from kernevo.runtime.machine import memory_bytes, thread_count
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram, PrecomputedGram, gram_on
from kernevo.svm.smo import SMO
from kernevo.svm.solver import SolverOptions
from kernevo.svm.training import fitted_kernel
from kernevo.tables.labelled import check_classes


def cross_val_decision(
    kernel: KernelArgument, X: Any, y: Any, *, C: float = 1.0, cv: Any = 5, tol: float = 1e-3, n_jobs: int | None = None
) -> np.ndarray:
    """Out-of-fold decision values, as `cross_val_predict(SVC(...), method="decision_function")` gives them.

    The folds share one Gram matrix. Views and metrics that the kernel names are learned inside each fold.

    Parameters
    ----------
    kernel : str, Kernel or callable
        Anything that `KernelSVC` takes.
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
    y : array of shape (n_rows,)
    C : float, default=1.0
    cv : int, splitter or iterable of index pairs, default=5
        It must hold out each row exactly once.
    tol : float, default=1e-3
    n_jobs : int, optional

    Returns
    -------
    ndarray of shape (n_rows,) for two classes, else (n_rows, n_classes)
    """
    C = finite_C(C)
    check_positive("tol", tol)
    is_formula = not (is_precomputed(kernel) or is_svc_name(kernel) or takes_raw_rows(kernel))
    formula = kernel
    if is_formula:
        kernel = as_kernel(formula)
    X, y, features = _validated(kernel, X, y)
    classes, first, codes = np.unique(y, return_index=True, return_inverse=True)
    check_classes(classes)
    if isinstance(cv, int) and 2 <= cv <= np.bincount(codes).min():
        folds = stratified_in_order(np.argsort(np.argsort(first))[codes], cv)
    else:
        folds = Folds.of_pairs(check_cv(cv, y, classifier=True).split(X, y), len(y))
    if not (folds.validation.sum(axis=0) == 1).all():
        raise InputError("cv must hold out each row exactly once.")
    if isinstance(kernel, Kernel) and is_formula and needs_checking(kernel, features):
        kernel = checked_formula(formula, features)
    is_learned = bool(kernel.unlearned) if isinstance(kernel, Kernel) else is_svc_name(kernel)
    data = TrainingData(features, codes, np.ones(len(y)), len(classes))
    solver = SMO(Formulation(np.ones(len(classes)), pairwise=True))
    options = SolverOptions(tol, memory=memory_bytes(None), threads=thread_count(n_jobs))
    values = np.empty((len(y), solver.formulation.n_outputs))
    sharing_a_gram = [folds[fold : fold + 1] for fold in range(len(folds))] if is_learned else [folds]
    for together in sharing_a_gram:
        result = solver.cross_validate(_gram(kernel, X, data, together.train[0]), data, together, C, options)
        result.status.check(kernel)
        values[together.validation_rows] = result.values
    if len(classes) == 2:
        return values[:, 0]
    return class_scores(values, len(classes), pairwise=True)


def _validated(kernel: KernelArgument, X: Any, y: Any) -> tuple[Any, np.ndarray, Features]:
    """X and y once they are checked, and the numbers that the kernel learns from or compares."""
    reader = column_reader(kernel, X)
    if takes_raw_rows(kernel) or reader:
        check_consistent_length(X, y)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
    elif not _is_plain(X, y):
        X, y = check_X_y(X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
    is_learned = isinstance(kernel, Kernel) and kernel.unlearned
    if is_precomputed(kernel) or (takes_raw_rows(kernel) and not is_learned):
        return X, y, no_features(len(y))
    return X, y, (reader or read_matrix)(X)


def _gram(kernel: KernelArgument, X: Any, data: TrainingData, train: np.ndarray) -> Gram:
    """The Gram matrix of all rows. Whatever the kernel learns, it learns from the rows flagged in `train`."""
    if is_precomputed(kernel):
        return PrecomputedGram(square_gram(X))
    if is_svc_name(kernel):
        kernel = named_kernel(str(kernel), data.features.matrix, train * data.weight)
    if isinstance(kernel, Kernel):
        kernel = fitted_kernel(kernel, data, train)
    if callable(kernel) and takes_raw_rows(kernel):
        return PrecomputedGram(called_gram(kernel, X, X))
    return gram_on(as_kernel(kernel), data.features)


def _is_plain(X: Any, y: Any) -> bool:
    """Whether the input can skip scikit-learn's checks, which on a small table take longer than the SVMs do."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray or X.dtype != float or y.dtype.kind not in "biuU":
        return False
    return X.ndim == 2 and X.size > 0 and y.shape == X.shape[:1] and bool(np.isfinite(X.sum()))
