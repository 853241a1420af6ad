"""The spellings of a category's levels that an ONNX graph knows. At opset 17 it can look text up, but not trim it."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product

from kernevo.tables.levels import Levels
from kernevo.tables.text import spelling_key, trimmed

#: Text is padded on either side up to this width, which covers the usual CHAR(n) and fixed-width fields.
_PADDED_WIDTH = 64
_WIDER_FIELDS = (80, 100, 128, 255, 256)
_EDGES = ("", " ", "  ", "   ", "\t", "\r", "\n", "\r\n", "\u00a0", "\u200b", "\ufeff")
_RESPELLINGS = (
    *((" ", "\u00a0"), (" ", "\u202f"), (" ", "  "), (" ", "\u200b ")),
    *(("'", "’"), ("-", "–"), (".", ",")),
)
_MOST_LEADING_ZEROS = 10


def listed_spellings(levels: Levels, variants: Sequence[str]) -> dict[str, int]:
    """The code that the model itself gives to each likely spelling. `variants` are those seen in training.

    A pooled level needs no other spellings, since unseen text gets its code.
    """
    spellings = {*levels.codes, *variants}
    for level in levels.kept:
        spellings.update(_paddings(level))
        for form in _forms(level):
            spellings.update((form, f" {form}", f"{form} "))
    cells = sorted(spellings)
    codes = levels.codes_of([trimmed(cell) for cell in cells])
    return {cell: int(code) for cell, code in zip(cells, codes, strict=True) if code >= 0}


def _paddings(level: str) -> Iterator[str]:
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
    if key.removeprefix("-").isdecimal() and len(key) < 16:
        number = int(key)
        yield from (f"{number}.0", f"{number},0", f"{number}.00", f"{number:g}", f"{number:.0e}")
        yield from (f"{number:0{width}}" for width in range(1, _MOST_LEADING_ZEROS + 1))
