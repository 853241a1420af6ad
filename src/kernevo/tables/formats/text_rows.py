"""Rows of text in one series, so that work on them costs nothing for each column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True, eq=False)
class RowBlock:
    """The rows with the line numbers `lines`. `cells` holds them one after the other, each `width` long."""

    lines: np.ndarray
    cells: pl.Series
    width: int

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, place: int) -> pl.Series:
        return self.cells.gather_every(self.width, place)

    def without(self, lines: np.ndarray) -> "RowBlock":
        is_kept = ~np.isin(self.lines, lines)
        if is_kept.all():
            return self
        return RowBlock(self.lines[is_kept], self.cells.filter(np.repeat(is_kept, self.width)), self.width)

    def frame(self, places: Sequence[int], names: Sequence[str]) -> pl.DataFrame:
        height = len(self)
        row_starts = np.arange(height, dtype=np.uint32) * np.uint32(self.width)
        order = np.add.outer(np.array(places, np.uint32), row_starts)
        by_column = self.cells.gather(order.ravel())
        return pl.DataFrame([by_column.slice(k * height, height).alias(name) for k, name in enumerate(names)])

    def __reduce__(self) -> tuple[Callable[..., "RowBlock"], tuple[np.ndarray, bytes, int]]:
        """Pickles the cells compressed, since each takes at least 16 bytes."""
        packed = self.cells.to_frame("cells").write_ipc(None, compression="lz4")
        return _unpacked, (self.lines, packed.getvalue(), self.width)


def _unpacked(lines: np.ndarray, packed: bytes, width: int) -> RowBlock:
    return RowBlock(lines, pl.read_ipc(packed).to_series().rechunk(), width)
