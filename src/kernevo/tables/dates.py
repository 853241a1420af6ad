"""Dates and times as people spell them, read as seconds since 1970. A time alone counts from midnight."""

import re
from datetime import date

import numpy as np

from kernevo.tables.spelled import BLANKS, Spelled, count_votes, first_doubtful, leader
from kernevo.tables.text import Text, tidy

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
_SPREADSHEET_EPOCH = 25_569


def numbered_dates(numbers: np.ndarray) -> np.ndarray:
    """Seconds, for a column of dates that holds plain numbers: a spreadsheet's day counts, 20240131, or seconds."""
    known = numbers[np.isfinite(numbers)]
    if ((known >= 1e4) & (known <= 1e5)).all():
        return (numbers - _SPREADSHEET_EPOCH) * 86400
    if ((known >= 1900_01_01) & (known <= 2099_12_31)).all():
        days, codes = np.unique(numbers, return_inverse=True)
        return np.array([_seconds(_parts(f"{np.floor(day):.0f}"), "dmy") for day in days], dtype=float)[codes]
    return numbers


def read_dates(text: Text) -> Spelled:
    """Reads each distinct cell day first and month first."""
    cells = [tidy(cell) for cell in text.values]
    is_filled = np.array([cell.lower() not in BLANKS for cell in cells])
    both = np.array([_under_each_order(cell) for cell in cells], dtype=float)
    readings = dict(zip(ORDERS, both.T, strict=True))
    clocks = [_DOTTED_CLOCK.fullmatch(cell) for cell in cells]
    if sum(map(bool, clocks)) == is_filled.sum() and np.isnan(both[is_filled]).any(axis=0).all():  # 18.00.00 is no day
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
    return day_first, _seconds(part, "mdy") if part and "first" in part else day_first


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
    if "week" in part:
        return date.fromisocalendar(year, int(part["week"]), int(part["weekday"] or 1)).toordinal() - _EPOCH
    if "quarter" in part:
        month = str(3 * int(part["quarter"]) - 2)
    if "first" in part:
        day, month = (part["first"], part["next"]) if order == "dmy" else (part["next"], part["first"])
    number = int(month) if month.isdigit() else 1 + [name.startswith(month) for name in _MONTHS].index(True)
    if len(part["year"]) == 2:
        year += 2000 if year < 50 else 1900
    return date(year, number, int(day)).toordinal() - _EPOCH
