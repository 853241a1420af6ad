"""Plain text for a terminal. Users' text cannot move the cursor or change colours."""

import sys
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # controls, formatting, surrogates, and separators of lines


class _ForgivingStream:
    def __init__(self, stream: Any) -> None:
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


def standard_error() -> Any:
    """`sys.stderr`, for messages that are not worth a fit: if it is closed, full or has no reader, they are dropped."""
    return _ForgivingStream(sys.stderr)


def printable(text: object) -> str:
    return "".join(c if c == "\n" or unicodedata.category(c) not in _UNPRINTABLE else ascii(c)[1:-1] for c in str(text))


def one_line(text: object) -> str:
    """Users' text that goes inside a line, and so must not start another."""
    return printable(text).replace("\n", "\\n")


def aligned(rows: Sequence[Sequence[object]], left: Collection[int] = (0,)) -> str:
    """A table whose first row is its header. Columns are set to the right, except those in `left`."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        lines.append(
            "  ".join(
                cell + gap if k in left else gap + cell for k, (cell, gap) in enumerate(zip(row, gaps, strict=True))
            ).rstrip()
        )
    return "\n".join(lines)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
