"""Columns that give a place on the earth, by their names."""

import re
from collections.abc import Sequence

_LONGITUDE = re.compile(r"(?<![a-z])(longitude|long?|lng)(?![a-z])", re.IGNORECASE)
_LATITUDE = re.compile(r"(?<![a-z])(latitude|lat)(?![a-z])", re.IGNORECASE)


def is_longitude(name: str) -> bool:
    return bool(_LONGITUDE.search(name))


def is_latitude(name: str) -> bool:
    return bool(_LATITUDE.search(name))


def is_place(names: Sequence[str]) -> bool:
    """Whether the names are those of one longitude and one latitude."""
    return len(names) == 2 and any(map(is_longitude, names)) and any(map(is_latitude, names))
