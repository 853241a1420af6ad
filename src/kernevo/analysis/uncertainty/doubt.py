"""What a model does not know of a row: cells that it cannot read, and how far the row lies from the training rows.

The errors on which intervals and sets are calibrated say nothing of either, since training rows seldom had them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernevo.analysis.columns import SeenColumns
from kernevo.analysis.terms.term import column_places
from kernevo.data.distinct import distinct_rows
from kernevo.data.features import Features
from kernevo.kernels.derived import Derived, columns_in, values_of
from kernevo.kernels.products import derived_in
from kernevo.model.fitted import Model
from kernevo.runtime.machine import serial_blas
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.ranges import Ranges, blank_cells

_GAPS_TO_LEARN = 20  # with this many missing values in a column, the training errors reveal half of what one costs
_GAPS_THAT_TELL_ALL = 200
_CELLS_AT_A_TIME = 2**22
_DEVIATIONS_A_SPAN = 4  # a column's span counts as at most this many deviations, or heavy tails would be remote
_MOST_LANDMARKS = 1_000
_FEWEST_LANDMARKS = 10
_MOST_FROM_STEEPNESS = 2.0  # a function that bends much does not go on climbing
_REACH_QUANTILE = 0.99  # of the landmarks' own distances to the nearest other


@dataclass(frozen=True, eq=False)
class Doubt:
    """Measures both doubts for a model that keeps its training `ranges`. `importances` follows the schema."""

    model: Model
    ranges: Ranges
    importances: np.ndarray

    def alternatives(self, table: Table) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of rows that have unknown cells, and their decision values with typical cells filled in.

        The values have shape (n_typical_rows, n_rows, n_outputs).
        """
        expansion = self.model.expansion
        if expansion.background is None or not len(expansion.background):
            return
        donors = expansion.support[expansion.background]
        unknown = self._unknown_shares(table)
        turns = (np.arange(len(donors)) + 0.5) / len(donors)
        rows = np.flatnonzero(unknown.any(axis=1))
        step = max(1, _CELLS_AT_A_TIME // (len(donors) * max(donors.width, expansion.n_outputs)))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            own = self.model.encoder(table[some])[np.tile(np.arange(len(some)), len(donors))]
            is_donated = (turns[:, None, None] < unknown[some]).reshape(len(own), -1)
            mixed = self._columns.mixed(own, donors[np.repeat(np.arange(len(donors)), len(some))], is_donated)
            yield some, expansion(mixed).reshape(len(donors), len(some), -1)

    def _unknown_shares(self, table: Table) -> np.ndarray:
        """How unknown each cell that a kernel reads is, from 0 (known) to 1 (of no use)."""
        schema = self.model.schema
        encoder = self.model.encoder
        n_gaps = self.ranges.blank * self.model.origin.rows
        of_a_gap = np.where(n_gaps < _GAPS_THAT_TELL_ALL, _GAPS_TO_LEARN / (_GAPS_TO_LEARN + n_gaps), 0)
        unknown = np.zeros((len(table), schema.width))
        places = [schema.places[name] for name in schema.numeric + schema.categories + schema.strings]
        unknown[:, places] = blank_cells(table, encoder.fenced(table)) * of_a_gap
        for name, codes in zip(schema.categories, encoder.codes(table).T, strict=True):
            unknown[codes < 0, schema.places[name]] = 1
        for derived, rows in self._undefined(table):
            unknown[rows[:, None], [column_places(self.model)[name] for name in columns_in(derived)]] = 1
        return unknown[:, self._columns.places]

    def _undefined(self, table: Table) -> Iterator[tuple[Derived, np.ndarray]]:
        """Each derived column, and the rows in which it is missing though none of its cells is."""
        if not self.model.expansion.has_derived_columns:
            return
        numbers = self.model.encoder(table).numbers
        for derived in derived_in(*(member.kernel for member in self.model.expansion.members)):
            has_a_gap = np.isnan([numbers(name) for name in columns_in(derived)]).any(axis=0)
            yield derived, np.flatnonzero(np.isnan(values_of(derived, numbers)) & ~has_a_gap)

    @cached_property
    def _columns(self) -> SeenColumns:
        return SeenColumns.of(self.model)

    def remoteness(self, table: Table) -> np.ndarray:
        """How far each row lies beyond the training rows. One unit changes the output by about its deviation.

        This is the distance past the training ranges. For a numeric target it may instead be the distance to the
        nearest support vector, beyond the usual one. Classes cannot use that, since their support vectors lie only
        along the boundaries.
        """
        places, units = self._axes
        if not len(places):
            return np.zeros(len(table))
        encoder = self.model.encoder
        columns = encoder.kept[places]
        numbers = encoder.fenced(table)[:, columns]
        beyond = np.fmax(np.fmax(numbers - self.ranges.high[columns], self.ranges.low[columns] - numbers), 0)
        remoteness = np.linalg.norm(beyond / encoder.scale[places] / units, axis=1)
        if self.model.head.n_classes or len(self._landmarks) < _FEWEST_LANDMARKS:
            return remoteness
        points = np.nan_to_num((numbers - encoder.centre[places]) / encoder.scale[places] / units)
        is_whole = ~np.isnan(numbers).any(axis=1)
        remoteness = np.maximum(remoteness, is_whole * (_nearest(points, self._landmarks, 0)[0] - self._reach))
        return np.maximum(remoteness, np.minimum(self._steepness * remoteness, _MOST_FROM_STEEPNESS))

    @cached_property
    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix columns of the numbers that matter, and a unit for each.

        The time is left out, because new rows are expected to be later.
        """
        schema = self.model.schema
        kept = self.model.encoder.kept
        places = np.flatnonzero((kept < len(schema.numeric)) & (kept != self.ranges.time_place))
        names = [schema.numeric[column] for column in kept[places]]
        # A compressed model has the full one's importances, also for columns that it does not read.
        shares = np.array([0 if name in self.model.unread else self.importances[schema.places[name]] for name in names])
        deviations = np.zeros(len(places))
        if len(places) and len(self.model.expansion.support):
            spans = (self.ranges.high - self.ranges.low)[kept[places]] / self.model.encoder.scale[places]
            deviations = np.maximum(self._support.matrix[:, places].std(axis=0), spans / _DEVIATIONS_A_SPAN)
        matters = (shares > 0) & (deviations > 0)
        return places[matters], deviations[matters] / np.sqrt(shares[matters])

    @cached_property
    def _support(self) -> Features:
        """Some support vectors that differ in their numbers."""
        support = self.model.expansion.support
        firsts, _ = distinct_rows(support.matrix[:, : len(self.model.encoder.kept)], [])
        return support[firsts[:_MOST_LANDMARKS]]

    @cached_property
    def _landmarks(self) -> np.ndarray:
        places, units = self._axes
        return np.asarray(self._support.matrix[:, places] / units)

    @cached_property
    def _reach(self) -> float:
        return float(np.quantile(self._neighbours[0], _REACH_QUANTILE))

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        return _nearest(self._landmarks, self._landmarks, 1)

    @cached_property
    def _steepness(self) -> float:
        """How fast the output changes along the numbers, from a landmark to the next. A straight line has 1."""
        distances, places = self._neighbours
        moved = self._support.matrix.copy()
        moved[:, self._axes[0]] = moved[places][:, self._axes[0]]
        changes = self.model.expansion(replace(self._support, matrix=moved)) - self.model.expansion(self._support)
        return float(np.linalg.norm(changes) / (np.linalg.norm(distances) or 1))


def _nearest(points: np.ndarray, landmarks: np.ndarray, n_passed_over: int) -> tuple[np.ndarray, np.ndarray]:
    """The distance from each point to its nearest landmark, and its index. The `n_passed_over` nearest are skipped."""
    squares = np.square(landmarks).sum(axis=1)
    places = []
    with serial_blas():
        for some in np.array_split(points, 1 + len(points) * len(landmarks) // _CELLS_AT_A_TIME):
            places.append(np.argpartition(squares - 2 * some @ landmarks.T, n_passed_over)[:, n_passed_over].copy())
    nearest = np.concatenate(places)
    return np.linalg.norm(points - landmarks[nearest], axis=1), nearest
