"""What `kernel=` may be beside a formula: one of SVC's names, "precomputed", or a function."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kernevo.data.features import Features, Rows, dense, is_sparse
from kernevo.errors import InputError
from kernevo.estimators.checks import check_positive
from kernevo.kernels import Kernel, as_kernel
from kernevo.kernels.atoms import RBF, Linear, Poly, Sigmoid
from kernevo.kernels.inputs import Reader
from kernevo.kernels.parser import kernel_on
from kernevo.kernels.reading import read_matrix, reader_for

KernelArgument: TypeAlias = Kernel | str | Callable[[Any, Any], Any]


def is_precomputed(kernel: KernelArgument) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


def is_svc_name(kernel: KernelArgument) -> bool:
    return isinstance(kernel, str) and kernel in ("linear", "poly", "rbf", "sigmoid")


def takes_raw_rows(kernel: KernelArgument) -> bool:
    """Whether the kernel is a function, or holds a model's kernel. Either gets X just as the user passed it."""
    if isinstance(kernel, Kernel):
        return bool(kernel.readers)
    return callable(kernel)


def column_reader(kernel: KernelArgument, X: Any) -> Reader | None:
    """The reader that picks a formula's named columns out of a frame, or None if X is used as a plain matrix."""
    if is_precomputed(kernel) or is_svc_name(kernel) or takes_raw_rows(kernel):
        return None
    reader = reader_for(as_kernel(kernel).spaces, X)
    return None if reader is read_matrix else reader


def checked_formula(formula: KernelArgument, features: Features) -> Kernel:
    """Refuses a bad column, pointing at it. A kernel comes back as it is, with whatever it has learned."""
    parsed = kernel_on(formula, features)  # type: ignore[arg-type]
    return formula if isinstance(formula, Kernel) else parsed


def no_features(n_rows: int) -> Features:
    """Stands for rows whose Gram matrix is all that the solver needs."""
    return Features.unnamed(np.empty((n_rows, 0)))


def named_kernel(
    name: str, rows: Rows, weight: np.ndarray, gamma: float | str = "scale", degree: int = 3, coef0: float = 0.0
) -> Kernel:
    """The kernel that SVC means by this name, on these rows."""
    if gamma == "scale":
        variance = _variance(rows, weight)
        gamma = 1 / (rows.shape[1] * variance) if variance > 0 else 1.0
    elif gamma == "auto":
        gamma = 1 / rows.shape[1]
    check_positive("gamma ('scale', 'auto' or a number)", gamma, zero=True)
    if name == "linear":
        return Linear()
    if name == "poly":
        return Poly(float(gamma), coef0, degree)
    if name == "sigmoid":
        return Sigmoid(float(gamma), coef0)
    return RBF(float(gamma))


def _variance(rows: Rows, weight: np.ndarray) -> float:
    """The weighted variance of all the cells together."""
    share = weight / (weight.sum() * rows.shape[1])
    mean = (rows.T @ share).sum()
    if is_sparse(rows):
        return float((rows.multiply(rows).T @ share).sum() - mean**2)
    return float((np.square(rows - mean).T @ share).sum())


def called_gram(kernel: Callable[[Any, Any], Any], A: Any, B: Any) -> np.ndarray:
    """What a kernel function gives between raw rows, checked."""
    gram = np.asarray(dense(kernel(A, B)), dtype=float)
    wanted = (_row_count(A), _row_count(B))
    if gram.shape != wanted:
        raise InputError(
            f"The kernel function must return a value for each pair of rows, in shape {wanted}, not {gram.shape}."
        )
    if not np.isfinite(gram).all():
        raise InputError("The kernel function's values overflow or are not numbers.")
    return gram


def square_gram(X: Any) -> np.ndarray:
    """A precomputed training matrix, dense."""
    if X.shape[0] != X.shape[1]:
        raise InputError(f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix.")
    return np.asarray(dense(X))


def _row_count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
