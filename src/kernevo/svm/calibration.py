"""Probabilities and decision thresholds, from decision values of rows that the SVM did not learn from."""

from collections.abc import Callable

import numpy as np

_LEAST_SLOPE = 1e-3


def fit_softmax(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray, biased: bool = True
) -> tuple[float, np.ndarray, float]:
    """The slope and biases that minimise the log loss of softmax(slope·scores + biases), and that loss.

    It is Newton's method on targets smoothed as Platt's are, which keeps the slope finite on separable rows.
    The slope stays positive, so that the order of the SVM's values is kept.
    """
    n, classes = scores.shape
    share = weight / weight.sum()
    spread = float(np.sqrt(share @ np.square(scores - share @ scores * biased).sum(axis=1))) or 1.0
    centre = share @ scores * biased
    s = np.ascontiguousarray((scores - centre).T / spread)
    mass = np.bincount(y, share, classes)
    prior = (mass + 0.5 / n) / (1 + 0.5 * classes / n)
    # One imagined row of each class, spread over the real ones.
    doubt = min(1 / n, 0.25)
    own = s[y, np.arange(n)]
    wanted = np.r_[(1 - doubt) * (share @ own) + doubt * (prior @ s @ share), prior]
    free = slice(None) if biased else slice(1)

    def loss_at(theta: np.ndarray) -> tuple[float, np.ndarray, float]:
        logits = theta[0] * s + theta[1:, None]
        top = logits.max(axis=0)
        odds = np.exp(logits - top)
        total = odds.sum(axis=0)
        normaliser = float(share @ (np.log(total) + top))
        return normaliser - float(wanted @ theta), odds / total, normaliser

    theta = np.r_[2.0, np.log(prior) * biased]
    loss, p, normaliser = loss_at(theta)
    for _ in range(40):
        mean = (p * s).sum(axis=0)
        weighted, apart = p * share, s - mean
        gradient = np.r_[share @ mean, weighted.sum(axis=1)] - wanted
        hessian = np.empty((classes + 1, classes + 1))
        hessian[1:, 1:] = np.diag(weighted.sum(axis=1)) - weighted @ p.T
        weighted *= apart
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(axis=1)
        hessian[0, 0] = np.vdot(weighted, apart)
        if theta[0] <= _LEAST_SLOPE and gradient[0] > 0:
            gradient[0] = hessian[0, 1:] = hessian[1:, 0] = 0
        step = np.zeros(classes + 1)
        step[free] = np.linalg.solve((hessian + 1e-8 * np.eye(classes + 1))[free, free], gradient[free])
        if gradient @ step < 1e-7:
            break
        step /= max(1, np.abs(step).max() / 8)
        for _ in range(12):
            trial = theta - step
            trial[0] = max(trial[0], _LEAST_SLOPE)
            outcome = loss_at(trial)
            if outcome[0] < loss:
                break
            step /= 2
        else:
            break
        theta, (loss, p, normaliser) = trial, outcome
    slope = float(theta[0] / spread)
    return slope, theta[1:] - slope * centre, normaliser - float(theta[0] * (share @ own) + mass @ theta[1:])


def tuned_offsets(
    logits: np.ndarray, y: np.ndarray, weight: np.ndarray, merit: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """What to add to the logits so that their largest scores best. `merit` rates a stack of confusion matrices.

    Two classes get a free threshold. More share one setting: how far each class's prior is divided out.
    """
    classes = logits.shape[1]
    if classes > 2:
        log_prior = np.log(np.bincount(y, weight, classes) / weight.sum() + 1e-3 / len(y))
        options = [-strength * log_prior for strength in (1, 0.75, 1.25, 0.5, 0.25, 0)]
        merits = merit(np.array([confusion(y, (logits + o).argmax(axis=1), weight, classes) for o in options]))
        return np.asarray(options[int(merits.argmax())])
    margins, index = np.unique(logits[:, 1] - logits[:, 0], return_inverse=True)
    if len(margins) == 1:
        return np.zeros(2)
    below = np.cumsum(np.bincount(2 * index + y, weight, 2 * len(margins)).reshape(-1, 2), axis=0)
    merits = merit(np.stack([below[:-1], (below[-1] - below[:-1]).clip(min=0)], axis=2))
    # The merit is flat and noisy near its top: take the middle of the cuts that are as good, to within one row's worth.
    near = np.flatnonzero(merits >= merits.max() - 0.5 / max(np.bincount(y).min(), 100))
    cut = near[len(near) // 2]
    return np.array([0.0, -(margins[cut] + margins[cut + 1]) / 2])


def confusion(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray, classes: int) -> np.ndarray:
    """True classes down, predicted classes across."""
    return np.bincount(y * classes + predicted, weight, classes * classes).reshape(classes, classes)


def confusion_merit(name: str, matrices: np.ndarray, positive: int) -> np.ndarray:
    """A metric of confusion matrices, over the last two axes. Classes without rows are left out."""
    hits, actual = np.diagonal(matrices, axis1=-2, axis2=-1), matrices.sum(axis=-1)
    present = actual > 0
    if name == "accuracy":
        return np.asarray(hits.sum(axis=-1) / actual.sum(axis=-1))
    if name == "f1":
        each = 2 * hits / np.maximum(actual + matrices.sum(axis=-2), 1e-300)
        return np.asarray(each[..., positive] if hits.shape[-1] == 2 else each.sum(axis=-1) / present.sum(axis=-1))
    recalls = hits / np.where(present, actual, 1)
    if name == "balanced_accuracy":
        return np.asarray(recalls.sum(axis=-1) / present.sum(axis=-1))
    return np.asarray(np.prod(np.where(present, recalls, 1) ** (1 / present.sum(axis=-1, keepdims=True)), axis=-1))
