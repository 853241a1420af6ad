"""Blending candidates by greedy forward selection on their out-of-fold values (Caruana and others, 2004)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from kernevo.model.heads import class_scores
from kernevo.svm.calibration import fit_softmax
from kernevo.svm.data import TrainingData
from kernevo.svm.stopping import Stop

_ROUNDS_A_MEMBER = 2  # a member may be chosen again, which is how it gains weight
LEAST_GAIN = 1e-4  # of the loss, for a larger blend to be worth its cost in prediction
_LARGEST_LOGIT = 60  # whose exponential float32 still holds


def blend_weights(
    values: Sequence[np.ndarray],
    validation: TrainingData,
    pairwise: bool,
    most: int,
    stop: Stop | None = None,
    least_gain: float = LEAST_GAIN,
) -> np.ndarray:
    """A weight for each candidate's decision values. They sum to 1, and at most `most` are not 0.

    It starts from the first candidate, and goes by log loss or squared error, which are smooth whatever the metric.
    A new member must gain `least_gain` of the loss. Once `stop` is set, the best weights so far stand.
    """
    stop = stop or Stop()
    counts = np.eye(len(values))[0]
    slopes = np.ones(len(values))
    each_error = []
    for place, candidate in enumerate(values):
        if not validation.n_classes:
            each_error.append(candidate.T - validation.y)
        elif stop.is_set:
            return counts
        else:
            slopes[place], margins = _logits_over_true_class(candidate, validation, pairwise)
            each_error.append(margins)
    errors = np.array(each_error)  # (n_candidates, n_classes or 1, n_validation)

    total = errors[0].copy()
    best_counts = counts.copy()
    least_loss = _losses(total[None], validation)[0]
    for size in range(2, _ROUNDS_A_MEMBER * most + 1):
        if stop.is_set:
            break
        allowed = np.flatnonzero((counts > 0) | (np.count_nonzero(counts) < most))
        losses = _losses((total + errors[allowed]) / size, validation)
        chosen = allowed[losses.argmin()]
        counts[chosen] += 1
        total += errors[chosen]
        has_new_member = np.count_nonzero(counts) > np.count_nonzero(best_counts)
        if losses.min() < least_loss * (1 - (least_gain if has_new_member else LEAST_GAIN)):
            best_counts = counts.copy()
            least_loss = losses.min()
    return np.asarray(best_counts * slopes / (best_counts @ slopes))


def row_losses(values: np.ndarray, validation: TrainingData, pairwise: bool) -> np.ndarray:
    """Each row's log loss after calibration, or its squared error."""
    if not validation.n_classes:
        return np.asarray(np.square(values[:, 0] - validation.y))
    _, logits = _logits_over_true_class(values, validation, pairwise)
    return np.asarray(logsumexp(logits.astype(float), axis=0))


def _logits_over_true_class(values: np.ndarray, validation: TrainingData, pairwise: bool) -> tuple[float, np.ndarray]:
    """The calibration's slope; and each class's logit less the true class's, of shape (n_classes, n_validation)."""
    scores = class_scores(values, validation.n_classes, pairwise)
    softmax = fit_softmax(scores, validation.y, validation.weight)
    logits = (softmax.slope * scores + softmax.biases).T
    true_logits = logits[validation.y, np.arange(len(validation))]
    return softmax.slope, (logits - true_logits).astype(np.float32)


def _losses(errors: np.ndarray, validation: TrainingData) -> np.ndarray:
    """The loss of each blend. Measured from the true class's logit, the log loss is a log of a sum of exponentials."""
    shares = validation.weight / validation.weight.sum()
    if validation.n_classes:
        return np.asarray(np.log(np.exp(np.minimum(errors, _LARGEST_LOGIT)).sum(axis=1)) @ shares)
    return np.asarray(np.square(errors[:, 0]) @ shares)
