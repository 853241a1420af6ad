"""Every split honours groups and time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning

ONE_KERNEL = {"kernel": "matern(view=standard)", "C": 3, "random_state": 0}


def walk(count=200):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2022-01-01", periods=count)
    return pd.DataFrame({"when": dates, "a": rng.normal(size=count), "y": rng.normal(size=count).cumsum()})


def test_rows_past_the_end_of_a_trend_are_warned_of():
    table = walk().assign(y=lambda table: table.index + 9 * table.a)
    model = EvolvedSVR(cv=TimeSeriesSplit(3), **ONE_KERNEL).fit(table[["when", "a"]][:150], table.y[:150])
    with pytest.warns(KernevoWarning, match="'when' lies outside.* in 50 rows.*had a trend"):
        model.predict(table[150:])


def test_tied_times_that_hold_out_most_rows_are_warned_of(cli):
    walk().assign(when=np.minimum(np.arange(200), 10)).to_csv("ties.csv", index=False)
    result = cli("fit", "ties.csv", "--time-column", "when", "--evaluations", 4, "--json").json
    assert "190 of the 200 rows are held out" in " ".join(result["warnings"])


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
