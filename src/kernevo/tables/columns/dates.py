"""Columns of dates and times, as seconds since 1970 in UTC."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import nan
from typing import Any, Self

import numpy as np

from kernevo.data.times import SECONDS_A_DAY
from kernevo.errors import notify, quoted
from kernevo.tables.columns.cells import Cells, Storage
from kernevo.tables.columns.column import (
    NEARLY_ALL,
    PROMISING,
    AmbiguityError,
    Column,
    Hints,
    Parsed,
    leader,
)
from kernevo.tables.columns.figures import plain_numbers
from kernevo.tables.columns.moments import days_of, moment_of, without_clock
from kernevo.tables.columns.names import has_word
from kernevo.tables.columns.text import is_blank
from kernevo.tables.columns.zones import offsets_in, zone_info, zone_with

_DOTTED_CLOCK = re.compile(r"\d\d?\.\d\d\.\d\d")
_DOTTED_DAY = re.compile(r"\d\d?\. ?\d\d?\.")
#: The ranges in which a plain number is a year, a spreadsheet's count of days (1927 to 2173), a month, a day, and
#: seconds since 1970.
YEARS = (1800, 2200)
_DAY_COUNTS = (10_000, 100_000)
_MONTHS = (1900_00, 2100_00)
_DAYS = (1900_00_00, 2100_00_00)
_SECONDS = (10**8, 10**10)
_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's count for 1 January 1970
_FEWEST_DATES = 3  # it takes so many distinct dates to show a pattern
_DATE_NAME = re.compile(r"date|dt|day|month|period|time|ym|yyyymm|datum|tag|monat|jour|mois|fecha|mes")
_OTHER_NAME = re.compile(r"(id|no|nr|num|number|ref|zip|week|wk|q|qtr|quarter|price|amount|cent(er|re)|.*code)")


@dataclass(frozen=True)
class DateColumn(Column):
    type: str = "date"

    precedence = 2
    spellings = ("dmy", "mdy")
    is_numeric = True

    @classmethod
    def infer(cls, cells: Cells, is_given: bool) -> tuple[Self, Parsed] | None:
        column = cls(cells.name, spelling=cells.spelling, zone=cells.zone)
        numbers = _numbers(cells)
        if numbers is not None:
            is_stated = is_given or cells.storage is Storage.DATE
            if not is_stated and not spell_dates(cells.name, numbers):
                return None
            if not is_stated and not has_word(cells.name, _DATE_NAME):
                notify(f"The whole numbers in {quoted(cells.name)} are read as dates. --number keeps them as numbers.")
            return column, column._of_numbers(cells, numbers)
        if not is_given and _local_times(cells.sample)[0].share < PROMISING:
            return None
        parsed, offsets = _local_times(cells)
        is_constant = len(cells.text.values) <= 2 and parsed.doubtful  # then its order does not matter
        if not is_given and (parsed.share < NEARLY_ALL or not parsed.n_known or is_constant):
            return None
        column = replace(column, zone=zone_with(offsets))
        return column, column._in_utc(parsed, offsets)

    def parse(self, cells: Cells, spelling: str = "") -> Parsed:
        numbers = _numbers(cells)
        if numbers is None:
            return self._in_utc(*_local_times(cells, spelling))
        return self._of_numbers(cells, numbers)

    def _of_numbers(self, cells: Cells, numbers: np.ndarray) -> Parsed:
        if cells.storage in (Storage.DATE, Storage.DURATION):
            return self._in_utc(Parsed(numbers), np.full(len(numbers), 0 if cells.zone else nan))
        seconds, offsets = _numbered_dates(numbers)
        return self._in_utc(Parsed(seconds, np.flatnonzero(np.isnan(seconds) & ~np.isnan(numbers))), offsets)

    def _in_utc(self, parsed: Parsed, offsets: np.ndarray) -> Parsed:
        """Converts times to UTC. One without an offset takes the training zone, or is missing if that is unknown."""
        seconds = np.asarray(parsed.values)
        is_local = np.isnan(offsets) & np.isfinite(seconds)
        offsets = np.where(np.isnan(offsets), 0, offsets)
        if self.zone and is_local.any():
            zone = zone_info(self.zone)
            offsets[is_local] = offsets_in(zone, seconds[is_local]) if zone else nan
            if not zone:
                parsed.strays = np.union1d(parsed.strays, np.flatnonzero(is_local))
        parsed.values = seconds - offsets
        return parsed

    @property
    def contents(self) -> str:
        return "times with an offset such as +01:00" if self.zone and not zone_info(self.zone) else "dates"

    def parse_cell(self, cell: object) -> Any:
        day_first, month_first, offset = moment_of(cell) if type(cell) is str else (nan, nan, nan)
        is_plain = day_first == month_first and np.isnan(offset) and not self.zone
        return day_first if is_plain else super().parse_cell(cell)

    def stated_spelling(self, hints: Hints) -> str | None:
        return hints.date_order

    def likelier_spelling(self, doubtful: Sequence[str]) -> str | None:
        """The order of day and month that the doubtful dates suggest together.

        Dates with dots have the day first. If dates of several years all share one number, that number is their day: as
        their month it would leave most of each year empty.
        """
        if any(map(_DOTTED_DAY.search, doubtful)):
            return "dmy"
        days = np.unique([days_of(day)[0] for day in doubtful]).astype("M8[s]").tolist()
        if len(days) <= _FEWEST_DATES or days[0].year == days[-1].year:
            return None
        has_one = {"dmy": len({day.day for day in days}) == 1, "mdy": len({day.month for day in days}) == 1}
        return leader(has_one)

    def guessed_spelling(self, doubtful: str, hints: Hints) -> str:
        raise AmbiguityError(
            f"Column {quoted(self.name)}: {quoted(doubtful)} may have the day or the month first. "
            "Give --date-order dmy or mdy (date_order in read_table), or write the year first."
        )

    def described(self, values: Any) -> str:
        order = {"dmy": "day first", "mdy": "month first"}.get(self.spelling)
        return ", ".join(filter(None, [order, self.zone]))


def spell_dates(name: str, numbers: np.ndarray) -> bool:
    """Whether all the numbers are days such as 20240131, or all are months such as 202401.

    Codes look the same. So unless the name suggests dates, months must span several years and go beyond 04, which
    quarters do not.
    """
    first = numbers[0] if len(numbers) else 0
    if first < _MONTHS[0] or first > _DAYS[1]:  # most columns end here
        return False
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < _FEWEST_DATES or (distinct % 1).any() or np.isnan(_numbered_dates(distinct)[0]).any():
        return False
    is_named = has_word(name, _DATE_NAME)
    if has_word(name, _OTHER_NAME) and not is_named:
        return False
    are_likely_months = is_named or (np.ptp(distinct // 100) > 0 and (distinct % 100).max() > 4)
    return bool(is_between(distinct, _DAYS).all() or (is_between(distinct, _MONTHS).all() and are_likely_months))


def is_between(numbers: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return (numbers >= ends[0]) & (numbers <= ends[1])


def _numbered_dates(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The seconds and the offsets of plain numbers, by the range that each lies in."""
    is_absolute = is_between(numbers, _SECONDS)
    seconds = np.where(is_absolute, numbers, nan)
    seconds = np.where(is_between(numbers, _DAY_COUNTS), (numbers - _SPREADSHEET_EPOCH) * SECONDS_A_DAY, seconds)
    for ends, first_day in ((YEARS, "0101"), (_MONTHS, "01"), (_DAYS, "")):
        if (is_spelled := is_between(numbers, ends)).any():
            distinct, codes = np.unique(numbers[is_spelled], return_inverse=True)
            seconds[is_spelled] = np.array([days_of(f"{int(own)}{first_day}")[0] for own in distinct])[codes]
    return seconds, np.where(is_absolute, 0, nan)


def _numbers(cells: Cells) -> np.ndarray | None:
    """The stored numbers, or those that the cells write plainly."""
    if cells.numbers is not None:
        return cells.numbers
    parsed = plain_numbers(cells)
    return np.asarray(parsed.values) if parsed else None


def _local_times(cells: Cells, spelling: str = "") -> tuple[Parsed, np.ndarray]:
    """Each row's time by its own clock, and that clock's offset."""
    text = cells.text
    moments = np.array([moment_of(cell) for cell in text.values])
    day_first, month_first, offsets = moments.T  # views, which follow the changes below
    is_unread = np.isnan(day_first) & np.isnan(month_first)
    has_strays = not all(map(is_blank, compress(text.values, is_unread)))
    if has_strays and all(_DOTTED_CLOCK.fullmatch(cell) or is_blank(cell) for cell in text.values):
        moments[:] = [moment_of(cell.replace(".", ":")) for cell in text.values]  # 18.00.00 is a time, not a date
    counts = text.counts()
    votes = {
        "dmy": int(counts[np.isnan(month_first) & ~np.isnan(day_first)].sum()),
        "mdy": int(counts[np.isnan(day_first) & ~np.isnan(month_first)].sum()),
    }
    spelling = spelling or leader(votes) or "mdy"
    seconds = day_first if spelling == "dmy" else month_first
    differences = np.nan_to_num(np.abs(day_first - month_first))
    doubtful: list[str] = []
    if differences.any():  # the days that read alike count for the spacing too
        places = np.argsort(differences == 0, kind="stable")
        is_either = ~np.isnan(day_first + month_first)
        days = dict.fromkeys(without_clock(text.values[k]) for k in places[is_either[places]])
        doubtful = [day for day in days if not np.isnan(days_of(day)[0])]
    is_stray = np.isnan(seconds)
    is_stray[is_stray] = [not is_blank(text.values[k]) for k in np.flatnonzero(is_stray)]
    parsed = Parsed(seconds[text.codes], np.flatnonzero(is_stray[text.codes]), spelling, votes, doubtful)
    return parsed, offsets[text.codes]
