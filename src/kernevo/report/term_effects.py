"""What one term adds to the decision values, along one of its columns or over two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from kernevo.analysis.terms.parts import Part, Parts
from kernevo.analysis.terms.scales import Scale
from kernevo.report.cells import numbers_at, with_values
from kernevo.report.responses import Response, response_to
from kernevo.report.sweeps import Sweep
from kernevo.tables.columns.schema import Table

#: Where a term has other columns too, each point costs a prediction for each of so many rows.
_BACKGROUND_ROWS = 30
_POINTS_OVER_A_BACKGROUND = 30
_DERIVED_QUANTILES = np.linspace(0.01, 0.99, 60)
_MAP_CELLS = 90  # along each axis

# A map is blank where few rows are near. Distances are in widths of the map.
_MOST_MAPPED_ROWS = 20_000
_NEIGHBOURS = 3  # fewer could give a single row's place away
_LEAST_REACH = 0.025
_REACH_PERCENTILE = 95  # of the rows' own distances to that neighbour
_REACH_MARGIN = 1.3
_MOST_STEPPED_VALUES = 30  # a column with this few values, such as a count, is not blank between them


@dataclass(frozen=True, eq=False)
class TermEffects:
    """One of a formula's `parts`, and the rows that say where to draw it. Its values are shown about their mean."""

    parts: Parts
    part: Part
    table: Table

    def along(self, sweeps: Sequence[Sweep]) -> Response:
        """The response at each combination of the sweeps' points, with an axis for each sweep and one for the classes.

        Any other columns of the term are averaged over.
        """
        grids = np.meshgrid(*[sweep.points for sweep in sweeps], indexing="ij")
        changes = self._changes(sweeps, [grid.ravel() for grid in grids])
        return self._response(changes.reshape(*grids[0].shape, -1))

    def along_derived(self) -> tuple[Sweep, Response] | None:
        """The course of a term on one derived column, at values that rows have. None if they have only one value."""
        term = self.part.term
        scale = Scale.of(term, term.inputs[0], self.parts.rows)
        if len(np.unique(scale.known)) < 2:
            return None
        distinct, rows = np.unique(scale.values, return_index=True)
        points = np.unique(np.quantile(scale.known, _DERIVED_QUANTILES, method="nearest"))
        changes = self.part.values - np.average(self.part.values, axis=0, weights=self.parts.weight)
        sweep = Sweep(str(scale.name), term.places[term.columns[0]], "number", points)
        return sweep, self._response(changes[rows[np.searchsorted(distinct, points)]])

    def over(self, across: Sweep, up: Sweep) -> Response:
        """As `along` two sweeps of `map_sweep`, with NaN far from the rows."""
        x, y = np.meshgrid(across.points, up.points, indexing="ij")
        is_near = self._is_near(across, up, np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        changes = np.full((*x.shape, self.part.values.shape[1]), np.nan)
        if is_near.any():
            changes[is_near] = self._changes([across, up], [x[is_near], y[is_near]])
        return self._response(changes)

    def _response(self, changes: np.ndarray) -> Response:
        return response_to(self.parts, [self.part], changes)

    def _changes(self, sweeps: Sequence[Sweep], values: Sequence[np.ndarray]) -> np.ndarray:
        n_points = len(values[0])
        background = self._rows(_BACKGROUND_ROWS if len(self.part.term.inputs) > len(sweeps) else 1)
        table = self.table[np.tile(background, n_points)]
        for sweep, column in zip(sweeps, values, strict=True):
            table = with_values(table, sweep.place, np.repeat(column, len(background)))
        changes = self._values(table).reshape(n_points, len(background), -1).mean(axis=1)
        if len(background) > 1:  # these few rows have another mean than the whole table
            return changes - self._values(self.table[background]).mean(axis=0)
        return changes - np.average(self.part.values, axis=0, weights=self.parts.weight)

    def _values(self, table: Table) -> np.ndarray:
        values = self.part(self.parts.model.encoder(table))
        return np.where(np.isfinite(values), values, np.nan)

    def _rows(self, count: int) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.table))[:count]

    def _is_near(self, across: Sweep, up: Sweep, points: np.ndarray) -> np.ndarray:
        table = self.table[self._rows(_MOST_MAPPED_ROWS)]
        rows = np.column_stack([_positions(table, across), _positions(table, up)])
        widths = np.array([np.ptp(across.points), np.ptp(up.points)])
        rows = np.unique(rows[~np.isnan(rows).any(axis=1)], axis=0) / widths
        if len(rows) <= _NEIGHBOURS:
            return np.zeros(len(points), bool)
        points = np.column_stack([_stepped(*side) for side in zip((points / widths).T, rows.T, strict=True)])
        tree = KDTree(rows)
        own_distances, _ = tree.query(rows, [_NEIGHBOURS + 1])  # the nearest is the row itself
        reach = max(_LEAST_REACH, _REACH_MARGIN * np.percentile(own_distances, _REACH_PERCENTILE))
        distances, _ = tree.query(points, [_NEIGHBOURS])
        return np.asarray(distances[:, 0] <= reach)


def _stepped(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each point moved to the nearest of the values, if those are few."""
    distinct = np.unique(values)
    if len(distinct) > _MOST_STEPPED_VALUES:
        return points
    return distinct[np.abs(points[:, None] - distinct).argmin(axis=1)]


def _positions(table: Table, sweep: Sweep) -> np.ndarray:
    """Where the rows lie along a sweep. All cycles fall on the one that is drawn."""
    values = numbers_at(table, sweep.place)
    if sweep.period is None:
        return values
    return sweep.points[0] + (values - sweep.points[0]) % sweep.period


def map_sweep(sweep: Sweep) -> Sweep:
    """A copy of the sweep with a point for each cell along one side of a map."""
    return replace(sweep, points=np.linspace(sweep.points[0], sweep.points[-1], _MAP_CELLS))


def thinned_sweep(sweep: Sweep) -> Sweep:
    """A copy of the sweep with few enough points that each can be averaged over background rows."""
    kept = np.unique(np.linspace(0, len(sweep.points) - 1, _POINTS_OVER_A_BACKGROUND).round().astype(int))
    return replace(sweep, points=sweep.points[kept])
