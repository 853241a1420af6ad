"""totals: after the final fit, the shift with which a model's means add up to the training targets.

Huber's loss discounts a heavy tail, a blend of logs falls short of the blend of their means, and a prediction that
stops at 0 gains a little. None of those errors averages out.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from kernevo.analysis.costs import steps_a_row
from kernevo.fitting.configuration import Configuration
from kernevo.model.expansion import Expansion, Member
from kernevo.model.heads import Head, ValueHead
from kernevo.model.losses import Pinball
from kernevo.svm.data import TrainingData

_TRIAL_ROWS = 250
_FEWEST_ROWS = 2_000
_FEWEST_COSTLY_ROWS = 500  # of a model on which those would take more than `_CHEAP_STEPS`
_CHEAP_STEPS = 2e9
_STANDARD_ERROR = 0.005  # of the total, where a sample stands for the rows
_ALWAYS_AFFORDABLE_ROWS = 4_000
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
    if data.series:  # `fitted_series` has balanced each of them
        return heads
    if not configuration.rules.svm.follows_noise or (head.has_log_link and not configuration.strategy.finds_structure):
        return heads
    mean = float(np.average(head.labels(data.y), weights=data.weight))
    both = _with_formula_beside(expansion)
    sample = data.sample(_rows_needed(head, both, data, mean), np.random.default_rng(0))
    shares = _shares_with_mean(head.labels(sample.y), sample.weight, mean)
    values, formula_values = np.hsplit(both(sample.features), 2)
    return _with_mean(head, values, shares, mean), _with_mean(formula_head, formula_values, shares, mean)


def _with_formula_beside(blend: Expansion) -> Expansion:
    """The blend with a second output, which is its first member's alone. The two then share their distances."""
    members = []
    for member in blend.members:
        weights = np.array([member.weight, 1.0 if member is blend.members[0] else 0.0])
        members.append(Member(member.kernel, member.C, 1.0, member.coefficients * weights, member.intercepts * weights))
    return replace(blend, members=tuple(members))


def _rows_needed(head: ValueHead, expansion: Expansion, data: TrainingData, mean: float) -> int:
    """Predicting every row can take as long as the fit did. The smaller the errors, the fewer rows tell their total."""
    if len(data) <= _FEWEST_ROWS or not mean:
        return _FEWEST_ROWS
    trial = data.sample(_TRIAL_ROWS, np.random.default_rng(0))
    errors = (head.predictions(expansion(trial.features)[:, :1]) - head.labels(trial.y)) / mean
    needed = np.average(np.square(errors), weights=trial.weight) / _STANDARD_ERROR**2
    affordable = _AFFORDABLE_PAIRS // (len(expansion.members) * len(expansion.support) or 1)
    fewest = np.clip(_CHEAP_STEPS / steps_a_row(expansion), _FEWEST_COSTLY_ROWS, _FEWEST_ROWS)
    return int(np.clip(needed, fewest, max(affordable, _ALWAYS_AFFORDABLE_ROWS)))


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
