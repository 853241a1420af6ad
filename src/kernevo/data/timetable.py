"""When a series' rows come, so that later ones can be laid out: at even steps, by months, or in a weekly pattern."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernevo.data.times import SECONDS_A_DAY, SECONDS_A_YEAR, step_among

_WEEK = 7 * SECONDS_A_DAY
_MONTH = SECONDS_A_YEAR / 12
_SHARE_OF_A_MONTH = 0.08  # by which whole months may differ from their mean length. Four weeks differ by more
_SHORT_GAPS = 0.2  # the quantile of the gaps that gives the step. It is low, since a series may lack most times
_RARE_SLOT = 0.3  # a time of the week is ignored if it occurs less often than this, relative to the commonest
_FEWEST_WEEKS = 3  # a weekly pattern needs rows that span more weeks than this
_MOST_SLOTS = 2_016  # every five minutes


@dataclass(frozen=True)
class Timetable:
    """The spacing of a series' times, which are `step` apart. Dates are in seconds, and may be `months` apart.

    Where rows come only at some moments of the week, as on working days, `slots` has those.
    """

    step: float
    months: int = 0
    slots: Sequence[float] = ()

    @classmethod
    def of(cls, times: np.ndarray, codes: np.ndarray, is_date: bool) -> "Timetable":
        """Infers the timetable from the rows' times and series codes. The step is a short gap within a series."""
        everything = np.unique(times)
        order = np.lexsort((times, codes))
        gaps = np.diff(times[order])[np.diff(codes[order]) == 0]
        step = step_among(gaps[gaps > 0] if gaps.any() else np.diff(everything), _SHORT_GAPS)
        if not is_date:
            return cls(step)
        months = round(step / _MONTH)
        if months and abs(step / _MONTH - months) < _SHARE_OF_A_MONTH and step % _WEEK:
            return cls(step, months)
        step = float(round(step)) or step
        slots, counts = np.unique(everything % _WEEK, return_counts=True)
        slots = slots[counts > _RARE_SLOT * counts.max()]
        is_on_a_grid = step <= SECONDS_A_DAY and not ((slots - slots[0]) % step).any()
        has_pattern = np.ptp(everything) > _FEWEST_WEEKS * _WEEK and len(slots) < min(_WEEK / step, _MOST_SLOTS)
        return cls(step, slots=tuple(slots.tolist()) if is_on_a_grid and has_pattern else ())

    @property
    def follows_the_clock(self) -> bool:
        """Whether its dates keep their local time of day when the clocks change."""
        return self.step >= SECONDS_A_DAY or bool(self.slots)

    def after(self, ends: np.ndarray, count: int) -> np.ndarray:
        """The next `count` times after each of the `ends`, in shape (n_ends, count)."""
        steps = np.arange(1, count + 1)
        if self.months:
            return _months_after(ends[:, None], self.months * steps)
        if self.slots:
            weeks, moments = np.divmod(ends[:, None], _WEEK)
            more_weeks, places = np.divmod(np.searchsorted(self.slots, moments, "right") - 1 + steps, len(self.slots))
            return np.asarray((weeks + more_weeks) * _WEEK + np.array(self.slots)[places])
        return ends[:, None] + self.step * steps


def _months_after(ends: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Adds months and keeps the day, or takes the last day of a shorter month. A month's last day stays last."""
    days, times_of_day = np.divmod(ends, SECONDS_A_DAY)
    months = days.astype("M8[D]").astype("M8[M]").astype(int)

    def first_day(month: np.ndarray) -> np.ndarray:
        return month.astype("M8[M]").astype("M8[D]").astype(int)

    from_start = np.where(days + 1 == first_day(months + 1), np.inf, days - first_day(months))
    later = np.minimum(first_day(months + counts) + from_start, first_day(months + counts + 1) - 1)
    return np.asarray(later * SECONDS_A_DAY + times_of_day)
