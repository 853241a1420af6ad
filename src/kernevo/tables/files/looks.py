"""What cells look like at a glance: figures, units or names. Headers and totals stand out against the figures."""

import re
from collections.abc import Callable, Sequence
from statistics import median_low

from kernevo.tables.columns.text import is_blank

_FIGURE = re.compile(r"[-+−($€£ ]*[.,]?\d[\d.,:/'’ \u00a0\u202f–—+-]*(?:[eET][\d:.+Z-]+)?[ %)$€£]{0,9}")
_SYMBOL = (
    r"[nµμumcdhkg]?(?:m|g|l|s|w|wh|j|v|a|n|pa|hz|mol|bar|cal|b|t|eq|iu|u)(?:\^?-?[123]|[²³])?"
    r"|(?:[°º]|deg ?)[cf]?|[cfk%‰#$€£¥]|[kmt]?(?:eur|usd|gbp|chf|jpy|€|\$)|pp[mb]|[mk]ph|[rb]pm|psi|mmhg|hp|cc|ha"
    r"|(?:sq ?)?ft|in|mi|oz|[hdy]|(?:lb|sec|min|hr|yr|pc|second|minute|hour|day|week|month|year|unit|degree)s?"
    r"|percent|count|int(?:eger)?|float|double|real|numeric|number|continuous|date"
)
_UNIT = re.compile(
    rf"[(\[{{][^\d].{{0,30}}[)\]}}]|(?:in |1/|(?:1000|'?000|10\^\d)[ /]?)?(?:{_SYMBOL})(?:[/·* ](?:{_SYMBOL})){{0,3}}",
    re.IGNORECASE,
)
_FLAGS = frozenset("BDGHMSTUY")  # as in T for a trace or M for missing; as units they are small letters
_DASHES = re.compile(r"[-–—=:]+")  # for "no unit", or as a rule under the header
# What a row of data may have in place of a number: a bound, a number with a mark, or a reason for the gap.
_VALUE = re.compile(
    r"[-+−<>=≤≥~(\[$€£ ]*[.,]?\d|\W*(?:inf|unknown|undefined|not |no |n\.?d\b|tb[acd]|pending|refused|withheld|err)",
    re.IGNORECASE,
)
_SAMPLED_ROWS = 40
_SAMPLED_COLUMNS = 256  # as telling as all columns of a wide table, at a fraction of the cost
_FIGURE_SHARE = 0.8  # a column of figures may have a few remarks


def is_figure(cell: str) -> bool:
    """Whether a trimmed cell looks like a number or a date."""
    return bool(_FIGURE.fullmatch(cell))


def outer(columns: Sequence[int], most: int = _SAMPLED_COLUMNS) -> list[int]:
    """The first and the last columns, where labels and targets are, and no more than `most`."""
    if len(columns) <= most:
        return list(columns)
    return [*columns[: most // 2], *columns[-most // 2 :]]


def figure_columns(rows: Sequence[Sequence[str]], test: Callable[[str], bool] = is_figure) -> list[int]:
    """The outer columns that hold figures in the last of these rows, whose cells are trimmed."""
    sample = rows[-_SAMPLED_ROWS:]
    width = median_low(map(len, sample)) if sample else 0  # one row with a field too many makes no column
    found = []
    for k in outer(range(width)):
        filled = [row[k] for row in sample if k < len(row) and not is_blank(row[k])]
        if sum(map(test, filled)) > _FIGURE_SHARE * len(filled):
            found.append(k)
    return found


def are_mostly_units(row: Sequence[str]) -> bool:
    filled = [row[k] for k in outer(range(len(row))) if not is_blank(row[k])]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in filled) > len(filled)


def describing_word(row: Sequence[str], header: Sequence[str], body: Sequence[Sequence[str]]) -> str | None:
    """A telling cell of `row`, if it describes the columns of `body` and is no row of data.

    Such a row has words where the data has figures, and none of its cells comes again in its column.
    """
    columns = outer(range(min(len(row), len(header))))
    cells = {k: row[k] for k in columns if not is_blank(row[k]) and row[k] != header[k]}
    body = [other for other in body if other != row and other != header]  # both may come again on each page
    figures = set(figure_columns(body))
    filled = [row[k] for k in columns if row[k]]
    if figures and len(header) > 1 and filled and all(map(_DASHES.fullmatch, filled)):
        return filled[0]
    over_figures = [cell for k, cell in cells.items() if k in figures]
    units = [cell for cell in over_figures if _UNIT.fullmatch(cell) and cell not in _FLAGS]
    values = [cell for cell in over_figures if cell not in units and (is_figure(cell) or _VALUE.match(cell))]
    if not over_figures or 2 * len(values) > len(units):  # among units, a 1 stands for a pure number
        return None
    if any(k < len(other) and other[k] == cell for k, cell in cells.items() if cell not in values for other in body):
        return None
    if units:
        return units[0]
    return over_figures[0] if _are_names(over_figures, has_label=len(cells) > len(over_figures)) else None


def _are_names(words: list[str], has_label: bool) -> bool:
    """Whether words above figures name their columns. One word may be a typo, and one repeated word may be a value."""
    if len(words) == 1 or all(len(word) == 1 for word in words):
        return False
    return len(set(words)) > 1 or not has_label
