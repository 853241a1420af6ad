"""Lays out dense or sparse rows as the `Leaf` of a column sum, Σₖ f(xₖ, zₖ).

On a two-valued column any f(x, z) is a + b·[x] + c·[z] + e·[x][z], where [·] flags the rarer value. So all such
columns together cost one pass for each flag that a row has, whatever f is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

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
    """Leaves of at most two values, with the forms of their flags that all leaves share."""

    flags: np.ndarray  # bool (n_rows, n_columns): where a cell has the rarer value
    common: np.ndarray  # (n_columns,)
    rare: np.ndarray

    @cached_property
    def flags_by_column(self) -> np.ndarray:
        return pad(self.flags.T, dtype=np.uint8)

    @cached_property
    def entries(self) -> "_Entries":
        n_rows, n_columns = self.flags.shape
        places = np.flatnonzero(self.flags)
        starts = np.searchsorted(places, np.arange(n_rows + 1) * n_columns)
        rows = np.repeat(np.arange(n_rows), starts[1:] - starts[:-1])
        return _Entries(rows, (places - rows * n_columns).astype(np.int32), starts.astype(np.int32))

    def row_sums(self, weights: np.ndarray) -> np.ndarray:
        """For each row, the sum of the weights of the columns in which it is flagged."""
        if not weights.any():
            return np.zeros(len(self.flags))
        return np.bincount(self.entries.rows, weights.take(self.entries.columns), len(self.flags))


class _Entries(NamedTuple):
    """The row and the column of each flag, row by row; and where each row's start."""

    rows: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True, eq=False)
class _FewValuedColumn:
    index: int  # among the dense columns
    values: np.ndarray  # the distinct ones
    places: np.ndarray  # (n_rows,): each row's place among them


def _split_off_two_valued(rows: np.ndarray) -> tuple[np.ndarray, _TwoValuedColumns | None]:
    """The columns of more than two values, with shape (n_columns, n_rows), and any two-valued ones."""
    first = np.sort(rows[:: max(1, len(rows) // _SCREENED_ROWS)], axis=0)
    places = np.flatnonzero((first[1:] != first[:-1]).sum(axis=0) < 2)
    if not places.size:
        return np.ascontiguousarray(rows.T), None
    candidates = rows if len(places) == rows.shape[1] else rows[:, places]
    one = candidates[0]
    differs = candidates != one
    other = candidates[differs.argmax(axis=0), np.arange(len(places))]
    has_a_third = (differs & (candidates != other)).any(axis=0)
    if has_a_third.all():
        return np.ascontiguousarray(rows.T), None
    if has_a_third.any():
        places, one, other, differs = (each.compress(~has_a_third, axis=-1) for each in (places, one, other, differs))
    is_other_common = 2 * differs.sum(axis=0, dtype=np.int32) > len(rows)
    two_valued = _TwoValuedColumns(
        flags=differs ^ is_other_common,
        common=np.where(is_other_common, other, one),
        rare=np.where(is_other_common, one, other),
    )
    is_dense = np.ones(rows.shape[1], bool)
    is_dense[places] = False
    return rows.T[is_dense], two_valued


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
        centres = np.zeros((len(values), 1)) if kind == native.DOT else self._means()
        largest = _largest(np.hstack([values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)]) - centres)
        if two_valued := self._two_valued:
            sizes = [two_valued.common, two_valued.rare] if kind == native.DOT else two_valued.rare - two_valued.common
            largest = max(largest, _largest(np.asarray(sizes)))
        unit = range_scale(largest)
        if unit != 1:
            values, centres = values / unit, centres / unit
        dense = DenseColumns(self.dense_count, in_blocks(values, native.BLOCK, centres))
        return self._assemble(node, kind, dense, scale=_scale_of_sum(kind, unit))

    def _decay_leaf(self, node: Expression) -> Leaf:
        """Σ exp(−γ·|x − z|), from each cell's exp(±γ·x) if float32 can hold those."""
        exponents = node.value * (self._dense - self._means())
        if not _largest(exponents) < _LARGEST_DECAY_EXPONENT:
            return self._general_leaf(node)
        exponentials = np.exp(exponents, out=exponents)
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
        if two_valued:
            x = np.array([two_valued.common, two_valued.rare, two_valued.common, two_valued.rare])
            z = np.array([two_valued.common, two_valued.common, two_valued.rare, two_valued.rare])
            neither, x_only, z_only, both = summand(node, x, z) / scale  # by which of the two is flagged
            by_x = two_valued.row_sums(x_only - neither)
            left = by_x + neither.sum()
            right = by_x if np.array_equal(x_only, z_only) else two_valued.row_sums(z_only - neither)
            diagonal = diagonal + two_valued.row_sums(both - neither) + neither.sum()
            weights = (both - x_only - z_only + neither).astype(np.float32)
            entries = two_valued.entries
            flagged = FlaggedColumns(two_valued.flags_by_column, weights, entries.starts, entries.columns)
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

    def _means(self) -> np.ndarray:
        return np.asarray(self._dense.sum(axis=1, keepdims=True) / self._n_rows)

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


def _largest(values: np.ndarray) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def mismatch_leaf(rows: np.ndarray, node: Expression) -> Leaf:
    """The arrays for a count of the columns in which two rows differ. Values are numbered, to fit float32."""
    numbered = np.array([np.unique(column, return_inverse=True)[1] for column in rows.T])
    weights = mismatch_weights(node, len(numbered)).astype(np.float32)
    dense = DenseColumns(
        len(numbered), in_blocks(numbered, native.BLOCK, np.zeros((len(numbered), 1))), weights=weights
    )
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
