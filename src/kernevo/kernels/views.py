"""The built-in views of numbers, which rescale each column and see no labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, Self, TypeAlias

import numpy as np

from kernevo.data.features import Rows, is_sparse
from kernevo.errors import InputError, quoted
from kernevo.kernels.inputs import Codes, Columns, Input, Learner, Map, View, Wrapper
from kernevo.runtime.machine import compiler_is_loaded

#: What is scaled to 1: the mean squared distance, the mean L1 distance, or the typical column's weight.
Unit: TypeAlias = Literal["euclidean", "manhattan", "column"]

KNOTS = 64  # the knots of the piecewise-linear map from a column to its ranks
_ROUNDING = 1e-10  # a step below this share of the middle half of a column is rounding, and no change of rank
_LEAST_VARIANCE = 0.01  # added along each direction of the ranks, so that the difference of two near copies stays small
_NORMALISING_ROWS = 4096  # enough to measure the mean distance to about 1%
_ROWS_TO_CALL_NUMBA = 1200  # from so many rows the compiled interpolation pays, if numba is already loaded
_COLUMNS_TO_WARP_AT_ONCE = 4


@dataclass(frozen=True, eq=False)
class ColumnMap(Map):
    """rows ↦ (warp(rows) − centre) · projection, where `warp` is piecewise linear in each of the `warped` columns.

    `knots` and `heights` have shape (n_warped, n_knots). A one-dimensional projection scales each column. Sparse rows
    are only scaled. A NaN first becomes its column's `fill`, if there are any. If it `fills_gaps`, a NaN lands on the
    centre.
    """

    centre: np.ndarray
    projection: np.ndarray
    warped: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    knots: np.ndarray = field(default_factory=lambda: np.empty((0, KNOTS)))
    heights: np.ndarray = field(default_factory=lambda: np.empty((0, KNOTS)))
    fills_gaps: bool = False
    fill: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __call__(self, rows: Rows) -> Rows:
        if rows.shape[1] != len(self.centre):
            raise InputError(f"The kernel was fitted on {len(self.centre)} columns, and is given {rows.shape[1]}.")
        if is_sparse(rows):
            if self.projection.ndim == 1 and not self.warped.size and not self.centre.any():
                scaled = rows.tocsr(copy=True)
                scaled.data *= self.projection[scaled.indices]
                return scaled
            rows = rows.toarray()
        viewed = np.array(rows, dtype=float, order="C")
        if self.fill.size:
            np.copyto(viewed, self.fill, where=np.isnan(viewed))
        self._warp(viewed)
        viewed -= self.centre
        if self.fills_gaps:
            viewed[np.isnan(viewed)] = 0
        if self.projection.ndim == 1:
            return np.multiply(viewed, self.projection, out=viewed)
        return viewed @ self.projection

    def _warp(self, rows: np.ndarray) -> None:
        if len(rows) == 1 and self.warped.size > _COLUMNS_TO_WARP_AT_ONCE:  # each ramp adds the share that lies below
            starts, lengths, rises = self._ramps
            shares = (rows[0, self.warped, None] - starts) / lengths
            rows[0, self.warped] = self.heights[:, 0] + np.vecdot(np.minimum(np.maximum(shares, 0), 1), rises)
            return
        interpolated: Callable[..., np.ndarray] = np.interp
        if len(rows) >= _ROWS_TO_CALL_NUMBA and self.warped.size and compiler_is_loaded.is_set():
            from kernevo.kernels.interpolation import interpolated
        for column, knots, heights in zip(self.warped, self.knots, self.heights, strict=True):
            rows[:, column] = interpolated(rows[:, column], knots, heights)

    @cached_property
    def _ramps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lengths = np.diff(self.knots)
        return self.knots[:, :-1], np.where(lengths > 0, lengths, 1), np.diff(self.heights)

    def is_sound(self, width: int | None) -> bool:
        (count,) = self.centre.shape
        n_warped, n_knots = self.knots.shape
        projects = self.projection.ndim <= 2 and len(self.projection) == count and 0 < self.projection.size <= count**2
        warps = self.warped.shape == (n_warped,) and self.heights.shape == self.knots.shape and n_knots > 0
        are_places = self.warped.dtype.kind == "i" and ((self.warped >= 0) & (self.warped < count)).all()
        fills = self.fill.shape in ((0,), (count,))
        return bool(width in (None, count) and fills and projects and warps and are_places)


class Standard(View):
    """Numbers at unit variance. Columns of 0 and 1 keep their scale, so that rare levels stay small."""

    name = "standard"
    map_type = ColumnMap

    def fit(self, learner: Learner) -> ColumnMap:
        rows = self.select(learner.features)
        weight = learner.weight
        unmoved = ColumnMap(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
        if is_sparse(rows):
            return unmoved
        units = unmoved.projection
        if self.origin.map_type:  # it fills and scales numbers that the encoder has not
            encoding = column_map(learner, self.origin)
            units = encoding.projection
            unmoved = replace(unmoved, fill=encoding.fill)
            rows = unmoved(rows)
        elif not isinstance(self.origin, Columns | Codes):  # the encoder has filled the gaps of those alone
            unmoved = replace(unmoved, fills_gaps=True)
            is_known = ~np.isnan(rows).any(axis=1)
            rows = rows[is_known]
            weight = weight[is_known]
            if not weight.any():
                return unmoved
        share = weight / weight.sum()
        warp, is_scaled = self._warp(unmoved, rows, share, learner)
        rows = warp(rows) if warp.warped.size else rows
        centre = share @ rows
        deviation = np.zeros(len(centre))
        deviation[is_scaled] = np.sqrt(share @ np.square(rows[:, is_scaled] - centre[is_scaled]))
        return replace(warp, centre=centre, projection=1 / np.where(deviation > 0, deviation, 1 / units))

    def _warp(
        self, unmoved: ColumnMap, rows: np.ndarray, share: np.ndarray, learner: Learner
    ) -> tuple[ColumnMap, np.ndarray]:
        """The map with its warps, and flags for the columns that are then scaled."""
        return unmoved, _are_measures(rows)


class Plain(Standard):
    """Centred numbers, which keep their relative scales."""

    name = "plain"

    def _warp(
        self, unmoved: ColumnMap, rows: np.ndarray, share: np.ndarray, learner: Learner
    ) -> tuple[ColumnMap, np.ndarray]:
        return unmoved, np.zeros(rows.shape[1], bool)


class Rank(Standard):
    """Each number's rank, at unit variance."""

    name = "rank"

    def fit(self, learner: Learner) -> ColumnMap:
        if is_sparse(self.select(learner.features[:0])):
            raise InputError("view=rank would make wide sparse rows dense. Use view=standard.")
        return super().fit(learner)

    def _warp(
        self, unmoved: ColumnMap, rows: np.ndarray, share: np.ndarray, learner: Learner
    ) -> tuple[ColumnMap, np.ndarray]:
        is_ranked = _are_measures(rows)
        if not is_ranked.any():
            return unmoved, is_ranked
        # Many inputs have a column in common, and it is ranked once for them all.
        ranks = [learner.once(hash(column.tobytes()), partial(_ranks, column, share)) for column in rows.T[is_ranked]]
        knots, heights = np.array(ranks).transpose(1, 0, 2).copy()
        return replace(unmoved, warped=np.flatnonzero(is_ranked), knots=knots, heights=heights), is_ranked


class Decorrelated(Rank):
    """The ranks, mixed as little as it takes to leave them uncorrelated (ZCA whitening).

    The difference between two correlated columns then counts as much as any other direction.
    """

    name = "decorrelated"

    def fit(self, learner: Learner) -> ColumnMap:
        ranked = super().fit(learner)
        rows = normalising_rows(len(learner.features))
        ranks = ranked(self.select(learner.features[rows]))[:, ranked.warped]
        share = learner.weight[rows] / learner.weight[rows].sum()
        variances, axes = np.linalg.eigh((share * ranks.T) @ ranks)
        mixing = np.eye(len(ranked.centre))
        mixing[np.ix_(ranked.warped, ranked.warped)] = (axes / np.sqrt(variances + _LEAST_VARIANCE)) @ axes.T
        return replace(ranked, projection=ranked.projection[:, None] * mixing)


class Frequency(Standard):
    """The log of how many rows have each level. A level with none counts as one.

    The count is the whole table's, and unweighted: in a sample that was drawn or weighted by class, it would tell a
    rare level's label.
    """

    name = "frequency"

    @classmethod
    def on(cls, source: Input) -> Self:
        return cls(Codes(source.columns))

    def _warp(
        self, unmoved: ColumnMap, rows: np.ndarray, share: np.ndarray, learner: Learner
    ) -> tuple[ColumnMap, np.ndarray]:
        counts = []
        for block, codes in zip(learner.features.coded_blocks(self.columns), rows.T, strict=True):
            if block.type != "category":
                raise InputError(f"view=frequency counts the levels of a category, and {quoted(block.name)} is none.")
            counts.append(block.counts or np.bincount(codes[codes >= 0].astype(int)))
        knots = np.arange(-1.0, max(map(len, counts)) + 1)
        heights = np.zeros((len(counts), len(knots)))
        for height, count in zip(heights, counts, strict=True):
            height[1 : 1 + len(count)] = np.log(np.maximum(count, 1))
        warp = replace(unmoved, warped=np.arange(len(counts)), knots=np.tile(knots, (len(counts), 1)), heights=heights)
        return warp, np.ptp(warp(rows), axis=0) > 0


@dataclass(frozen=True)
class Scaled(Wrapper):
    """A view or a metric whose `unit` is scaled to 1, so that a gamma near 1 suits it. `scales` then multiply it."""

    unit: Unit = "euclidean"
    scales: tuple[float, ...] = ()

    @property
    def has_scales(self) -> bool:
        return bool(self.scales)

    @property
    def without_labels(self) -> Input:
        return replace(self, source=self.source.without_labels)

    def fit(self, learner: Learner) -> ColumnMap:
        unscaled = column_map(learner, self.source)
        projection = unscaled.projection / learner.once((self.source, self.unit), partial(self._mean_distance, learner))
        if self.scales:
            widths = self.origin.widths(learner.features)
            projection = projection * (np.repeat(self.scales, widths) if any(widths) else 1.0)
        return replace(unscaled, projection=projection)

    def _mean_distance(self, learner: Learner) -> float:
        rows = normalising_rows(len(learner.features))
        features = learner.features[rows]
        weight = learner.weight[rows]
        distance = mean_distance(learner.coordinates(self.source, features), weight, self.unit)
        if self.unit == "column":
            distance /= mean_distance(learner.coordinates(self.source.without_labels, features), weight, self.unit)
        return distance


def column_map(learner: Learner, space: Input) -> ColumnMap:
    learned = learner.map_of(space)
    if not isinstance(learned, ColumnMap):
        raise InputError(
            f"{type(space).__name__}.fit must give a ColumnMap. For another kind of map, subclass View, and set "
            "`sees_labels = True` if it reads the targets."
        )
    return learned


def normalising_rows(count: int) -> slice | np.ndarray:
    """The rows on which a mean distance is measured."""
    if count <= _NORMALISING_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(0).permutation(count)[:_NORMALISING_ROWS])


def mean_distance(rows: Rows, weight: np.ndarray, unit: Unit) -> float:
    """The mean L1 distance between two rows, or the root of their mean squared distance. It is 1 in place of 0."""
    total = float(column_distances(rows, weight, unit).sum())
    if not total > 0:
        return 1.0
    return total if unit == "manhattan" else total**0.5


def column_distances(rows: Rows, weight: np.ndarray, unit: Unit) -> np.ndarray:
    """What each column adds to the mean L1 distance between two rows, or else to their mean squared distance."""
    share = weight / weight.sum()
    if is_sparse(rows) and unit == "manhattan":
        return np.ravel(2 * abs(rows).sum(axis=0) / rows.shape[0])
    if is_sparse(rows):
        return np.asarray(2 * (rows.multiply(rows).T @ share - np.square(rows.T @ share)))
    if unit == "manhattan":
        below = np.arange(1, len(rows)) / len(rows)
        return np.asarray(2 * (below * (1 - below) @ np.diff(np.sort(rows, axis=0), axis=0)))
    changes = rows - rows[:1]  # so that a constant column adds exactly nothing
    return np.asarray(2 * (share @ np.square(changes - share @ changes)))


def _are_measures(rows: np.ndarray) -> np.ndarray:
    """Flags the columns that vary, and are not all 0 or 1."""
    is_flag = ((rows == 0) | (rows == 1)).all(axis=0)
    return np.asarray(~is_flag & (np.ptp(rows, axis=0) > 0))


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
    if len(values) > KNOTS:
        kept = np.unique(np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], KNOTS)).clip(max=len(values) - 1))
    kept = kept[np.arange(KNOTS).clip(max=len(kept) - 1)]
    return values[kept], ranks[kept]
