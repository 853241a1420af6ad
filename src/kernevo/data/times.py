"""The lengths of days and years, and the step of a series."""

import numpy as np

SECONDS_A_DAY = 86_400
DAYS_A_YEAR = 365.25  # as a formula's period has it
SECONDS_A_YEAR = 365.2425 * SECONDS_A_DAY  # the calendar's mean

_STEP_TOLERANCE = 0.25  # months differ by less


def usual_step(distinct: np.ndarray) -> float:
    """The mean of the gaps that are near the median, which suits months of uneven length and rounded times."""
    gaps = np.sort(np.diff(distinct))
    median = gaps[len(gaps) // 2]
    return float(gaps[np.abs(gaps - median) < _STEP_TOLERANCE * median].mean())
