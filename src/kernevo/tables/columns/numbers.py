"""Columns of numbers: bare, or with thousands marks, units, bounds and the like."""

import re
from dataclasses import dataclass
from math import nan
from typing import Any, Self

import numpy as np

from kernevo.errors import listed, notify, quoted, warn
from kernevo.tables.columns.cells import Cells, Storage
from kernevo.tables.columns.column import (
    FEWEST_FOR_IDENTIFIER,
    NEARLY_ALL,
    PROMISING,
    AmbiguityError,
    CellError,
    Column,
    Hints,
    Parsed,
)
from kernevo.tables.columns.dates import spell_dates
from kernevo.tables.columns.figures import Figures, are_codes, plain_numbers
from kernevo.tables.columns.marks import DECIMAL_MARKS
from kernevo.tables.columns.units import CURRENCY_SIGNS, conversion

#: A column with at most this many distinct values may well be categories, whatever they look like.
_FEW_VALUES = 30
_KEY_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|key|no|nr|num|number|index|code|ref|row|customer|unnamed: 0|unnamed1)\W*$)"
    r"|[a-z](?:ID|Id|No|Number)$"
)
_COUNTER_SPAN = 1.05  # times its rows, which allows for a few deleted rows
_STORED = (int, float, bool, np.float64, np.float32, np.int64, np.int32)
_WHOLE = re.compile(r"-?[0-9]{1,15}")
_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]+")


@dataclass(frozen=True)
class NumberColumn(Column):
    type: str = "number"

    precedence = 1
    spellings = DECIMAL_MARKS
    is_numeric = True

    @classmethod
    def infer(cls, cells: Cells, is_given: bool) -> tuple[Self, Parsed] | None:
        if cells.numbers is not None:
            is_date = cells.storage is Storage.DATE or spell_dates(cells.name, cells.numbers)
            if is_date and not is_given:
                return None
            return cls(cells.name, spelling=cells.spelling, unit=cells.unit), Parsed(cells.numbers)
        if parsed := plain_numbers(cells):
            return (cls(cells.name), parsed) if is_given or _are_plain_numbers(cells, parsed) else None
        if is_given:
            return cls._of_figures(cells.name, Figures.of(cells.texts))
        if Figures.of(cells.sample.texts).share < PROMISING:
            return None
        figures = Figures.of(cells.texts).believable()
        column, parsed = cls._of_figures(cells.name, figures)
        if not _are_numbers(cells, figures, parsed):
            return None
        figures.check_percentages()
        return column, parsed

    @classmethod
    def _of_figures(cls, name: str, figures: Figures) -> tuple[Self, Parsed]:
        column = cls(name, unit=figures.commonest_unit)
        return column, figures.parsed(column.unit)

    def parse(self, cells: Cells, spelling: str = "") -> Parsed:
        if cells.numbers is not None:
            return self._converted(cells, cells.numbers)
        parsed = plain_numbers(cells)
        if parsed and spelling in ("", parsed.spelling):
            return parsed
        figures = Figures.of(cells.texts, spelling, self.unit)
        if not self.is_given:
            figures.check_percentages()
        parsed = figures.parsed(self.unit)
        if not self.unit and figures.commonest_unit not in ("", *CURRENCY_SIGNS):
            remark = "The model was fitted on bare numbers, so check that the unit is the same"
            parsed.remarks = {remark: figures.first_row(next(group for group in figures.groups if group.marks.unit))}
        return parsed

    def _converted(self, cells: Cells, numbers: np.ndarray) -> Parsed:
        """Stored numbers in the column's unit."""
        if cells.storage is Storage.DATE and not self.is_given and not np.isnan(numbers).all():
            raise CellError(int(np.isnan(numbers).argmin()), "is a date, where the model has numbers")
        if not cells.unit or cells.unit == self.unit:
            return Parsed(numbers)
        factor = conversion(cells.unit, self.unit)
        row = int(np.isnan(numbers).argmin())
        if factor is None:
            raise CellError(row, f"is in {quoted(cells.unit)}, where the model has {self.contents}")
        remark = f"Other units are converted to {quoted(self.unit)}"
        return Parsed(numbers * factor, remarks={remark: row} if self.unit else None)

    def parse_cell(self, cell: object) -> Any:
        if type(cell) in _STORED:
            return cell
        if type(cell) is str and (_WHOLE.fullmatch(cell) or (self.spelling == "." and _DECIMAL.fullmatch(cell))):
            return float(cell)
        return nan if cell is None else super().parse_cell(cell)

    @property
    def contents(self) -> str:
        return f"numbers in {quoted(self.unit)}" if self.unit else "numbers"

    def stated_spelling(self, hints: Hints) -> str | None:
        return hints.decimal

    def guessed_spelling(self, doubtful: str, hints: Hints) -> str:
        """Guesses the decimal mark by convention, and refuses where none applies.

        Programs write a decimal point, and spreadsheets that write a decimal comma separate the cells with semicolons.
        An amount of money seldom has three decimals.
        """
        if "," not in doubtful and hints.separator != ";":
            return "."
        flag = "--decimal . or , (decimal in read_table)"
        has_convention = "," in doubtful and hints.separator in (None, ",", ";")
        if not has_convention and set(doubtful).isdisjoint(CURRENCY_SIGNS):
            raise AmbiguityError(
                f"Column {quoted(self.name)}: {quoted(doubtful)} may have a decimal or a thousands mark. Give {flag}."
            )
        mark = "," if hints.separator == ";" else "."
        meaning = "decimal" if mark in doubtful else "thousands"
        warn(f"Column {quoted(self.name)}: {quoted(doubtful)} is read with a {meaning} mark. {flag} settles it.")
        return mark

    def is_key(self, values: np.ndarray) -> bool:
        """Whether the values are whole numbers that count the rows, or that are nearly unique and named as a key."""
        if self.unit or len(values) < FEWEST_FOR_IDENTIFIER or values[0] % 1 > 0:
            return False
        numbers = values[~np.isnan(values)]
        if len(numbers) < FEWEST_FOR_IDENTIFIER or (numbers % 1).any():
            return False
        n_distinct = len(np.unique(numbers))
        is_counter = n_distinct == len(numbers) and np.ptp(numbers) < _COUNTER_SPAN * len(numbers)
        return bool(is_counter or (n_distinct >= NEARLY_ALL * len(numbers) and _KEY_NAME.search(self.name)))

    def described(self, values: Any) -> str:
        mark = "decimal comma" if self.spelling == "," else ""
        return ", ".join(filter(None, [mark, self.unit and f"in {self.unit}"]))


def _are_plain_numbers(cells: Cells, parsed: Parsed) -> bool:
    """Whether bare figures are numbers, and neither dates nor codes."""
    is_whole = not parsed.doubtful
    if spell_dates(cells.name, np.asarray(parsed.values)) or (is_whole and are_codes(cells.texts)):
        return False
    has_only_words = not parsed.n_known and any(cells.sample.texts)  # such as NA and None
    return not has_only_words


def _are_numbers(cells: Cells, figures: Figures, parsed: Parsed) -> bool:
    """Whether a column that may have other text too is one of numbers. A near miss gets a notice."""
    if not parsed.n_known or are_codes(cells.texts):
        return False
    if not len(parsed.strays):
        return not spell_dates(cells.name, np.asarray(parsed.values))
    is_varied = len(cells.text.values) - 1 > _FEW_VALUES
    if parsed.share >= NEARLY_ALL and is_varied:
        return True
    is_measured = any(group.has_fractions or group.marks.has_letters for group in figures.groups)
    if figures.share >= NEARLY_ALL or (figures.share >= 0.5 and is_varied and is_measured):
        others = listed(dict.fromkeys(map(cells.cell, parsed.strays)), most=3)
        notify(
            f"Column {quoted(cells.name)} is read as categories, since it has {others} among its numbers. "
            "--number (column_types) takes such cells as missing."
        )
    return False
