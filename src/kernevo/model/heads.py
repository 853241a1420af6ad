"""From an SVM's decision values to what a user asked for: labels and probabilities, or numbers."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeAlias

import numpy as np

from kernevo.model.losses import SQUARED_ERROR, Deviance, Loss
from kernevo.model.transforms import Transform
from kernevo.tables.columns.targets import class_codes

_CERTAIN_LOG_ODDS = 1e6  # stands for infinity, which a model file cannot hold


def class_pairs(classes: int) -> np.ndarray:
    """The one-against-one problems, in order. A positive value is a vote for the second class of a pair."""
    return np.array(list(combinations(range(classes), 2)))


def pair_signs(classes: int) -> np.ndarray:
    """For each pair, −1 at its first class and +1 at its second."""
    first, second = class_pairs(classes).T
    return np.eye(classes)[second] - np.eye(classes)[first]


def class_scores(values: np.ndarray, classes: int, pairwise: bool) -> np.ndarray:
    """A score for each class. For pairs it is the votes, with the summed margins to break ties."""
    if classes == 2:
        return values * [-0.5, 0.5]
    if not pairwise:
        return values
    signs = pair_signs(classes)
    margins = values @ signs
    votes = (values > 0) @ signs + (signs < 0).sum(axis=0)
    return votes + margins / (3 * (np.abs(margins) + 1))  # within a third of a vote, as in scikit-learn


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ClassHead:
    """Probabilities are softmax(slope·scores + biases). The prediction is the largest logit after adding `offsets`."""

    classes: np.ndarray
    positive: int
    pairwise: bool
    slope: float
    biases: np.ndarray
    offsets: np.ndarray

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        """The number of decision values that the head takes for a row."""
        if self.pairwise or self.n_classes == 2:
            return math.comb(self.n_classes, 2)
        return self.n_classes

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Each label's code, or −1 for one that is no class."""
        return class_codes(labels, self.classes)

    def labels(self, targets: np.ndarray) -> np.ndarray:
        return self.classes[targets]

    def with_class_weights(self, class_weight: np.ndarray) -> "ClassHead":
        """A copy that makes the cheapest decisions under these costs. Its probabilities are unchanged."""
        return replace(self, offsets=np.log(class_weight / class_weight[0]))

    def with_threshold(self, threshold: float) -> "ClassHead":
        """A copy that predicts the positive class of two above this probability."""
        with np.errstate(divide="ignore"):
            log_odds = np.clip(np.log(threshold) - np.log1p(-threshold), -_CERTAIN_LOG_ODDS, _CERTAIN_LOG_ODDS)
        return replace(self, offsets=np.array([0.0, -log_odds if self.positive else log_odds]))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The uncalibrated score of each class, in shape (n_rows, n_classes)."""
        return class_scores(values, self.n_classes, self.pairwise)

    def logits(self, values: np.ndarray) -> np.ndarray:
        return self.slope * self.scores(values) + self.biases

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return softmax(self.logits(values))

    def decisions(self, values: np.ndarray) -> np.ndarray:
        logits = self.logits(values) + self.offsets
        return logits[:, 1] - logits[:, 0] if self.n_classes == 2 else logits

    def codes(self, values: np.ndarray) -> np.ndarray:
        return (self.logits(values) + self.offsets).argmax(axis=1)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        return self.classes[self.codes(values)]

    @property
    def threshold(self) -> float | None:
        """With two classes, the probability of the positive class above which it is predicted."""
        return float(softmax(-self.offsets[None])[0, self.positive]) if self.n_classes == 2 else None


@dataclass(frozen=True)
class ValueHead:
    """The SVM learns the target under its loss's transform, standardised; this undoes both.

    Attributes
    ----------
    centre, scale : float
        The mean and the standard deviation that standardise the transformed target.
    loss : Loss
    largest : float
        Above it the transform is a straight line. It is at most the largest training target, unless growth is steady.
    smearing_factor, smearing_offset : float
        Undoing a transform gives less than the mean. A prediction is factor·(that + offset).
    slope : float
        Below 1 where the SVM found nothing beyond chance. It draws predictions to the centre.
    shift : float
        It is added to the decision values, so that predictions have the right total, or the right share below them.
    stops_at_zero : bool
        Whether no prediction is negative.
    """

    centre: float
    scale: float
    loss: Loss = SQUARED_ERROR
    largest: float = 1.0
    smearing_factor: float = 1.0
    smearing_offset: float = 0.0
    slope: float = 1.0
    shift: float = 0.0
    stops_at_zero: bool = False

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray, loss: Loss = SQUARED_ERROR) -> "ValueHead":
        """The head that standardises these targets.

        It sums sorted values, so that the order of the rows cannot matter.
        """
        values, index = np.unique(y, return_inverse=True)
        head = cls(0.0, 1.0, loss).reaching(values)
        values = head.targets(values)
        mass = np.bincount(index, weight)
        if isinstance(loss, Deviance):
            return replace(head, centre=loss.best_value(values, mass))
        centre = float(values[0] + np.average(values - values[0], weights=mass))
        deviation = float(np.sqrt(np.average(np.square(values - centre), weights=mass)))
        return replace(head, centre=centre, scale=deviation or 1.0)

    def reaching(self, y: np.ndarray) -> "ValueHead":
        """A copy for the range of these targets.

        It stops at zero if none is negative, and `largest` is their maximum.
        """
        head = replace(self, stops_at_zero=bool(y.min() >= 0))
        return head if self.transform is None or y.max() <= 0 else replace(head, largest=float(y.max()))

    @property
    def transform(self) -> Transform | None:
        return self.loss.transform

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.loss, Deviance)

    @property
    def n_classes(self) -> int:
        return 0

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def pairwise(self) -> bool:
        return False

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """The target as the SVM learns it."""
        values = labels.astype(float)
        if self.transform is not None:
            values = self.transform.forward(values, self.largest)
        return (values - self.centre) / self.scale

    def labels(self, targets: np.ndarray) -> np.ndarray:
        values = self.centre + self.scale * targets
        if self.transform is None:
            return values
        return self.transform.inverse(values, self.largest)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """Means or quantiles, in the target's own units. Where rows have an exposure, they are for one unit of it."""
        levels = self.smearing_factor * (self.labels(self.slope * values[:, 0] + self.shift) + self.smearing_offset)
        return np.maximum(levels, 0) if self.stops_at_zero else levels


#: Both turn labels into `targets` and back, and decision values of shape (n_rows, n_outputs) into `predictions`.
Head: TypeAlias = ClassHead | ValueHead
