"""The charts of the methods' scores and of the search. The decorator `chart` supplies each function's axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernevo.report.axis_spans import score_limits
from kernevo.report.fitness import FitnessDisplay
from kernevo.report.generations import Generation
from kernevo.report.labels import LONGEST_AXIS_LABEL, label_amounts, label_percentages, legend, shortened
from kernevo.report.plotting import Axes, Axis, MaxNLocator
from kernevo.report.scores import FULL_TITLES, LOSSES, TITLES, score_text
from kernevo.report.svg import BLUE, GREY, ORANGE, chart

_MOST_MARKED_GENERATIONS = 19  # more markers would run together


@dataclass(frozen=True)
class Estimate:
    """A method's score and the ends of its 95% interval. Any of them is NaN where it is undefined."""

    name: str
    score: float
    low: float
    high: float
    is_highlighted: bool


@chart
def intervals(axes: Axes, estimates: Sequence[Estimate], metric: str, target: str | None = None) -> None:
    """Each method's score with its interval, the first at the top."""
    for row, estimate in enumerate(estimates):
        colour = BLUE if estimate.is_highlighted else GREY
        ends = [estimate.low, estimate.high]
        axes.plot(ends, [row, row], color=colour, linewidth=2.5, alpha=0.5, solid_capstyle="round")
        axes.plot(estimate.score, row, "o", color=colour)
        text = score_text(metric, estimate.score)
        axes.annotate(text, (estimate.score, row), xytext=(0, 7), textcoords="offset points", ha="center", size=8.5)
    axes.set_yticks(range(len(estimates)), [shortened(estimate.name) for estimate in estimates])
    axes.set(ylim=(len(estimates) - 0.5, -0.7), xlabel=_score_title(metric, target))
    axes.margins(x=0.12)
    axes.set(xlim=score_limits(*axes.get_xlim(), metric))
    axes.xaxis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10]))
    _label_scores(axes.xaxis, metric)


def _label_scores(axis: Axis, metric: str) -> None:
    if metric == "accuracy":
        label_percentages(axis)
    else:
        label_amounts(axis)


def _score_title(metric: str, target: str | None) -> str:
    title = FULL_TITLES[metric]
    if target is not None and metric in ("rmse", "mae"):
        title = f"{TITLES[metric]} in {shortened(target)}"
    direction = "lower" if metric in LOSSES else "higher"
    return f"{title}, with 95% interval\n({direction} is better)"


@chart
def progress(axes: Axes, generations: Sequence[Generation], metric: str) -> None:
    """Fitness by generation. One whose candidates were all rejected leaves a gap."""
    numbers = [row.generation for row in generations]
    marker = "o" if len(generations) <= _MOST_MARKED_GENERATIONS else None
    fitness = FitnessDisplay(metric)

    def plot(scores: list[float | None], colour: str) -> None:
        shown = [np.nan if score is None else fitness.shown(score) for score in scores]
        axes.plot(numbers, shown, color=colour, marker=marker, markersize=3)

    plot([row.best_so_far for row in generations], BLUE)
    plot([row.best for row in generations], ORANGE)
    plot([row.mean for row in generations], GREY)
    legend(axes, ["best so far", "generation's best", "generation's mean"])
    _tick_whole_numbers(axes)
    axes.set(xlabel="generation")
    _label_fitness(axes, fitness)


@chart
def sizes(axes: Axes, score_by_size: Mapping[int, float], metric: str) -> None:
    """The best fitness against the number of base kernels."""
    fitness = FitnessDisplay(metric)
    axes.plot(list(score_by_size), [fitness.shown(score) for score in score_by_size.values()], "o-")
    _tick_whole_numbers(axes)
    axes.set(xlabel="base kernels in the formula")
    _label_fitness(axes, fitness)


def _label_fitness(axes: Axes, fitness: FitnessDisplay) -> None:
    axes.set(ylabel=f"{shortened(fitness.title, LONGEST_AXIS_LABEL)}\n({fitness.direction})")
    axes.set(ylim=score_limits(*axes.get_ylim(), fitness.metric))
    _label_scores(axes.yaxis, fitness.metric)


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
    axes.set(xlabel="generation", ylabel="base kernel or operator", ylim=(y_edges[-1], y_edges[0]))
    axes.grid(False)


def _tick_whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
