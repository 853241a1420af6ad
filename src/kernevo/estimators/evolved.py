"""The estimators that search for a kernel and fit it."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from kernevo import __version__
from kernevo.errors import InputError, listed, quoted, warn
from kernevo.estimators.checks import check_positive, class_weights
from kernevo.estimators.training import Labelled
from kernevo.files import PathLike
from kernevo.kernels import FittedKernel, Kernel, as_kernel
from kernevo.machine import memory_bytes, serial_blas, thread_count
from kernevo.model.fitted import Model, Origin
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.model.importance import column_importances
from kernevo.search.candidates import best_of_each_size, finite_or_none
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.discovery import Discovery, Plan, discover
from kernevo.search.executors import Cluster, Threads, client_address, connected
from kernevo.search.final import fit_found
from kernevo.search.loop import Budget
from kernevo.search.methods.base import METHODS
from kernevo.search.methods.grid import Given
from kernevo.search.progress import shown
from kernevo.search.scoring import Scoring, metric_name
from kernevo.strategies import Strategy
from kernevo.svm.problems import Sample
from kernevo.svm.solver import compile_engine
from kernevo.tables.encoding import Encoder


class SizedKernel(NamedTuple):
    size: int
    kernel: Kernel
    C: float
    score: float


def as_strategy(method: str | Strategy) -> Strategy:
    if isinstance(method, Strategy):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"Unknown method {quoted(method)}. Use one of {listed(METHODS, 20)}.")
    return METHODS[method]()


class _Evolved(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        method: str | Strategy = "auto",
        *,
        scoring: Any = None,
        kernel: Kernel | str | None = None,
        C: float | None = None,
        seed_kernels: Sequence[Kernel | str] | None = None,
        max_evaluations: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        ensemble_size: int | None = None,
        column_types: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        random_state: Any = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self.method, self.scoring, self.kernel, self.C, self.seed_kernels = method, scoring, kernel, C, seed_kernels
        self.max_evaluations, self.time_limit, self.cv, self.ensemble_size = (
            max_evaluations,
            time_limit,
            cv,
            ensemble_size,
        )
        self.column_types, self.n_jobs, self.memory_limit = column_types, n_jobs, memory_limit
        self.random_state, self.checkpoint, self.client, self.verbose = random_state, checkpoint, client, verbose

    def _blank_head(self, labelled: Labelled, strategy: Strategy) -> tuple[ClassHead | ValueHead, np.ndarray]:
        """The head before calibration, and the classes' weights."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Searches, and fits the winners on all rows. Ctrl-C ends the search early and keeps the best so far."""
        started = time.monotonic()
        strategy = self._strategy()
        labelled = Labelled.read(X, y, sample_weight, groups, self.cv, self.column_types)
        plan = self._plan(strategy, labelled, started)
        checkpoint = None
        if self.checkpoint is not None:
            settings = {"data": labelled.digest(), **self._settings(plan, for_checkpoint=True)}
            checkpoint = Checkpoint(self.checkpoint, settings, plan.seed, self.random_state is not None)
            plan = replace(plan, seed=checkpoint.seed)
        with shown(self.verbose) as progress, connected(self.client) as client, serial_blas():
            encoder, sample, splitting = labelled.encoded(plan.scoring.blank, strategy.rules, self._merges(strategy))
            if (compiling := compile_engine()) > 2 and plan.budget.deadline:  # compiling is not the search's time
                plan = replace(plan, budget=replace(plan.budget, deadline=plan.budget.deadline + compiling))
            executor = Threads(plan.threads) if client is None else Cluster(client)
            found = discover(sample, splitting, plan, executor, progress, checkpoint)
            progress.stage("Fitting the winner")
            self._finish(found, plan, labelled, encoder, sample, getattr(y, "name", None))
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the kernels that `fit` found on other rows with the same columns and classes, without a search."""
        check_is_fitted(self)
        labelled = Labelled.read(self.model_.schema.table(X), y, sample_weight, None, None, None)
        plan, strategy = self._searched_plan, self._searched_plan.strategy
        plan = replace(plan, budget=Budget(deadline=self.time_limit and time.monotonic() + self.time_limit))
        if isinstance(plan.scoring.blank, ClassHead) and set(labelled.targets(plan.scoring.blank)) != set(
            range(len(self.classes_))
        ):
            raise InputError(f"refit needs rows of each class that fit saw, and no others: {listed(self.classes_)}.")
        with shown(self.verbose) as progress, serial_blas():
            progress.stage("Refitting on all rows")
            encoder, sample, _ = labelled.encoded(plan.scoring.blank, strategy.rules, self._merges(strategy))
            self._finish(self.discovery_, plan, labelled, encoder, sample, self.model_.origin.target)
        return self

    def _merges(self, strategy: Strategy) -> bool:
        return not strategy.rules.native and not callable(self.scoring)  # a user's function may take no weights

    def _strategy(self) -> Strategy:
        check_positive("C", self.C, optional=True)
        check_positive("time_limit (--time)", self.time_limit, optional=True)
        check_positive("max_evaluations (--evaluations)", self.max_evaluations, whole=True, optional=True)
        check_positive("ensemble_size (--ensemble-size)", self.ensemble_size, whole=True, optional=True)
        strategy = as_strategy(self.method)
        return strategy if self.kernel is None else Given(strategy, _recipe(self.kernel), self.C)

    def _plan(self, strategy: Strategy, labelled: Labelled, started: float) -> Plan:
        rules, (blank, class_weight) = strategy.rules, self._blank_head(labelled, strategy)
        is_classes, metric = isinstance(blank, ClassHead), self.scoring
        if metric is None:
            metric = rules.metric if is_classes else "neg_mean_squared_error"
        elif not callable(metric):
            metric = metric_name(str(metric), is_classes)
        seeds = [self.seed_kernels] if isinstance(self.seed_kernels, str | Kernel) else self.seed_kernels or ()
        is_whole = isinstance(self.random_state, Integral)
        if is_whole:
            check_positive("random_state (--seed)", self.random_state, whole=True, zero=True)
        return Plan(
            strategy,
            Scoring(metric, blank, rules.native, rules.balanced),
            class_weight,
            seed=int(self.random_state if is_whole else _random_seed(self.random_state)),
            ensemble_size=self.ensemble_size or rules.ensemble_size,
            budget=Budget(
                strategy.budget(self.max_evaluations, self.time_limit, len(seeds)),
                self.time_limit and started + self.time_limit,
            ),
            may_stop_early=self.max_evaluations is None and self.time_limit is None and not strategy.has_set_length,
            threads=thread_count(self.n_jobs),
            memory=memory_bytes(self.memory_limit),
            C=self.C,
            seeds=tuple(map(_recipe, seeds)),
        )

    def _settings(self, plan: Plan, for_checkpoint: bool = False) -> dict[str, Any]:
        """As plain values. A search may be resumed with another budget, so a checkpoint leaves that out."""
        method, blank = as_strategy(self.method), plan.scoring.blank
        options = {option.name: np.asarray(getattr(method, option.name)).tolist() for option in fields(method)}
        settings = {
            "method": method.name,
            **{name: value if isinstance(value, int | float | list) else str(value) for name, value in options.items()},
            "metric": plan.scoring.name,
            "kernel": None if self.kernel is None else str(as_kernel(self.kernel)),
            "C": self.C and float(self.C),
            "seed kernels": [str(seed) for seed in plan.seeds],
            "folds": int(self.cv) if isinstance(self.cv, Integral) else None if self.cv is None else "given",
            "class weights": plan.class_weight.tolist() if np.ptp(np.r_[1, plan.class_weight]) else None,
            "positive class": str(blank.classes[blank.positive]) if isinstance(blank, ClassHead) else None,
        }
        if for_checkpoint:
            return {name: value for name, value in settings.items() if name not in ("generations", "patience")}
        budget = {
            "evaluations": self.max_evaluations and int(self.max_evaluations),
            "time limit": self.time_limit and float(self.time_limit),
        }
        return {
            name: value
            for name, value in (settings | budget | {"ensemble size": int(plan.ensemble_size)}).items()
            if value not in (None, [])
        }

    def _finish(
        self, found: Discovery, plan: Plan, labelled: Labelled, encoder: Encoder, sample: Sample, target: Any
    ) -> None:
        try:
            expansion, head = fit_found(found, sample, plan)
        except KeyboardInterrupt:
            found = replace(found, interrupted=True)
            expansion, head = fit_found(found, sample, plan)
        if found.interrupted:
            warn("Interrupted: the model is the best so far, fitted on no more rows than the search saw.")
        settings = self._settings(plan)
        origin = Origin(
            *(found.best.kernel, found.best.C, settings["method"], plan.scoring.name, finite_or_none(found.score)),
            *(len(labelled.y), len(found.history), plan.seed, __version__, str(target) if target else None, settings),
        )
        schema = labelled.table.schema
        self.model_ = Model(schema, encoder, expansion, head, origin)
        self.discovery_, self._searched_plan, self.interrupted_ = found, plan, found.interrupted
        self.kernel_, self.C_, self.ensemble_ = self.model_.kernel_, self.model_.C_, self.model_.ensemble_
        self.best_score_ = found.score
        self.history_ = [record.as_row() for record in found.history]
        self.best_by_size_ = [
            SizedKernel(r.kernel.size, r.kernel, r.C, r.score) for r in best_of_each_size(found.history)
        ]
        self.n_features_in_ = schema.width
        for stale in ("feature_names_in_", "feature_importances_"):
            vars(self).pop(stale, None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each original column's share of the model's response. It is worked out when first asked for."""
        check_is_fitted(self)
        return column_importances(self.model_, thread_count(self.n_jobs))

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.values(X, self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        values = self._values(X)
        return self.model_.head.predictions(values)

    def gram(self, X: Any, Z: Any = None) -> np.ndarray:
        """The Gram matrix of `kernel_` between raw rows."""
        check_is_fitted(self)
        return self.model_.gram(X, Z)

    def save(self, path: PathLike) -> None:
        check_is_fitted(self)
        self.model_.save(path)

    def to_onnx(self, path: PathLike) -> None:
        check_is_fitted(self)
        self.model_.to_onnx(path)

    def report(self, path: PathLike, X_test: Any = None, y_test: Any = None) -> None:
        """Writes one self-contained HTML page. Given unseen rows, it opens with the scores on them."""
        from kernevo.estimators.evidence import write_report

        check_is_fitted(self)
        write_report(self, path, X_test, y_test)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": client_address(self.client)}

    def __sklearn_clone__(self) -> Self:
        twin = copy.copy(self)  # goes through `__getstate__`, which leaves only the client's address
        return BaseEstimator.__sklearn_clone__(twin)  # type: ignore[no-any-return]


def _recipe(kernel: Kernel | str) -> Kernel:
    kernel = as_kernel(kernel)
    return as_kernel(str(kernel)) if any(isinstance(node, FittedKernel) for node in kernel.nodes()) else kernel


def _random_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


class EvolvedSVC(ClassifierMixin, _Evolved):  # type: ignore[misc]
    """A classifier that finds its own kernel. It takes raw tables: text, missing values, any scale.

    docs/python.md describes the parameters and the fitted attributes.
    """

    def __init__(
        self,
        method: str | Strategy = "auto",
        *,
        scoring: Any = None,
        kernel: Kernel | str | None = None,
        C: float | None = None,
        seed_kernels: Sequence[Kernel | str] | None = None,
        max_evaluations: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        ensemble_size: int | None = None,
        class_weight: Any = None,
        pos_label: Any = None,
        column_types: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        random_state: Any = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self.method, self.scoring, self.kernel, self.C, self.seed_kernels = method, scoring, kernel, C, seed_kernels
        self.max_evaluations, self.time_limit, self.cv, self.ensemble_size = (
            max_evaluations,
            time_limit,
            cv,
            ensemble_size,
        )
        self.column_types, self.n_jobs, self.memory_limit = column_types, n_jobs, memory_limit
        self.random_state, self.checkpoint, self.client, self.verbose = random_state, checkpoint, client, verbose
        self.class_weight, self.pos_label = class_weight, pos_label

    def _blank_head(self, labelled: Labelled, strategy: Strategy) -> tuple[ClassHead | ValueHead, np.ndarray]:
        head = labelled.class_head(self.pos_label, strategy.rules.native)
        weights = class_weights(self.class_weight, head.classes, labelled.targets(head), labelled.weight)
        return replace(head, offsets=np.log(weights / weights[0])), weights

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes_

    @property
    def threshold_(self) -> float | None:
        """With two classes, the probability of the positive class above which it is predicted."""
        return self.model_.threshold_

    def predict_proba(self, X: Any) -> np.ndarray:
        values = self._values(X)
        return self.model_.class_head.probabilities(values)

    def decision_function(self, X: Any) -> np.ndarray:
        values = self._values(X)
        return self.model_.class_head.decisions(values)


class EvolvedSVR(RegressorMixin, _Evolved):  # type: ignore[misc]
    """A regressor that finds its own kernel. It takes raw tables: text, missing values, any scale.

    docs/python.md describes the parameters and the fitted attributes.
    """

    def _blank_head(self, labelled: Labelled, strategy: Strategy) -> tuple[ClassHead | ValueHead, np.ndarray]:
        return labelled.value_head(), np.empty(0)
