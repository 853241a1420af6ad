"""A model is no surer of a row than it can be, and a slip in a new row counts as missing."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from examples import customers, given, onnx_outputs
from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning, load

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # the rows are odd on purpose


def stores(count, seed, gaps=0.0):
    rng = np.random.default_rng(seed)
    level = rng.integers(8, size=count)
    size = rng.uniform(0, 10, count)
    y = 2 * size + np.linspace(-10, 10, 8)[level] + rng.normal(0, 0.3, count)
    size[rng.random(count) < gaps] = np.nan
    return pd.DataFrame({"size": size, "store": np.array(list("ABCDEFGH"))[level], "idle": rng.normal(size=count)}), y


@cache
def regressor(gaps=0.0, **settings):
    kernel = "linear(size) + linear(store) + 0.01 * rbf(size, store)"
    return EvolvedSVR(kernel=kernel, C=30, random_state=0, **settings).fit(*stores(500, 0, gaps))


def coverage_and_width(model, X, y):
    lower, upper = model.predict_interval(X, 0.9).T
    return np.mean((lower <= y) & (y <= upper)), np.mean(upper - lower)


UNKNOWN = {"an unseen level": {"store": "new"}, "no level": {"store": None}, "a gap": {"size": np.nan}}


@pytest.mark.parametrize("gaps", [0.0, 0.03])
@pytest.mark.parametrize("case", UNKNOWN)
def test_an_interval_covers_a_row_with_an_unknown_cell(case, gaps):
    X, y = stores(1000, 1)
    assert coverage_and_width(regressor(gaps), X.assign(**UNKNOWN[case]), y)[0] > 0.85


def test_a_column_that_is_not_read_widens_nothing():
    X, y = stores(1000, 1)
    coverage, width = coverage_and_width(regressor(), X, y)
    assert 0.87 < coverage < 0.94
    for idle in (np.nan, 20):
        assert coverage_and_width(regressor(), X.assign(idle=idle), y)[1] == pytest.approx(width)


def test_an_interval_widens_beyond_the_rows_and_between_them():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 2, 100), rng.uniform(8, 10, 100)]
    model = EvolvedSVR(kernel="rbf(gamma=5)", C=10, random_state=0).fit({"x": x}, np.sin(x) + rng.normal(0, 0.05, 200))
    near, between, beyond = np.ptp(model.predict_interval({"x": [1.0, 5.0, 16.0]}), axis=1)
    assert 5 * near < min(between, beyond)


@pytest.mark.parametrize("cells", [{"store": "new"}, {"size": np.nan}, {"size": 60}])
def test_a_set_widens_too(cells):
    X, y = stores(500, 0)
    model = EvolvedSVC(kernel="linear(size) + linear(store)", C=10, random_state=0).fit(X, y > 10)
    X, y = stores(1000, 1)
    assert model.predict_set(X).sum(axis=1).mean() < 1.05
    assert model.predict_set(X.assign(**cells))[np.arange(1000), (y > 10).astype(int)].mean() > 0.88


def test_each_class_is_covered(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 24_000, p=[0.8, 0.14, 0.06])
    X = rng.normal(size=(24_000, 3)) + np.eye(3)[y]
    model = EvolvedSVC(kernel="linear()", C=1, random_state=0).fit(X[:5000], y[:5000])
    model.save(tmp_path / "model.kev")
    calibrated = model.conformalized(X[5000:10_000], y[5000:10_000])
    for each in (load(tmp_path / "model.kev"), calibrated, model.compress(50)):
        sets = each.predict_set(X[10_000:], 0.9)
        assert min(sets[y[10_000:] == code, code].mean() for code in range(3)) > 0.85
        assert sets.sum(axis=1).mean() < 2.4


def test_with_no_signal_the_model_is_the_base_rate():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 80, 300))
    chances = EvolvedSVC(random_state=0).fit(X, np.arange(80) % 4 == 0).predict_proba(new)[:, 1]
    assert chances == pytest.approx(0.25, abs=0.05)
    y = rng.normal(size=80)
    assert EvolvedSVR(random_state=0).fit(X, y).predict(new) == pytest.approx(y.mean(), abs=0.1)


def test_a_refit_on_far_more_rows_finds_what_a_few_could_not_show():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = np.r_[np.zeros(40), X[40:, 0]] + rng.normal(size=1000)
    model = EvolvedSVR(max_evaluations=12, random_state=0).fit(X[:40], y[:40])
    assert model.refit(X, y).score(X, y) > 0.35


@pytest.mark.parametrize("slip", [4500, -4500, -99])
def test_a_slip_counts_as_missing(slip, tmp_path):
    regressor().save(tmp_path / "model.kev")
    row = {"store": "C", "idle": 0}
    for model in (regressor(), load(tmp_path / "model.kev")):
        with pytest.warns(KernevoWarning, match="'size'.*taken as missing"):
            assert model.predict(row | {"size": slip}) == model.predict(row | {"size": None})


def test_honest_extrapolation_goes_on():
    row = {"store": "A", "idle": 0}
    assert regressor().predict(row | {"size": 50}) == pytest.approx(90, rel=0.05)
    assert regressor(keep_outliers=True).predict(row | {"size": 4500}) > 8000


def test_onnx_takes_slips_as_the_model_does(tmp_path):
    model = given("regression")
    X = customers(4)[0].assign(age=[40.0, 40_000, -999, 200])
    np.testing.assert_allclose(onnx_outputs(model, X, tmp_path)[0], model.predict(X), rtol=1e-6)
