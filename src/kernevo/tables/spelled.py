"""A column of text that is read in two ways: with either decimal mark, or with the day or the month first."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kernevo.errors import quoted, warn

#: In a column of numbers or dates these mean "no value". Among other text they are text.
BLANKS = frozenset(
    {
        *("", "?", "-", "--", "---", ".", "..", "–", "—", "na", "n/a", "n.a.", "nan", "nat", "null", "(null)", "none"),
        *("nil", "missing", "<na>", "<null>", "undefined", r"\n", "#n/a", "#na", "#nv", "#div/0!", "#value!"),
        *("#null!", "#num!", "#ref!", "#name?"),
    }
)

_SAMPLE = 200


@dataclass(frozen=True, eq=False)
class Spelled:
    """A column's cells as numbers or as dates.

    Attributes
    ----------
    values
        Gives each row's value under a spelling, with NaN for a cell that is blank or cannot be read so.
    filled
        Whether each row is not blank.
    votes
        For each spelling, the number of cells that only it can read.
    doubtful
        A cell such as 1,234 that the spellings may read differently.
    """

    values: Callable[[str], np.ndarray]
    filled: np.ndarray
    votes: Mapping[str, int]
    doubtful: str | None
    is_date: bool = field(default=False, kw_only=True)

    @property
    def evidence(self) -> str | None:
        return leader(self.votes)

    def likely_values(self) -> np.ndarray:
        """The values under the spelling that reads more of the cells, or else under either."""
        return self.values(self.evidence or next(iter(self.votes)))

    def strays(self, values: np.ndarray) -> np.ndarray:
        """The rows that are not blank, and still have no value."""
        return (np.isnan(values) & self.filled).nonzero()[0]

    @cached_property
    def share(self) -> float:
        """How many of the filled cells have a value."""
        values = self.likely_values()
        return int(np.count_nonzero(~np.isnan(values))) / max(1, int(np.count_nonzero(self.filled)))


def leader(votes: Mapping[str, int]) -> str | None:
    """Of two spellings, the one that reads more of the cells, if one does."""
    first, second = votes
    if votes[first] == votes[second]:
        return None
    return first if votes[first] > votes[second] else second


def agreed(spellings: Iterable[str | None]) -> str | None:
    """The spelling that a table's columns agree on."""
    seen = {spelling for spelling in spellings if spelling}
    return seen.pop() if len(seen) == 1 else None


def count_votes(readings: Mapping[str, np.ndarray], counts: np.ndarray) -> dict[str, int]:
    """`readings` has each distinct cell's value under each spelling, and `counts` its number of rows."""
    is_shared = ~np.isnan(list(readings.values())).any(axis=0)
    return {spelling: int(counts[~np.isnan(values) & ~is_shared].sum()) for spelling, values in readings.items()}


def first_doubtful(readings: Mapping[str, np.ndarray], cells: list[str], codes: np.ndarray) -> str | None:
    first, second = readings.values()
    differs = (first < second) | (first > second)
    return cells[codes[differs[codes].argmax()]] if differs.any() else None


def sample_of(cells: list[str | None]) -> list[str | None]:
    """Enough of the filled cells to tell that a column is not of some kind, before all of them are read."""
    if len(cells) <= _SAMPLE:
        return cells
    filled = list(filter(None, cells))
    if len(filled) <= _SAMPLE:
        return list(filled)
    return [filled[row] for row in np.random.default_rng(0).integers(len(filled), size=_SAMPLE)]


def guessed_spelling(name: str, doubtful: str | None, is_date: bool, separator: str | None) -> str:
    """The spelling where nothing settles it. A file with semicolons is likely to be from continental Europe."""
    is_continental = separator == ";"
    if is_date:
        if doubtful:
            first = "day" if is_continental else "month"
            warn(
                f"Column {quoted(name)}: {quoted(doubtful)} is read {first} first. --date-order dmy or mdy settles it."
            )
        return "dmy" if is_continental else "mdy"
    if not doubtful:
        return "."
    mark = "," if "," in doubtful and is_continental else "."
    if "," in doubtful or is_continental:
        meaning = "decimal" if mark in doubtful else "thousands"
        warn(f"Column {quoted(name)}: {quoted(doubtful)} is read with a {meaning} mark. --decimal . or , settles it.")
    return mark
