"""How the variance of a formula's fitted function divides among its terms."""

from collections.abc import Sequence

import numpy as np

from kernevo.data.features import Features, is_sparse
from kernevo.kernels import Kernel
from kernevo.kernels.products import terms_of
from kernevo.kernels.string_inputs import string_features
from kernevo.model.expansion import Expansion
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.labelled import Dataset

MOST_ROWS = 1_000
_FEWEST_ROWS = 100
_AFFORDABLE_STEPS = 5e7  # each is one column of one pair of rows
_STEPS_A_BASE_KERNEL = 4  # for a pair of rows, beside its columns'
_STEPS_A_STRING = 30  # about the features that two cells share


def training_shares(blend: Expansion, formula: Kernel, C: float, training: Dataset, encoder: Encoder) -> list[float]:
    """Each term's share, in the formula's order, on a sample of the training rows."""
    if len(terms_of(formula)) == 1:
        return [1.0]
    svm = blend.alone(formula, C)
    rows, chances = _unusual_first(training, _sample_size(svm))
    return _shares(svm, encoder(training.table[rows]), training.weight[rows] / chances)


def _unusual_first(training: Dataset, size: int) -> tuple[np.ndarray, np.ndarray]:
    """About so many rows, and the chance that each had of being drawn.

    A few rows may hold most of a term's variance, as those with a rare flag do. They have far targets or a rare class,
    so such rows get a greater chance.
    """
    if len(training) <= size:
        return np.arange(len(training)), np.ones(len(training))
    targets = training.numeric_targets()
    surprises = 1 / np.bincount(targets)[targets] if training.is_classification else (targets - targets.mean()) ** 2
    masses = training.weight * (1 + surprises / (surprises.mean() or 1))
    chances = np.minimum(size * masses / masses.sum(), 1)
    order = np.argsort(targets, kind="stable")  # a systematic sample in this order is stratified by the target
    rows = order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0]
    return rows, chances[rows]


def support_shares(blend: Expansion, formula: Kernel, C: float) -> list[float]:
    """The same on a sample of the support vectors, for a file that has no shares."""
    if len(terms_of(formula)) == 1:
        return [1.0]
    svm = blend.alone(formula, C)
    count = min(_sample_size(svm), len(blend.support))
    rows = np.sort(np.random.default_rng(0).choice(len(blend.support), count, replace=False))
    return _shares(svm, blend.support[rows], np.ones(len(rows)))


def are_shares_of(shares: Sequence[object], formula: Kernel) -> bool:
    are_fractions = all(isinstance(share, int | float) and 0 <= share <= 1 for share in shares)
    return are_fractions and len(shares) == len(terms_of(formula))


def steps_a_row(svm: Expansion) -> float:
    """About what it costs to predict one row."""
    nodes = [node for member in svm.members for node in member.kernel.nodes() if node.size]
    steps = 0.0
    for node in nodes:
        if node.size > sum(child.size for child in node.children):  # a base kernel or a norm
            steps += _STEPS_A_BASE_KERNEL + _width(node, svm.support)
    return max(steps * len(svm.support), 1.0)


def _width(node: Kernel, support: Features) -> float:
    """How many numbers of a row it reads."""
    columns = node.spaces[0].columns
    if string_features(node.spaces[:1]):
        return _STEPS_A_STRING
    if columns:
        return sum(len(support.blocks[name].places) for name in columns)
    if is_sparse(support.matrix):
        return float(support.matrix.nnz / max(len(support), 1))
    return support.width


def _sample_size(svm: Expansion) -> int:
    return int(np.clip(_AFFORDABLE_STEPS / steps_a_row(svm), _FEWEST_ROWS, MOST_ROWS))


def _shares(svm: Expansion, rows: Features, weight: np.ndarray) -> list[float]:
    """Each term's variance, summed over the outputs, as a share of the sum of all of theirs."""
    terms = terms_of(svm.members[0].kernel)
    variances = np.array([_variance(svm.part(term)(rows, may_compile=False), weight) for term in terms])
    if not variances.any():
        variances[:] = 1
    variances /= variances.max()  # so that the sum cannot overflow
    return (variances / variances.sum()).tolist()


def _variance(values: np.ndarray, weight: np.ndarray) -> float:
    if not weight.any():
        return 0.0
    with np.errstate(all="ignore"):
        changes = values - values[0]  # so that a constant has exactly none
        deviations = changes - np.average(changes, axis=0, weights=weight)
        variance = np.average(np.square(deviations).sum(axis=1), weights=weight)
    return float(variance) if np.isfinite(variance) else 0.0
