"""Rows of text held in one polars series, so that the cost of working on them does not grow with the columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np
import polars as pl

from kernevo.tables.files.source import chunk_bytes, chunk_rows

#: A row's line number and its cells.
Line: TypeAlias = tuple[int, Sequence[str]]
_CELLS_IN_PYTHON = 2**19  # cells held as Python strings at a time, which take four times the memory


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

    def without(self, lines: Sequence[int]) -> "RowBlock":
        is_kept = ~np.isin(self.lines, lines)
        if is_kept.all():
            return self
        return RowBlock(self.lines[is_kept], self.cells.filter(np.repeat(is_kept, self.width)), self.width)

    def frame(self, places: Sequence[int], names: Sequence[str]) -> pl.DataFrame:
        height = len(self)
        row_starts = np.arange(height, dtype=np.uint32) * np.uint32(self.width)
        by_column = self.cells.gather(np.add.outer(np.array(places, np.uint32), row_starts).ravel())
        return pl.DataFrame([by_column.slice(k * height, height).alias(name) for k, name in enumerate(names)])


def in_blocks(lines: Iterator[Line], width: int) -> Iterator[RowBlock]:
    """At least one block, each of a chunk's size. The rows have this width."""
    yield _next_block(lines, width)
    while len(block := _next_block(lines, width)):
        yield block


def _next_block(lines: Iterator[Line], width: int) -> RowBlock:
    room = chunk_bytes(width)
    numbers: list[int] = []
    cells: list[str] = []
    parts = []
    for number, row in islice(lines, chunk_rows(width)):
        numbers.append(number)
        cells += row
        room -= len("".join(row))
        if room < 0:
            break
        if len(cells) > _CELLS_IN_PYTHON:
            parts.append(pl.Series(cells, dtype=pl.String))
            cells = []
    parts.append(pl.Series(cells, dtype=pl.String))
    return RowBlock(np.array(numbers, dtype=int), pl.concat(parts, rechunk=True), width)
