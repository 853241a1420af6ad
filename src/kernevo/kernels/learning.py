"""Fitting the views and metrics that a formula names."""

import threading
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.errors import InputError, quoted
from kernevo.features import Features, Rows, is_sparse
from kernevo.kernels.metrics import column_weights, drawn, linear_map
from kernevo.kernels.spaces import Embedding, Learned, Space, Unit
from kernevo.kernels.warps import warped
from kernevo.strings.vocabulary import Vocabulary

MAPPED_COLUMNS = 1024  # the most for metric=linear, whose map has their square

_METRIC_ROWS = 6000  # the most that a metric is learned from
_NORMALISING_ROWS = 4096  # enough to measure the mean distance to about 1%
_KNOTS = 64  # of a rank view
_MOST_CLASSES = 20  # more whole numbers than this are a numeric target
_ROUNDING = 1e-10  # of the middle half of a column, which no outlier stretches: a smaller step is no change of rank


class Learner:
    """Learns embeddings from one set of rows, each at most once.

    `targets` has shape (n_rows, n_classes), one-hot, or (n_rows, 1). Views see no labels, so a fold's learner may take
    them from `views`, the learner of all rows.
    """

    def __init__(
        self, features: Features, targets: np.ndarray | None, weight: np.ndarray, views: "Learner | None" = None
    ) -> None:
        self._features = features
        self._targets = targets
        self._weight = weight
        self._views = views
        self._learned: dict[Space, Embedding] = {}
        self._spreads: dict[Space, float] = {}
        self._vocabularies: dict[Space, Vocabulary] = {}
        self._locks: dict[Space, threading.Lock] = {}

    @classmethod
    def from_labels(cls, features: Features, y: Any, weight: Any = None) -> "Learner":
        """Labels are classes if they are not numbers, or are a few whole numbers."""
        weight = np.ones(len(features)) if weight is None else np.asarray(weight, dtype=float)
        if y is None:
            return cls(features, None, weight)
        y = np.ravel(y)
        if len(y) != len(features):
            raise InputError(f"There are {len(features):,} rows but {len(y):,} labels.")
        labels, codes = np.unique(y, return_inverse=True)
        if y.dtype.kind not in "fiu" or (len(labels) <= _MOST_CLASSES and not (labels % 1).any()):
            return cls(features, np.eye(len(labels))[codes], weight)
        return cls(features, y[:, None].astype(float), weight)

    def embedding(self, space: Space) -> Learned:
        """The map from the space's columns into it."""
        if space.view == "idf":
            return self._vocabulary(space)
        return self.scaled(space)

    def scaled(self, space: Space) -> Embedding:
        """The embedding, scaled to the space's unit."""
        unscaled = self.learn(space)
        projection = unscaled.projection / self._spread_of(without_unit(space)._replace(unit=space.unit))
        if space.scales:
            widths = [1 if space.as_codes else len(self._features.blocks[name].places) for name in space.columns]
            projection = projection * (np.repeat(space.scales, widths) if any(widths) else 1.0)
        return replace(unscaled, projection=projection)

    def _spread_of(self, space: Space) -> float:
        """What the embedding is divided by to have the space's unit."""
        if space not in self._spreads:
            sample = self._normalising_sample
            rows = space.select(self._features[sample])
            weight = self._weight[sample]
            spread = _spread(self.learn(space)(rows), weight, space.unit)
            if space.unit == "column":
                spread /= _spread(self.learn(space._replace(metric=None))(rows), weight, space.unit)
            self._spreads[space] = spread
        return self._spreads[space]

    @cached_property
    def _normalising_sample(self) -> slice | np.ndarray:
        return _sample(len(self._features), _NORMALISING_ROWS)

    def _vocabulary(self, space: Space) -> Vocabulary:
        if self._views:
            return self._views._vocabulary(space)
        with self._locks.setdefault(space, threading.Lock()):
            if space not in self._vocabularies:
                self._vocabularies[space] = Vocabulary.of(space.select(self._features))
        return self._vocabularies[space]

    def has(self, space: Space) -> bool:
        return without_unit(space) in self._learned

    def learn(self, space: Space) -> Embedding:
        """The embedding before it is scaled to a unit."""
        if space.metric is None and self._views:
            return self._views.learn(space)
        space = without_unit(space)
        with self._locks.setdefault(space, threading.Lock()):
            if space not in self._learned:
                self._learned[space] = self._metric(space) if space.metric else self._view(space)
        return self._learned[space]

    def _view(self, space: Space) -> Embedding:
        """Numbers, or their ranks, at unit variance. Columns of 0 and 1 keep their scale, so rare levels stay small."""
        rows = space.select(self._features)
        weight = self._weight
        width = rows.shape[1]
        no_knots = np.empty((0, _KNOTS))
        embedding = Embedding(np.zeros(width), np.ones(width), np.empty(0, int), no_knots, no_knots)
        if space.feature_map:  # a missing molecule has no descriptors
            embedding = replace(embedding, fills_gaps=True)
            is_known = ~np.isnan(rows).any(axis=1)
            rows = rows[is_known]
            weight = weight[is_known]
            if not weight.any():
                return embedding
        share = weight / weight.sum()
        if is_sparse(rows):
            if space.view == "rank":
                raise InputError("view=rank would make wide sparse rows dense. Use view=standard.")
            return embedding
        is_flag = ((rows == 0) | (rows == 1)).all(axis=0)
        is_scaled = ~is_flag & (np.ptp(rows, axis=0) > 0) & (space.view != "plain")
        if space.view == "frequency":
            embedding = self._frequencies(space, rows, embedding)
            rows = embedding(rows)
            is_scaled = np.ptp(rows, axis=0) > 0
        elif space.view == "rank" and is_scaled.any():
            places = np.flatnonzero(is_scaled)
            knots, heights = zip(*(_ranks(rows[:, place], share) for place in places), strict=True)
            embedding = replace(embedding, warped=places, knots=np.array(knots), heights=np.array(heights))
            rows = embedding(rows)
        centre = share @ rows
        deviation = np.sqrt(share @ np.square(rows[:, is_scaled] - centre[is_scaled]))
        scale = np.ones(width)
        scale[is_scaled] = 1 / np.where(deviation > 0, deviation, 1)
        return replace(embedding, centre=centre, projection=scale)

    def _frequencies(self, space: Space, codes: np.ndarray, unscaled: Embedding) -> Embedding:
        """Each code becomes the log of its level's rows. A level with none counts as one.

        The count is the whole table's, and unweighted: in a sample that was drawn or weighted by class, it would tell a
        rare level's label.
        """
        counts = []
        for block, own in zip(self._features.coded_blocks(space.columns), codes.T, strict=True):
            if block.type != "category":
                raise InputError(f"view=frequency counts the levels of a category, and {quoted(block.name)} is none.")
            counts.append(block.counts or np.bincount(own[own >= 0].astype(int)))
        knots = np.arange(-1.0, max(map(len, counts)) + 1)
        heights = np.zeros((len(counts), len(knots)))
        for height, count in zip(heights, counts, strict=True):
            height[1 : 1 + len(count)] = np.log(np.maximum(count, 1))
        return replace(unscaled, warped=np.arange(len(counts)), knots=np.tile(knots, (len(counts), 1)), heights=heights)

    def _metric(self, space: Space) -> Embedding:
        if self._targets is None:
            raise InputError(f"metric={space.metric} is learned from labels: pass y to fit.")
        all_rows = space.select(self._features)
        if is_sparse(all_rows) or (space.metric == "linear" and all_rows.shape[1] > MAPPED_COLUMNS):
            raise InputError(
                f"metric={space.metric} needs dense rows, and metric=linear at most {MAPPED_COLUMNS:,} columns."
            )
        view = self.learn(space._replace(metric=None))
        # Rows of a rare class say the most about a metric, so they are drawn more readily.
        sample = drawn(1 / _class_sizes(self._targets), _METRIC_ROWS, np.random.default_rng(0))
        rows = view(all_rows[sample])
        sampling_weight = _class_sizes(self._targets[sample]) ** -0.5
        targets = self._targets[sample] - self._targets[sample].mean(axis=0)
        if targets.shape[1] == 2:  # one class's flag says it all
            targets = targets[:, 1:]
        if not targets.any() or not np.ptp(rows, axis=0).any():
            return view
        targets /= np.sqrt(np.square(targets).mean())
        if space.metric == "linear":
            return replace(view, projection=view.projection[:, None] * linear_map(rows, targets, sampling_weight))
        if space.metric == "warps" and view.warped.size:
            return warped(view, rows, targets, sampling_weight)
        return replace(view, projection=view.projection * column_weights(rows, targets, sampling_weight))


def without_unit(space: Space) -> Space:
    """What the spaces share that have one view and metric to learn."""
    return Space(
        space.view, space.metric, columns=space.columns, as_codes=space.as_codes, feature_map=space.feature_map
    )


def _class_sizes(targets: np.ndarray) -> np.ndarray:
    """For each row, how many rows its class has; or 1 for a numeric target."""
    if targets.shape[1] == 1:
        return np.ones(len(targets))
    return np.asarray(targets @ targets.sum(axis=0))


def _sample(count: int, most: int) -> slice | np.ndarray:
    if count <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _ranks(column: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots at evenly spaced quantiles, and the mid-rank of each. The last is repeated to fill the table."""
    values, index = np.unique(column, return_inverse=True)
    middle_half = values[-1 - len(values) // 4] - values[len(values) // 4]
    is_new = np.diff(values, prepend=-np.inf) > _ROUNDING * middle_half
    values = values[is_new]
    index = (np.cumsum(is_new) - 1)[index]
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
    if is_sparse(rows) and unit == "manhattan":
        spread = 2 * abs(rows).sum() / rows.shape[0]
    elif is_sparse(rows):
        variance = share @ np.ravel(rows.multiply(rows).sum(axis=1)) - np.square(rows.T @ share).sum()
        spread = np.sqrt(2 * max(variance, 0))
    elif unit == "manhattan":
        below = np.arange(1, len(rows)) / len(rows)
        spread = 2 * (below * (1 - below) @ np.diff(np.sort(rows, axis=0), axis=0)).sum()
    else:
        spread = np.sqrt(2 * (share @ np.square(rows - share @ rows)).sum())
    return float(spread) if spread > 0 else 1.0
