"""A sum over columns, Σₖ f(xₖ, zₖ), as the arrays from which `native/rows.py` makes its rows.

In the shapes, n is the number of rows and width is `padded(n)`. Values are float32 and indices are int32.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernevo.kernels.expression import Expression
from kernevo.native import rows as native
from kernevo.native.buffers import address, aligned, pad, padded

# Between these, float32 holds a value's square with room to spare for sums and products.
_SMALLEST_UNSCALED = 1e-8
_LARGEST_UNSCALED = 1e8


def range_scale(largest: float) -> float:
    """What to divide values up to `largest` by, so that float32 can hold their squares."""
    if 0 < largest < _SMALLEST_UNSCALED or _LARGEST_UNSCALED < largest < np.inf:
        return largest
    return 1.0


@dataclass(frozen=True, eq=False)
class DenseColumns:
    """Leaves whose summand is worked out for each pair of rows."""

    count: int
    values: np.ndarray  # (count, width) in a DECAY or GENERAL leaf, and in blocks of rows in the others
    reciprocals: np.ndarray | None = None  # in a DECAY leaf, whose values are exponentials
    weights: np.ndarray | None = None  # (count,), in a MISMATCH leaf


@dataclass(frozen=True, eq=False)
class TabledColumns:
    """Few-valued columns, with what each of their values adds to a Gram row."""

    table: np.ndarray  # (n_values, width), for the values of all these columns
    places: np.ndarray  # (n_columns, width): each cell's row in the table


@dataclass(frozen=True, eq=False)
class FlaggedColumns:
    """Two-valued columns. A flag marks the rarer value."""

    flags: np.ndarray  # uint8 (n_columns, width)
    weights: np.ndarray  # (n_columns,): what a column adds where both rows are flagged
    row_starts: np.ndarray  # each row's flagged columns, as a CSR matrix's indptr and indices
    row_columns: np.ndarray


@dataclass(frozen=True, eq=False)
class SparseEntries:
    """The three arrays of a CSR or CSC matrix."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class SparseColumns:
    by_row: SparseEntries
    by_column: SparseEntries


@dataclass(frozen=True, eq=False)
class Memo:
    """Whole rows of the sum, kept for later kernels."""

    rows: np.ndarray  # (n, width)
    is_filled: np.ndarray  # int32 (n,)

    @classmethod
    def empty(cls, n_rows: int) -> "Memo":
        return cls(aligned(n_rows, padded(n_rows)), np.zeros(n_rows, np.int32))


@dataclass(frozen=True, eq=False)
class Leaf:
    """Owns the arrays that a `native.LEAF` points to.

    Row i is left[i] + right + what each group of columns adds. The true sum is `scale` times that.
    """

    diagonal: np.ndarray  # (width,), like `left` and `right`
    left: np.ndarray | None = None
    right: np.ndarray | None = None
    kind: int = native.DOT
    scale: float = 1.0
    body: Expression | None = None  # the summand of a GENERAL leaf
    dense: DenseColumns | None = None
    tabled: TabledColumns | None = None
    flagged: FlaggedColumns | None = None
    sparse: SparseColumns | None = None
    memo: Memo | None = None

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "Leaf":
        """A leaf whose rows are all given, as a matrix of shape (n, n)."""
        scale = range_scale(float(max(matrix.max(), -matrix.min())))
        if scale != 1:
            matrix = matrix / scale
        memo = Memo(pad(matrix), is_filled=np.ones(len(matrix), np.int32))
        return cls(pad(matrix.diagonal()), scale=scale, memo=memo)

    @cached_property
    def record(self) -> dict[str, int]:
        """The fields of a `native.LEAF`, in its order, with 0 for those that are absent."""
        record = dict.fromkeys(native.LEAF.names or (), 0)
        record["kind"] = self.kind
        record["diagonal"] = address(self.diagonal)
        if self.left is not None:
            record["left"] = address(self.left)
        if self.right is not None:
            record["right"] = address(self.right)
        if self.memo:
            record["memo"] = address(self.memo.rows)
            record["memoised"] = address(self.memo.is_filled)
        if self.dense:
            record["dense"] = address(self.dense.values)
            record["dense_count"] = self.dense.count
            if self.dense.reciprocals is not None:
                record["dense_inverse"] = address(self.dense.reciprocals)
            if self.dense.weights is not None:
                record["dense_weights"] = address(self.dense.weights)
        if self.tabled:
            record["table"] = address(self.tabled.table)
            record["table_places"] = address(self.tabled.places)
            record["table_count"] = len(self.tabled.places)
        if self.flagged:
            record["flags"] = address(self.flagged.flags)
            record["flag_weights"] = address(self.flagged.weights)
            record["row_starts"] = address(self.flagged.row_starts)
            record["row_columns"] = address(self.flagged.row_columns)
        if self.sparse:
            record["row_starts"] = address(self.sparse.by_row.starts)
            record["row_columns"] = address(self.sparse.by_row.indices)
            record["row_values"] = address(self.sparse.by_row.values)
            record["column_starts"] = address(self.sparse.by_column.starts)
            record["column_rows"] = address(self.sparse.by_column.indices)
            record["column_values"] = address(self.sparse.by_column.values)
        return record
