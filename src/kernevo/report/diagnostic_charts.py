"""The charts of a model on its held-out rows. The decorator `chart` supplies each function's axes."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from sklearn import metrics

from kernevo.report.labels import label_amounts, label_both_in_percent, legend, shortened
from kernevo.report.plotting import Axes, MaxNLocator
from kernevo.report.scores import Outcome
from kernevo.report.svg import BLUE, GREY, ORANGE, chart

#: The classes to draw: each one's label, by its code.
Labels: TypeAlias = Mapping[int, object]

_MOST_CURVE_POINTS = 300  # about one to a pixel, which keeps the page small
_MOST_CALIBRATION_BINS = 10
_FEWEST_ROWS_IN_BIN = 20  # the observed rate of fewer is mostly noise
_DENSITY_CELLS = 36  # along each axis


@chart
def roc(axes: Axes, outcome: Outcome, labels: Labels) -> None:
    """The ROC curve of each class against the rest."""
    assert outcome.probabilities is not None
    for code in labels:
        false_positive_rate, true_positive_rate, _ = metrics.roc_curve(
            outcome.truth == code, outcome.probabilities[:, code], sample_weight=outcome.weight
        )
        _plot_thinned(axes, false_positive_rate, true_positive_rate)
    legend(axes, labels.values(), loc="lower right")
    _plot_diagonal(axes)
    axes.set(xlabel="share of other rows flagged (false positive rate)", ylabel="share of cases caught (recall)")
    label_both_in_percent(axes)


@chart
def precision_recall(axes: Axes, outcome: Outcome, labels: Labels) -> None:
    """The precision-recall curve of each class against the rest. A lone curve gets a line at its base rate."""
    assert outcome.probabilities is not None
    for code in labels:
        precision, recall, _ = metrics.precision_recall_curve(
            outcome.truth == code, outcome.probabilities[:, code], sample_weight=outcome.weight
        )
        _plot_thinned(axes, recall[:-1], precision[:-1])  # the last point stands for no threshold
    legend(axes, labels.values(), loc="lower left")
    if len(labels) == 1:
        (code,) = labels
        axes.axhline(outcome.base_rate(code), color=GREY, linestyle=":")
    axes.set(xlabel="share of cases caught (recall)", ylabel="share of flags right (precision)")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    label_both_in_percent(axes)


@chart
def calibration(axes: Axes, outcome: Outcome) -> None:
    """The reliability diagram of the positive class or, with more than two classes, of each row's most probable."""
    assert outcome.probabilities is not None
    codes = outcome.positive if outcome.n_classes == 2 else outcome.probabilities.argmax(axis=1)
    stated = outcome.probabilities[np.arange(outcome.n_rows), codes]
    observed = outcome.truth == codes
    n_bins = np.clip(outcome.n_rows // _FEWEST_ROWS_IN_BIN, 1, _MOST_CALIBRATION_BINS)
    points = []
    for rows in np.array_split(np.argsort(stated, kind="stable"), n_bins):
        weight = outcome.weight[rows]
        if weight.any():
            points.append(np.average([stated[rows], observed[rows]], axis=1, weights=weight))
    _plot_diagonal(axes, end=min(1.0, 1.1 * float(np.max(points))))
    axes.plot(*np.transpose(points), "o-", markersize=4)
    axes.set(xlabel="probability that the model stated", ylabel="share of rows where it came true")
    label_both_in_percent(axes)


@chart
def predicted_against_actual(axes: Axes, outcome: Outcome, target: str) -> None:
    """A regression's predictions against the truth."""
    _plot_density(axes, outcome.truth, outcome.predicted)
    values = np.concatenate([outcome.truth, outcome.predicted])
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, ":", color=ORANGE)
    axes.set(xlabel=f"actual {shortened(target)}", ylabel=f"predicted {shortened(target)}")


@chart
def residuals(axes: Axes, outcome: Outcome, target: str) -> None:
    """A regression's residuals against its predictions."""
    _plot_density(axes, outcome.predicted, outcome.truth - outcome.predicted)
    axes.axhline(0, linestyle=":", color=ORANGE)
    reach = max(*np.abs(axes.get_ylim()), outcome.truth.std())  # errors that are small for the target look small
    axes.set(xlabel=f"predicted {shortened(target)}", ylabel=f"actual − predicted {shortened(target)}")
    axes.set(ylim=(-reach, reach))


def _plot_density(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Plots the counts in the cells of a grid, so that the page holds no single row's values."""
    centres, counts = np.unique([_cell_centres(x), _cell_centres(y)], axis=1, return_counts=True)
    axes.scatter(centres[0], centres[1], s=8 + 45 * counts / counts.max(), color=BLUE, alpha=0.6, linewidths=0)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3))
    label_amounts(axes.xaxis)
    label_amounts(axes.yaxis)


def _cell_centres(values: np.ndarray) -> np.ndarray:
    width = np.ptp(values) / _DENSITY_CELLS
    if width == 0:
        return values
    cells = np.minimum((values - values.min()) // width, _DENSITY_CELLS - 1)
    return np.asarray(values.min() + (cells + 0.5) * width)


def _plot_thinned(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    kept = np.unique(np.linspace(0, len(x) - 1, _MOST_CURVE_POINTS).astype(int))
    axes.plot(x[kept], y[kept])


def _plot_diagonal(axes: Axes, end: float = 1) -> None:
    axes.plot([0, end], [0, end], ":", color=GREY)
