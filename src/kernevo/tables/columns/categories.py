"""Columns of categories and of identifiers, and which known level a new cell is."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from kernevo.tables.columns.cells import Cells
from kernevo.tables.columns.column import FEWEST_FOR_IDENTIFIER, NEARLY_ALL, Column, Parsed
from kernevo.tables.columns.figures import numbers_in
from kernevo.tables.columns.moments import moment_of
from kernevo.tables.columns.text import Text, spelling_key

#: So many levels get a 0/1 column each.
MOST_LEVELS = 50
_MOST_VARIANTS = 1000  # they are stored in the model


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A column of levels. This type takes any column that the others decline."""

    type: str = "category"

    precedence = 9

    @classmethod
    def infer(cls, cells: Cells, is_given: bool) -> tuple[Self, Parsed] | None:
        text = cells.text.merged()
        variants: list[str] = []
        if cells.numbers is None:
            variants = sorted(filter(None, set(cells.texts).difference(text.values)))
        return cls(cells.name, variants=tuple(variants[:_MOST_VARIANTS])), Parsed(text)

    def parse(self, cells: Cells, spelling: str = "") -> Parsed:
        return Parsed(cells.text)

    def parse_cell(self, cell: object) -> Any:
        if cell is None or (type(cell) is float and cell != cell):
            return ""
        return str(cell) if type(cell) in (str, int) else super().parse_cell(cell)

    def is_key(self, values: Text) -> bool:
        n_filled = np.count_nonzero(values.codes)
        return bool(n_filled >= FEWEST_FOR_IDENTIFIER and len(values.values) - 1 >= NEARLY_ALL * n_filled)

    def described(self, values: Text) -> str:
        return f"{np.count_nonzero(values.counts()):,} levels"


@dataclass(frozen=True)
class IdentifierColumn(CategoryColumn):
    """A column that is not learned from. A column of any type becomes one if its values are keys."""

    type: str = "identifier"

    precedence = 10


def same_values(cells: Sequence[str], known: Iterable[str]) -> list[str | None]:
    """Matches each cell to the known text that it stands for, or to None, however another program has saved it.

    The closest match wins: the same text, then another spelling, then another case, and last the same number or date if
    only one known text has it.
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
    """The numbers and the moments that each cell may stand for. Only an order that reads most of the days counts."""
    moments = np.array([moment_of(cell) for cell in cells])
    seconds = moments[:, :2] - np.nan_to_num(moments[:, 2:])
    n_read = np.isfinite(seconds).sum(axis=0)
    return [
        {*numbers_in(cell), *(("date", moment) for moment in own if moment == moment)}
        for cell, own in zip(cells, seconds[:, n_read == n_read.max()].tolist(), strict=True)
    ]


def _with_units(cells: Sequence[str]) -> list[set[Hashable]]:
    """The numbers that `read_table` may make of levels such as "36 months"."""
    return [{*numbers_in(cell, with_units=True)} for cell in cells]


#: The keys of the new cells and of the known texts, and whether a cell may match several of those.
_LIKENESSES = (
    (_spellings, _spellings, True),
    (_cases, _cases, True),
    (_meanings, _meanings, False),
    (_meanings, _with_units, False),
)
