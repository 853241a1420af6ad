"""The section of a model's page on its formula's terms, as a record for the template to lay out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

from kernevo.analysis.captions import (
    MOST_SHOWN_TERMS,
    folds_text,
    no_terms_text,
    outline_of,
    share_text,
    transform_text,
)
from kernevo.analysis.explaining.importance import importances_of
from kernevo.analysis.terms.parts import Parts
from kernevo.analysis.terms.summaries import reading_order, term_summaries
from kernevo.analysis.terms.term import Term
from kernevo.data.geography import is_latitude, is_longitude, is_place
from kernevo.kernels.derived import Derived
from kernevo.kernels.descriptions import MOST_NAMED
from kernevo.model.fitted import Model
from kernevo.report import term_charts
from kernevo.report.fitness import FitnessDisplay
from kernevo.report.responses import Response
from kernevo.report.scores import amount_text
from kernevo.report.sweeps import Sweep, sweep_of
from kernevo.report.term_charts import MOST_CURVES
from kernevo.report.term_effects import TermEffects, map_sweep, thinned_sweep
from kernevo.tables.columns.schema import Table

# These keep the page small and legible.
_MOST_CLASSES_CHARTED_APART = 4
_MOST_NUMBERS_AS_BARS = 3


@dataclass(frozen=True)
class Drawing:
    charts: Sequence[Markup] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class DrawnTerm:
    share: str
    description: str
    folds: str
    drawing: Drawing


@dataclass(frozen=True)
class TermsSection:
    """The formula's largest terms. `left_out` counts the others."""

    outline: str
    terms: Sequence[DrawnTerm]
    left_out: int
    notes: Sequence[str]
    nothing_found: str


def terms_section(model: Model, parts: Parts | None, table: Table | None) -> TermsSection:
    """The section on the terms. They get charts if there are `parts`, and a `table` to say where to draw them."""
    drawn = []
    terms = term_summaries(model)
    for term, place in zip(terms[:MOST_SHOWN_TERMS], reading_order(model) if terms else (), strict=False):
        drawing = Drawing()
        if parts is not None and table is not None:
            drawing = _drawing(TermEffects(parts, parts.each[place], table), importances_of(model).shares)
        drawn.append(DrawnTerm(share_text(term.share), term.description, folds_text(term, model), drawing))
    notes = [note for note in (transform_text(model), _blend_note(model)) if note]
    return TermsSection(outline_of(terms), drawn, len(terms) - len(drawn), notes, no_terms_text(model))


def _blend_note(model: Model) -> str:
    """A note that the model is a blend, or "" if it is not."""
    origin = model.origin
    n_members = model.expansion.n_formulas
    if n_members == 1:
        return ""
    note = f"The model that predicts is a blend of {n_members} formulas."
    if origin.search_score is None or origin.blend_score is None:
        return note
    fitness = FitnessDisplay(origin.scoring)
    alone, blended = (amount_text(fitness.shown(score)) for score in (origin.search_score, origin.blend_score))
    return f"{note} In the search, its {fitness.title} was {blended}, and this formula's {alone} (not test scores)."


def _drawing(effects: TermEffects, importances: np.ndarray) -> Drawing:
    """A term's charts. A remainder beside named terms has none, because they have taken its main effects."""
    term = effects.part.term
    if term.is_remainder and len(effects.parts.each) > 1:
        return Drawing()
    if len(term.inputs) == 1 and isinstance(term.inputs[0], Derived):
        course = effects.along_derived()
        return Drawing([term_charts.curves(course[0], course[1].strongest(MOST_CURVES))] if course else [])
    if len(term.inputs) == 2 and not term.is_additive:
        first, second = (sweep_of(term, name, effects.table, MOST_CURVES) for name in term.inputs)
        if first and second and "levels" in (first.scale, second.scale):
            return _by_level(effects, first, second)
        if first and second and (maps := _maps(effects, first, second)):
            return maps
    return _by_column(effects, importances)


def _by_column(effects: TermEffects, importances: np.ndarray) -> Drawing:
    """A chart for each of the term's columns that matter most to the model."""
    term = effects.part.term
    sweeps = _leading_sweeps(term, effects.table, importances)
    notes = _notes_on_cycles(sweeps)
    if len(term.inputs) > MOST_NAMED:
        notes.append(f"Of its {len(term.inputs):,} columns, these matter most to the model.")
    if len(term.inputs) > 1:
        sweeps = [thinned_sweep(sweep) for sweep in sweeps]
        if not term.is_additive:
            notes.append("Each chart is averaged over the term's other columns.")
    charts = [_series_chart(sweep, effects.along([sweep]).strongest(MOST_CURVES)) for sweep in sweeps]
    return Drawing(charts, notes) if charts else Drawing()


def _leading_sweeps(term: Term, table: Table, importances: np.ndarray) -> list[Sweep]:
    """Sweeps of the term's most important columns.

    The kernel's own weights would mislead, since a column that is nearly always zero can have a large weight and do
    little.
    """
    places = term.places
    plain = [name for name in term.inputs if name in places]
    leading = sorted(plain, key=lambda name: -importances[places[name]])[:MOST_NAMED]
    sweeps = [sweep_of(term, name, table, _MOST_NUMBERS_AS_BARS) for name in leading]
    return [sweep for sweep in sweeps if sweep is not None]


def _by_level(effects: TermEffects, first: Sweep, second: Sweep) -> Drawing:
    """A series for each level of one column, along the other."""
    by_levels = [sweep for sweep in (first, second) if sweep.scale == "levels"]
    series = min(by_levels, key=lambda sweep: len(sweep.points))
    along = second if series is first else first
    charts = []
    for response in effects.along([along, series]).strongest(_MOST_CLASSES_CHARTED_APART).each():
        by_level = replace(response, values=response.values[:, :, 0], labels=series.labels, usual=None)
        charts.append(
            _series_chart(along, replace(by_level.strongest(MOST_CURVES), usual=response.usual), series.title)
        )
    return Drawing(charts, _notes_on_cycles([first, second]))


def _maps(effects: TermEffects, first: Sweep, second: Sweep) -> Drawing | None:
    """A map of the term for each class that is drawn, or None if the maps would be blank."""
    across, up = (map_sweep(sweep) for sweep in sorted((first, second), key=_uprightness))
    surface = effects.over(across, up)
    is_blank = np.isnan(surface.values)
    if is_blank.all():
        return None
    notes = _notes_on_cycles([first, second])
    if is_blank.any():
        notes.append("It is blank far from the data.")
    is_geographic = is_place([across.title, up.title])
    responses = surface.strongest(_MOST_CLASSES_CHARTED_APART).each()
    return Drawing([term_charts.surface(across, up, response, is_geographic) for response in responses], notes)


def _uprightness(sweep: Sweep) -> int:
    """Longitudes and dates run across a map, and latitudes up it."""
    if is_longitude(sweep.title) or sweep.scale != "number":
        return -1
    return 1 if is_latitude(sweep.title) else 0


def _series_chart(sweep: Sweep, response: Response, legend_title: str | None = None) -> Markup:
    if sweep.scale == "levels":
        return term_charts.bars(sweep, response, legend_title)
    return term_charts.curves(sweep, response, legend_title)


def _notes_on_cycles(sweeps: Sequence[Sweep]) -> list[str]:
    return ["The last whole cycle is drawn."] if any(sweep.period for sweep in sweeps) else []
