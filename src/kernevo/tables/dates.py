"""Dates and times as people spell them, read as seconds since 1970. A time alone counts from midnight."""

import re
from datetime import date

import numpy as np

from kernevo.data.times import SECONDS_A_DAY
from kernevo.strings.typography import tidy
from kernevo.tables.coded_text import Text
from kernevo.tables.spelled import BLANKS, Spelled, count_votes, first_doubtful, leader

ORDERS = ("dmy", "mdy")

_HOUR = 3600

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
    r"(?P<year>[12]\d{3})[-/: ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[-/ ]?(?P<year>[12]\d{3})",
    r"(?P<year>[12]\d{3})[- ]?w(?P<week>\d\d)(?:-(?P<weekday>[1-7]))?",
    r"(?P<year>[12]\d{3})[- ]?m(?P<month>\d\d?)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_PATTERNS = [re.compile(rf"{_WEEKDAY}{day}(?:(?:t|,? +){_CLOCK})?", re.ASCII) for day in _DAYS]
_PATTERNS.append(re.compile(_CLOCK, re.ASCII))
_DOTTED_CLOCK = re.compile(r"(?P<hour>\d\d?)\.(?P<minute>\d\d)\.(?P<second>\d\d)", re.ASCII)
_DOTTED_DAY = re.compile(r"\d\d?\. ?\d\d?\.", re.ASCII)
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's day count for 1 January 1970
_SPREADSHEET_DAYS = (1e4, 1e5)  # the day counts from 1927 to 2173
_COMPACT_DATES = (1900_01_01, 2099_12_31)
_LONGEST_CELL = 80  # characters; no date is as long
_CENTURY_PIVOT = 50  # a year of two digits is from 1950 to 2049


def numbered_dates(numbers: np.ndarray) -> np.ndarray:
    """Seconds, for a column of dates that holds plain numbers: a spreadsheet's day counts, 20240131, or seconds."""
    known = numbers[np.isfinite(numbers)]
    if _are_within(known, *_SPREADSHEET_DAYS):
        return (numbers - _SPREADSHEET_EPOCH) * SECONDS_A_DAY
    if _are_within(known, *_COMPACT_DATES):
        days, codes = np.unique(numbers, return_inverse=True)
        return np.array([_seconds(_parts(f"{np.floor(day):.0f}"), "dmy") for day in days], dtype=float)[codes]
    return numbers


def _are_within(numbers: np.ndarray, low: float, high: float) -> bool:
    return bool(((numbers >= low) & (numbers <= high)).all())


def read_dates(text: Text) -> Spelled:
    """Reads each distinct cell day first and month first."""
    cells = [tidy(cell) for cell in text.values]
    is_filled = np.array([cell.lower() not in BLANKS for cell in cells])
    both = np.array([_under_each_order(cell) for cell in cells], dtype=float)
    readings = dict(zip(ORDERS, both.T, strict=True))
    clocks = [_DOTTED_CLOCK.fullmatch(cell) for cell in cells]
    may_be_clocks = sum(map(bool, clocks)) == is_filled.sum()
    if may_be_clocks and np.isnan(both[is_filled]).any(axis=0).all():  # 18.00.00 is a day in neither order
        times = np.array([_seconds(clock and clock.groupdict(), "dmy") for clock in clocks], dtype=float)
        readings = dict.fromkeys(ORDERS, times)
    codes = text.codes
    votes = count_votes(readings, text.counts())
    if leader(votes) is None and any(map(_DOTTED_DAY.match, cells)):  # these are written day first everywhere
        votes["dmy"] += 1
    doubtful = first_doubtful(readings, text.values, codes)
    return Spelled(lambda order: readings[order][codes], is_filled[codes], votes, doubtful, is_date=True)


def _under_each_order(cell: str) -> tuple[float | None, float | None]:
    part = _parts(cell)
    day_first = _seconds(part, "dmy")
    if part and "first" in part:
        return day_first, _seconds(part, "mdy")
    return day_first, day_first


def _parts(cell: str) -> dict[str, str] | None:
    """The named parts of a cell under the first pattern that fits it."""
    lowered = cell[:_LONGEST_CELL].lower()
    for pattern in _PATTERNS:
        if match := pattern.fullmatch(lowered):
            return match.groupdict()
    return None


def _seconds(part: dict[str, str] | None, order: str) -> float | None:
    """Seconds since 1970 in UTC, or None if the parts make no valid moment."""
    if part is None:
        return None
    hour = int(part["hour"] or 0)
    minute = int(part["minute"] or 0)
    second = float((part["second"] or "0").replace(",", "."))
    if half := part.get("half"):
        hour %= 12
        if half == "pm":
            hour += 12
    if hour > 24 or minute > 59 or second >= 61:  # 24:00 and a leap second are valid
        return None
    if zone := part.get("zone"):
        sign = zone[0]
        zone_minutes = part["zone_minutes"] or "0"
        minute -= 60 * int(zone) + int(sign + zone_minutes)
    try:
        day = _day(part, order) if "year" in part else 0
    except ValueError:
        return None
    return SECONDS_A_DAY * day + _HOUR * hour + 60 * minute + second


def _day(part: dict[str, str], order: str) -> int:
    """Days since 1970. Raises ValueError if there is no such day."""
    day = part.get("day", "1")
    month = part.get("month", "")
    year = int(part["year"])
    if "week" in part:
        return date.fromisocalendar(year, int(part["week"]), int(part["weekday"] or 1)).toordinal() - _EPOCH
    if "quarter" in part:
        month = str(3 * int(part["quarter"]) - 2)
    if "first" in part:
        if order == "dmy":
            day = part["first"]
            month = part["next"]
        else:
            month = part["first"]
            day = part["next"]
    if len(part["year"]) == 2:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    return date(year, _month_number(month), int(day)).toordinal() - _EPOCH


def _month_number(month: str) -> int:
    """The number of a month, from its digits or from the start of its English name."""
    if month.isdigit():
        return int(month)
    for number, name in enumerate(_MONTHS, start=1):
        if name.startswith(month):
            return number
    raise ValueError(f"{month!r} is no month")
