"""The spellings of a category's levels that an ONNX graph knows. At opset 17 it can look text up, but not trim it."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product

from kernevo.tables.columns.text import spelling_key, trimmed
from kernevo.tables.encoding.levels import Levels

#: Text is padded on either side up to this width, which covers the usual CHAR(n) and fixed-width fields.
_PADDED_WIDTH = 64
_WIDER_FIELDS = (80, 100, 128, 255, 256)
#: White space and invisible characters that are left before or after a cell.
_EDGES = ("", " ", "  ", "   ", "\t", "\r", "\n", "\r\n", "\u00a0", "\u200b", "\ufeff")
#: A usual character, and what editors and locales put in its place.
_RESPELLINGS = (
    (" ", "\u00a0"),  # no-break space
    (" ", "\u202f"),  # narrow no-break space
    (" ", "  "),
    (" ", "\u200b "),  # zero-width space
    ("'", "’"),
    ("-", "–"),
    (".", ","),
)
_LONGEST_NUMBER = 15  # in characters: a float64 holds so many digits exactly
_WIDEST_ZERO_PADDING = 10  # in digits, which covers postcodes and the usual account numbers


def listed_spellings(levels: Levels, variants: Sequence[str], tells_pooled_apart: bool) -> dict[str, int]:
    """Lists the likely spellings of the levels, each with the code that the model itself gives it.

    `variants` are the spellings seen in training. A pooled level is not listed unless the model
    `tells_pooled_apart`, since unseen text shares its flag. Pooled levels may be very many, so they get no paddings.
    """
    spellings = {*levels.codes, *variants}
    for level in levels.kept:
        spellings.update(_paddings(level))
    for level in levels.codes if tells_pooled_apart else levels.kept:
        for form in _forms(level):
            spellings.update((form, f" {form}", f"{form} "))
    cells = sorted(spellings)
    codes = levels.codes_of([trimmed(cell) for cell in cells])
    n_listed = len(levels.codes if tells_pooled_apart else levels.kept)
    return {cell: int(code) for cell, code in zip(cells, codes, strict=True) if 0 <= code < n_listed}


def _paddings(level: str) -> Iterator[str]:
    """The level as a fixed-width field holds it, or with stray characters at its edges."""
    for width in (*range(_PADDED_WIDTH + 1), *_WIDER_FIELDS):
        yield level.ljust(width)
        yield level.rjust(width)
    for before, after in product(_EDGES, repeat=2):
        yield before + level + after


def _forms(level: str) -> Iterator[str]:
    """The level as other programs write it."""
    key = spelling_key(level)
    yield from (key, level.lower(), level.upper(), level.title(), unicodedata.normalize("NFD", level))
    for usual, other in _RESPELLINGS:
        yield key.replace(usual, other)
    if key.removeprefix("-").isdecimal() and len(key) <= _LONGEST_NUMBER:
        number = int(key)
        yield from (f"{number}.0", f"{number},0", f"{number}.00", f"{number:g}", f"{number:.0e}")
        for width in range(1, _WIDEST_ZERO_PADDING + 1):
            yield f"{number:0{width}}"
