"""Dates and times as people spell them, read as seconds since 1970. A time alone counts from midnight."""

import re
from datetime import date

import polars as pl

from kernevo.tables.numbers import without_blanks

ORDERS = ("dmy", "mdy")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<first>\d\d?)[-/.] ?(?P<next>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]{3,9})[.,]?[-/ ]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<year>\d{4})",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    r"(?P<month>[a-z]{3,9})[- ](?P<year>\d{4})",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_PATTERNS = [re.compile(rf"{_WEEKDAY}{day}(?:(?:t|,? +){_CLOCK})?", re.ASCII) for day in _DAYS]
_PATTERNS.append(re.compile(_CLOCK, re.ASCII))
_DOTTED_CLOCK = re.compile(r"(?P<hour>\d\d?)\.(?P<minute>\d\d)\.(?P<second>\d\d)", re.ASCII)
_EPOCH, _SPREADSHEET_EPOCH = date(1970, 1, 1).toordinal(), 25_569


def looks_like_dates(cells: pl.Series) -> bool:
    """A quick look at a few cells, before all of them are read."""
    filled = cells.drop_nulls()
    return SpelledDates(filled.gather_every(1 + len(filled) // 40)).share > 0.5


def numbered_dates(cells: pl.Series) -> pl.Series | None:
    """Seconds, if a column of dates holds plain numbers: a spreadsheet's day counts, 20240131, or seconds."""
    numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if cells.dtype == pl.String and numbers.null_count() > without_blanks(cells).null_count():
        return None
    if numbers.drop_nulls().is_between(1e4, 1e5).all():
        return (numbers - _SPREADSHEET_EPOCH) * 86400
    if numbers.drop_nulls().is_between(1900_01_01, 2099_12_31).all():
        return SpelledDates(numbers.cast(pl.Int64).cast(pl.String)).values("dmy")
    return numbers


class SpelledDates:
    """A text column, read day first and month first. A cell that is no date is null."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = without_blanks(cells)
        distinct = self.cells.drop_nulls().unique().to_list()
        parts = [_parts(cell) for cell in distinct]
        readings = {order: [_seconds(part, order) for part in parts] for order in ORDERS}
        clocks = [_DOTTED_CLOCK.fullmatch(cell) for cell in distinct]
        if all(clocks) and all(None in reading for reading in readings.values()):  # 18.00.00 is no day
            readings = dict.fromkeys(ORDERS, [_seconds(clock and clock.groupdict(), "dmy") for clock in clocks])  # noqa: RUF024
        self.readings = {
            order: self.cells.replace_strict(distinct, reading, default=None, return_dtype=pl.Float64)
            if distinct
            else self.cells.cast(pl.Float64)
            for order, reading in readings.items()
        }

    @property
    def evidence(self) -> str | None:
        """The order that reads more of the cells. Dates with dots are written day first everywhere."""
        day_first, month_first = (self.readings[order].null_count() for order in ORDERS)
        if day_first == month_first:
            return "dmy" if self.cells.str.contains(r"^\d\d?\. ?\d\d?\.").any() else None
        return "dmy" if day_first < month_first else "mdy"

    @property
    def share(self) -> float:
        return self.readings[self.evidence or "dmy"].count() / max(1, self.cells.count())

    @property
    def doubtful(self) -> str | None:
        differs = (self.readings["dmy"] != self.readings["mdy"]).fill_null(False)
        return self.cells.filter(differs)[0] if differs.any() else None

    def values(self, order: str) -> pl.Series:
        return self.readings[order]


def _parts(cell: str) -> dict[str, str] | None:
    lowered = cell[:80].lower()
    return next((match.groupdict() for pattern in _PATTERNS if (match := pattern.fullmatch(lowered))), None)


def _seconds(part: dict[str, str] | None, order: str) -> float | None:
    if part is None:
        return None
    hour, minute = int(part["hour"] or 0), int(part["minute"] or 0)
    second = float((part["second"] or "0").replace(",", "."))
    if part.get("half"):
        hour = hour % 12 + 12 * (part["half"] == "pm")
    if hour > 24 or minute > 59 or second >= 61:
        return None
    if zone := part.get("zone"):
        minute -= 60 * int(zone) + int(zone[0] + (part["zone_minutes"] or "0"))
    try:
        return 86400 * (_day(part, order) if "year" in part else 0) + 3600 * hour + 60 * minute + second
    except ValueError:
        return None


def _day(part: dict[str, str], order: str) -> int:
    day, month, year = part.get("day", "1"), part.get("month", ""), int(part["year"])
    if "first" in part:
        day, month = (part["first"], part["next"]) if order == "dmy" else (part["next"], part["first"])
    number = int(month) if month.isdigit() else 1 + [name.startswith(month) for name in _MONTHS].index(True)
    if len(part["year"]) == 2:
        year += 2000 if year < 50 else 1900
    return date(year, number, int(day)).toordinal() - _EPOCH
