"""The charts. Each is called without its first argument, and returns an <svg> element."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from sklearn import metrics

from kernevo.report.effects import Effect, gains_curve
from kernevo.report.generations import Generation
from kernevo.report.labels import label_dates, legend, shortened
from kernevo.report.plotting import Axes, MaxNLocator, PercentFormatter
from kernevo.report.scores import TITLES, Outcome, score_text
from kernevo.report.svg import BLUE, GREY, ORANGE, chart

#: The classes to draw: each one's label, by its code.
Labels: TypeAlias = Mapping[int, object]

_MOST_MARKED_GENERATIONS = 19  # more markers would run together
_MOST_CURVE_POINTS = 300  # about one to a pixel, which keeps the page small
_MOST_CALIBRATION_BINS = 10
_FEWEST_ROWS_IN_BIN = 20  # the observed rate of fewer is mostly noise
_DENSITY_CELLS = 36  # along each axis
_TICK_ROUNDING = 1e-9  # the tick at 100% may be computed as slightly more


@dataclass(frozen=True)
class Estimate:
    """A method's score and the ends of its 95% interval. Any of them is NaN where it is undefined."""

    name: str
    score: float
    low: float
    high: float
    is_highlighted: bool


@chart
def intervals(axes: Axes, estimates: Sequence[Estimate], metric: str) -> None:
    """Each method's score with its interval, the first at the top."""
    for row, estimate in enumerate(estimates):
        colour = BLUE if estimate.is_highlighted else GREY
        ends = [estimate.low, estimate.high]
        axes.plot(ends, [row, row], color=colour, linewidth=2.5, alpha=0.5, solid_capstyle="round")
        axes.plot(estimate.score, row, "o", color=colour)
        text = score_text(metric, estimate.score)
        axes.annotate(text, (estimate.score, row), xytext=(0, 7), textcoords="offset points", ha="center", size=8.5)
    axes.set_yticks(range(len(estimates)), [shortened(estimate.name) for estimate in estimates])
    axes.set(ylim=(len(estimates) - 0.5, -0.7), xlabel=f"{TITLES[metric]}, with 95% interval")
    axes.margins(x=0.12)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10]))
    if metric == "accuracy":
        _label_percentages(axes)


def _label_percentages(axes: Axes) -> None:
    """Labels the x axis in percent, with no tick below 0% or above 100%."""
    left, right = axes.get_xlim()
    lowest = max(left, 0)
    highest = min(right, 1) + _TICK_ROUNDING
    axes.set_xticks([tick for tick in axes.get_xticks() if lowest <= tick <= highest])
    axes.xaxis.set_major_formatter(PercentFormatter(1))


@chart
def progress(axes: Axes, generations: Sequence[Generation], metric: str) -> None:
    """Fitness by generation. One whose candidates were all rejected leaves a gap."""
    numbers = [row.generation for row in generations]
    marker = "o" if len(generations) <= _MOST_MARKED_GENERATIONS else None

    def plot(fitness: list[float | None], colour: str) -> None:
        axes.plot(numbers, np.array(fitness, float), color=colour, marker=marker, markersize=3)

    plot([row.best_so_far for row in generations], BLUE)
    plot([row.best for row in generations], ORANGE)
    plot([row.mean for row in generations], GREY)
    legend(axes, ["best so far", "generation's best", "generation's mean"])
    _tick_whole_numbers(axes)
    axes.set(xlabel="generation", ylabel=metric.replace("_", " "))


@chart
def sizes(axes: Axes, score_by_size: Mapping[int, float], metric: str) -> None:
    """The best fitness against the number of base kernels."""
    axes.plot(list(score_by_size), list(score_by_size.values()), "o-")
    _tick_whole_numbers(axes)
    axes.set(xlabel="base kernels in the formula", ylabel=metric.replace("_", " "))


@chart
def usage(axes: Axes, generations: Sequence[Generation]) -> None:
    """A heat map of the share of each generation that uses each base kernel and operator."""
    used = {part for row in generations for part in row.usage}
    names = sorted(part for part in used if part.isidentifier())
    parts = names + sorted(used.difference(names))
    shares = [[row.usage.get(part, 0) / row.candidates for row in generations] for part in parts]
    x_edges = np.linspace(generations[0].generation - 0.5, generations[-1].generation + 0.5, len(generations) + 1)
    y_edges = np.arange(len(parts) + 1) - 0.5
    axes.pcolormesh(x_edges, y_edges, shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_yticks(range(len(parts)), parts)
    _tick_whole_numbers(axes)
    axes.set(xlabel="generation", ylim=(y_edges[-1], y_edges[0]))
    axes.grid(False)


@chart
def effect(axes: Axes, column: Effect, labels: Sequence[object], meaning: str) -> None:
    """A column's partial dependence. `labels` name the classes of its responses, and `meaning` their axis."""
    if column.type == "category":
        n_levels = len(column.points)
        for responses in column.responses.T:
            axes.plot(responses, range(n_levels), "o")
        axes.set_yticks(range(n_levels), [shortened(level or "(missing)") for level in column.points])
        axes.set(xlabel=meaning, ylim=(n_levels - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(nbins=4))
    else:
        points = np.array(column.points)
        axes.plot(points, column.responses, "o-", markersize=3)
        axes.set(ylabel=meaning)
        if column.type == "date":
            label_dates(axes.xaxis, points.min(), points.max())
        else:
            axes.xaxis.set_major_locator(MaxNLocator(nbins=5))
    legend(axes, labels)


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
    axes.set(xlabel="false positive rate", ylabel="true positive rate")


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
    axes.set(xlabel="recall", ylabel="precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


@chart
def gains(axes: Axes, outcome: Outcome, labels: Labels) -> None:
    """The cumulative gains curve of each class."""
    for code in labels:
        _plot_thinned(axes, *gains_curve(outcome, code))
    legend(axes, labels.values(), loc="lower right")
    _plot_diagonal(axes)
    axes.set(xlabel="share of rows, best first", ylabel="share of the class reached")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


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
    axes.set(xlabel="stated probability", ylabel="observed rate")


@chart
def predicted_against_actual(axes: Axes, outcome: Outcome) -> None:
    """A regression's predictions against the truth."""
    _plot_density(axes, outcome.truth, outcome.predicted)
    values = np.concatenate([outcome.truth, outcome.predicted])
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, ":", color=ORANGE)
    axes.set(xlabel="actual", ylabel="predicted")


@chart
def residuals(axes: Axes, outcome: Outcome) -> None:
    """A regression's residuals against its predictions."""
    _plot_density(axes, outcome.predicted, outcome.truth - outcome.predicted)
    axes.axhline(0, linestyle=":", color=ORANGE)
    axes.set(xlabel="predicted", ylabel="actual − predicted")


def _plot_density(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Plots the counts in the cells of a grid, so that the page holds no single row's values."""
    centres, counts = np.unique([_cell_centres(x), _cell_centres(y)], axis=1, return_counts=True)
    axes.scatter(centres[0], centres[1], s=8 + 45 * counts / counts.max(), color=BLUE, alpha=0.6, linewidths=0)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=4))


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


def _tick_whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
