"""Probabilities and decision thresholds, fitted to the decision values of validation rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from kernevo.svm.confusion import confusion, confusion_merit

__all__ = ["Calibration", "confusion", "confusion_merit", "fit_softmax", "shrunk_softmax", "tuned_offsets"]

#: Scores a stack of confusion matrices, of shape (n, n_classes, n_classes). Higher is better.
Merit: TypeAlias = Callable[[np.ndarray], np.ndarray]

# The slopes here are for scores of unit spread.
_INITIAL_SLOPE = 2.0
_LEAST_SLOPE = 1e-3  # positive, so that the order of the SVM's values is kept
_PRIOR_ROWS = 0.5  # Jeffreys' prior: added to each class, so that an absent one has a finite bias
_MOST_LABEL_SMOOTHING = 0.25  # so that the labels still count in a handful of rows

# Newton's method, with a backtracking line search.
_MOST_NEWTON_STEPS = 40
_MOST_HALVINGS = 12
_LONGEST_STEP = 8  # in any parameter: where the softmax saturates, the Hessian vanishes and a full step is wild
_HESSIAN_RIDGE = 1e-8  # a shift of all biases changes nothing, so the Hessian itself is singular
_LEAST_DECREMENT = 1e-7  # twice the fall in loss that a step promises; less is convergence

# Thresholds.
_PRIOR_EXPONENTS = (1, 0.75, 1.25, 0.5, 0.25, 0)  # ties go to the earlier, and 1 suits a balanced metric
_ABSENT_CLASS_ROWS = 1e-3  # keeps the logarithm of an absent class's prior finite
_TIE_ROWS = 0.5  # cuts tie if their merits differ by so many rows of the rarer class
_LEAST_TIE_CLASS_SIZE = 100  # a smaller class counts as this large, or too many cuts would tie


class Calibration(NamedTuple):
    """The probabilities are softmax(slope·scores + biases)."""

    slope: float
    biases: np.ndarray  # (n_classes,)
    log_loss: float  # on the rows that it was fitted to, without label smoothing


def fit_softmax(scores: np.ndarray, y: np.ndarray, weight: np.ndarray, biased: bool = True) -> Calibration:
    """Platt scaling for any number of classes: the slope and biases that minimise the weighted log loss.

    `scores` has shape (n_rows, n_classes), and `y` holds class numbers. Unless `biased`, the biases are 0.
    The labels are smoothed as Platt's are, which keeps the slope finite on separable rows.
    """
    n_rows, n_classes = scores.shape
    row_shares = weight / weight.sum()
    centre = row_shares @ scores if biased else np.zeros(n_classes)
    centred = scores - centre
    spread = float(np.sqrt(row_shares @ np.square(centred).sum(axis=1))) or 1.0
    standardised = np.ascontiguousarray(centred.T / spread)

    class_shares = np.bincount(y, row_shares, n_classes)
    prior = (class_shares + _PRIOR_ROWS / n_rows) / (1 + _PRIOR_ROWS * n_classes / n_rows)
    # One imagined row of each class, spread over the real ones.
    label_smoothing = min(1 / n_rows, _MOST_LABEL_SMOOTHING)
    true_class_score = row_shares @ standardised[y, np.arange(n_rows)]
    random_class_score = prior @ standardised @ row_shares
    smoothed_score = (1 - label_smoothing) * true_class_score + label_smoothing * random_class_score

    objective = _SoftmaxLoss(standardised, row_shares, np.append(smoothed_score, prior), biased)
    initial_biases = np.log(prior) if biased else np.zeros(n_classes)
    best = objective.minimise(np.append(_INITIAL_SLOPE, initial_biases))

    slope = float(best.theta[0] / spread)
    biases = best.theta[1:] - slope * centre
    true_class_logit = float(best.theta[0] * true_class_score + class_shares @ best.theta[1:])
    return Calibration(slope, biases, best.log_partition - true_class_logit)


def shrunk_softmax(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Calibration:
    """As `fit_softmax`, drawn towards the fit with no biases as far as theirs could be chance (James and Stein, 1961).

    The `log_loss` is that of the full fit.
    """
    full = fit_softmax(scores, y, weight)
    plain = fit_softmax(scores, y, weight, biased=False)
    effective_rows = weight.sum() ** 2 / (weight @ weight)
    deviance = 2 * effective_rows * (plain.log_loss - full.log_loss)
    by_chance = max(scores.shape[1] - 3, 0)  # the free biases, less two
    kept = 1 - by_chance / deviance if deviance > by_chance else float(not by_chance)
    return Calibration(kept * full.slope + (1 - kept) * plain.slope, kept * full.biases, full.log_loss)


class _Point(NamedTuple):
    """The softmax at one value of its parameters."""

    theta: np.ndarray  # the slope, then the biases
    probabilities: np.ndarray  # (n_classes, n_rows)
    log_partition: float  # the rows' mean of log Σ exp(logits)
    loss: float


@dataclass(frozen=True, eq=False)
class _SoftmaxLoss:
    """The log loss as a function of θ = (slope, biases): the mean log partition, less `target_moments`·θ."""

    scores: np.ndarray  # (n_classes, n_rows)
    row_shares: np.ndarray  # (n_rows,), summing to 1
    target_moments: np.ndarray  # under the smoothed labels: the mean score of the true class, then each class's share
    fits_biases: bool

    def minimise(self, theta: np.ndarray) -> _Point:
        """Newton's method from `theta`, with the slope kept at `_LEAST_SLOPE` or above."""
        point = self._at(theta)
        for _ in range(_MOST_NEWTON_STEPS):
            gradient, hessian = self._derivatives(point)
            step = self._newton_step(gradient, hessian)
            if gradient @ step < _LEAST_DECREMENT:
                break
            better = self._line_search(point, step)
            if better is None:
                break
            point = better
        return point

    def _at(self, theta: np.ndarray) -> _Point:
        logits = theta[0] * self.scores + theta[1:, None]
        largest = logits.max(axis=0)
        odds = np.exp(logits - largest)
        total = odds.sum(axis=0)
        log_partition = float(self.row_shares @ (np.log(total) + largest))
        loss = log_partition - float(self.target_moments @ theta)
        return _Point(theta, odds / total, log_partition, loss)

    def _derivatives(self, point: _Point) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian. A slope that presses on its bound is taken out of both."""
        expected_scores = (point.probabilities * self.scores).sum(axis=0)
        deviations = self.scores - expected_scores
        weighted = point.probabilities * self.row_shares
        predicted_shares = weighted.sum(axis=1)
        gradient = np.concatenate([[self.row_shares @ expected_scores], predicted_shares]) - self.target_moments
        hessian = np.empty((len(gradient), len(gradient)))
        hessian[1:, 1:] = np.diag(predicted_shares) - weighted @ point.probabilities.T
        weighted *= deviations
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(axis=1)
        hessian[0, 0] = np.vdot(weighted, deviations)
        if point.theta[0] <= _LEAST_SLOPE and gradient[0] > 0:
            gradient[0] = 0
            hessian[0, 1:] = hessian[1:, 0] = 0
        return gradient, hessian

    def _newton_step(self, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """What to subtract from θ."""
        n_free = len(gradient) if self.fits_biases else 1
        regularised = hessian + _HESSIAN_RIDGE * np.eye(len(gradient))
        step = np.zeros(len(gradient))
        step[:n_free] = np.linalg.solve(regularised[:n_free, :n_free], gradient[:n_free])
        return step

    def _line_search(self, start: _Point, step: np.ndarray) -> _Point | None:
        """Halves the step until the loss falls. Returns None if it never does."""
        step = step / max(1, np.abs(step).max() / _LONGEST_STEP)
        for _ in range(_MOST_HALVINGS):
            theta = start.theta - step
            theta[0] = max(theta[0], _LEAST_SLOPE)
            point = self._at(theta)
            if point.loss < start.loss:
                return point
            step /= 2
        return None


def tuned_offsets(logits: np.ndarray, y: np.ndarray, weight: np.ndarray, merit: Merit) -> np.ndarray:
    """Tunes the decision rule for a metric: what to add to the logits so that their argmax has the best `merit`.

    `logits` has shape (n_rows, n_classes), and the result has shape (n_classes,).
    """
    if logits.shape[1] > 2:
        return _logit_adjustment(logits, y, weight, merit)
    return _binary_threshold(logits, y, weight, merit)


def _logit_adjustment(logits: np.ndarray, y: np.ndarray, weight: np.ndarray, merit: Merit) -> np.ndarray:
    """The classes share one setting: the power of its prior by which each class's probability is divided."""
    n_classes = logits.shape[1]
    log_prior = np.log(np.bincount(y, weight, n_classes) / weight.sum() + _ABSENT_CLASS_ROWS / len(y))
    options = [-exponent * log_prior for exponent in _PRIOR_EXPONENTS]
    matrices = [confusion(y, (logits + offsets).argmax(axis=1), weight, n_classes) for offsets in options]
    best = int(merit(np.array(matrices)).argmax())
    return np.asarray(options[best])


def _binary_threshold(logits: np.ndarray, y: np.ndarray, weight: np.ndarray, merit: Merit) -> np.ndarray:
    """Two classes get a free threshold: a cut between each two neighbouring margins is tried."""
    margins, ranks = np.unique(logits[:, 1] - logits[:, 0], return_inverse=True)
    if len(margins) == 1:
        return np.zeros(2)
    weight_at_margin = np.bincount(2 * ranks + y, weight, 2 * len(margins)).reshape(-1, 2)  # by true class
    cumulative = np.cumsum(weight_at_margin, axis=0)
    below_cut = cumulative[:-1]
    above_cut = (cumulative[-1] - below_cut).clip(min=0)
    merits = merit(np.stack([below_cut, above_cut], axis=2))
    # The merit is flat and noisy near its top, so take the middle of the cuts that tie with the best.
    tolerance = _TIE_ROWS / max(np.bincount(y).min(), _LEAST_TIE_CLASS_SIZE)
    tied = np.flatnonzero(merits >= merits.max() - tolerance)
    cut = tied[len(tied) // 2]
    threshold = (margins[cut] + margins[cut + 1]) / 2
    return np.array([0.0, -threshold])
