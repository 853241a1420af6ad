"""SVMs with a given kernel, on numbers as given: scikit-learn's SVC and SVR on the fast engine."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from kernevo.errors import InputError, listed, warn
from kernevo.estimators.checks import check_classes, check_positive, class_weights, finite_C, row_weights
from kernevo.estimators.kernel_argument import (
    KernelArgument,
    called_gram,
    is_precomputed,
    is_svc_name,
    named_kernel,
    square_gram,
    takes_raw_rows,
)
from kernevo.kernels import Kernel, Rows, as_kernel
from kernevo.kernels.atoms import Linear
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
    kernel: KernelArgument
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    C: float
    cache_size: float | None
    max_iter: int
    n_jobs: int | None
    memory_limit: float | str | None

    @property
    def _uses_whole_gram(self) -> bool:
        """Whether the solver is handed a finished Gram matrix, where with a formula it makes rows as it needs them."""
        return is_precomputed(self.kernel) or takes_raw_rows(self.kernel)

    def _validated(self, X: Any, y: Any, y_numeric: bool) -> tuple[Any, np.ndarray]:
        if not takes_raw_rows(self.kernel):
            return validate_data(self, X, y, y_numeric=y_numeric, **_NUMERIC)
        check_consistent_length(X, y)
        return X, validate_data(self, y=y, y_numeric=y_numeric)

    def _effort(self) -> Effort:
        check_positive("tol", self.tol)
        iterations = None
        if self.max_iter != -1:
            check_positive("max_iter", self.max_iter, whole=True, zero=True)
            iterations = self.max_iter
        check_positive("cache_size", self.cache_size, optional=True)
        if self.memory_limit is None and self.cache_size is not None:
            memory = math.ceil(self.cache_size * 2**20)
        else:
            memory = memory_bytes(self.memory_limit)
        return Effort(self.tol, iterations, memory, thread_count(self.n_jobs))

    def _prepare(self, X: Any, y: np.ndarray, weight: np.ndarray, classes: int) -> Rows:
        """Sets `kernel_`, with whatever it learns. Returns the rows, or their Gram matrix if that is used whole."""
        self.shape_fit_ = getattr(X, "shape", (len(y),))
        if is_precomputed(self.kernel):
            return square_gram(X)
        if takes_raw_rows(self.kernel):
            self.kernel_: Any = self.kernel
            if isinstance(self.kernel, Kernel) and self.kernel.unlearned:
                self.kernel_ = fitted_kernel(self.kernel, Sample(as_rows(X), y, weight, classes), weight > 0)
            self._training_rows = X
            return called_gram(self.kernel_, X, X)
        rows = as_rows(X)
        if is_svc_name(self.kernel):
            self.kernel_ = named_kernel(str(self.kernel), rows, weight, self.gamma, self.degree, self.coef0)
        else:
            self.kernel_ = fitted_kernel(as_kernel(self.kernel), Sample(rows, y, weight, classes), weight > 0)
        return rows

    def _solve(
        self, rows: Rows, chosen: np.ndarray, y: np.ndarray, weight: np.ndarray, epsilon: float | None, effort: Effort
    ) -> Solution:
        """One SVM on the chosen rows. Equal rows are solved as one, so that a weight of 2 is exactly a repeated row."""
        if self._uses_whole_gram:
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
        C = finite_C(self.C)
        solution = solve(program, problems, C, effort)
        return replace(solution, coefficients=_dealt(solution.coefficients[0], index, C * weight))

    def _keep(
        self, X: Any, rows: Rows, coefficients: np.ndarray, intercepts: np.ndarray, solutions: list[Solution]
    ) -> None:
        """`coefficients` has a row for each of `support_`."""
        ending = max(solution.ending for solution in solutions)
        check_ending(ending, "the precomputed kernel" if is_precomputed(self.kernel) else self.kernel_)
        self.fit_status_ = int(ending != Ending.CONVERGED)
        self._coefficients = coefficients
        self._intercepts = intercepts
        if self._uses_whole_gram:
            self.support_vectors_ = np.empty((0, 0))
            return
        self.support_vectors_ = X[self.support_]
        member = Member(self.kernel_, self.C, 1.0, coefficients, intercepts)
        self._expansion = Expansion(rows[self.support_], self.kernel_.embeddings, (member,))

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "support_vectors_")
        if takes_raw_rows(self.kernel):
            X = called_gram(self.kernel_, X, self._training_rows)
        else:
            X = validate_data(self, X, reset=False, **_NUMERIC)
        if self._uses_whole_gram:
            return np.asarray(X[:, self.support_] @ self._coefficients + self._intercepts)
        return self._expansion(as_rows(X), thread_count(self.n_jobs))

    def _slopes(self) -> np.ndarray:
        kernel = getattr(self, "kernel_", None)
        if type(kernel) is not Linear or self._uses_whole_gram:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return np.asarray(self.support_vectors_.T @ self._coefficients).T

    def _like_rows(self, coefficients: np.ndarray) -> Any:
        """As in scikit-learn, `coef_` is sparse after a fit on sparse rows."""
        return sparse.csr_matrix(coefficients) if sparse.issparse(self.support_vectors_) else coefficients

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags


class KernelSVC(ClassifierMixin, _Given):
    """C-support vector classification, one against one, with the parameters and fitted attributes of `SVC`.

    `kernel` is a kernel, a formula, a function, "precomputed", or one of SVC's names, which take `gamma`, `degree` and
    `coef0`. `cache_size`, in MiB, holds where there is no `memory_limit`. `shrinking`, `verbose` and `random_state`
    change nothing, and `probability=True` is refused.
    """

    def __init__(
        self,
        kernel: KernelArgument = "rbf",
        *,
        C: float = 1.0,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape must be 'ovr' or 'ovo', not {self.decision_function_shape!r}.")
        if self.probability and self.probability != "deprecated":  # the default in the newest `SVC.get_params()`
            raise InputError(
                "KernelSVC has no probability=True. For probabilities, use scikit-learn's "
                "CalibratedClassifierCV(KernelSVC(...), ensemble=False), or EvolvedSVC(kernel=..., C=...)."
            )
        effort = self._effort()
        X, y = self._validated(X, y, y_numeric=False)
        check_classification_targets(y)
        weight = row_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[weight > 0])
        check_classes(self.classes_)
        if len(weightless := np.setdiff1d(y[weight == 0], self.classes_)):
            warn(f"Every row of class {listed(weightless)} has a sample_weight of 0, so it is never predicted.")
        count = len(self.classes_)
        codes = np.searchsorted(self.classes_, y).clip(max=count - 1)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, weight)
        rows = self._prepare(X, codes, weight, count)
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
        dual = np.zeros((count - 1, len(used)))
        for k, (a, b) in enumerate(pairs):  # LIBSVM's layout
            for own, row in ((a, b - 1), (b, a)):
                is_own = codes[self.support_] == own
                dual[row, is_own] = self._sign * coefficients[is_own, k]
        self.dual_coef_ = dual
        return self

    @property
    def _sign(self) -> float:
        """In SVC a pair's positive side is its first class, except with two classes."""
        return 1.0 if len(self.classes_) == 2 else -1.0

    @property
    def coef_(self) -> Any:
        return self._like_rows(self._slopes() * self._sign)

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
    """Epsilon-support vector regression, with the parameters and fitted attributes of `SVR`.

    `kernel`, `cache_size`, `shrinking` and `verbose` are as in `KernelSVC`.
    """

    def __init__(
        self,
        kernel: KernelArgument = "rbf",
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.epsilon = epsilon
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_positive("epsilon", self.epsilon, zero=True)
        effort = self._effort()
        X, y = self._validated(X, y, y_numeric=True)
        y = y.astype(float)
        weight = row_weights(sample_weight, len(y))
        rows = self._prepare(X, y, weight, 0)
        chosen = np.flatnonzero(weight)
        centre = y[chosen].min() / 2 + y[chosen].max() / 2  # the solver's residuals are float32
        solution = self._solve(rows, chosen, y[chosen] - centre, weight[chosen], self.epsilon, effort)
        used = solution.coefficients != 0
        self.support_, self.n_support_ = chosen[used].astype(np.int32), np.array([used.sum()], np.int32)
        self.intercept_ = solution.intercepts + centre
        self.n_iter_ = int(solution.iterations[0])
        coefficients = solution.coefficients[used, None]
        self._keep(X, rows, coefficients, self.intercept_, [solution])
        self.dual_coef_ = coefficients.T
        return self

    @property
    def coef_(self) -> Any:
        return self._like_rows(self._slopes())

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
