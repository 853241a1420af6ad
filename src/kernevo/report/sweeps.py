"""The values of one column along which a term is drawn."""

from dataclasses import dataclass

import numpy as np

from kernevo.analysis.terms.scales import calendar_cycle, weekday
from kernevo.analysis.terms.term import Term
from kernevo.data.features import STRING_KINDS
from kernevo.data.times import SECONDS_A_DAY
from kernevo.kernels.atoms import Periodic
from kernevo.kernels.derived import Derived
from kernevo.report.cells import numbers_at
from kernevo.report.ranking import largest
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.levels import FEWEST_ROWS_TO_SHOW

_POINTS = 160
_MOST_LEVELS = 12
_RANGE_PERCENTILES = (1, 99)  # so that outliers do not stretch the axis
_FEWEST_POINTS_OF_CYCLE = 4


@dataclass(frozen=True, eq=False)
class Sweep:
    """The `points` at which to draw the schema's column at `place`: levels, or rising numbers. Dates are in seconds.

    `scale` is "levels", "number" or "date"; or "day", "week" or "year" for dates over one such cycle. If there is a
    `period`, in the points' units, the points cover one cycle.
    """

    title: str
    place: int
    scale: str
    points: np.ndarray
    period: float | None = None

    @property
    def labels(self) -> list[str]:
        if self.points.dtype == object:
            return [level or "(missing)" for level in self.points]
        return [f"{point:g}" for point in self.points]


def sweep_of(term: Term, column: str, table: Table, most_numbers_as_levels: int) -> Sweep | None:
    """The sweep of a column, or None if it has fewer than two values to show, or is derived and so cannot be set."""
    if isinstance(column, Derived):
        return None
    unit = term.unit(column)
    title = f"{column} ({unit})" if unit else column
    place = term.places[column]
    kind = term.kind(column)
    if kind in STRING_KINDS:
        return None
    if kind == "category":
        text = table.text(table.schema.names[place])
        counts = text.counts()
        levels = [text.values[code] for code in largest(counts, _MOST_LEVELS) if counts[code] >= FEWEST_ROWS_TO_SHOW]
        return Sweep(title, place, "levels", np.array(sorted(levels), object)) if len(levels) > 1 else None
    values = numbers_at(table, place)
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) < 2:
        return None
    is_date = kind == "date"
    if len(distinct) <= most_numbers_as_levels and not is_date:
        return Sweep(title, place, "levels", distinct)
    low, high = np.percentile(known, _RANGE_PERCENTILES)
    if low == high or column == term.model.origin.time_column:
        low = distinct[0]
        high = distinct[-1]
    period = _longest_period(term, column) * (SECONDS_A_DAY if is_date else 1)
    if not 0 < period < high - low:
        return Sweep(title, place, "date" if is_date else "number", _points(distinct, low, high))
    scale = "number"
    if is_date:
        scale = calendar_cycle(period / SECONDS_A_DAY) or "date"
    start = max(low, _start_of_cycle(high - period, period, scale))
    return Sweep(title, place, scale, _points(distinct, start, start + period), period)


def _longest_period(term: Term, column: str) -> float:
    """The longest period that the term has in the column, or 0 if it has no cycle there."""
    cycles = [node for node in term.recipe.nodes() if isinstance(node, Periodic)]
    return max((cycle.period for cycle in cycles if column in term.columns_of(cycle)), default=0)


def _start_of_cycle(latest: float, period: float, scale: str) -> float:
    """The last round moment up to `latest`: a midnight, a Monday, a New Year or a multiple of the period."""
    if scale == "number":
        round_period = float(f"{period:.2g}")
        return latest // round_period * round_period
    days = np.array(latest // SECONDS_A_DAY)
    if scale == "day":
        return float(days * SECONDS_A_DAY)
    if scale == "week":
        return float((days - weekday(days)) * SECONDS_A_DAY)
    if scale == "year":
        return float(np.array(latest).astype("M8[s]").astype("M8[Y]").astype("M8[s]").astype(float))
    return latest


def _points(distinct: np.ndarray, low: float, high: float) -> np.ndarray:
    """Even steps from `low` to `high`; or the column's own values, if those are few and evenly spaced."""
    within = distinct[(distinct >= low) & (distinct <= high)]
    if _FEWEST_POINTS_OF_CYCLE <= len(within) <= _POINTS:
        steps = np.diff(within)
        is_even = steps.max() < 2 * steps.min() and high - low <= steps.sum() + 2 * steps.max()
        if is_even:
            return within
    return np.linspace(low, high, _POINTS)
