"""The section of a model's page on time, as a record for the template to lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

from kernevo.analysis.terms.parts import Parts
from kernevo.analysis.terms.term import column_places
from kernevo.model.fitted import Model
from kernevo.report import term_charts
from kernevo.report.coverage import USUAL_COVERAGE
from kernevo.report.forecast import Course, Timeline
from kernevo.report.labels import LONGEST_AXIS_LABEL, shortened
from kernevo.report.sweeps import Sweep
from kernevo.report.term_charts import MOST_CURVES
from kernevo.tables.labelled import Dataset


@dataclass(frozen=True)
class TimeSection:
    """`part_charts` are keyed by title. If the forecast has a band, `close_up_chart` shows it without the past."""

    forecast_chart: Markup
    close_up_chart: Markup | None
    notes: Sequence[str]
    part_charts: Mapping[str, Markup]


def time_section(
    model: Model, parts: Parts | None, training: Dataset | None, test: Dataset | None
) -> TimeSection | None:
    """The forecast and the formula's parts, if there is one series, and rows to draw them on."""
    name = model.origin.time_column
    places = column_places(model)
    if name is None or name not in places or model.schema.series:
        return None
    timeline = Timeline(model, places[name])
    courses = _courses(timeline, training, test)
    if not courses:
        return None
    banded = {label: course for label, course in courses.items() if course.band is not None}

    notes = []
    if banded:
        notes.append(f"The band is the {USUAL_COVERAGE:.0%} prediction interval of a row.")
    if any(course.is_averaged for course in courses.values()):
        notes.append("Each point is the mean of the rows at or near its time.")
    if term_charts.FUTURE not in courses:
        notes.append("It stops at the last row, because the model needs the values of other columns.")
    elif term_charts.HELD_OUT in courses:
        notes.append("The future is forecast by the model that has not seen the held-out rows.")
    time = _axis(timeline)
    part_charts = {}
    if training is not None and parts is not None:
        for component in timeline.components(parts, training):
            response = component.response.strongest(MOST_CURVES)
            part_charts[component.title] = term_charts.curves(replace(time, points=component.times), response)
    title = _forecast_title(timeline)
    close_up = term_charts.forecast(time, banded, title) if banded else None
    return TimeSection(term_charts.forecast(time, courses, title), close_up, notes, part_charts)


def course_chart(model: Model, training: Dataset, test: Dataset | None) -> Markup:
    """The chart of the fit and the forecast of one series."""
    timeline = Timeline(model, column_places(model)[str(model.origin.time_column)])
    return term_charts.forecast(_axis(timeline), _courses(timeline, training, test), _forecast_title(timeline))


def _courses(timeline: Timeline, training: Dataset | None, test: Dataset | None) -> dict[str, Course]:
    """The fitted, held-out and future courses, keyed by their labels. There are none if no row has a time."""
    known = {term_charts.FITTED: training, term_charts.HELD_OUT: test}
    attempts = {
        label: timeline.course(rows, is_forecast=rows is test) for label, rows in known.items() if rows is not None
    }
    if any(attempts.values()):
        attempts[term_charts.FUTURE] = timeline.future([rows.table for rows in known.values() if rows is not None])
    return {label: course for label, course in attempts.items() if course is not None}


def _axis(timeline: Timeline) -> Sweep:
    name = str(timeline.model.origin.time_column)
    return Sweep(name, timeline.place, "date" if timeline.is_date else "number", np.empty(0))


def _forecast_title(timeline: Timeline) -> str:
    if timeline.charted_class is not None:
        return f"rate of class {shortened(timeline.charted_class)}"
    return shortened(timeline.model.origin.target or "the target", LONGEST_AXIS_LABEL)
