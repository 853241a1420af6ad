"""A category's levels: which of them get a column, and which level a new cell is."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from kernevo.tables.coded_text import Text, spelling_key
from kernevo.tables.dates import read_dates
from kernevo.tables.number_cells import amounts, bare_values
from kernevo.tables.schema import Table

MOST_LEVELS = 50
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
        """Each cell's code."""
        known = self.codes
        if known.keys() >= set(cells):
            return np.array([known[cell] for cell in cells], int)
        return np.array([known[level] if level is not None else -1 for level in same_values(cells, known)], int)


def flag_places(codes: np.ndarray, n_kept: int | np.ndarray) -> np.ndarray:
    """Each code's column. An unseen level has that of the rare ones; or, where none was rare, one past the last."""
    return np.where(codes < 0, n_kept, np.minimum(codes, n_kept))


def levels_of(table: Table, name: str, weight: np.ndarray) -> Levels:
    """A category's levels. Past `MOST_LEVELS`, those with the least weight are pooled."""
    text = table.text(name)
    counts = text.counts()
    kept = np.flatnonzero(counts)
    pooled = kept[:0]
    if len(kept) > MOST_LEVELS:
        by_mass = kept[np.argsort(-np.bincount(text.codes, weight)[kept], kind="stable")]
        kept = np.sort(by_mass[: MOST_LEVELS - 1])
        pooled = np.sort(by_mass[MOST_LEVELS - 1 :])
    return Levels(
        name,
        tuple(text.values[k] for k in kept),
        tuple(text.values[k] for k in pooled),
        tuple(counts[np.r_[kept, pooled]].tolist()),
    )


def level_codes(table: Table, levels: Levels) -> tuple[np.ndarray, int]:
    """Each row's code, and how many filled cells hold a level that training never saw."""
    text = table.text(levels.column)
    present = np.flatnonzero(text.counts())
    places = np.full(len(text.values), -1)
    places[present] = levels.codes_of([text.values[k] for k in present])
    codes = places[text.codes]
    unseen = int(np.count_nonzero((codes < 0) & (text.codes > 0)))
    return codes, unseen


def same_values(cells: Sequence[str], known: Iterable[str]) -> list[str | None]:
    """For each cell, the known text that it is, however another program has saved it, or None.

    The closest likeness counts: the text itself, another spelling, another case, and last the same number or date,
    where only one known text has it.
    """
    exact = dict.fromkeys(known)
    found = [cell if cell in exact else None for cell in cells]
    for keys_of, known_keys_of, may_tie in _LIKENESSES:
        places = [k for k, match in enumerate(found) if match is None and cells[k]]
        if not places:
            break
        holders = _holders(tuple(exact), known_keys_of)
        for k, keys in zip(places, keys_of([cells[k] for k in places]), strict=True):
            matches = [text for key in keys for text in holders.get(key, ())]
            if matches and (may_tie or len(set(matches)) == 1):
                found[k] = matches[-1]
    return found


_Keys = Callable[[Sequence[str]], list[set[Hashable]]]


@lru_cache(maxsize=96)  # each chunk of a file asks again for each category
def _holders(known: tuple[str, ...], keys_of: _Keys) -> dict[Hashable, list[str]]:
    holders: dict[Hashable, list[str]] = {}
    for text, keys in zip(known, keys_of(known), strict=True):
        for key in keys:
            holders.setdefault(key, []).append(text)
    return holders


def _spellings(cells: Sequence[str]) -> list[set[Hashable]]:
    return [{spelling_key(cell)} for cell in cells]


def _cases(cells: Sequence[str]) -> list[set[Hashable]]:
    return [{spelling_key(cell).casefold()} for cell in cells]


def _meanings(cells: Sequence[str]) -> list[set[Hashable]]:
    """The numbers and the moments that each cell may stand for."""
    dates = read_dates(Text.of(cells))
    orders = [dates.evidence] if dates.evidence else list(dates.votes)
    readings = [dates.values(order) for order in orders]
    meanings: list[set[Hashable]] = [set(bare_values(cell)) for cell in cells]
    for seconds in readings:
        for k in np.flatnonzero(~np.isnan(seconds)):
            meanings[k].add(("date", seconds[k]))
    return meanings


def _amounts(cells: Sequence[str]) -> list[set[Hashable]]:
    return [set(amounts(cell)) for cell in cells]


#: The keys of the new cells and of the known texts, and whether a cell may match several of those.
_LIKENESSES = (
    (_spellings, _spellings, True),
    (_cases, _cases, True),
    (_meanings, _meanings, False),
    (_meanings, _amounts, False),
)
