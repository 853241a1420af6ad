"""Guessing whether a target holds classes or quantities."""

import re

import numpy as np

from kernevo import limits
from kernevo.errors import quoted, warn

MOST_NUMBERED_CLASSES = 20

_CLASS_NAME = re.compile(r"\b(?:class|category|cat|code|type|kind|id|digit|letter|species|cluster|group|segment)\b")
_COUNT_NAME = re.compile(
    r"\b(?:counts?|cnt|n|num|number|qty|quantity|ratings?|stars|score|quality|points|visits|claims|orders|goals"
    r"|children|rooms|bedrooms|items|units)\b"
)
_MEASURE_NAME = re.compile(
    r"\b(?:age|price|cost|amount|salary|income|sales|years?|months|days|hours|minutes|percent)\b"
)
#: Numbered classes have at least this many rows each, on average.
_ROWS_FOR_A_CLASS = 3
#: A set of codes with gaps in it is told from a quantity only by far more repeats.
_ROWS_FOR_A_SCATTERED_CLASS = 10
#: So many whole numbers are as likely counts as classes, however they are spread.
_MANY_CODES = 13
#: Ratings have at least five steps. Fewer values are counts only if they fall away from zero.
_FEWEST_STEPS = 5
#: Whole numbers repeat if they have this many rows each, on average.
_ROWS_FOR_REPEATS = 1.5
#: A numbering uses at least this share of the whole numbers between its ends.
_DENSE_SHARE = 0.8
#: Scattered values that are all multiples of this are rounded quantities.
_ROUND_STEP = 5
#: A numbering starts at a multiple of this, or just after one, as 0, 1, 100 and 101 do.
_NUMBERING_BLOCK = 100
#: A target thins out if so many values at one end have less than this share of the average rows.
_END_VALUES = 3
_THIN_SHARE = 0.25
#: Ratings are uneven: the commonest has so many times the rows of the rarest.
_UNEVEN_RATIO = 3
#: Small counts fall away from zero: each has so many times the rows of the next.
_FALLING_RATIO = 1.5
#: A dip in the roots of the counts that is no noise: four deviations, since a count's root has a deviation of a half.
_REAL_DIP = 2


def task_of(y: np.ndarray) -> str:
    """The likelier task for a target. Text, two values, or a few whole numbers that repeat are classes."""
    if y.dtype.kind not in "fiumM":
        return "classification"
    count = len(np.unique(y))
    is_whole = y.dtype.kind != "f" or not (y % 1).any()
    is_few = count <= MOST_NUMBERED_CLASSES and _ROWS_FOR_REPEATS * count <= len(y) and is_whole
    return "classification" if count <= 2 or is_few else "regression"


def infer_task(y: np.ndarray, name: str | None = None) -> str:
    """The task of a target for which the user gave none. A close call is said in a warning."""
    task = task_of(y)
    if y.dtype.kind not in "fiu" or (y % 1).any():
        return task
    values, counts = np.unique(y, return_counts=True)
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name or "").lower()
    if task == "regression" and _may_be_classes(values, counts, words):
        guess = "a quantity"
        other = "classification"
    elif task == "classification" and _may_be_quantities(values, counts, words):
        guess = "classes"
        other = "regression"
    else:
        return task
    target = f"The target {quoted(name)}" if name else "The target"
    warn(
        f"{target} has {len(values)} whole numbers from {values[0]:.0f} to {values[-1]:.0f}, and is taken as {guess}. "
        f"If that is wrong, use --task {other} (in Python, task={other!r})."
    )
    return task


def _may_be_classes(values: np.ndarray, counts: np.ndarray, words: str) -> bool:
    if len(values) > limits.CLASSES or counts.mean() < _ROWS_FOR_A_CLASS:
        return False
    if _CLASS_NAME.search(words):
        return True
    if _COUNT_NAME.search(words) or _MEASURE_NAME.search(words):
        return False
    if len(values) < _DENSE_SHARE * (values[-1] - values[0] + 1):
        are_round = not (values % _ROUND_STEP).any()
        return not are_round and counts.min() >= _ROWS_FOR_A_SCATTERED_CLASS
    starts_a_numbering = values[0] % _NUMBERING_BLOCK in (0, 1)
    # A quantity thins out towards an end, where classes have no reason to.
    thinner_end = min(counts[:_END_VALUES].mean(), counts[-_END_VALUES:].mean())
    thins_out = thinner_end < _THIN_SHARE * counts.mean()
    return starts_a_numbering and not (thins_out and _has_one_peak(counts))


def _may_be_quantities(values: np.ndarray, counts: np.ndarray, words: str) -> bool:
    if len(values) <= 2 or _CLASS_NAME.search(words):
        return False
    if _COUNT_NAME.search(words) or _MEASURE_NAME.search(words) or len(values) >= _MANY_CODES:
        return True
    is_uneven = counts.max() >= _UNEVEN_RATIO * counts.min()
    if len(values) >= _FEWEST_STEPS:
        return is_uneven and _has_one_peak(counts)
    return values.tolist() == [0, 1, 2, 3] and bool((counts[:-1] >= _FALLING_RATIO * counts[1:]).all())


def _has_one_peak(counts: np.ndarray) -> bool:
    """Whether the counts rise and then fall, but for noise."""
    roots = np.sqrt(counts)
    peak = int(roots.argmax())
    slopes = roots[: peak + 1], roots[peak:][::-1]
    return all((np.maximum.accumulate(slope) - slope).max() < _REAL_DIP for slope in slopes)
