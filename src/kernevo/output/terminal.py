"""Plain text for a terminal. Users' text cannot move the cursor or change colours."""

import sys
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, TextIO, cast

_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # controls, formatting, surrogates, and separators of lines
_LONGEST_RULE = 80  # under one column, whose cells may be as long as a formula
_DOUBLE_WIDTH = ("W", "F")  # East Asian wide and full-width characters


class _ForgivingStream:
    """A text stream that drops what it cannot write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(AttributeError, OSError, ValueError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(AttributeError, OSError, ValueError):
            self._stream.flush()

    def isatty(self) -> bool:
        with suppress(AttributeError, OSError, ValueError):
            return bool(self._stream.isatty())
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def standard_error() -> TextIO:
    """`sys.stderr`, for messages that must not end a fit: if it is closed, full or has no reader, they are dropped."""
    return cast(TextIO, _ForgivingStream(sys.stderr))


def printable(text: object) -> str:
    """Users' text with its control characters escaped. Line breaks stay."""
    characters = []
    for character in str(text):
        if character != "\n" and unicodedata.category(character) in _UNPRINTABLE:
            characters.append(ascii(character)[1:-1])
        else:
            characters.append(character)
    return "".join(characters)


def one_line(text: object) -> str:
    """Users' text that goes inside a line, and so must not start another."""
    return printable(text).replace("\n", "\\n")


def aligned(rows: Sequence[Sequence[object]], left: Collection[int] = (0,)) -> str:
    """A table whose first row is its header. Columns are set to the right, except those in `left`."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    header, *body = cells
    rule = ["-" * min(width, _LONGEST_RULE) for width in widths]
    return "\n".join(_line(row, widths, left) for row in [header, rule, *body])


def _line(row: Sequence[str], widths: Sequence[int], left: Collection[int]) -> str:
    padded = []
    for place, cell in enumerate(row):
        gap = " " * (widths[place] - _width(cell))
        padded.append(cell + gap if place in left else gap + cell)
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    """How many of a terminal's columns the text takes."""
    width = 0
    for character in text:
        if not unicodedata.combining(character):
            width += 2 if unicodedata.east_asian_width(character) in _DOUBLE_WIDTH else 1
    return width
