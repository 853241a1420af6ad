"""Scores on rows that played no part in fitting, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.data.splits import group_codes
from kernevo.errors import InputError, counted, listed, notify, warn
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.model.losses import SQUARED_ERROR, Deviance, Loss, Pinball, SquaredError
from kernevo.search.candidates import finite_or_none
from kernevo.svm.confusion import confusion, confusion_merit
from kernevo.tables.columns.targets import class_codes, is_missing

CLASS_METRICS = ("accuracy", "g_mean", "f1", "balanced_accuracy", "roc_auc", "log_loss")
VALUE_METRICS = ("rmse", "mae", "r2")
_DEVIANCES = {
    "poisson_deviance": "Poisson deviance",
    "gamma_deviance": "gamma deviance",
    "tweedie_deviance": "Tweedie deviance",
}
_IN_AMOUNTS = ("rmse", "mae", "pinball_loss", *_DEVIANCES)
_IN_PERCENT = ("total_ratio", "share_below")
LOSSES = ("log_loss", *_IN_AMOUNTS)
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
    **_DEVIANCES,
    "total_ratio": "share of actual total",
    "pinball_loss": "pinball loss",
    "share_below": "targets at or below",
}
#: For a reader who may not know the initials.
FULL_TITLES = TITLES | {"rmse": "root mean squared error", "mae": "mean absolute error"}
_OF_SCORER = {
    "neg_log_loss": "log_loss",
    "neg_mean_squared_error": "rmse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    **{f"neg_mean_{metric}": metric for metric in ("pinball_loss", *_DEVIANCES)},
}
RESAMPLES = 400  # enough for the ends of a 95% interval, and each costs a pass over the rows

_Z_95 = 1.96
_PERCENTILES_95 = (2.5, 97.5)
_LEAST_PROBABILITY = 1e-15  # keeps the log loss of a confident mistake finite
_ROUNDING = 1e-12
_MOST_WHOLE_ERROR = 1e15
_LEAST_WHOLE_ERROR = 1000  # from here on, four significant digits leave no decimals


def metric_of(scorer: str) -> str | None:
    """The held-out score that a fitness stands for, if there is one."""
    return scorer if scorer in TITLES else _OF_SCORER.get(scorer)


def score_text(metric: str, value: float | None) -> str:
    """A score as it is printed, or a dash if it is undefined."""
    if value is None or not np.isfinite(value):
        return "–"
    if metric == "accuracy":
        return f"{value:.2%}"
    if metric in _IN_PERCENT:
        return f"{value:.1%}"
    if metric not in _IN_AMOUNTS:
        return f"{value:.3f}"
    return amount_text(value)


def amount_text(value: float) -> str:
    """A quantity in the target's units."""
    if _LEAST_WHOLE_ERROR <= abs(value) < _MOST_WHOLE_ERROR:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def percent_text(share: float, decimals: int = 0) -> str:
    """A share as it is printed, or a dash if it is undefined. Only none and all are printed as 0% and 100%."""
    if not np.isfinite(share):
        return "–"
    step = 10.0 ** -(decimals + 2)
    if _ROUNDING < share < step / 2:
        return f"<{step:.{decimals}%}"
    if _ROUNDING < 1 - share < step / 2:
        return f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}"


@dataclass(frozen=True, eq=False)
class Outcome:
    """One method's predictions on test rows, beside the truth.

    `truth`, `predicted` and `weight` have shape (n_rows,). For classes the first two are codes, and a class that
    training never saw is one past the last. `probabilities` has shape (n_rows, n_classes), and is None for a
    regression. `positive` is the code of the positive class. Rows of one of the `groups` are resampled together.
    A numeric target is scored by its `loss` too, and its rows may have `exposures`.
    """

    truth: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    probabilities: np.ndarray | None = None
    positive: int = 1
    groups: np.ndarray | None = None
    loss: Loss = SQUARED_ERROR
    exposures: np.ndarray | float = 1.0

    @classmethod
    def of(
        cls,
        model: Model,
        X: Any,
        y: np.ndarray,
        weight: np.ndarray,
        n_jobs: int | None,
        row_numbers: np.ndarray | None = None,
    ) -> "Outcome":
        """Predicts the rows of X that have a target. A message names a row by its place, or by these numbers."""
        table = model.table(X)
        known = ~is_missing(y)
        if not known.any():
            raise InputError("No test row has a true value.")
        if not known.all():
            notify(f"Left out {counted(int((~known).sum()), 'test row')} with no target.")
        weight = weight[known]
        if (weight < 0).any() or not weight.any():
            raise InputError("The test rows' weights must not be negative, nor all zero.")

        table = table[known]
        values = model.values(table, n_jobs)
        head = model.head
        if isinstance(head, ClassHead):
            truth = true_codes(y[known], head.classes)
            return cls(truth, head.codes(values), weight, head.probabilities(values), head.positive)
        row_numbers = 1 + np.flatnonzero(known) if row_numbers is None else row_numbers[known]
        exposures = table.exposures(row_numbers)
        truth = y[known].astype(float)
        if head.has_log_link and not head.loss.takes(truth).all():
            row = head.loss.takes(truth).argmin()
            warn(
                f"There is no {TITLES[head.loss.metric]}, since row {row_numbers[row]:,} has the target {truth[row]:g}."
            )
        return cls(truth, model.predictions(table, values), weight, loss=head.loss, exposures=exposures)

    def of_constant(self, y: np.ndarray, weight: np.ndarray) -> "Outcome":
        """What always answering the majority class, or the best constant, of these training targets gives.

        With exposures, the targets are rates.
        """
        if self.probabilities is None:
            rate = self.loss.best_prediction(y.astype(float), weight)
            return replace(self, predicted=np.full(self.n_rows, rate) * self.exposures)
        totals = np.bincount(y, weight, self.n_classes)
        priors = np.broadcast_to(totals / totals.sum(), self.probabilities.shape)
        return replace(self, predicted=np.full(self.n_rows, totals.argmax()), probabilities=priors)

    @property
    def n_rows(self) -> int:
        return len(self.truth)

    @property
    def effective_rows(self) -> float:
        """The number of equally weighted rows that would tell as much as these do (Kish, 1965)."""
        return float(self.weight.sum() ** 2 / np.square(self.weight).sum())

    @property
    def n_classes(self) -> int:
        """How many classes training saw."""
        assert self.probabilities is not None
        return self.probabilities.shape[1]

    @property
    def metrics(self) -> tuple[str, ...]:
        if self.probabilities is not None:
            return CLASS_METRICS
        if isinstance(self.loss, SquaredError):
            return VALUE_METRICS
        return self.loss.metric, "share_below" if isinstance(self.loss, Pinball) else "total_ratio", *VALUE_METRICS

    @property
    def constant_name(self) -> str:
        """What `of_constant` always answers."""
        if self.probabilities is not None:
            return "majority class"
        if isinstance(self.loss, Pinball):
            return f"overall {self.loss.quantile:g} quantile"
        return "mean rate" if np.any(self.exposures != 1) else "mean"

    @property
    def scores(self) -> dict[str, Any]:
        """The number of `rows` and every metric, fit for JSON: a score that these rows do not define is None."""
        scores: dict[str, Any] = {"rows": self.n_rows}
        for metric in self.metrics:
            scores[metric] = finite_or_none(self.score(metric))
        return scores

    def base_rate(self, code: int) -> float:
        """A class's share of the rows' weight."""
        return float(np.average(self.truth == code, weights=self.weight))

    def score(self, metric: str, weight: np.ndarray | None = None) -> float:
        """One of `metrics`, or NaN if these rows do not define it. `weight` stands in for the rows' own."""
        if weight is None:
            weight = self.weight
        if not weight.any():
            return np.nan
        if self.probabilities is None:
            return self._regression_score(metric, weight)
        if metric == "log_loss":
            return self._log_loss(weight)
        if metric == "roc_auc":
            return self._mean_roc_auc(weight)
        if metric == "f1" and self.n_classes == 2:
            return self._binary_f1(weight)
        matrix = confusion(self.truth, self.predicted, weight, self.n_classes + 1)
        return float(confusion_merit(metric, matrix, self.positive))

    def _regression_score(self, metric: str, weight: np.ndarray) -> float:
        if metric == self.loss.metric:
            return float(np.average(self._losses, weights=weight))
        errors = self.predicted - self.truth
        if metric == "share_below":
            return float(np.average(errors >= 0, weights=weight))
        if metric == "total_ratio":
            return float(weight @ self.predicted / (weight @ self.truth or np.nan))
        if metric == "mae":
            return float(np.average(np.abs(errors), weights=weight))
        mean_squared_error = np.average(errors**2, weights=weight)
        if metric == "rmse":
            return float(np.sqrt(mean_squared_error))
        deviations = self.truth - np.average(self.truth, weights=weight)
        variance = np.average(deviations**2, weights=weight)
        if variance == 0:
            return np.nan
        return float(1 - mean_squared_error / variance)

    @cached_property
    def _losses(self) -> np.ndarray:
        """NaN if a deviance cannot take some target."""
        if isinstance(self.loss, Deviance) and not self.loss.takes(self.truth).all():
            return np.full(self.n_rows, np.nan)
        return self.loss.errors(self.truth, self.predicted)

    def _log_loss(self, weight: np.ndarray) -> float:
        with_unseen_class = np.c_[self.probabilities, np.zeros(self.n_rows)]
        likelihoods = with_unseen_class[np.arange(self.n_rows), self.truth]
        return float(-np.average(np.log(likelihoods.clip(min=_LEAST_PROBABILITY)), weights=weight))

    def _binary_f1(self, weight: np.ndarray) -> float:
        """The positive class's F1. A class that training never saw counts as negative."""
        truth = (self.truth == self.positive).astype(int)
        predicted = (self.predicted == self.positive).astype(int)
        return float(confusion_merit("f1", confusion(truth, predicted, weight, classes=2), positive=1))

    def _mean_roc_auc(self, weight: np.ndarray) -> float:
        areas = [self._roc_auc(code, weight) for code in self._ranks]
        defined = [area for area in areas if np.isfinite(area)]
        return float(np.mean(defined)) if defined else np.nan

    @cached_property
    def _ranks(self) -> dict[int, np.ndarray]:
        """For each class with a ROC curve, the rows' dense ranks by its probability. All resamples share them."""
        assert self.probabilities is not None
        codes = [self.positive] if self.n_classes == 2 else range(self.n_classes)
        return {code: np.unique(self.probabilities[:, code], return_inverse=True)[1] for code in codes}

    def _roc_auc(self, code: int, weight: np.ndarray) -> float:
        """The chance that a row of this class outranks one of another, with ties counting half."""
        in_class = self.truth == code
        positives = np.bincount(self._ranks[code], np.where(in_class, weight, 0))
        negatives = np.bincount(self._ranks[code], np.where(in_class, 0, weight))
        pairs = positives.sum() * negatives.sum()
        if pairs == 0:
            return np.nan
        outranked = np.cumsum(negatives) - negatives / 2
        return float(positives @ outranked / pairs)

    @cached_property
    def _units(self) -> np.ndarray:
        return np.arange(self.n_rows) if self.groups is None else group_codes(self.groups)

    def resampled(self, metric: str) -> np.ndarray:
        """The score on bootstrap samples, of shape (RESAMPLES,). Outcomes on the same rows get the same samples."""
        return np.array([self.score(metric, self.weight * counts) for counts in _bootstrap_counts(self._units)])

    def interval(self, metric: str) -> tuple[float, float]:
        """The score's 95% interval: for accuracy the first paper's, and otherwise by bootstrap."""
        if metric == "accuracy" and self.groups is None:
            return self._wald_interval()
        scores = self.resampled(metric)
        defined = scores[np.isfinite(scores)]
        if len(defined) == 0:
            return np.nan, np.nan
        low, high = np.percentile(defined, _PERCENTILES_95)
        return float(low), float(high)

    def _wald_interval(self) -> tuple[float, float]:
        """a ± 1.96·√(a(1−a)/N) for the accuracy a, where N is the effective number of weighted rows."""
        accuracy = self.score("accuracy")
        margin = float(_Z_95 * np.sqrt(accuracy * (1 - accuracy) / self.effective_rows))
        return max(0.0, accuracy - margin), min(1.0, accuracy + margin)


def _bootstrap_counts(units: np.ndarray) -> Iterator[np.ndarray]:
    """For each bootstrap sample of the units, how often it draws each row."""
    n_units = units.max() + 1
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)[units]


def true_codes(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's index in `classes`. Unknown labels get `len(classes)` and a warning, unless all are unknown."""
    codes = class_codes(y, classes)
    is_unknown = codes < 0
    if is_unknown.any():
        unknown_labels = dict.fromkeys(y[is_unknown].tolist())
        mismatch = f"{listed(unknown_labels)}, while the model's classes are {listed(classes)}"
        if is_unknown.all():
            raise InputError(f"The true labels are {mismatch}.")
        warn(f"{counted(int(is_unknown.sum()), 'row')} counted as errors, with the labels {mismatch}.")
    return np.where(is_unknown, len(classes), codes)
