"""Inline SVG charts. Text stays text, so that the browser draws every script, and none of it is read as mathematics."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from markupsafe import Markup
from sklearn import metrics

from kernevo.report.effects import Effect
from kernevo.report.plotting import Axes, Figure, MaxNLocator, PercentFormatter, matplotlib
from kernevo.report.scores import Outcome, score_text

BLUE, GREY, ORANGE = "#1f5fbf", "#8a94a3", "#d9730d"
_PALETTE = [BLUE, ORANGE, "#1a936f", "#b5338a", "#7a5bd1", "#c23b3b", "#5c6b7a", "#a38b00"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b8c0cc",
    "axes.labelcolor": "#39424e",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": matplotlib.cycler(color=_PALETTE),  # type: ignore[attr-defined]
    "axes.formatter.offset_threshold": 6,  # years and prices are written out; only digits that would not fit are not
    "grid.color": "#e9edf2",
    "xtick.color": "#5c6b7a",
    "ytick.color": "#5c6b7a",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}

_DAY = 86_400
_DENSITY_CELLS = 36  # along each axis

Arguments = ParamSpec("Arguments")


def chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Markup]:
    @wraps(draw)
    def render(*args: Arguments.args, **options: Arguments.kwargs) -> Markup:
        with (
            matplotlib.rc_context(matplotlib.rcParamsDefault),
            matplotlib.rc_context(_STYLE),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore", UserWarning)  # glyphs that only the browser's fonts have
            figure, text = Figure((4.4, 3.0), layout="constrained"), io.StringIO()
            draw(figure.subplots(), *args, **options)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        svg = text.getvalue()
        svg = re.sub(r"<svg .*?(viewBox=\"[^\"]*\")[^>]*>", r'<svg role="img" \1>', svg[svg.index("<svg ") :], count=1)
        return Markup(re.sub(r'<g id="[^"]*"', "<g", svg))

    return render


def _short(text: object, most: int = 24) -> str:
    name = "".join(c if c.isprintable() else " " for c in str(text))
    return name if len(name) <= most else name[: most - 1] + "…"


def _legend(axes: Axes, names: Sequence[object], **options: Any) -> None:
    """Handles are passed, because matplotlib hides labels that start with an underscore."""
    axes.legend(axes.get_lines()[: len(names)], [_short(name, 18) for name in names], **options)


@chart
def intervals(axes: Axes, rows: Sequence[tuple[str, float, float, float, bool]], metric: str, title: str) -> None:
    """Each row is a name, a score, the ends of its interval, and whether it stands out."""
    for k, (_, score, low, high, is_own) in enumerate(rows):
        colour = BLUE if is_own else GREY
        axes.plot([low, high], [k, k], color=colour, linewidth=2.5, alpha=0.5, solid_capstyle="round")
        axes.plot(score, k, "o", color=colour)
        axes.annotate(score_text(metric, score), (score, k), (0, 7), textcoords="offset points", ha="center", size=8.5)
    axes.set_yticks(range(len(rows)), [_short(row[0]) for row in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.7), xlabel=f"{title}, with 95% interval")
    axes.margins(x=0.12)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if metric == "accuracy":
        left, right = axes.get_xlim()
        axes.set_xticks([tick for tick in axes.get_xticks() if max(left, 0) <= tick <= min(right, 1) + 1e-9])
        axes.xaxis.set_major_formatter(PercentFormatter(1))


@chart
def progress(axes: Axes, generations: Sequence[Mapping[str, Any]], metric: str) -> None:
    steps = [row["generation"] for row in generations]
    marker = "o" if len(steps) < 20 else None
    for key, colour in (("best_so_far", BLUE), ("best", ORANGE), ("mean", GREY)):
        axes.plot(steps, np.array([row[key] for row in generations], float), color=colour, marker=marker, markersize=3)
    _legend(axes, ["best so far", "generation's best", "generation's mean"])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="generation", ylabel=metric.replace("_", " "))


@chart
def sizes(axes: Axes, best: Sequence[tuple[int, float]], metric: str) -> None:
    axes.plot(*zip(*best, strict=True), "o-")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="base kernels in the formula", ylabel=metric.replace("_", " "))


@chart
def usage(axes: Axes, generations: Sequence[Mapping[str, Any]]) -> None:
    parts = sorted({part for row in generations for part in row["usage"]}, key=lambda part: (not part.isalpha(), part))
    shares = [[row["usage"].get(part, 0) / row["candidates"] for row in generations] for part in parts]
    extent = (generations[0]["generation"] - 0.5, generations[-1]["generation"] + 0.5, len(parts) - 0.5, -0.5)
    edges = np.linspace(*extent[:2], len(generations) + 1), np.arange(len(parts) + 1) - 0.5
    axes.pcolormesh(*edges, shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_yticks(range(len(parts)), parts)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="generation", ylim=extent[2:])
    axes.grid(False)


@chart
def effect(axes: Axes, column: Effect, names: Sequence[object], meaning: str) -> None:
    if column.type == "category":
        for values in column.responses.T:
            axes.plot(values, range(len(values)), "o")
        axes.set_yticks(range(len(column.points)), [_short(level or "(missing)") for level in column.points])
        axes.set(xlabel=meaning, ylim=(len(column.points) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(4))
    else:
        axes.plot(column.points, column.responses, "o-", markersize=3)
        axes.set(ylabel=meaning)
        if column.type == "date":
            _label_dates(axes, min(column.points), max(column.points))
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5))
    if len(names) > 1:
        _legend(axes, names)


def _label_dates(axes: Axes, first: float, last: float) -> None:
    """The axis is in seconds. matplotlib's own dates fail as soon as a margin reaches past the years 1 to 9999."""
    ticks = np.linspace(first, last, 3)
    dates_and_times = [text.partition("T") for text in np.datetime_as_string(ticks.astype("M8[s]"))]
    if last - first > 2 * _DAY:
        axes.set_xticks(ticks, [date for date, _, _ in dates_and_times])
    elif first >= 0 and last < _DAY:  # times of day, with no date
        axes.set_xticks(ticks, [time for _, _, time in dates_and_times])
    else:
        axes.set_xticks(ticks, [f"{date}\n{time}" for date, _, time in dates_and_times])


def _thinned(*curves: np.ndarray) -> list[np.ndarray]:
    kept = np.unique(np.linspace(0, len(curves[0]) - 1, 300).astype(int))
    return [curve[kept] for curve in curves]


@chart
def roc(axes: Axes, outcome: Outcome, classes: Mapping[int, object]) -> None:
    assert outcome.probabilities is not None
    for k in classes:
        curve = metrics.roc_curve(outcome.truth == k, outcome.probabilities[:, k], sample_weight=outcome.weight)
        axes.plot(*_thinned(*curve[:2]))
    _finish_square(axes, classes, "false positive rate", "true positive rate")


@chart
def precision_recall(axes: Axes, outcome: Outcome, classes: Mapping[int, object]) -> None:
    assert outcome.probabilities is not None
    for k in classes:
        curve = metrics.precision_recall_curve(
            outcome.truth == k, outcome.probabilities[:, k], sample_weight=outcome.weight
        )
        axes.plot(*_thinned(curve[1][:-1], curve[0][:-1]))
    if len(classes) == 1:
        axes.axhline(
            float(np.average(outcome.truth == next(iter(classes)), weights=outcome.weight)), color=GREY, linestyle=":"
        )
    else:
        _legend(axes, list(classes.values()), loc="lower left")
    axes.set(xlabel="recall", ylabel="precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


@chart
def calibration(axes: Axes, outcome: Outcome) -> None:
    """With more than two classes, of the most probable class."""
    assert outcome.probabilities is not None
    chosen = outcome.positive if outcome.probabilities.shape[1] == 2 else outcome.probabilities.argmax(axis=1)
    stated, hit = outcome.probabilities[np.arange(len(outcome.truth)), chosen], outcome.truth == chosen
    bins = np.array_split(np.argsort(stated, kind="stable"), np.clip(len(stated) // 20, 1, 10))
    points = [
        np.average([stated[b], hit[b]], axis=1, weights=outcome.weight[b]) for b in bins if outcome.weight[b].any()
    ]
    top = min(1.0, 1.1 * float(np.max(points)))
    axes.plot([0, top], [0, top], ":", color=GREY)
    axes.plot(*np.transpose(points), "o-", markersize=4)
    axes.set(xlabel="stated probability", ylabel="observed rate")


@chart
def gains(axes: Axes, curves: Mapping[object, tuple[np.ndarray, np.ndarray]]) -> None:
    for curve in curves.values():
        axes.plot(*_thinned(*curve))
    _finish_square(axes, dict(enumerate(curves)), "share of rows, best first", "share of the class reached")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _finish_square(axes: Axes, classes: Mapping[int, object], across: str, up: str) -> None:
    if len(classes) > 1:
        _legend(axes, list(classes.values()), loc="lower right")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.set(xlabel=across, ylabel=up)


@chart
def predicted_against_actual(axes: Axes, outcome: Outcome) -> None:
    ends = np.array([function([outcome.truth, outcome.predicted]) for function in (np.min, np.max)])
    _density(axes, outcome.truth, outcome.predicted)
    axes.plot(ends, ends, ":", color=ORANGE)
    axes.set(xlabel="actual", ylabel="predicted")


@chart
def residuals(axes: Axes, outcome: Outcome) -> None:
    _density(axes, outcome.predicted, outcome.truth - outcome.predicted)
    axes.axhline(0, linestyle=":", color=ORANGE)
    axes.set(xlabel="predicted", ylabel="actual − predicted")


def _density(axes: Axes, across: np.ndarray, up: np.ndarray) -> None:
    """Counts in cells, so that the page holds no single row's values."""
    centres, counts = np.unique([_cell_centres(across), _cell_centres(up)], axis=1, return_counts=True)
    axes.scatter(centres[0], centres[1], s=8 + 45 * counts / counts.max(), color=BLUE, alpha=0.6, linewidths=0)
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _cell_centres(values: np.ndarray) -> np.ndarray:
    width = np.ptp(values) / _DENSITY_CELLS
    if width == 0:
        return values
    cells = np.minimum((values - values.min()) // width, _DENSITY_CELLS - 1)
    return np.asarray(values.min() + (cells + 0.5) * width)
