"""How classes, or a numeric target, become a model's outputs: one SVM for each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernevo.model.heads import pair_signs
from kernevo.model.losses import Loss, Pinball
from kernevo.svm.data import TrainingData

_ROUNDING_OF_A_QUANTILE = 0.02  # of the Huber width


@dataclass(frozen=True, eq=False)
class Formulation:
    """One SVM for regression or two classes; else one for each pair of classes, or for each class against the rest.

    Attributes
    ----------
    class_weight : array of shape (n_classes,)
        Empty for regression.
    pairwise : bool
        One against one, where there are more than two classes.
    epsilon : float
        The half-width of the tube in regression.
    huber_width : float
        The loss is quadratic for violations up to this, and then linear. 0 is the plain SVM's loss. A deviance
        has no linear part, and is only divided by it, as the quadratic part is.
    """

    class_weight: np.ndarray
    pairwise: bool = False
    epsilon: float = 0.1
    huber_width: float = 0.0

    @property
    def n_classes(self) -> int:
        return len(self.class_weight)

    @cached_property
    def signs(self) -> np.ndarray:
        """Each class's side in each SVM, of shape (n_outputs, n_classes). 0 leaves the class out."""
        if self.pairwise or self.n_classes == 2:
            return pair_signs(self.n_classes)
        return 2 * np.eye(self.n_classes) - 1

    @property
    def n_outputs(self) -> int:
        """How many SVMs one model has."""
        return len(self.signs) if self.n_classes else 1

    def targets(self, data: TrainingData, outputs: slice = slice(None)) -> np.ndarray:
        """Each row's sign or value in each SVM, of shape (n_outputs, n_rows)."""
        return self.signs[outputs][:, data.y] if data.n_classes else data.y[None]

    def weights(self, data: TrainingData) -> np.ndarray:
        """Each row's weight, with its class's."""
        return data.weight * self.class_weight[data.y] if data.n_classes else data.weight

    def rounding(self, loss: Loss, of_a_quantile: float = _ROUNDING_OF_A_QUANTILE) -> float:
        """The width of the quadratic part. That of a quantile is a small share, or it would find an expectile."""
        return self.huber_width * (of_a_quantile if isinstance(loss, Pinball) else 1)

    def C_at_unit_noise(self, data: TrainingData) -> float:
        """Within the Huber width, an SVM whose C is this over a noise's variance is the Gaussian process.

        A loss with no such width takes 1.
        """
        return (self.huber_width or 1.0) / data.unit_weight

    def support_share(self, values: np.ndarray, validation: TrainingData) -> float:
        """The share of validation rows that lie inside a margin, or outside the tube."""
        if validation.n_classes:
            signs = self.signs.T[validation.y]
            is_support = ((signs * values < 1) & (signs != 0)).any(axis=1)
        else:
            is_support = np.abs(values[:, 0] - validation.y) > self.epsilon
        return float(np.average(is_support, weights=validation.weight))
