"""The rows of one space, laid out for the compiled loops, and each column sum over them as a leaf.

On a two-valued column any f(x, z) is a + b·[x] + c·[z] + e·[x][z], where [·] flags the rarer value. So all such
columns together cost one pass for each flag that a row has, whatever f is.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.kernels.expression import Expression, X, Z, summand
from kernevo.kernels.spaces import Rows, is_sparse
from kernevo.svm.buffers import Allowance, address, aligned, in_blocks, pad, padded
from kernevo.svm.native import rows as native

_KINDS = {"dot": native.DOT, "squared": native.SQUARED, "manhattan": native.MANHATTAN, "decay": native.DECAY}
_WORTH_A_MEMO = 12  # passes over a row; below this, making it again is as fast as reading it from memory
_KEPT_LEAVES = 32
_TABLED_VALUES, _TABLED_ROWS, _TABLED_CELLS = 100, 2000, 2**17  # a table pays from so many rows, and stays under 50 MB


@dataclass(frozen=True, eq=False)
class Leaf:
    """The fields of a `native.LEAF`, with arrays in place of addresses. The true sum is `scale` times its rows."""

    parts: dict[str, Any]
    scale: float = 1.0
    body: Expression | None = None  # the summand of a GENERAL leaf

    @cached_property
    def record(self) -> dict[str, int]:
        fields = (self.parts.get(name, 0) for name in native.LEAF.names or ())
        values = (address(part) if isinstance(part, np.ndarray) else part for part in fields)
        return dict(zip(native.LEAF.names or (), values, strict=True))

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "Leaf":
        largest = float(max(matrix.max(), -matrix.min()))
        scale = _range_scale(largest)
        matrix = matrix if scale == 1 else matrix / scale
        return cls(
            {"memo": pad(matrix), "memoised": np.ones(len(matrix), "i4"), "diagonal": pad(matrix.diagonal())}, scale
        )


def _range_scale(largest: float) -> float:
    """What to divide by so that float32 can hold the squares."""
    return largest if 0 < largest < 1e-8 or 1e8 < largest < np.inf else 1.0


class Columns:
    def __init__(self, rows: Rows, memos: Allowance | None = None) -> None:
        """With `memos`, rows of distances and dot products are kept for later kernels."""
        self.rows, self._memos = rows, memos
        self.count = rows.shape[0]
        self._leaves: dict[str, Leaf] = {}
        self._lock = threading.Lock()

    def leaf(self, node: Expression) -> Leaf:
        with self._lock:
            if node.key in self._leaves:
                return self._leaves[node.key]
            with np.errstate(all="ignore"):
                parts, scale = self._sparse_parts(node) if is_sparse(self.rows) else self._dense_parts(node)
            leaf = Leaf(parts, scale, node.args[0] if parts["kind"] == native.GENERAL else None)
            if node.op != "sum" and len(self._leaves) < _KEPT_LEAVES:
                self._leaves[node.key] = leaf
                self._add_memo(parts)
            return leaf

    def whole_leaf(self, node: Expression, matrix: Callable[[], np.ndarray]) -> Leaf:
        """A leaf whose matrix NumPy works out at once."""
        leaf = self._leaves.get(node.key) or Leaf.of_matrix(matrix())
        is_reusable = node.op != "sum" and node.key not in self._leaves
        if is_reusable and self._memos and self._memos.take(leaf.parts["memo"].nbytes):
            self._leaves[node.key] = leaf
        return leaf

    def _add_memo(self, parts: dict[str, Any]) -> None:
        passes = parts.get("dense_count", 0) * (3 if parts["kind"] >= native.DECAY else 1)
        passes += 1.5 * len(parts.get("row_columns", ())) / self.count
        if passes >= _WORTH_A_MEMO and self._memos and self._memos.take(4 * self.count * padded(self.count)):
            parts |= {"memo": aligned(self.count, padded(self.count)), "memoised": np.zeros(self.count, "i4")}

    @cached_property
    def _split(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The other columns, one to a row; then the two-valued columns' flags, common values and rarer values."""
        steps = np.diff(np.sort(self.rows[:32], axis=0), axis=0)
        paired = np.count_nonzero(steps, axis=0) < 2  # a few rows rule most columns out
        maybe = self.rows if paired.all() else self.rows[:, paired]
        low, high = maybe.min(axis=0), maybe.max(axis=0)
        flags = maybe != low
        paired[paired] = are = (flags == (maybe == high)).all(axis=0) | (low == high)
        flags, low, high = flags[:, are], low[are], high[are]
        flip = 2 * np.count_nonzero(flags, axis=0) > self.count
        return self.rows.T[~paired], flags ^ flip, np.where(flip, high, low), np.where(flip, low, high)

    @property
    def dense_count(self) -> int:
        return 0 if is_sparse(self.rows) else len(self._split[0])

    @cached_property
    def _flag_parts(self) -> dict[str, np.ndarray]:
        flags = self._split[1]
        starts = np.r_[0, np.cumsum(flags.sum(axis=1))].astype("i4")
        columns = (np.flatnonzero(flags) % flags.shape[1]).astype("i4")
        return {"flags": pad(flags.T, dtype=np.uint8), "row_starts": starts, "row_columns": columns}

    @cached_property
    def _flag_matrix(self) -> Any:
        from scipy import sparse

        starts, columns = self._flag_parts["row_starts"], self._flag_parts["row_columns"]
        return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=self._split[1].shape)

    @cached_property
    def _few_valued(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The distinct values of each dense column that has few, and each row's place among them."""
        if self.count < _TABLED_ROWS or self.count * len(self._split[0]) > _TABLED_CELLS:
            return {}
        distinct = (np.unique(column, return_inverse=True) for column in self._split[0])
        return {k: (values, places) for k, (values, places) in enumerate(distinct) if len(values) <= _TABLED_VALUES}

    def _general_parts(self, node: Expression) -> dict[str, Any]:
        """Any summand. What a few-valued column adds to a Gram row is worked out once for each of its values."""
        tabled = self._few_valued
        dense = np.delete(self._split[0], list(tabled), axis=0)
        centre = dense.mean(axis=1, keepdims=True) if _depends_on_difference_only(node.args[0]) else None
        parts = {"kind": native.GENERAL, "dense": pad(dense, less=centre), "dense_count": len(dense)}
        if tabled:
            blocks = [summand(node, v[:, None], v).astype("f4").take(places, axis=1) for v, places in tabled.values()]
            starts = np.cumsum([0, *map(len, blocks[:-1])])
            places = np.array([places for _, places in tabled.values()]) + starts[:, None]
            parts |= {"table": pad(np.vstack(blocks)), "table_places": pad(places, dtype=np.int32)}
        return parts | {"table_count": len(tabled)}

    def _dense_parts(self, node: Expression) -> tuple[dict[str, Any], float]:
        dense, flags, common, rare = self._split
        kind = _KINDS.get(node.op, native.GENERAL)
        parts: dict[str, Any] = {"kind": kind, "dense_count": len(dense)}
        scale = 1.0
        centre = dense.mean(axis=1, keepdims=True) * (kind not in (native.DOT, native.GENERAL))
        reach = max(
            (dense.max(axis=1) - centre[:, 0]).max(initial=0), (centre[:, 0] - dense.min(axis=1)).max(initial=0)
        )
        if kind == native.DECAY and node.value * reach < 40:
            up = np.exp(node.value * (dense - centre))
            parts |= {"dense": pad(up), "dense_inverse": pad(1 / up)}
        elif kind >= native.DECAY:
            parts |= self._general_parts(node)
        else:
            sizes = np.r_[common, rare] if kind == native.DOT else rare - common
            unit = _range_scale(float(max(reach, np.abs(sizes).max(initial=0))))
            scale = unit if kind == native.MANHATTAN else unit * unit
            values, centre = (dense, centre) if unit == 1 else (dense / unit, centre / unit)
            parts["dense"] = in_blocks(pad(values, less=centre), native.BLOCK)
        left = right = diagonal = np.zeros(self.count)
        if kind == native.DECAY:
            diagonal = diagonal + len(dense)
        elif kind in (native.DOT, native.GENERAL):
            diagonal = summand(node, dense, dense).sum(axis=0) / scale
        if flags.shape[1]:
            x, z = np.array([common, rare, common, rare]), np.array([common, common, rare, rare])
            neither, x_only, z_only, both = summand(node, x, z) / scale
            sums = self._flag_matrix @ np.array([x_only - neither, z_only - neither, both - neither]).T
            left, right, diagonal = sums[:, 0] + neither.sum(), sums[:, 1], diagonal + sums[:, 2] + neither.sum()
            parts |= self._flag_parts | {"flag_weights": (both - x_only - z_only + neither).astype("f4")}
        sides = pad(np.array([left, right, diagonal]))
        return parts | {"left": sides[0], "right": sides[1], "diagonal": sides[2]}, scale

    def _sparse_parts(self, node: Expression) -> tuple[dict[str, Any], float]:
        from kernevo.kernels.sparse_pairs import row_of_each_entry

        unit = _range_scale(float(np.abs(self.rows.data).max(initial=0)))
        # Copies of the last row fill the padding, as `pad` does for dense columns.
        by_row = self.rows[np.arange(padded(self.count)).clip(max=self.count - 1)] / unit
        by_column, owner = by_row.tocsc(), row_of_each_entry(by_row)
        alone = np.bincount(owner, summand(node, by_row.data, 0.0), padded(self.count))
        diagonal = np.bincount(owner, summand(node, by_row.data, by_row.data), padded(self.count))
        parts = {"kind": _KINDS[node.op], "left": pad(alone), "right": pad(alone), "diagonal": pad(diagonal)}
        for axis, across, matrix in (("row", "columns", by_row), ("column", "rows", by_column)):
            parts[f"{axis}_starts"], parts[f"{axis}_{across}"] = matrix.indptr.astype("i4"), matrix.indices.astype("i4")
            parts[f"{axis}_values"] = np.r_[matrix.data, 0].astype("f4")
        return parts, unit if node.op == "manhattan" else unit * unit


def _depends_on_difference_only(node: Expression) -> bool:
    if node.op in ("x", "z"):
        return False
    return node.key in ((X - Z).key, (Z - X).key) or all(map(_depends_on_difference_only, node.args))
