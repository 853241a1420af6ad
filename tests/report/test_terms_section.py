"""A term's charts, against the effects that were planted in a table."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from examples import estimator
from kernevo.analysis.terms.parts import Parts
from kernevo.analysis.terms.summaries import term_summaries
from kernevo.report.sweeps import sweep_of
from kernevo.report.term_effects import TermEffects, map_sweep
from kernevo.report.terms_section import terms_section
from kernevo.tables.labelled import Dataset

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LEVELS = {"high": 2.0, "low": -1.5, "mid": 0.0}
FORMULA = "linear(size) + rbf(latitude, longitude, gamma=0.3) + rbf(grade)"


def houses(count=300):
    """None lies in the north-east."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (count, 3)), columns=["size", "longitude", "latitude"])
    X["grade"] = rng.choice(list(LEVELS), count)
    X = X[(X.longitude < 6) | (X.latitude < 6)]
    return X, 0.5 * X["size"] + place_effect(X.longitude, X.latitude) + X.grade.map(LEVELS)


def place_effect(longitude, latitude):
    return np.sin(longitude / 3) * (latitude - 3) / 2


def fitted(X, y, formula=FORMULA, task="regression", **settings):
    """The model, its formula's parts, and its training table."""
    if task == "regression":
        settings = {"target_transform": None, **settings}
    model = estimator(task, kernel=formula, C=100, **settings).fit(X, y).model_
    table = model.table(X)
    return model, Parts.on(model, Dataset.of(table, np.asarray(y), model.task, None)), table


def along(_, parts, table, column):
    (part,) = [part for part in parts.each if column in part.term.columns]
    sweep = sweep_of(part.term, column, table, 3)
    return sweep, TermEffects(parts, part, table).along([sweep])


def texts(svg):
    return [html.unescape(text) for text in re.findall(r"<text[^>]*>([^<]*)</text>", svg)]


def charts_by_outline(model, parts, table):
    drawn = terms_section(model, parts, table).terms
    return {term.outline: each.drawing.charts for term, each in zip(term_summaries(model), drawn, strict=True)}


@pytest.mark.parametrize(
    ("transform", "undo", "title"),
    [(None, np.asarray, "change in the target"), ("log", np.exp, "factor on the target"), ("sqrt", np.square, "√")],
)
def test_curves_and_bars_are_the_planted_effects_on_the_scale_that_was_learned(transform, undo, title):
    X, y = houses()
    model, parts, table = fitted(X, undo(2 + y / 10), target_transform=transform)
    sweep, response = along(model, parts, table, "size")
    np.testing.assert_allclose(response.values[:, 0], 0.05 * (sweep.points - X["size"].mean()), atol=0.01)
    assert title in response.title
    assert response.is_logarithmic == (transform == "log")

    sweep, response = along(model, parts, table, "grade")
    planted = np.array([LEVELS[level] for level in sweep.points]) - X.grade.map(LEVELS).mean()
    np.testing.assert_allclose(response.values[:, 0], planted / 10, atol=0.01)


def test_under_a_log_every_chart_shows_factors():
    X, y = houses()
    section = terms_section(*fitted(X, np.exp(y / 10), target_transform="log"))
    assert all("×1" in texts(term.drawing.charts[0]) for term in section.terms)
    assert section.notes == ["The terms add up to the log of the target, so their effects multiply."]


def test_a_map_is_the_planted_surface_and_is_blank_far_from_the_rows():
    X, y = houses()
    model, parts, table = fitted(X, y)
    (part,) = [part for part in parts.each if len(part.term.columns) == 2]
    across, up = (map_sweep(sweep_of(part.term, name, table, 3)) for name in ("longitude", "latitude"))
    values = TermEffects(parts, part, table).over(across, up).values[:, :, 0]
    longitude, latitude = np.meshgrid(across.points, up.points, indexing="ij")
    planted = place_effect(longitude, latitude) - place_effect(X.longitude, X.latitude).mean()
    assert np.nanmean(np.abs(values - planted)) < 0.05 * planted.std()
    assert np.isnan(values[(longitude > 8) & (latitude > 8)]).all()
    assert np.isnan(values[(longitude < 6) & (latitude < 6)]).mean() < 0.05

    (chart,) = charts_by_outline(model, parts, table)["rbf(latitude, longitude)"]
    assert texts(chart).index("longitude") < texts(chart).index("latitude")  # the axis across is written first


def test_a_map_has_no_gaps_between_the_values_of_a_count():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rooms": rng.integers(1, 9, 600), "age": rng.uniform(0, 1, 600)})
    _, parts, table = fitted(X, X.rooms * X.age, "rbf(rooms, age, gamma=0.1)")
    (part,) = parts.each
    across, up = (map_sweep(sweep_of(part.term, name, table, 3)) for name in part.term.columns)
    assert np.isnan(TermEffects(parts, part, table).over(across, up).values).mean() < 0.05


def test_a_term_on_more_columns_is_averaged_over_the_others():
    X, y = houses()
    model, parts, table = fitted(X, y, "rbf(size, longitude, latitude, grade, gamma=0.1)")
    sweep, response = along(model, parts, table, "size")
    assert np.polyfit(sweep.points, response.values[:, 0], 1)[0] == pytest.approx(0.5, abs=0.05)
    (term,) = terms_section(model, parts, table).terms
    assert len(term.drawing.charts) == 4
    assert term.drawing.notes == ["Each chart is averaged over the term's other columns."]


@pytest.mark.parametrize(("positive", "sign"), [("large", 1), ("small", -1)])
def test_two_classes_are_drawn_towards_the_positive_one(positive, sign):
    X, _ = houses()
    y = np.where(X["size"] + X.longitude > 9, "large", "small")
    _, response = along(*fitted(X, y, "linear(size)", "binary", pos_label=positive), "size")
    assert (sign * np.diff(response.values[:, 0]) > 0).all()
    assert response.title == f"chance of “{positive}”"
    assert 0 < (response.usual + response.values).min() < 0.2 < 0.8 < (response.usual + response.values).max() < 1


@pytest.mark.parametrize("method", ["auto", "gp"])  # one against the rest, and one against one
def test_each_of_many_classes_leads_where_it_lives(method):
    X, _ = houses()
    y = np.array(["small", "medium", "large"])[np.digitize(X["size"] + np.sin(9 * X.longitude), [3, 7])]
    sweep, response = along(*fitted(X, y, "rbf(size)", "multiclass", method=method), "size")
    chances = response.usual + response.values
    leaders = [response.labels[chances[np.searchsorted(sweep.points, size)].argmax()] for size in (1, 5, 9)]
    assert leaders == ["small", "medium", "large"]


def test_a_category_beside_a_number_has_a_curve_for_each_level_and_its_text_stays_text():
    X, y = houses()
    X = X.assign(grade=X.grade.replace("low", "_<b>$low$</b>"))
    (chart,) = charts_by_outline(*fitted(X, y, "rbf(grade) * linear(size)"))["rbf(grade) * linear(size)"]
    assert {"grade", "size", "high", "mid", "_<b>$low$</b>"} <= set(texts(chart))
    assert "<b>" not in chart


def test_a_week_is_drawn_from_monday():
    X = pd.DataFrame({"date": pd.date_range("2024-01-03", periods=70)})
    y = 3.0 * (X.date.dt.day_name() == "Friday") + np.random.default_rng(0).normal(size=70)
    model, parts, table = fitted(X, y, "periodic(date, period=7)")
    _, response = along(model, parts, table, "date")
    assert response.values[:, 0].argmax() == 4
    (chart,) = charts_by_outline(model, parts, table)["periodic(date)"]
    assert texts(chart)[:8] == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "Mon"]


def test_without_signal_nothing_is_drawn():
    model, _, table = fitted(*houses())
    assert terms_section(replace(model, origin=replace(model.origin, has_signal=False)), None, table).terms == []


def test_a_tiny_term_looks_tiny():
    X, _ = houses()
    y = 10 * X["size"] + 0.01 * X.latitude + X.longitude
    (chart,) = charts_by_outline(*fitted(X, y, "linear(size) + linear(latitude)"))["linear(latitude)"]
    assert {"−20", "20"} <= set(texts(chart))
