"""About what a prediction costs, so that an analysis can take as many rows as it can afford."""

from kernevo import limits
from kernevo.data.features import Features, is_sparse
from kernevo.kernels import Kernel
from kernevo.kernels.string_inputs import string_features
from kernevo.model.expansion import Expansion

_STEPS_A_BASE_KERNEL = 4  # for each pair of rows, on top of one step for each column
_STEPS_A_STRING = 30  # roughly the number of features that two cells share


def steps_a_row(svm: Expansion) -> float:
    """About what it costs to predict one row."""
    nodes = [node for member in svm.members for node in member.kernel.nodes() if node.size]
    steps = 0.0
    for node in nodes:
        if node.size > sum(child.size for child in node.children):  # a base kernel or a norm
            steps += _STEPS_A_BASE_KERNEL + _width(node, svm.support)
    return max(steps * (min(len(svm.support), limits.SERIES_ROWS) if svm.key else len(svm.support)), 1.0)


def _width(node: Kernel, support: Features) -> float:
    """How many numbers of a row the base kernel reads."""
    columns = node.spaces[0].columns
    if string_features(node.spaces[:1]):
        return _STEPS_A_STRING
    if columns:
        return sum(len(support.blocks[name].places) for name in columns)
    if is_sparse(support.matrix):
        return float(support.matrix.nnz / max(len(support), 1))
    return support.width
