"""The fitness of held-out decision values, and the calibration that goes with it."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from kernevo.errors import InputError, quoted
from kernevo.model.heads import ClassHead, ValueHead, class_scores
from kernevo.svm.calibration import confusion, confusion_merit, fit_softmax, tuned_offsets
from kernevo.svm.problems import Formulation, Sample

THRESHOLDED = ("g_mean", "f1", "balanced_accuracy")
_BY_CONFUSION = ("accuracy", *THRESHOLDED)
_ALIASES = {
    "log_loss": "neg_log_loss",
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "auc": "roc_auc",
    "gmean": "g_mean",
}
_OF_POSITIVE = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "jaccard": metrics.jaccard_score,
}
_OF_RANKINGS = ("roc_auc_score", "average_precision_score")
_MOST_REPEATED_ROWS = 30_000
_MOST_REPEATED_CELLS = 2**22
_REPEATS_OF_LIGHTEST = 4  # so that weights which are no whole numbers are rounded finely

UNSCORABLE = "the metric cannot score its predictions"


class UnscorableError(InputError):
    """A scorer refused some predictions, as a logarithmic error refuses negative ones."""


def name_of_callable(scorer: Callable[..., float]) -> str:
    return getattr(scorer, "__name__", None) or repr(scorer).split(" at 0x")[0]


def known_metric(scorer: Callable[..., float]) -> str | None:
    """The scorer's name for a function of scikit-learn's that is a loss, or that needs scores and not labels."""
    name = getattr(scorer, "__name__", "")
    is_loss = name.endswith(("_loss", "_error", "_deviance"))
    if getattr(metrics, name, None) is not scorer or not (is_loss or name in _OF_RANKINGS):
        return None
    spellings = (name.removesuffix("_score"), f"neg_{name}", f"neg_{name.removesuffix('_loss')}")
    known = next((spelling for spelling in spellings if spelling in metrics.get_scorer_names()), None)
    if known is None:
        raise InputError(
            f"{name} is a loss, and a greater score must be better. Give make_scorer({name}, greater_is_better=False)."
        )
    return known


def metric_name(scoring: str, is_classes: bool) -> str:
    name = _ALIASES.get(scoring.lower().replace("-", "_"), scoring.lower().replace("-", "_"))
    if name != "g_mean" and name not in metrics.get_scorer_names():
        raise InputError(
            f"Unknown metric {quoted(scoring)}. Use accuracy, g_mean, f1, balanced_accuracy, roc_auc, neg_log_loss, "
            "rmse, mae, r2, or another of scikit-learn's scorer names."
        )
    is_of_values = name.endswith(("_error", "_deviance")) or name in (
        "r2",
        "explained_variance",
        "d2_absolute_error_score",
    )
    if is_of_values == is_classes:
        raise InputError(f"The metric {quoted(scoring)} is for {'regression' if is_classes else 'classification'}.")
    return name


@dataclass(frozen=True, eq=False)
class Scoring:
    """`blank` is the head before calibration. With `native`, fitness is that of the SVM's own votes."""

    metric: str | Callable[..., float]
    blank: ClassHead | ValueHead
    native: bool = False
    resampled: bool = False

    @property
    def name(self) -> str:
        return self.metric if isinstance(self.metric, str) else name_of_callable(self.metric)

    @property
    def worst(self) -> float:
        return 0.0 if self.metric in (*_BY_CONFUSION, "roc_auc") else -math.inf

    def head(self, values: np.ndarray, held: Sample) -> ClassHead | ValueHead:
        """Calibrated at the true class rate, with a tuned threshold where the metric calls for one."""
        blank = self.blank
        if isinstance(blank, ValueHead):
            return blank
        # With no biases the largest probability is the SVM's own answer, which already reflects class weights.
        is_plain = self.native and not self.resampled and not blank.offsets.any() and self.metric not in THRESHOLDED
        slope, biases, _ = fit_softmax(self._scores(values), held.y, held.weight, biased=not is_plain)
        head = replace(blank, slope=slope, biases=biases)
        if self.metric in THRESHOLDED:
            return replace(head, offsets=tuned_offsets(head.logits(values), held.y, held.weight, self._merit))
        return head

    def score(self, values: np.ndarray, held: Sample, head: ClassHead | ValueHead | None = None) -> float:
        """Pooled over all held-out rows. Greater is better. Without a `head`, one is calibrated on these values."""
        blank = self.blank
        if isinstance(blank, ValueHead):
            if self.metric == "neg_mean_squared_error":
                return -float(np.average(np.square(values[:, 0] - held.y), weights=held.weight)) * blank.scale**2
            return self._ask(blank, values, held)
        if self.metric == "neg_log_loss" and head is None:
            return -fit_softmax(self._scores(values), held.y, held.weight)[2]
        if self.metric in _BY_CONFUSION and self.native:
            return float(self._merit(confusion(held.y, self._scores(values).argmax(axis=1), held.weight, held.classes)))
        head = head or self.head(values, held)
        assert isinstance(head, ClassHead)
        if self.metric in _BY_CONFUSION:
            return float(self._merit(confusion(held.y, head.codes(values), held.weight, held.classes)))
        return self._ask(head, values, held)

    def _scores(self, values: np.ndarray) -> np.ndarray:
        assert isinstance(self.blank, ClassHead)
        return class_scores(values, len(self.blank.classes), self.blank.pairwise)

    def _merit(self, matrices: np.ndarray) -> np.ndarray:
        assert isinstance(self.blank, ClassHead)
        return confusion_merit(self.name, matrices, self.blank.positive)

    @cached_property
    def _scorer(self) -> Callable[..., float]:
        if not isinstance(self.metric, str):
            return self.metric if _takes_an_estimator(self.metric) else metrics.make_scorer(self.metric)
        if isinstance(self.blank, ClassHead):
            positive, is_binary = self.blank.classes[self.blank.positive], len(self.blank.classes) == 2
            if self.metric in _OF_POSITIVE:
                options = {"pos_label": positive} if is_binary else {"pos_label": None, "average": "macro"}
                return metrics.make_scorer(_OF_POSITIVE[self.metric], zero_division=0, **options)
            if is_binary and self.metric in ("average_precision", "neg_brier_score"):
                function = metrics.brier_score_loss if "brier" in self.metric else metrics.average_precision_score
                options = {"greater_is_better": "brier" not in self.metric, "pos_label": positive}
                return metrics.make_scorer(function, response_method="predict_proba", **options)
            if self.metric == "roc_auc" and not is_binary:
                return metrics.get_scorer("roc_auc_ovr")
        return metrics.get_scorer(self.metric)

    def _ask(self, head: ClassHead | ValueHead, values: np.ndarray, held: Sample) -> float:
        """The scorer's answer. One that takes no weights is shown each row as often as its weight says."""
        options = {}
        if np.ptp(held.weight) and self._takes_weights:
            options["sample_weight"] = held.weight
        elif np.ptp(held.weight):
            rows = _repeated_by_weight(held)
            values = values[rows]
            held = held[rows]
        model = _Classes(head, values) if isinstance(head, ClassHead) else _Values(head, values)
        truth = head.classes[held.y] if isinstance(head, ClassHead) else head.predictions(held.y[:, None])
        scorer = self._scorer
        try:
            return float(scorer(model, held.rows, truth, **options))
        except (ValueError, ArithmeticError) as problem:
            raise UnscorableError(f"{UNSCORABLE} ({self.name}: {problem})") from problem

    def probe(self, held: Sample) -> float | None:
        """What a user's scorer gives some fixed, middling values. It tells one callable from another of the same name.

        None for a metric with a name, and for a scorer whose answer is no number or is left to chance.
        """
        if isinstance(self.metric, str):
            return None
        rng = np.random.default_rng(0)
        if isinstance(self.blank, ClassHead):
            signs = Formulation(np.ones(held.classes), self.blank.pairwise).signs.T[held.y]
            values = signs + rng.normal(0, 1.5, signs.shape)
        else:
            values = (0.7 * held.y + 0.3 * rng.permutation(held.y))[:, None]
        try:
            first, second = (self._ask(self.blank, values, held) for _ in range(2))
        except UnscorableError:
            return None
        return first if first == second and math.isfinite(first) else None

    @cached_property
    def _takes_weights(self) -> bool:
        function = getattr(self._scorer, "_score_func", self._scorer)
        return "sample_weight" in inspect.signature(function).parameters


def _takes_an_estimator(scorer: Callable[..., float]) -> bool:
    """Whether a callable is `(estimator, X, y)`, and not `(y_true, y_pred)`."""
    parameters = inspect.signature(scorer).parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    if len(positional) > 2:
        return positional[2].default is positional[2].empty or positional[2].name in ("y", "y_true")
    if len(positional) == 2:
        return False
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters):
        return True
    raise InputError("A scoring callable takes (estimator, X, y), or (y_true, y_pred).")


def _repeated_by_weight(held: Sample) -> np.ndarray:
    """Row numbers, each as often as its weight is large. Rounding is carried from row to row within a class."""
    cells_a_row = max(1, held.rows.size // len(held))
    most = max(2 * len(held), min(_MOST_REPEATED_ROWS, _MOST_REPEATED_CELLS // cells_a_row))
    unit = held.weight.min()
    if (held.weight % unit).any():
        unit /= _REPEATS_OF_LIGHTEST
    order = np.argsort(held.strata, kind="stable")
    totals = np.round(np.cumsum(held.weight[order]) / max(unit, held.weight.sum() / most))
    counts = np.empty(len(held), int)
    counts[order] = np.diff(totals, prepend=0)
    return np.repeat(np.arange(len(held)), counts)


class _Values(RegressorMixin, BaseEstimator):
    """What a scorer takes for a fitted model. It answers with the held-out values, whatever rows it is shown."""

    def __init__(self, head: ValueHead, values: np.ndarray) -> None:
        self.head, self.values = head, values

    def predict(self, X: Any) -> np.ndarray:
        return self.head.predictions(self.values)


class _Classes(ClassifierMixin, BaseEstimator):
    def __init__(self, head: ClassHead, values: np.ndarray) -> None:
        self.head, self.values, self.classes_ = head, values, head.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.head.predictions(self.values)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.head.probabilities(self.values)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.head.decisions(self.values)
