"""The chart of one column's effect on the target. It is called without its first argument."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernevo.report import labels
from kernevo.report.labels import LONGEST_AXIS_LABEL, shortened
from kernevo.report.observed import Observed
from kernevo.report.plotting import Axes, Axis, MaxNLocator
from kernevo.report.svg import GREY, chart

_MOST_TICKED_POINTS = 5  # a column with so few values has nothing between them
_MOST_MARKED_POINTS = 12
_LEGEND_COLUMNS = 3


@dataclass(frozen=True)
class TargetAxis:
    """What all the charts of a page share. `classes` name an effect's responses, and a regression has none."""

    title: str
    limits: tuple[float, float]
    classes: Sequence[object]


@chart
def effect(axes: Axes, column: Observed, target: TargetAxis) -> None:
    """A column's partial dependence, and beside it the means that were observed."""
    if column.effect.type == "category":
        _plot_levels(axes, column)
        axes.set(xlim=target.limits)
        _label_target(axes.xaxis, target)
    else:
        _plot_numbers(axes, column)
        axes.set(ylim=target.limits)
        _label_target(axes.yaxis, target)
    names = target.classes
    if np.isfinite(column.means).any():
        names = ["this column alone", "seen in the data"]
    labels.legend(axes, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=_LEGEND_COLUMNS, columnspacing=1)


def _plot_levels(axes: Axes, column: Observed) -> None:
    """The levels run down the chart, from the highest response to the lowest."""
    responses = column.effect.responses
    order = np.argsort(-np.where(np.isfinite(column.means), column.means, responses[:, 0]), kind="stable")
    rows = range(len(order))
    axes.plot(responses[order], rows, "o", zorder=3)
    axes.plot(column.means[order], rows, "D", color=GREY, markerfacecolor="white")
    axes.set_yticks(rows, [shortened(column.effect.points[index] or "(missing)") for index in order])
    axes.set(ylabel=shortened(column.effect.name), ylim=(len(order) - 0.5, -0.5))


def _plot_numbers(axes: Axes, column: Observed) -> None:
    points = np.array(column.effect.points)
    marker = "o" if len(points) <= _MOST_MARKED_POINTS else None
    axes.plot(points, column.effect.responses, marker=marker, markersize=3, zorder=3)
    axes.plot(points, column.means, "D", color=GREY, markerfacecolor="white", markersize=5)
    axes.set(xlabel=shortened(column.effect.name, LONGEST_AXIS_LABEL))
    if column.effect.type == "date":
        labels.label_dates(axes.xaxis, points.min(), points.max())
        return
    if len(points) <= _MOST_TICKED_POINTS and np.all(points == points.round()):
        axes.set_xticks(points)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3))
    labels.label_amounts(axes.xaxis)


def _label_target(axis: Axis, target: TargetAxis) -> None:
    axis.set_label_text(target.title)
    if target.classes:
        labels.label_percentages(axis)
    else:
        axis.set_major_locator(MaxNLocator(nbins=4, steps=[1, 2, 5, 10], min_n_ticks=3))
        labels.label_amounts(axis)
