"""The lengths of days and years, the days of the calendar, and the step of a series."""

import numpy as np

SECONDS_A_DAY = 86_400
DAYS_A_YEAR = 365.25  # as a formula's period has it
SECONDS_A_YEAR = 365.2425 * SECONDS_A_DAY  # the calendar's mean
LONGEST_MONTH = 31
#: The calendar repeats after 400 years.
DAYS_OF_THE_CALENDAR = 146_097
#: A midnight that is encoded and decoded may come back early by this share of a day.
ROUNDING_OF_A_DATE = 1e-6

_DAYS_FROM_THE_END = 3
_STEP_TOLERANCE = 0.25  # the lengths of months differ by less than this share


def usual_step(distinct: np.ndarray) -> float:
    return step_among(np.diff(distinct), 0.5)


def step_among(gaps: np.ndarray, quantile: float) -> float:
    """The mean of the gaps that are near this quantile, which suits months of uneven length and rounded times."""
    gaps = np.sort(gaps)
    middle = gaps[int(quantile * len(gaps))]
    return float(gaps[np.abs(gaps - middle) < _STEP_TOLERANCE * middle].mean())


def day_of_month(days: np.ndarray) -> np.ndarray:
    """The day from 1 to 31, of dates in days since 1970. The last three days of any month are 29, 30 and 31."""
    dates, months = _dates_and_months(days)
    from_end = (months + np.timedelta64(1, "M") - dates).astype(int) - 1
    return np.where(from_end < _DAYS_FROM_THE_END, LONGEST_MONTH - from_end, (dates - months).astype(int) + 1)


def day_of_year(days: np.ndarray) -> np.ndarray:
    """The day of the year from 1, counted as if every month had 31 days."""
    dates, months = _dates_and_months(days)
    return np.asarray(months.astype(int) % 12 * LONGEST_MONTH + (dates - months).astype(int) + 1)


def _dates_and_months(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dates = (np.floor(days + ROUNDING_OF_A_DATE) % DAYS_OF_THE_CALENDAR).astype("M8[D]")
    return dates, dates.astype("M8[M]")
