"""Whether a target of whole numbers holds classes or quantities."""

import re
from collections.abc import Mapping

import numpy as np

from kernevo import limits
from kernevo.errors import notify, quoted
from kernevo.tables.checks.dependence import additive_terms
from kernevo.tables.columns.names import spaced_words
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.targets import MOST_NUMBERED_CLASSES, ROWS_FOR_REPEATS, task_of
from kernevo.tables.encoding.encoder import is_wide

_CLASS_NAME = re.compile(r"\b(?:class|category|cat|code|type|kind|id|digit|letter|species|cluster|group|segment)\b")
_QUANTITY_NAME = re.compile(
    r"\b(?:counts?|cnt|n|num|number|qty|quantity|ratings?|stars|score|quality|points|visits|claims|orders|goals"
    r"|children|rooms|bedrooms|items|units|age|price|cost|amount|salary|income|sales|years?|months|days|hours|minutes"
    r"|percent)\b"
)

#: The rows of two values differ clearly if their means lie apart by so much more than chance would put them.
_CLEAR_DIFFERENCE = 1.0
#: Neighbouring quantities lie at most a quarter as far apart as others, in squares, and classes just as far.
_NEARER = 0.6
#: Numbered classes have at least this many rows each, on average.
_ROWS_FOR_A_CLASS = 3
#: A set of codes with gaps in it is told from a quantity only by far more repeats.
_ROWS_FOR_A_SCATTERED_CLASS = 10
#: So many whole numbers are as likely counts as classes, however they are spread.
_MANY_CODES = 13
#: Ratings have at least five steps. Fewer values are counts only if they fall away from zero.
_FEWEST_STEPS = 5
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


def asks_for_numbers(settings: Mapping[str, object], exposure: object) -> bool:
    """Whether a loss, a quantile or an exposure is named, which settles the task."""
    return settings.get("loss", "auto") != "auto" or settings.get("quantile") is not None or exposure is not None


def infer_task(y: np.ndarray, name: str | None = None, table: Table | None = None) -> str:
    """The task of a target for which the user gave none.

    Whole numbers may count or may only name. The column's name decides first, then the `table`, then their spread.
    """
    if y.dtype.kind not in "fiu" or (y % 1).any():
        return task_of(y)
    values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if not 2 < len(values) <= limits.CLASSES or ROWS_FOR_REPEATS * len(values) > len(y):
        return task_of(y)
    words = spaced_words(name or "")
    is_few = len(values) <= MOST_NUMBERED_CLASSES
    if not is_few and counts.mean() < _ROWS_FOR_A_CLASS:
        return "regression"
    if _CLASS_NAME.search(words):
        is_quantity = False
    elif _QUANTITY_NAME.search(words):
        is_quantity = True
    else:
        is_quantity = (
            _are_spread_as_quantities(values, counts) if is_few else not _are_spread_as_classes(values, counts)
        )
        if table is not None and (is_quantity or not is_few or len(values) >= _MANY_CODES):
            is_quantity = _are_in_order(codes, table, by_default=is_quantity)
    if is_quantity == is_few:
        target = f"The target {quoted(name)}" if name else "The target"
        guess, other = ("a quantity", "classification") if is_quantity else ("classes", "regression")
        notify(
            f"{target} has {len(values)} whole numbers from {values[0]:.0f} to {values[-1]:.0f}, and is taken as "
            f"{guess}. --task {other} (task={other!r}) overrides that."
        )
    return "regression" if is_quantity else "classification"


def _are_in_order(codes: np.ndarray, table: Table, by_default: bool) -> bool:
    """Whether the rows of neighbouring values are more alike than those of others, as a quantity's are.

    The default stands if the rows of all values are alike.
    """
    if is_wide(table):
        return by_default
    design = additive_terms(table)
    design = design[:, design.std(axis=0) > 0]
    design = design / design.std(axis=0)
    counts = np.bincount(codes)
    means = np.array([design[codes == code].mean(axis=0) for code in range(len(counts))])
    noise = np.square(design - means[codes]).sum() / (len(codes) - len(counts))
    first, second = np.triu_indices(len(counts), 1)
    weights = 1 / (1 / counts[first] + 1 / counts[second])
    distances = np.square(means[first] - means[second]).sum(axis=1) - noise / weights  # what chance adds is taken off
    is_near = second - first == 1
    near, far = (np.average(distances[pairs], weights=weights[pairs]) for pairs in (is_near, ~is_near))
    if far * weights[~is_near].mean() < _CLEAR_DIFFERENCE * noise:
        return by_default
    return bool(near < _NEARER * far)


def _are_spread_as_classes(values: np.ndarray, counts: np.ndarray) -> bool:
    if len(values) < _DENSE_SHARE * (values[-1] - values[0] + 1):
        are_round = not (values % _ROUND_STEP).any()
        return not are_round and counts.min() >= _ROWS_FOR_A_SCATTERED_CLASS
    starts_a_numbering = values[0] % _NUMBERING_BLOCK in (0, 1)
    # A quantity thins out towards an end, where classes have no reason to.
    thinner_end = min(counts[:_END_VALUES].mean(), counts[-_END_VALUES:].mean())
    thins_out = thinner_end < _THIN_SHARE * counts.mean()
    return starts_a_numbering and not (thins_out and _has_one_peak(counts))


def _are_spread_as_quantities(values: np.ndarray, counts: np.ndarray) -> bool:
    if len(values) >= _MANY_CODES:
        return not _are_spread_as_classes(values, counts)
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
