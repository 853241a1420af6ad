"""Plain text for a terminal. Users' text cannot move the cursor or change colours."""

import unicodedata
from collections.abc import Collection, Sequence


def printable(text: object) -> str:
    return "".join(
        c if c == "\n" or unicodedata.category(c) not in ("Cc", "Cf", "Cs") else ascii(c)[1:-1] for c in str(text)
    )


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
