"""SVMs with a given kernel, on numbers as given: scikit-learn's SVC and SVR on the fast engine."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from kernevo.data.distinct import distinct_rows
from kernevo.data.features import Features
from kernevo.errors import InputError, listed, warn
from kernevo.estimators.checks import check_positive, class_weights, finite_C
from kernevo.estimators.docstrings import with_shared_docstring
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
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Linear
from kernevo.kernels.reading import read_matrix
from kernevo.model.expansion import Expansion, Member
from kernevo.model.heads import class_pairs, class_scores
from kernevo.model.kept_features import without_cells
from kernevo.runtime.machine import in_threads, memory_bytes, thread_count
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram, PrecomputedGram, gram_on
from kernevo.svm.smo import SMO
from kernevo.svm.solver import Solution, SolverOptions, Status
from kernevo.svm.training import fitted_kernel
from kernevo.tables.columns.given_labels import row_weights
from kernevo.tables.labelled import check_classes

_QUICK_ROWS = 1000  # a fit on this few rows ends too soon to be worth a thread that watches for Ctrl-C
_ROUNDING = 1e-9  # of a coefficient: a smaller remainder makes no copy a support vector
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
        self._reader = column_reader(self.kernel, X)
        if not self._reader and not takes_raw_rows(self.kernel):
            return validate_data(self, X, y, y_numeric=y_numeric, **_NUMERIC)
        check_consistent_length(X, y)
        y = validate_data(self, y=y, y_numeric=y_numeric)
        if self._reader:
            validate_data(self, X, skip_check_array=True)  # only for its names and its width
        return X, y

    def _options(self) -> SolverOptions:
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
        return SolverOptions(self.tol, iterations, memory, thread_count(self.n_jobs))

    def _prepare(self, X: Any, y: np.ndarray, weight: np.ndarray, n_classes: int) -> Features:
        """Sets `kernel_`, with whatever it learns. Returns the rows, or their Gram matrix if that is used whole."""
        self.shape_fit_ = getattr(X, "shape", (len(y),))
        if is_precomputed(self.kernel):
            return Features.unnamed(square_gram(X))
        if takes_raw_rows(self.kernel):
            self.kernel_: Any = self.kernel
            if isinstance(self.kernel, Kernel) and self.kernel.unlearned:
                data = TrainingData(read_matrix(X), y, weight, n_classes)
                self.kernel_ = fitted_kernel(self.kernel, data, weight > 0)
            self._training_rows = X
            return Features.unnamed(called_gram(self.kernel_, X, X))
        features = (self._reader or read_matrix)(X)
        if is_svc_name(self.kernel):
            self.kernel_ = named_kernel(str(self.kernel), features.matrix, weight, self.gamma, self.degree, self.coef0)
            return features
        kernel = checked_formula(self.kernel, features)
        self.kernel_ = fitted_kernel(kernel, TrainingData(features, y, weight, n_classes), weight > 0)
        return features

    def _solve(
        self,
        features: Features,
        chosen: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        formulation: Formulation,
        options: SolverOptions,
    ) -> Solution:
        """One SVM on the chosen rows, whose targets and weights are given. Its coefficients have shape (n_chosen,).

        Equal rows are solved as one, so that a weight of 2 is exactly a repeated row.
        """
        gram: Gram
        if self._uses_whole_gram:
            first = index = np.arange(len(chosen))
            whole = features.matrix
            gram = PrecomputedGram(whole if len(chosen) == len(whole) else whole[np.ix_(chosen, chosen)])
        else:
            keys = [2.0 * y - 1 if formulation.n_classes else y, *(codes[chosen] for codes in features.keys)]
            first, index = distinct_rows(features.matrix[chosen], keys)
            gram = gram_on(self.kernel_, features[chosen[first]], options.threads)
        data = TrainingData(no_features(len(first)), y[first], np.bincount(index, weight), formulation.n_classes)
        C = finite_C(self.C)
        solution = SMO(formulation).fit(gram, data, C, options)
        return replace(solution, coefficients=_dealt(solution.coefficients[:, 0], index, C * weight))

    def _keep(
        self, X: Any, features: Features, coefficients: np.ndarray, intercepts: np.ndarray, status: Status
    ) -> None:
        """Keeps what predicts. `coefficients` has a row for each of `support_`."""
        status.check("the precomputed kernel" if is_precomputed(self.kernel) else self.kernel_)
        self.fit_status_ = int(status != Status.CONVERGED)
        self._coefficients = coefficients
        self._intercepts = intercepts
        if self._uses_whole_gram:
            self.support_vectors_ = np.empty((0, 0))
            return
        support = features[self.support_]
        self.support_vectors_ = support.matrix if self._reader else X[self.support_]
        member = Member(self.kernel_, self.C, 1.0, coefficients, intercepts)
        self._expansion = Expansion(without_cells(support, self.kernel_.spaces), self.kernel_.maps, (member,))

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "support_vectors_")
        if self._reader:
            return self._expansion(self._reader(X), thread_count(self.n_jobs))
        if takes_raw_rows(self.kernel):
            X = called_gram(self.kernel_, X, self._training_rows)
        else:
            X = validate_data(self, X, reset=False, **_NUMERIC)
        if self._uses_whole_gram:
            return np.asarray(X[:, self.support_] @ self._coefficients + self._intercepts)
        return self._expansion(read_matrix(X), thread_count(self.n_jobs))

    def _slopes(self) -> np.ndarray:
        kernel = getattr(self, "kernel_", None)
        if type(kernel) is not Linear or kernel.columns or self._uses_whole_gram:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return np.asarray(self.support_vectors_.T @ self._coefficients).T

    def _like_rows(self, coefficients: np.ndarray) -> Any:
        """As in scikit-learn, `coef_` and `dual_coef_` are sparse after a fit on sparse rows."""
        return sparse.csr_matrix(coefficients) if sparse.issparse(self.support_vectors_) else coefficients

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags


@with_shared_docstring
class KernelSVC(ClassifierMixin, _Given):
    """C-support vector classification, one against one, with the parameters and fitted attributes of `SVC`.

    Parameters
    ----------
    {svm_parameters}
    class_weight, decision_function_shape, break_ties
        As in scikit-learn.
    shrinking, verbose, random_state
        They are taken, and change nothing.
    probability : bool, default=False
        True is refused: use `CalibratedClassifierCV`.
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
        """Fits on the numbers as given: nothing is scaled or filled in."""
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape must be 'ovr' or 'ovo', not {self.decision_function_shape!r}.")
        if self.probability and self.probability != "deprecated":  # the default in the newest `SVC.get_params()`
            raise InputError(
                "KernelSVC has no probability=True. For probabilities, use scikit-learn's "
                "CalibratedClassifierCV(KernelSVC(...), ensemble=False), or EvolvedSVC(kernel=..., C=...)."
            )
        options = self._options()
        X, y = self._validated(X, y, y_numeric=False)
        check_classification_targets(y)
        weight = row_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[weight > 0])
        check_classes(self.classes_)
        if len(weightless := np.setdiff1d(y[weight == 0], self.classes_)):
            warn(f"Every row of class {listed(weightless)} has a sample_weight of 0, so it is never predicted.")
        n_classes = len(self.classes_)
        codes = np.searchsorted(self.classes_, y).clip(max=n_classes - 1)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, weight)
        features = self._prepare(X, codes, weight, n_classes)
        by_pair = self._solve_pairs(features, codes, weight * self.class_weight_[codes], options)

        used = np.unique(np.concatenate([rows[solution.coefficients != 0] for rows, solution in by_pair]))
        self.support_ = used[np.argsort(codes[used], kind="stable")].astype(np.int32)
        self.n_support_ = np.bincount(codes[used], minlength=n_classes).astype(np.int32)
        self.n_iter_ = np.concatenate([solution.iterations for _, solution in by_pair]).astype(np.int32)
        coefficients = np.zeros((len(used), len(by_pair)))
        for pair, (rows, solution) in enumerate(by_pair):
            coefficients[:, pair] = np.bincount(rows, solution.coefficients, len(y))[self.support_]
        intercepts = np.concatenate([solution.intercepts for _, solution in by_pair])
        self._keep(X, features, coefficients, intercepts, max(solution.status for _, solution in by_pair))
        self.intercept_ = self._sign * intercepts
        dual = _in_libsvm_layout(self._sign * coefficients, codes[self.support_], n_classes)
        self.dual_coef_ = self._like_rows(dual)
        return self

    def _solve_pairs(
        self, features: Features, codes: np.ndarray, weight: np.ndarray, options: SolverOptions
    ) -> list[tuple[np.ndarray, Solution]]:
        """For each pair of classes, its rows and their SVM."""
        pairs = class_pairs(len(self.classes_))
        concurrent = min(options.threads, len(pairs))
        each = replace(options, memory=options.memory // concurrent)
        two_classes = Formulation(np.ones(2))

        def solve_pair(pair: np.ndarray) -> tuple[np.ndarray, Solution]:
            rows = np.flatnonzero(((codes == pair[0]) | (codes == pair[1])) & (weight > 0))
            is_second = (codes[rows] == pair[1]).astype(int)
            return rows, self._solve(features, rows, is_second, weight[rows], two_classes, each)

        on_interrupt = options.stop.request if len(codes) > _QUICK_ROWS else None
        return in_threads(solve_pair, list(pairs), concurrent, on_interrupt)

    @property
    def _sign(self) -> float:
        """In SVC a pair's positive side is its first class, except with two classes."""
        return 1.0 if len(self.classes_) == 2 else -1.0

    @property
    def coef_(self) -> Any:
        return self._like_rows(self._slopes() * self._sign)

    def decision_function(self, X: Any) -> np.ndarray:
        """Of shape (n_rows,) for two classes; else with a column for each class, or with "ovo" for each pair."""
        values = self._values(X)
        if len(self.classes_) == 2:
            return values[:, 0]
        if self.decision_function_shape == "ovo":
            return -values
        return class_scores(values, len(self.classes_), pairwise=True)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes for each row, in shape (n_rows,)."""
        scores = class_scores(self._values(X), len(self.classes_), pairwise=True)
        if len(self.classes_) > 2 and not self.break_ties:
            scores = scores.round()  # the votes alone
        return np.asarray(self.classes_[scores.argmax(axis=1)])


@with_shared_docstring
class KernelSVR(RegressorMixin, _Given):
    """Epsilon-support vector regression, with the parameters and fitted attributes of `SVR`.

    Parameters
    ----------
    {svm_parameters}
    epsilon : float, default=0.1
        The half-width of the tube in which errors cost nothing.
    shrinking, verbose
        They are taken, and change nothing.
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
        """Fits on the numbers as given: nothing is scaled or filled in."""
        check_positive("epsilon", self.epsilon, zero=True)
        options = self._options()
        X, y = self._validated(X, y, y_numeric=True)
        y = y.astype(float)
        weight = row_weights(sample_weight, len(y))
        features = self._prepare(X, y, weight, n_classes=0)
        rows = np.flatnonzero(weight)
        centre = y[rows].min() / 2 + y[rows].max() / 2  # the solver's residuals are float32
        formulation = Formulation(np.empty(0), epsilon=self.epsilon)
        solution = self._solve(features, rows, y[rows] - centre, weight[rows], formulation, options)
        is_used = solution.coefficients != 0
        self.support_ = rows[is_used].astype(np.int32)
        self.n_support_ = np.array([is_used.sum()], np.int32)
        self.intercept_ = solution.intercepts + centre
        self.n_iter_ = int(solution.iterations[0])
        coefficients = solution.coefficients[is_used, None]
        self._keep(X, features, coefficients, self.intercept_, solution.status)
        self.dual_coef_ = self._like_rows(coefficients.T)
        return self

    @property
    def coef_(self) -> Any:
        return self._like_rows(self._slopes())

    def predict(self, X: Any) -> np.ndarray:
        """A number for each row, in shape (n_rows,)."""
        return self._values(X)[:, 0]


def _in_libsvm_layout(coefficients: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Rearranges coefficients from shape (n_support, n_pairs) to LIBSVM's (n_classes − 1, n_support)."""
    dual = np.zeros((n_classes - 1, len(codes)))
    for pair, (first, second) in enumerate(class_pairs(n_classes)):
        for own, row in ((first, second - 1), (second, first)):
            dual[row, codes == own] = coefficients[codes == own, pair]
    return dual


def _dealt(merged: np.ndarray, index: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Divides each merged row's coefficient among its copies, filling each up to its bound in turn."""
    if len(merged) == len(index):
        return merged[index]
    order = np.argsort(index, kind="stable")
    before = np.cumsum(bounds[order]) - bounds[order]
    before -= before[np.searchsorted(index[order], index[order])]
    sizes = np.empty(len(index))
    sizes[order] = np.clip(np.abs(merged[index[order]]) - before, 0, bounds[order])
    return np.asarray(np.sign(merged[index]) * np.where(sizes > _ROUNDING * np.abs(merged[index]), sizes, 0))
