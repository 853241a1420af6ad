"""K ≈ P·Pᵀ + B, with a low-rank part for what is smooth, and exact blocks of what is left among near rows.

It is the partially independent approximation of Quiñonero-Candela and Rasmussen (2005). Its inverse, by Woodbury's
identity, takes time in proportion to the rows.
"""

import math

import numpy as np
from scipy import linalg

from kernevo.native.products import add_rows, subtract_columns
from kernevo.runtime.stopping import Stop
from kernevo.svm.gram import Gram
from kernevo.svm.large.blocks import GramBlocks, cut
from kernevo.svm.large.whitening import NotFiniteError, cholesky, inverse_factor, inverse_factor_of_small, whitened
from kernevo.svm.solver import SolverOptions

# The low-rank part costs the rows times the square of its rank, and saves passes that cost the square of the rows.
_ROWS_A_RANK = 32
_LEAST_RANK = 320
_MOST_RANK = 1024
_NUGGET = 2e-5  # of the diagonal: the least noise, which covers the rounding of float32
_LEAF_ROWS = 384
_ROWS_AT_ONCE = 2_048
_SPLITTING_FEATURES = 64  # the first are the broadest
_POWER_STEPS = 6
_LEAVES_AT_ONCE = 16


class Preconditioner:
    """Multiplies a vector by the inverse of the approximate Gram matrix of some rows, plus a `constant` and `noise`.

    It adds a `nugget` to each row's noise, and the solver must too.
    """

    def __init__(self, gram: Gram, rows: np.ndarray, noise: np.ndarray, options: SolverOptions) -> None:
        rank = min(max(len(rows) // _ROWS_A_RANK, _LEAST_RANK), _MOST_RANK)
        centres = np.random.default_rng(0).permutation(rows)[:rank]
        count = len(centres)
        among_centres = GramBlocks(gram.among(centres)).whole(range(count), range(count), options.stop)
        centres_factor = inverse_factor(cholesky(among_centres.astype(float)))
        self.constant = float(np.abs(among_centres.diagonal()).mean())
        self.nugget = np.empty(len(rows))
        features = np.full((len(rows), count + 1), math.sqrt(self.constant), np.float32)

        def whiten(part: range, _: None, stop: Stop) -> None:
            blocks = GramBlocks(gram.among(np.r_[centres, rows[part.start : part.stop]]))
            block = blocks.whole(range(count, count + len(part)), range(count), stop)
            features[part.start : part.stop, :-1] = whitened(block, centres_factor)

        def factorise(leaf: np.ndarray, _: None, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
            """It overwrites the leaf's features with L⁻¹ times them, where L·Lᵀ is the leaf's block."""
            block = GramBlocks(gram.among(rows[leaf])).whole(range(len(leaf)), range(len(leaf)), stop)
            self.nugget[leaf] = _NUGGET * np.abs(block.diagonal())
            own = features[leaf]
            factor = inverse_factor_of_small(block - own[:, :-1] @ own[:, :-1].T, noise[leaf] + self.nugget[leaf])
            features[leaf] = white = whitened(own.T, factor).T
            white = white.astype(float)
            return factor, white.T @ white

        options.local.map(whiten, cut(range(len(rows)), _ROWS_AT_ONCE), None, options.stop)
        if not np.isfinite(features).all():
            raise NotFiniteError
        n_leaves = math.ceil(len(rows) / _LEAF_ROWS)
        self._leaves = _leaves(features[:, :_SPLITTING_FEATURES], np.arange(len(rows)), n_leaves)
        self._factors = []
        capacitance = np.eye(count + 1)
        for first in range(0, n_leaves, _LEAVES_AT_ONCE):
            leaves = self._leaves[first : first + _LEAVES_AT_ONCE]
            for factor, part in options.local.map(factorise, leaves, None, options.stop):
                self._factors.append(factor)
                capacitance += part
        self._features = features
        self._capacitance_factor = cholesky(capacitance, least_jitter=1e-12)

    @property
    def bytes(self) -> int:
        return int(self._features.nbytes + sum(factor.nbytes for factor in self._factors))

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        """The sums of Woodbury's identity are in float64, since it takes the difference of very large terms."""
        white = np.empty(len(vector))
        for leaf, factor in zip(self._leaves, self._factors, strict=True):
            white[leaf] = factor @ vector[leaf].astype(np.float32)
        projected = np.zeros(self._features.shape[1])
        add_rows(self._features, white, projected)
        smooth = linalg.cho_solve((self._capacitance_factor, True), projected, check_finite=False)
        subtract_columns(self._features, smooth, white)
        for leaf, factor in zip(self._leaves, self._factors, strict=True):
            white[leaf] = white[leaf].astype(np.float32) @ factor
        return white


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
