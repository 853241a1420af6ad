"""A sentence for each short term, worked out from its values on the training rows, so that it is true of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernevo.analysis.terms.curves import course_text, turning_points, verb_of
from kernevo.analysis.terms.outcomes import Outcomes, chance_text
from kernevo.analysis.terms.parts import Part, Parts, variance_of
from kernevo.analysis.terms.scales import Bins, Scale, levels_of
from kernevo.analysis.terms.term import Term
from kernevo.data.geography import is_place
from kernevo.data.series import joint_codes
from kernevo.errors import counted, in_prose
from kernevo.kernels import descriptions
from kernevo.kernels.atoms import Periodic
from kernevo.kernels.inputs import is_built_in
from kernevo.kernels.series_atoms import Fixed, Kinds
from kernevo.tables.encoding.levels import FEWEST_ROWS_TO_SHOW

_POINTS = np.linspace(0.01, 0.99, 50)  # quantiles, so that no outlier speaks for a curve
_BINS_BY_COLUMNS = {1: 2, 2: 3, 3: 2}  # the bins of a number, by the term's number of columns
_BINS_OF_A_PLACE = 5
_LEAST_SHARE_OF_A_CELL = 0.02  # of the rows, where columns act together
_TELLING_GAP = 0.25  # of a curve's swing, by which the missing values must differ from the others
_TURNS_OF_A_HILL = 3  # with its two ends
_MOSTLY_ONE_WAY = 0.8  # the mean sign of the series' slopes
_NO_STRUCTURE = 0.5  # a remainder with more than this share is most of the model


class _Cell(NamedTuple):
    """Rows that share a bin in each column: those bins' labels, and the outcome of their mean."""

    labels: list[str]
    outcome: float


def sentences_of(parts: Parts) -> list[str | None]:
    """A sentence for each term, or None for the remainder and for terms that only their form can describe."""
    with np.errstate(all="ignore"):
        is_sound = np.isfinite(parts.total).all()
        return [_sentence(parts, part) if is_sound and _can_speak(part.term) else None for part in parts.each]


def remainder_sentence(terms: Sequence[Term], share: float) -> str:
    *named, remainder = sorted(terms, key=lambda term: term.is_remainder)
    others = [name for name in remainder.columns if not any(name in term.columns for term in named)]
    if not named:
        return f"No simple structure: no effect of a few columns stands out among {counted(len(others), 'column')}"
    what = "finer detail" + (f", and {counted(len(others), 'other column')}" if others else " in the columns above")
    return f"The rest: {what}" + (". Most of this model has no simple structure" if share > _NO_STRUCTURE else "")


def _can_speak(term: Term) -> bool:
    """Whether the term's values can be put into a sentence.

    A user's own base kernel has its own description, and a sum of effects in several columns has no single course.
    """
    is_own = not all(is_built_in(type(node)) for node in term.recipe.nodes())
    return term.is_short and not is_own and not (len(term.inputs) > 1 and term.is_additive)


def _sentence(parts: Parts, part: Part) -> str | None:
    term = part.term
    cycles = [node for node in term.recipe.nodes() if isinstance(node, Periodic)]
    outcomes = Outcomes.of(parts, [part])
    if part.is_within_series:
        return _with_swing(part, outcomes) + _direction_within_series(parts, part)
    if cycles:
        return _cycle(parts, part, max(cycle.period for cycle in cycles), outcomes)
    if not variance_of(part.values, parts.weight) or not outcomes.head.slope:
        return f"{in_prose(term.inputs)}: no effect"
    if len(term.inputs) > 1:
        return _together(parts, part, outcomes)
    if len(fixed := [node for node in term.recipe.nodes() if isinstance(node, Fixed)]) == term.recipe.size == 1:
        return _in_time(parts, part, fixed[0], outcomes)
    (column,) = term.inputs
    if term.kind(column) != "category":
        scale = Scale.of(term, column, parts.rows)
        if len(np.unique(scale.known)) > 2:
            return _curve(parts, part, scale, outcomes)
    bins = _bins(parts, term, column)
    preposition = "for" if term.kind(column) == "category" else "at"
    labels = [
        f"where it is {label}" if label in ("given", "missing") else f"{preposition} {label}" for label in bins.labels
    ]
    return f"{column}: {_extremes(parts, part, bins._replace(labels=labels), outcomes) or 'an effect for each value'}"


def _bins(parts: Parts, term: Term, column: str) -> Bins:
    if term.kind(column) == "category":
        return levels_of(term, term.block(column), parts.rows)
    count = _BINS_OF_A_PLACE if is_place(term.inputs) else _BINS_BY_COLUMNS[len(term.inputs)]
    return Scale.of(term, column, parts.rows).bins(count)


def _highest_and_lowest(
    parts: Parts, part: Part, bins: Sequence[Bins], outcomes: Outcomes, fewest: float = 0
) -> tuple[int, _Cell, _Cell] | None:
    """The class whose chance differs most among the cells, and its extreme cells, if two have rows enough."""
    places = np.column_stack([each.places for each in bins])
    cells, owners, counts = np.unique(places, axis=0, return_inverse=True, return_counts=True)
    shown = np.flatnonzero((counts >= max(fewest, FEWEST_ROWS_TO_SHOW)) & (cells >= 0).all(axis=1))
    if len(shown) < 2:
        return None
    weights = (owners == shown[:, None]) * parts.weight
    heights = outcomes(weights @ part.values / weights.sum(axis=1, keepdims=True))
    leader = int(np.ptp(heights, axis=0).argmax())

    def cell(place: np.intp) -> _Cell:
        labels = [each.labels[own] for each, own in zip(bins, cells[shown[place]], strict=True)]
        return _Cell(labels, float(heights[place, leader]))

    return leader, cell(heights[:, leader].argmax()), cell(heights[:, leader].argmin())


def _extremes(parts: Parts, part: Part, bins: Bins, outcomes: Outcomes) -> str:
    """As in "rent is highest for 'new' (+210), and lowest for 'poor' (-180)". It is empty if the bins are too small."""
    found = _highest_and_lowest(parts, part, [bins], outcomes)
    if found is None:
        return ""
    leader, *cells = found
    high, low = (f"{cell.labels[0]} ({_level_text(cell.outcome, leader, outcomes)})" for cell in cells)
    if len(np.unique(bins.places)) == 2:
        return f"{outcomes.subject(leader)} is higher {high} than {low}"
    return f"{outcomes.subject(leader)} is highest {high}, and lowest {low}"


def _level_text(outcome: float, place: int, outcomes: Outcomes) -> str:
    return chance_text(outcome) if outcomes.is_chance else outcomes.offset(outcome - outcomes.at_usual[place])


def _cycle(parts: Parts, part: Part, period: float, outcomes: Outcomes) -> str:
    term = part.term
    sentence = descriptions.describe(term.recipe, term)
    phases = Scale.of(term, term.inputs[0], parts.rows).phases(period) if len(term.inputs) == 1 else None
    if phases and (extremes := _extremes(parts, part, phases, outcomes)):
        return f"{sentence}: {extremes}"
    return _with_swing(part, outcomes)


def _in_time(parts: Parts, part: Part, atom: Fixed, outcomes: Outcomes) -> str:
    """The sentence for a random walk, a step, or an effect of calendar days."""
    if not isinstance(atom.space, Kinds):
        return _with_swing(part, outcomes)
    sentence = descriptions.describe(part.term.recipe, part.term)
    kinds = np.asarray(atom.space.select(parts.rows))[:, 0].astype(int)
    bins = Bins(kinds, atom.space.labels)
    if len(bins.labels) == 2 and np.ptp(kinds):  # a day reveals nobody, so it is named however few rows it has
        before, after = outcomes(part.values[[kinds.argmin(), kinds.argmax()]])[:, 0]
        change = f"{outcomes.subject(0)} {verb_of(before, after)} {outcomes.move(before, after)}"
        return f"{sentence}: {change} {bins.labels[1]}"
    extremes = _extremes(parts, part, bins, outcomes)
    return f"{sentence}: {extremes}" if extremes else _with_swing(part, outcomes)


def _direction_within_series(parts: Parts, part: Part) -> str:
    """A clause on which way a term in one number goes within each series, or "" if the series disagree."""
    key = parts.model.expansion.key
    names = [name for name in part.term.inputs if name not in key]
    if len(names) != 1 or part.term.kind(names[0]) not in ("number", "flag"):
        return ""
    (name,) = names
    values = Scale.of(part.term, name, parts.rows).values
    codes = joint_codes(parts.rows.coded(key).T)
    slopes = np.bincount(codes, np.nan_to_num(values) * part.values[:, 0])
    if abs(np.sign(slopes).mean()) < _MOSTLY_ONE_WAY:
        return ""
    return f", and {verb_of(0, np.median(slopes))} as {name} rises within a series"


def _with_swing(part: Part, outcomes: Outcomes) -> str:
    sentence = descriptions.describe(part.term.recipe, part.term)
    lows, highs = np.quantile(outcomes(part.values), _POINTS[[0, -1]], axis=0)
    leader = int((highs - lows).argmax())
    return f"{sentence}: {outcomes.subject(leader)} swings {outcomes.move(lows[leader], highs[leader])}"


def _together(parts: Parts, part: Part, outcomes: Outcomes) -> str:
    term = part.term
    bins = [_bins(parts, term, column) for column in term.inputs]
    found = _highest_and_lowest(parts, part, bins, outcomes, _LEAST_SHARE_OF_A_CELL * len(parts.rows))
    found = found or _highest_and_lowest(parts, part, bins, outcomes)
    has_takers = any(term.gives_to(other.term) for other in parts.each)
    subject = in_prose(term.inputs) + (", beyond their separate effects" if has_takers else " together")
    if found is None:
        return f"{subject}: an effect for each combination"
    leader, *cells = found
    clauses = []
    for cell in cells:
        conditions = [f"{column} is {label}" for column, label in zip(term.inputs, cell.labels, strict=True)]
        clauses.append(f"where {in_prose(conditions)} ({outcomes.offset(cell.outcome - outcomes.at_usual[leader])})")
    return f"{subject}: they add most to {outcomes.subject(leader)} {clauses[0]}, and least {clauses[1]}"


def _curve(parts: Parts, part: Part, scale: Scale, outcomes: Outcomes) -> str:
    distinct, rows = np.unique(scale.values, return_index=True)
    points = np.unique(np.quantile(scale.known, _POINTS, method="nearest"))
    if len(points) < 2:  # nearly all rows have one value
        points = np.unique(scale.known)
    heights = outcomes(part.values[rows[np.searchsorted(distinct, points)]])
    leader = int(np.ptp(heights, axis=0).argmax())
    own = heights[:, leader]
    clauses = [course_text(points, own, scale, outcomes) if np.ptp(own) else "is level"]
    if outcomes.are_factors and np.ptp(own) and len(turning_points(own)) <= _TURNS_OF_A_HILL:
        ends = [f"{_level_text(own[k], 0, outcomes)} at {scale.text(points[k])}" for k in (own.argmax(), own.argmin())]
        clauses.append(" and ".join(ends))
    if rival := _rival_text(heights, leader, outcomes):
        clauses.append(rival)
    if np.count_nonzero(np.isnan(scale.values)) >= FEWEST_ROWS_TO_SHOW:
        missing = outcomes(part.values[rows[-1:]])[0, leader]
        gap = abs(missing - np.median(own))
        if _TELLING_GAP * gap > np.ptp(own):  # only that it is missing matters
            bins = Bins(np.isnan(scale.values).astype(int), ["where it is given", "where it is missing"])
            return f"{scale.name}: {_extremes(parts, part, bins, outcomes) or 'it matters whether it is missing'}"
        if gap > _TELLING_GAP * np.ptp(own):
            verb = "higher" if missing > outcomes.at_usual[leader] else "lower"
            clauses.append(f"where {scale.name} is missing it is {verb} ({_level_text(missing, leader, outcomes)})")
    has_line = any(other.term.inputs == part.term.inputs and part.term.gives_to(other.term) for other in parts.each)
    title = f"{scale.name}, beside its straight trend" if has_line else scale.name
    return f"{title}: {outcomes.subject(leader)} {'; '.join(clauses)}"


def _rival_text(heights: np.ndarray, leader: int, outcomes: Outcomes) -> str:
    """A clause on the class that gains most of what the leader loses, if both keep to one direction."""
    changes = heights[-1] - heights[0]
    rival = int((changes * np.sign(changes[leader])).argmin())
    if changes[rival] * changes[leader] >= 0 or any(len(turning_points(heights[:, k])) > 2 for k in (leader, rival)):
        return ""
    return f"{outcomes.subject(rival)} {verb_of(0, changes[rival])}"
