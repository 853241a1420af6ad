"""The leaves of an input with feature ids. Its rows are long, so their sums are kept and they are not."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import numpy as np

from kernevo.data.features import SparseRows
from kernevo.kernels import Kernel
from kernevo.kernels.expression import Expression
from kernevo.native.buffers import Allowance, aligned, pad, padded
from kernevo.native.lanes import FLOAT_BYTES
from kernevo.strings.products import distinct_ids, fill_symmetric, narrowed
from kernevo.svm.leaf import Leaf, Memo
from kernevo.svm.leaves import Leaves

WHOLE_ROWS = 8_000  # up to so many, a whole matrix is made at once. It takes 244 MiB
_USUAL_ALLOWANCE = 10**9  # bytes, a little less than half the default memory
_DENSE_SHARE = 0.25  # of the cells, from which dense rows are faster and take no more room


@dataclass(frozen=True)
class SumResources:
    """The bytes in which such sums may be kept, and the threads that make a whole matrix of them."""

    memos: Allowance = field(default_factory=lambda: Allowance(0))
    threads: int = 1


def rows_that_stay_whole(kernels: Iterable[Kernel]) -> int | None:
    """The most on which all these kernels' sums over feature ids can usually be kept at once, if they have any."""
    keys = {leaf.key for kernel in kernels for leaf in kernel.expression.leaves() if leaf.space.has_feature_ids}
    return min(WHOLE_ROWS, math.isqrt(_USUAL_ALLOWANCE // (FLOAT_BYTES * len(keys)))) if keys else None


def can_share_sums(kernel: Kernel, n_rows: int) -> bool:
    """Whether the members of a blend like this kernel can, on so many rows. If not, each would cost as much as all."""
    return n_rows <= 2 * WHOLE_ROWS or not any(space.has_feature_ids for space in kernel.spaces)


class HashedLeaves:
    """As `Leaves`, for `count` rows that `find_rows` makes afresh each time. Threads may share it."""

    def __init__(self, find_rows: Callable[[], SparseRows], count: int, resources: SumResources) -> None:
        self._find_rows = find_rows
        self._count = count
        self._resources = resources
        self._in_use = WeakValueDictionary[tuple[str, bool], Leaf]()
        self._kept: list[Leaf] = []
        self._lock = threading.Lock()

    @property
    def rows(self) -> SparseRows:
        """Worked out afresh."""
        return self._find_rows()

    def leaf(self, node: Expression, is_read_whole: bool) -> Leaf:
        """For a dot product or a squared distance."""
        is_whole = is_read_whole and self._count <= WHOLE_ROWS
        with self._lock:
            leaf = self._in_use.get((node.key, is_whole))
            if leaf is None:
                leaf = self._whole_leaf(node) if is_whole else self._leaf_on_demand(node)
                self._in_use[node.key, is_whole] = leaf
            return leaf

    def _whole_leaf(self, node: Expression) -> Leaf:
        count = self._count
        matrix = aligned(count, padded(count))
        fill_symmetric(matrix, node.op, self.rows, self._resources.threads)
        matrix[:, count:] = matrix[:, count - 1 : count]
        leaf = Leaf(pad(matrix.diagonal()), memo=Memo(matrix, is_filled=np.ones(count, np.int32)))
        if self._resources.memos.take(matrix.nbytes):
            self._kept.append(leaf)
        return leaf

    def _leaf_on_demand(self, node: Expression) -> Leaf:
        rows = self.rows
        rows = narrowed(rows, distinct_ids(rows))
        is_dense = rows.nnz >= _DENSE_SHARE * math.prod(rows.shape)
        leaf = Leaves(rows.toarray() if is_dense else rows, self._resources.memos).leaf(node)
        if leaf.memo:
            self._kept.append(leaf)
        return leaf
