"""The fitness of out-of-fold decision values, and the calibration that goes with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from sklearn import metrics

from kernevo.model.heads import ClassHead, Head, ValueHead
from kernevo.model.losses import SQUARED_ERROR
from kernevo.search.metric_names import THRESHOLDED, Measure, name_of
from kernevo.search.rules import CalibrationSettings
from kernevo.search.scorers import Scorer, UnscorableError
from kernevo.search.smearing import smeared
from kernevo.svm.calibration import fit_softmax, shrunk_softmax, tuned_offsets
from kernevo.svm.confusion import confusion, confusion_merit
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation

_BY_CONFUSION = ("accuracy", *THRESHOLDED)
_OF_POSITIVE = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "jaccard": metrics.jaccard_score,
}
#: A probe's values must be neither perfect nor useless, or many scorers would give the same answer.
_PROBE_NOISE = 1.5  # in margins
_PROBE_SIGNAL = 0.7
_PROBE_SHUFFLED = 0.3


@dataclass(frozen=True, eq=False)
class Scoring:
    """A metric, and the head before calibration. `values` always have shape (n_validation, n_outputs).

    A calibrated head keeps the share `trust` of an output's distance from the base rate.
    """

    metric: Measure
    uncalibrated: Head
    trust: float = field(default=1.0, kw_only=True)

    @staticmethod
    def of(metric: Measure, uncalibrated: Head, calibration: CalibrationSettings) -> "Scoring":
        if isinstance(uncalibrated, ClassHead):
            return ClassScoring(metric, uncalibrated, calibration)
        return ValueScoring(metric, uncalibrated)

    @property
    def name(self) -> str:
        return name_of(self.metric)

    @property
    def worst(self) -> float:
        """The score of a rejected candidate."""
        return 0.0 if self.metric in (*_BY_CONFUSION, "roc_auc") else -math.inf

    def calibrated(self, values: np.ndarray, validation: TrainingData) -> Head:
        """The head that suits these values."""
        raise NotImplementedError

    def score(self, values: np.ndarray, validation: TrainingData, head: Head | None = None) -> float:
        """The score, pooled over all validation rows.

        Greater is better. Without a `head`, one is calibrated on these values.
        """
        raise NotImplementedError

    def probe(self, validation: TrainingData) -> float | None:
        """What a user's scorer gives some fixed, middling values. It tells one callable from another of the same name.

        None for a metric with a name, and for a scorer whose answer is no number or is left to chance.
        """
        if isinstance(self.metric, str):
            return None
        values = self._middling_values(validation, np.random.default_rng(0))
        try:
            first = self._scorer(self.uncalibrated, values, validation)
            second = self._scorer(self.uncalibrated, values, validation)
        except UnscorableError:
            return None
        return first if first == second and math.isfinite(first) else None

    def _middling_values(self, validation: TrainingData, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._named_scorer(self.metric) if isinstance(self.metric, str) else self.metric, self.name)

    def _named_scorer(self, name: str) -> Callable[..., float]:
        return metrics.get_scorer(name)


@dataclass(frozen=True, eq=False)
class ValueScoring(Scoring):
    uncalibrated: ValueHead

    def calibrated(self, values: np.ndarray, validation: TrainingData) -> ValueHead:
        """The head whose predictions are the quantile; or are means, even if the target was transformed."""
        values = self.trust * values
        shift = validation.loss.shift(validation.y, values[:, 0], validation.weight)
        return smeared(replace(self.uncalibrated, slope=self.trust, shift=shift), values, validation)

    def score(self, values: np.ndarray, validation: TrainingData, head: Head | None = None) -> float:
        head = head or self.calibrated(values, validation)
        assert isinstance(head, ValueHead)
        if self.metric != head.loss.scorer:
            return self._scorer(head, values, validation)
        if head.loss == SQUARED_ERROR and head.slope == 1:
            error = np.average(np.square(values[:, 0] - validation.y), weights=validation.weight)
            return -float(error) * head.scale**2
        errors = head.loss.errors(head.labels(validation.y), head.predictions(values))
        return -float(np.average(errors, weights=validation.weight))

    def _middling_values(self, validation: TrainingData, rng: np.random.Generator) -> np.ndarray:
        y = validation.as_gaussian().y
        return (_PROBE_SIGNAL * y + _PROBE_SHUFFLED * rng.permutation(y))[:, None]


@dataclass(frozen=True, eq=False)
class ClassScoring(Scoring):
    uncalibrated: ClassHead
    calibration: CalibrationSettings

    def calibrated(self, values: np.ndarray, validation: TrainingData) -> ClassHead:
        """The head that is calibrated at the true class rate, with a tuned threshold where the metric calls for one."""
        head = self.uncalibrated
        is_thresholded = self.metric in THRESHOLDED
        needs_true_rate = is_thresholded or bool(head.offsets.any())
        has_biases = self.calibration.biases or needs_true_rate
        if self.calibration.shrinks_biases and has_biases:
            softmax = shrunk_softmax(head.scores(values), validation.y, validation.weight)
        else:
            softmax = fit_softmax(head.scores(values), validation.y, validation.weight, has_biases)
        head = replace(head, slope=softmax.slope, biases=softmax.biases)
        if self.trust < 1:
            base_rates = np.log(validation.shares.clip(min=1 / (2 * len(validation))))
            biases = self.trust * head.biases + (1 - self.trust) * base_rates
            head = replace(head, slope=self.trust * head.slope, biases=biases)
        if not is_thresholded:
            return head
        return replace(head, offsets=tuned_offsets(head.logits(values), validation.y, validation.weight, self._merit))

    def score(self, values: np.ndarray, validation: TrainingData, head: Head | None = None) -> float:
        if self.metric == "neg_log_loss" and head is None:
            return -fit_softmax(self.uncalibrated.scores(values), validation.y, validation.weight).log_loss
        if self.metric in _BY_CONFUSION and not self.calibration.in_fitness:
            return self._merit_of(self.uncalibrated.scores(values).argmax(axis=1), validation)
        head = head or self.calibrated(values, validation)
        assert isinstance(head, ClassHead)
        if self.metric in _BY_CONFUSION:
            return self._merit_of(head.codes(values), validation)
        return self._scorer(head, values, validation)

    def _merit_of(self, predicted: np.ndarray, validation: TrainingData) -> float:
        return float(self._merit(confusion(validation.y, predicted, validation.weight, validation.n_classes)))

    def _merit(self, matrices: np.ndarray) -> np.ndarray:
        return confusion_merit(self.name, matrices, self.uncalibrated.positive)

    def _middling_values(self, validation: TrainingData, rng: np.random.Generator) -> np.ndarray:
        signs = Formulation(np.ones(validation.n_classes), self.uncalibrated.pairwise).targets(validation).T
        return signs + rng.normal(0, _PROBE_NOISE, signs.shape)

    def _named_scorer(self, name: str) -> Callable[..., float]:
        """scikit-learn's scorers take the label 1 as positive, and some know only two classes."""
        head = self.uncalibrated
        if head.n_classes > 2:
            if name in _OF_POSITIVE:
                return metrics.make_scorer(_OF_POSITIVE[name], zero_division=0, pos_label=None, average="macro")
            return metrics.get_scorer("roc_auc_ovr" if name == "roc_auc" else name)
        positive = head.classes[head.positive]
        if name in _OF_POSITIVE:
            return metrics.make_scorer(_OF_POSITIVE[name], zero_division=0, pos_label=positive)
        of_probabilities = {"response_method": "predict_proba", "pos_label": positive}
        if name == "average_precision":
            return metrics.make_scorer(metrics.average_precision_score, **of_probabilities)
        if name == "neg_brier_score":
            return metrics.make_scorer(metrics.brier_score_loss, greater_is_better=False, **of_probabilities)
        return metrics.get_scorer(name)
