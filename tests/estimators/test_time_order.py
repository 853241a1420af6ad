"""Series in time are noticed, and every split honours groups and time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning
from kernevo.errors import recorded_warnings

ONE_KERNEL = {"kernel": "matern(view=standard)", "C": 3, "random_state": 0}


def walk(count=200):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2022-01-01", periods=count)
    return pd.DataFrame({"when": dates, "a": rng.normal(size=count), "y": rng.normal(size=count).cumsum()})


def advice(table, kind=EvolvedSVR, **settings):
    with recorded_warnings() as said:
        kind(**ONE_KERNEL, **settings).fit(table.drop(columns="y"), table.y)
    return [message.partition("--time-column ")[2].partition(",")[0] for message in said if "--time-column" in message]


SERIES = {
    "dates": lambda table: table,
    "latest first": lambda table: table[::-1],
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "a counter that is left out": lambda table: table.assign(when=np.arange(len(table))),
    "a counter in steps": lambda table: table.assign(when=60 * np.arange(len(table))),
    "a date as a number": lambda table: table.assign(when=table.when.dt.strftime("%Y%m%d").astype(int)),
    "milliseconds": lambda table: table.assign(when=16 * 10**11 + (table.a.abs() * 9000).cumsum().round()),
    "cycles of each unit": lambda table: table.assign(when=table.index % 50, unit=table.index // 50),
    "two shops": lambda table: pd.concat([table.assign(shop="p"), table.assign(shop="q", y=table.y + 3, a=-table.a)]),
}


@pytest.mark.parametrize("series", SERIES)
def test_a_walk_is_warned_of(series):
    assert advice(SERIES[series](walk())) == ["'when'"]


def test_a_date_in_three_columns():
    table = walk()
    parts = {part: getattr(table.when.dt, part) for part in ("year", "month", "day")}
    assert advice(table.drop(columns="when").assign(**parts)) == ["'day'"]


def test_decimal_years_and_classes():
    table = walk().drop(columns="when").assign(year=2000 + np.arange(200) / 12)
    assert advice(table.assign(y=table.y > table.y.median()), EvolvedSVC) == ["'year'"]


OTHERS = {
    "noise in time": lambda table: table.assign(y=table.a),
    "an effect of a date": lambda table: table.assign(y=table.index + 9 * table.a).sample(frac=1, random_state=0),
    "sorted by a column": lambda table: table.drop(columns="when").assign(y=np.sin(table.a)).sort_values("a"),
    "sorted by a duration": lambda table: (
        table[["a"]].assign(hours=abs(table.a), y=abs(table.a)).sort_values("hours")[["hours", "y"]]
    ),
    "sorted by a category": lambda table: table[["a"]].assign(
        id=table.index, shop=np.repeat(list("pqrs"), 50), y=table.index // 50 + table.a / 9
    ),
    "sorted by the target": lambda table: table.drop(columns="when").sort_values("y").assign(id=range(len(table))),
}


@pytest.mark.parametrize("other", OTHERS)
def test_other_orders_are_not(other):
    assert advice(OTHERS[other](walk())) == []


def test_folds_that_run_forward_need_no_advice(cli):
    assert advice(walk(), cv=TimeSeriesSplit(3)) == []
    walk().to_csv("walk.csv", index=False)
    shuffled, forward = (
        cli("fit", "walk.csv", "--evaluations", 6, *more).err for more in ([], ["--time-column", "when"])
    )
    assert (shuffled.count("--time-column"), forward.count("--time-column")) == (1, 0)


def test_rows_past_the_end_of_a_trend_are_warned_of():
    table = walk().assign(y=lambda table: table.index + 9 * table.a)
    model = EvolvedSVR(cv=TimeSeriesSplit(3), **ONE_KERNEL).fit(table[["when", "a"]][:150], table.y[:150])
    with pytest.warns(KernevoWarning, match="'when' lies outside.* in 50 rows.*had a trend"):
        model.predict(table[150:])


def test_tied_times_that_hold_out_most_rows_are_warned_of(cli):
    walk().assign(when=np.minimum(np.arange(200), 10)).to_csv("ties.csv", index=False)
    result = cli("fit", "ties.csv", "--time-column", "when", "--evaluations", 4, "--json").json
    assert "190 of the 200 rows are held out" in " ".join(result["warnings"])


def test_pooled_levels_are_warned_of():
    table = walk(400).assign(when=[f"town {chr(65 + k % 20)}{chr(65 + k % 3)}" for k in range(400)])
    with pytest.warns(KernevoWarning, match="'when': beyond its 49 commonest, 11 levels"):
        EvolvedSVR(**ONE_KERNEL).fit(table[["when", "a"]], table.y)


def near_twins(seed, count):
    """Eight rows to a group, in order. Only within a group can the noise of its label be learned."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), 8)
    centres = rng.normal(size=(count, 6))
    labels = centres[:, 0] + rng.normal(size=count) > 0
    return centres[groups] + rng.normal(0, 0.02, (len(groups), 6)), labels[groups], groups


@pytest.fixture
def large(monkeypatch):
    """Tables of over 1,000 rows are calibrated anew, as large ones are."""
    monkeypatch.setattr("kernevo.fitting.fit.CONFIRMING_ROWS", 800)
    return {"kernel": "laplace(view=standard)", "C": 10, "random_state": 0}


def loss_on_new_groups(model):
    X, y, _ = near_twins(1, 300)
    return log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize("cv", [None, GroupKFold(4), TimeSeriesSplit(3)], ids=["groups", "splitter", "time"])
def test_calibration_honours_groups_and_time_also_in_a_refit(large, cv):
    X, y, groups = near_twins(0, 200)
    model = EvolvedSVC(cv=cv, **large).fit(X, y, groups=None if isinstance(cv, TimeSeriesSplit) else groups)
    assert loss_on_new_groups(model) < 0.69
    assert loss_on_new_groups(model.refit(X, y)) < 0.69
    assert loss_on_new_groups(model.refit(X, y, groups=groups)) < 0.69


def test_calibration_without_groups_does_fail_on_new_ones(large):
    assert loss_on_new_groups(EvolvedSVC(**large).fit(*near_twins(0, 200)[:2])) > 1


@pytest.mark.parametrize("flag", ["--group", "--time-column"])
@pytest.mark.filterwarnings("ignore:Column 'g' lies outside")
def test_the_commands_refit_honours_them(large, flag, cli):
    from kernevo import load

    X, y, groups = near_twins(0, 200)
    pd.DataFrame(X).add_prefix("x").assign(g=groups, y=y).to_csv("twins.csv", index=False)
    cli("fit", "twins.csv", flag, "g", "--kernel", large["kernel"], "--C", 10)
    X, y, groups = near_twins(1, 300)
    new = pd.DataFrame(X).add_prefix("x").assign(g=200 + groups // 10)
    assert log_loss(y, load("twins.kev").predict_proba(new)) < 0.7
