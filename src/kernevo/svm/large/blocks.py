"""Rectangular blocks of a Gram matrix, in float32 tiles that fit the processor's cache.

The tiles, and the order of every sum over them, depend only on the number of rows. Keeping a tile changes no result.
"""

import math
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernevo.native.buffers import aligned, offer_block, padded, take_block
from kernevo.native.lanes import FLOAT_BYTES
from kernevo.runtime.machine import memory_bytes
from kernevo.runtime.stopping import Stop
from kernevo.svm.gram import Gram
from kernevo.svm.program import Program
from kernevo.svm.workers import check

_TILE_CELLS = 2**18


class TileMemory:
    """What one solve's tiles may take in each process. Its copies on a worker are one.

    It is a single block, which is given back with the last copy. Pages that are never lent take no memory.
    """

    def __init__(self, size: int) -> None:
        self._size = max(size, 0)
        self._name = uuid.uuid4().hex
        self._left: np.ndarray | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Callable[..., "TileMemory"], tuple[str, int]]:
        return _on_this_machine, (self._name, self._size)

    def lend(self, height: int, width: int) -> np.ndarray | None:
        """Room for a block, for good; or None if too little is left."""
        with self._lock:
            if self._left is None:
                whole = take_block(self._size)
                weakref.finalize(self, offer_block, whole)
                self._left = np.ndarray(self._size // FLOAT_BYTES, np.float32, whole)
            if height * width > len(self._left):
                return None
            block, self._left = np.split(self._left, [height * width])
        return block.reshape(height, width)


_received = weakref.WeakValueDictionary[str, TileMemory]()


def _on_this_machine(name: str, size: int) -> TileMemory:
    return _received.setdefault(name, TileMemory(min(size, memory_bytes(None))))


class GramBlocks:
    """The blocks of one Gram matrix. They are kept while there is `memory`, and else made again at each call."""

    def __init__(self, gram: Gram, memory: TileMemory | None = None) -> None:
        self._gram = gram
        self._memory = memory
        self._kept: dict[tuple[range, range], np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def tiles(
        self, rows: range, columns: range, stop: Stop, may_keep: bool = True
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """A few of the rows at a time: their places among `rows`, and their values, which last until the next tile.

        `columns` start at a multiple of 64.
        """
        width = padded(len(columns))
        height = max(1, _TILE_CELLS // width)
        block = self._kept.get((rows, columns))
        is_made = block is not None
        if block is None and may_keep and self._memory:
            block = self._memory.lend(len(rows), width)
        is_kept = block is not None
        if block is None:
            block = aligned(min(height, len(rows)), width)
        program = None if is_made else self._gram.program
        for start in range(0, len(rows), height):
            check(stop)
            places = slice(start, min(start + height, len(rows)))
            tile = block[places] if is_kept else block[: places.stop - start]
            if program:
                fill(tile, program, rows[places], columns)
            yield places, tile[:, : len(columns)]
        if is_kept:
            self._kept[rows, columns] = block

    def whole(self, rows: range, columns: range, stop: Stop) -> np.ndarray:
        """The block in a new array."""
        block = np.empty((len(rows), len(columns)), np.float32)
        for places, tile in self.tiles(rows, columns, stop, may_keep=False):
            block[places] = tile
        return block

    def times(self, rows: range, coefficients: np.ndarray, stop: Stop) -> np.ndarray:
        """These rows' block with the first columns, times float32 coefficients of shape (n_columns, ...)."""
        product = np.zeros((len(rows), *coefficients.shape[1:]))
        for places, tile in self.tiles(rows, range(len(coefficients)), stop, may_keep=False):
            product[places] = tile @ coefficients
        return product


def cut(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def cut_evenly(rows: range, most: int) -> list[range]:
    """Into an even number of parts of one size, so that no thread of two is left with one."""
    return cut(rows, math.ceil(len(rows) / (2 * math.ceil(len(rows) / (2 * most))))) if rows else []


def fill(tile: np.ndarray, program: Program, rows: range, columns: range) -> None:
    """Writes a block of the Gram matrix, with its padding."""
    program.fill(tile, rows, columns)
    if program.scale != 1:
        tile *= np.float32(program.scale)
