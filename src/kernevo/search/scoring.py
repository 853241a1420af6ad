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
from kernevo.svm.problems import Sample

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
        return (
            self.metric
            if isinstance(self.metric, str)
            else getattr(self.metric, "__name__", None) or repr(self.metric).split(" at 0x")[0]
        )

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
            return self._ask(_Values(blank, values), held, blank.predictions(held.y[:, None]))
        if self.metric == "neg_log_loss" and head is None:
            return -fit_softmax(self._scores(values), held.y, held.weight)[2]
        if self.metric in _BY_CONFUSION and self.native:
            return float(self._merit(confusion(held.y, self._scores(values).argmax(axis=1), held.weight, held.classes)))
        head = head or self.head(values, held)
        assert isinstance(head, ClassHead)
        if self.metric in _BY_CONFUSION:
            return float(self._merit(confusion(held.y, head.codes(values), held.weight, held.classes)))
        return self._ask(_Classes(head, values), held, blank.classes[held.y])

    def _scores(self, values: np.ndarray) -> np.ndarray:
        assert isinstance(self.blank, ClassHead)
        return class_scores(values, len(self.blank.classes), self.blank.pairwise)

    def _merit(self, matrices: np.ndarray) -> np.ndarray:
        assert isinstance(self.blank, ClassHead)
        return confusion_merit(self.name, matrices, self.blank.positive)

    @cached_property
    def _scorer(self) -> Callable[..., float]:
        if not isinstance(self.metric, str):
            parameters = inspect.signature(self.metric).parameters.values()
            required = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
            return metrics.make_scorer(self.metric) if len(required) == 2 else self.metric
        if isinstance(self.blank, ClassHead):
            positive, is_binary = self.blank.classes[self.blank.positive], len(self.blank.classes) == 2
            if self.metric in _OF_POSITIVE:
                options = {"pos_label": positive} if is_binary else {"average": "macro"}
                return metrics.make_scorer(_OF_POSITIVE[self.metric], zero_division=0, **options)
            if is_binary and self.metric in ("average_precision", "neg_brier_score"):
                function = metrics.brier_score_loss if "brier" in self.metric else metrics.average_precision_score
                options = {"greater_is_better": "brier" not in self.metric, "pos_label": positive}
                return metrics.make_scorer(function, response_method="predict_proba", **options)
            if self.metric == "roc_auc" and not is_binary:
                return metrics.get_scorer("roc_auc_ovr")
        return metrics.get_scorer(self.metric)

    def _ask(self, model: "_Values | _Classes", held: Sample, truth: np.ndarray) -> float:
        is_weighted = bool(np.ptp(held.weight)) and self._takes_weights
        try:
            return float(
                self._scorer(model, held.rows, truth, **({"sample_weight": held.weight} if is_weighted else {}))
            )
        except ValueError as problem:
            if not isinstance(self.metric, str):
                raise
            raise InputError(f"The metric {self.metric} cannot score these rows: {problem}") from None

    @cached_property
    def _takes_weights(self) -> bool:
        function = getattr(self._scorer, "_score_func", self._scorer)
        return "sample_weight" in inspect.signature(function).parameters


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
