"""Recognising a column that is the outcome itself. A column that merely predicts it well is no leak."""

import numpy as np

from kernevo.errors import listed, warn
from kernevo.tables.checks.dependence import centred, codes_of, do_others_tell, n_levels
from kernevo.tables.columns.names import words_of
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text
from kernevo.tables.labelled import Dataset

_FEWEST_ROWS = 30
_SAMPLED_ROWS = 20_000
_MOSTLY = 0.5
_OFTEN = 0.1
#: A column is filled after the outcome if it is in so few rows of the other classes, and the odds differ so much: as
#: between 8% and 92% of the rows, or between none of 500 and 12%.
_MOST_FILLED_ELSEWHERE = 0.1
_LEAST_ODDS_RATIO = 130.0
_NOTHING = ("", "none", "n/a", "na", "-", "not applicable")
_MOST_SLIPS = 0.02  # of the rows outside the commonest class
_MOST_ROUNDING = 0.02  # of the deviation
_DEVIATION_OF_ROUNDING = 0.35  # in units of the last digit; rounding gives 0.29, and a sample may show more
_LINE_CORRELATION = 0.99  # rounded points on a line correlate more than this
_SINGLE_PRECISION = 1e-6
_LEAST_CHANCE_ROUGHNESS = 10  # below this, a column may put the target in order by luck
#: A suspect leaves less than this share of the roughness of a random order: of changes of class, or of squared steps.
_CLASS_ROUGHNESS = 0.04
_RANK_ROUGHNESS = 0.002


def leaking_columns(dataset: Dataset) -> dict[str, str]:
    """Maps each column that is the outcome to the reason for saying so."""
    if not _can_tell(dataset.table):
        return {}
    dataset = dataset[np.random.default_rng(0).permutation(len(dataset))[:_SAMPLED_ROWS]]
    y = dataset.numeric_targets() if not dataset.is_classification else np.unique(dataset.y, return_inverse=True)[1]
    classes = y if dataset.is_classification else _is_unusual(y)
    names = _suspects(dataset.table, dataset.time_name)
    leaks = {name: "its gaps give the target away" for name in names if _do_gaps_tell(dataset.table, name, classes)}
    if dataset.is_classification:
        renamings = [name for name in names if _renames_classes(codes_of(dataset.table.values(name)), y)]
    else:
        numeric = dataset.table.schema.numeric_places
        renamings = _renamings_of_numbers(dataset, y, [name for name in names if name in numeric])
    return leaks | dict.fromkeys(renamings, "it only renames the target")


def _can_tell(table: Table) -> bool:
    return table.schema.named and len(table.schema.used) > 1 and len(table) >= _FEWEST_ROWS


def _suspects(table: Table, time_name: str | None) -> list[str]:
    return [column.name for column in table.schema.used if not column.is_given and column.name != time_name]


def _is_unusual(y: np.ndarray) -> np.ndarray:
    """Splits a numeric target into two classes if one value, such as 0, is common. Otherwise all rows get class 0."""
    values, counts = np.unique(y, return_counts=True)
    if counts.max() < _OFTEN * len(y):
        return np.zeros(len(y), int)
    return np.asarray(y != values[counts.argmax()], int)


def _do_gaps_tell(table: Table, name: str, classes: np.ndarray) -> bool:
    """Whether the column is filled only after the outcome is known.

    A word such as "none" counts as a gap too, unless the column has only two levels or the target has many classes.
    """
    column = table.schema.column(name)
    if column.is_numeric and not column.missing:
        return False
    values = table.values(name)
    codes = codes_of(values)
    if classes.max() > 1:
        return _marks_classes(codes >= 0, classes, _MOSTLY)
    if _marks_classes(codes >= 0, classes, least_filled=0):
        return True
    if not isinstance(values, Text) or n_levels(codes) <= 2:
        return False
    is_something = np.array([cell.casefold() not in _NOTHING for cell in values.values])
    return _marks_classes(is_something[values.codes], classes, _MOSTLY)


def _marks_classes(is_filled: np.ndarray, classes: np.ndarray, least_filled: float) -> bool:
    """Whether a column is filled for some classes, and hardly ever for the others, which are at least as many."""
    rows = np.bincount(classes)
    filled = np.bincount(classes, is_filled)
    rates = filled / rows.clip(min=1)
    is_marked = rates >= max(least_filled, rates.max() / 2)
    if not 0 < 2 * is_marked.sum() <= len(rows):
        return False
    counts = np.array([[filled[side].sum(), (rows - filled)[side].sum()] for side in (is_marked, ~is_marked)])
    odds = (counts[:, 0] + 0.5) / (counts[:, 1] + 0.5)  # Haldane's halves, so that a few rows prove nothing
    return bool(counts[1, 0] <= _MOST_FILLED_ELSEWHERE * counts[1].sum() and odds[0] >= _LEAST_ODDS_RATIO * odds[1])


def _renames_classes(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a column's levels match the classes one to one, except in a few rows."""
    is_filled = codes >= 0
    n_classes = classes.max() + 1
    if is_filled.mean() < _MOSTLY or n_levels(codes) > 2 * n_classes:
        return False
    levels = np.unique(codes[is_filled], return_inverse=True)[1]
    counts = np.zeros((levels.max() + 1, n_classes))
    np.add.at(counts, (levels, classes[is_filled]), 1)
    n_matched = min(counts.max(axis=0).sum(), counts.max(axis=1).sum())
    return bool(counts.sum() - n_matched < _MOST_SLIPS * (counts.sum() - counts.sum(axis=0).max()))


def _renamings_of_numbers(dataset: Dataset, y: np.ndarray, names: list[str]) -> list[str]:
    """The columns that are the target in another unit, or its log.

    An exact law of one column would look the same. So the column must also have the target's own values or its name, or
    else the other columns must explain the target too, as its causes would.
    """
    table = dataset.table
    target_words = set(words_of(dataset.target or ""))
    renamings = []
    lines = []
    with np.errstate(all="ignore"):  # a column with gaps has no correlation, and so gets the full test
        numbers = centred(table.numbers())
        is_unrelated = np.abs(centred(y) @ numbers) < _LINE_CORRELATION * len(y) * y.std() * numbers.std(axis=0)
    for name in names:
        is_namesake = bool(target_words) and target_words < set(words_of(name))
        if is_unrelated[table.schema.numeric_places[name]] and not is_namesake:
            continue
        values = table.column(name)
        is_filled = ~np.isnan(values)
        if is_filled.mean() < _MOSTLY:
            continue
        values, own_y = values[is_filled], y[is_filled]
        is_line = _is_line(values, own_y)
        is_log = is_namesake and own_y.min() > 0 and _is_line(values, np.log(own_y), _last_place(own_y) / own_y.min())
        if is_log or (is_line and (is_namesake or np.abs(values - own_y).max() <= _last_place(values))):
            renamings.append(name)
        elif is_line:
            lines.append(name)
    if lines and do_others_tell(dataset.ranked_targets(), table, renamings + lines):
        return renamings + lines
    return renamings


def _is_line(values: np.ndarray, y: np.ndarray, last_place_of_y: float | None = None) -> bool:
    """Whether the points lie on a straight line, but for the rounding of both."""
    with np.errstate(all="ignore"):  # huge values are refused later, by name
        values_off, y_off = values - values.mean(), y - y.mean()
        slope = values_off @ y_off / (values_off @ values_off)
        misses = y_off - slope * values_off
        if not misses.std() < _MOST_ROUNDING * y.std():
            return False
    rounding = np.hypot(last_place_of_y or _last_place(y), slope * _last_place(values))
    return bool(misses.std() <= _DEVIATION_OF_ROUNDING * rounding)


def _last_place(values: np.ndarray) -> float:
    """The power of ten to which the values are rounded, but no finer than single precision."""
    finest = _SINGLE_PRECISION * np.abs(values).max()
    place = 10.0 ** np.floor(np.log10(np.abs(values).max()))
    while place > finest and np.abs(values / place - np.rint(values / place)).max() > _SINGLE_PRECISION:
        place /= 10
    return float(max(place, finest))


def warn_of_suspects(table: Table, y: np.ndarray, is_classes: bool, time_name: str | None = None) -> None:
    """Warns of each column in whose order neighbouring rows have nearly the same target.

    Only the user knows whether that is a law, or a score from which the label was cut.
    """
    if not _can_tell(table):
        return
    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLED_ROWS]  # shuffled, so that ties tell nothing
    ranks = np.unique(y[rows], return_inverse=True)[1]
    steps_needed = ranks.max()

    def roughness(ordered: np.ndarray) -> float:
        steps = ordered[1:] - ordered[:-1]
        if is_classes:
            return float(np.count_nonzero(steps) - steps_needed)
        return float(steps @ steps)

    chance = roughness(ranks)
    if chance < _LEAST_CHANCE_ROUGHNESS:
        return
    most = chance * (_CLASS_ROUGHNESS if is_classes else _RANK_ROUGHNESS)
    suspects = []
    for name in _suspects(table, time_name):
        values = table.values(name)
        cells = values.codes if isinstance(values, Text) else values
        if roughness(ranks[cells[rows].argsort(kind="stable")]) < most:
            suspects.append(name)
    if suspects:
        warn(
            f"Possible leak: {listed(suspects)} alone gives the target away almost exactly. "
            "If it is not known at the time of prediction, leave it out (--drop)."
        )
