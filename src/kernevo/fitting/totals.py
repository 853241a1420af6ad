"""totals: after the final fit, the shift with which a model's means add up to the training targets.

Huber's loss discounts a heavy tail, a blend of logs falls short of the blend of their means, and a prediction that
stops at 0 gains a little. None of those errors averages out.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from kernevo.data.splits import even_draw
from kernevo.fitting.configuration import Configuration
from kernevo.model.expansion import Expansion
from kernevo.model.heads import Head, ValueHead
from kernevo.model.losses import Pinball
from kernevo.svm.data import TrainingData

_FEWEST_ROWS = 4_000
_AFFORDABLE_PAIRS = 2**27  # of a row and a member's support vector
_LARGEST_SHIFT = 10.0
_HEADROOM = 3.0  # times the largest fitted mean
_ROUNDING = 1e-9  # of the mean


def balanced(
    heads: tuple[Head, Head], expansion: Expansion, data: TrainingData, configuration: Configuration
) -> tuple[Head, Head]:
    """The blend's head and its formula's. A textbook SVM stays as it is, and so does a GLM on a given kernel."""
    head, formula_head = heads
    if not isinstance(head, ValueHead) or not isinstance(formula_head, ValueHead) or isinstance(head.loss, Pinball):
        return heads
    if not configuration.rules.svm.follows_noise or (head.has_log_link and not configuration.strategy.finds_structure):
        return heads
    most = max(_FEWEST_ROWS, _AFFORDABLE_PAIRS // (len(expansion.members) * len(expansion.support) or 1))
    sample = data.at_true_rate(even_draw(data.strata, most, np.random.default_rng(0)))
    mean = float(np.average(head.labels(data.y), weights=data.weight))
    shares = _shares_with_mean(head.labels(sample.y), sample.weight, mean)
    by_member = expansion.by_member(sample.features)
    formula_values = by_member[0] / expansion.members[0].weight
    return _with_mean(head, by_member.sum(axis=0), shares, mean), _with_mean(formula_head, formula_values, shares, mean)


def _shares_with_mean(y: np.ndarray, weight: np.ndarray, mean: float) -> np.ndarray:
    """A sample's weights, tilted so that its targets have the whole table's mean (Deville and Särndal, 1992)."""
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
