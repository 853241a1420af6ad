"""What `EvolvedSVC` and `EvolvedSVR` share: reading the arguments, running a fit, and what a fitted one offers."""

import copy
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from kernevo.errors import InputError, listed, notify, warn
from kernevo.estimators.arguments import has_own_splits, key_labels, read_arguments, trainable
from kernevo.estimators.audit import audit, with_roles
from kernevo.estimators.loss_arguments import check_targets, for_refit, loss_settings, weighted_for
from kernevo.estimators.parameters import SearchParameters, as_strategy, seed_of
from kernevo.estimators.screening import screened
from kernevo.fitting import embed, pipeline
from kernevo.fitting.assemble import assemble
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.conformalize import conformalize, for_refit_on
from kernevo.fitting.loss import choose_loss, under_loss
from kernevo.fitting.pacing import rows_to_keep
from kernevo.fitting.prepare import prepare
from kernevo.fitting.series import Scaled
from kernevo.fitting.summarise import with_summaries, with_terms
from kernevo.kernels import Kernel
from kernevo.kernels.string_inputs import embedded_columns
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.model.losses import Loss
from kernevo.native.buffers import keeping_blocks
from kernevo.output.file_kinds import REPORT
from kernevo.output.files import PathLike, check_writable
from kernevo.runtime.machine import memory_bytes, serial_blas, thread_count
from kernevo.search.candidates import best_of_each_size
from kernevo.search.checkpoint import Checkpoint
from kernevo.search.connection import Connection, client_address, connected
from kernevo.search.executors import Cluster, Threads
from kernevo.search.progress import Progress, shown
from kernevo.search.warm_up import compile_search
from kernevo.serving.facade import ModelMethods
from kernevo.svm.data import TrainingData
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.frames import collected
from kernevo.tables.columns.given_labels import labels_of
from kernevo.tables.columns.new_rows import new_table
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.blocks import text_encoder_of
from kernevo.tables.encoding.encoder import Encoder, is_wide
from kernevo.tables.labelled import Dataset

if TYPE_CHECKING:
    from kernevo.report.generations import GenerationTable
    from kernevo.report.page import Report

_SECONDS_TO_LOAD_THE_ENGINE = 2.0  # longer than this is compiling, which does not count against a time limit
_TRUSTED = 0.9
_ROWS_TO_SEARCH_AGAIN = 2  # a refit on this many times the rows repeats a search that found nothing
#: The tuned RBF beside which a report shows the model takes these parameters from it.
_SHARED_WITH_BASELINE = (
    "scoring",
    "class_weight",
    "pos_label",
    "n_jobs",
    "memory_limit",
    "time_limit",
    "keep_outliers",
)


class SizedKernel(NamedTuple):
    size: int
    kernel: Kernel
    C: float
    score: float


@dataclass(frozen=True, eq=False)
class _Rows:
    """What later calls need to know of a fit's rows. A pickle leaves out the rows themselves.

    `were_tied_together` is whether the search's splits kept groups together, or were the user's own.
    """

    training: Dataset | None
    search_encoder: Encoder
    were_tied_together: bool

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"training": None}


class Evolved(ModelMethods, SearchParameters):
    """An estimator that searches for its kernel. Once fitted, `model_` predicts and `run_` tells of the search."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Searches for a kernel, and fits the winners on all rows. Ctrl-C ends the search and keeps the best so far.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            It may hold text, dates and missing values, on any scale.
        y : array of shape (n_rows,)
            Rows with no target are left out.
        sample_weight : array of shape (n_rows,), optional
        groups : array of shape (n_rows,), optional
            Rows of one group are never split between training and validation.

        Returns
        -------
        self
        """
        started = time.monotonic()
        self._check_parameters()
        X = collected(X)
        time_column = None if self.time_column is False else self.time_column
        exposure = getattr(self, "exposure_column", None)
        key = key_labels(getattr(self, "series_column", None))
        hints = Hints(self.column_types or {}, time=time_column, exposure=exposure, series=key)
        dataset = read_arguments(X, y, sample_weight, groups, hints, self._task)
        if not has_own_splits(self.cv):
            dataset = trainable(dataset)
        dataset = with_roles(dataset, self.get_params(deep=False), may_be_in_time=self.time_column is None)
        shown_to_splitter = None if isinstance(X, Table | Mapping) else X
        dataset = trainable(dataset, self.cv, as_strategy(self.method).rules.folds, shown_to_splitter)
        started += embed.seconds_to_load(self._usable_encoder, dataset.table.schema)
        given = self._learnable(self._affordable(dataset))
        return self._fit(given, audit(given, self.keep_outliers), started)

    def fit_audited(self, dataset: Dataset) -> Self:
        """As `fit`, on trainable rows of a table whose faults the caller has warned of. It is not public."""
        started = time.monotonic()
        self._check_parameters()
        started += embed.seconds_to_load(self._usable_encoder, dataset.table.schema)
        given = self._learnable(self._affordable(dataset))
        return self._fit(given, self._screened(given), started)

    def _fit(self, given: Dataset, dataset: Dataset, started: float) -> Self:
        """Runs the search and fits the model. `dataset` is the `given` rows after screening for outliers."""
        scaled = Scaled.of(dataset, self._is_blockwise(dataset))
        learned = weighted_for(self._loss_request.loss, scaled.rows)
        head, class_weight = self._head_for(learned)
        check_targets(self._loss_request.loss, given, dataset)
        with shown(self.verbose) as progress, serial_blas(), keeping_blocks(memory_bytes(self.memory_limit)):
            encoder, data = prepare(learned, head, as_strategy(self.method).rules, scaled.is_open)
            configuration = self._configuration(head, class_weight, data.features, dataset)
            with connected(self.client) as connection:
                context = self._context(seed_of(self.random_state), data, started, progress, connection)
                data, configuration = self._under_its_loss(learned, data, configuration, context)
                data = embed.for_search(data, self.text_encoder, configuration, context)
                encoder = replace(encoder, text_encoder=text_encoder_of(data.features.blocks))
                if checkpoint := self._checkpoint(given, configuration, context.seed):
                    context = replace(context, seed=checkpoint.seed, checkpoint=checkpoint)
                run, calibration_rows = pipeline.run(data, configuration, context)
            conformal = conformalize(run, calibration_rows, scaled.rows)
            settings = self._stated_settings(run.configuration, dataset.splitting)
            self._keep(run, assemble(run, scaled, given, encoder, settings, conformal), scaled.rows)
        self._rows = _Rows(dataset, encoder, dataset.splitting.ties_rows_together)
        self.best_score_ = run.winners.score
        self.history_ = [candidate.as_row() for candidate in run.history]
        self.best_by_size_ = [
            SizedKernel(best.kernel.size, best.kernel, best.C, best.score) for best in best_of_each_size(run.history)
        ]
        schema = self.model_.schema
        self.n_features_in_ = schema.width
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        return self

    def refit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fits the blend that `fit` found on other rows with the same columns and classes, without a search.

        The arguments are as for `fit`. If that found nothing and these rows are far more, it is `fit`.
        """
        check_is_fitted(self)
        table = self.model_.table(X)
        if self.run_.winners.trust < _TRUSTED and len(table) >= _ROWS_TO_SEARCH_AGAIN * self.model_.origin.rows:
            notify("The search found nothing beyond chance in its few rows, so it runs again on these.")
            return self.fit(X, y, sample_weight, groups)
        dataset = read_arguments(table, y, sample_weight, groups, Hints(), self._task)
        dataset = trainable(dataset.in_time(self.model_.origin.time_column, is_recognised=self.time_column is None))
        warned = audit(dataset, self.keep_outliers).warned
        return self.refit_audited(replace(dataset, warned=warned))

    def refit_audited(self, dataset: Dataset) -> Self:
        """As `refit`, on trainable rows whose faults the caller has warned of. It is not public."""
        started = time.monotonic()
        head = self.model_.head
        origin = self.model_.origin
        if head.n_classes and set(head.targets(dataset.y)) != set(range(head.n_classes)):
            classes = listed(self.model_.class_head.classes)
            raise InputError(f"refit needs rows of each class that fit saw, and no others: {classes}.")
        given = self._affordable(dataset.with_columns(self.model_.schema.columns))
        dataset = replace(self._screened(given), target=origin.target)
        check_targets(self._loss_request.loss, given, dataset)
        scaled = Scaled.of(dataset, is_blockwise=bool(self.model_.expansion.key))
        earlier = for_refit(self.run_, scaled.rows)
        restated = {**origin.settings, **loss_settings(earlier.head)}
        settings = {name: value for name, value in restated.items() if value is not None}
        conformal = for_refit_on(scaled.rows, self.model_.conformal)
        # A split that knew nothing of the search's groups or times would calibrate on rows that it had seen.
        may_split = dataset.splitting.ties_rows_together or not self._rows.were_tied_together
        with shown(self.verbose) as progress, serial_blas():
            progress.stage(f"Refitting on {len(dataset):,} rows")
            learned = weighted_for(self._loss_request.loss, scaled.rows)
            encoder, data = prepare(learned, earlier.head, earlier.configuration.rules, scaled.is_open)
            context = self._context(earlier.seed, data, started, progress, None)
            if text_encoder := self.model_.encoder.text_encoder:
                names = embedded_columns(self.model_.spaces)
                data = embed.embedded(data, names, text_encoder, replace(context, deadline=None))
                encoder = replace(encoder, text_encoder=text_encoder)
            run = pipeline.rerun(earlier, data, context, may_split)
            self._keep(run, assemble(run, scaled, given, encoder, settings, conformal), scaled.rows)
        if isinstance(head, ClassHead) and isinstance(earlier.head, ClassHead):
            has_users_threshold = head.threshold != earlier.head.threshold
            if has_users_threshold:
                self.model_ = self.model_.with_offsets(head.offsets)
        self._rows = replace(self._rows, training=dataset)
        return self

    @property
    def _task(self) -> str:
        return "classification" if is_classifier(self) else "regression"

    def _affordable(self, dataset: Dataset) -> Dataset:
        """All the rows, or a sample if preparing them alone would overrun the time limit.

        A fit with a checkpoint keeps all rows, because it may resume with more time.
        """
        if self.time_limit is None or self.checkpoint is not None:
            return dataset
        table = dataset.table
        columns = len(table.schema.used) or table.schema.width
        most = rows_to_keep(self.time_limit, table.data.nnz / len(table) if is_wide(table) else columns)
        if most >= len(dataset):
            return dataset
        warn(f"The time limit (--time) leaves time to prepare only {most:,} of the {len(dataset):,} rows.")
        is_a_forecast = dataset.time_column is not None and not dataset.is_classification
        return dataset.latest(most) if is_a_forecast else dataset.sampled(most)

    def _screened(self, dataset: Dataset) -> Dataset:
        return dataset if self.keep_outliers else screened(dataset)

    def _under_its_loss(
        self, dataset: Dataset, data: TrainingData, configuration: Configuration, context: Context
    ) -> tuple[TrainingData, Configuration]:
        if dataset.is_classification:
            return data, configuration
        if self.checkpoint is not None:  # a search that resumes with more time must make the same choice
            context = replace(context, deadline=None)
        loss = choose_loss(self._loss_request, dataset, data, self.time_limit, context)
        return under_loss(loss, dataset, data, configuration)

    def loss_for(self, dataset: Dataset) -> Loss:
        """The loss that a fit would choose for these trainable rows of a numeric target. It is not public."""
        dataset = self._screened(self._learnable(self._affordable(dataset)))
        if self._is_blockwise(dataset):
            return self._loss_request.loss
        head, _ = self._head_for(dataset)
        with shown(0) as progress, serial_blas():
            _, data = prepare(dataset, head, as_strategy(self.method).rules)
            context = self._context(0, data, time.monotonic(), progress, None)
            return choose_loss(self._loss_request, dataset, data, self.time_limit, context)

    def _checkpoint(self, given: Dataset, configuration: Configuration, seed: int) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        settings: dict[str, Any] = {"data": given.digest(), **self._evaluation_settings(configuration, given.splitting)}
        if configuration.names_columns:  # under other names, the same cells would give a formula other scores
            settings["column names"] = given.table.schema.names
        if strings := [f"{each.name}: {each.type}" for each in given.table.schema.used if each.holds_strings]:
            settings["columns of strings"] = strings
            settings["text encoders (--text-encoder)"] = str(self._usable_encoder)
        if given.table.schema.exposure:
            settings["exposure"] = given.table.schema.exposure
        if given.table.schema.series:
            settings["series"] = list(given.table.schema.series)
        is_seed_given = self.random_state is not None
        return Checkpoint(self.checkpoint, settings, seed, is_seed_given)

    def _context(
        self, seed: int, data: TrainingData, started: float, progress: Progress, connection: Connection | None
    ) -> Context:
        threads = thread_count(self.n_jobs)
        memory = memory_bytes(self.memory_limit)
        has_strings = data.features.strings is not None
        is_timed_regression = self.time_limit is not None and not data.n_classes  # other fits compile on demand
        compiling = compile_search(has_strings, as_strategy(self.method).finds_structure, is_timed_regression)
        if compiling > _SECONDS_TO_LOAD_THE_ENGINE:
            started += compiling
        deadline = None if self.time_limit is None else started + self.time_limit
        executor = Threads(threads) if connection is None else Cluster(connection, threads)
        return Context(seed, deadline, threads, memory, executor, progress)

    def _keep(self, run: pipeline.Run, model: Model, dataset: Dataset) -> None:
        """Summarises the model on its training rows, and sets the attributes that `fit` and `refit` both change."""
        self.model_ = with_terms(with_summaries(model, dataset, self.keep_outliers), dataset, thread_count(self.n_jobs))
        self.run_ = run
        self.interrupted_ = run.interrupted

    @property
    def _fitted_model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def report(self, path: PathLike | None = None, X_test: Any = None, y_test: Any = None) -> "Report":
        """Makes one self-contained HTML page, which a notebook shows inline.

        Parameters
        ----------
        path : str or path, optional
            Where to write it.
        X_test, y_test : optional
            Unseen rows and their targets. The page then opens with the scores on them, beside some baselines.

        Returns
        -------
        Report
            It has the page as `html`, and `save(path)`.
        """
        check_is_fitted(self)
        if (X_test is None) != (y_test is None):
            raise InputError("Give both X_test and y_test, or neither.")
        return self.write_report(path, None if X_test is None else self._test_dataset(X_test, y_test))

    def write_report(
        self,
        path: PathLike | None,
        test: Dataset | None,
        generations: "GenerationTable | None" = None,
        notes: tuple[str, ...] = (),
    ) -> "Report":
        """As `report`, with what the command line adds. It is not public."""
        from kernevo.estimators.reporting import report_on
        from kernevo.report.page import PageSources

        if path is not None:
            check_writable(path, REPORT)
        sources = PageSources(
            self.model_, self.run_.history, self._rows.training, test, generations, notes, self.n_jobs
        )
        report = report_on(sources, self.run_.configuration.scoring, self._tuned_rbf)
        if path is not None:
            report.save(path)
        return report

    def _tuned_rbf(self, training: Dataset) -> Model:
        settings = {name: getattr(self, name) for name in _SHARED_WITH_BASELINE if hasattr(self, name)}
        tuned = type(self)("grid", random_state=self.run_.seed, **settings)
        tuned.fit_audited(replace(training, splitting=training.splitting.without_count()))
        if tuned.interrupted_:
            raise KeyboardInterrupt
        return tuned.model_

    def generations(self) -> list[dict[str, Any]]:
        """For each generation: its best and mean fitness, and how many candidates use each base kernel and operator."""
        from kernevo.report.generations import by_generation

        check_is_fitted(self)
        return [asdict(generation) for generation in by_generation(self.run_.history)]

    def generation_table(self, X_test: Any, y_test: Any) -> "GenerationTable":
        """The second paper's table of training, validation and test scores. It fits every candidate once more.

        Parameters
        ----------
        X_test, y_test
            Unseen rows and their targets.

        Returns
        -------
        GenerationTable
            It has `rows`, and `analysis("test")` for the analysis of variance.
        """
        from kernevo.estimators.generation_table import generation_table

        check_is_fitted(self)
        if self.model_.expansion.key:
            raise InputError("A search on many series has one kernel in each generation, and so no generation table.")
        test = self._test_dataset(X_test, y_test)
        return generation_table(self.run_, self._rows.search_encoder, test, thread_count(self.n_jobs))

    def _test_dataset(self, X: Any, y: Any) -> Dataset:
        table = new_table(X, self.model_.schema)
        labels = labels_of(y)
        if len(table) != len(labels):
            raise InputError(f"There are {len(table):,} test rows but {len(labels):,} true values.")
        return Dataset.of(table, labels, self._task)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": client_address(self.client)}

    def __sklearn_clone__(self) -> Self:
        copied = copy.copy(self)  # goes through `__getstate__`, which leaves only the client's address
        return BaseEstimator.__sklearn_clone__(copied)
