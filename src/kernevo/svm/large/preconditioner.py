"""K ≈ P·Pᵀ + B, with a low-rank part for what is smooth, and exact blocks of what is left among near rows.

It is the partially independent approximation of Quiñonero-Candela and Rasmussen (2005). Its inverse, by Woodbury's
identity, takes time in proportion to the rows.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from kernevo.runtime.stopping import Stop
from kernevo.svm.gram import Gram
from kernevo.svm.large.blocks import GramBlocks, cut
from kernevo.svm.large.whitening import NotFiniteError, cholesky, inverse_factor, inverse_factor_of_small, whitened
from kernevo.svm.solver import SolverOptions

# The low-rank part costs the rows times the square of its rank, and saves passes that cost the square of the rows.
_ROWS_A_RANK = 32
_LEAST_RANK = 320
_MOST_RANK = 1024
_LEAF_ROWS = 384
_ROWS_AT_ONCE = 2_048
_SPLITTING_FEATURES = 64  # the first are the broadest
_POWER_STEPS = 6
_LEAVES_AT_ONCE = 16


class Approximation:
    """Of the Gram matrix of some rows, plus a `constant`. `diagonal` is the matrix's own."""

    def __init__(self, gram: Gram, rows: np.ndarray, options: SolverOptions) -> None:
        self._options = options
        rank = min(max(len(rows) // _ROWS_A_RANK, _LEAST_RANK), _MOST_RANK)
        centres = np.random.default_rng(0).permutation(rows)[:rank]
        count = len(centres)
        among_centres = GramBlocks(gram.among(centres)).whole(range(count), range(count), options.stop)
        factor = inverse_factor(cholesky(among_centres.astype(float)))
        self.constant = float(np.abs(among_centres.diagonal()).mean())
        self._features = np.full((len(rows), count + 1), math.sqrt(self.constant), np.float32)
        self.diagonal = np.empty(len(rows))

        def whiten(part: range, _: None, stop: Stop) -> None:
            blocks = GramBlocks(gram.among(np.r_[centres, rows[part.start : part.stop]]))
            block = blocks.whole(range(count, count + len(part)), range(count), stop)
            self._features[part.start : part.stop, :-1] = whitened(block, factor)

        def remainder(leaf: np.ndarray, _: None, stop: Stop) -> np.ndarray:
            block = GramBlocks(gram.among(rows[leaf])).whole(range(len(leaf)), range(len(leaf)), stop)
            self.diagonal[leaf] = np.abs(block.diagonal())
            features = self._features[leaf, :-1]
            return np.asarray(block - features @ features.T)

        options.local.map(whiten, cut(range(len(rows)), _ROWS_AT_ONCE), None, options.stop)
        if not np.isfinite(self._features).all():
            raise NotFiniteError
        n_leaves = math.ceil(len(rows) / _LEAF_ROWS)
        self._leaves = _leaves(self._features[:, :_SPLITTING_FEATURES], np.arange(len(rows)), n_leaves)
        self._remainders = options.local.map(remainder, self._leaves, None, options.stop)

    @property
    def bytes(self) -> int:
        """With the factors of one inverse."""
        return int(self._features.nbytes + 2 * sum(remainder.nbytes for remainder in self._remainders))

    def inverse(self, noise: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """What multiplies a vector by the inverse of the approximation plus diag(noise).

        Woodbury's identity takes the difference of terms that are as many times larger as there are rows over the
        noise. So its sums are in float64, though their parts are kept in float32.
        """
        options = self._options

        def factorise(place: int, _: None, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
            leaf = self._leaves[place]
            factor = inverse_factor_of_small(self._remainders[place], noise[leaf])
            white = whitened(self._features[leaf].T, factor).astype(float)
            return factor, white @ white.T

        factors = []
        capacitance = np.eye(self._features.shape[1])
        for places in cut(range(len(self._leaves)), _LEAVES_AT_ONCE):
            for factor, part in options.local.map(factorise, places, None, options.stop):
                factors.append(factor)
                capacitance += part
        capacitance_factor = cholesky(capacitance, least_jitter=1e-12)

        leaves = list(zip(self._leaves, factors, strict=True))

        def times(vector: np.ndarray) -> np.ndarray:
            projected = sum((factor @ vector[leaf]) @ factor @ self._features[leaf] for leaf, factor in leaves)
            smooth = linalg.cho_solve((capacitance_factor, True), projected)
            solved = np.empty(len(vector))
            for leaf, factor in leaves:
                solved[leaf] = (factor @ (vector[leaf] - self._features[leaf] @ smooth)) @ factor
            return solved

        return times


def _leaves(features: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows in so many sets of near ones, by cuts across their principal direction."""
    if count == 1:
        return [rows]
    centred = features[rows] - features[rows].mean(axis=0)
    direction = np.ones(centred.shape[1], np.float32)
    for _ in range(_POWER_STEPS):
        direction = (centred @ direction) @ centred
        direction /= np.linalg.norm(direction) or 1
    ordered = rows[np.argsort(centred @ direction, kind="stable")]
    half = count // 2
    border = len(rows) * half // count
    return _leaves(features, ordered[:border], half) + _leaves(features, ordered[border:], count - half)
