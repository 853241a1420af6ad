"""One of a term's columns in the user's units: its values on some rows, their words, and its bins."""

import calendar
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kernevo.analysis.terms.term import Term
from kernevo.data.features import Block, Features, dense
from kernevo.data.times import DAYS_A_YEAR, SECONDS_A_DAY
from kernevo.errors import quoted
from kernevo.kernels.derived import values_of
from kernevo.kernels.descriptions import rounded_text, span_named
from kernevo.kernels.inputs import Codes

_STEPS_IN_SPAN = 30  # a value is told at least so finely
_MOST_UNITS_IN_SPAN = 1000  # over a longer span, or one below 1, a slope is told for a power of ten
_HOURS_A_DAY = 24
_DAY_OF_BARE_TIMES = "1970-01-01T"
_LEADING_UNITS = ("$", "£", "¥")
_CALENDAR_DAYS = {"day": 1, "week": 7, "year": DAYS_A_YEAR}
_CALENDAR_TOLERANCE = 0.02  # relative, of a period
_PHASES = 8


class Bins(NamedTuple):
    """Each row's place among the `labels`, or −1 if it is in none."""

    places: np.ndarray
    labels: list[str]


@dataclass(frozen=True, eq=False)
class Scale:
    """A number or a date. `values` are in its own units, which for a date are days, with NaN where it is missing."""

    name: str
    values: np.ndarray
    is_date: bool
    unit: str
    zone: str

    @classmethod
    def of(cls, term: Term, name: str, rows: Features) -> "Scale":
        return cls(name, values_of(name, rows.numbers), term.kind(name) == "date", term.unit(name), term.zone(name))

    @property
    def known(self) -> np.ndarray:
        return np.asarray(self.values[~np.isnan(self.values)])

    @property
    def span(self) -> float:
        return float(np.ptp(self.known))

    def text(self, value: float) -> str:
        """A value with its unit, to two significant digits unless the column's span calls for more."""
        if self.is_date:
            moment = np.datetime64(round(value * SECONDS_A_DAY), "s")
            if self.span > 2:
                return str(np.datetime_as_string(moment, "M" if self.span > 2 * DAYS_A_YEAR else "D"))
            text = np.datetime_as_string(moment, "m").removeprefix(_DAY_OF_BARE_TIMES).replace("T", " ")
            return text + (" UTC" if self.zone else "")
        step = (self.span or 1.0) / _STEPS_IN_SPAN
        if abs(value) > step * 1e-6:  # a smaller value is a 0 with the encoding's rounding error
            step = min(step, abs(value) / 10)
        number = round(value, -math.floor(math.log10(step))) + 0.0
        digits = f"{number:,.12g}" if abs(number) >= 10_000 else f"{number:.12g}"  # a year has no comma
        return self._with_unit(digits)

    def _with_unit(self, digits: str) -> str:
        return f"{self.unit}{digits}" if self.unit in _LEADING_UNITS else f"{digits} {self.unit}".rstrip()

    def step(self) -> tuple[float, str]:
        """A round step in the column's units, and the words for it, such as "a day"."""
        if self.is_date:
            if self.span > 2 * DAYS_A_YEAR:
                return DAYS_A_YEAR, "a year"
            return (1, "a day") if self.span > 2 else (1 / _HOURS_A_DAY, "an hour")
        if 1 <= self.span <= _MOST_UNITS_IN_SPAN or math.isclose(self.span, 1):
            return 1, f"for each {span_named(self.unit) or self.unit or span_named(self.name) or 'unit'}"
        step = 10.0 ** (math.floor(math.log10(self.span)) - 1)
        return step, f"for each {self._with_unit(rounded_text(step, 1))}"

    def bins(self, count: int) -> Bins:
        """Divides the rows into `count` ranges of about equal size, or by value if there are no more values than that.

        Missing cells get a bin of their own.
        """
        distinct = np.unique(self.known)
        if len(distinct) == 1:  # as in a box that is ticked or left blank
            places = np.zeros(len(self.values), int)
            labels = ["given"]
        elif len(distinct) <= count:
            places = np.searchsorted(distinct, self.values)
            labels = [self.text(value) for value in distinct]
        else:
            quantiles = np.quantile(self.known, np.arange(1, count) / count, method="lower")
            cuts = np.unique(quantiles.clip(max=distinct[-2]))
            places = np.searchsorted(cuts, self.values)
            texts = [self.text(cut) for cut in cuts]
            below, above = ("no later than", "after") if self.is_date else ("at most", "over")
            middles = [f"between {low} and {high}" for low, high in pairwise(texts)]
            labels = [f"{below} {texts[0]}", *middles, f"{above} {texts[-1]}"]
        return Bins(np.where(np.isnan(self.values), len(labels), places), [*labels, "missing"])

    def phases(self, period: float) -> Bins | None:
        """Bins the rows by their phase in a cycle. For a date it gives None, unless the calendar names the phases."""
        values = np.nan_to_num(self.values)
        cycle = calendar_cycle(period)
        if not self.is_date:
            places = np.round(values % period / period * _PHASES).astype(int) % _PHASES
            starts = [rounded_text(period * phase / _PHASES, 2) for phase in range(_PHASES)]
            labels = [f"about {start} into the cycle" for start in starts]
        elif self.zone:  # the values are in UTC
            return None
        elif cycle == "day":
            places = np.round(values * _HOURS_A_DAY).astype(int) % _HOURS_A_DAY
            labels = [f"at {hour}:00" for hour in range(_HOURS_A_DAY)]
        elif cycle == "week":
            places = weekday(_days(values))
            labels = [f"on {day}s" for day in calendar.day_name]
        elif cycle == "year":
            places = _days(values).astype("M8[D]").astype("M8[M]").astype(int) % 12
            labels = [f"in {month}" for month in calendar.month_name[1:]]
        else:
            return None
        return Bins(np.where(np.isnan(self.values), -1, places), labels)


def calendar_cycle(period: float) -> str | None:
    """Names a period in days as a "day", a "week" or a "year", if it is close to one."""
    for name, days in _CALENDAR_DAYS.items():
        if math.isclose(period, days, rel_tol=_CALENDAR_TOLERANCE):
            return name
    return None


def weekday(days: np.ndarray) -> np.ndarray:
    """The day of the week, from 0 for Monday, of whole days since 1970."""
    return (days.astype(int) + calendar.THURSDAY) % 7


def _days(values: np.ndarray) -> np.ndarray:
    """Whole days since 1970. It rounds to the second first, since the encoding may leave a midnight just short."""
    return np.round(values * SECONDS_A_DAY).astype(np.int64) // SECONDS_A_DAY


def levels_of(term: Term, block: Block, rows: Features) -> Bins:
    """Bins the rows by level. Levels that share a matrix column are in no bin, unless the term tells them apart."""
    assert block.code_place is not None
    levels = term.model.encoder.levels[block.code_place]
    labels = [quoted(level) if level else "missing" for level in levels.codes]
    if any(isinstance(space.origin, Codes) for space in term.recipe.spaces):
        return Bins(rows.coded([block.name])[:, 0].astype(int), labels)
    flags = dense(rows.matrix[:, list(block.places[: len(levels.kept)])])
    return Bins(np.where(flags.any(axis=1), flags.argmax(axis=1), -1), labels)
