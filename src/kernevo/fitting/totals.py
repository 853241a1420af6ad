"""totals: after the final fit, the shift with which a model's means add up to the training targets.

Huber's loss discounts a heavy tail, a blend of logs falls short of the blend of their means, and a prediction that
stops at 0 gains a little. None of those errors averages out.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from kernevo.fitting.calibrate import BlendValues
from kernevo.fitting.configuration import Configuration
from kernevo.model.heads import Head, ValueHead
from kernevo.model.losses import Pinball
from kernevo.svm.data import TrainingData

_LARGEST_SHIFT = 10.0
_HEADROOM = 3.0  # under a log link, predictions follow a tangent past this many times the largest fitted mean
_ROUNDING = 1e-9  # targets whose deviation is below this share of their mean are constant


def balanced(
    heads: tuple[Head, Head], in_sample: BlendValues, data: TrainingData, configuration: Configuration
) -> tuple[Head, Head]:
    """The blend's head and its formula's, each shifted so that its predictions have the mean of `data`'s targets.

    A quantile, a textbook SVM and a GLM on a given kernel stay as they are.
    """
    head, formula_head = heads
    if not isinstance(head, ValueHead) or not isinstance(formula_head, ValueHead) or isinstance(head.loss, Pinball):
        return heads
    if not configuration.rules.svm.follows_noise or (head.has_log_link and not configuration.strategy.finds_structure):
        return heads
    mean = float(np.average(head.labels(data.y), weights=data.weight))
    shares = _shares_with_mean(head.labels(in_sample.data.y), in_sample.data.weight, mean)
    return (
        _with_mean(head, in_sample.values, shares, mean),
        _with_mean(formula_head, in_sample.formula_values, shares, mean),
    )


def _shares_with_mean(y: np.ndarray, weight: np.ndarray, mean: float) -> np.ndarray:
    """The fitted rows' weights, tilted so that their targets have the whole table's mean (Deville and Särndal, 1992).

    A time limit or Ctrl-C may leave the fit only a sample, whose sampling error would otherwise shift every prediction.
    """
    shares = weight / weight.sum()
    deviations = y - shares @ y
    variance = shares @ np.square(deviations)
    if variance <= np.square(_ROUNDING * mean):
        return shares
    return np.asarray(shares * (1 + (mean - shares @ y) * deviations / variance))


def _with_mean(head: ValueHead, values: np.ndarray, shares: np.ndarray, mean: float) -> ValueHead:
    if head.has_log_link:  # the largest of such noisy targets would let a far row's prediction grow for too long
        head = replace(head, largest=min(head.largest, _HEADROOM * float(head.predictions(values).max())))

    def excess(shift: float) -> float:
        return float(shares @ replace(head, shift=shift).predictions(values)) - mean

    if not excess(-_LARGEST_SHIFT) < 0 < excess(_LARGEST_SHIFT):
        return head
    return replace(head, shift=float(brentq(excess, -_LARGEST_SHIFT, _LARGEST_SHIFT)))
