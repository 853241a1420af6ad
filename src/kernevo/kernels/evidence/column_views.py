"""A table's columns in each view, in float32, and the base kernels on them that have a compiled evidence.

Such a base kernel multiplies each column by a **rate**, the inverse of a length scale. A formula states the rates
through its gamma, its `scales` and its input's mean distance. The evidence has a gradient by the log of each.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Block, Features
from kernevo.data.series import SeriesRows
from kernevo.data.times import usual_step
from kernevo.kernels.algebra import Kernel
from kernevo.kernels.atoms import RBF, Atom, Laplace, Linear, Match, Matern, Periodic
from kernevo.kernels.derived import Derived
from kernevo.kernels.derived_input import DerivedColumns
from kernevo.kernels.evidence.factors import PINNED
from kernevo.kernels.evidence.fixed_factor import FixedFactor
from kernevo.kernels.expression import on_circles
from kernevo.kernels.inputs import GIVEN, Codes, Learner
from kernevo.kernels.series_atoms import Fixed, Walk
from kernevo.kernels.views import Frequency, Rank, Standard, Unit, column_distances, normalising_rows
from kernevo.native import process
from kernevo.native.grams import EXPONENTIAL, IDENTITY, LAPLACE, MATERN
from kernevo.native.tiles import DOT, MANHATTAN, MISMATCH, SQUARED

#: The views in which a number may be compared.
NUMBER_VIEWS = ("standard", "rank")

# The standard deviations of the prior on a factor's log rates.
_SPREAD_AMONG_RATES = 1.0
_SPREAD_OF_MEAN_RATE = 2.0


class Profile(NamedTuple):
    """A base kernel as a compiled function of one sum over columns.

    Attributes
    ----------
    summand, function : int
        Those of `native.tiles` and `native.grams`.
    gain : float
        A column's log rate changes the kernel by gain · slope · δ, where δ is that column's summand.
    power : int
        The base kernel's `gamma` is the rate to this power. With 0 it has none.
    log_reach : float
        The log rate, for one column of unit variance, at which it bends a few times over the column's range.
    """

    summand: int
    function: int
    gain: float
    power: int
    log_reach: float

    def usual_log_rate(self, n_columns: int) -> float:
        """The log rate at which the sum over so many columns has its usual size."""
        return self.log_reach - math.log(n_columns) / (1 if self.summand in (MANHATTAN, MISMATCH) else 2)


#: The key is a base kernel's class, and its `p` if it has one.
_PROFILES = {
    (RBF, None): Profile(SQUARED, EXPONENTIAL, gain=-2, power=2, log_reach=-0.6),
    (Matern, None): Profile(SQUARED, MATERN, gain=-1, power=1, log_reach=0.0),
    (Laplace, 2): Profile(SQUARED, LAPLACE, gain=-1, power=1, log_reach=-1.2),
    (Laplace, 1): Profile(MANHATTAN, EXPONENTIAL, gain=-1, power=1, log_reach=-1.0),
    (Linear, None): Profile(DOT, IDENTITY, gain=2, power=0, log_reach=0.0),
    (Match, None): Profile(MISMATCH, EXPONENTIAL, gain=-1, power=1, log_reach=-1.0),
    (Periodic, None): Profile(SQUARED, EXPONENTIAL, gain=-2, power=2, log_reach=0.3),
}


def profile_of(atom: Atom) -> Profile:
    return _PROFILES[type(atom), getattr(atom, "p", None)]


class Layout(NamedTuple):
    """Where a base kernel's coordinates lie.

    `places` are their places in its view, `owners` has the column of each coordinate, and `firsts` the first coordinate
    of each column. `log_distance` is the log of the mean distance between rows.
    """

    places: np.ndarray
    owners: np.ndarray
    firsts: np.ndarray
    log_distance: float = 0.0


_CIRCLE = Layout(np.arange(2), np.zeros(2, int), np.zeros(1, int))


@dataclass(frozen=True, eq=False)
class ColumnViews:
    """Some rows of the columns that vary, and of any derived ones. No label has a part in their values.

    Attributes
    ----------
    views : dict
        Each view in shape (n_places, n_rows). The view None has the codes of the levels.
    blocks : dict
        Each column's places in the views of numbers, and its place among the codes.
    distances : dict
        For a view and a unit, what each place adds to the mean distance.
    measures : frozenset
        The columns that have more than two values, in an order.
    clocks : dict
        The values, in their own units, of the columns that may have periods: dates, and the time column.
    time : str or None
    step, span : float
        The usual gap between two times in the whole table, and the gap from its first time to its last.
    series : SeriesRows or None
    """

    views: dict[str | None, np.ndarray]
    blocks: dict[str, Block]
    distances: dict[tuple[str | None, str], np.ndarray]
    measures: frozenset[str] = frozenset()
    clocks: dict[str, np.ndarray] = field(default_factory=dict)
    time: str | None = None
    step: float = 0.0
    span: float = 0.0
    series: SeriesRows | None = None
    _layouts: dict[Hashable, Layout] = field(default_factory=dict)  # shared by all sets of rows

    @classmethod
    def of(cls, learner: Learner, time_column: str | None, derived: Iterable[Derived] = ()) -> "ColumnViews":
        features = learner.features
        matrix = features.matrix
        blocks = named_blocks(features, time_column)
        views: dict[str | None, np.ndarray] = {view.name: learner.coordinates(view(GIVEN)) for view in (Standard, Rank)}
        if features.codes is not None:
            views[None] = features.codes
            views["frequency"] = np.zeros(features.codes.shape)
        for block in blocks:
            if block.pools_levels:
                views["frequency"][:, block.code_place] = learner.coordinates(Frequency(Codes((block.name,))))[:, 0]
        is_between = ((matrix > matrix.min(axis=0)) & (matrix < matrix.max(axis=0))).any(axis=0)
        valued = [block for block in blocks if block.value_place is not None]
        measures = {block.name for block in valued if is_between[block.value_place]}
        for name in dict.fromkeys(derived):
            first = views["standard"].shape[1]
            for view in (Standard, Rank):
                views[view.name] = np.hstack([views[view.name], learner.coordinates(view(DerivedColumns((name,))))])
            blocks.append(Block(name, "number", tuple(range(first, views["standard"].shape[1]))))
            measures.add(name)
        clocks = {
            block.name: block.centre + block.scale * matrix[:, block.value_place]
            for block in valued
            if block.type == "date" or block.name == time_column
        }
        times = np.unique(clocks.get(time_column or "", ()))
        return cls(
            views=_transposed(views),
            blocks={block.name: block for block in blocks},
            distances=_distances(views, learner.weight),
            measures=frozenset(measures),
            clocks=clocks,
            time=time_column if time_column in clocks else None,
            step=usual_step(times) if len(times) > 1 else 0.0,
            span=float(times[-1] - times[0]) if len(times) else 0.0,
        )

    @classmethod
    def of_matrix(cls, rows: np.ndarray, groups: Sequence[np.ndarray]) -> "ColumnViews":
        """Numbers that are taken as the standard view. Each group of places is a column, named by its number."""
        blocks = {str(number): Block(str(number), "number", tuple(places)) for number, places in enumerate(groups)}
        views: dict[str | None, np.ndarray] = {"standard": rows}
        return cls(_transposed(views), blocks, _distances(views, np.ones(len(rows))))

    def __len__(self) -> int:
        return int(self.views["standard"].shape[1])

    def __getitem__(self, rows: np.ndarray) -> "ColumnViews":
        views = {view: values.take(rows, axis=1) for view, values in self.views.items()}
        clocks = {name: times[rows] for name, times in self.clocks.items()}
        return replace(self, views=views, clocks=clocks, series=self.series and self.series[rows])

    def of_series(self, series: SeriesRows | None) -> "ColumnViews":
        """The same rows, as many series if there are any.

        The columns that name the series are then left to `same` alone.
        """
        if series is None:
            return self
        blocks = {name: block for name, block in self.blocks.items() if name not in series.key}
        return replace(self, blocks=blocks, series=series)

    def only_with(self, derived: Collection[str]) -> "ColumnViews":
        """The table without its other derived columns, which may have been bred on a fold's validation rows."""
        blocks = {
            name: block for name, block in self.blocks.items() if name in derived or not isinstance(name, Derived)
        }
        return replace(self, blocks=blocks)

    @property
    def key(self) -> tuple[str, ...]:
        """The columns that name each of many series. Any other table has none."""
        return self.series.key if self.series else ()

    def is_category(self, name: str) -> bool:
        return self.blocks[name].type == "category"

    def is_trend(self, factor: Kernel) -> bool:
        """Whether the factor is the line in the time column, which a single series always has.

        Many series have no such line for free.
        """
        return type(factor) is Linear and factor.columns == (self.time,) and not self.series

    def log_rates(self, atom: Atom) -> dict[str, float]:
        return dict(zip(atom.columns, self.factor(atom).numbers.tolist(), strict=True))

    def with_log_rates(self, atom: Atom, log_rates: Mapping[str, float]) -> Atom:
        """The same base kernel in the same view, on these columns at these rates."""
        columns = tuple(log_rates)
        profile = profile_of(atom)
        logs = np.fromiter(log_rates.values(), float) + self.layout(atom, columns).log_distance
        if not profile.power:
            return replace(atom, columns=columns, scales=tuple(np.exp(logs).tolist()))
        scales = tuple(np.exp(logs - logs.max()).tolist()) if len(columns) > 1 else ()
        return replace(atom, columns=columns, scales=scales, gamma=math.exp(profile.power * logs.max()))  # type: ignore[call-arg]

    def on(self, atom: Atom, columns: Sequence[str]) -> Atom:
        """The same base kernel on these of its columns alone, at the same rates."""
        if len(columns) == len(atom.columns):
            return atom
        log_rates = self.log_rates(atom)
        return self.with_log_rates(atom, {name: log_rates[name] for name in columns})

    def usual(self, shape: Atom, columns: Iterable[str], view: str | None = "standard", shift: float = 0.0) -> Atom:
        """A base kernel at its usual log rates, plus a shift.

        Time is never ranked, since a rank says nothing of later times.
        """
        columns = tuple(columns)
        if isinstance(shape, Match | Periodic):
            view = None
        elif view == "rank" and (self.time in columns or self.measures.isdisjoint(columns)):
            view = "standard"
        log_rate = profile_of(shape).usual_log_rate(len(columns)) + shift
        return self.with_log_rates(replace(shape, columns=columns, view=view), dict.fromkeys(columns, log_rate))

    def layout(self, atom: Atom, columns: tuple[str, ...]) -> Layout:
        """The layout of a base kernel like this one, on these columns."""
        if isinstance(atom, Periodic):
            return _CIRCLE
        key = (atom.view, atom.unit, columns)
        if key not in self._layouts:
            blocks = [self.blocks[name] for name in columns]
            own_places = [block.places if atom.view in NUMBER_VIEWS else (block.code_place,) for block in blocks]
            places = np.array([place for own in own_places for place in own])
            widths = np.array([len(own) for own in own_places])
            total = self.distances[atom.view, atom.unit][places].sum() if atom.view else 1.0
            log_distance = math.log(total or 1.0) / (1 if atom.unit == "manhattan" else 2)
            owners = np.repeat(np.arange(len(widths)), widths)
            self._layouts[key] = Layout(places, owners, widths.cumsum() - widths, log_distance)
        return self._layouts[key]

    def factor(self, kernel: Kernel) -> "CompiledFactor | FixedFactor":
        assert isinstance(kernel, Atom)
        if isinstance(kernel, Fixed):
            return FixedFactor(kernel, self.clocks[kernel.columns[0]][0] if isinstance(kernel, Walk) else 0.0)
        profile = profile_of(kernel)
        layout = self.layout(kernel, kernel.columns)
        log_rates = np.log(kernel.scales or [1.0] * len(kernel.columns)) - layout.log_distance
        if profile.power:
            log_rates += math.log(kernel.gamma) / profile.power  # type: ignore[attr-defined]
        return CompiledFactor(kernel, log_rates, profile, layout, self)


def named_blocks(features: Features, time_column: str | None) -> list[Block]:
    """The columns that a search may name: those that vary, and do not only repeat the time."""
    varies = np.ptp(features.matrix, axis=0) > 0
    blocks = [features.blocks[name] for name in features.blocks.names]
    blocks = [block for block in blocks if varies[list(block.places)].any()]
    for time in [block for block in blocks if block.name == time_column and block.value_place is not None]:
        blocks = [block for block in blocks if not _repeats_the_time(block, time, features.matrix)]
    return blocks


def _repeats_the_time(block: Block, time: Block, matrix: np.ndarray) -> bool:
    """Whether the column is another number in exactly the time's order, such as a row number.

    A curve in it cannot forecast.
    """
    if block is time or block.type == "date" or block.value_place is None:
        return False
    own, of_time = (np.unique(matrix[:, each.value_place], return_inverse=True)[1] for each in (block, time))
    return np.array_equal(own, of_time)


def _transposed(views: dict[str | None, np.ndarray]) -> dict[str | None, np.ndarray]:
    return {name: np.ascontiguousarray(view.T, np.float32) for name, view in views.items()}


def _distances(views: dict[str | None, np.ndarray], weight: np.ndarray) -> dict[tuple[str | None, str], np.ndarray]:
    rows = normalising_rows(len(weight))
    units: tuple[Unit, ...] = ("euclidean", "manhattan")
    return {(name, unit): column_distances(views[name][rows], weight[rows], unit) for name in views for unit in units}


class CompiledFactor(NamedTuple):
    """The base kernel `like`, but with these `numbers` for its log rates."""

    like: Atom
    numbers: np.ndarray
    profile: Profile
    layout: Layout
    table: ColumnViews

    @property
    def kernel(self) -> Atom:
        return self.table.with_log_rates(self.like, dict(zip(self.like.columns, self.numbers.tolist(), strict=True)))

    @property
    def key(self) -> Hashable:
        period = getattr(self.like, "period", None)
        return self.profile, self.like.view, self.like.columns, period, self._rates.tobytes()

    @property
    def is_trend(self) -> bool:
        return self.table.is_trend(self.like)

    @property
    def _rates(self) -> np.ndarray:
        return np.exp(self.numbers).astype(np.float32)

    def at(self, numbers: np.ndarray) -> "CompiledFactor":
        return self._replace(numbers=numbers)

    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.numbers)
        if self.is_trend:
            return np.zeros(1), np.full((1, 1), PINNED**-2)
        averaging = np.full((count, count), 1 / count)
        among = (np.eye(count) - averaging) / _SPREAD_AMONG_RATES**2
        return np.full(count, self.profile.usual_log_rate(count)), among + averaging / (count * _SPREAD_OF_MEAN_RATE**2)

    def coordinates(self, rows: ColumnViews) -> np.ndarray:
        """The rows as it compares them, in shape (n_coordinates, n_rows)."""
        if isinstance(self.like, Periodic):
            values = on_circles(rows.clocks[self.like.columns[0]][:, None], self.like.period).T.astype(np.float32)
        else:
            values = rows.views[self.like.view][self.layout.places]
        if self.profile.summand != MISMATCH:
            values *= self._rates[self.layout.owners, None]
        return values

    @property
    def _weights(self) -> np.ndarray | None:
        """The rates of a match. Those of other base kernels are in their coordinates."""
        return self._rates if self.profile.summand == MISMATCH else None

    def gram(self, rows: ColumnViews) -> process.Triangles:
        return process.gram_among(self.profile.summand, self.profile.function, self.coordinates(rows), self._weights)

    def panels(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Its values between two sets of its coordinates, as `process.gram_panels` lays them out."""
        return process.gram_panels(self.profile.summand, self.profile.function, left, right, self._weights)

    def between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Its values between two sets of its coordinates, in shape (n_left, n_right)."""
        panels = self.panels(left, right)
        return panels.transpose(1, 0, 2).reshape(panels.shape[1], -1)[: left.shape[1], : right.shape[1]]

    def derivatives(
        self,
        rows: ColumnViews,
        gram: process.Triangles,
        others: np.ndarray | None,
        alpha: np.ndarray,
        by_gram: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        slopes = gram.slopes if others is None else gram.slopes * others
        gradient, changes = process.derivatives(self.profile.summand, gram.coordinates, slopes, alpha, by_gram)
        if self._weights is not None:
            gradient *= self._weights
            changes *= self._weights[:, None]
        if len(gradient) > len(self.numbers):
            gradient = np.add.reduceat(gradient, self.layout.firsts)
            changes = np.add.reduceat(changes, self.layout.firsts)
        return self.profile.gain * gradient, self.profile.gain * changes
