"""Scores on rows that played no part in fitting, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.errors import InputError, counted, listed, warn
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.svm.calibration import confusion, confusion_merit
from kernevo.tables.targets import class_codes, is_missing

CLASS_METRICS = ("accuracy", "g_mean", "f1", "balanced_accuracy", "roc_auc", "log_loss")
VALUE_METRICS = ("rmse", "mae", "r2")
LOSSES = ("log_loss", "rmse", "mae")
TITLES = {
    "accuracy": "accuracy",
    "g_mean": "G-mean",
    "f1": "F1",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
_OF_SCORER = {
    "neg_log_loss": "log_loss",
    "neg_mean_squared_error": "rmse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
}
RESAMPLES = 400


def metric_of(scorer: str) -> str | None:
    """The held-out score that a fitness stands for, if there is one."""
    return scorer if scorer in TITLES else _OF_SCORER.get(scorer)


def score_text(metric: str, value: float | None) -> str:
    if value is None or not np.isfinite(value):
        return "–"
    if metric == "accuracy":
        return f"{value:.2%}"
    if metric in ("rmse", "mae"):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return f"{value:.3f}"


@dataclass(frozen=True, eq=False)
class Outcome:
    """Truth beside prediction. For classes both are codes, and a class that training never saw is one past the last."""

    truth: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    probabilities: np.ndarray | None = None
    positive: int = 1

    @classmethod
    def of(cls, model: Model, X: Any, y: Any, weight: np.ndarray | None = None, n_jobs: int | None = None) -> "Outcome":
        table, y = model.schema.table(X), np.ravel(y)
        if len(table) != len(y):
            raise InputError(f"There are {len(table):,} test rows but {len(y):,} true values.")
        known = ~is_missing(y)
        if not known.any():
            raise InputError("No test row has a true value.")
        if not known.all():
            warn(f"Left out {counted(int((~known).sum()), 'test row')} with no target.")
        weight = np.ones(known.sum()) if weight is None else weight[known]
        if (weight < 0).any() or not weight.any():
            raise InputError("The test rows' weights must not be negative, nor all zero.")
        values, head = model.values(table[known], n_jobs), model.head
        if isinstance(head, ClassHead):
            return cls(
                true_codes(y[known], head.classes),
                head.codes(values),
                weight,
                head.probabilities(values),
                head.positive,
            )
        return cls(y[known].astype(float), head.predictions(values), weight)

    def of_constant(self, y: np.ndarray, weight: np.ndarray | None = None) -> "Outcome":
        """What always answering the majority class, or the mean, of these training targets gives on the same rows."""
        if self.probabilities is None:
            return replace(self, predicted=np.full(len(self.truth), np.average(y, weights=weight)))
        shares = np.bincount(y, weight, self.probabilities.shape[1])
        rates = np.broadcast_to(shares / shares.sum(), self.probabilities.shape)
        return replace(self, predicted=np.full(len(self.truth), shares.argmax()), probabilities=rates)

    @property
    def metrics(self) -> tuple[str, ...]:
        return VALUE_METRICS if self.probabilities is None else CLASS_METRICS

    @property
    def scores(self) -> dict[str, Any]:
        """As plain values, with None for a score that these rows do not define."""
        values = {metric: self.score(metric) for metric in self.metrics}
        return {"rows": len(self.truth)} | {
            name: value if np.isfinite(value) else None for name, value in values.items()
        }

    def score(self, metric: str, weight: np.ndarray | None = None) -> float:
        weight = self.weight if weight is None else weight
        if not weight.any():
            return np.nan
        if self.probabilities is None:
            errors = self.predicted - self.truth
            if metric == "mae":
                return float(np.average(np.abs(errors), weights=weight))
            squared = np.average(errors**2, weights=weight)
            variance = np.average((self.truth - np.average(self.truth, weights=weight)) ** 2, weights=weight)
            return float(np.sqrt(squared) if metric == "rmse" else 1 - squared / variance if variance else np.nan)
        classes = self.probabilities.shape[1]
        if metric == "log_loss":
            own = np.c_[self.probabilities, np.zeros(len(self.truth))][np.arange(len(self.truth)), self.truth]
            return float(-np.average(np.log(own.clip(min=1e-15)), weights=weight))
        if metric == "roc_auc":
            areas = [area for k in self._ranks if np.isfinite(area := self._area(k, weight))]
            return float(np.mean(areas)) if areas else np.nan
        matrix = confusion(self.truth, self.predicted, weight, classes + 1)
        if metric == "f1" and classes == 2:
            matrix = confusion((self.truth == self.positive) * 1, (self.predicted == self.positive) * 1, weight, 2)
            return float(confusion_merit("f1", matrix, 1))
        return float(confusion_merit(metric, matrix, self.positive))

    @cached_property
    def _ranks(self) -> dict[int, np.ndarray]:
        assert self.probabilities is not None
        classes = [self.positive] if self.probabilities.shape[1] == 2 else range(self.probabilities.shape[1])
        return {k: np.unique(self.probabilities[:, k], return_inverse=True)[1] for k in classes}

    def _area(self, k: int, weight: np.ndarray) -> float:
        """The chance that a row of class k outranks one of another, with ties counting half."""
        hits, others = (np.bincount(self._ranks[k], weight * side) for side in (self.truth == k, self.truth != k))
        pairs = hits.sum() * others.sum()
        return float(hits @ (np.cumsum(others) - others / 2) / pairs) if pairs else np.nan

    def resampled(self, metric: str) -> np.ndarray:
        """The score on bootstrap samples of the rows. Outcomes on the same rows get the same samples."""
        return np.array([self.score(metric, self.weight * counts) for counts in _resamples(len(self.truth))])

    def interval(self, metric: str) -> tuple[float, float]:
        """95%: for accuracy the first paper's ±1.96·√(a(1−a)/N), and otherwise by bootstrap."""
        if metric == "accuracy":
            accuracy, rows = self.score(metric), self.weight.sum() ** 2 / np.square(self.weight).sum()
            half = 1.96 * np.sqrt(accuracy * (1 - accuracy) / rows)
            return max(0.0, float(accuracy - half)), min(1.0, float(accuracy + half))
        scores = self.resampled(metric)
        low, high = (
            np.percentile(scores[np.isfinite(scores)], [2.5, 97.5]) if np.isfinite(scores).any() else (np.nan, np.nan)
        )
        return float(low), float(high)


def _resamples(rows: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    return (np.bincount(rng.integers(rows, size=rows), minlength=rows) for _ in range(RESAMPLES))


def true_codes(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    codes = class_codes(y, classes)
    if (codes < 0).any():
        fault = f"{listed(dict.fromkeys(y[codes < 0].tolist()))}, while the model's classes are {listed(classes)}"
        if (codes < 0).all():
            raise InputError(f"The true labels are {fault}.")
        warn(f"{counted(int((codes < 0).sum()), 'row')} counted as errors, with the labels {fault}.")
    return np.where(codes < 0, len(classes), codes)
