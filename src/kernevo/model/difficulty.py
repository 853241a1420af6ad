"""How large an error to expect in each row, up to a constant. It makes an interval narrow or wide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.distributions import measures
from kernevo.tables.encoding.encoder import is_wide
from kernevo.tables.encoding.levels import Levels, level_codes

_KNOT_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
_MOST_LEVELS = 12
_FEWEST_ROWS_OF_LEVEL = 10
_MOST_CANDIDATES = 12  # numeric columns are tried, and as many categories
_MOST_COLUMNS = 5
_RIDGE = 5.0  # in rows
_STEPS = 12
_LARGEST_EXCESS = 3.0  # an error counts as at most four times the usual one, so that a wild target bends no curve
_CHARGE_A_PARAMETER = 2.0  # Akaike's penalty, in units of deviance
_LEAST_ERROR = 1e-12
_GROWTH_RATES = (1.0, 3.0, 10.0, 30.0)
_GROWTH_POWERS = (0.5, 1.0)  # as a random walk's error grows, and as a misjudged trend's does


@dataclass(frozen=True)
class Cases:
    """Rows, their predictions, and how far in time each lies past the rows that the model learned from."""

    table: Table
    predictions: np.ndarray
    horizons: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Cases":
        return Cases(self.table[rows], self.predictions[rows], self.horizons[rows])


@dataclass(frozen=True)
class Curve:
    """A piecewise linear effect, which is level beyond its knots.

    It is a function of the column at `place` in a table's `measures`, or of the prediction if `place` is None.

    `heights` has one for each knot, and a last one for a missing value.
    """

    place: int | None
    knots: Sequence[float]
    heights: Sequence[float] = ()

    @property
    def width(self) -> int:
        return len(self.knots) + 1

    def is_absent_from(self, table: Table) -> bool:
        if self.place is None or not table.absent:
            return False
        return (table.schema.numeric + table.schema.strings)[self.place] in table.absent

    def basis(self, cases: Cases, measured: np.ndarray) -> np.ndarray:
        values = cases.predictions if self.place is None else measured[:, self.place]
        is_missing = np.isnan(values)
        hats = np.column_stack([np.interp(values, self.knots, peak) for peak in np.eye(len(self.knots))])
        hats[is_missing] = 0
        return np.column_stack([hats, is_missing])


@dataclass(frozen=True)
class LevelSteps:
    """A height for each of a category's commoner levels."""

    column: str
    levels: Sequence[str]
    heights: Sequence[float] = ()

    @property
    def width(self) -> int:
        return len(self.levels)

    def is_absent_from(self, table: Table) -> bool:
        return self.column in table.absent

    def basis(self, cases: Cases, measured: np.ndarray) -> np.ndarray:
        codes, _ = level_codes(cases.table, Levels(self.column, tuple(self.levels), ()))
        return np.asarray(codes[:, None] == np.arange(len(self.levels)), float)


Effect: TypeAlias = Curve | LevelSteps


@dataclass(frozen=True)
class Growth:
    """A forecast's error grows as (1 + rate · horizon / longest) ^ power. `longest` is the furthest checked."""

    longest: float = 0.0
    rate: float = 0.0
    power: float = 1.0

    def __call__(self, horizons: np.ndarray) -> np.ndarray:
        return (1 + self.rate * horizons / (self.longest or 1)) ** self.power

    @classmethod
    def fit(cls, horizons: np.ndarray, errors: np.ndarray, weight: np.ndarray) -> "Growth":
        """The growth that makes the errors likeliest, if they follow a Laplace distribution."""
        longest = float(horizons.max())

        def deviance(growth: Growth) -> float:
            factors = growth(horizons)
            return float(
                np.log(np.average(errors / factors, weights=weight)) + np.average(np.log(factors), weights=weight)
            )

        growing = [cls(longest, rate, power) for rate in _GROWTH_RATES for power in _GROWTH_POWERS]
        return min([cls(longest), *growing], key=deviance)


@dataclass(frozen=True)
class Difficulty:
    """The expected size of an error: `typical` · exp(Σ effects) · growth."""

    typical: float = 1.0
    effects: tuple[Effect, ...] = ()
    growth: Growth = Growth()

    def __call__(self, cases: Cases) -> np.ndarray:
        logs = np.zeros(len(cases.predictions))
        reads_columns = any(isinstance(effect, Curve) and effect.place is not None for effect in self.effects)
        measured = measures(cases.table) if reads_columns else np.empty(0)
        for effect in self.effects:
            if effect.is_absent_from(cases.table):
                logs += np.max(effect.heights, initial=0)  # rows without the column may be of its hardest kind
            else:
                logs += effect.basis(cases, measured) @ effect.heights
        return self.typical * np.exp(logs) * self.growth(cases.horizons)

    @classmethod
    def by_horizon(cls, horizons: np.ndarray, errors: np.ndarray, weight: np.ndarray) -> "Difficulty":
        """Fits a difficulty that depends only on the horizon to the absolute `errors`."""
        errors = np.maximum(errors, _LEAST_ERROR)
        growth = Growth.fit(horizons, errors, weight)
        return cls(float(np.average(errors / growth(horizons), weights=weight)), (), growth)

    @classmethod
    def fit(cls, cases: Cases, errors: np.ndarray, weight: np.ndarray, time_place: int | None) -> "Difficulty":
        """A gamma regression of the absolute `errors` on the prediction, and on the columns that explain them best.

        The time column is left out, since new rows lie beyond it.
        """
        weight = weight * weight.sum() / (weight @ weight)  # they sum to the effective number of rows
        plain = cls.by_horizon(cases.horizons, errors, weight)
        typical, growth = plain.typical, plain.growth
        errors = np.maximum(errors, _LEAST_ERROR) / growth(cases.horizons)
        measured = np.empty((len(errors), 0)) if is_wide(cases.table) else measures(cases.table)
        chosen: list[Effect] = [Curve(None, _knots(cases.predictions))]
        design = np.column_stack([np.ones(len(errors)), chosen[0].basis(cases, measured)])
        heights, excess = _gamma_regression(design, errors / typical, weight)
        candidates = _candidates(cases.table, measured, excess, time_place)
        bases = {effect: effect.basis(cases, measured) for effect in candidates}
        n_columns = measured.shape[1] + len(cases.table.schema.categories)
        while len(chosen) <= _MOST_COLUMNS and (best := _most_telling(bases, excess, weight, n_columns)):
            chosen.append(best)
            design = np.column_stack([design, bases.pop(best)])
            heights, excess = _gamma_regression(design, errors / typical, weight)
        parts = np.split(heights[1:], np.cumsum([effect.width for effect in chosen[:-1]], dtype=int))
        effects = tuple(replace(effect, heights=part.tolist()) for effect, part in zip(chosen, parts, strict=True))
        return cls(typical * math.exp(heights[0]), effects, growth)


def _knots(values: np.ndarray) -> tuple[float, ...]:
    return tuple(np.unique(np.nanquantile(values, _KNOT_QUANTILES)).tolist())


def _candidates(table: Table, measured: np.ndarray, excess: np.ndarray, time_place: int | None) -> list[Effect]:
    """The numbers and the categories along which the errors' `excess` seems to change most."""
    excess = excess - excess.mean()
    is_missing = np.isnan(measured)
    ranks = np.argsort(np.argsort(measured, axis=0, kind="stable"), axis=0) / len(excess) - 0.5
    merits = np.zeros(measured.shape[1])
    for shape in (ranks, np.abs(ranks), is_missing):
        merits += np.square(excess @ shape) / np.maximum(len(excess) * shape.var(axis=0), 1)
    usable = [place for place in np.argsort(-merits).tolist() if place != time_place and not is_missing[:, place].all()]
    curves = [Curve(place, _knots(measured[:, place])) for place in usable[:_MOST_CANDIDATES]]

    steps = {}
    for name in table.schema.categories:
        text = table.text(name)
        counts = text.counts()
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        commonest = commonest[counts[commonest] >= _FEWEST_ROWS_OF_LEVEL]
        if commonest.size:
            gains = np.square(np.bincount(text.codes, excess)[commonest]) / counts[commonest] - excess.var()
            steps[LevelSteps(name, tuple(text.values[code] for code in commonest))] = gains.sum()
    return [*curves, *sorted(steps, key=lambda effect: -steps[effect])[:_MOST_CANDIDATES]]


def _gamma_regression(design: np.ndarray, errors: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fisher scoring with a log link. The first column is the intercept, and has no ridge.

    Returns the coefficients, and each error's excess over its expected size, as a share of that.
    """
    ridge = np.r_[0, np.full(design.shape[1] - 1, _RIDGE)]
    weighted = design.T * weight
    inverse = np.linalg.inv(weighted @ design + np.diag(ridge))
    coefficients = np.zeros(design.shape[1])
    for _ in range(_STEPS):
        excess = np.minimum(errors * np.exp(-design @ coefficients) - 1, _LARGEST_EXCESS)
        coefficients += inverse @ (weighted @ excess - ridge * coefficients)
    return coefficients, excess


def _most_telling(
    bases: dict[Effect, np.ndarray], excess: np.ndarray, weight: np.ndarray, n_columns: int
) -> Effect | None:
    """The effect with the best score test, if it beats what the best of `n_columns` would reach by chance."""
    dispersion = max(float(np.average(np.square(excess), weights=weight)), _LEAST_ERROR)
    best = None
    most = 2 * math.log(max(n_columns, 1))
    for effect, uncentred in bases.items():
        basis = uncentred - np.average(uncentred, axis=0, weights=weight)
        weighted = basis.T * weight
        gradient = weighted @ excess
        statistic = gradient @ np.linalg.solve(weighted @ basis + _RIDGE * np.eye(len(gradient)), gradient) / dispersion
        merit = statistic - _CHARGE_A_PARAMETER * np.count_nonzero(basis.any(axis=0))
        if merit > most:
            best = effect
            most = merit
    return best
