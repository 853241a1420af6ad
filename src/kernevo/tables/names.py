"""Finding a column by the name that a user or another file gives it."""

from collections.abc import Iterable
from functools import cached_property

from kernevo.errors import InputError, listed, quoted
from kernevo.strings.typography import tidy

_MOST_LISTED = 30


def plain_name(name: str) -> str:
    """What is left of a name without its case and spacing."""
    return tidy(name).casefold().replace("_", "").replace(" ", "")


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
            import difflib

            if near := difflib.get_close_matches(name, self.places, n=1):
                hint = f"Did you mean {quoted(near[0])}?"
            else:
                hint = f"The columns are {listed(self.places, _MOST_LISTED)}."
            raise InputError(f"There is no column {quoted(name)} for {role}. {hint}")
        return found
