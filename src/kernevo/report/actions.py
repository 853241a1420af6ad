"""The section of a model's page on what to do with its predictions, as records for the template to lay out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report import action_charts, cutoffs
from kernevo.report.coverage import USUAL_COVERAGE, Coverage, interval_coverage, set_coverage, weighted_median
from kernevo.report.cutoffs import Automation, Cutoff
from kernevo.report.labels import target_name
from kernevo.report.lift import Decile, decile_lift, decile_totals
from kernevo.report.scores import Outcome
from kernevo.tables.columns.schema import Table

_COVERAGES = (0.5, 0.8, USUAL_COVERAGE, 0.95)
_USUAL_CONFIDENCE = 0.9
_NOTABLE_BIAS = 0.5  # of the mean absolute error
_FEWEST_CASES = 30  # with fewer, a share of them is uncertain by twenty points or so


@dataclass(frozen=True)
class Targeting:
    """For two classes: whom to act on first, and where to stop.

    `priced` are the cut-offs under whose cost ratios each of the `cutoffs` is costed.
    """

    rate: float
    n_cases: int
    deciles: Sequence[Decile]
    gains_chart: Markup
    own: Cutoff
    cutoffs: Sequence[Cutoff]
    priced: Sequence[Cutoff]
    flagging_none: Cutoff
    flagging_all: Cutoff

    @property
    def has_few_cases(self) -> bool:
        return self.n_cases < _FEWEST_CASES


@dataclass(frozen=True)
class Automating:
    """For more classes: which rows the model can be left to decide."""

    usual: Automation
    levels: Sequence[Automation]
    chart: Markup
    sets: Coverage | None


@dataclass(frozen=True)
class Planning:
    """For a number: how much room to leave for error. A model that has no intervals has no `intervals` here."""

    mean_error: float
    median_error: float
    bias: float  # the mean of prediction less truth
    mean_target: float
    chart: Markup
    intervals: Sequence[Coverage]
    totals: "Budgeting | None" = None

    @property
    def is_biased(self) -> bool:
        return abs(self.bias) > _NOTABLE_BIAS * self.mean_error

    @property
    def usual(self) -> Coverage | None:
        return next((coverage for coverage in self.intervals if coverage.promised == USUAL_COVERAGE), None)


@dataclass(frozen=True)
class Budgeting:
    """For a count or an amount: the `predicted` and `actual` totals by decile, from the lowest rate to the highest."""

    predicted: Sequence[float]
    actual: Sequence[float]
    chart: Markup


def _budgeting(model: Model, own: Outcome) -> Budgeting | None:
    """The totals by decile, or None unless the model has a log link and some held-out target is above 0."""
    if not model.value_head.has_log_link or not own.weight @ own.truth > 0:
        return None
    predicted, actual = decile_totals(own)
    chart = action_charts.totals(predicted, actual, target_name(model.origin.target))
    return Budgeting(predicted.tolist(), actual.tolist(), chart)


def targeting(head: ClassHead, own: Outcome) -> Targeting | None:
    """The advice for two classes, or None unless the held-out rows include both."""
    assert own.probabilities is not None
    assert head.threshold is not None
    rate = own.base_rate(head.positive)
    if not 0 < rate < 1:
        return None
    # The cut-offs follow the rate that the model expects, so that the held-out labels choose none of them.
    expected_rate = float(np.average(own.probabilities[:, head.positive], weights=own.weight))
    priced = cutoffs.priced_thresholds(expected_rate)
    listed = [cutoffs.cutoff_at(own, value) for value in cutoffs.listed_thresholds(expected_rate, head.threshold)]
    at_own = cutoffs.cutoff_at(own, head.threshold)
    return Targeting(
        rate=rate,
        n_cases=int(np.count_nonzero(own.truth == head.positive)),
        deciles=decile_lift(own, head.positive),
        gains_chart=action_charts.gains(own, head.classes[head.positive]),
        own=at_own,
        cutoffs=[cutoff for cutoff in listed if cutoff.flagged or cutoff == at_own or cutoff.threshold in priced],
        priced=[cutoffs.cutoff_at(own, threshold) for threshold in priced],
        flagging_none=cutoffs.cutoff_at(own, math.inf),
        flagging_all=cutoffs.cutoff_at(own, -math.inf),
    )


def automating(model: Model, table: Table, own: Outcome) -> Automating:
    """The advice for more than two classes. `own` is the model's outcome on `table`."""
    sets = None
    if model.conformal is not None:
        sets = set_coverage(model, table, own, USUAL_COVERAGE)
    usual = cutoffs.automation_at(own, _USUAL_CONFIDENCE)
    return Automating(usual, cutoffs.automations(own), action_charts.accuracy_by_confidence(own), sets)


def planning(model: Model, table: Table, own: Outcome) -> Planning:
    """The advice for a numeric target. `own` is the model's outcome on `table`."""
    intervals = []
    if model.conformal is not None:
        intervals = [interval_coverage(model, table, own, promised) for promised in _COVERAGES]
    return Planning(
        mean_error=own.score("mae"),
        median_error=weighted_median(np.abs(own.predicted - own.truth), own.weight),
        bias=float(np.average(own.predicted - own.truth, weights=own.weight)),
        mean_target=float(np.average(own.truth, weights=own.weight)),
        chart=action_charts.errors(own, target_name(model.origin.target)),
        intervals=[coverage for coverage in intervals if math.isfinite(coverage.size)],
        totals=_budgeting(model, own),
    )
