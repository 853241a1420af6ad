"""The slopes at which a model's main effects go on past the ends of their columns."""

import numpy as np

from kernevo.analysis.terms.parts import Part, Parts
from kernevo.analysis.terms.term import Term
from kernevo.data.features import Features
from kernevo.kernels.atoms import Linear
from kernevo.kernels.derived import Derived, columns_in
from kernevo.model.edges import Edges
from kernevo.model.fitted import Model

#: Shares of a column's distinct values. The outer stretch gives the slope, and the longer one must confirm it.
_OUTER = 0.1
_LONGER = 0.4
_NEAR_COPY = 0.95  # a correlation
_MOST_STEEPENING = 2.0  # from the longer stretch to the outer one
_PLATEAU = 0.08  # of the curve's whole swing: a smaller change over the longer stretch is mostly noise
_MOST_INTERACTION = 0.3  # of a curve's share. If its interactions have more, most rows have another slope


def edges_of(parts: Parts, model: Model) -> Edges | None:
    """The edges of the `model` whose formula has these parts, or None if no term is a curve in one number."""
    shares = {part.term: share for part, share in zip(parts.each, parts.shares, strict=True)}
    curves = [part for part in parts.each if _goes_on(part.term, shares, parts.rows)]
    if not curves or model.ranges is None:
        return None
    encoder = model.encoder
    places = np.array([part.term.block(part.term.inputs[0]).value_place for part in curves])
    ranges = np.array([model.ranges.low, model.ranges.high])[:, encoder.kept[places]]
    ends = (ranges - encoder.centre[places]) / encoder.scale[places]
    slopes = np.stack([_slopes(parts, *each) for each in zip(curves, places, ends.T, strict=True)], axis=1)
    slopes[:, [bool(_strong_pairs(part.term, shares)) for part in curves]] = 0
    return Edges(places, ends, slopes * (parts.model.head.slope / (model.head.slope or 1)))


def _goes_on(term: Term, shares: dict[Term, float], rows: Features) -> bool:
    """Whether the term is the main effect of a number that can safely be clipped to its range.

    Clipping one of two near copies would spoil a small difference between them that the model may rely on. A derived
    column, or a strong interaction with a linear factor, already continues the number in its own way.
    """
    if not term.is_short or len(term.inputs) > 1 or term.kind(term.inputs[0]) != "number":
        return False
    (column,) = term.inputs
    derived = [name for other in shares if other.is_short for name in other.inputs if isinstance(name, Derived)]
    if isinstance(column, Derived) or column in columns_in(*derived):
        return False
    place = term.block(column).value_place
    if place is None or _has_near_copy(rows.matrix, place):
        return False
    nodes = [node for pair in _strong_pairs(term, shares) for node in pair.recipe.nodes()]
    return not any(isinstance(node, Linear) and column in node.columns for node in nodes)


def _has_near_copy(matrix: np.ndarray, place: int) -> bool:
    centred = matrix - matrix.mean(axis=0)
    sizes = np.linalg.norm(centred, axis=0)
    return bool(np.count_nonzero(np.abs(centred[:, place] @ centred) > _NEAR_COPY * sizes * sizes[place]) > 1)


def _strong_pairs(term: Term, shares: dict[Term, float]) -> list[Term]:
    """The pairs and triples with a curve's column, if they make its slope depend much on other columns."""
    pairs = [other for other in shares if other.is_short and len(other.columns) > 1 and other.gives_to(term)]
    return pairs if sum(shares[pair] for pair in pairs) > _MOST_INTERACTION * shares[term] else []


def _slopes(parts: Parts, part: Part, place: int, ends: np.ndarray) -> np.ndarray:
    """The slope past each end, in shape (2, n_outputs). It is 0 on a plateau, or where the curve has just turned."""
    block = part.term.block(part.term.inputs[0])
    distinct = np.unique(np.r_[ends, parts.rows.matrix[:, place].clip(*ends)])
    points = np.quantile(distinct, [[0, _OUTER, _LONGER], [1, 1 - _OUTER, 1 - _LONGER]])
    rows = parts.rows[np.zeros(points.size, int)]
    rows.matrix[:, list(block.places)] = 0  # no value is missing
    rows.matrix[:, place] = points.ravel()
    values = part(rows).reshape(*points.shape, -1)
    outer, longer = ((values[:, 0] - values[:, k]) / (points[:, [0]] - points[:, [k]]) for k in (1, 2))
    is_level = np.abs(values[:, 0] - values[:, 2]) < _PLATEAU * np.ptp(part.values, axis=0)
    limit = np.where(is_level, 0, _MOST_STEEPENING * longer)
    return np.nan_to_num(outer.clip(np.minimum(limit, 0), np.maximum(limit, 0)))
