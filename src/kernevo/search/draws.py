"""The draws that strategies share."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Option = TypeVar("Option")


def pick(rng: np.random.Generator, options: Sequence[Option]) -> Option:
    return options[int(rng.random() * len(options))]


def tournament(rng: np.random.Generator, fitness: Sequence[float]) -> int:
    """The place of the fitter of two drawn at random."""
    first = pick(rng, range(len(fitness)))
    second = pick(rng, range(len(fitness)))
    return first if fitness[first] >= fitness[second] else second
