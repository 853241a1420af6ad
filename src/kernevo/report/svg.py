"""Drawing a chart as inline SVG.

Text stays text, so that the browser draws every script, and none of it is read as mathematics.
"""

import io
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from markupsafe import Markup

from kernevo.report.plotting import Axes, Figure, matplotlib
from kernevo.runtime.warning_filters import ignoring_warning

BLUE = "#1f5fbf"
GREY = "#8a94a3"
ORANGE = "#d9730d"
GREEN = "#1a936f"
_PALETTE = [BLUE, ORANGE, GREEN, "#b5338a", "#7a5bd1", "#c23b3b", "#5c6b7a", "#a38b00"]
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
#: matplotlib warns of glyphs that only the browser's fonts have, and of labels too long to lay out.
_HARMLESS_WARNINGS = "Glyph|Matplotlib currently does not support|constrained_layout not applied"
_FIGURE_INCHES = (4.4, 3.0)
_WIDE_FIGURE_INCHES = (8.0, 3.9)
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

Arguments = ParamSpec("Arguments")


def chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Markup]:
    """Turns a function that draws on axes into one that takes its other arguments and returns an <svg> element."""
    return _rendering(draw, _FIGURE_INCHES)


def wide_chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Markup]:
    """As `chart`, for the whole width of the page."""
    return _rendering(draw, _WIDE_FIGURE_INCHES)


def _rendering(
    draw: Callable[Concatenate[Axes, Arguments], None], inches: tuple[float, float]
) -> Callable[Arguments, Markup]:
    @wraps(draw)
    def render(*args: Arguments.args, **options: Arguments.kwargs) -> Markup:
        document = io.StringIO()
        with (
            ignoring_warning(_HARMLESS_WARNINGS),  # threads take turns in it, which guards the settings too
            matplotlib.rc_context(matplotlib.rcParamsDefault),
            matplotlib.rc_context(_STYLE),
        ):
            figure = Figure(inches, layout="constrained")
            draw(figure.subplots(), *args, **options)
            figure.savefig(document, format="svg", metadata=_NO_METADATA)
        return _inline(document.getvalue())

    return render


def _inline(document: str) -> Markup:
    """A document's <svg> element, without its fixed size, and without the group ids that other charts would repeat."""
    element = document[document.index("<svg ") :]
    element = re.sub(r'<svg .*?(viewBox="[^"]*")[^>]*>', r'<svg role="img" \1>', element, count=1)
    element = re.sub(r'<g id="[^"]*"', "<g", element)
    return Markup(element)
