"""The charts of a formula's terms, and of a model over time. The decorator `chart` supplies each function's axes."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from kernevo.report import labels
from kernevo.report.forecast import Course
from kernevo.report.labels import LONGEST_AXIS_LABEL, legend, shortened
from kernevo.report.plotting import Axes, Axis, MaxNLocator
from kernevo.report.responses import Response
from kernevo.report.svg import BLUE, GREEN, GREY, ORANGE, chart, wide_chart
from kernevo.report.sweeps import Sweep

MOST_CURVES = 6  # in one chart
_MOST_MARKED_POINTS = 31  # more markers would run together
_BARS_HEIGHT = 0.75  # of all the bars of one level, in steps between levels
_COLOUR_PERCENTILE = 99  # so that one peak does not wash the rest of a map out
_WIDE_DATE_TICKS = 8
_MOST_POINTS_OF_A_THICK_LINE = 200
_THIN = 0.8  # a line's width
_HIGHEST_LATITUDE = 80
_LOPSIDED_MAP = 3  # a map whose sides differ by more than this factor is not drawn to scale
FITTED = "fitted"
HELD_OUT = "held-out forecast"
FUTURE = "future"
_COURSE_COLOURS = {FITTED: BLUE, HELD_OUT: ORANGE, FUTURE: GREEN}
_DATE_LABELLERS: dict[str, Callable[[Axis, float, float], None]] = {
    "date": labels.label_calendar,
    "day": labels.label_hours,
    "week": labels.label_weekdays,
    "year": labels.label_months,
}


@chart
def curves(axes: Axes, sweep: Sweep, response: Response, legend_title: str | None = None) -> None:
    """A curve for each of the response's labels."""
    marker = "o" if len(sweep.points) <= _MOST_MARKED_POINTS and sweep.period else None
    width = _THIN if len(sweep.points) > _MOST_POINTS_OF_A_THICK_LINE else None
    axes.plot(sweep.points, _heights(response), marker=marker, markersize=3, linewidth=width)
    legend(axes, response.labels, title=legend_title and shortened(legend_title))
    if response.usual is None or len(response.usual) == 1:
        axes.axhline(0 if response.usual is None else response.usual[0], color=GREY, linestyle=":")
    axes.set(ylim=_reaching(axes.get_ylim(), response))
    _label(axes.xaxis, sweep)
    _label_response(axes.yaxis, response)


@chart
def bars(axes: Axes, sweep: Sweep, response: Response, legend_title: str | None = None) -> None:
    """For each level, a bar for each of the response's labels."""
    n_levels, n_bars = response.values.shape
    height = _BARS_HEIGHT / n_bars
    offsets = height * (np.arange(n_bars) - (n_bars - 1) / 2)
    drawn = [axes.barh(np.arange(n_levels) + offsets[k], _heights(response)[:, k], height) for k in range(n_bars)]
    if n_bars > 1:
        texts = [shortened(label) for label in response.labels]
        title = legend_title and shortened(legend_title)
        axes.legend(drawn, texts, title=title, loc="upper left", bbox_to_anchor=(1, 1))
    axes.axvline(0, color=GREY, linewidth=_THIN)
    axes.set_yticks(range(n_levels), [shortened(level) for level in sweep.labels])
    axes.set(ylabel=shortened(sweep.title, LONGEST_AXIS_LABEL), ylim=(n_levels - 0.5, -0.5))
    axes.set(xlim=_reaching(axes.get_xlim(), response))
    axes.xaxis.set_major_locator(MaxNLocator(nbins=4))
    _label_response(axes.xaxis, response)
    axes.grid(False, axis="y")


@chart
def surface(axes: Axes, across: Sweep, up: Sweep, response: Response, is_geographic: bool) -> None:
    """A map of a response with one label. It is blank where that is NaN."""
    values = response.values[:, :, 0].T
    limit = max(np.nanpercentile(np.abs(values), _COLOUR_PERCENTILE), response.reach) or 1
    extent = (across.points[0], across.points[-1], up.points[0], up.points[-1])
    centre = 0 if response.usual is None else response.usual[0]
    image = axes.imshow(centre + values, "coolwarm", origin="lower", extent=extent, aspect="auto")
    image.set_clim(centre - limit, centre + limit)
    image.set_interpolation("none")  # the page then holds a pixel for each cell
    if is_geographic:
        _draw_to_scale(axes, across, up)
    colour_bar = axes.figure.colorbar(image, ax=axes)
    _label_response(colour_bar.ax.yaxis, response)
    colour_bar.ax.set_frame_on(False)
    _label(axes.xaxis, across)
    _label(axes.yaxis, up)
    is_drawn = ~np.isnan(values)
    axes.set(xlim=_drawn_range(across, is_drawn.any(axis=0)), ylim=_drawn_range(up, is_drawn.any(axis=1)))
    axes.grid(False)


def _drawn_range(sweep: Sweep, is_drawn: np.ndarray) -> tuple[float, float]:
    """The range of the drawn cells along one side of a map, so that no margin is all blank."""
    edges = np.linspace(sweep.points[0], sweep.points[-1], len(sweep.points) + 1)
    cells = np.flatnonzero(is_drawn)
    return edges[cells[0]], edges[cells[-1] + 1]


def _draw_to_scale(axes: Axes, longitude: Sweep, latitude: Sweep) -> None:
    """Sets a map's aspect. A degree of longitude is shorter than one of latitude, by the cosine of the latitude."""
    if np.abs(latitude.points).max() > _HIGHEST_LATITUDE:
        return
    aspect = 1 / math.cos(math.radians(latitude.points.mean()))
    height_over_width = aspect * np.ptp(latitude.points) / np.ptp(longitude.points)
    if 1 / _LOPSIDED_MAP < height_over_width < _LOPSIDED_MAP:
        axes.set_aspect(aspect)


@wide_chart
def forecast(axes: Axes, time: Sweep, courses: Mapping[str, Course], title: str) -> None:
    """The predictions of each course, keyed by its label, over the actual values in grey."""
    for label, course in courses.items():
        axes.plot(course.times, course.predicted, color=_COURSE_COLOURS[label], linewidth=1.2, zorder=3)
    for course in courses.values():
        if course.actual is not None:
            axes.plot(course.times, course.actual, ".-", color=GREY, linewidth=0.6, markersize=3)
    for label, course in courses.items():
        if course.band is not None:
            axes.fill_between(course.times, *course.band.T, color=_COURSE_COLOURS[label], alpha=0.22, linewidth=0)
    labels.label_amounts(axes.yaxis)
    names = list(courses)
    if any(course.actual is not None for course in courses.values()):
        names.append("actual")
    legend(axes, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=len(courses) + 1)
    axes.set(xlabel=shortened(time.title, LONGEST_AXIS_LABEL), ylabel=title)
    if time.scale == "date":
        times = np.concatenate([course.times for course in courses.values()])
        labels.label_calendar(axes.xaxis, times.min(), times.max(), _WIDE_DATE_TICKS)


def _heights(response: Response) -> np.ndarray:
    """Classes are drawn at their chances, and a number by its change."""
    return response.values if response.usual is None else response.usual + response.values


def _reaching(limits: tuple[float, float], response: Response) -> tuple[float, float]:
    low, high = limits
    if response.usual is None:
        return min(low, -response.reach), max(high, response.reach)
    return 0, max(high, min(response.usual.max() + response.reach, 1))


def _label_response(axis: Axis, response: Response) -> None:
    axis.set_label_text(response.title)
    if response.is_logarithmic:
        labels.label_factors(axis)
    elif response.usual is not None:
        labels.label_percentages(axis)
    else:
        labels.label_amounts(axis)


def _label(axis: Axis, sweep: Sweep) -> None:
    axis.set_label_text(shortened(sweep.title, LONGEST_AXIS_LABEL))
    if sweep.scale in _DATE_LABELLERS:
        _DATE_LABELLERS[sweep.scale](axis, sweep.points[0], sweep.points[-1])
    else:
        axis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3))
        labels.label_amounts(axis)
