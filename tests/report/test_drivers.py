"""The charts of what drives a target, against pandas and the effects that were planted in a table."""

import re

import numpy as np
import pandas as pd
import pytest

from examples import estimator
from kernevo.analysis.explaining.importance import importances_of
from kernevo.report.drivers import drivers_section
from kernevo.report.effects import column_effect
from kernevo.report.observed import Observed
from kernevo.tables.labelled import Dataset


@pytest.fixture(scope="module")
def shop():
    """The rows, and a model of them. `large` has four times the effect of `small`, and five rows are of a rare kind."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"large": rng.integers(8, size=200), "small": rng.random(200)})
    X["kind"] = np.r_[["rare"] * 5, rng.choice(["a", "b"], 195)]
    y = (1000 + 40 * X.large + 80 * X.small + 100 * (X.kind == "a")).to_numpy()
    model = estimator("regression", kernel="linear()", C=10, target_transform=None).fit(X, y).model_
    return X, Dataset.of(model.table(X), y, "regression", None), model


@pytest.mark.parametrize("name", ["large", "kind"])
def test_what_was_observed_is_the_mean_of_each_group_that_is_not_small(shop, name):
    X, rows, model = shop
    place = model.schema.names.index(name)
    effect = column_effect(model, rows.table, place)
    expected = pd.Series(rows.y).groupby(X[name]).mean().drop("rare", errors="ignore").reindex(effect.points)
    np.testing.assert_allclose(Observed.of(effect, rows.table, place, rows.y, rows.weight).means, expected)


def test_the_bars_are_the_models_importances_and_the_charts_share_a_scale(shop):
    _, rows, model = shop
    section = drivers_section(model, rows)
    importances = importances_of(model)
    first = section.bars[0]
    assert (first.name, first.share) == ("large", importances.shares[0])
    assert (first.low, first.high) == (importances.low[0], importances.high[0])
    ticks = [re.findall(r">(1\d00)</text>", chart) for chart in section.effect_charts.values()]
    assert ticks[0] == ticks[1] == ticks[2] != []
