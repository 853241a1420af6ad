"""A column of text as numbers: all at once where they are plain, and else each distinct cell by itself."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from kernevo.strings.typography import tidy
from kernevo.tables.coded_text import Text
from kernevo.tables.lookalikes import Groups, believable
from kernevo.tables.number_cells import BARE, BLANK, TRUTH, TRUTHS, Figure, figure_of, uniform_figures, unprotected
from kernevo.tables.spelled import BLANKS, Spelled, count_votes, first_doubtful
from kernevo.tables.stored import Stored
from kernevo.tables.units import CURRENCY_SIGNS, Marks, conversion

DECIMAL_MARKS = (".", ",")

#: A decimal mark that alone reads so many cells, and such a share of the telling ones, is no slip of the pen.
_FEWEST_OF_SECOND_MARK = 3
_SHARE_OF_SECOND_MARK = 0.1
#: Halfway, as a factor, between a fraction and the same number of percent.
_NEARER_TO_PERCENT = 10

_CODE = re.compile(r"0[0-9]+|[0-9]{17,}")
_AS_NAN: dict[str | None, str] = {None: "nan"} | {
    spelling: "nan" for blank in BLANKS for spelling in (blank, blank.upper(), blank.title())
}
# These two look at a whole column at once, with a line for each cell.
_CODE_LINE = re.compile(rf"\n *(?:{_CODE.pattern}) *\n")
# A thousands mark has three digits after it, and one to three before it that do not start with 0.
_NOT_THOUSANDS = re.compile(r"[.,](?:(?!\d{3} *\n)|(?<!\d.)|(?<=\d{4}.)|(?<=\D0.)|(?<=\D0\d.)|(?<=\D0\d\d.))")


@dataclass(frozen=True, eq=False)
class SpelledNumbers(Spelled):
    """A column's cells as numbers, in `unit`.

    Attributes
    ----------
    are_codes
        Whether digits would be lost as numbers.
    units
        The first row with each unit that the column has.
    rough_rows
        The rows whose number is a bound, the middle of a range, or has a footnote mark.
    mixture
        Where the cells are written in two ways, a row that shows it, and what there is to say.
    has_letters
        Whether a cell has more than a sign, a currency sign or a percent sign beside its digits.
    is_plain
        Whether every cell is blank or a bare number.
    """

    are_codes: bool = False
    unit: str = ""
    units: Mapping[str, int] = field(default_factory=dict)
    rough_rows: np.ndarray | None = None
    mixture: tuple[int, str] | None = None
    has_letters: bool = False
    is_plain: bool = False


def are_codes(cells: Iterable[str | None]) -> bool:
    """Whether digits would be lost as numbers: a leading zero, as in 01234, or more than a float holds."""
    figures = [unprotected(cell) for cell in cells if cell and cell.lower() not in BLANKS]
    return any(map(_CODE.fullmatch, figures)) and not any("." in cell or "," in cell for cell in figures)


def plain_numbers(column: Stored, cells: list[str | None]) -> SpelledNumbers | None:
    """The reading of a column of bare numbers and blanks, all at once. It is None for any other column."""
    if column.exact:
        return None
    read = _read_by_library(column, cells) or _read_by_python(cells)
    if read is None:
        return None
    values, lines = read
    mark = "," if "," in lines else "."
    filled = ~np.isnan(values)
    votes = dict.fromkeys(DECIMAL_MARKS, 0)
    place = lines.find(mark)
    if place < 0:
        are_coded = bool(_CODE_LINE.search(lines))
        return SpelledNumbers(lambda _: values, filled, votes, None, are_codes=are_coded, is_plain=True)
    if _NOT_THOUSANDS.search(lines):
        votes[mark] = lines.count(mark)
    doubtful = lines[lines.rfind("\n", 0, place) : lines.find("\n", place)].strip()

    def values_under(spelling: str) -> np.ndarray:
        if spelling == mark:
            return values
        if votes[mark]:
            return marked_numbers(column, Text.of(column.cells())).values(spelling)
        return np.array([float(_AS_NAN.get(cell) or str(cell).replace(mark, "")) for cell in column.cells()])

    return SpelledNumbers(values_under, filled, votes, doubtful, is_plain=True)


def _read_by_library(column: Stored, cells: list[str | None]) -> tuple[np.ndarray, str] | None:
    """The values and the cells' lines, if the column's own library can read all that are not blank. It is faster."""
    if column.cast is None:
        return None
    values = column.cast()
    is_gap = np.isnan(values)
    if not np.count_nonzero(is_gap):
        return values, _lines(cells)
    if all(cells[row] in _AS_NAN for row in np.flatnonzero(is_gap)):
        return values, _lines(compress(cells, (~is_gap).tolist()))
    return None


def _read_by_python(cells: list[str | None]) -> tuple[np.ndarray, str] | None:
    """The values and the cells' lines, if all are blank or plain numbers with one decimal mark."""
    figures: list[str] = list(map(_AS_NAN.get, cells, cells))  # type: ignore[arg-type]
    lines = _lines(figures)
    if "_" in lines or not lines.isascii() or ("," in lines and "." in lines):
        return None
    if "," in lines:
        figures = [figure.replace(",", ".") for figure in figures]
    try:
        return np.fromiter(map(float, figures), float, len(figures)), lines
    except ValueError:
        return None


def _lines(figures: Iterable[Any]) -> str:
    return "\n" + "\n".join(figures) + "\n"


def read_numbers(column: Stored, unit: str | None = None) -> SpelledNumbers:
    """The reading of a column that is known to hold numbers. With no `unit`, they are in the commonest one."""
    cells = column.cells()
    quick = plain_numbers(column, cells) or uniform_numbers(column, cells, unit)
    return quick or marked_numbers(column, Text.of(cells), unit)


def uniform_numbers(column: Stored, cells: list[str | None], unit: str | None = None) -> SpelledNumbers | None:
    """The reading of a column whose cells all have the same marks, as in $1,200.50, all at once. Else it is None."""
    cleaned: list[str] = list(map(_AS_NAN.get, cells, cells))  # type: ignore[arg-type]
    first = next((row for row, cell in enumerate(cleaned) if cell != "nan"), None)
    if first is None or column.exact:
        return None
    read = uniform_figures(_lines(cleaned), cleaned[first])
    if read is None:
        return None
    mark, figures, marks = read
    if len(figures) != len(cells) or (unit and marks.unit not in ("", unit)):
        return None
    values = np.fromiter(map(float, figures), float, len(figures))
    votes = dict.fromkeys(DECIMAL_MARKS, 0)
    votes[mark] = max(1, sum(mark in cell for cell in cleaned))

    def values_under(spelling: str) -> np.ndarray:
        if spelling == mark:
            return values
        return marked_numbers(column, Text.of(column.cells()), unit).values(spelling)

    return SpelledNumbers(
        values_under,
        ~np.isnan(values),
        votes,
        cleaned[first],
        unit=marks.unit if unit is None else unit,
        units={marks.unit: first} if marks.unit else {},
        has_letters=_has_letters(marks),
    )


def marked_numbers(column: Stored, text: Text, unit: str | None = None, wary: bool = False) -> SpelledNumbers:
    """Reads each distinct cell, in `unit` or else in the commonest one.

    If `wary`, marks that could be part of a code or of a band are not read.
    """
    figures = _figures(_with_kelvins(text.values, unit), column.exact)
    counts = text.counts()
    readings = {mark: np.array([figure[k] for figure in figures]) for k, mark in enumerate(DECIMAL_MARKS)}
    is_filled = np.array([figure[2] is not BLANK for figure in figures])
    sizes = np.fmin(*map(np.abs, readings.values()))
    groups = _by_marks(figures, np.flatnonzero(~np.isnan(sizes)))
    if wary:
        groups = believable(groups, sizes, counts)
    rows_in_unit = Counter[str]()
    for marks, places in groups.items():
        if marks.unit:
            rows_in_unit[marks.unit] += int(counts[places].sum())
    if unit is None:
        unit = max(rows_in_unit, key=rows_in_unit.__getitem__, default="")
    factors = np.full(len(figures), np.nan)
    for marks, places in groups.items():
        factors[places] = conversion(marks.unit, unit) or np.nan
    readings = {mark: values * factors for mark, values in readings.items()}
    codes = text.codes
    votes = count_votes(readings, counts)
    mixture = _lost_percent_sign(groups, sizes, codes)
    if _has_both_marks(votes, text.values):
        point, comma = readings.values()
        rarer = readings[min(votes, key=votes.__getitem__)]
        is_telling = ~np.isnan(rarer) & np.isnan(point + comma)
        mixture = int(is_telling[codes].argmax()), "Both the point and the comma are taken as decimal marks"
        is_comma = np.isnan(point) | (np.abs(comma) < np.abs(point))
        readings = dict.fromkeys(DECIMAL_MARKS, np.where(is_comma, comma, point))

    def rows_with(chosen: Iterable[Marks]) -> np.ndarray | None:
        is_chosen = np.zeros(len(figures), bool)
        for marks in chosen:
            is_chosen[groups[marks]] = True
        return np.flatnonzero(is_chosen[codes]) if is_chosen.any() else None

    return SpelledNumbers(
        lambda mark: readings[mark][codes],
        is_filled[codes],
        votes,
        first_doubtful(readings, text.values, codes),
        are_codes=are_codes(text.values),
        unit=unit,
        units=_first_rows(groups, text) if rows_in_unit else {},
        rough_rows=rows_with(marks for marks in groups if marks.rough),
        mixture=mixture,
        has_letters=any(map(_has_letters, groups)),
    )


def _with_kelvins(cells: list[str], unit: str | None) -> list[str]:
    """Spells out a lone K as a unit if every number has it, or the model's unit is K. Else it is a thousand."""
    numbers = (cell for cell in cells if any(map(str.isdigit, cell)))
    if unit == "K" or (unit is None and all(cell.split()[-1] == "K" for cell in numbers)):
        return [cell + "elvin" if cell.endswith("K") else cell for cell in cells]
    return cells


def _has_both_marks(votes: Mapping[str, int], cells: list[str]) -> bool:
    """Whether some cells have a decimal point and others a decimal comma, and none has a thousands mark beside it."""
    fewest = max(_FEWEST_OF_SECOND_MARK, _SHARE_OF_SECOND_MARK * sum(votes.values()))
    return min(votes.values()) >= fewest and not any("." in cell and "," in cell for cell in cells)


def _lost_percent_sign(groups: Groups, sizes: np.ndarray, codes: np.ndarray) -> tuple[int, str] | None:
    """The first bare number among percentages, if the bare ones are too large to be their fractions."""
    percents = [places for marks, places in groups.items() if marks.exponent < 0]
    if not percents or BARE not in groups:
        return None
    bare = groups[BARE][sizes[groups[BARE]] > 0]
    usual = np.median(sizes[np.concatenate(percents)])
    if not len(bare) or np.median(sizes[bare]) <= _NEARER_TO_PERCENT * usual:
        return None
    row = int(np.isin(codes, bare).argmax())
    return row, "Cells with % are divided by 100 and bare ones are not, so write the sign in all or in none"


def _has_letters(marks: Marks) -> bool:
    return marks is TRUTH or marks.rough or marks.exponent > 0 or marks.unit not in ("", *CURRENCY_SIGNS)


def _figures(cells: list[str], exact: Mapping[str, float]) -> list[Figure]:
    """Reads each cell. True and false are 1 and 0 in a column that has no other values."""
    figures = [(exact[cell], exact[cell], BARE) if cell in exact else figure_of(cell) for cell in cells]
    truths = {}
    for k, (value, _, marks) in enumerate(figures):
        if marks is not BLANK and value not in (0, 1):
            if (truth := TRUTHS.get(tidy(cells[k]).lower())) is None:
                return figures
            truths[k] = truth
    for k, truth in truths.items():
        figures[k] = (truth, truth, TRUTH)
    return figures


def _by_marks(figures: list[Figure], places: np.ndarray) -> Groups:
    groups: dict[Marks, list[int]] = {}
    for k in places.tolist():
        groups.setdefault(figures[k][2], []).append(k)
    return {marks: np.array(group) for marks, group in groups.items()}


def _first_rows(groups: Groups, text: Text) -> dict[str, int]:
    """The first row with each unit."""
    first_of_cell = np.full(len(text.values), len(text))
    np.minimum.at(first_of_cell, text.codes, np.arange(len(text)))
    rows: dict[str, int] = {}
    for marks, places in groups.items():
        if marks.unit:
            rows[marks.unit] = min(rows.get(marks.unit, len(text)), int(first_of_cell[places].min()))
    return rows
