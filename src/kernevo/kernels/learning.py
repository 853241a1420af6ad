"""Fitting the views and metrics that a formula names."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from kernevo.errors import InputError
from kernevo.kernels.metrics import column_weights, drawn, linear_map
from kernevo.kernels.spaces import Embedding, Rows, Space, Unit, is_sparse

_METRIC_ROWS = 6000
_KNOTS = 64
_NORMALISING_ROWS = 4096
MAPPED_COLUMNS = 1024


class Learner:
    """Learns embeddings from one set of rows, each at most once. `targets` has a column for each class, or one."""

    def __init__(self, rows: Rows, targets: np.ndarray | None, weight: np.ndarray, views: "Learner | None" = None):
        """Views see no labels, so a fold's learner may take them from `views`, the learner of all rows."""
        self._rows, self._targets, self._weight, self._views = rows, targets, weight, views
        self._learned: dict[tuple[str | None, str | None], Embedding] = {}
        self._locks: dict[tuple[str | None, str | None], Any] = {}

    @classmethod
    def from_labels(cls, rows: Rows, y: Any, weight: Any = None) -> "Learner":
        """Labels are classes if they are not numbers, or are a few whole numbers."""
        weight = np.ones(rows.shape[0]) if weight is None else np.asarray(weight, dtype=float)
        if y is None:
            return cls(rows, None, weight)
        y = np.ravel(y)
        if len(y) != rows.shape[0]:
            raise InputError(f"There are {rows.shape[0]:,} rows but {len(y):,} labels.")
        labels, codes = np.unique(y, return_inverse=True)
        classes = y.dtype.kind not in "fiu" or (len(labels) <= 20 and not (labels % 1).any())
        return cls(rows, np.eye(len(labels))[codes] if classes else y[:, None].astype(float), weight)

    def embedding(self, space: Space) -> Embedding:
        unscaled = self.learn(space.view, space.metric)
        sample = _sample(self._rows.shape[0], _NORMALISING_ROWS)
        rows, weight = self._rows[sample], self._weight[sample]
        spread = _spread(unscaled(rows), weight, space.unit)
        if space.unit == "column":
            spread /= _spread(self.learn(space.view, None)(rows), weight, space.unit)
        return replace(unscaled, projection=unscaled.projection / spread)

    def has(self, view: str | None, metric: str | None) -> bool:
        return (view, metric) in self._learned

    def learn(self, view: str | None, metric: str | None) -> Embedding:
        """The embedding before it is scaled to a unit."""
        if metric is None and self._views:
            return self._views.learn(view, None)
        with self._locks.setdefault((view, metric), threading.Lock()):
            if (view, metric) not in self._learned:
                self._learned[view, metric] = self._metric(view, metric) if metric else self._view(view)
        return self._learned[view, metric]

    def _view(self, view: str | None) -> Embedding:
        """Numbers, or their ranks, at unit variance. Columns of 0 and 1 keep their scale, so rare levels stay small."""
        rows, share = self._rows, self._weight / self._weight.sum()
        width, no_knots = rows.shape[1], np.empty((0, _KNOTS))
        plain = Embedding(np.zeros(width), np.ones(width), np.empty(0, int), no_knots, no_knots)
        if is_sparse(rows):
            if view == "rank":
                raise InputError("view=rank would make wide sparse rows dense. Use view=standard.")
            return plain
        numbers = ~((rows == 0) | (rows == 1)).all(axis=0) & (np.ptp(rows, axis=0) > 0) & (view != "plain")
        if view == "rank" and numbers.any():
            knots, heights = zip(*(_ranks(rows[:, k], share) for k in np.flatnonzero(numbers)), strict=True)
            plain = replace(plain, bent=np.flatnonzero(numbers), knots=np.array(knots), heights=np.array(heights))
            rows = plain(rows)
        centre, scale = share @ rows, np.ones(width)
        deviation = np.sqrt(share @ np.square(rows[:, numbers] - centre[numbers]))
        scale[numbers] = 1 / np.where(deviation > 0, deviation, 1)
        return replace(plain, centre=centre, projection=scale)

    def _metric(self, view: str | None, metric: str) -> Embedding:
        if self._targets is None:
            raise InputError(f"metric={metric} is learned from labels: pass y to fit.")
        if is_sparse(self._rows) or (metric == "linear" and self._rows.shape[1] > MAPPED_COLUMNS):
            raise InputError(f"metric={metric} needs dense rows, and metric=linear at most {MAPPED_COLUMNS:,} columns.")
        plain = self.learn(view, None)
        # Rows of a rare class say the most about a metric, so they are drawn more readily.
        is_classes = self._targets.shape[1] > 1
        appeal = 1 / (self._targets @ self._targets.sum(axis=0)) if is_classes else np.ones(len(self._rows))
        sample = drawn(appeal, _METRIC_ROWS, np.random.default_rng(0))
        rows, targets = plain(self._rows[sample]), self._targets[sample]
        appeal = (targets @ targets.sum(axis=0)) ** -0.5 if is_classes else appeal[sample]
        targets = targets - targets.mean(axis=0)
        targets = targets[:, 1:] if targets.shape[1] == 2 else targets
        if not targets.any() or not np.ptp(rows, axis=0).any():
            return plain
        targets /= np.sqrt(np.square(targets).mean())
        if metric == "weights":
            return replace(plain, projection=plain.projection * column_weights(rows, targets, appeal))
        return replace(plain, projection=plain.projection[:, None] * linear_map(rows, targets, appeal))


def _sample(count: int, most: int) -> slice | np.ndarray:
    return slice(None) if count <= most else np.sort(np.random.default_rng(0).permutation(count)[:most])


def _ranks(column: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots at evenly spaced quantiles, and the mid-rank of each. The last is repeated to fill the table."""
    values, index = np.unique(column, return_inverse=True)
    # Rounding is no change of rank. It is measured against the middle half, which no outlier stretches.
    middle_half = values[-1 - len(values) // 4] - values[len(values) // 4]
    is_new = np.diff(values, prepend=-np.inf) > 1e-10 * middle_half
    values, index = values[is_new], (np.cumsum(is_new) - 1)[index]
    mass = np.bincount(index, share)
    ranks = np.cumsum(mass) - mass / 2
    kept = np.arange(len(values))
    if len(values) > _KNOTS:
        kept = np.unique(np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], _KNOTS)).clip(max=len(values) - 1))
    kept = kept[np.arange(_KNOTS).clip(max=len(kept) - 1)]
    return values[kept], ranks[kept]


def _spread(rows: Rows, weight: np.ndarray, unit: Unit) -> float:
    """The mean L1 distance between two rows, or the root of their mean squared distance."""
    share = weight / weight.sum()
    if is_sparse(rows):
        squared = share @ np.ravel(rows.multiply(rows).sum(axis=1)) - np.square(rows.T @ share).sum()
        spread = 2 * abs(rows).sum() / rows.shape[0] if unit == "manhattan" else np.sqrt(2 * max(squared, 0))
    elif unit == "manhattan":
        below = np.arange(1, len(rows)) / len(rows)
        spread = 2 * (below * (1 - below) @ np.diff(np.sort(rows, axis=0), axis=0)).sum()
    else:
        spread = np.sqrt(2 * (share @ np.square(rows - share @ rows)).sum())
    return float(spread) if spread > 0 else 1.0
