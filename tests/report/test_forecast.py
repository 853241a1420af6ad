"""A model over time, against the trend and cycle that were planted in a series."""

import numpy as np
import pandas as pd
import pytest

from examples import estimator
from kernevo.analysis.terms.parts import Parts
from kernevo.data.times import SECONDS_A_DAY
from kernevo.report.forecast import Timeline
from kernevo.tables.labelled import Dataset

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

START = pd.Timestamp("2024-01-01")
FORMULA = "linear(date) + periodic(date, period=7)"


def trend(days):
    return 2 + days / 100


def week(days):
    return 0.3 * np.sin(2 * np.pi * days / 7)


def days_of(seconds):
    return (seconds - START.timestamp()) / SECONDS_A_DAY


def series(count):
    days = np.arange(count)
    return pd.DataFrame({"date": START + pd.to_timedelta(days, unit="D")}), trend(days) + week(days)


def timeline_and_rows(X, y, formula=FORMULA, transform=None):
    settings = {"kernel": formula, "C": 100, "time_column": "date", "target_transform": transform}
    model = estimator("regression", **settings).fit(X, y).model_
    return Timeline(model, 0), Dataset.of(model.table(X), y, "regression", None)


def components(timeline, rows):
    return timeline.components(Parts.on(timeline.model, rows), rows)


@pytest.mark.parametrize(("transform", "undo"), [(None, np.asarray), ("log", np.exp), ("sqrt", np.square)])
def test_the_parts_are_the_planted_ones_and_the_forecast_is_in_the_targets_units(transform, undo):
    X, y = series(98)
    timeline, rows = timeline_and_rows(X, undo(y), transform=transform)
    parts = {part.title: part for part in components(timeline, rows)}
    assert list(parts) == ["The trend", "The cycle of 7 days", "What the formula leaves unexplained"]
    for part, planted in zip(parts.values(), (trend, week, np.zeros_like), strict=True):
        expected = planted(days_of(part.times))
        np.testing.assert_allclose(part.response.values[:, 0], expected - expected.mean(), atol=0.04)

    np.testing.assert_allclose(timeline.course(rows).actual, undo(y))
    future = timeline.future([rows.table])
    days = days_of(future.times)
    np.testing.assert_allclose(days, np.arange(97, 117))
    later = pd.DataFrame({"date": START + pd.to_timedelta(days, unit="D")})
    np.testing.assert_allclose(future.predicted, timeline.model.predict(later))
    np.testing.assert_allclose(future.predicted, undo(trend(days) + week(days)), rtol=0.06)


def test_a_long_series_is_averaged_but_its_cycle_is_not():
    timeline, rows = timeline_and_rows(*series(900))
    assert timeline.course(rows).is_averaged
    cycle = components(timeline, rows)[1]
    assert cycle.title == "The cycle of 7 days (the last 16)"
    np.testing.assert_allclose(days_of(cycle.times), np.arange(899 - 16 * 7, 900))


def test_there_is_no_future_without_the_other_columns():
    X, y = series(60)
    price = np.random.default_rng(0).normal(size=60)
    timeline, rows = timeline_and_rows(X.assign(price=price), y + price, f"{FORMULA} + linear(price)")
    assert timeline.future([rows.table]) is None
    assert "The terms with other columns" in [part.title for part in components(timeline, rows)]


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("time", ["date", "counter", "matrix"])
def test_the_page_has_the_forecast(task, time, tmp_path):
    X, y = series(120)
    time_column = "date"
    if time == "counter":
        X = pd.DataFrame({"date": np.arange(120)})
    if time == "matrix":
        X = np.arange(120.0)[:, None]
        time_column = 0
    if task != "regression":
        y = np.digitize(week(np.arange(120)), [0.1] if task == "binary" else [-0.2, 0.2])
    formula = FORMULA.replace("date", "column1") if time == "matrix" else FORMULA
    model = estimator(task, kernel=formula, C=10, time_column=time_column).fit(X[:100], y[:100])
    model.report(tmp_path / "report.html", X[100:], y[100:])
    page = (tmp_path / "report.html").read_text()
    section = page[page.index('id="columns"') : page.index('id="actions"')]
    assert all(words in section for words in (">held-out forecast<", ">future<", "The trend", "The cycle of 7"))
    assert ("90% prediction interval" in section) == (task == "regression")
