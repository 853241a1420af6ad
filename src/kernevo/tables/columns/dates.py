"""Columns of dates and times, as seconds since 1970 in UTC."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any, Self

import numpy as np

from kernevo.data.times import SECONDS_A_DAY
from kernevo.errors import quoted
from kernevo.tables.columns.cells import Cells, Storage
from kernevo.tables.columns.column import (
    NEARLY_ALL,
    PROMISING,
    AmbiguityError,
    CellError,
    Column,
    Hints,
    Parsed,
    leader,
)
from kernevo.tables.columns.moments import days_of, moment_of, without_clock
from kernevo.tables.columns.text import is_blank
from kernevo.tables.columns.zones import offsets_in, zone_info, zone_with

_DOTTED_CLOCK = re.compile(r"\d\d?\.\d\d\.\d\d")
_DOTTED_DAY = re.compile(r"\d\d?\. ?\d\d?\.")
#: The ranges in which a plain number is a spreadsheet's count of days (1927 to 2173), a month, and a day.
_DAY_COUNTS = (10_000, 100_000)
_MONTHS = (1900_00, 2100_00)
_DAYS = (1900_00_00, 2100_00_00)
_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's count for 1 January 1970
_FEWEST_SPELLED = 3  # distinct numbers that spell dates; one or two may do so by chance
_FEWEST_STEPS = 4
_STEP_TOLERANCE = 0.15  # of the usual step, as months need
_MORE_EVEN = 10  # times: the wrong order puts twelve days together, and then leaves out most of a year


@dataclass(frozen=True)
class DateColumn(Column):
    type: str = "date"

    precedence = 2
    spellings = ("dmy", "mdy")
    is_numeric = True

    @classmethod
    def infer(cls, cells: Cells, is_given: bool) -> tuple[Self, Parsed] | None:
        column = cls(cells.name, spelling=cells.spelling, zone=cells.zone)
        if cells.numbers is not None:
            is_date = is_given or cells.storage is Storage.DATE or spell_dates(cells.numbers)
            return (column, column.parse(cells)) if is_date else None
        if not is_given and not _look_like_dates(cells.sample):
            return None
        parsed, offsets = _local_times(cells, "")
        if not is_given and parsed.share < NEARLY_ALL:
            return None
        column = replace(column, zone=zone_with(offsets))
        return column, column._in_utc(parsed, offsets)

    def parse(self, cells: Cells, spelling: str = "") -> Parsed:
        if cells.numbers is None:
            return self._in_utc(*_local_times(cells, spelling))
        if cells.storage in (Storage.DATE, Storage.DURATION):
            return self._in_utc(Parsed(cells.numbers), np.full(len(cells.numbers), 0 if cells.zone else nan))
        seconds, offsets = _numbered_dates(cells.numbers)
        return self._in_utc(Parsed(seconds, np.flatnonzero(np.isnan(seconds) & ~np.isnan(cells.numbers))), offsets)

    def _in_utc(self, parsed: Parsed, offsets: np.ndarray) -> Parsed:
        """A time without an offset is in the training rows' zone."""
        seconds = np.asarray(parsed.values)
        is_local = np.isnan(offsets) & np.isfinite(seconds)
        if self.zone and is_local.any():
            zone = zone_info(self.zone)
            if zone is None:
                cause = f"has no zone, and the training times had {self.zone}. Write its offset, as in +01:00"
                raise CellError(int(is_local.argmax()), cause)
            offsets[is_local] = offsets_in(zone, seconds[is_local])
        parsed.values = seconds - np.where(np.isnan(offsets), 0, offsets)
        return parsed

    def parse_cell(self, cell: object) -> Any:
        day_first, month_first, offset = moment_of(cell) if type(cell) is str else (nan, nan, nan)
        is_plain = day_first == month_first and np.isnan(offset) and not self.zone
        return day_first if is_plain else super().parse_cell(cell)

    def stated_spelling(self, hints: Hints) -> str | None:
        return hints.date_order

    def likelier_spelling(self, doubtful: Sequence[str]) -> str | None:
        """Dots are written day first everywhere. Otherwise the order counts under which the days are evenly spaced."""
        if any(map(_DOTTED_DAY.match, doubtful)):
            return "dmy"
        day_first, month_first = np.array([days_of(day) for day in doubtful]).T
        for order, own, other in (("dmy", day_first, month_first), ("mdy", month_first, day_first)):
            steps = np.diff(np.unique(own))
            if len(steps) >= _FEWEST_STEPS and np.isclose(steps, np.median(steps), _STEP_TOLERANCE).mean() > 0.5:
                other_steps = np.diff(np.unique(other))
                if other_steps.max() / np.median(other_steps) > _MORE_EVEN * steps.max() / np.median(steps):
                    return order
        return None

    def guessed_spelling(self, doubtful: str, hints: Hints) -> str:
        raise AmbiguityError(
            f"Column {quoted(self.name)}: {quoted(doubtful)} may have the day or the month first. "
            "Give --date-order dmy or mdy (date_order in read_table), or write the year first."
        )

    def described(self, values: Any) -> str:
        order = {"dmy": "day first", "mdy": "month first"}.get(self.spelling)
        return ", ".join(filter(None, [order, self.zone]))


def spell_dates(numbers: np.ndarray) -> bool:
    """Whether all are months such as 202401, or all are days such as 20240131."""
    first = numbers[0] if len(numbers) else 0
    if first < _MONTHS[0] or first > _DAYS[1]:  # most columns end here
        return False
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < _FEWEST_SPELLED or not (_within(distinct, _MONTHS).all() or _within(distinct, _DAYS).all()):
        return False
    return not (distinct % 1).any() and not np.isnan(_numbered_dates(distinct)[0]).any()


def _within(numbers: np.ndarray, ends: tuple[int, int]) -> np.ndarray:
    return (numbers >= ends[0]) & (numbers <= ends[1])


def _numbered_dates(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The seconds and the offsets of plain numbers: a spreadsheet's days, 202401, 20240131, or seconds since 1970."""
    is_count = _within(numbers, _DAY_COUNTS)
    is_month = _within(numbers, _MONTHS)
    is_spelled = is_month | _within(numbers, _DAYS)
    seconds = np.where(is_count, (numbers - _SPREADSHEET_EPOCH) * SECONDS_A_DAY, numbers)
    if is_spelled.any():
        days, codes = np.unique(np.where(is_month, 100 * numbers + 1, numbers)[is_spelled], return_inverse=True)
        seconds[is_spelled] = np.array([days_of(str(int(day)))[0] for day in days])[codes]
    return seconds, np.where(is_count | is_spelled, nan, 0)


def _look_like_dates(sample: Cells) -> bool:
    numbers = np.array([_plain_number(cell) for cell in sample.text.values[1:] if not is_blank(cell)])
    if not np.isnan(numbers).any():
        return spell_dates(numbers)
    return np.isnan(numbers).mean() > PROMISING and _local_times(sample, "")[0].share > PROMISING


def _plain_number(cell: str) -> float:
    return float(cell) if cell.isascii() and cell.removeprefix("-").replace(".", "", 1).isdecimal() else nan


def _local_times(cells: Cells, spelling: str) -> tuple[Parsed, np.ndarray]:
    """Each row's time by its own clock, and that clock's offset."""
    text = cells.text
    moments = np.array([moment_of(cell) for cell in text.values])
    day_first, month_first, offsets = moments.T  # views, which follow the changes below
    unread = [k for k in np.flatnonzero(np.isnan(day_first) & np.isnan(month_first)) if not is_blank(text.values[k])]
    if unread and all(_DOTTED_CLOCK.fullmatch(cell) or is_blank(cell) for cell in text.values):
        moments[:] = [moment_of(cell.replace(".", ":")) for cell in text.values]  # as 18.00.00 is no day
    elif unread:
        seconds, own_offsets = _numbered_dates(np.array([_plain_number(text.values[k]) for k in unread]))
        moments[unread] = np.column_stack([seconds, seconds, own_offsets])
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
