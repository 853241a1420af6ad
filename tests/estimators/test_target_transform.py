"""`target_transform`: a named one, the automatic choice, and what becomes of either after the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from examples import QUICK
from kernevo import EvolvedSVR, InputError, KernevoWarning, compare, load, read_table
from kernevo.fitting import pipeline
from kernevo.fitting.calibrate import BlendValues

LINE = {"kernel": "linear(a) + linear(b)", "C": 10}
BRIEF = {"max_evaluations": 4, "random_state": 0}
INVERSES = {"log": np.exp, "sqrt": np.square}


def prices(count=300, noise=0.2, transform="log", seed=0):
    """A plane with normal noise, on the transformed scale."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(0, 3, count), "b": rng.uniform(0, 3, count)})
    return X, INVERSES[transform](4 + X.a - 0.5 * X.b + rng.normal(0, noise, count)).to_numpy()


def products(count=400):
    """Many factors, which add up only in the log."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (count, 8))
    return X, np.exp(0.5 * X.sum(axis=1) + rng.normal(0, 0.05, count))


def monthly(is_multiplicative):
    months = np.arange(120)
    level = 100 + 4 * months
    swing = 0.2 * np.sin(2 * np.pi * months / 12) + np.random.default_rng(0).normal(0, 0.03, 120)
    return pd.DataFrame({"year": 2000 + months / 12}), level + swing * (level if is_multiplicative else 300)


def test_predictions_are_means_and_not_medians():
    model = EvolvedSVR(target_transform="log", random_state=0, **LINE).fit(*prices(1500, noise=0.7))
    X, medians = prices(noise=0, seed=1)
    assert model.target_transform_ == "log"
    assert np.mean(model.predict(X) / medians) == pytest.approx(np.exp(0.7**2 / 2), rel=0.06)


@pytest.mark.parametrize("transform", INVERSES)
def test_the_search_score_is_in_the_targets_own_units(transform):
    X, y = prices(transform=transform)
    model = EvolvedSVR(target_transform=transform, random_state=0, **LINE).fit(X, y)
    assert -model.best_score_ == pytest.approx(np.mean((model.predict(X) - y) ** 2), rel=0.15)


@pytest.mark.filterwarnings("ignore:.*outside its training range")
@pytest.mark.parametrize("transform", INVERSES)
def test_a_model_predicts_the_same_loaded_and_from_onnx(transform, tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    X, y = prices(100, transform=transform)
    model = EvolvedSVR(target_transform=transform, random_state=0, **LINE).fit(X, y)
    new = pd.DataFrame({"a": np.linspace(-20, 20, 41), "b": 1.0})
    expected = model.predict(new)
    assert 0 <= expected.min() < y.min() < y.max() < expected.max() < 30 * y.max()
    model.save(tmp_path / "model.kev")
    loaded = load(tmp_path / "model.kev")
    np.testing.assert_array_equal(loaded.predict(new), expected)
    loaded.to_onnx(tmp_path / "model.onnx")
    (exported,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {k: new[k].to_numpy() for k in new})
    np.testing.assert_allclose(exported, expected, rtol=1e-5)


def test_a_slope_under_a_log_is_a_percentage():
    X, y = prices(noise=0.01, transform="log")
    model = EvolvedSVR(target_transform="log", random_state=0, **LINE).fit(X, y)
    assert [term.description for term in model.terms_] == [
        "a: the target rises steadily, by about 170% for each unit",
        "b: the target falls steadily, by about 39% for each unit",
    ]


def test_a_slope_under_a_root_is_in_the_targets_own_units():
    X, y = prices(noise=0.01, transform="sqrt")
    model = EvolvedSVR(target_transform="sqrt", random_state=0, **LINE).fit(X, y)
    slope = float(model.terms_[0].description.removeprefix("a: the target rises steadily, by about ").split()[0])
    assert slope == pytest.approx(2 * np.sqrt(y).mean(), rel=0.05)  # the root rises by 1 for each unit


@pytest.mark.parametrize(
    ("transform", "third", "message"),
    [
        ("log", 0, "log needs targets above 0, and row 3 has 0"),
        ("sqrt", -2, "sqrt needs targets of 0 or more, and row 3 has -2"),
        ("Log", 1, "'auto', None, 'log' or 'sqrt', not 'Log'"),
        (True, 1, "'auto', None, 'log' or 'sqrt'"),
    ],
)
def test_bad_input(transform, third, message):
    X, y = prices(60)
    y = np.where(np.arange(60) == 2, third, y)
    with pytest.raises(InputError, match=message):
        EvolvedSVR(target_transform=transform, **BRIEF).fit(X, y)


def test_auto_transforms_a_product_and_gains_by_it():
    X, y = products(800)
    chosen = EvolvedSVR(**BRIEF).fit(X[:400], y[:400])
    plain = EvolvedSVR(target_transform=None, **BRIEF).fit(X[:400], y[:400])
    assert (chosen.target_transform_, plain.target_transform_) == ("log", None)
    assert 1 - chosen.score(X[400:], y[400:]) < 0.5 * (1 - plain.score(X[400:], y[400:]))


def test_auto_is_not_put_off_by_a_few_large_targets():
    """On so few rows a gain can lie near the bar, where a processor's rounding decides, so the tables are counted."""
    chosen = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 5))
        y = np.exp(0.6 * X[:, 0] + 0.4 * X[:, 1] + rng.normal(0, 0.1, 150))
        chosen.append(EvolvedSVR(**BRIEF).fit(X, y).target_transform_)
    assert chosen.count("log") >= 8


@pytest.mark.parametrize("kind", ["skewed noise", "a skewed sum", "negative", "constant"])
def test_auto_leaves_other_targets_alone(kind):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(300, 3))
    y = {
        "skewed noise": rng.lognormal(size=300),
        "a skewed sum": 2 + X.sum(axis=1) + rng.normal(0, 0.3, 300),
        "negative": np.exp(X[:, 0] / 2) - 2,
        "constant": np.full(300, 5.0),
    }[kind]
    assert EvolvedSVR(keep_outliers=True, **BRIEF).fit(X, y).target_transform_ is None


@pytest.mark.parametrize("settings", [QUICK["grid"], QUICK["gk"], {"kernel": "rbf()", "C": 1}])
def test_auto_is_none_for_other_methods_and_a_given_kernel(settings):
    assert EvolvedSVR(random_state=0, **settings).fit(*products()).target_transform_ is None


@pytest.mark.parametrize(("is_multiplicative", "expected"), [(True, "log"), (False, None)])
def test_auto_takes_the_log_of_a_series_whose_swings_grow_with_it(is_multiplicative, expected):
    assert EvolvedSVR(time_column="year", **BRIEF).fit(*monthly(is_multiplicative)).target_transform_ == expected


@pytest.mark.parametrize(("name", "expected"), [("airline-passengers", "log"), ("mauna-loa-co2", None)])
def test_auto_on_public_series(name, expected, shared):
    X, y = read_table(shared / "series" / f"{name}.csv.gz", "target")
    cut = len(y) - len(y) // 5
    assert EvolvedSVR(time_column="year", **BRIEF).fit(X[:cut], y[:cut]).target_transform_ == expected


@pytest.fixture(params=["calibrated as before", "calibrated anew"])
def either_calibration(request, monkeypatch):
    """A large table's final fit holds rows out to calibrate on. Here its own rows stand in for those."""
    fit = pipeline.fit

    def fit_with_rows_to_calibrate_on(winners, solvers, data, *arguments, **settings):
        fitted = fit(winners, solvers, data, *arguments, **settings)
        return replace(fitted, out_of_fold=BlendValues(*[fitted.expansion(data.features)] * 2, data))

    if request.param == "calibrated anew":
        monkeypatch.setattr(pipeline, "fit", fit_with_rows_to_calibrate_on)


@pytest.mark.usefixtures("either_calibration")
def test_a_refit_follows_larger_targets():
    X, y = prices(noise=0.02)
    model = EvolvedSVR(target_transform="log", random_state=0, **LINE).fit(X, y)
    np.testing.assert_allclose(model.refit(X, 20 * y).predict(X), 20 * y, rtol=0.15)
    with pytest.raises(InputError, match="log needs targets above 0"):
        model.refit(X, y - y.min())


@pytest.mark.usefixtures("either_calibration")
def test_a_refit_gives_up_a_chosen_transform_that_cannot_take_its_targets():
    X, y = products()
    model = EvolvedSVR(**BRIEF).fit(X, y)
    with pytest.warns(KernevoWarning, match="log needs targets above 0.*learns it as it is"):
        model.refit(X, y - 1)
    assert model.target_transform_ is None
    assert "target transform" not in model.model_.origin.settings
    assert model.score(X, y - 1) > 0.7


def test_a_checkpoint_resumes_only_under_its_transform(tmp_path):
    X, y = products()
    settings = BRIEF | {"checkpoint": tmp_path / "search"}
    first = EvolvedSVR(**settings).fit(X, y)
    assert EvolvedSVR(**settings).fit(X, y).history_ == first.history_
    with pytest.raises(InputError, match="different target transform"):
        EvolvedSVR(target_transform=None, **settings).fit(X, y)


def test_a_comparisons_baselines_learn_the_target_as_it_is():
    X, y = prices(100)
    methods = ["auto", "rbf", "logistic"]
    plain, logged = (compare(X, y, methods, target_transform=name, **BRIEF).methods for name in (None, "log"))
    assert [plain[name]["test"] == logged[name]["test"] for name in methods] == [False, True, True]


def test_the_flag(cli, tmp_path):
    X, y = prices(100)
    X.assign(price=y).to_csv("rows.csv", index=False)
    flags = ("--target-transform", "log", "--evaluations", 4)
    result = cli("fit", "rows.csv", *flags, "--report", "report.html", "--generation-table", "--json")
    assert result.json["test"]["r2"] > 0.7
    assert load("rows.kev").model_.origin.settings["target transform"] == "log"
    assert "target transform <b>log</b>" in (tmp_path / "report.html").read_text()
    X.assign(is_dear=y > 100).to_csv("classes.csv", index=False)
    assert "for a numeric target" in cli("fit", "classes.csv", *flags, status=2).err
