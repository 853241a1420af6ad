import re

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVC, EvolvedSVR, load

DAYS = pd.date_range("2021-01-01", periods=1160)


def forecast_of(times, truth, noise, horizon, keys=("only",)):
    """The model, and its RMSE against the noiseless truth."""
    past = len(truth) - horizon
    X = pd.DataFrame({"shop": np.repeat(keys, past), "day": np.tile(times[:past], len(keys))})
    y = np.tile(truth[:past], len(keys)) + np.random.default_rng(0).normal(0, 1, len(X)) * np.resize(noise, len(X))
    model = EvolvedSVR(time_column="day", n_jobs=1, random_state=0).fit(X if len(keys) > 1 else X[["day"]], y)
    errors = model.forecast(horizon)["prediction"].to_numpy() - np.tile(truth[past:], len(keys))
    return model, np.sqrt(np.mean(errors**2))


def sentences(model):
    return " | ".join(term.description for term in model.terms_)


one_and_many = pytest.mark.parametrize("keys", [("only",), ("a", "b", "c")])
pytestmark = pytest.mark.filterwarnings("ignore::kernevo.KernevoNotice")


@one_and_many
def test_a_step_is_a_step(keys, tmp_path):
    model, error = forecast_of(DAYS, 200 - 70.0 * (np.arange(240) >= 120), 4, 50, keys)
    assert "A step in day after 2021-04-30" in sentences(model)
    assert error < 2
    pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "m.onnx")  # which checks itself


@one_and_many
@pytest.mark.parametrize("period", [45, 73, 91])
def test_a_long_clean_cycle(period, keys):
    steps = np.arange(480)
    model, error = forecast_of(DAYS, 50 + 0.02 * steps + 5 * np.cos(2 * np.pi * steps / period), 0.6, 80, keys)
    assert f"A cycle of {period} days" in sentences(model)
    assert error < (0.8 if len(keys) == 1 else 2)  # many series may take the line for a trend that fades


@one_and_many
def test_the_last_day_of_the_month_stays_on_the_calendar(keys, tmp_path):
    model, error = forecast_of(DAYS, 300 + 150.0 * DAYS[:520].is_month_end, 10, 100, keys)
    assert re.search(
        "day of the month in day: the target rises by about (150|49%|50%) on the last day", sentences(model)
    )
    assert error < 6
    pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "m.onnx")


def test_a_holiday_stays_on_its_date():
    model, error = forecast_of(DAYS, 300 - 200.0 * ((DAYS.month == 2) & (DAYS.day == 14)), 5, 60)
    assert "the target falls by about 200 on 14 February" in sentences(model)
    assert error < 8


@pytest.mark.parametrize(("rate", "season"), [(0.03, 0), (0.015, 0.3)])
def test_steady_growth_goes_on_past_the_largest_target(rate, season):
    truth = 40 * np.exp(rate * np.arange(130) + season * np.sin(np.arange(130) * np.pi / 6))
    model, _ = forecast_of(pd.date_range("2005-01-01", periods=130, freq="MS"), truth, 0.02 * truth[:100], 30)
    assert model.forecast(30)["prediction"][-1] == pytest.approx(truth[-1], rel=0.05)


def test_a_level_that_wanders_is_forecast_from_where_it_is():
    truth = 100 + np.random.default_rng(3).normal(size=301).cumsum()
    model, _ = forecast_of(DAYS, truth, 0.1, 1)
    table = model.forecast(30)
    assert table["prediction"][0] == pytest.approx(truth[-2], abs=0.6)
    widths = table["upper"] - table["lower"]
    assert widths[-1] > 1.5 * widths[0]


def test_classes_follow_a_step_too():
    labels = np.random.default_rng(0).random(500) < np.where(np.arange(500) >= 200, 0.9, 0.1)
    model = EvolvedSVC(time_column="day", n_jobs=1, random_state=0).fit({"day": DAYS[:500]}, labels)
    assert model.predict({"day": DAYS[500:520]}).all()


def test_a_long_series_follows_a_step():
    hours = pd.date_range("2021-01-01", periods=8100, freq="h")
    assert forecast_of(hours, 100 + 50.0 * (np.arange(8100) >= 4000), 3, 100)[1] < 2


@one_and_many
@pytest.mark.filterwarnings("ignore:Some rows lie over 3 times as far ahead")
def test_a_daily_cycle_keeps_to_the_local_clock(keys, tmp_path):
    hours = pd.date_range("2024-03-15", periods=500, freq="h", tz="Europe/Berlin")  # which changes on the 31st
    model, error = forecast_of(hours, 10 + 20.0 * ((hours.hour >= 8) & (hours.hour < 18)), 0.5, 140, keys)
    assert error < 1
    model.save(tmp_path / "m.kev")
    assert load(tmp_path / "m.kev").forecast(140).equals(model.forecast(140))
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "m.onnx")
    shops = {"shop": np.full(500, "a", object)} if len(keys) > 1 else {}
    feeds = {"day": hours.as_unit("s").asi8.astype(float), **shops}
    (predictions,) = runtime.InferenceSession(tmp_path / "m.onnx").run(None, feeds)
    assert predictions == pytest.approx(model.predict({"day": hours, **shops}), rel=1e-5)


def test_a_formula_is_tuned_on_fewer_folds_than_usual():
    X = {"day": DAYS[:90]}
    model = EvolvedSVR(kernel="linear(day) + rbf(day)", tune_kernel=True, time_column="day", cv=3, n_jobs=1)
    assert model.fit(X, np.arange(90) + np.sin(np.arange(90))).predict(X)[-1] == pytest.approx(89, abs=3)
