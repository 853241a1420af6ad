"""The parameters of `EvolvedSVC` and `EvolvedSVR`: checked, and turned into a fit's configuration."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state

from kernevo.data.features import Features
from kernevo.data.splits import Splitting
from kernevo.errors import InputError, listed, notify, quoted, warn
from kernevo.estimators.arguments import seed_formulas
from kernevo.estimators.checks import check_positive
from kernevo.estimators.heads import uncalibrated_head
from kernevo.estimators.loss_arguments import loss_request, loss_settings
from kernevo.fitting.configuration import Configuration
from kernevo.fitting.loss import LossRequest
from kernevo.fitting.series import without_static_columns
from kernevo.kernels import Input, Kernel, as_kernel
from kernevo.kernels.parser import kernel_on
from kernevo.kernels.products import products_of
from kernevo.kernels.series_atoms import is_own
from kernevo.kernels.string_inputs import embedded_columns
from kernevo.model.heads import ClassHead, Head
from kernevo.model.losses import SQUARED_ERROR, Deviance
from kernevo.output.files import PathLike
from kernevo.search.methods.auto import Auto
from kernevo.search.methods.base import METHODS
from kernevo.search.methods.given import Given
from kernevo.search.metric_names import Measure, known_metric, metric_name, name_of
from kernevo.search.scoring import Scoring
from kernevo.strategies import Strategy
from kernevo.strings.encoders import EncoderChoice, is_none
from kernevo.tables.checks.inputs import with_inputs_chosen
from kernevo.tables.labelled import Dataset

#: A search may resume with more or fewer of these.
_LENGTH_SETTINGS = ("generations", "patience")
_MOSTLY_NEW = 0.5


class SearchParameters(BaseEstimator):
    """The parameters that both estimators have. The classifier adds two of its own, and the regressor five."""

    def __init__(
        self,
        method: str | Strategy = "auto",
        *,
        scoring: Any = None,
        kernel: Kernel | str | None = None,
        tune_kernel: bool = False,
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
        time_column: str | int | Literal[False] | None = None,
        text_encoder: EncoderChoice = None,
    ) -> None:
        self.method = method
        self.scoring = scoring
        self.kernel = kernel
        self.tune_kernel = tune_kernel
        self.C = C
        self.seed_kernels = seed_kernels
        self.max_evaluations = max_evaluations
        self.time_limit = time_limit
        self.cv = cv
        self.ensemble_size = ensemble_size
        self.column_types = column_types
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.checkpoint = checkpoint
        self.client = client
        self.verbose = verbose
        self.keep_outliers = keep_outliers
        self.time_column = time_column
        self.text_encoder = text_encoder

    def _check_parameters(self) -> None:
        """Refuses what is wrong whatever the data."""
        check_positive("C", self.C, optional=True)
        check_positive("time_limit (--time)", self.time_limit, optional=True)
        check_positive("max_evaluations (--evaluations)", self.max_evaluations, whole=True, optional=True)
        check_positive("ensemble_size (--ensemble-size)", self.ensemble_size, whole=True, optional=True)
        if not isinstance(self.tune_kernel, bool | np.bool_):
            raise InputError(f"tune_kernel must be True or False, not {quoted(self.tune_kernel)}.")
        is_none(self.text_encoder)  # this raises if the value is invalid
        as_strategy(self.method)
        _ = self._loss_request
        if self.kernel is not None:
            _recipe(self.kernel)
        elif self.tune_kernel:
            raise InputError("tune_kernel (--tune) tunes the numbers of a formula. Give one with kernel (--kernel).")

    @property
    def _loss_request(self) -> LossRequest:
        if is_classifier(self):
            return LossRequest()
        return loss_request(self.get_params(deep=False), self._finds_structure)

    @property
    def _finds_structure(self) -> bool:
        return self.kernel is None and as_strategy(self.method).finds_structure

    @property
    def _given_spaces(self) -> list[Input]:
        """The inputs of `kernel`, or else of the seeds."""
        formulas = seed_formulas(self.seed_kernels) if self.kernel is None else [self.kernel]
        return [space for formula in formulas for space in as_kernel(formula).spaces]

    @property
    def _usable_encoder(self) -> EncoderChoice:
        """`text_encoder`, or False if no kernel of this fit could need one."""
        return self.text_encoder if embedded_columns(self._given_spaces) or self._finds_structure else False

    def _learnable(self, dataset: Dataset) -> Dataset:
        """The dataset with its inputs chosen.

        Columns that this search cannot use are dropped, unless the user gave their type.
        """
        if self._may_be_blockwise(dataset) and self.kernel is None:
            dataset = without_static_columns(dataset)
        dataset = with_inputs_chosen(dataset, self._usable_encoder, self._finds_structure)
        schema = dataset.table.schema
        unasked = [column for column in schema.used if column.holds_strings and not column.is_given]
        if unasked and len(unasked) < len(schema.used) and not self._finds_structure:
            reader = f"the method {as_strategy(self.method).name}" if self.kernel is None else "the formula"
            notify(f"Left out {listed(column.name for column in unasked)}: {reader} has no kernel for it.")
            dataset = dataset.with_columns(column.left_out("no kernel reads it") for column in unasked)
        counter = schema.time_counter
        names_columns = any(space.needs_names for space in self._given_spaces)
        if counter is None or names_columns or self._finds_structure:
            return dataset
        notify(
            f"Left out {quoted(counter.name)}: an identifier, which here only orders the splits. "
            "To learn from it, give its type (--number or column_types)."
        )
        return dataset.without_time_counter()

    def _may_be_blockwise(self, dataset: Dataset) -> bool:
        """Whether these are many series, and the search and the loss can take each as a block of its own."""
        key = dataset.table.schema.series
        if not key or dataset.time_column is None or isinstance(self._loss_request.loss, Deviance):
            return False
        codes = dataset.table.series_codes()
        if len(np.unique(codes[dataset.numeric_targets() != 0])) < 2:
            return False
        if dataset.splitting.given is not None and dataset.splitting.given.share_of_new(codes) > _MOSTLY_NEW:
            return False  # the sizes of new series would leak the validation targets
        if self.kernel is None:
            return isinstance(as_strategy(self.method), Auto)
        return any(is_own(term, key) for term in products_of(as_kernel(self.kernel)))

    def _is_blockwise(self, dataset: Dataset) -> bool:
        """As `_may_be_blockwise`, once the inputs are chosen. Strings rule it out, because islands cannot read them."""
        return self._may_be_blockwise(dataset) and not dataset.table.schema.strings

    def _head_for(self, dataset: Dataset) -> tuple[Head, np.ndarray]:
        """The head before calibration, and the classes' weights."""
        pairwise = as_strategy(self.method).rules.svm.multiclass == "ovo"
        pos_label = getattr(self, "pos_label", None)
        return uncalibrated_head(dataset, pos_label, getattr(self, "class_weight", None), pairwise)

    def _configuration(
        self, head: Head, class_weight: np.ndarray, features: Features, dataset: Dataset
    ) -> Configuration:
        """The fit's configuration.

        Formulas are checked against `features`, so that a bad one fails before the search.
        """
        strategy = as_strategy(self.method)
        C = None if self.C is None else float(self.C)
        seeds = seed_formulas(self.seed_kernels)
        if self.kernel is not None:
            strategy = Given(strategy, kernel_on(_recipe(self.kernel), features), C, bool(self.tune_kernel))
        if self.kernel is not None and seeds:
            warn("seed_kernels (--seed-kernel) has no effect beside kernel (--kernel), which is fitted with no search.")
        if self.kernel is None and not strategy.finds_structure:
            _check_without_strings(strategy, features)
        rules = strategy.rules
        usual_ensemble_size = 1 if self.tune_kernel else rules.ensemble_size
        return Configuration(
            strategy=strategy,
            scoring=Scoring.of(_metric(self.scoring, rules.metric, bool(head.n_classes)), head, rules.calibration),
            class_weight=class_weight,
            is_class_weight_given=getattr(self, "class_weight", None) is not None,
            ensemble_size=int(self.ensemble_size or usual_ensemble_size),
            max_evaluations=self.max_evaluations,
            time_limit=self.time_limit,
            C=C,
            seeds=tuple(kernel_on(_recipe(seed), features) for seed in seeds),
            time_column=dataset.time_name,
            is_metric_given=self.scoring is not None,
            may_be_a_law=self._loss_request.loss == SQUARED_ERROR and dataset.table.schema.exposure is None,
        )

    def _evaluation_settings(self, configuration: Configuration, splitting: Splitting) -> dict[str, Any]:
        """Everything that the candidates and their scores depend on, as plain values. The budget is left out."""
        method = as_strategy(self.method)
        head = configuration.scoring.uncalibrated
        class_weight = configuration.class_weight
        settings: dict[str, Any] = {"method": method.name}
        for option in fields(method):
            if option.name not in _LENGTH_SETTINGS:
                value = np.asarray(getattr(method, option.name)).tolist()
                settings[option.name] = value if isinstance(value, int | float | list) else str(value)
        return settings | {
            "metric": name_of(self.scoring) if callable(self.scoring) else configuration.scoring.name,
            "kernel": None if self.kernel is None else str(as_kernel(self.kernel)),
            "kernel tuned": bool(self.tune_kernel) or None,
            "C": configuration.C,
            "seed kernels": [str(seed) for seed in configuration.seeds] or None,
            "folds": splitting.count if splitting.given is None else "given",
            "class weights": class_weight.tolist() if (class_weight != 1).any() else None,
            "positive class": str(head.classes[head.positive]) if isinstance(head, ClassHead) else None,
            "class weights given": configuration.is_class_weight_given or None,
            "outliers kept": bool(self.keep_outliers) or None,
            "time column": configuration.time_column,
            **loss_settings(head),
        }

    def _stated_settings(self, configuration: Configuration, splitting: Splitting) -> dict[str, Any]:
        """What a model's file and report say of its search."""
        most = configuration.most_candidates(len(configuration.seeds))
        settings = self._evaluation_settings(configuration, splitting) | {
            "most candidates": most and int(most),
            "time limit": self.time_limit and float(self.time_limit),
            "ensemble size": configuration.ensemble_size,
        }
        return {name: value for name, value in settings.items() if value is not None}


def as_strategy(method: str | Strategy) -> Strategy:
    if isinstance(method, Strategy):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"Unknown method {quoted(method)}. Use one of {listed(METHODS, 20)}.")
    return METHODS[method]()


def _check_without_strings(strategy: Strategy, features: Features) -> None:
    if names := features.blocks.string_names:
        fault = f"The method {strategy.name} has no kernels for text, molecules or sequences"
        if not features.width:
            raise InputError(f"{fault}, and there is no column but {listed(names)}. Use the method auto.")
        notify(f"{fault}, so those that it proposes leave out {listed(names)}. The method auto would use them.")


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        check_positive("random_state (--seed)", random_state, whole=True, zero=True)
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def _metric(scoring: Any, usual_for_classes: str, is_classification: bool) -> Measure:
    if scoring is None:
        return usual_for_classes if is_classification else "neg_mean_squared_error"
    if callable(scoring):
        scoring = known_metric(scoring) or scoring
    if callable(scoring):
        return scoring
    return metric_name(str(scoring), is_classification)


def _recipe(formula: Kernel | str) -> Kernel | str:
    """A checked formula, without anything that it has learned. Text stays as typed, for messages to point into."""
    kernel = as_kernel(formula)
    if kernel.is_vector:
        raise InputError(f"{kernel} is a vector, not a kernel.")
    return formula if isinstance(formula, str) else kernel.unfitted()
