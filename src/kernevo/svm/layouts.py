"""Lays out dense or sparse rows as the `Leaf` of a column sum, Σₖ f(xₖ, zₖ).

On a two-valued column any f(x, z) is a + b·[x] + c·[z] + e·[x][z], where [·] flags the rarer value. So all such
columns together cost one pass for each flag that a row has, whatever f is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kernevo.kernels.expression import Expression, X, Z, mismatch_weights, summand
from kernevo.native import rows as native
from kernevo.native.buffers import in_blocks, pad, padded
from kernevo.svm.leaf import (
    DenseColumns,
    FlaggedColumns,
    Leaf,
    SparseColumns,
    SparseEntries,
    TabledColumns,
    range_scale,
)

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

_KINDS = {"dot": native.DOT, "squared": native.SQUARED, "manhattan": native.MANHATTAN, "decay": native.DECAY}
_SCREENED_ROWS = 32  # enough to show a third value in most columns that have one
_LARGEST_DECAY_EXPONENT = 40  # the product of two such exponentials still fits in float32

_FEWEST_TABLED_ROWS = 2000  # a table pays from so many rows
_MOST_TABLED_VALUES = 100
_MOST_TABLED_CELLS = 2**17  # with `_MOST_TABLED_VALUES`, it keeps a table to 50 MiB


@dataclass(frozen=True, eq=False)
class _TwoValuedColumns:
    """Columns of at most two values, with the forms of their flags that all leaves share."""

    flags: np.ndarray  # bool (n_rows, n_columns): where a cell has the rarer value
    common: np.ndarray  # (n_columns,)
    rare: np.ndarray

    @cached_property
    def flags_by_column(self) -> np.ndarray:
        return pad(self.flags.T, dtype=np.uint8)

    @cached_property
    def row_starts(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.flags.sum(axis=1))].astype(np.int32)

    @cached_property
    def row_columns(self) -> np.ndarray:
        return (np.flatnonzero(self.flags) % self.flags.shape[1]).astype(np.int32)

    @cached_property
    def flag_matrix(self) -> "csr_array":
        from scipy.sparse import csr_array

        ones = np.ones(len(self.row_columns))
        return csr_array((ones, self.row_columns, self.row_starts), shape=self.flags.shape)


@dataclass(frozen=True, eq=False)
class _FewValuedColumn:
    index: int  # among the dense columns
    values: np.ndarray  # the distinct ones
    places: np.ndarray  # (n_rows,): each row's place among them


def _split_off_two_valued(rows: np.ndarray) -> tuple[np.ndarray, _TwoValuedColumns]:
    """The columns of more than two values, with shape (n_columns, n_rows), and the two-valued ones."""
    steps = np.diff(np.sort(rows[:_SCREENED_ROWS], axis=0), axis=0)
    is_candidate = np.count_nonzero(steps, axis=0) < 2
    candidates = rows if is_candidate.all() else rows[:, is_candidate]
    low = candidates.min(axis=0)
    high = candidates.max(axis=0)
    is_above_low = candidates != low
    is_confirmed = (is_above_low == (candidates == high)).all(axis=0) | (low == high)
    is_two_valued = is_candidate.copy()
    is_two_valued[is_candidate] = is_confirmed

    is_high = is_above_low[:, is_confirmed]
    low = low[is_confirmed]
    high = high[is_confirmed]
    is_high_common = 2 * np.count_nonzero(is_high, axis=0) > len(rows)
    two_valued = _TwoValuedColumns(
        flags=is_high ^ is_high_common,
        common=np.where(is_high_common, high, low),
        rare=np.where(is_high_common, low, high),
    )
    return rows.T[~is_two_valued], two_valued


class DenseLayout:
    """Rows of shape (n_rows, n_columns), split once into two-valued columns and the others, the dense columns."""

    def __init__(self, rows: np.ndarray) -> None:
        self._n_rows = len(rows)
        self._dense, self._two_valued = _split_off_two_valued(rows)
        self.dense_count = len(self._dense)

    def leaf(self, node: Expression) -> Leaf:
        """The arrays for the column sum `node`, in the fastest form that suits it."""
        kind = _KINDS.get(node.op, native.GENERAL)
        if kind == native.GENERAL:
            return self._general_leaf(node)
        if kind == native.DECAY:
            return self._decay_leaf(node)
        return self._blocked_leaf(node, kind)

    def _blocked_leaf(self, node: Expression, kind: int) -> Leaf:
        """A dot product or a distance. Distances are taken between centred columns, to keep float32's digits."""
        values = self._dense
        common = self._two_valued.common
        rare = self._two_valued.rare
        if kind == native.DOT:
            centre = np.zeros((self.dense_count, 1))
            two_valued_sizes = np.r_[common, rare]
        else:
            centre = values.mean(axis=1, keepdims=True)
            two_valued_sizes = rare - common
        unit = range_scale(float(max(self._largest_deviation(centre), np.abs(two_valued_sizes).max(initial=0))))
        if unit != 1:
            values = values / unit
            centre = centre / unit
        dense = DenseColumns(self.dense_count, in_blocks(pad(values, centre=centre), native.BLOCK))
        return self._assemble(node, kind, dense, scale=_scale_of_sum(kind, unit))

    def _decay_leaf(self, node: Expression) -> Leaf:
        """Σ exp(−γ·|x − z|), from each cell's exp(±γ·x) if float32 can hold those."""
        centre = self._dense.mean(axis=1, keepdims=True)
        if not node.value * self._largest_deviation(centre) < _LARGEST_DECAY_EXPONENT:
            return self._general_leaf(node)
        exponentials = np.exp(node.value * (self._dense - centre))
        dense = DenseColumns(self.dense_count, pad(exponentials), reciprocals=pad(1 / exponentials))
        return self._assemble(node, native.DECAY, dense)

    def _general_leaf(self, node: Expression) -> Leaf:
        """Any summand, which the row machine runs on each column that is not tabled."""
        values = np.delete(self._dense, [column.index for column in self._few_valued], axis=0)
        centre = values.mean(axis=1, keepdims=True) if _depends_on_difference_only(node.args[0]) else None
        dense = DenseColumns(len(values), pad(values, centre=centre))
        return self._assemble(node, native.GENERAL, dense, tabled=self._tabled_columns(node))

    def _assemble(
        self, node: Expression, kind: int, dense: DenseColumns, scale: float = 1.0, tabled: TabledColumns | None = None
    ) -> Leaf:
        """Completes a leaf with its diagonal and its two-valued columns."""
        left = right = np.zeros(self._n_rows)
        diagonal = self._dense_diagonal(node, scale)
        flagged = None
        two_valued = self._two_valued
        if two_valued.flags.shape[1]:
            x = np.array([two_valued.common, two_valued.rare, two_valued.common, two_valued.rare])
            z = np.array([two_valued.common, two_valued.common, two_valued.rare, two_valued.rare])
            neither, x_only, z_only, both = summand(node, x, z) / scale  # by which of the two is flagged
            row_sums = two_valued.flag_matrix @ np.array([x_only - neither, z_only - neither, both - neither]).T
            left = row_sums[:, 0] + neither.sum()
            right = row_sums[:, 1]
            diagonal = diagonal + row_sums[:, 2] + neither.sum()
            weights = (both - x_only - z_only + neither).astype(np.float32)
            flagged = FlaggedColumns(two_valued.flags_by_column, weights, two_valued.row_starts, two_valued.row_columns)
        left, right, diagonal = pad(np.array([left, right, diagonal]))
        body = node.args[0] if kind == native.GENERAL else None
        return Leaf(diagonal, left, right, kind, scale, body, dense=dense, tabled=tabled, flagged=flagged)

    def _dense_diagonal(self, node: Expression, scale: float) -> np.ndarray:
        """Σₖ f(xₖ, xₖ) / `scale` over the dense columns, with shape (n_rows,)."""
        if node.op in ("squared", "manhattan"):
            return np.zeros(self._n_rows)
        if node.op == "decay":
            return np.full(self._n_rows, float(self.dense_count))
        return summand(node, self._dense, self._dense).sum(axis=0) / scale

    def _largest_deviation(self, centre: np.ndarray) -> float:
        """How far any dense cell is from its column's centre. `centre` has shape (n_columns, 1)."""
        above = (self._dense.max(axis=1) - centre[:, 0]).max(initial=0)
        below = (centre[:, 0] - self._dense.min(axis=1)).max(initial=0)
        return max(above, below)

    @cached_property
    def _few_valued(self) -> list[_FewValuedColumn]:
        """The dense columns that are worth a table."""
        if self._n_rows < _FEWEST_TABLED_ROWS or self._dense.size > _MOST_TABLED_CELLS:
            return []
        few_valued = []
        for index, column in enumerate(self._dense):
            values, places = np.unique(column, return_inverse=True)
            if len(values) <= _MOST_TABLED_VALUES:
                few_valued.append(_FewValuedColumn(index, values, places))
        return few_valued

    def _tabled_columns(self, node: Expression) -> TabledColumns | None:
        """Works out what a few-valued column adds to a Gram row, once for each of its values."""
        if not self._few_valued:
            return None
        tables = []
        places = []
        start = 0
        for column in self._few_valued:
            between_values = summand(node, column.values[:, None], column.values).astype(np.float32)
            tables.append(between_values.take(column.places, axis=1))
            places.append(start + column.places)
            start += len(column.values)
        return TabledColumns(pad(np.vstack(tables)), pad(np.array(places), dtype=np.int32))


def mismatch_leaf(rows: np.ndarray, node: Expression) -> Leaf:
    """The arrays for a count of the columns in which two rows differ. Values are numbered, to fit float32."""
    numbered = np.array([np.unique(column, return_inverse=True)[1] for column in rows.T])
    weights = mismatch_weights(node, len(numbered)).astype(np.float32)
    dense = DenseColumns(len(numbered), in_blocks(pad(numbered), native.BLOCK), weights=weights)
    zeros = pad(np.zeros(len(rows)))
    return Leaf(zeros, left=zeros, right=zeros, kind=native.MISMATCH, dense=dense)


def sparse_leaf(rows: "csr_array", node: Expression) -> Leaf:
    """The arrays for a dot product or a distance between sparse rows."""
    from kernevo.kernels.sparse_pairs import row_of_each_entry

    kind = _KINDS[node.op]
    n_rows = rows.shape[0]
    width = padded(n_rows)
    unit = range_scale(float(np.abs(rows.data).max(initial=0)))
    # Copies of the last row fill the padding, as `pad` does for dense columns.
    by_row = rows[np.arange(width).clip(max=n_rows - 1)] / unit
    by_column = by_row.tocsc()
    entry_rows = row_of_each_entry(by_row)
    against_zeros = pad(np.bincount(entry_rows, summand(node, by_row.data, 0.0), width))
    diagonal = pad(np.bincount(entry_rows, summand(node, by_row.data, by_row.data), width))
    return Leaf(
        diagonal,
        left=against_zeros,
        right=against_zeros,
        kind=kind,
        scale=_scale_of_sum(kind, unit),
        sparse=SparseColumns(_entries(by_row), _entries(by_column)),
    )


def _entries(matrix: "csr_array | csc_array") -> SparseEntries:
    values = np.r_[matrix.data, 0].astype(np.float32)  # never empty, since its address marks the leaf as sparse
    return SparseEntries(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), values)


def _scale_of_sum(kind: int, unit: float) -> float:
    """What a dot product or a distance is divided by when the values are divided by `unit`."""
    return unit if kind == native.MANHATTAN else unit * unit


def _depends_on_difference_only(node: Expression) -> bool:
    """Whether x and z appear only as x − z or z − x, so that a column may be centred."""
    if node.op in ("x", "z"):
        return False
    if node.key in ((X - Z).key, (Z - X).key):
        return True
    return all(map(_depends_on_difference_only, node.args))
