"""Rows of text in one series, so that work on them costs nothing for each column."""

import io
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

_SHELF_MEMORY = 2**24  # bytes; a table of middling size needs no disk


@dataclass(frozen=True, eq=False)
class Block:
    """The rows with the line numbers `lines`. `cells` holds them one after the other, each `width` long."""

    lines: np.ndarray
    cells: pl.Series
    width: int

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, place: int) -> pl.Series:
        return self.cells.gather_every(self.width, place)

    def without(self, lines: np.ndarray) -> "Block":
        is_kept = ~np.isin(self.lines, lines)
        if is_kept.all():
            return self
        return Block(self.lines[is_kept], self.cells.filter(np.repeat(is_kept, self.width)), self.width)

    def frame(self, places: Sequence[int], names: Sequence[str]) -> pl.DataFrame:
        height = len(self)
        order = np.add.outer(np.array(places, np.uint32), np.arange(height, dtype=np.uint32) * np.uint32(self.width))
        by_column = self.cells.gather(order.ravel())
        return pl.DataFrame([by_column.slice(k * height, height).alias(name) for k, name in enumerate(names)])


class Shelf:
    """Blocks that wait in a temporary file, so that they take little memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SHELF_MEMORY)  # noqa: SIM115
        self._shapes: list[tuple[int, int, int]] = []  # rows, width, and bytes of cells

    def __len__(self) -> int:
        return len(self._shapes)

    def put(self, block: Block) -> None:
        packed = io.BytesIO()
        block.cells.to_frame("cells").write_ipc(packed, compression="lz4")
        self._file.write(block.lines.astype(np.int64).tobytes())
        self._shapes.append((len(block), block.width, self._file.write(packed.getbuffer())))

    def blocks(self) -> Iterator[Block]:
        self._file.seek(0)
        for rows, width, size in self._shapes:
            lines = np.frombuffer(self._file.read(8 * rows), np.int64)
            yield Block(lines, pl.read_ipc(io.BytesIO(self._file.read(size))).to_series().rechunk(), width)

    def close(self) -> None:
        self._file.close()
