"""Batches that show a large table at its full density. Random rows are too far apart to show fine structure."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Linear
from kernevo.kernels.evidence.batches import Batch
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.products import products_of
from kernevo.search.evolution.sample import Sample

_BATCH_ROWS = 480
_NEIGHBOURHOODS_OF_NUMBERS = 2  # in each batch of a numeric target
_NEIGHBOURHOODS_OF_CLASSES = 32  # more, since many lie far from the boundary and say nothing
_OUTLYING = 5.0  # standard deviations: among so many rows, a lesser residual is more often structure than a fault
_RANDOM_SHARE = 0.25  # of the rows in a batch of a numeric target, this share is drawn at random
_RANDOM_BATCHES_OF_CLASSES = 0.3  # for classes, this share of the batches is drawn at random


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Draws batches from the rows of a `pool`. No row is in two batches of one output."""

    pool: Sample
    rng: np.random.Generator

    def batches(self, kernel: Kernel, count: int) -> list[Batch[ColumnViews]]:
        """At most `count` batches, of rows that this kernel finds near to each other."""
        pool = self.pool
        count = max(1, min(count, len(pool) // _BATCH_ROWS))
        nearness = _Nearness(kernel, pool.table, self.rng)
        if not pool.n_classes:
            is_free = np.ones(len(pool), bool)
            return [self._of_numbers(nearness, is_free) for _ in range(count)]
        outputs = [1] if pool.n_classes == 2 else self.rng.permutation(np.unique(pool.y)).tolist()
        are_free = {output: np.ones(len(pool), bool) for output in outputs}
        batches = []
        for place in range(count):
            output = outputs[place % len(outputs)]
            is_random = place >= (1 - _RANDOM_BATCHES_OF_CLASSES) * count
            batches.append(self._of_class(output, None if is_random else nearness, are_free[output]))
        return [batch for batch in batches if len(batch)]

    def _of_numbers(self, nearness: "_Nearness", is_free: np.ndarray) -> Batch[ColumnViews]:
        """A batch of a few neighbourhoods, with some random rows that tie them together."""
        pool = self.pool
        scattered = self._taken(is_free, is_free, int(_RANDOM_SHARE * _BATCH_ROWS))
        anchors = self.rng.choice(len(pool), _NEIGHBOURHOODS_OF_NUMBERS)
        rows = self.rng.permutation(np.r_[scattered, _around(nearness(anchors), is_free, _BATCH_ROWS - len(scattered))])
        return replace(pool.batch_of_numbers(rows), outlying=_OUTLYING)

    def _of_class(self, output: int, nearness: "_Nearness | None", is_free: np.ndarray) -> Batch[ColumnViews]:
        """A batch for one class, with an intercept of its own.

        Half of its anchors, or of its random rows, are of the class.
        """
        pool = self.pool
        is_own = pool.y == output
        if nearness is None:
            rows = np.concatenate(
                [self._taken(side & is_free, is_free, _BATCH_ROWS // 2) for side in (is_own, ~is_own)]
            )
        else:
            sides = [np.flatnonzero(side) for side in (is_own, ~is_own) if side.any()]
            anchors = np.concatenate([self.rng.choice(side, _NEIGHBOURHOODS_OF_CLASSES // 2) for side in sides])
            rows = _around(nearness(anchors), is_free, _BATCH_ROWS)
        rows = self.rng.permutation(rows)
        return Batch.of_class(pool.table[rows], pool.signs(output)[rows], pool.weight[rows], output)

    def _taken(self, is_wanted: np.ndarray, is_free: np.ndarray, count: int) -> np.ndarray:
        wanted = np.flatnonzero(is_wanted)
        rows = self.rng.choice(wanted, min(count, len(wanted)), replace=False)
        is_free[rows] = False
        return rows


def _around(nearness: np.ndarray, is_free: np.ndarray, count: int) -> np.ndarray:
    """Takes about so many free rows: an equal number of the nearest to each anchor."""
    taken = []
    for to_anchor in nearness:
        free = np.flatnonzero(is_free)
        size = min(count // len(nearness), len(free))
        rows = free[np.argpartition(-to_anchor[free], size - 1)[:size]] if size else free
        is_free[rows] = False
        taken.append(rows)
    return np.concatenate(taken)


class _Nearness:
    """Measures how near rows are to anchors, by the terms of a kernel that fade with distance.

    Every other anchor uses the sum of those terms, and each of the rest uses one term. So a term on a few columns meets
    rows that are near in those columns alone.
    """

    def __init__(self, kernel: Kernel, table: ColumnViews, rng: np.random.Generator) -> None:
        self._rng = rng
        self._n_rows = len(table)
        self._terms = []
        for term in products_of(kernel):
            factors = [table.factor(atom) for atom in term.factors if not isinstance(atom, Linear)]
            if factors:
                self._terms.append((term.weight, [(factor, factor.coordinates(table)) for factor in factors]))

    def __call__(self, anchors: np.ndarray) -> np.ndarray:
        """Each row's nearness to each anchor, in shape (n_anchors, n_rows)."""
        total = np.zeros((len(anchors), self._n_rows), np.float32)
        is_by_all = np.arange(len(anchors)) % 2 == 0
        own_terms = self._rng.integers(max(len(self._terms), 1), size=len(anchors))
        for place, (weight, factors) in enumerate(self._terms):
            uses = is_by_all | (own_terms == place)
            grams = [factor.between(rows[:, anchors[uses]].copy(), rows) for factor, rows in factors]
            total[uses] += weight * reduce(np.multiply, grams)
        return total
