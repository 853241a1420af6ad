"""The charts of what to do with a model. The decorator `chart` supplies each function's axes."""

import numpy as np

from kernevo.report.axis_spans import score_limits
from kernevo.report.cutoffs import confidences
from kernevo.report.labels import (
    LONGEST_CLASS_LABEL,
    label_amounts,
    label_both_in_percent,
    label_percentages,
    legend,
    shortened,
)
from kernevo.report.lift import gains_curve
from kernevo.report.plotting import Axes, MaxNLocator
from kernevo.report.scores import Outcome
from kernevo.report.svg import GREEN, GREY, chart

_POINTS = 101
_FEWEST_ROWS = 20  # the accuracy of fewer is mostly noise
_ERROR_PERCENTILE = 98  # so that one wild error does not stretch the axis
_WHOLE_RANGE = (-0.02, 1.02)


@chart
def gains(axes: Axes, outcome: Outcome, label: object) -> None:
    """The positive class's cumulative gains, between those of a perfect ranking and of chance."""
    shares = np.linspace(0, 1, _POINTS)
    axes.plot(shares, np.interp(shares, *gains_curve(outcome, outcome.positive)), linewidth=2, zorder=3)
    axes.plot([0, outcome.base_rate(outcome.positive), 1], [0, 1, 1], "--", color=GREEN, linewidth=0.8)
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    legend(axes, ["this model", "a perfect one", "chance"], loc="lower right")
    axes.set(xlabel="share of rows acted on, the likeliest first", xlim=_WHOLE_RANGE, ylim=_WHOLE_RANGE)
    axes.set(ylabel=f"share of “{shortened(label, LONGEST_CLASS_LABEL)}” cases reached")
    label_both_in_percent(axes)


@chart
def accuracy_by_confidence(axes: Axes, outcome: Outcome) -> None:
    """The accuracy on the most confident rows, against their share of all rows."""
    order = np.argsort(-confidences(outcome), kind="stable")
    order = order[outcome.weight[order] > 0]
    decided = np.cumsum(outcome.weight[order])
    right = np.cumsum((outcome.weight * (outcome.predicted == outcome.truth))[order])
    ends = np.unique(np.linspace(min(_FEWEST_ROWS, len(order)), len(order), _POINTS).astype(int)) - 1
    accuracies = right[ends] / decided[ends]
    axes.plot(decided[ends] / decided[-1], accuracies, "o-", markevery=[-1], markersize=4, linewidth=2)
    axes.set(xlabel="share of rows decided, the most confident first", ylabel="accuracy on those rows")
    axes.set(xlim=_WHOLE_RANGE, ylim=score_limits(*axes.get_ylim(), "accuracy"))
    label_both_in_percent(axes)


@chart
def totals(axes: Axes, predicted: np.ndarray, actual: np.ndarray, target: str) -> None:
    """The predicted and the actual total in each decile."""
    deciles = 1 + np.arange(len(actual))
    (line,) = axes.plot(deciles, predicted, "o-", markersize=4, linewidth=2)
    bars = axes.bar(deciles, actual, color=GREY, alpha=0.4)
    axes.legend([line, bars], ["predicted", "actual"], loc="upper left")
    axes.set(xticks=deciles, xlabel="decile, from the lowest prediction to the highest")
    axes.set(ylabel=f"total {shortened(target)}")
    label_amounts(axes.yaxis)


@chart
def errors(axes: Axes, outcome: Outcome, target: str) -> None:
    """The share of rows that are predicted to within each error."""
    sizes = np.abs(outcome.predicted - outcome.truth)
    limits = np.linspace(0, np.percentile(sizes, _ERROR_PERCENTILE) or 1, _POINTS)
    axes.plot(limits, [np.average(sizes <= limit, weights=outcome.weight) for limit in limits], linewidth=2)
    axes.set(xlabel=f"error in {shortened(target)}, either way", ylabel="share of rows within that error")
    axes.set(ylim=_WHOLE_RANGE)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10]))
    label_amounts(axes.xaxis)
    label_percentages(axes.yaxis)
