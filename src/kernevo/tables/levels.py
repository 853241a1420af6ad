"""A category's levels: which of them get a column, and which level a new cell is."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from kernevo.tables.schema import Table

MOST_LEVELS = 50


@dataclass(frozen=True)
class Levels:
    """A category's kept levels, with "" for missing, and the rare ones that share one more column."""

    column: str
    kept: tuple[str, ...]
    pooled: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.kept) + bool(self.pooled)

    @property
    def codes(self) -> dict[str, int]:
        return dict.fromkeys(self.pooled, len(self.kept)) | {level: k for k, level in enumerate(self.kept)}

    @property
    def unseen_code(self) -> int:
        """An unseen level is a rare one. Where none was rare, it has no column."""
        return len(self.kept)


def levels_of(table: Table, name: str, weight: np.ndarray) -> Levels:
    cells = table.data[name]
    text = cells.fill_null("")
    names = text.unique().sort().to_list()
    if len(names) <= MOST_LEVELS:
        return Levels(cells.name, tuple(names), ())
    mass = np.bincount(text.rank("dense").to_numpy().astype(int) - 1, weight)
    common = set(np.argsort(-mass, kind="stable")[: MOST_LEVELS - 1].tolist())
    kept, pooled = ([name for k, name in enumerate(names) if (k in common) == side] for side in (True, False))
    return Levels(cells.name, tuple(kept), tuple(pooled))


def level_codes(table: Table, levels: Levels) -> tuple[np.ndarray, int]:
    """Each row's place among the levels, and how many filled cells hold a level that training never saw."""
    cells = table.data[levels.column].fill_null("")
    codes = _codes(cells, levels)
    unseen = int(((codes < 0) & (cells != "").to_numpy()).sum())
    return np.where(codes < 0, levels.unseen_code, codes), unseen


def _codes(cells: pl.Series, levels: Levels) -> np.ndarray:
    """−1 for an unseen level. A level that differs from a known one only in case is that one."""
    known = levels.codes
    distinct = cells.unique().to_list()
    if not distinct:
        return np.empty(0, int)
    folded = {} if all(cell in known for cell in distinct) else {level.casefold(): k for level, k in known.items()}
    codes = [known.get(cell, folded.get(cell.casefold(), -1)) for cell in distinct]
    return cells.replace_strict(distinct, codes, return_dtype=pl.Int64).to_numpy()
