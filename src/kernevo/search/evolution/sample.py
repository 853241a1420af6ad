"""The rows that an island learns from, and how they are cut into batches."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import cast

import numpy as np
from scipy.ndimage import median_filter

from kernevo.data.series import SeriesRows, centred_by_code, means_by_code, rows_by_code
from kernevo.kernels.evidence.batches import PROBIT_WIDTH, Amounts, Batch
from kernevo.kernels.evidence.column_views import ColumnViews, CompiledFactor
from kernevo.kernels.evidence.evidence import INTERCEPT_VARIANCE, Evidence
from kernevo.model.losses import Deviance
from kernevo.native.buffers import with_padding
from kernevo.svm.data import TrainingData

MOST_ROWS = 1_500

# A batch takes time in the cube of its rows, but a small one cannot see fine structure.
_ROWS_OF_NUMBERS = 750
_ROWS_OF_TWO_CLASSES = 300
_ROWS_OF_ONE_AGAINST_THE_REST = 200
_ROWS_OF_A_SERIES = 320
_ODD_TIMES = 20  # a batch of many series keeps so many of the times that stand out most
_NEIGHBOURING_TIMES = 7
_ROWS_OF_A_FEW_SERIES = 640
_ROWS_OF_MANY_SERIES = 4_000  # in all their batches
_MOST_CLASSES = 6  # of more classes than this, the commonest stand for all

_SAFE_MARGIN = 2.5 * PROBIT_WIDTH  # a row beyond it has next to no part in the evidence
_SHARE_KEPT_ANYWAY = 0.08  # so that a kernel cannot go wrong far from the boundary unnoticed

_MOST_COLUMNS = 100
_MOST_PLACES = 500  # the most encoded columns, of which a category has one for each level
_LIGHTEST = 1e-3  # weights are clipped to between this share of the median and its inverse


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in random order. `y` has class codes, or a Gaussian target; and `weight` is in the data's `unit_weight`.

    A batch of a numeric target has up to `batch_rows` rows, unless `batch_numbers` gives each row its batch.
    Under a deviance, the rows' own targets are the `amounts`.
    """

    table: ColumnViews
    y: np.ndarray
    weight: np.ndarray
    n_classes: int
    batch_rows: int = _ROWS_OF_NUMBERS
    amounts: Amounts | None = None
    batch_numbers: np.ndarray | None = None

    @classmethod
    def of(cls, table: ColumnViews, data: TrainingData, rows: np.ndarray, most: int = MOST_ROWS) -> "Sample":
        """A sample of the first `most` of these rows, which are in random order."""
        if data.series:
            return cls._of_series(table, data, rows, data.series)
        rows = rows[:most]
        data = data.for_evidence(rows)
        weight = data.weight / data.unit_weight
        if isinstance(data.loss, Deviance):
            y = data.as_gaussian().y.astype(np.float32)
            return cls(table[rows], y, weight.astype(np.float32), 0, amounts=Amounts(data.y, data.loss))
        weight = weight.clip(_LIGHTEST, 1 / _LIGHTEST)
        y = data.y
        if not data.n_classes:
            y = y - np.average(y, weights=weight)
            deviation = math.sqrt(np.average(np.square(y), weights=weight))
            y = (y / (deviation or 1)).astype(np.float32)
        return cls(table[rows], y, weight.astype(np.float32), data.n_classes)

    @classmethod
    def _of_series(cls, table: ColumnViews, data: TrainingData, rows: np.ndarray, series: SeriesRows) -> "Sample":
        """A batch has a few series at the same times, so that it can tell what they share from what is their own."""
        assert data.splitting.times is not None
        centred = centred_by_code(data.y[rows], series.codes[rows])
        rows = rows[_are_at_some_times(data.splitting.times[rows], centred)]
        numbers = _batch_numbers(series.codes[rows])
        rows, numbers = rows[numbers >= 0], numbers[numbers >= 0]
        series = series[rows]
        y = centred_by_code(data.y[rows], series.codes)
        y /= math.sqrt(np.mean(np.square(y / series.amplitudes))) or 1
        weight = (data.weight[rows] / data.unit_weight).clip(_LIGHTEST, 1 / _LIGHTEST) / np.square(series.amplitudes)
        return cls(table[rows], y.astype(np.float32), weight.astype(np.float32), 0, batch_numbers=numbers)

    def __len__(self) -> int:
        return len(self.y)

    def usable_columns(self, counts_flags: bool = True) -> tuple[str, ...]:
        """The columns that kernels may name: all but the time; or, of too many, those that go most with the target.

        If it `counts_flags`, each level of a category counts towards the limit. Otherwise a category counts as one
        column.
        """
        ranks = self.table.views["rank"]
        ranks = ranks - ranks.mean(axis=1, keepdims=True)
        targets = np.array([self.signs(output) for output in self._outputs]) if self.n_classes else self.y[None]
        strengths = np.square(ranks @ targets.T).sum(axis=1) / (np.square(ranks).sum(axis=1) + 1e-6)
        names = list(self.table.blocks)
        places = [list(block.places) for block in self.table.blocks.values()]
        strongest_first = np.argsort([-strengths[own].max() for own in places], kind="stable")[:_MOST_COLUMNS]
        widths = np.cumsum([len(places[column]) if counts_flags else 1 for column in strongest_first])
        kept = strongest_first[: max(1, np.count_nonzero(widths <= _MOST_PLACES))]
        return tuple(names[column] for column in sorted(kept.tolist()) if names[column] != self.table.time)

    def batches(self) -> list[Batch[ColumnViews]]:
        if self.batch_numbers is not None:
            return [self.batch_of_numbers(rows) for rows in rows_by_code(self.batch_numbers).values()]
        rows = np.arange(len(self))
        if not self.n_classes:
            parts = np.array_split(rows, math.ceil(len(rows) / self.batch_rows))
            return [self.batch_of_numbers(part) for part in parts]
        return [batch for output in self._outputs for batch in self._of_class(output, rows)]

    def batch_of_numbers(self, rows: np.ndarray) -> Batch[ColumnViews]:
        if self.amounts:
            return Batch.of_amounts(self.table[rows], self.amounts[rows], self.weight[rows])
        return Batch.of_numbers(self.table[rows], self.y[rows], self.weight[rows])

    def focused_batches(self, evidence: Evidence[ColumnViews]) -> list[Batch[ColumnViews]]:
        """Batches of the rows nearest to this kernel's class boundary, so that it is seen at its full density."""
        batches = []
        for output in self._outputs:
            margins = self.signs(output) * fitted_values(evidence, self.table, output)
            margins[: int(_SHARE_KEPT_ANYWAY * len(self))] = -np.inf
            rows = np.argsort(margins, kind="stable")
            if self.n_classes == 2:
                rows = rows[: max(np.count_nonzero(margins < _SAFE_MARGIN), _ROWS_OF_TWO_CLASSES)]
            batches += self._of_class(output, rows)
        return batches

    @property
    def _outputs(self) -> list[int]:
        if self.n_classes == 2:
            return [1]
        counts = np.bincount(self.y)
        return np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(counts))].tolist()

    def signs(self, output: int) -> np.ndarray:
        return np.where(self.y == output, 1, -1).astype(np.float32)

    def _of_class(self, output: int, rows: np.ndarray) -> list[Batch[ColumnViews]]:
        """The batches for one class.

        With two classes they hold all these rows. With more, one batch holds the first rows of the class and the first
        of the rest.
        """
        signs = self.signs(output)
        if self.n_classes == 2:
            parts = np.array_split(np.sort(rows), math.ceil(len(rows) / _ROWS_OF_TWO_CLASSES))
        else:
            own = rows[signs[rows] > 0][: _ROWS_OF_ONE_AGAINST_THE_REST // 2]
            others = rows[signs[rows] < 0][: _ROWS_OF_ONE_AGAINST_THE_REST - len(own)]
            parts = [np.sort(np.r_[own, others])]
        return [Batch.of_class(self.table[part], signs[part], self.weight[part], output) for part in parts]


def _are_at_some_times(times: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Flags the rows at the few hundred times that a batch has room for. The rows are in random order.

    The latest times are kept because they show a short memory, and those that stand out from their neighbours because
    they may be holidays. The rest are drawn.
    """
    distinct, firsts, places = np.unique(times, return_index=True, return_inverse=True)
    means = means_by_code(y, places)
    firsts[np.argsort(-np.abs(means - median_filter(means, _NEIGHBOURING_TIMES)))[:_ODD_TIMES]] = -1
    firsts[-_ROWS_OF_A_SERIES // 2 :] = -1
    return np.isin(times, distinct[np.argsort(firsts, kind="stable")[:_ROWS_OF_A_SERIES]])


def _batch_numbers(codes: np.ndarray) -> np.ndarray:
    """Each row's batch, or −1 if there is no room for it.

    The rows have these series' `codes`, and are in random order.
    """
    each = [own[:_ROWS_OF_A_SERIES] for own in rows_by_code(codes).values()]
    each.sort(key=lambda own: own[0] * len(own))  # a random order, which does not favour the long ones
    totals = np.cumsum([len(own) for own in each])
    count = int(np.searchsorted(totals, _ROWS_OF_MANY_SERIES, "right"))
    n_batches = min(math.ceil(totals[count - 1] / _ROWS_OF_A_FEW_SERIES), max(count // 2, 1))
    numbers = np.full(len(codes), -1)
    for place, own in enumerate(each[:count]):
        numbers[own] = place % n_batches
    return numbers


def fitted_values(evidence: Evidence[ColumnViews], table: ColumnViews, output: int) -> np.ndarray:
    """The mean of the functions that the batches of one output have fitted, on other rows."""
    means = []
    for posterior in evidence.posteriors:
        if posterior.batch.output != output:
            continue
        mean = INTERCEPT_VARIANCE * posterior.alpha.sum()
        for term in posterior.terms:
            panels = [
                factor.panels(with_padding(factor.coordinates(posterior.batch.rows)), factor.coordinates(table))
                for factor in cast(tuple[CompiledFactor, ...], term.factors)
            ]
            mean = (
                mean + math.exp(term.log_weight) * (posterior.covariance.alpha[0] @ reduce(np.multiply, panels)).ravel()
            )
        means.append(mean[: len(table)])
    return np.asarray(np.mean(means, axis=0))
