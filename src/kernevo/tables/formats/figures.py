"""Which cells and columns of a grid look like numbers or dates. Headers, units and totals stand out against them."""

import re
from collections.abc import Sequence
from statistics import median_low

from kernevo.tables.spelled import BLANKS

_FIGURE = re.compile(r"[-+−($€£ ]*[.,]?\d[\d.,:/'’ \u00a0\u202f–—+-]*(?:[eET][\d:.+Z-]+)?[ %)$€£]*")
_BLANKS = frozenset(BLANKS)
_SAMPLED_ROWS = 40
_SAMPLED_COLUMNS = 256  # as telling as all columns of a wide table, at a fraction of the cost
_FIGURE_SHARE = 0.8  # a column of figures may have a few remarks


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def outer(columns: Sequence[int], most: int = _SAMPLED_COLUMNS) -> list[int]:
    """The first and the last columns, where labels and targets are, and no more than `most`."""
    if len(columns) <= most:
        return list(columns)
    return [*columns[: most // 2], *columns[-most // 2 :]]


def figure_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """The outer columns that hold figures in the last of these rows, whose cells are trimmed."""
    sample = rows[-_SAMPLED_ROWS:]
    width = median_low(map(len, sample)) if sample else 0  # one row with a field too many makes no column
    found = []
    for k in outer(range(width)):
        filled = [row[k] for row in sample if k < len(row) and not is_blank(row[k])]
        if sum(map(is_figure, filled)) > _FIGURE_SHARE * len(filled):
            found.append(k)
    return found
