"""Time zones. A model stores one by its name, such as Europe/Paris, or by its offset, such as +02:00."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from kernevo.data.times import SECONDS_A_DAY

#: The zone of times that came with several offsets, as in summer and winter, and no name.
SEVERAL = "several offsets"
_OFFSET = re.compile(r"[+-][0-9]{2}:[0-9]{2}")
_STEP = 900  # seconds; clocks change only at a full quarter of an hour
_EPOCH = datetime(1970, 1, 1)
_CALENDAR = (-6e10, 2.5e11)  # the seconds that Python's years span


def zone_name(zone: tzinfo) -> str:
    """The name of a zone from `zoneinfo` or `pytz`, or else its offset."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = zone.utcoffset(None)
    return SEVERAL if offset is None else zone_with(np.array([offset.total_seconds()]))


def zone_with(offsets: np.ndarray) -> str:
    """The zone of times with these offsets from UTC, in seconds. NaN stands for none."""
    distinct = np.unique(offsets[~np.isnan(offsets)])
    if len(distinct) != 1:
        return SEVERAL if len(distinct) else ""
    return str(timezone(timedelta(minutes=distinct[0] // 60))).removeprefix("UTC") or "UTC"


def zone_info(zone: str) -> tzinfo | None:
    """The zone's rules, or None if they are not known."""
    if not zone:
        return None
    if zone == "UTC":
        return UTC
    try:
        return datetime.strptime(zone, "%z").tzinfo if _OFFSET.fullmatch(zone) else ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        return None


def has_changes(zone: str) -> bool:
    """Whether the zone is that of a place, whose clocks may change."""
    return isinstance(zone_info(zone), ZoneInfo)


def offsets_in(zone: tzinfo, local_seconds: np.ndarray) -> np.ndarray:
    """How far the zone's clocks are ahead of UTC, in seconds, when they show these times."""
    return _offsets(local_seconds, lambda moment: moment.replace(tzinfo=zone))


def _offsets(seconds: np.ndarray, in_zone: Callable[[datetime], datetime]) -> np.ndarray:
    """The offset from UTC of each time, once `in_zone` has placed it. Each quarter of an hour is looked up once."""
    steps, codes = np.unique(seconds.clip(*_CALENDAR) // _STEP, return_inverse=True)
    moments = (in_zone(_EPOCH + timedelta(seconds=_STEP * step)) for step in steps.tolist())
    return np.array([(moment.utcoffset() or timedelta()).total_seconds() for moment in moments])[codes]


def in_utc(local_seconds: np.ndarray, zone: str) -> np.ndarray:
    """Converts local times to UTC. If the zone's rules are not known, the times are returned unchanged."""
    rules = zone_info(zone)
    return local_seconds - offsets_in(rules, local_seconds) if rules else local_seconds


def in_local_time(seconds: np.ndarray, zone: str) -> np.ndarray:
    """The inverse of `in_utc`."""
    rules = zone_info(zone)
    if rules is None:
        return seconds
    return seconds + _offsets(seconds, lambda moment: moment.replace(tzinfo=UTC).astimezone(rules))


def clock_changes(zone: str, first: float, last: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The zone's offset at the first of two moments; and when, and by how many seconds, it changes until the last."""
    days = np.arange(first // SECONDS_A_DAY, last // SECONDS_A_DAY + 2) * SECONDS_A_DAY
    days = days[np.flatnonzero(np.diff(in_local_time(days, zone) - days))]
    moments = np.r_[first, np.unique(days[:, None] + np.arange(0, SECONDS_A_DAY + 1, _STEP))]
    offsets = np.rint(in_local_time(moments, zone) - moments)
    changes = np.diff(offsets)
    return float(offsets[0]), moments[1:][changes != 0], changes[changes != 0]
