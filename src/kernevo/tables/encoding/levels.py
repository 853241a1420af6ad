"""A category's levels: which of them get a column, and which level a new cell is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kernevo.data.series import places_among
from kernevo.tables.columns.categories import MOST_LEVELS, same_values
from kernevo.tables.columns.schema import Table

#: A level with fewer rows could name a person, so what is meant to be shared never shows it.
FEWEST_ROWS_TO_SHOW = 5


@dataclass(frozen=True)
class Levels:
    """A category's kept levels, with "" for missing, and the rare ones that share one more column.

    Each level, kept or pooled, has a code of its own. One that training never saw has the code −1. `counts` follow
    the codes: each level's rows in training. A compressed model hides some levels, and `hidden_rows` counts the
    training rows that had one of them.
    """

    column: str
    kept: tuple[str, ...]
    pooled: tuple[str, ...]
    counts: tuple[int, ...] = field(default=(), compare=False, repr=False)
    hidden_rows: int = 0

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        if self.pooled:
            return len(self.kept) + 1
        return len(self.kept)

    @cached_property
    def codes(self) -> dict[str, int]:
        return {level: k for k, level in enumerate(self.kept + self.pooled)}

    def codes_of(self, cells: Sequence[str]) -> np.ndarray:
        """Each cell's code, or −1 for a level that training never saw."""
        known = self.codes
        if known.keys() >= set(cells):
            return np.array([known[cell] for cell in cells], int)
        return np.array([known[level] if level is not None else -1 for level in same_values(cells, known)], int)


def flag_places(codes: np.ndarray, n_kept: int | np.ndarray) -> np.ndarray:
    """Each code's encoded column. An unseen level gets the pooled one, or one past the last if there is none."""
    return np.where(codes < 0, n_kept, np.minimum(codes, n_kept))


def levels_of(table: Table, name: str, weight: np.ndarray, most: int = MOST_LEVELS) -> Levels:
    """Learns a category's levels. If there are more than `most`, those with the least weight are pooled."""
    text = table.text(name)
    counts = text.counts()
    kept = np.flatnonzero(counts)
    pooled = kept[:0]
    if len(kept) > most:
        by_mass = kept[np.argsort(-np.bincount(text.codes, weight)[kept], kind="stable")]
        kept = np.sort(by_mass[: most - 1])
        pooled = np.sort(by_mass[most - 1 :])
    return Levels(
        name,
        tuple(text.values[k] for k in kept),
        tuple(text.values[k] for k in pooled),
        tuple(counts[np.r_[kept, pooled]].tolist()),
    )


def level_codes(table: Table, levels: Levels) -> tuple[np.ndarray, int]:
    """Each row's code, and how many filled cells hold a level that training never saw."""
    text = table.text(levels.column)
    present = text.counts().nonzero()[0]
    places = np.full(len(text.values), -1)
    places[present] = levels.codes_of([text.values[k] for k in present.tolist()])
    codes = places[text.codes]
    unseen = int(np.count_nonzero(text.codes[codes < 0]))
    return codes, unseen


def series_places(known: Table, table: Table) -> np.ndarray:
    """Each row's series, as the `known` rows number theirs; or −1 for one that they lack."""
    key = [levels_of(known, name, np.ones(len(known))) for name in known.schema.series]
    if not key:
        return np.zeros(len(table), int)
    rows = places_among(*([level_codes(each, levels)[0] for levels in key] for each in (known, table)))
    return np.where(rows < 0, -1, known.series_codes()[rows])
