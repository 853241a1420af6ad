"""One cell as a number: decimal commas, thousands marks, units, percentages, bounds and ranges."""

import re
from dataclasses import replace
from functools import lru_cache
from math import inf, nan
from typing import TypeAlias

from kernevo.data.times import SECONDS_A_DAY
from kernevo.strings.typography import tidy
from kernevo.tables.spelled import BLANKS
from kernevo.tables.units import CURRENCY_SIGNS, Belief, Marks, marks_of

#: A cell's value with a decimal point, its value with a decimal comma, and its marks. A plain tuple is the fastest.
Figure: TypeAlias = tuple[float, float, Marks]

BARE = Marks()
#: The marks of true and false, of a cell that says "no value", and of any other that is no number.
TRUTH = Marks()
BLANK = Marks()
WORD = Marks()
TRUTHS = {"true": 1.0, "false": 0.0}
#: From this size, two whole numbers may be one float.
EXACT_INTEGERS = 2**53

_LONGEST_CELL = 400
_GROUPED = r"[1-9][0-9]{0,2}(?:<T>[0-9]{3})+|[1-9][0-9]?(?:<T>[0-9]{2})+<T>[0-9]{3}"
_NUMBER = rf"(?:(?:[0-9]+|{_GROUPED})(?:<D>[0-9]*)?|<D>[0-9]+)(?:[eE][+-]?[0-9]+)?"
_WITH_POINT = re.compile(_NUMBER.replace("<T>", "[,' ]").replace("<D>", r"\."))
_WITH_COMMA = re.compile(_NUMBER.replace("<T>", "[.' ]").replace("<D>", ","))
_LINES = {
    ".": re.compile(rf"(?:\n(?:-?{_WITH_POINT.pattern}|nan)(?=\n))*+\n"),
    ",": re.compile(rf"(?:\n(?:-?{_WITH_COMMA.pattern}|nan)(?=\n))*+\n"),
}
_DIGITS = r"(?:(?<![A-Za-z])[.,])?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][+-]?[0-9]+)?"
_CELL = re.compile(rf"([^0-9]{{0,16}}?)({_DIGITS})(.{{0,60}})", re.DOTALL)
_RANGE_END = re.compile(rf" ?(?:-|to) ?[{CURRENCY_SIGNS}]?(?!0[0-9])({_DIGITS})(.*)")
_TOLERANCE = re.compile(rf" ?(?:±|\+/-) ?{_DIGITS}(.*)")
_RAISED_NOTE = re.compile(r"(?<=[0-9%])[⁰¹²³⁴-⁹ᵃᵇᶜᵈᵉ]+\)?$")
_MARKED_GAP = re.compile(r"(\W*|[A-Z]{3} )(?:nan|NaN|null|None|NA|N/A)((?:\W.*)?)")  # as a program formats a gap
_NO_CENTS = re.compile(rf"(?<=[0-9][.,])--?(?=$|[ ){CURRENCY_SIGNS}]|[A-Z]{{3}}$)")  # as in the price 34,-
_INFINITY = re.compile(r"(?i:([+-]?)(?:inf|infinity|∞|1\.#inf0*))")
_DURATION = re.compile(r"(-?[0-9]{1,9}) days?,? \+?([0-9]{1,2}):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)")


def figure_of(cell: str) -> Figure:
    """Reads a trimmed cell. A value is NaN where the cell is no number with that decimal mark."""
    if len(cell) > _LONGEST_CELL:
        return nan, nan, WORD
    if not cell.isascii() or "  " in cell:
        cell = tidy(_RAISED_NOTE.sub("*", cell))
    cell = unprotected(cell)
    if "-" in cell:
        cell = _NO_CENTS.sub("00", cell)
    parts = _CELL.match(cell)
    if not parts or parts.end() < len(cell):
        return _unusual(cell)
    before, digits, after = parts.groups()
    if not before and not after:
        return _valued(digits, BARE)
    if marks := marks_of(before, after):
        return _valued(digits, marks)
    if (rest := _TOLERANCE.fullmatch(after)) and (marks := marks_of(before, rest[1] + "*")):
        return _valued(digits, marks)
    if (end := _RANGE_END.fullmatch(after)) and (marks := _range_marks(before, end[2])):
        low = _valued(digits, marks)
        high = _valued(end[1], marks)
        return _middle(low[0], high[0]), _middle(low[1], high[1]), marks
    return _unusual(cell)


def unprotected(cell: str) -> str:
    """A cell without the marks with which a spreadsheet keeps it as text: ="12" or '12."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell.removeprefix("'")


def uniform_figures(lines: str, example: str) -> tuple[str, list[str], Marks] | None:
    """Reads a column at once, if all its cells have the marks of one `example` and only one decimal mark fits them.

    `lines` has each cell between line breaks, with "nan" for a blank. Returns the mark, each cell as `float` takes
    it, and the marks.
    """
    parts = _CELL.fullmatch(example)
    if not parts:
        return None
    before = parts[1].removeprefix("-")
    after = parts[3]
    marks = marks_of(tidy(before + "0")[:-1], tidy("0" + after)[1:])
    if not marks or marks.belief is not Belief.SURE or marks.rough or marks.sign < 0 or marks.exponent > 0:
        return None
    if marks.exponent:
        n_cells = lines.count("\n") - 1
        are_all_marked = lines.count(after + "\n") + lines.count("nan") == n_cells
        if not are_all_marked or "e" in lines.lower():
            return None
    lines = lines.replace("\n" + before, "\n").replace("\n-" + before, "\n-")
    bare = lines.replace(after + "\n", "\n").replace("\u00a0", " ").replace("\u202f", " ")
    fitting = [mark for mark, pattern in _LINES.items() if pattern.fullmatch(bare)]
    if len(fitting) != 1:
        return None
    (mark,) = fitting
    for thousands in ",.' ".replace(mark, ""):
        bare = bare.replace(thousands, "")
    figures = bare.replace(",", ".").split("\n")[1:-1]
    if marks.exponent:
        figures = [figure if figure == "nan" else f"{figure}e{marks.exponent}" for figure in figures]
    return mark, figures, marks


def bare_values(cell: str) -> set[float]:
    """The numbers that a cell without units or bounds may be, under either decimal mark."""
    if cell.lower() in TRUTHS:
        return {TRUTHS[cell.lower()]}
    point, comma, marks = figure_of(cell.strip())
    if marks.unit or marks.rough or marks.exponent > 0:
        return set()
    return {value for value in (point, comma) if abs(value) < EXACT_INTEGERS}


def amounts(cell: str) -> set[float]:
    """The numbers that a cell such as "36 months" may become where it is read as a number."""
    point, comma, marks = figure_of(cell.strip())
    return {value for value in (point, comma) if abs(value) < EXACT_INTEGERS and marks.belief >= Belief.WORD}


def _valued(digits: str, marks: Marks) -> Figure:
    bare = digits.replace("'", "").replace(" ", "")
    if marks.exponent:
        if "e" in digits.lower():
            return nan, nan, WORD
        bare += f"e{marks.exponent}"  # so that 12.3% is the same float as 0.123
    point = float(bare.replace(",", "")) if _WITH_POINT.fullmatch(digits) else nan
    comma = float(bare.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(digits) else nan
    return marks.sign * point, marks.sign * comma, marks


@lru_cache(maxsize=256)
def _range_marks(before: str, after: str) -> Marks | None:
    marks = marks_of(before, after)
    return marks and replace(marks, rough=True, is_range=True)


def _middle(low: float, high: float) -> float:
    return (low + high) / 2 if low < high else nan


def _unusual(cell: str) -> Figure:
    """A blank, an infinity, a duration as Python and pandas write it, or a word."""
    if cell.lower() in BLANKS:
        return nan, nan, BLANK
    if gap := _MARKED_GAP.fullmatch(cell):
        marks = marks_of(gap[1], gap[2])
        if marks and marks.belief is Belief.SURE and (marks.unit or marks.exponent < 0):
            return nan, nan, BLANK
    if infinity := _INFINITY.fullmatch(cell):
        value = -inf if infinity[1] == "-" else inf
        return value, value, BARE
    if duration := _DURATION.fullmatch(cell):
        days, hours, minutes, seconds = map(float, duration.groups())
        value = SECONDS_A_DAY * days + 3600 * hours + 60 * minutes + seconds
        return value, value, BARE
    return nan, nan, WORD
