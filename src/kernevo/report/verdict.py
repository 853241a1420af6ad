"""The opening of a model's page: its held-out score, and how that stands against the baselines'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from kernevo.report import charts
from kernevo.report.charts import Estimate
from kernevo.report.scores import LOSSES, Outcome, metric_of
from kernevo.report.significance import ALPHA, holm, one_split_test

_OWN_NAME = "This model"
_LOPSIDED_SHARE = 2 / 3  # when one class has more of the rows than this, accuracy says little
_FEWEST_OF_A_CLASS = 10  # a bootstrap of fewer rows is far too sure of itself
_FEWEST_ROWS = 50  # with fewer, an accuracy is uncertain by more than ten points


@dataclass(frozen=True, eq=False)
class Baseline:
    """A method that the model is set against. It has a `name` in tables and charts, and a `phrase` in sentences."""

    name: str
    phrase: str
    outcome: Outcome
    is_constant: bool = False


@dataclass(frozen=True, eq=False)
class Verdict:
    """`estimate` is the model's score by the headline `metric`. `test` names the test behind the rest.

    The baselines are sorted into the model's `wins`, `ties` and `losses`. `outcomes` are by name, its `own` first.
    """

    metric: str
    estimate: Estimate
    wins: Sequence[Baseline]
    ties: Sequence[Baseline]
    losses: Sequence[Baseline]
    test: str | None
    chart: Markup
    own: Outcome
    outcomes: Mapping[str, Outcome]
    constant: Baseline | None

    @property
    def has_few_rows(self) -> bool:
        return self.own.n_rows < _FEWEST_ROWS

    @property
    def few_cases(self) -> int | None:
        """The held-out rows of the rarer of two classes, if they are too few to judge by."""
        fewest = _fewest_of_two_classes(self.own)
        return int(fewest) if fewest < _FEWEST_OF_A_CLASS else None

    @property
    def is_unproven(self) -> bool:
        return self.constant is not None and self.constant not in self.wins


def verdict_of(own: Outcome, baselines: Sequence[Baseline], scoring: str, target: str) -> Verdict:
    """Compares the model's outcome with each baseline's. `scoring` names the search's fitness."""
    metric = _headline_metric(own, scoring)
    outcomes = {_OWN_NAME: own} | {baseline.name: baseline.outcome for baseline in baselines}
    estimates = []
    for name, outcome in outcomes.items():
        low, high = outcome.interval(metric)
        estimates.append(Estimate(name, outcome.score(metric), low, high, is_highlighted=name == _OWN_NAME))

    tests = [one_split_test(own, baseline.outcome, metric) for baseline in baselines]
    is_too_thin = metric != "accuracy" and _fewest_of_two_classes(own) < _FEWEST_OF_A_CLASS
    wins = []
    ties = []
    losses = []
    for baseline, p in zip(baselines, holm([test.p for test in tests]), strict=True):
        if p >= ALPHA or is_too_thin:
            ties.append(baseline)
        elif _is_ahead(own, baseline.outcome, metric):
            wins.append(baseline)
        else:
            losses.append(baseline)
    constant = next((baseline for baseline in baselines if baseline.is_constant), None)
    return Verdict(
        metric=metric,
        estimate=estimates[0],
        wins=wins,
        ties=ties,
        losses=losses,
        test=tests[0].name if tests else None,
        chart=charts.intervals(estimates, metric, target),
        own=own,
        outcomes=outcomes,
        constant=constant,
    )


def _fewest_of_two_classes(own: Outcome) -> float:
    if own.probabilities is None or own.n_classes != 2:
        return np.inf
    return float(np.bincount(own.truth, minlength=2)[:2].min())


def _headline_metric(own: Outcome, scoring: str) -> str:
    """The metric with which the page opens. It is the search's fitness, unless that is log loss or accuracy.

    Those two are the methods' defaults. Log loss is hard to read, and accuracy flatters where a class is rare.
    """
    metric = metric_of(scoring)
    if metric in own.metrics and metric not in ("log_loss", "accuracy") and np.isfinite(own.score(metric)):
        return metric
    if own.probabilities is None:
        return next(metric for metric in own.metrics if metric in LOSSES and np.isfinite(own.score(metric)))
    is_lopsided = np.bincount(own.truth, own.weight).max() > _LOPSIDED_SHARE * own.weight.sum()
    if is_lopsided and np.isfinite(own.score("roc_auc")):
        return "roc_auc"
    return "accuracy"


def _is_ahead(own: Outcome, other: Outcome, metric: str) -> bool:
    if metric in LOSSES:
        return own.score(metric) < other.score(metric)
    return own.score(metric) > other.score(metric)
