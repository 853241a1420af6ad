"""The task that a target's values suggest by themselves."""

import numpy as np

MOST_NUMBERED_CLASSES = 20
#: Whole numbers repeat if they have this many rows each, on average.
ROWS_FOR_REPEATS = 1.5


def task_of(y: np.ndarray) -> str:
    """The likelier task for a target. Text, two values, or a few whole numbers that repeat are classes."""
    if y.dtype.kind not in "fiumM":
        return "classification"
    count = len(np.unique(y))
    is_whole = y.dtype.kind != "f" or not (y % 1).any()
    is_few = count <= MOST_NUMBERED_CLASSES and ROWS_FOR_REPEATS * count <= len(y) and is_whole
    return "classification" if count <= 2 or is_few else "regression"
