"""From an SVM's decision values to what a user asked for: labels and probabilities, or numbers."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np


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
    return (values > 0) @ signs + (signs < 0).sum(axis=0) + margins / (3 * (np.abs(margins) + 1))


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

    def tilted(self, class_weight: np.ndarray) -> "ClassHead":
        """With the decisions that these costs call for. The probabilities stay true."""
        return replace(self, offsets=np.log(class_weight / class_weight[0]))

    def logits(self, values: np.ndarray) -> np.ndarray:
        return self.slope * class_scores(values, len(self.classes), self.pairwise) + self.biases

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return softmax(self.logits(values))

    def decisions(self, values: np.ndarray) -> np.ndarray:
        logits = self.logits(values) + self.offsets
        return logits[:, 1] - logits[:, 0] if len(self.classes) == 2 else logits

    def codes(self, values: np.ndarray) -> np.ndarray:
        return (self.logits(values) + self.offsets).argmax(axis=1)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        return self.classes[self.codes(values)]

    @property
    def threshold(self) -> float | None:
        """With two classes, the probability of the positive class above which it is predicted."""
        return float(softmax(-self.offsets[None])[0, self.positive]) if len(self.classes) == 2 else None


@dataclass(frozen=True)
class ValueHead:
    """The SVM learns the standardised target; this undoes it."""

    centre: float
    scale: float

    def predictions(self, values: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * values[:, 0]
