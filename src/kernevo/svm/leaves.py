"""The rows of one space, with the leaves of their column sums kept for later kernels."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from kernevo.data.features import Rows, is_sparse
from kernevo.kernels.expression import Expression
from kernevo.native import rows as native
from kernevo.native.buffers import Allowance, padded
from kernevo.native.lanes import FLOAT_BYTES
from kernevo.svm.layouts import DenseLayout, mismatch_leaf, sparse_leaf
from kernevo.svm.leaf import Leaf, Memo

__all__ = ["Leaf", "Leaves"]

_MOST_KEPT_LEAVES = 32  # each holds a copy of the rows

# What making a leaf's row costs, as a multiple of keeping the row in fresh memory and reading it from there.
_COST_OF_A_COLUMN = 0.0125  # a dense one of a dot product or a distance
_COST_OF_A_DECAYING_COLUMN = 0.04
_COST_OF_AN_ENTRY = 0.125  # a flag or a sparse entry


class Leaves:
    """Makes the `Leaf` of each column sum over `rows`, of shape (n_rows, n_columns). Threads may share it.

    With `memos`, rows of distances and dot products are kept too, while that allowance lasts.
    """

    def __init__(self, rows: Rows, memos: Allowance | None = None) -> None:
        self.rows = rows
        self.count = rows.shape[0]
        self._memos = memos
        self._leaves: dict[str, Leaf] = {}
        self._lock = threading.Lock()

    @property
    def dense_count(self) -> int:
        """The number of columns that are neither sparse nor two-valued."""
        return 0 if is_sparse(self.rows) else self._dense_layout.dense_count

    def leaf(self, node: Expression) -> Leaf:
        """A leaf whose rows the compiled loops make on demand."""
        with self._lock:
            if node.key in self._leaves:
                return self._leaves[node.key]
            leaf = self._new_leaf(node)
            if _is_likely_to_recur(node) and len(self._leaves) < _MOST_KEPT_LEAVES:
                if _cost_of_a_row(leaf, self.count) >= 1 and self._reserve_memo():
                    leaf = replace(leaf, memo=Memo.empty(self.count))
                self._leaves[node.key] = leaf
            return leaf

    def _new_leaf(self, node: Expression) -> Leaf:
        if node.op == "mismatch":
            return mismatch_leaf(self.rows, node)
        with np.errstate(all="ignore"):
            return sparse_leaf(self.rows, node) if is_sparse(self.rows) else self._dense_layout.leaf(node)

    def whole_leaf(self, node: Expression, matrix: Callable[[], np.ndarray]) -> Leaf:
        """A leaf whose whole matrix, of shape (n_rows, n_rows), NumPy works out at once."""
        if node.key in self._leaves:
            return self._leaves[node.key]
        leaf = Leaf.of_matrix(matrix())
        is_still_new = node.key not in self._leaves  # another thread may have made it meanwhile
        if _is_likely_to_recur(node) and is_still_new and self._reserve_memo():
            self._leaves[node.key] = leaf
        return leaf

    @cached_property
    def _dense_layout(self) -> DenseLayout:
        return DenseLayout(self.rows)

    def _reserve_memo(self) -> bool:
        """Takes the bytes of one whole matrix from the allowance, if it has them."""
        return self._memos is not None and self._memos.take(FLOAT_BYTES * self.count * padded(self.count))


def _is_likely_to_recur(node: Expression) -> bool:
    """Many kernels share a dot product or a distance, but few share a general sum."""
    return node.op != "sum"


def _cost_of_a_row(leaf: Leaf, n_rows: int) -> float:
    n_columns = leaf.dense.count if leaf.dense else 0
    of_a_column = _COST_OF_A_DECAYING_COLUMN if leaf.kind >= native.DECAY else _COST_OF_A_COLUMN
    n_entries = 0
    if leaf.flagged:
        n_entries = len(leaf.flagged.row_columns)
    elif leaf.sparse:
        n_entries = len(leaf.sparse.by_row.indices)
    return of_a_column * n_columns + _COST_OF_AN_ENTRY * n_entries / n_rows
