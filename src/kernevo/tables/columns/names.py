"""Finding a column by the name that a user or another file gives it."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any

from kernevo import limits
from kernevo.data.features import nearest_hint, numbered_hint, numbered_place
from kernevo.errors import InputError, listed, quoted
from kernevo.strings.typography import tidy

TIME_PARAMETER = "time_column (--time-column)"
EXPOSURE_PARAMETER = "exposure_column (--exposure)"
SERIES_PARAMETER = "series_column (--series)"
_MOST_LISTED = 30


def plain_name(name: str) -> str:
    """The name in lower case, without spaces and underscores."""
    return tidy(name).casefold().replace("_", "").replace(" ", "")


@lru_cache(maxsize=limits.TABLE_COLUMNS)  # each check asks again
def words_of(name: str) -> tuple[str, ...]:
    """The name's words in lower case, without digits or signs. `orderDate` has two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+", spaced.lower()))


def spaced_words(name: str) -> str:
    """The name's words with single spaces between them, for a pattern to match."""
    return " ".join(words_of(name))


def has_word(name: str, word: re.Pattern[str]) -> bool:
    return any(map(word.fullmatch, words_of(name)))


class Names:
    """A table's column names. Each look-up takes the same time, however many there are."""

    def __init__(self, names: Iterable[str]) -> None:
        self.places = {name: k for k, name in enumerate(names)}

    @cached_property
    def _by_plain_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self.places:
            plain = plain_name(name)
            found[plain] = None if plain in found else name
        return found

    def find(self, name: str) -> str | None:
        """The name itself, or the only one that differs from it just in case and spacing."""
        if name in self.places:
            return name
        return self._by_plain_name.get(plain_name(name))

    def require(self, name: str, role: str) -> str:
        """As `find`, but a name that is not there is refused. `role` says what the column was wanted for."""
        found = self.find(name)
        if found is None:
            if near := difflib.get_close_matches(name, self.places, n=1):
                hint = f"Did you mean {quoted(near[0])}?"
            else:
                hint = f"The columns are {listed(self.places, _MOST_LISTED)}."
            raise InputError(f"There is no column {quoted(name)} for {role}. {hint}")
        return found


def place_of(label: Any, names: Sequence[str] | None, width: int, parameter: str = TIME_PARAMETER) -> int:
    """The place, from 0, of the column with this name or position. `names` is None if the columns have none."""
    if isinstance(label, bool) or not isinstance(label, str | Integral):
        raise InputError(f"{parameter} is a column's name or its position, not {quoted(label)}.")
    index = Names(names or ())
    if name := index.find(str(label)):
        return index.places[name]
    if not isinstance(label, str):
        if not 0 <= int(label) < width:
            raise InputError(f"{parameter} is {label}, but the columns' positions run from 0 to {width - 1:,}.")
        return int(label)
    place = numbered_place(label, width) if names is None else None
    if place is None:
        hint = numbered_hint(width) if names is None else nearest_hint(label, names)
        raise InputError(f"There is no column {quoted(label)} for {parameter}: {hint}.")
    return place
