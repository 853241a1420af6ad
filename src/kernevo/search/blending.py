"""Blending candidates by greedy forward selection on their out-of-fold values (Caruana and others, 2004)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from kernevo.model.heads import class_scores
from kernevo.runtime.stopping import Stop
from kernevo.svm.calibration import fit_softmax
from kernevo.svm.data import TrainingData

_ROUNDS_A_MEMBER = 2  # a member may be chosen again, which is how it gains weight
LEAST_GAIN = 1e-4  # a larger blend must gain this share of the loss to be worth its cost in prediction
_LARGEST_LOGIT = 60  # whose exponential float32 still holds


@dataclass(frozen=True, eq=False)
class Blender:
    """Candidates' decision values, ready to be blended by log loss or by the target's loss, whatever the metric.

    `outputs` are logits less the true class's, or calibrated values. They have shape (n_candidates, n_classes or 1,
    n_validation). `slopes` are those of each one's calibration.
    """

    values: Sequence[np.ndarray]
    outputs: np.ndarray
    slopes: np.ndarray
    validation: TrainingData

    @classmethod
    def of(cls, values: Sequence[np.ndarray], validation: TrainingData, pairwise: bool, stop: Stop) -> "Blender":
        """The blender of these candidates' values. Once `stop` is set, the rest of the candidates are left out."""
        outputs = []
        slopes = []
        for candidate in values:
            if validation.n_classes:
                slope, own_outputs = _logits_over_true_class(candidate, validation, pairwise)
            else:
                slope, own_outputs = 1.0, _shifted(candidate, validation)[None]
            outputs.append(own_outputs)
            slopes.append(slope)
            if stop.is_set:
                break
        return cls(values[: len(outputs)], np.array(outputs), np.array(slopes), validation)

    def weights(self, most: int, stop: Stop, least_gain: float = LEAST_GAIN) -> np.ndarray:
        """A weight for each candidate. They sum to 1, and at most `most` are not 0.

        It starts from the first candidate. A new member must gain `least_gain` of the loss. Once `stop` is set, the
        best weights so far stand.
        """
        return self._greedy(0, self.validation.weight, most, stop, least_gain)

    def chosen_without(self, is_left_out: np.ndarray, most: int, stop: Stop, least_gain: float) -> np.ndarray:
        """All rows' values under the blend that the other rows would have chosen, starting from their own best."""
        row_weight = np.where(is_left_out, 0, self.validation.weight)
        first = int(self._losses(self.outputs, row_weight).argmin())
        weights = self._greedy(first, row_weight, most, stop, least_gain)
        return np.asarray(sum(weights[place] * self.values[place] for place in np.flatnonzero(weights).tolist()))

    def _greedy(self, first: int, row_weight: np.ndarray, most: int, stop: Stop, least_gain: float) -> np.ndarray:
        counts = np.eye(len(self.outputs))[first]
        total = self.outputs[first].copy()
        best_counts = counts.copy()
        least_loss = self._losses(total[None], row_weight)[0]
        for size in range(2, _ROUNDS_A_MEMBER * most + 1):
            if stop.is_set:
                break
            allowed = np.flatnonzero((counts > 0) | (np.count_nonzero(counts) < most))
            losses = self._losses((total + self.outputs[allowed]) / size, row_weight)
            chosen = allowed[losses.argmin()]
            counts[chosen] += 1
            total += self.outputs[chosen]
            has_new_member = np.count_nonzero(counts) > np.count_nonzero(best_counts)
            if losses.min() < least_loss * (1 - (least_gain if has_new_member else LEAST_GAIN)):
                best_counts = counts.copy()
                least_loss = losses.min()
        return np.asarray(best_counts * self.slopes / (best_counts @ self.slopes))

    def _losses(self, outputs: np.ndarray, row_weight: np.ndarray) -> np.ndarray:
        """The loss of each blend.

        Measured from the true class's logit, the log loss is a log of a sum of exponentials.
        """
        shares = row_weight / row_weight.sum()
        if self.validation.n_classes:
            return np.asarray(np.log(np.exp(np.minimum(outputs, _LARGEST_LOGIT)).sum(axis=1)) @ shares)
        return np.asarray(self.validation.loss(self.validation.y, outputs[:, 0]) @ shares)


def row_losses(values: np.ndarray, validation: TrainingData, pairwise: bool) -> np.ndarray:
    """Each row's log loss, or its loss as a number, after calibration."""
    if not validation.n_classes:
        return validation.loss(validation.y, _shifted(values, validation))
    _, logits = _logits_over_true_class(values, validation, pairwise)
    return np.asarray(logsumexp(logits.astype(float), axis=0))


def standard_error(values: np.ndarray, shares: np.ndarray) -> float:
    """The standard error of the weighted mean, `shares @ values`. The shares add up to 1."""
    return float(np.linalg.norm(shares * (values - shares @ values)))


def _shifted(values: np.ndarray, validation: TrainingData) -> np.ndarray:
    return np.asarray(values[:, 0] + validation.loss.shift(validation.y, values[:, 0], validation.weight))


def _logits_over_true_class(values: np.ndarray, validation: TrainingData, pairwise: bool) -> tuple[float, np.ndarray]:
    """The calibration's slope; and each class's logit less the true class's, of shape (n_classes, n_validation)."""
    scores = class_scores(values, validation.n_classes, pairwise)
    softmax = fit_softmax(scores, validation.y, validation.weight)
    logits = (softmax.slope * scores + softmax.biases).T
    true_logits = logits[validation.y, np.arange(len(validation))]
    return softmax.slope, (logits - true_logits).astype(np.float32)
