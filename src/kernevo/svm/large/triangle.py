"""Products of a whole Gram matrix with a vector, from square blocks of its lower triangle."""

from typing import Any

import numpy as np

from kernevo.native.buffers import aligned, padded, with_padding
from kernevo.native.lanes import FLOAT_BYTES
from kernevo.native.products import multiply_both_ways, shorten_rows
from kernevo.runtime.stopping import Stop
from kernevo.svm.gram import Gram
from kernevo.svm.large.blocks import TileMemory, cut, fill
from kernevo.svm.workers import check

_SIDE = 1024
_ROWS_AT_ONCE = 128  # which stay in the processor's cache until they are shortened
_SHARES = 16


class Share:
    """Some bands of rows of the triangle. Its blocks are kept while there is `memory`, and else made at each call.

    If it `is_short`, they are rounded to 16 bits, whether they are kept or not.
    """

    def __init__(self, gram: Gram, bands: list[range], memory: TileMemory, is_short: bool) -> None:
        self._gram = gram
        self._bands = bands
        self._memory = memory
        self._is_short = is_short
        self._kept: dict[tuple[range, range], tuple[np.ndarray, np.ndarray]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def product(self, vector: np.ndarray, stop: Stop) -> np.ndarray:
        """What its bands, and their mirror images above the diagonal, add to K·vector."""
        product = np.zeros(len(vector))
        for band in self._bands:
            by_row = np.empty(len(band), np.float32)
            for columns in cut(range(band.stop), _SIDE):
                check(stop)
                right = with_padding(vector[columns.start : columns.stop])
                by_column = np.zeros_like(right)
                block, scales = self._kept.get((band, columns)) or self._block(band, columns)
                multiply_both_ways(block, scales, vector[band.start : band.stop], right, by_row, by_column)
                product[band.start : band.stop] += by_row
                if columns != band:
                    product[columns.start : columns.stop] += by_column[: len(columns)]
        return product

    def _block(self, rows: range, columns: range) -> tuple[np.ndarray, np.ndarray]:
        """Its values and its rows' scales, as `multiply_both_ways` takes them."""
        width = padded(len(columns))
        shape = len(rows), width // 2 if self._is_short else width
        lent = self._memory.lend(*shape)
        block = aligned(*shape) if lent is None else lent
        scales = np.zeros((len(rows), 2), np.float32)
        if self._is_short:
            scratch = aligned(_ROWS_AT_ONCE, width)
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                tile = scratch[: len(rows[part])]
                fill(tile, self._gram.program, rows[part], columns)
                shorten_rows(tile, block[part], scales[part])
        else:
            fill(block, self._gram.program, rows, columns)
        if lent is not None:
            self._kept[rows, columns] = block, scales
        return block, scales


def shares_of(gram: Gram, n_rows: int, most_bytes: int, is_short: bool) -> list[Share]:
    """Parts of the triangle for threads or workers. The longest bands come first, so that those end together."""
    all_bytes = (FLOAT_BYTES // 2 if is_short else FLOAT_BYTES) * n_rows * (n_rows + 2 * _SIDE) // 2
    memory = TileMemory(min(all_bytes, most_bytes))
    bands = cut(range(n_rows), _SIDE)[::-1]
    return [Share(gram, bands[first::_SHARES], memory, is_short) for first in range(min(_SHARES, len(bands)))]
