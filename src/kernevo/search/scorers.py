"""Showing out-of-fold decision values to a scikit-learn scorer, or to a user's."""

import inspect
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from kernevo.data.features import Features
from kernevo.errors import InputError
from kernevo.model.heads import Head, ValueHead
from kernevo.svm.data import TrainingData

UNSCORABLE = "the metric cannot score its predictions"

#: For a scorer that takes no weights, rows are repeated up to so many rows and cells.
_MOST_REPEATED_ROWS = 30_000
_MOST_REPEATED_CELLS = 2**22
_REPEATS_OF_LIGHTEST = 4  # so that weights which are no whole numbers are rounded finely
_PROBING_ROWS = 11
_DIGITS_OF_A_QUANTILE = 9


class UnscorableError(InputError):
    """A scorer refused some predictions, as a logarithmic error refuses negative ones."""


class Scorer:
    """Scores decision values by a `function` that takes `(estimator, X, y)`, or `(y_true, y_pred)`."""

    def __init__(self, function: Callable[..., float], name: str) -> None:
        self._function = function if _takes_an_estimator(function) else metrics.make_scorer(function)
        self._name = name

    def __call__(self, head: Head, values: np.ndarray, validation: TrainingData) -> float:
        """The scorer's answer. One that takes no weights is shown each row as often as its weight says."""
        options = {}
        if np.ptp(validation.weight) and self._takes_weights:
            options["sample_weight"] = validation.weight
        elif np.ptp(validation.weight):
            rows = _repeated_by_weight(validation)
            values = values[rows]
            validation = validation[rows]
        model = _Classifier(head, values) if head.n_classes else _Regressor(head, values)
        try:
            return float(self._function(model, validation.features.matrix, head.labels(validation.y), **options))
        except (ValueError, ArithmeticError) as problem:
            raise UnscorableError(f"{UNSCORABLE} ({self._name}: {problem})") from problem

    @cached_property
    def _takes_weights(self) -> bool:
        function = getattr(self._function, "_score_func", self._function)
        return "sample_weight" in inspect.signature(function).parameters


def quantile_of(function: Callable[..., float]) -> float | None:
    """The quantile that a scorer asks for, if on some probes it acts as a scaled and shifted pinball loss."""
    y = np.linspace(10, 20, _PROBING_ROWS)
    rows = TrainingData(Features.unnamed(y[:, None]), y, np.ones(len(y)), 0)
    scorer = Scorer(function, "")
    uneven = np.linspace(-1, 3, len(y))
    try:
        best, *others = (scorer(ValueHead(0.0, 1.0), (y + error)[:, None], rows) for error in (0, -1, 1, uneven))
    except Exception:  # a scorer that needs the user's own columns is no pinball loss
        return None
    under, over, of_uneven = (best - score for score in others)
    is_pinball = min(under, over) > 0 and math.isclose(of_uneven, np.maximum(-under * uneven, over * uneven).mean())
    return round(under / (under + over), _DIGITS_OF_A_QUANTILE) if is_pinball else None


def _takes_an_estimator(function: Callable[..., float]) -> bool:
    """Whether a callable is `(estimator, X, y)`, and not `(y_true, y_pred)`."""
    parameters = inspect.signature(function).parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    if len(positional) > 2:
        return positional[2].default is positional[2].empty or positional[2].name in ("y", "y_true")
    if len(positional) == 2:
        return False
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters):
        return True
    raise InputError("A scoring callable takes (estimator, X, y), or (y_true, y_pred).")


def _repeated_by_weight(data: TrainingData) -> np.ndarray:
    """Row numbers, each as often as its weight is large. Rounding is carried from row to row within a class."""
    cells_a_row = max(1, data.features.matrix.size // len(data))
    most = max(2 * len(data), min(_MOST_REPEATED_ROWS, _MOST_REPEATED_CELLS // cells_a_row))
    unit = data.weight.min()
    if (data.weight % unit).any():
        unit /= _REPEATS_OF_LIGHTEST
    order = np.argsort(data.strata, kind="stable")
    totals = np.round(np.cumsum(data.weight[order]) / max(unit, data.weight.sum() / most))
    counts = np.empty(len(data), int)
    counts[order] = np.diff(totals, prepend=0)
    return np.repeat(np.arange(len(data)), counts)


class _Fitted(BaseEstimator):
    """What a scorer takes for a fitted model. It answers with the out-of-fold values, whatever rows it is shown."""

    def __init__(self, head: Any, values: np.ndarray) -> None:
        self.head = head
        self.values = values

    def predict(self, X: Any) -> np.ndarray:
        return self.head.predictions(self.values)


class _Regressor(RegressorMixin, _Fitted):
    pass


class _Classifier(ClassifierMixin, _Fitted):
    @property
    def classes_(self) -> np.ndarray:
        return self.head.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.head.probabilities(self.values)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.head.decisions(self.values)
