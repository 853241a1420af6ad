"""Dot products and distances between rows of features, in time proportional to the features that they share."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kernevo.data.features import CANCELLATION, GOLDEN_RATIO, SparseRows
from kernevo.runtime.compiling import compiled
from kernevo.runtime.machine import in_threads, serial_blas
from kernevo.strings.feature_map import squared_norms

_FREE = -1
#: For a feature that this share of the rows have, a matrix product beats following its list of rows.
_COMMON_SHARE = 0.2
_TILE_ROWS = 1500  # a power of two would make transposing a tile miss the cache
_DENSE_CELLS = 2**22  # at a time


class IdTable:
    """A hash table, with open addressing, from distinct ids to their places."""

    def __init__(self, ids: np.ndarray) -> None:
        self._ids = np.ascontiguousarray(ids, np.int64)
        bits = max(1, 2 * len(ids)).bit_length()
        self._shift = np.uint64(64 - bits)
        self._slots = np.full(2**bits, _FREE, np.int32)
        _fill_slots(self._ids, self._slots, self._shift)

    def places(self, wanted: np.ndarray) -> np.ndarray:
        """The place of each wanted id, or −1 if the table lacks it."""
        return np.asarray(_look_up(self._ids, self._slots, self._shift, np.ascontiguousarray(wanted, np.int64)))


@compiled
def _fill_slots(ids: np.ndarray, slots: np.ndarray, shift: np.uint64) -> None:
    for place in range(len(ids)):
        slot = np.int64((np.uint64(ids[place]) * GOLDEN_RATIO) >> shift)
        while slots[slot] != _FREE:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = place


@compiled
def _look_up(ids: np.ndarray, slots: np.ndarray, shift: np.uint64, wanted: np.ndarray) -> np.ndarray:
    places = np.empty(len(wanted), np.int32)
    for k in range(len(wanted)):
        slot = np.int64((np.uint64(wanted[k]) * GOLDEN_RATIO) >> shift)
        while slots[slot] != _FREE and ids[slots[slot]] != wanted[k]:
            slot = (slot + 1) & (len(slots) - 1)
        places[k] = slots[slot]
    return places


def narrowed(rows: SparseRows, ids: np.ndarray) -> SparseRows:
    """The rows with a column for each of these sorted ids, and without their other features."""
    columns = IdTable(ids).places(rows.indices)
    is_kept = columns >= 0
    starts = np.r_[0, np.cumsum(is_kept)][rows.indptr]
    return sparse.csr_array((rows.data[is_kept], columns[is_kept], starts), shape=(rows.shape[0], len(ids)))


def distinct_ids(rows: SparseRows) -> np.ndarray:
    return np.unique(rows.indices, return_counts=True)[0]  # with the counts NumPy sorts, which is faster than hashing


class InvertedIndex:
    """An index of rows by feature. Common features form a dense matrix, and each rare one lists its rows."""

    def __init__(self, rows: SparseRows) -> None:
        ids, counts = np.unique(rows.indices, return_counts=True)
        is_common = counts > max(_COMMON_SHARE * rows.shape[0], 1)
        self._table = IdTable(np.r_[ids[is_common], ids[~is_common]])
        self._n_common = int(is_common.sum())
        columns = self._table.places(rows.indices)
        starts = rows.indptr.astype(np.int32)
        by_feature = sparse.csr_array((rows.data, columns, starts), shape=(rows.shape[0], len(ids))).tocsc()
        self._common = by_feature[:, : self._n_common].T.toarray()
        rare = by_feature[:, self._n_common :]
        self._lists = rare.indptr.astype(np.int64), rare.indices.astype(np.uint32), rare.data
        self._norms = squared_norms(rows)

    def dots(self, rows: SparseRows) -> np.ndarray:
        """x·z for each x of these rows and each z of the index, in shape (n_rows, n_indexed)."""
        columns = self._table.places(rows.indices)
        starts = rows.indptr.astype(np.int64)
        products = np.empty((rows.shape[0], len(self._norms)), rows.dtype)
        step = max(1, _DENSE_CELLS // max(self._n_common, 1))
        for first in range(0, len(products), step):
            part = products[first : first + step]
            common = np.zeros((len(part), self._n_common), rows.dtype)
            _spread(starts[first:], columns, rows.data, common)
            np.matmul(common, self._common, out=part)
            _add_products(starts[first:], columns, rows.data, *self._lists, self._n_common, part)
        return products

    def squared_distances(self, rows: SparseRows) -> np.ndarray:
        """‖x − z‖² for each x of these rows and each z of the index, in shape (n_rows, n_indexed)."""
        norms = squared_norms(rows)[:, None] + self._norms
        distances = norms - 2 * self.dots(rows)
        distances[distances < CANCELLATION * norms] = 0
        return distances

    def sums(self, op: str, rows: SparseRows) -> np.ndarray:
        """The dot products if `op` is "dot", and else the squared distances."""
        return self.dots(rows) if op == "dot" else self.squared_distances(rows)


@compiled
def _spread(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, common: np.ndarray) -> None:
    """Writes the rows' common features into a dense matrix."""
    for row in range(len(common)):
        for entry in range(starts[row], starts[row + 1]):
            if 0 <= columns[entry] < common.shape[1]:
                common[row, columns[entry]] = values[entry]


@compiled
def _add_products(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    list_starts: np.ndarray,
    list_rows: np.ndarray,
    list_values: np.ndarray,
    n_common: int,
    products: np.ndarray,
) -> None:
    """Adds the rare features' part to `products`."""
    for row in range(len(products)):
        sums = products[row]
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            value = values[entry]
            if column >= n_common:
                first = np.uint64(list_starts[column - n_common])
                last = np.uint64(list_starts[column - n_common + 1])
                for other in range(first, last):
                    sums[list_rows[other]] += value * list_values[other]


def fill_symmetric(matrix: np.ndarray, op: str, rows: SparseRows, threads: int) -> None:
    """Writes the sums between all pairs of rows into a matrix, and works out only half of them."""
    tiles = [slice(start, min(start + _TILE_ROWS, rows.shape[0])) for start in range(0, rows.shape[0], _TILE_ROWS)]
    precision = matrix.dtype if op == "dot" else float  # a distance is a small difference of large sums
    parts = [_rows_of(rows, tile, precision) for tile in tiles]

    def fill(last: int) -> None:
        index = InvertedIndex(parts[last])
        for tile, part in zip(tiles[: last + 1], parts, strict=False):
            sums = index.sums(op, part)
            matrix[tile, tiles[last]] = sums
            matrix[tiles[last], tile] = sums.T

    with serial_blas():
        in_threads(fill, range(len(tiles))[::-1], threads)


def _rows_of(rows: SparseRows, tile: slice, dtype: DTypeLike) -> SparseRows:
    starts = rows.indptr[tile.start : tile.stop + 1]
    entries = slice(starts[0], starts[-1])
    parts = rows.data[entries].astype(dtype), rows.indices[entries], starts - starts[0]
    return sparse.csr_array(parts, shape=(len(starts) - 1, rows.shape[1]))


def compile_products() -> None:
    for dtype in (np.float32, np.float64):
        rows = sparse.csr_array(np.eye(2, dtype=dtype))
        InvertedIndex(rows).dots(rows)
