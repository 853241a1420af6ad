"""One cell as a date or a time, in the ways that people spell them."""

import re
from datetime import date, datetime
from functools import cache, lru_cache
from itertools import product
from math import nan

from kernevo.data.times import SECONDS_A_DAY
from kernevo.strings.typography import tidy

_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "pl", "ru", "uk", "tr", "ro", "sv", "de_AT")
_NAME = r"(?P<month>[^\W\d_]{3,12})\.?"
_YEAR = r"(?P<year>[12]\d{3})"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o|\.)?"
_WEEKDAY = r"(?:(?P<day_name>[^\W\d_]{2,12})(?:-feira)?\.?,? )??"
_DAYS = [
    re.compile(_WEEKDAY + pattern)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?{_ANY_YEAR}",
        rf"{_DAY}(?: de |[-/ ]?){_NAME}(?: del? |,?[-/ ]?){_ANY_YEAR}(?: ?[гр]\.)?",
        rf"{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
        rf"{_NAME}(?: de |[- ]){_YEAR}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_YEAR}[-/](?P<month>\d\d)",
        rf"(?P<month>\d\d?)/{_YEAR}",
        rf"{_YEAR}[- ]?m(?P<month>\d\d?)",
        rf"{_YEAR}[-/: ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
        rf"{_YEAR}[- ]?w(?P<week>\d\d)(?:-(?P<weekday>[1-7]))?",
    )
]
_CLOCK = re.compile(
    r"(?:^|t|,? )(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:(z|utc|gmt)|([+-])(\d\d):?(\d\d)?)?$"
)
_EPOCH = date(1970, 1, 1).toordinal()
_LONGEST_CELL = 80  # characters; no date is as long
_CENTURY_PIVOT = 50  # a year of two digits is from 1950 to 2049


def moment_of(cell: str) -> tuple[float, float, float]:
    """Seconds since 1970 by the cell's own clock, with the day first and with the month first; and the clock's offset.

    Each is NaN where the cell does not give it. A time alone counts from midnight.
    """
    if cell[4:5] == "-" and cell[7:8] == "-":
        try:
            return _iso_moment(datetime.fromisoformat(cell))
        except ValueError:
            pass
    if len(cell) > _LONGEST_CELL:
        return nan, nan, nan
    cell = tidy(cell).lower()
    clock = _CLOCK.search(cell)
    if not clock:
        return *days_of(cell), nan
    time, offset = _time_of(clock)
    day_first, month_first = days_of(cell[: clock.start()]) if clock.start() else (0, 0)
    return day_first + time, month_first + time, offset


def _iso_moment(moment: datetime) -> tuple[float, float, float]:
    time = 3600 * moment.hour + 60 * moment.minute + moment.second + moment.microsecond / 1e6
    seconds = SECONDS_A_DAY * (moment.toordinal() - _EPOCH) + time
    offset = moment.utcoffset()
    return seconds, seconds, nan if offset is None else offset.total_seconds()


def without_clock(cell: str) -> str:
    return _CLOCK.sub("", tidy(cell).lower())


@lru_cache(maxsize=8192)  # a column of times has few days
def days_of(text: str) -> tuple[float, float]:
    """The start of a day, in seconds, with the day first and with the month first."""
    for pattern in _DAYS:
        if match := pattern.fullmatch(text):
            part = match.groupdict()
            if "first" not in part:
                return (_start_of(part),) * 2
            first, second = part["first"], part["second"]
            return _start_of(part | {"day": first, "month": second}), _start_of(part | {"day": second, "month": first})
    return nan, nan


def _start_of(part: dict[str, str]) -> float:
    if part["day_name"] and not _number_of(part["day_name"], "days"):
        return nan
    year = int(part["year"])
    if len(part["year"]) == 2:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    try:
        if "week" in part:
            day = date.fromisocalendar(year, int(part["week"]), int(part["weekday"] or 1))
        elif "quarter" in part:
            day = date(year, 3 * int(part["quarter"]) - 2, 1)
        else:
            day = date(year, _number_of(part["month"], "months"), int(part.get("day", 1)))
    except ValueError:
        return nan
    return SECONDS_A_DAY * (day.toordinal() - _EPOCH)


def _time_of(clock: re.Match[str]) -> tuple[float, float]:
    """The seconds since midnight, and the offset from UTC."""
    hours, minutes, seconds, half, is_utc, sign, zone_hours, zone_minutes = clock.groups()
    hour = int(hours)
    second = float(seconds.replace(",", ".")) if seconds else 0
    if hour > 24 or int(minutes) > 59 or second >= 61 or int(zone_hours or 0) > 14:  # 24:00 and a leap second are valid
        return nan, nan
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    offset = 0 if is_utc else nan
    if sign:
        offset = 3600 * int(sign + zone_hours) + 60 * int(sign + (zone_minutes or "0"))
    return 3600 * hour + 60 * int(minutes) + second, offset


def _number_of(word: str, unit: str) -> int:
    """The number of one of the "months" or "days", from its digits or its name. It is 0 for any other word."""
    if word.isdecimal():
        return int(word)
    return next((names[word] for language in _LANGUAGES if word in (names := _names(language, unit))), 0)


@cache
def _names(language: str, unit: str) -> dict[str, int]:
    """Numbers a language's months or days, by name, by abbreviation, and by any unique start of three letters."""
    from babel import Locale

    calendar = getattr(Locale.parse(language), unit)
    numbers: dict[str, set[int]] = {}
    for context, width in product(("format", "stand-alone"), ("wide", "abbreviated")):
        for number, (_, name) in enumerate(sorted(calendar[context][width].items()), start=1):
            for length in (*range(3, len(name)), len(name.rstrip("."))):
                numbers.setdefault(name[:length].lower(), set()).add(number)
    names = {name: min(own) for name, own in numbers.items() if len(own) == 1}
    return names | {"mrz": 3} if (language, unit) == ("de", "months") else names  # as Excel shortens März
