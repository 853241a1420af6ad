"""SVMs with a given kernel, on numbers as given: scikit-learn's SVC and SVR on the fast engine."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kernevo.errors import InputError
from kernevo.estimators.checks import check_classes, check_positive, class_weights, row_weights
from kernevo.kernels import Kernel, Rows, as_kernel
from kernevo.kernels.atoms import RBF, Linear, Poly, Sigmoid
from kernevo.kernels.pairs import as_rows
from kernevo.machine import in_threads, memory_bytes, thread_count
from kernevo.model.expansion import Expansion, Member
from kernevo.model.heads import class_pairs, class_scores
from kernevo.svm.problems import Sample, distinct_rows
from kernevo.svm.program import program_for_matrix
from kernevo.svm.solver import Effort, Ending, Problems, Solution, solve
from kernevo.svm.training import check_ending, fitted_kernel
from kernevo.svm.workspace import program_on

_NUMERIC = {"accept_sparse": "csr", "dtype": np.float64}


class _Given(BaseEstimator):
    kernel: Kernel | str
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    C: float
    max_iter: int
    n_jobs: int | None
    memory_limit: float | str | None

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _prepare(self, X: Any, y: np.ndarray, weight: np.ndarray, classes: int) -> tuple[Rows, Effort]:
        """Sets `kernel_`, with whatever it learns from the rows."""
        check_positive("C", self.C)
        check_positive("tol", self.tol)
        if self.max_iter != -1:
            check_positive("max_iter", self.max_iter, whole=True, zero=True)
        rows = X.toarray() if self._is_precomputed and sparse.issparse(X) else as_rows(X)
        if self._is_precomputed:
            if X.shape[0] != X.shape[1]:
                raise InputError(
                    f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix."
                )
        else:
            kernel, kept = self._formula(rows, weight), weight > 0
            self.kernel_ = fitted_kernel(kernel, Sample(rows, y, weight, classes), kept)
        self.shape_fit_ = X.shape
        iterations = None if self.max_iter == -1 else self.max_iter
        return rows, Effort(self.tol, iterations, memory_bytes(self.memory_limit), thread_count(self.n_jobs))

    def _formula(self, rows: Rows, weight: np.ndarray) -> Kernel:
        if not isinstance(self.kernel, str) or self.kernel not in ("linear", "poly", "rbf", "sigmoid"):
            return as_kernel(self.kernel)
        gamma = self.gamma
        if gamma == "scale":
            share = weight / (weight.sum() * rows.shape[1])
            mean = (rows.T @ share).sum()
            squares = rows * rows if sparse.issparse(rows) else np.square(rows - mean)
            variance = (squares.T @ share).sum() - sparse.issparse(rows) * mean**2
            gamma = 1 / (rows.shape[1] * variance) if variance > 0 else 1.0
        elif gamma == "auto":
            gamma = 1 / rows.shape[1]
        check_positive("gamma ('scale', 'auto' or a number)", gamma, zero=True)
        scale = float(gamma)
        if self.kernel == "poly":
            return Poly(scale, self.coef0, self.degree)
        return {"linear": Linear(), "rbf": RBF(scale), "sigmoid": Sigmoid(scale, self.coef0)}[self.kernel]

    def _solve(
        self, rows: Rows, chosen: np.ndarray, y: np.ndarray, weight: np.ndarray, epsilon: float | None, effort: Effort
    ) -> Solution:
        """One SVM on the chosen rows. Equal rows are solved as one, so that a weight of 2 is exactly a repeated row."""
        if self._is_precomputed:
            first = index = np.arange(len(chosen))
            program = program_for_matrix(rows if len(chosen) == len(rows) else rows[np.ix_(chosen, chosen)])
        else:
            first, index = distinct_rows(rows[chosen], [y])
            program = program_on(self.kernel_, rows[chosen[first]])
        total = np.bincount(index, weight)
        problems = (
            Problems.of_signs(y[None, first], total[None])
            if epsilon is None
            else Problems.of_values(y[first], total[None], epsilon)
        )
        solution = solve(program, problems, self.C, effort)
        return replace(solution, coefficients=_dealt(solution.coefficients[0], index, self.C * weight))

    def _keep(
        self, X: Any, rows: Rows, coefficients: np.ndarray, intercepts: np.ndarray, solutions: list[Solution]
    ) -> None:
        """`coefficients` has a row for each of `support_`."""
        ending = max(solution.ending for solution in solutions)
        check_ending(ending, "the precomputed kernel" if self._is_precomputed else self.kernel_)
        self.fit_status_ = int(ending != Ending.CONVERGED)
        self.support_vectors_ = np.empty((0, 0)) if self._is_precomputed else X[self.support_]
        self._coefficients, self._intercepts = coefficients, intercepts
        if not self._is_precomputed:
            member = Member(self.kernel_, self.C, 1.0, coefficients, intercepts)
            self._expansion = Expansion(rows[self.support_], self.kernel_.embeddings, (member,))

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_NUMERIC)
        if self._is_precomputed:
            return np.asarray(X[:, self.support_] @ self._coefficients + self._intercepts)
        return self._expansion(as_rows(X), thread_count(self.n_jobs))

    def _slopes(self) -> np.ndarray:
        if not isinstance(getattr(self, "kernel_", None), Linear) or not self.kernel_.spaces[0].is_given:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return np.asarray(self.support_vectors_.T @ self._coefficients).T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self._is_precomputed
        return tags


class KernelSVC(ClassifierMixin, _Given):
    """C-support vector classification, one against one, with the parameters and fitted attributes of `SVC`.

    `kernel` is a kernel, a formula, "precomputed", or one of SVC's names, which take `gamma`, `degree` and `coef0`.
    """

    def __init__(
        self,
        kernel: Kernel | str = "rbf",
        *,
        C: float = 1.0,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: Any = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
    ) -> None:
        self.kernel, self.C, self.degree, self.gamma, self.coef0, self.tol = kernel, C, degree, gamma, coef0, tol
        self.class_weight, self.max_iter, self.decision_function_shape = class_weight, max_iter, decision_function_shape
        self.break_ties, self.n_jobs, self.memory_limit = break_ties, n_jobs, memory_limit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape must be 'ovr' or 'ovo', not {self.decision_function_shape!r}.")
        X, y = validate_data(self, X, y, **_NUMERIC)
        check_classification_targets(y)
        weight = row_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[weight > 0])
        check_classes(self.classes_)
        count = len(self.classes_)
        codes = np.searchsorted(self.classes_, y).clip(max=count - 1)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, weight)
        rows, effort = self._prepare(X, codes, weight, count)
        weight = weight * self.class_weight_[codes]
        pairs = class_pairs(count)
        members = [np.flatnonzero(((codes == a) | (codes == b)) & (weight > 0)) for a, b in pairs]
        abreast = min(effort.threads, len(pairs))
        each = replace(effort, memory=effort.memory // abreast)

        def solve_pair(k: int) -> Solution:
            signs = np.where(codes[members[k]] == pairs[k, 1], 1.0, -1.0)
            return self._solve(rows, members[k], signs, weight[members[k]], None, each)

        solutions = in_threads(solve_pair, range(len(pairs)), abreast, effort.stop.request if len(y) > 1000 else None)
        used = np.unique(
            np.concatenate([chosen[s.coefficients != 0] for chosen, s in zip(members, solutions, strict=True)])
        )
        self.support_ = used[np.argsort(codes[used], kind="stable")].astype(np.int32)
        self.n_support_ = np.bincount(codes[used], minlength=count).astype(np.int32)
        self.n_iter_ = np.concatenate([solution.iterations for solution in solutions]).astype(np.int32)
        coefficients = np.zeros((len(used), len(pairs)))
        for k, solution in enumerate(solutions):
            coefficients[:, k] = np.bincount(members[k], solution.coefficients, len(y))[self.support_]
        self._keep(X, rows, coefficients, np.concatenate([s.intercepts for s in solutions]), solutions)
        self.intercept_ = self._sign * self._intercepts
        self.dual_coef_ = np.zeros((count - 1, len(used)))
        for k, (a, b) in enumerate(pairs):  # LIBSVM's layout
            for own, row in ((a, b - 1), (b, a)):
                self.dual_coef_[row, codes[self.support_] == own] = (
                    self._sign * coefficients[codes[self.support_] == own, k]
                )
        return self

    @property
    def _sign(self) -> float:
        """In SVC a pair's positive side is its first class, except with two classes."""
        return 1.0 if len(self.classes_) == 2 else -1.0

    @property
    def coef_(self) -> np.ndarray:
        return self._slopes() * self._sign

    def decision_function(self, X: Any) -> np.ndarray:
        values = self._values(X)
        if len(self.classes_) == 2:
            return values[:, 0]
        return -values if self.decision_function_shape == "ovo" else class_scores(values, len(self.classes_), True)

    def predict(self, X: Any) -> np.ndarray:
        scores = class_scores(self._values(X), len(self.classes_), True)
        return np.asarray(
            self.classes_[(scores if self.break_ties or len(self.classes_) == 2 else scores.round()).argmax(axis=1)]
        )


class KernelSVR(RegressorMixin, _Given):
    """Epsilon-support vector regression, with the parameters and fitted attributes of `SVR`."""

    def __init__(
        self,
        kernel: Kernel | str = "rbf",
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
    ) -> None:
        self.kernel, self.C, self.epsilon, self.degree, self.gamma, self.coef0 = (
            kernel,
            C,
            epsilon,
            degree,
            gamma,
            coef0,
        )
        self.tol, self.max_iter, self.n_jobs, self.memory_limit = tol, max_iter, n_jobs, memory_limit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_positive("epsilon", self.epsilon, zero=True)
        X, y = validate_data(self, X, y, y_numeric=True, **_NUMERIC)
        y, weight = y.astype(float), row_weights(sample_weight, len(y))
        rows, effort = self._prepare(X, y, weight, 0)
        chosen = np.flatnonzero(weight)
        centre = y[chosen].min() / 2 + y[chosen].max() / 2  # the solver's residuals are float32
        solution = self._solve(rows, chosen, y[chosen] - centre, weight[chosen], self.epsilon, effort)
        used = solution.coefficients != 0
        self.support_, self.n_support_ = chosen[used].astype(np.int32), np.array([used.sum()], np.int32)
        self.dual_coef_, self.intercept_ = solution.coefficients[None, used], solution.intercepts + centre
        self.n_iter_ = int(solution.iterations[0])
        self._keep(X, rows, self.dual_coef_.T, self.intercept_, [solution])
        return self

    @property
    def coef_(self) -> np.ndarray:
        return self._slopes()

    def predict(self, X: Any) -> np.ndarray:
        return self._values(X)[:, 0]


def _dealt(merged: np.ndarray, index: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A merged row's coefficient, given to its copies in turn, each up to its bound."""
    if len(merged) == len(index):
        return merged[index]
    order = np.argsort(index, kind="stable")
    before = np.cumsum(bounds[order]) - bounds[order]
    before -= before[np.searchsorted(index[order], index[order])]
    sizes = np.empty(len(index))
    sizes[order] = np.clip(np.abs(merged[index[order]]) - before, 0, bounds[order])
    return np.asarray(np.sign(merged[index]) * np.where(sizes > 1e-9 * np.abs(merged[index]), sizes, 0))
