"""ARFF's date formats, which are those of Java's SimpleDateFormat."""

import re
from datetime import UTC, datetime

_PART = re.compile(r"'((?:[^']|'')+)'|''|([A-Za-z])\2*|.", re.DOTALL)
_BY_LETTER = {"y": "%Y", "Y": "%Y", "M": "%m", "d": "%d", "D": "%j", "E": "%a", "a": "%p", "H": "%H", "h": "%I"}
_BY_LETTER |= {"m": "%M", "s": "%S", "S": "%f", "Z": "%z", "X": "%z"}
_BY_RUN = {"yy": "%y", "YY": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}


def strptime_format(pattern: str) -> str | None:
    """Python's format for Java's, or None if it has a field that Python cannot read."""
    parts = []
    for match in _PART.finditer(pattern):
        if letter := match[2]:
            field = _BY_RUN.get(match[0]) or _BY_LETTER.get(letter)
            if field is None or field in parts:
                return None
            parts.append(field)
        else:
            parts.append((match[1] or match[0]).replace("''", "'").replace("%", "%%"))
    if "%p" not in parts and "%H" not in parts:  # writers put hh where they mean HH, and Java reads 13 as 13
        parts = ["%H" if part == "%I" else part for part in parts]
    return "".join(parts)


def parsed_date(cell: str, form: str) -> datetime | None:
    """The moment in UTC, or None if the cell does not fit. As in Java, a date without a year is in 1970."""
    if "%y" not in form.lower():
        return parsed_date(f"1970 {cell}", f"%Y {form}")
    try:
        moment = datetime.strptime(cell, form)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
