"""A few support vectors that stand for the training rows. Reasons say how a row differs from them."""

import numpy as np

from kernevo.data.features import Features, is_sparse

_BACKGROUND_ROWS = 32
_MOST_ROWS = 1500
_MOST_CANDIDATES = 1000
_FEWEST_TO_TAKE_EACH_ONCE = 400  # with fewer candidates, a balanced choice may need repeats
_MOST_PLACES = 128  # columns of the matrix that are balanced
_KNOT_QUANTILES = np.linspace(0.01, 0.99, 9)


def representatives(support: Features, rows: Features) -> np.ndarray:
    """The indices of a few support vectors in which each column is distributed as it is in `rows`.

    They are chosen by herding (Welling, 2009), so that the first few are balanced too.
    """
    candidates = np.random.default_rng(0).permutation(len(support))[:_MOST_CANDIDATES]
    if is_sparse(support.matrix) or not support.width or not len(candidates):
        return candidates[:_BACKGROUND_ROWS]
    places = np.random.default_rng(0).permutation(support.width)[:_MOST_PLACES]
    rows = rows[:_MOST_ROWS]
    knots = np.quantile(rows.matrix[:, places], _KNOT_QUANTILES, axis=0)
    excesses = _ramps(support.matrix[candidates][:, places], knots) - _ramps(rows.matrix[:, places], knots).mean(axis=0)
    costs = np.square(excesses).sum(axis=1)
    total = np.zeros(excesses.shape[1])
    chosen = []
    for _ in range(_BACKGROUND_ROWS):
        best = int((costs + 2 * excesses @ total).argmin())
        chosen.append(best)
        total += excesses[best]
        if len(candidates) >= _FEWEST_TO_TAKE_EACH_ONCE:
            costs[best] = np.inf
    return candidates[chosen]


def _ramps(matrix: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How much of each step between two of its column's knots a value has climbed."""
    steps, places = np.nonzero(np.diff(knots, axis=0) > 0)
    starts = knots[steps, places]
    return np.clip((matrix[:, places] - starts) / (knots[steps + 1, places] - starts), 0, 1)
