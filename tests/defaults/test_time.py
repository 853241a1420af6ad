"""Rows in time order are split and fitted in time with no flag, and other orders are left alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from kernevo import EvolvedSVC, EvolvedSVR, KernevoNotice, compare, load

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoNotice")


def walk(count=200):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2022-01-01", periods=count)
    return pd.DataFrame({"when": dates, "a": rng.normal(size=count), "y": rng.normal(size=count).cumsum()})


def shops(table):
    return pd.concat([table.assign(shop="p"), table.assign(shop="q", y=table.y[::-1].to_numpy() + 300, a=-table.a)])


def counted(table, name):
    return table.drop(columns="when").assign(**{name: np.arange(len(table))})


@pytest.fixture
def time_column_of(cli):
    def inspected(table, *flags):
        table.to_csv("rows.csv", index=False)
        return cli("inspect", "rows.csv", "--target", "y", "--json", *flags).json["time_column"]

    return inspected


SERIES = {
    "dates": lambda table: table,
    "latest first": lambda table: table[::-1],
    "a few dates missing": lambda table: table.assign(when=table.when.mask(table.index % 40 == 7)),
    "a counter": lambda table: table.assign(when=np.arange(len(table))),
    "a counter in steps": lambda table: table.assign(when=60 * np.arange(len(table))),
    "decimal years": lambda table: table.assign(when=(2000 + table.index / 12).round(4)),
    "a date as a number": lambda table: table.assign(when=table.when.dt.strftime("%Y%m%d").astype(int)),
    "milliseconds": lambda table: table.assign(when=16 * 10**11 + (table.a.abs() * 9000).cumsum().round()),
    "cycles of each unit": lambda table: table.assign(when=table.index % 50, unit=table.index // 50),
    "one shop below the other": shops,
    "shops side by side": lambda table: shops(table).sort_values("when"),
    "only a weekly pattern": lambda table: table.assign(
        y=5 * (table.when.dt.day_of_week == 5) + table.a[::-1].to_numpy()
    ),
    "behind a larger effect": lambda table: table.assign(y=table.y + 40 * table.a),
    "classes": lambda table: table.assign(y=table.y + table.a > table.y.median()),
}


@pytest.mark.parametrize("series", SERIES)
def test_a_series_is_recognised(series, time_column_of):
    assert time_column_of(SERIES[series](walk())) == "when"


@pytest.mark.parametrize("name", ["week", "id", "obs"])
def test_a_counter_that_a_trend_follows_is_the_time(name, time_column_of):
    assert time_column_of(counted(walk().assign(y=lambda table: table.index / 20 + table.a), name)) == name


OTHERS = {
    "noise in time": lambda table: table.assign(y=table.a + table.a[::-1].to_numpy() ** 2),
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "sorted by a column": lambda table: counted(table.assign(y=np.sin(3 * table.a)).sort_values("a"), "id"),
    "sorted by a duration": lambda table: (
        table[["a"]].assign(hours=abs(table.a), y=abs(table.a) ** 2 + table.a / 9).sort_values("hours")
    ),
    "sorted by a category": lambda table: counted(table, "id").assign(
        shop=np.repeat(list("pqrs"), 50), y=table.index // 50 + table.a / 9
    ),
    "sorted by the target": lambda table: counted(table.sort_values("y"), "id"),
    "sorted by class": lambda table: counted(table.assign(y=table.a > 0).sort_values("y"), "id"),
    "a dose raised in steps": lambda table: counted(table, "dose").assign(
        y=np.sqrt(table.index) + table.a[::-1].to_numpy()
    ),
    "sorted by birth": lambda table: table.rename(columns={"when": "date_of_birth"}),
    "hours of the day": lambda table: table[["a"]].assign(hour=table.index % 24, y=table.index % 24 + table.a),
}


@pytest.mark.parametrize("other", OTHERS)
def test_other_orders_are_left_alone(other, time_column_of):
    assert time_column_of(OTHERS[other](walk())) is None


def test_the_user_can_say_that_rows_are_exchangeable(time_column_of, cli):
    table = walk()

    def time_column(**settings):
        model = EvolvedSVR(kernel="rbf()", C=1, random_state=0, **settings)
        return model.fit(table[["when", "a"]], table.y).time_column_

    with pytest.warns(KernevoNotice, match="'when'.*time_column=False"):
        assert time_column() == "when"
    assert time_column(cv=3) == "when"
    assert time_column(time_column=False) is None
    assert time_column(cv=KFold(3, shuffle=True, random_state=0)) is None
    assert time_column_of(table, "--no-time-column") is None
    assert "not allowed with" in cli("fit", "rows.csv", "--no-time-column", "--time-column", "when", status=2).err


def test_the_stated_error_is_that_on_later_rows(cli):
    months = np.arange(144)
    sales = 100 + 2 * months + 25 * np.sin(2 * np.pi * months / 12) + np.random.default_rng(0).normal(0, 5, 144)
    table = pd.DataFrame({"month": months, "sales": sales})
    table[:120].to_csv("sales.csv", index=False)
    unasked = cli("fit", "sales.csv", "--json")
    assert unasked.json["test"] == cli("fit", "sales.csv", "--time-column", "month", "--json").json["test"]
    assert "warning" not in unasked.err
    later = np.sqrt(np.mean((load("sales.kev").predict(table[120:]) - sales[120:]) ** 2))
    assert later < 2 * unasked.json["test"]["rmse"] < 20


def test_a_date_in_three_columns_orders_the_splits():
    table = walk()
    X = pd.DataFrame({part: getattr(table.when.dt, part) for part in ("year", "month", "day")})
    result = compare(X, table.y, ["majority"])
    error = np.sqrt(np.mean((table.y[160:] - table.y[:160].mean()) ** 2))
    assert result.methods["majority"]["test"]["rmse"] == pytest.approx(error)


def test_a_recognised_time_refuses_nothing(cli):
    """A class that comes only at the end, and rows with no date."""
    table = SERIES["a few dates missing"](walk())
    table["y"] = np.where(table.index > 194, "new", np.where(table.y + table.a > table.y.median(), "up", "down"))
    table.to_csv("rows.csv", index=False)
    result = cli("fit", "rows.csv", "--evaluations", 12, "--json").json
    assert (result["time_column"], result["test"]["rows"]) == ("when", 35)
    X = table[["when", "a"]]
    assert EvolvedSVC(kernel="rbf()", C=1, random_state=0).fit(X, table.y).refit(X, table.y).time_column_ == "when"


def test_a_refit_needs_no_recognised_counter():
    table = counted(walk(), "id")
    model = EvolvedSVR(max_evaluations=6, random_state=0).fit(table[["id", "a"]], table.y)
    assert model.time_column_ == "id"
    assert "Verdict" in model.refit(table[["a"]], table.y).report(None, table[["a"]], table.y).html


@pytest.mark.filterwarnings("ignore:The time column")
def test_a_row_with_no_time_is_as_late_as_any():
    table = walk().assign(y=lambda table: table.index + table.a)
    model = EvolvedSVR(kernel="linear(when)", C=10, random_state=0).fit(table[["when"]], table.y)
    assert model.predict(table[["when"]][:2].assign(when=[pd.NaT, table.when.max()])) == pytest.approx(199, abs=3)
