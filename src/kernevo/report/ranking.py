"""Which of many columns or classes a page has room for."""

import numpy as np


def largest(values: np.ndarray, count: int) -> list[int]:
    """The indices of the largest values, the largest first. Ties keep their order."""
    return np.argsort(-values, kind="stable")[:count].tolist()
