"""A model along its time column: what it fitted and forecasts, and the parts that its formula makes that of."""

import math
from dataclasses import dataclass

import numpy as np

from kernevo.analysis.forecasting import later_times, other_columns
from kernevo.analysis.terms.parts import Part, Parts
from kernevo.analysis.terms.term import Term
from kernevo.analysis.uncertainty.intervals import predict_interval
from kernevo.data.times import SECONDS_A_DAY, usual_step
from kernevo.kernels.atoms import Periodic
from kernevo.kernels.descriptions import period_text
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.report.cells import numbers_at, with_values
from kernevo.report.coverage import USUAL_COVERAGE
from kernevo.report.responses import Response, response_to
from kernevo.tables.columns.schema import Table
from kernevo.tables.labelled import Dataset

_MOST_ROWS = 10_000  # each costs a prediction
_MOST_POINTS = 800  # about one to a pixel, which keeps the page small
_MOST_POINTS_OF_A_RATE = 60  # a rate needs many rows for each point
_MOST_CYCLES = 16
_HORIZON_SHARE = 0.2  # of the span of the known times


@dataclass(frozen=True, eq=False)
class Course:
    """The target and the predictions at rising times. For classes they are the rate and the probability of one.

    A forecast's `band` has the ends of its prediction intervals, in shape (n_times, 2).
    """

    times: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray | None = None
    is_averaged: bool = False
    band: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Component:
    """What some terms add at rising times, about their mean."""

    title: str
    times: np.ndarray
    response: Response


@dataclass(frozen=True, eq=False)
class Timeline:
    """A model, and the place in its schema of its time column."""

    model: Model
    place: int

    @property
    def is_date(self) -> bool:
        columns = self.model.schema.columns
        return bool(columns) and columns[self.place].type == "date"

    @property
    def charted_class(self) -> object | None:
        head = self.model.head
        return head.classes[head.positive] if isinstance(head, ClassHead) else None

    def course(self, rows: Dataset, is_forecast: bool = False) -> Course | None:
        """The target and the predictions over these rows' times, or None if no row has a time.

        Where rows are averaged, so are the ends of their intervals.
        """
        rows = self._sample(rows)
        if not len(rows):
            return None
        head = self.model.head
        if isinstance(head, ClassHead):
            actual = (head.targets(rows.y) == head.positive).astype(float)
            most = _MOST_POINTS_OF_A_RATE
        else:
            actual = rows.y.astype(float)
            most = _MOST_POINTS
        times, means = self._means(rows, np.column_stack([self._predictions(rows.table), actual]), most)
        band = self._intervals(rows.table) if is_forecast else None
        if band is not None:
            _, band = self._means(rows, band, most)
        return Course(times, means[:, 0], means[:, 1], is_averaged=len(times) < len(rows), band=band)

    def future(self, tables: list[Table]) -> Course | None:
        """The forecast past the last time in these tables, at their usual step.

        None if the model needs other columns.
        """
        if other_columns(self.model):
            return None
        times = np.unique(np.concatenate([numbers_at(table, self.place) for table in tables]))
        times = times[~np.isnan(times)]
        if len(times) < 2:
            return None
        count = int(np.clip(_HORIZON_SHARE * len(times), 1, _MOST_POINTS))
        later = times[-1] + usual_step(times) * np.arange(count + 1)
        if self.model.series:
            later[1:] = later_times(self.model, times[-1:], count)[0]
        table = with_values(tables[0][np.zeros(len(later), int)], self.place, later)
        return Course(later, self._predictions(table), band=self._intervals(table))

    def components(self, parts: Parts, training: Dataset) -> list[Component]:
        """The trend, each cycle, and the rest of the terms. A regression may have its residuals too."""
        varying = [part for part in parts.each if part.term.columns]
        trend = []
        others = []
        cycles: dict[str, list[Part]] = {}
        for part in varying:
            if cycle := self._longest_cycle(part.term):
                cycles.setdefault(period_text(cycle, part.term), []).append(part)
            elif part.term.columns == (self.model.origin.time_column,):
                trend.append(part)
            else:
                others.append(part)
        rows = self._sample(training)
        if not varying or not len(rows):
            return []
        components = []
        if trend:
            components.append(self._component("The trend", parts, trend, rows))
        for period, alike in cycles.items():
            components.append(self._of_cycle(f"The cycle of {period}", parts, alike, training))
        if others:
            components.append(self._component("The terms with other columns", parts, others, rows))
        head = self.model.head
        if isinstance(head, ValueHead) and not head.has_log_link:  # a log link may have targets of 0, which have no log
            times, means = self._about_mean(rows, head.targets(rows.as_rates().y)[:, None] - self._sum(varying, rows))
            components.append(Component("What the formula leaves unexplained", times, response_to(parts, [], means)))
        return components

    def _longest_cycle(self, term: Term) -> Periodic | None:
        """The longest cycle that a named term has in the time column."""
        cycles = [node for node in term.recipe.nodes() if isinstance(node, Periodic) and not term.is_remainder]
        in_time = [cycle for cycle in cycles if self.model.origin.time_column in term.columns_of(cycle)]
        return max(in_time, key=lambda cycle: cycle.period, default=None)

    def _of_cycle(self, title: str, parts: Parts, alike: list[Part], training: Dataset) -> Component:
        """The component of one cycle, over its latest repeats only. More would run together, or alias when averaged."""
        cycle = self._longest_cycle(alike[0].term)
        assert cycle is not None
        period = cycle.period * (SECONDS_A_DAY if self.is_date else 1)
        rows = self._with_times(training)
        times = numbers_at(rows.table, self.place)
        is_recent = times >= times.max() - _MOST_CYCLES * period
        if not is_recent.all():
            title += f" (the last {_MOST_CYCLES})"
        return self._component(title, parts, alike, self._sample(rows[np.flatnonzero(is_recent)]))

    def _component(self, title: str, parts: Parts, own: list[Part], rows: Dataset) -> Component:
        times, means = self._about_mean(rows, self._sum(own, rows))
        return Component(title, times, response_to(parts, own, means))

    def _sum(self, own: list[Part], rows: Dataset) -> np.ndarray:
        features = self.model.encoder(rows.table)
        return np.asarray(np.sum([part(features) for part in own], axis=0))

    def _about_mean(self, rows: Dataset, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._means(rows, values - np.average(values, axis=0, weights=rows.weight), _MOST_POINTS)

    def _with_times(self, rows: Dataset) -> Dataset:
        return rows[np.flatnonzero(~np.isnan(numbers_at(rows.table, self.place)) & (rows.weight > 0))]

    def _sample(self, rows: Dataset) -> Dataset:
        rows = self._with_times(rows)
        return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])]

    def _predictions(self, table: Table) -> np.ndarray:
        values = self.model.expansion(self.model.encoder(table))
        head = self.model.head
        if isinstance(head, ClassHead):
            return head.probabilities(values)[:, head.positive]
        return self.model.predictions(table, values)

    def _intervals(self, table: Table) -> np.ndarray | None:
        if isinstance(self.model.head, ClassHead) or self.model.conformal is None:
            return None
        intervals = predict_interval(self.model, table, USUAL_COVERAGE)
        return intervals if np.isfinite(intervals).all() else None

    def _means(self, rows: Dataset, values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean time, and the mean of each column of `values`, at each time or in at `most` so many runs."""
        times = numbers_at(rows.table, self.place)
        distinct, ranks = np.unique(times, return_inverse=True)
        runs = ranks // math.ceil(len(distinct) / most)
        totals = np.bincount(runs, rows.weight)
        means = np.column_stack([np.bincount(runs, rows.weight * column) / totals for column in (times, *values.T)])
        return means[:, 0], means[:, 1:]
