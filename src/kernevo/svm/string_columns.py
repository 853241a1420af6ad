"""The leaves of a space of strings' features. Those rows are long, so their sums are kept and they are not."""

import threading
from collections.abc import Callable

import numpy as np

from kernevo.features import SparseRows
from kernevo.kernels.expression import Expression
from kernevo.strings.products import distinct_ids, fill_symmetric, narrowed
from kernevo.svm.buffers import Allowance, aligned, pad, padded
from kernevo.svm.layouts import sparse_leaf
from kernevo.svm.leaf import Leaf, Memo
from kernevo.svm.native.lanes import FLOAT_BYTES

#: Up to so many rows a whole matrix is made at once. It takes 244 MiB.
WHOLE_ROWS = 8_000


class StringColumns:
    """As `Columns`, for `count` rows that `find_rows` makes afresh each time. Threads may share it."""

    def __init__(self, find_rows: Callable[[], SparseRows], count: int, memos: Allowance | None, threads: int) -> None:
        self._find_rows = find_rows
        self._count = count
        self._memos = memos
        self._threads = threads
        self._leaves: dict[str, Leaf] = {}
        self._lock = threading.Lock()

    @property
    def rows(self) -> SparseRows:
        return self._find_rows()

    def leaf(self, node: Expression, is_read_whole: bool) -> Leaf:
        """For a dot product or a squared distance."""
        if not is_read_whole or self._count > WHOLE_ROWS:
            rows = self.rows
            return sparse_leaf(narrowed(rows, distinct_ids(rows)), node)
        with self._lock:
            if node.key in self._leaves:
                return self._leaves[node.key]
            leaf = self._whole_leaf(node)
            if self._memos and self._memos.take(FLOAT_BYTES * self._count * padded(self._count)):
                self._leaves[node.key] = leaf
            return leaf

    def _whole_leaf(self, node: Expression) -> Leaf:
        count = self._count
        matrix = aligned(count, padded(count))
        fill_symmetric(matrix, node.op, self.rows, self._threads)
        matrix[:, count:] = matrix[:, count - 1 : count]
        return Leaf(pad(matrix.diagonal()), memo=Memo(matrix, is_filled=np.ones(count, np.int32)))
