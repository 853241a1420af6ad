"""Making the predictions of a transformed target its means (after Duan, 1983), from out-of-fold values."""

from dataclasses import replace

import numpy as np

from kernevo.model.heads import ValueHead
from kernevo.model.losses import SquaredError
from kernevo.model.transforms import Transform
from kernevo.svm.data import TrainingData


def smeared(head: ValueHead, values: np.ndarray, validation: TrainingData) -> ValueHead:
    """The head whose predictions from these values have the targets' total.

    A square root loses the residuals' variance, which is added back. The factor is a ratio of totals, and not Duan's
    mean of ratios, which a few wild residuals among the smallest targets would inflate for all.
    """
    if head.transform is None or not isinstance(head.loss, SquaredError):
        return head
    if validation.series:  # each gets a factor of its own, in its size
        return head
    weight = validation.weight
    fitted = values[:, 0].astype(float)
    if validation.splitting.runs_forward:
        fitted += _forecast_bias(validation.y - fitted, validation)
    offset = 0.0
    if head.transform is Transform.SQRT:
        offset = float(np.average(np.square(validation.y - fitted), weights=weight)) * head.scale**2
    true_total = weight @ head.labels(validation.y)
    predicted_total = weight @ (head.labels(fitted) + offset)
    if not (true_total > 0 and predicted_total > 0):
        return head
    return replace(head, smearing_factor=float(true_total / predicted_total), smearing_offset=offset)


def _forecast_bias(residuals: np.ndarray, validation: TrainingData) -> np.ndarray:
    """Each fold's straight line through its residuals in time: a missed level or trend is no spread."""
    splitting = validation.splitting
    assert splitting.given is not None
    times = np.zeros(len(residuals)) if splitting.times is None else splitting.times
    bias = np.zeros(len(residuals))
    for is_in_fold in splitting.given.validation:
        if is_in_fold.any():
            bias[is_in_fold] = _line(times[is_in_fold], residuals[is_in_fold], validation.weight[is_in_fold])
    return bias


def _line(times: np.ndarray, residuals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted least-squares line, at each of the times."""
    level = np.average(residuals, weights=weight)
    if not np.ptp(times):
        return np.full(len(times), level)
    centred = times - np.average(times, weights=weight)
    slope = (weight * centred) @ residuals / (weight @ np.square(centred))
    return np.asarray(level + slope * centred)
