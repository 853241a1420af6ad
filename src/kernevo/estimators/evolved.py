"""The estimators that search for a kernel and fit it."""

import copy
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from kernevo.errors import InputError, listed, warn
from kernevo.estimators.audit import audit
from kernevo.estimators.checks import class_weights, row_weights
from kernevo.estimators.labels import labels_of
from kernevo.estimators.planning import judging_settings, plan_of, stated_settings, strategy_of
from kernevo.estimators.screening import screened
from kernevo.estimators.training import Labelled
from kernevo.files import PathLike
from kernevo.kernels import Kernel
from kernevo.machine import serial_blas, thread_count
from kernevo.model.fitted import Model, Origin
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.model.importance import column_importances
from kernevo.search.candidates import best_of_each_size, finite_or_none
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.discovery import Discovery, Plan, discover
from kernevo.search.executors import Cluster, Threads, client_address, connected
from kernevo.search.final import fit_found
from kernevo.search.folds import Splitting
from kernevo.search.pacing import rows_to_keep
from kernevo.search.progress import shown
from kernevo.strategies import Strategy
from kernevo.svm.problems import Sample
from kernevo.svm.solver import compile_engine
from kernevo.tables.encoding import Encoder, is_wide
from kernevo.tables.ranges import Ranges
from kernevo.tables.targets import class_codes, is_missing
from kernevo.tables.time_order import trending_columns
from kernevo.version import __version__

if TYPE_CHECKING:
    from kernevo.report.generations import GenerationTable

#: One against one keeps a value for each pair of classes and each row, up to about so many rows.
_ROWS_OF_PAIRS = 24_000
_MOST_PAIR_VALUES = 2**23


class SizedKernel(NamedTuple):
    size: int
    kernel: Kernel
    C: float
    score: float


@dataclass(frozen=True, eq=False)
class Run:
    """What `refit` and the analyses need of a finished search. A pickle leaves out all rows.

    `had_tied_rows` is whether the search's splits kept groups together, or were the user's own.
    """

    plan: Plan
    found: Discovery
    search_encoder: Encoder
    training: Labelled | None
    had_tied_rows: bool
    final_seconds: float = 0.0
    fitted_rows: int = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"training": None, "found": replace(self.found, trial=self.found.trial.without_rows())}


class Evolved(BaseEstimator):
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
        keep_outliers: bool = False,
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
        self.keep_outliers = keep_outliers

    def _blank_head(self, labelled: Labelled, strategy: Strategy) -> tuple[ClassHead | ValueHead, np.ndarray]:
        """The head before calibration, and the classes' weights."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Searches, and fits the winners on all rows. Ctrl-C ends the search early and keeps the best so far."""
        started = time.monotonic()
        strategy_of(self)  # bad parameters are refused before any rows are read
        labelled = Labelled.read(X, y, sample_weight, groups, self.cv, self.column_types, is_classifier(self))
        given = self._affordable(labelled)
        has_time_order = given.splitting.given is not None
        labelled = audit(given, is_classifier(self), self.keep_outliers, has_time_order)
        name = getattr(y, "name", None)
        return self._search(given, labelled, str(name) if name else None, started)

    def fit_audited(self, labelled: Labelled, target: str | None) -> Self:
        """As `fit`, on part of a table whose faults the caller has warned of. It is not public."""
        started = time.monotonic()
        strategy_of(self)
        given = self._affordable(labelled)
        return self._search(given, self._screened(given), target, started)

    def _affordable(self, labelled: Labelled) -> Labelled:
        """All rows, unless only preparing them would overrun the time limit. A checkpoint may resume with more time."""
        if self.time_limit is None or self.checkpoint is not None:
            return labelled
        table = labelled.table
        columns = table.data.nnz / len(table) if is_wide(table) else len(table.schema.used) or table.schema.width
        most = rows_to_keep(self.time_limit, columns)
        if most >= len(labelled):
            return labelled
        warn(f"The time limit (--time) leaves time to prepare only {most:,} of the {len(labelled):,} rows.")
        return labelled.sampled(most, is_classifier(self))

    def _screened(self, labelled: Labelled) -> Labelled:
        return labelled if self.keep_outliers else screened(labelled, is_classifier(self))

    def _search(self, given: Labelled, labelled: Labelled, target: str | None, started: float) -> Self:
        """`labelled` are the `given` rows once they are screened for outliers."""
        strategy = strategy_of(self)
        plan = plan_of(self, *self._blank_head(labelled, strategy), started)
        checkpoint = None
        if self.checkpoint is not None:
            settings = {"data": given.digest(), **judging_settings(self, plan)}
            checkpoint = Checkpoint(self.checkpoint, settings, plan.seed, self.random_state is not None)
            plan = replace(plan, seed=checkpoint.seed)
        with shown(self.verbose) as progress, connected(self.client) as client, serial_blas():
            encoder, sample, splitting = labelled.encoded(plan.scoring.blank, strategy.rules)
            if (compiling := compile_engine()) > 2 and plan.deadline:  # compiling is not the search's time
                plan = replace(plan, deadline=plan.deadline + compiling)
            executor = Threads(plan.threads) if client is None else Cluster(client, plan.threads)
            found = discover(sample, splitting, plan, executor, progress, checkpoint)
            progress.stage("Fitting the winner")
            run = Run(plan, found, encoder, labelled, labelled.splitting.ties_rows_together)
            self._finish(run, encoder, sample, splitting, target)
        self.best_score_ = found.score
        self.history_ = [record.as_row() for record in found.history]
        self.best_by_size_ = [
            SizedKernel(r.kernel.size, r.kernel, r.C, r.score) for r in best_of_each_size(found.history)
        ]
        self.n_features_in_ = self.model_.schema.width
        self.__dict__.pop("feature_names_in_", None)
        if self.model_.schema.named:
            self.feature_names_in_ = np.array(self.model_.schema.names, dtype=object)
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fits the blend that `fit` found on other rows with the same columns and classes, without a search."""
        check_is_fitted(self)
        table = self.model_.schema.table(X)
        labelled = Labelled.read(table, y, sample_weight, groups, None, None, is_classifier(self))
        warned = audit(labelled, is_classifier(self), self.keep_outliers, has_time_order=True).warned
        return self.refit_audited(replace(labelled, warned=warned))

    def refit_audited(self, labelled: Labelled) -> Self:
        """As `refit`, on rows whose faults the caller has warned of. It is not public."""
        plan = replace(self.run_.plan, deadline=self.time_limit and time.monotonic() + self.time_limit)
        head = self.model_.head
        if isinstance(head, ClassHead) and set(labelled.targets(head)) != set(range(len(head.classes))):
            raise InputError(f"refit needs rows of each class that fit saw, and no others: {listed(head.classes)}.")
        labelled = self._screened(self._affordable(labelled))
        with shown(self.verbose) as progress, serial_blas():
            progress.stage("Refitting on all rows")
            encoder, sample, splitting = labelled.encoded(head, plan.strategy.rules)
            found = replace(self.run_.found, head=head, interrupted=False)
            run = replace(self.run_, plan=plan, training=labelled, found=found)
            # A split that knew nothing of the search's groups or times would calibrate on rows that it had seen.
            can_split = labelled.splitting.ties_rows_together or not run.had_tied_rows
            self._finish(run, encoder, sample, splitting if can_split else None, self.model_.origin.target)
        return self

    def _finish(
        self, run: Run, encoder: Encoder, sample: Sample, splitting: Splitting | None, target: str | None
    ) -> None:
        found, plan, started = run.found, run.plan, time.monotonic()
        assert run.training
        try:
            fitted = fit_found(found, sample, splitting, plan)
        except KeyboardInterrupt:
            found = replace(found, interrupted=True)
            fitted = fit_found(found, sample, splitting, plan)
        if found.interrupted:
            warn("Interrupted: the model is the best so far, fitted on no more rows than the search saw.")
        settings = stated_settings(self, plan)
        origin = Origin(
            kernel=found.best.kernel,
            C=found.best.C,
            method=settings["method"],
            scoring=plan.scoring.name,
            search_score=finite_or_none(found.score),
            rows=len(run.training.y),
            evaluations=len(found.history),
            seed=plan.seed,
            version=__version__,
            target=target,
            settings=settings,
        )
        table = run.training.table
        ranges = None
        if not encoder.sparse:
            ranges = Ranges.of(
                table, encoder, trending_columns(table, run.training.ranked_targets(is_classifier(self)))
            )
        self.model_ = Model(table.schema, encoder, fitted.expansion, fitted.head, origin, ranges)
        self.run_ = replace(run, final_seconds=time.monotonic() - started, fitted_rows=fitted.rows)
        self.interrupted_ = found.interrupted
        self.kernel_, self.C_, self.ensemble_ = self.model_.kernel_, self.model_.C_, self.model_.ensemble_
        self.__dict__.pop("feature_importances_", None)

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each original column's share of the model's response. It is worked out when first asked for."""
        check_is_fitted(self)
        return column_importances(self.model_, thread_count(self.n_jobs))

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.values(X, self.n_jobs, finish=self.model_.head.predictions)

    def _beside_truth(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The predictions, targets and weights of the rows that have a target."""
        predicted = self.predict(X)
        truth = labels_of(y)
        if len(truth) != len(predicted):
            raise InputError(f"X and y have inconsistent numbers of samples: {len(predicted):,} and {len(truth):,}.")
        known = ~is_missing(truth)
        if not known.any():
            raise InputError("No row has a target to score.")
        return predicted[known], truth[known], row_weights(sample_weight, len(truth))[known]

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

    def generations(self) -> list[dict[str, Any]]:
        """For each generation: its best and mean fitness, and how many candidates use each base kernel and operator."""
        from kernevo.report.generations import by_generation

        check_is_fitted(self)
        return [generation.as_dict() for generation in by_generation(self.run_.found.history)]

    def generation_table(self, X_test: Any, y_test: Any) -> "GenerationTable":
        """The second paper's table of learning, validation and test scores. It fits every candidate once more."""
        from kernevo.estimators.evidence import generation_table

        check_is_fitted(self)
        return generation_table(self, X_test, y_test)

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
        return BaseEstimator.__sklearn_clone__(twin)


class EvolvedSVC(ClassifierMixin, Evolved):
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
        keep_outliers: bool = False,
    ) -> None:
        super().__init__(
            method,
            scoring=scoring,
            kernel=kernel,
            C=C,
            seed_kernels=seed_kernels,
            max_evaluations=max_evaluations,
            time_limit=time_limit,
            cv=cv,
            ensemble_size=ensemble_size,
            column_types=column_types,
            n_jobs=n_jobs,
            memory_limit=memory_limit,
            random_state=random_state,
            checkpoint=checkpoint,
            client=client,
            verbose=verbose,
            keep_outliers=keep_outliers,
        )
        self.class_weight, self.pos_label = class_weight, pos_label

    def _blank_head(self, labelled: Labelled, strategy: Strategy) -> tuple[ClassHead | ValueHead, np.ndarray]:
        head = labelled.class_head(self.pos_label, strategy.rules.native)
        pairs = math.comb(len(head.classes), 2)
        if head.pairwise and pairs * min(len(labelled), _ROWS_OF_PAIRS) > _MOST_PAIR_VALUES:
            warn(f"One SVM for each of {pairs:,} pairs of classes would be too large, so each class faces the rest.")
            head = replace(head, pairwise=False)
        weights = class_weights(self.class_weight, head.classes, labelled.targets(head), labelled.weight)
        return head.tilted(weights), weights

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes_

    @property
    def threshold_(self) -> float | None:
        """With two classes, the probability of the positive class above which it is predicted."""
        return self.model_.threshold_

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.values(X, self.n_jobs, finish=self.model_.class_head.probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. Labels are read as `fit` reads them."""
        predicted, truth, weight = self._beside_truth(X, y, sample_weight)
        return float(
            np.average(class_codes(predicted, self.classes_) == class_codes(truth, self.classes_), weights=weight)
        )

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.values(X, self.n_jobs, finish=self.model_.class_head.decisions)


class EvolvedSVR(RegressorMixin, Evolved):
    """A regressor that finds its own kernel. It takes raw tables: text, missing values, any scale.

    docs/python.md describes the parameters and the fitted attributes.
    """

    def _blank_head(self, labelled: Labelled, strategy: Strategy) -> tuple[ClassHead | ValueHead, np.ndarray]:
        return labelled.value_head(), np.empty(0)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a target. Targets are read as `fit` reads them."""
        predicted, truth, weight = self._beside_truth(X, y, sample_weight)
        return float(r2_score(truth.astype(float), predicted, sample_weight=weight))
