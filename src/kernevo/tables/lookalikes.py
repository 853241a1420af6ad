"""Telling numbers with marks from codes such as 3B, and from bands such as 18-24, by the whole of their column."""

from collections.abc import Iterable, Mapping

import numpy as np

from kernevo.tables.units import Belief, Marks

#: A column with at most this many distinct values may well be categories, whatever they look like.
FEW_VALUES = 30
#: More distinct numbers than a set of codes such as 3G, 4G and 5G would have.
_FEW_CODES = 10

#: The places of the distinct cells that have each kind of marks.
Groups = Mapping[Marks, np.ndarray]


def believable(groups: Groups, sizes: np.ndarray, counts: np.ndarray) -> Groups:
    """The groups that are more likely numbers than not. `sizes` and `counts` have each cell's value and its rows."""
    if not _are_units(groups, sizes, counts):
        groups = {marks: places for marks, places in groups.items() if marks.belief is Belief.SURE}
    if not _are_estimates(groups, sizes, counts):
        groups = {marks: places for marks, places in groups.items() if not marks.rough}
    return groups


def _are_units(groups: Groups, sizes: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the letters beside the numbers are units or multipliers."""
    lettered = [marks for marks in groups if marks.unit or marks.exponent > 0]
    beliefs = {marks.belief for marks in lettered}
    if beliefs <= {Belief.SURE}:
        return True
    places = _places(groups, lettered)
    is_usual = 2 * counts[places].sum() > counts[_places(groups, groups)].sum()
    is_one_mark = len({(marks.unit, marks.exponent) for marks in lettered}) == 1
    has_fractions = any(_has_fractions(sizes[groups[marks]] / 10.0**marks.exponent) for marks in lettered)
    if Belief.LETTER in beliefs:
        return is_one_mark and is_usual and has_fractions
    if Belief.WORD in beliefs:
        return is_one_mark and is_usual
    if has_fractions or Belief.SURE in beliefs:
        return True
    return is_one_mark and len(places) > _FEW_CODES and (is_usual or not lettered[0].unit)


def _are_estimates(groups: Groups, sizes: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the bounds and ranges stand for numbers, as they do among enough exact ones, and are not bands."""
    exact = _places(groups, (marks for marks in groups if not marks.rough))
    bounds = _places(groups, (marks for marks in groups if marks.rough and not marks.is_range))
    ranges = _places(groups, (marks for marks in groups if marks.is_range))
    are_measured = len(exact) > _FEW_CODES or _has_fractions(sizes[exact])
    if len(ranges):
        return are_measured and bool(counts[exact].sum() > counts[ranges].sum())
    if are_measured or len(bounds) > FEW_VALUES:
        return True
    are_grades = any(marks.sign < 0 for marks in groups)  # as in 2+, 2 and 2-
    return len(exact) > len(bounds) + 1 and not are_grades


def _places(groups: Groups, chosen: Iterable[Marks]) -> np.ndarray:
    return np.concatenate([np.empty(0, int), *(groups[marks] for marks in chosen)])


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values[np.isfinite(values)] % 1).any())
