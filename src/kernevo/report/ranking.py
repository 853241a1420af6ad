"""Which of many columns or classes a page has room for."""

import numpy as np

from kernevo.model.heads import ClassHead

_MOST_CLASSES = 6  # the templates say "six"


def largest(values: np.ndarray, count: int) -> list[int]:
    """The indices of the largest values, the largest first. Ties keep their order."""
    return np.argsort(-values, kind="stable")[:count].tolist()


def charted_classes(head: ClassHead, priorities: np.ndarray) -> list[int]:
    """The code of the positive class of two, or else those of the classes with the highest priorities."""
    if len(head.classes) == 2:
        return [head.positive]
    return sorted(largest(priorities, _MOST_CLASSES))
