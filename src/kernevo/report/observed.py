"""What the rows themselves show along a column, to set beside what the model does with it."""

from dataclasses import dataclass

import numpy as np

from kernevo.report.effects import Effect, numbers_at
from kernevo.tables.columns.schema import Table

_FEWEST_ROWS = 10  # the mean of fewer is mostly noise, and says too much of each


@dataclass(frozen=True, eq=False)
class Observed:
    """An effect, and the target's mean among the rows at or near each of its points.

    `means` has shape (n_points,), with NaN where there are too few rows.
    """

    effect: Effect
    means: np.ndarray

    @classmethod
    def of(cls, effect: Effect, table: Table, place: int, targets: np.ndarray, weight: np.ndarray) -> "Observed":
        """`place` is that of the effect's column in the schema."""
        groups = _groups(effect, table, place)
        means = np.full(len(effect.points), np.nan)
        for group in range(len(means)):
            rows = np.flatnonzero((groups == group) & (weight > 0))
            if len(rows) >= _FEWEST_ROWS:
                means[group] = np.average(targets[rows], weights=weight[rows])
        return cls(effect, means)

    @classmethod
    def blank(cls, effect: Effect) -> "Observed":
        return cls(effect, np.full(len(effect.points), np.nan))


def _groups(effect: Effect, table: Table, place: int) -> np.ndarray:
    """The index of each row's level or nearest point. A row that has none gets a number that is no index."""
    if effect.type == "category":
        text = table.text(effect.name)
        indices = {level: index for index, level in enumerate(effect.points)}
        return np.array([indices.get(level, -1) for level in text.values])[text.codes]
    points = np.array(effect.points, float)
    half_steps = np.diff(points) / 2
    edges = np.r_[points[0] - half_steps[0], points[:-1] + half_steps, points[-1] + half_steps[-1]]
    return np.searchsorted(edges, numbers_at(table, place)) - 1  # NaN sorts last
