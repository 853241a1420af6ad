"""The seasonal-naive baseline, against the last season written out by position."""

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVR, InputError, compare
from kernevo.estimators.seasonal_naive import SeasonalNaive

#: Each has 150 times, and a season of so many.
CLOCKS = {
    "hours": (pd.date_range("2022-01-01", periods=150, freq="h"), 24),
    "days": (pd.date_range("2022-01-01", periods=150), 7),
    "months": (pd.date_range("2010-01-01", periods=150, freq="MS"), 12),
    "quarters": (pd.date_range("1980-01-01", periods=150, freq="QS"), 4),
    "decimal year": (np.round(2000 + np.arange(150) / 12, 3), 12),
    "counter": (np.arange(150), 9),
}


def seasonal(season, count=150):
    rng = np.random.default_rng(0)
    steps = np.arange(count)
    return 0.02 * steps + 3 * np.sin(2 * np.pi * steps / season) + rng.normal(0, 0.3, count)


def series(clock):
    times, season = CLOCKS[clock]
    return pd.DataFrame({"when": times, "a": np.random.default_rng(1).normal(size=150)}), seasonal(season)


def last_season_rmse(y, season):
    """Of the last 30 values, forecast from the 120 before them."""
    return np.sqrt(np.mean((y[120:] - np.resize(y[120 - season : 120], 30)) ** 2))


def fitted(times, y, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    return SeasonalNaive.for_each(np.zeros(len(y), int), np.asarray(times, float), y, weight, is_date=False)[0]


@pytest.mark.parametrize("clock", CLOCKS)
def test_it_repeats_the_last_season_of_shuffled_rows(clock):
    X, y = series(clock)
    order = np.random.default_rng(0).permutation(150)
    result = compare(X.iloc[order], y[order], ["seasonal-naive", "majority"], time_column="when")
    assert result.methods["seasonal-naive"]["test"]["rmse"] == pytest.approx(last_season_rmse(y, CLOCKS[clock][1]))


@pytest.mark.parametrize("kind", ["noise", "walk", "line", "constant", "short"])
def test_with_no_season_it_holds_the_last_value(kind):
    noise = np.random.default_rng(0).normal(size=200)
    y = {
        "noise": noise,
        "walk": noise.cumsum(),
        "line": 3.0 * np.arange(200),
        "constant": np.full(200, 5.0),
        "short": noise[:3],
    }[kind]
    np.testing.assert_array_equal(fitted(np.arange(len(y)), y).predict(len(y) + np.arange(20.0)), y[-1])


def test_rows_of_one_time_give_their_weighted_mean():
    y = seasonal(7, 70)
    model = fitted(np.tile(np.arange(70), 2), np.r_[y, y + 4], np.repeat([3.0, 1.0], 70))
    np.testing.assert_allclose(model.predict(70 + np.arange(7.0)), y[-7:] + 1)


def test_a_gap_is_filled_from_the_season_before_and_a_missing_time_from_the_end():
    y = seasonal(7, 70)
    model = fitted(np.delete(np.arange(70), 65), np.delete(y, 65))
    np.testing.assert_array_equal(model.predict(np.array([71, 72, 73, np.nan])), y[[64, 58, 66, 69]])


def test_test_rows_of_ones_own_are_forecast_by_their_times():
    X, y = series("counter")
    test = {"X_test": X[:119:-1], "y_test": y[:119:-1]}
    result = compare(X[:120], y[:120], time_column="when", max_evaluations=4, **test)
    assert result.methods["seasonal-naive"]["test"]["rmse"] == pytest.approx(last_season_rmse(y, 9))


@pytest.mark.parametrize(("time_column", "task"), [(False, "regression"), ("when", "classification")])
def test_it_needs_times_and_a_numeric_target(time_column, task):
    X, y = series("days")
    y = y if task == "regression" else y > 1
    with pytest.raises(InputError, match="seasonal-naive needs a numeric target, and a time_column"):
        compare(X, y, ["seasonal-naive", "majority"], time_column=time_column)


@pytest.mark.parametrize("flags", [(), ("--time-column", "when"), ("--no-time-column",)])
def test_the_command_adds_it_for_a_time_column(flags, cli):
    X, y = series("days")
    X.assign(y=y).to_csv("rows.csv", index=False)
    methods = cli("compare", "rows.csv", "--evaluations", 4, "--json", *flags).json["methods"]
    assert set(methods) - {"auto", "grid", "logistic", "boosting", "majority"} == (
        set() if "--no-time-column" in flags else {"seasonal-naive"}
    )


@pytest.mark.parametrize("clock", ["months", "counter"])
def test_the_report_has_it(clock, tmp_path):
    X, y = series(clock)
    model = EvolvedSVR(time_column="when", max_evaluations=4, random_state=0).fit(X[:120], y[:120])
    model.report(tmp_path / "report.html", X[120:], y[120:])
    row = (tmp_path / "report.html").read_text().rpartition("Seasonal naive")[2].partition("</tr>")[0]
    assert f"{last_season_rmse(y, CLOCKS[clock][1]):.4g}" in row


def test_the_report_leaves_out_test_rows_without_a_target(tmp_path):
    X, y = series("days")
    model = EvolvedSVR(time_column="when", max_evaluations=4, random_state=0).fit(X[:120], y[:120])
    with pytest.warns(match="Left out 10 test rows"):
        model.report(tmp_path / "report.html", X[110:], np.r_[np.full(10, np.nan), y[120:]])
    row = (tmp_path / "report.html").read_text().rpartition("Seasonal naive")[2].partition("</tr>")[0]
    assert f"{last_season_rmse(y, 7):.4g}" in row
