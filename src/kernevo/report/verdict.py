"""The opening of a model's page: its held-out score, and how that stands against the baselines'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from kernevo.errors import in_prose
from kernevo.report import charts
from kernevo.report.charts import Estimate
from kernevo.report.scores import LOSSES, Outcome, metric_of
from kernevo.report.significance import ALPHA, holm, one_split_test

_LOPSIDED_SHARE = 0.8  # when one class has more of the rows than this, accuracy says little


@dataclass(frozen=True, eq=False)
class Verdict:
    """`estimate` is the model's score by the headline `metric`. `test` names the test behind the `sentences`."""

    metric: str
    estimate: Estimate
    sentences: Sequence[str]
    test: str | None
    chart: Markup
    own: Outcome
    outcomes: Mapping[str, Outcome]


def verdict_of(outcomes: Mapping[str, Outcome], own_name: str, scoring: str) -> Verdict:
    """Compares the outcome called `own_name` with each of the others. `scoring` names the search's fitness."""
    own = outcomes[own_name]
    metric = _headline_metric(own, scoring)
    estimates = {}
    for name, outcome in outcomes.items():
        low, high = outcome.interval(metric)
        estimates[name] = Estimate(name, outcome.score(metric), low, high, is_highlighted=name == own_name)

    baselines = [name for name in outcomes if name != own_name]
    tests = [one_split_test(own, outcomes[name], metric) for name in baselines]
    p_values = holm([test.p for test in tests])
    return Verdict(
        metric=metric,
        estimate=estimates[own_name],
        sentences=_sentences(estimates[own_name], [estimates[name] for name in baselines], p_values, metric),
        test=tests[0].name if tests else None,
        chart=charts.intervals(list(estimates.values()), metric),
        own=own,
        outcomes=outcomes,
    )


def _headline_metric(own: Outcome, scoring: str) -> str:
    """The metric that was asked for. The default, log loss, is hard to read, so a plainer one stands in for it."""
    metric = metric_of(scoring)
    if metric is not None and metric != "log_loss" and np.isfinite(own.score(metric)):
        return metric
    if own.probabilities is None:
        return "rmse"
    is_lopsided = np.bincount(own.truth).max() > _LOPSIDED_SHARE * own.n_rows
    if is_lopsided and np.isfinite(own.score("roc_auc")):
        return "roc_auc"
    return "accuracy"


def _sentences(own: Estimate, baselines: Sequence[Estimate], p_values: Sequence[float], metric: str) -> list[str]:
    """Says which baselines the model beats, ties with and loses to."""
    wins = []
    ties = []
    losses = []
    for baseline, p in zip(baselines, p_values, strict=True):
        is_ahead = own.score < baseline.score if metric in LOSSES else own.score > baseline.score
        if p >= ALPHA:
            ties.append(baseline.name)
        elif is_ahead:
            wins.append(baseline.name)
        else:
            losses.append(baseline.name)
    findings = [("It beats", wins), ("No difference is shown from", ties), ("It loses to", losses)]
    return [f"{opening} {_with_articles(names)}." for opening, names in findings if names]


def _with_articles(names: Sequence[str]) -> str:
    """Lists names as in "the mean, the linear model and the tuned RBF"."""
    return in_prose([f"the {name[0].lower()}{name[1:]}" for name in names])
