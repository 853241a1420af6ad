"""How a model's prediction intervals and sets fare on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from kernevo.analysis.uncertainty.intervals import predict_interval, predict_set
from kernevo.model.fitted import Model
from kernevo.report.scores import Outcome
from kernevo.report.significance import ALPHA
from kernevo.tables.columns.schema import Table

USUAL_COVERAGE = 0.9


@dataclass(frozen=True)
class Coverage:
    """The share of rows whose interval or set was `promised` to hold the truth, and the share for which it `held`.

    `size` is the intervals' median width, or the sets' mean number of classes. If it `falls_short`, it does so by more
    than chance.
    """

    promised: float
    held: float
    size: float
    falls_short: bool


def interval_coverage(model: Model, table: Table, own: Outcome, promised: float) -> Coverage:
    low, high = predict_interval(model, table, promised).T
    holds = (low <= own.truth) & (own.truth <= high)
    return _coverage(promised, holds, own, weighted_median(high - low, own.weight))


def set_coverage(model: Model, table: Table, own: Outcome, promised: float) -> Coverage:
    sets = predict_set(model, table, promised)
    with_unseen_class = np.c_[sets, np.zeros(own.n_rows, bool)]
    holds = with_unseen_class[np.arange(own.n_rows), own.truth]
    return _coverage(promised, holds, own, float(np.average(sets.sum(axis=1), weights=own.weight)))


def _coverage(promised: float, holds: np.ndarray, own: Outcome, size: float) -> Coverage:
    held = float(np.average(holds, weights=own.weight))
    effective_rows = round(own.effective_rows)
    p = stats.binom.cdf(round(held * effective_rows), effective_rows, promised)
    return Coverage(promised, held, size, falls_short=bool(p < ALPHA / 2))


def weighted_median(values: np.ndarray, weight: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))
