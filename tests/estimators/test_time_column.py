"""`time_column`: folds run forward, and the column is one that a formula can name."""

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVC, EvolvedSVR, InputError, compare, load
from kernevo.errors import recorded_warnings

QUICK = {"max_evaluations": 4, "random_state": 0}
CLOCKS = {
    "date": pd.date_range("2022-01-01", periods=120),
    "decimal year": 2000 + np.arange(120) / 12,
    "counter": np.arange(120),
    "several rows a time": np.arange(120) // 3,
}


def series(clock="counter"):
    rng = np.random.default_rng(0)
    a = rng.normal(size=120)
    y = np.arange(120) / 20 + a + rng.normal(0, 0.1, 120)
    return pd.DataFrame({"a": a, "When": CLOCKS[clock]}), y


def said_by(call, *arguments):
    with recorded_warnings() as said:
        call(*arguments)
    return list(said)


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("kind", [EvolvedSVR, EvolvedSVC])
def test_folds_run_forward_on_shuffled_rows(kind, clock):
    X, y = series(clock)
    order = np.random.default_rng(0).permutation(120)
    y = y if kind is EvolvedSVR else X.a.to_numpy() + np.sin(np.arange(120)) > 0
    model = kind(time_column="when", **QUICK)
    assert said_by(model.fit, X.iloc[order], y[order]) == []
    assert model.run_.configuration.time_column == model.model_.origin.time_column == "When"
    objective = model.run_.objective
    times = objective.data.features.select(["When"], in_own_units=True)[:, 0]
    assert len(objective.folds) == 5
    for train, validation in zip(objective.folds.train, objective.folds.validation, strict=True):
        assert times[train].max() < times[validation].min()
    assert model.refit(X, y).model_.origin.time_column == "When"


@pytest.mark.parametrize("label", [1, "column2"])
@pytest.mark.parametrize("column_types", [None, {0: "number"}])
def test_a_matrix_goes_by_position(label, column_types, tmp_path):
    X, y = series()
    model = EvolvedSVR(time_column=label, column_types=column_types, **QUICK).fit(X.to_numpy(), y)
    assert model.model_.origin.time_column == "column2"
    model.report(tmp_path / "report.html", X.to_numpy()[:30], y[:30])
    assert "Tuned RBF" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "label", "message"),
    [
        ({}, "Wen", "no column 'Wen'.*nearest is 'When'"),
        ({}, 2, "from 0 to 1"),
        ({}, 1.5, "name or its position"),
        ({"When": list("pqr") * 40}, "When", "'When' is read as categories"),
        ({"When": np.r_[0.5, np.nan, np.arange(118)]}, "When", "row 2 has none"),
    ],
)
def test_bad_time_columns(change, label, message):
    X, y = series()
    with pytest.raises(InputError, match=message):
        EvolvedSVR(time_column=label, **QUICK).fit(X.assign(**change), y)


def test_rows_without_a_target_take_no_fold_and_need_no_time():
    X, y = series("decimal year")
    known = EvolvedSVR(time_column="When", **QUICK).fit(X[:80], y[:80])
    X.loc[119, "When"] = np.nan
    y[80:] = np.nan
    with pytest.warns(match="Left out 40 rows"):
        assert EvolvedSVR(time_column="When", **QUICK).fit(X, y).best_score_ == known.best_score_


@pytest.mark.parametrize("clock", ["date", "counter"])
def test_later_times_are_not_warned_of(clock, tmp_path):
    X, y = series(clock)
    EvolvedSVR(time_column="When", **QUICK).fit(X[:60], y[:60]).save(tmp_path / "model.kev")
    model = load(tmp_path / "model.kev")
    assert said_by(model.predict, X[60:]) == []
    if clock == "counter":
        assert "outside its training range" in said_by(model.predict, X.assign(When=X.When * 10**6))[0]


def test_a_late_row_sets_no_fence():
    X, y = series("decimal year")
    X.loc[119, "When"] = 2500
    assert EvolvedSVR(time_column="When", **QUICK).fit(X, y).model_.encoder.fences == {}
    assert "outlier 2500" in said_by(EvolvedSVR(**QUICK).fit, X, y)[0]


def test_a_trend_is_no_leak():
    X, _ = series("date")
    assert said_by(EvolvedSVR(time_column="When", **QUICK).fit, X, np.arange(120.0)) == []


def test_a_formula_may_name_a_counter():
    X, y = series()
    model = EvolvedSVR(kernel="linear(When) + linear(a)", time_column="When").fit(X[:90], y[:90])
    assert np.abs(model.predict(X[90:]) - y[90:]).mean() < 0.2


@pytest.mark.parametrize("flags", [("--method", "gp"), ("--kernel", "rbf()"), ("--drop", "When")])
def test_other_fits_leave_a_counter_out(cli, flags):
    X, y = series()
    X.assign(y=y).to_csv("rows.csv", index=False)
    cli("fit", "rows.csv", "--time-column", "When", "--evaluations", 4, "--report", "report.html", *flags)
    model = load("rows.kev")
    assert model.model_.origin.time_column is None
    assert model.model_.origin.rows == 120
    assert said_by(model.predict, X[["a"]]) == []


def test_new_rows_may_lack_a_counter(cli):
    X, y = series()
    X.assign(y=y).to_csv("rows.csv", index=False)
    X[["a"]].to_csv("new.csv", index=False)
    cli("fit", "rows.csv", "--time-column", "When", "--evaluations", 4, "--report", "report.html")
    assert load("rows.kev").model_.origin.time_column == "When"
    result = cli("predict", "rows.kev", "new.csv")
    assert len(result.out.splitlines()) == 121
    assert result.err.count("'When'") == 1


def test_a_checkpoint_knows_its_time_column(tmp_path):
    X, y = series("decimal year")
    X["twin"] = X.When + 1
    settings = QUICK | {"checkpoint": tmp_path / "search"}
    EvolvedSVR(time_column="When", **settings).fit(X, y)
    with pytest.raises(InputError, match="different time column"):
        EvolvedSVR(time_column="twin", **settings).fit(X, y)


def test_a_comparison_holds_out_the_latest_rows():
    X, y = series()
    result = compare(X[::-1], y[::-1], ["auto", "grid", "logistic", "majority"], time_column="When", max_evaluations=4)
    expected = np.sqrt(np.mean((y[96:] - y[:96].mean()) ** 2))
    assert result.methods["majority"]["test"]["rmse"] == pytest.approx(expected)


def months(count):
    years = 2020 + np.arange(count) / 12
    noise = np.random.default_rng(0).normal(0, 0.3, count)
    return pd.DataFrame({"year": years}), 4 * (years - 2020) + 3 * np.sin(2 * np.pi * years) + noise


def test_a_short_series_has_its_trend_and_its_season():
    X, y = months(42)
    model = EvolvedSVR(time_column="year", random_state=0).fit(X[:30], y[:30])
    assert any("periodic" in term.outline for term in model.terms_)
    assert np.abs(model.predict(X[30:]) - y[30:]).mean() < 1


def test_a_series_that_is_too_short_for_those_says_so():
    said = said_by(EvolvedSVR(time_column="year", **QUICK).fit, *months(15))
    assert any("too few to search for a trend or cycles" in message for message in said)


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_time_has_no_terms(seed):
    y = np.random.default_rng(seed).normal(size=30)
    assert not EvolvedSVR(time_column="year", random_state=0).fit(months(30)[0], y).terms_
