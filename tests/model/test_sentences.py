"""A short term's sentence, against the effect that was planted and against the model's own predictions."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from examples import estimator
from kernevo.analysis.terms.curves import turning_points

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def rows(count=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(0, 100, count), "b": rng.uniform(-1, 1, count)})
    X["flag"] = rng.integers(0, 2, count)
    X["plan"] = rng.choice(["basic", "plus", "team"], count)
    return X, rng


def sentence(formula, X, y, task="regression"):
    return estimator(task, kernel=formula, C=30, time_column=False).fit(X, np.asarray(y)).terms_[0].description


def numbers(pattern, text):
    """`pattern` has a # for each."""
    found = re.fullmatch(re.escape(pattern).replace(r"\#", r"([-+]?[\d.,]*\d)"), text)
    assert found, text
    return [float(number.replace(",", "")) for number in found.groups()]


@pytest.mark.parametrize(
    ("effect", "pattern", "expected"),
    [
        (lambda a: 3 * a, "rises steadily, by about # for each unit", [3]),
        (
            lambda a: -10 * np.minimum(a, 20),
            "falls by about # between # and #, steeply up to # and then hardly at all",
            [190, 1, 99, 20],
        ),
        (
            lambda a: a + 9 * np.maximum(a - 70, 0),
            "rises by about # between # and #, slowly up to # and then steeply",
            [360, 1, 99, 70],
        ),
        (
            lambda a: 10 * a.clip(40, 60),
            "rises by about # between # and #, mostly between # and #",
            [200, 1, 99, 40, 60],
        ),
        (
            lambda a: abs(a - 40),
            "falls by about # between # and #, then rises by about # up to #",
            [39, 1, 40, 59, 99],
        ),
        (lambda a: 50 * np.sin(a / 5), "swings up and down, by about #", [100]),
    ],
    ids=["a line", "a plateau", "a knee", "a step", "a valley", "a wave"],
)
def test_a_curve_has_its_direction_shape_and_size(effect, pattern, expected):
    X, _ = rows()
    told = numbers(f"a: the target {pattern}", sentence("matern(a, gamma=3) + 0.1 * linear(b)", X, effect(X.a)))
    assert told == pytest.approx(expected, rel=0.06, abs=2)


def test_levels_and_flags_are_told_from_the_average():
    X, _ = rows()
    effect = X.plan.map({"basic": -20, "plus": 0, "team": 50})
    pattern = "plan: the target is highest for 'team' (#), and lowest for 'basic' (#)"
    assert numbers(pattern, sentence("linear(plan)", X, effect)) == pytest.approx([50, -20] - effect.mean(), abs=1)
    pattern = "flag: the target is higher at 0 (#) than at 1 (#)"
    assert numbers(pattern, sentence("rbf(flag)", X, -8.0 * X.flag + X.b / 10)) == pytest.approx([4, -4], abs=0.4)


def test_no_level_of_a_few_rows_is_named():
    X, _ = rows()
    X.loc[:3, "plan"] = "ann@example.com"
    assert "ann" not in sentence("linear(plan)", X, X.plan.str.len() + X.b / 10)


def test_missing_values_are_told_where_they_stand_apart():
    X, _ = rows()
    y = X.a.where(X.index % 10 > 0, 250)
    told = sentence("linear(a)", X.assign(a=X.a.where(X.index % 10 > 0)), y)
    pattern = "a: the target rises steadily, by about # for each unit; where a is missing it is higher (#)"
    assert numbers(pattern, told) == pytest.approx([1, 250 - y.mean()], rel=0.05)


@pytest.mark.parametrize("given", [1.0, np.arange(600.0) % 50], ids=["a ticked box", "an idle number"])
def test_where_only_a_gap_matters_that_is_what_is_told(given):
    X, _ = rows()
    told = sentence("linear(a)", X[["b"]].assign(a=np.where(X.flag, given, np.nan)), 10 * X.flag + 3 * X.b)
    pattern = "a: the target is higher where it is given (#) than where it is missing (#)"
    assert numbers(pattern, told) == pytest.approx([5, -5], abs=0.5)


def test_a_pair_names_where_it_adds_most_and_least():
    X, _ = rows()
    told = sentence("linear(b) * linear(plan)", X, X.b * X.plan.map({"basic": 0, "plus": 1, "team": 3}))
    pattern = (
        "b and plan together: they add most to the target where b is over # and plan is 'team' (#), "
        "and least where b is at most # and plan is 'team' (#)"
    )
    assert numbers(pattern, told) == pytest.approx([1 / 3, 2, -1 / 3, -2], abs=0.15)


@pytest.mark.parametrize(("positive", "verb"), [("yes", "rises"), ("no", "falls")])
def test_chances_are_the_models_own_when_one_column_is_changed(positive, verb):
    X, rng = rows()
    y = np.where(rng.random(len(X)) < expit((X.a - 50) / 40 + X.b), "yes", "no")
    model = estimator("binary", kernel="linear(a) + linear(b)", C=1, pos_label=positive).fit(X, y)
    (told,) = [term.description for term in model.terms_ if term.columns == ("a",)]
    *chances, low, high = numbers(f"a: the chance of '{positive}' {verb} from #% to #% between # and #", told)
    place = list(model.classes_).index(positive)
    at_both = model.predict_proba(pd.concat([X.assign(a=low), X.assign(a=high)]))[:, place]
    expected = 100 * at_both.reshape(2, -1).mean(axis=1)
    assert chances == pytest.approx(expected, abs=2)


def test_of_many_classes_it_tells_the_one_that_moves_most_and_its_rival():
    X, rng = rows()
    y = np.array(["low", "middle", "high"])[np.digitize(X.a + rng.normal(0, 15, len(X)), [45, 65])]
    told = sentence("linear(a)", X, y, "multiclass")
    assert re.fullmatch("a: the chance of 'low' falls from .*; the chance of 'high' rises", told)


def test_a_week_has_its_days_and_a_year_its_months():
    X = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=730)})
    y = X.date.dt.day_name().map({"Friday": 7.0, "Monday": -7.0}).fillna(0) + np.sin(X.index**2)
    pattern = "A cycle of 7 days in date: the target is highest on Fridays (#), and lowest on Mondays (#)"
    assert numbers(pattern, sentence("periodic(date, period=7, gamma=5)", X, y)) == pytest.approx([7, -7], abs=0.3)
    summer = np.cos(2 * np.pi * (X.date.dt.day_of_year - 196) / 365.25)
    assert re.search("highest in July .* lowest in January", sentence("periodic(date, period=365.25)", X, summer))


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=30).filter(lambda heights: len(set(heights)) > 1))
def test_turning_points_alternate_and_hold_the_extremes(heights):
    heights = np.array(heights, float)
    turns = turning_points(heights)
    steps = np.diff(heights[turns])
    assert (np.diff(turns) > 0).all()
    assert (steps[1:] * steps[:-1] < 0).all()
    assert (abs(steps) > 0.2 * np.ptp(heights)).all()
    assert np.ptp(heights[turns]) == np.ptp(heights)
