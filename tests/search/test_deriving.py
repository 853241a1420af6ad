"""Bred derived columns and laws, on tables whose truth is known."""

import re

import numpy as np
import pandas as pd
import pytest

from examples import onnx_outputs
from kernevo import EvolvedSVR, load
from kernevo.fitting import pipeline
from kernevo.kernels.derived import FUNCTIONS
from kernevo.kernels.products import derived_in
from kernevo.native.hats import hat_sums
from kernevo.search.deriving.monomials import Quantities, power, times

pytestmark = pytest.mark.filterwarnings("ignore:.*training")


def evaluated(equation, X):
    columns = {name: X[name].to_numpy() for name in X}
    return eval(equation, {name: getattr(np, name) for name in FUNCTIONS} | columns)


def uniform(count=200, seed=0, high=5):
    return pd.DataFrame(np.random.default_rng(seed).uniform(1, high, (count, 4)), columns=["a", "b", "c", "idle"])


def noisy(equation, X, noise=0.03):
    return evaluated(equation, X) * np.random.default_rng(1).normal(1, noise, len(X))


def evolved(X, y, **settings):
    return EvolvedSVR(random_state=0, n_jobs=1, **settings).fit(X, y)


@pytest.fixture(scope="module")
def gravity():
    X = uniform()
    return evolved(X, noisy("6.7 * a * b / c**2", X))


def test_the_compiled_sums_are_those_of_numpys_hats():
    rng = np.random.default_rng(0)
    values, functions, weight = rng.normal(size=(3, 50)), rng.normal(size=(50, 19)), rng.random(50)
    knots = np.sort(rng.normal(size=(3, 6)))
    hats = np.array([[np.interp(own, at, peak) for peak in np.eye(6)] for own, at in zip(values, knots, strict=True)])
    grams, products = hat_sums(values, knots, weight, functions)
    np.testing.assert_allclose(grams, (hats * weight) @ hats.transpose(0, 2, 1), atol=1e-4)
    np.testing.assert_allclose(products, hats @ functions, atol=1e-4)


def test_expressions_are_canonical_and_add_like_to_like():
    X = uniform().assign(year=lambda X: 2000 + X["idle"], signed=lambda X: X["idle"] - 3)
    quantities = Quantities({name: X[name].to_numpy() for name in X})
    a, b, c, _, year, signed = (((key, 1),) for key in quantities.keys)
    ratio = times(a, power(b, -1))
    assert quantities.under_a_curve(power(ratio, -2)) == quantities.under_a_curve(power(ratio, 0.5)) == ratio
    assert quantities.sum([(a, 1), (b, -1)]) == quantities.sum([(b, 1), (a, -1)]) is not None
    assert quantities.sum([(a, 1), (year, 1)]) is None
    assert quantities.sum([(ratio, 1), (c, 1)]) is None
    assert not quantities.is_sensible(times(a, power(signed, -1)))


def test_a_power_law_is_the_whole_model_and_holds_beyond_the_data(gravity):
    constant, _, rest = gravity.equation_.partition(" * ")
    assert (float(constant), rest) == (pytest.approx(6.7, rel=0.01), "a * b / c**2")
    assert str(gravity.kernel_) == "linear(a * b / c ** 2)"
    assert (len(gravity.ensemble_), gravity.target_transform_, gravity.terms_[0].stability) == (1, None, 1)
    far = uniform(seed=1, high=30).drop(columns="idle")
    np.testing.assert_allclose(gravity.predict(far), evaluated(gravity.equation_, far), rtol=1e-9)
    assert max(row["score"] for row in gravity.history_ if row["kernel"] == str(gravity.kernel_)) == gravity.best_score_


def test_a_law_is_saved_exported_and_reported(gravity, tmp_path):
    gravity.save(tmp_path / "law.kev")
    loaded = load(tmp_path / "law.kev")
    X = uniform(seed=1)
    assert loaded.equation_ == loaded.compress(8).equation_ == gravity.equation_
    np.testing.assert_allclose(onnx_outputs(loaded, X, tmp_path)[0], gravity.predict(X))
    page = gravity.report(None, X, noisy("6.7 * a * b / c**2", X)).html
    assert page.index('id="equation"') < page.index('id="verdict"')


def test_a_zero_divisor_gets_the_usual_prediction(gravity):
    usual = np.median(evaluated(gravity.equation_, uniform()))
    assert gravity.predict({"a": 2, "b": 2, "c": 0}) == pytest.approx(usual)


def test_a_zero_divisor_gets_as_wide_an_interval_as_gaps_do(gravity):
    rows = pd.DataFrame({"a": [2, np.nan], "b": [2, np.nan], "c": [0, np.nan], "idle": 3})
    undefined, blank = gravity.predict_interval(rows)
    np.testing.assert_allclose(undefined, blank)


def test_an_exact_laws_intervals_cover_its_rounding():
    X, new = uniform(high=30).round(), uniform(seed=1, high=30).round()
    lower, upper = evolved(X, evaluated("a * b", X)).predict_interval(new).T
    y = evaluated("a * b", new)
    assert ((lower <= y) & (y <= upper)).all()
    np.testing.assert_allclose(lower, upper, rtol=1e-6)


def test_a_laws_intervals_cover_small_and_large_targets(gravity):
    X = uniform(3000, seed=2, high=15)
    y = noisy("6.7 * a * b / c**2", X)
    lower, upper = gravity.predict_interval(X).T
    is_covered = (lower <= y) & (y <= upper)
    assert all(0.78 < third.mean() < 0.98 for third in np.array_split(is_covered[np.argsort(y)], 3))


@pytest.mark.parametrize(
    "truth", ["-3 * a**1.5 / b**0.5", "2 * (a - b) * c", "a * sin(b)", "4 * a / (1 + b)", "7 * a", "5 + 3 * a * b / c"]
)
def test_other_laws_come_back(truth):
    X, far = uniform(), uniform(seed=1, high=12)
    model = evolved(X, noisy(truth, X))
    np.testing.assert_allclose(evaluated(model.equation_, far), evaluated(truth, far), rtol=0.01)


def test_noise_of_one_size_leaves_the_exponents_exact():
    X = uniform(300)
    y = evaluated("a * b / c**2", X) + np.random.default_rng(1).normal(0, 0.2, 300)
    assert y.min() < 0
    assert evolved(X, y).equation_.endswith("a * b / c**2")


def test_an_exponent_that_is_not_round_stays_so_and_has_a_true_standard_error():
    X = uniform(400)
    model = evolved(X, noisy("a**0.8 * b", X))
    (factor, estimate, error), _ = model.model_.origin.law.exponents
    assert (factor, estimate) == ("a", pytest.approx(0.8, abs=0.01))
    assert error == pytest.approx(0.03 / np.log(X["a"]).std() / 20, rel=0.25)


def test_a_refit_gives_the_law_a_new_constant():
    X = uniform(120)
    model = evolved(X, noisy("2 * a / b", X)).refit(X, noisy("3 * a / b", X))
    far = uniform(seed=1, high=20)
    np.testing.assert_allclose(model.predict(far), evaluated("3 * a / b", far), rtol=0.01)
    np.testing.assert_allclose(model.predict(far), evaluated(model.equation_, far))


def test_under_a_given_transform_the_law_is_a_column():
    X = uniform(120)
    model = evolved(X, noisy("2 * a / b", X), target_transform="log")
    assert (model.target_transform_, model.terms_[0].inputs) == ("log", ("log(a / b)",))


def test_a_law_over_many_decades_is_exact_in_its_smallest_rows():
    X = uniform(100).assign(a=np.geomspace(1e-4, 1e4, 100)).sample(frac=1, random_state=0)
    model = evolved(X, noisy("a**2 / b", X), keep_outliers=True)
    np.testing.assert_allclose(model.predict(X), evaluated(model.equation_, X), rtol=1e-6)


def test_a_few_gaps_do_not_hide_a_law():
    X = uniform(300)
    y = noisy("a * b / c**2", X)
    X.loc[:2, "a"] = np.nan
    assert evolved(X, y).equation_.endswith("a * b / c**2")


@pytest.mark.parametrize(
    ("times", "truth"), [(range(40), "100 * exp(-0.1 * t)"), (range(1980, 2025), "exp(0.05 * t - 99)")]
)
def test_a_law_in_the_time_forecasts(times, truth):
    X = pd.DataFrame({"t": times})
    later = X[-10:] + 10
    model = evolved(X, noisy(truth, X, 0.02), time_column="t")
    np.testing.assert_allclose(model.predict(later), evaluated(truth, later), rtol=0.05)


@pytest.mark.parametrize("rate", [-0.3, 0.2])
def test_steep_change_over_calendar_years_is_predicted(rate):
    truth = f"2300 * exp({rate} * (year - 2000))"
    X = uniform().assign(year=lambda X: (1995 + 5 * X["a"]).round())[["year", "idle"]]
    later = X.assign(year=X["year"] + 10)
    model = evolved(X, noisy(truth, X))
    np.testing.assert_allclose(model.predict(later), evaluated(truth, later), rtol=0.1)
    np.testing.assert_allclose(model.predict(later), evaluated(model.equation_, later), rtol=1e-6)


def test_under_a_law_a_row_with_no_time_is_as_late_as_the_last(tmp_path):
    X = pd.DataFrame({"t": np.arange(40.0)})
    model = evolved(X, noisy("5 * exp(0.1 * t)", X), time_column="t")
    model.save(tmp_path / "law.kev")
    rows = pd.DataFrame({"t": [39, np.nan]})
    last = evaluated(model.equation_, rows)[0]
    with pytest.warns(UserWarning, match="39 stands in"):
        np.testing.assert_allclose([model.predict(rows), load(tmp_path / "law.kev").predict(rows)], last)
    np.testing.assert_allclose(onnx_outputs(model, rows, tmp_path)[0], last, rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_an_exact_profit_with_losses_is_a_law(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform([5, 2, 1], [50, 40, 60], (400, 3)), columns=["price", "cost", "quantity"])
    X = X.round(2).round({"quantity": 0})
    truth = "(price - cost) * quantity"
    model = evolved(X, evaluated(truth, X))
    np.testing.assert_allclose(model.predict(3 * X), evaluated(truth, 3 * X), atol=1e-3)


def test_a_sum_of_products_is_a_law_with_a_term_for_each():
    X = uniform() - 1
    model = evolved(X, noisy("9.8 * a * b + 0.5 * a * c**2", X, 0.02))
    assert [term.inputs for term in model.terms_] == [("a * b",), ("a * c ** 2",)]
    np.testing.assert_allclose(model.predict(X), evaluated(model.equation_, X))


@pytest.mark.parametrize("seed", range(4))
def test_a_few_noisy_rows_of_a_line_get_no_other_law(seed):
    X = uniform(25, seed, high=10)
    y = evaluated("10 + 2 * a + 3 * b + c", X) + np.random.default_rng(seed).normal(0, 2, 25)
    assert not re.search(r"\*\*|/|[abc] \* [abc]", evolved(X, y).equation_ or "")


def test_terms_that_cancel_to_trace_a_wave_are_no_law():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (200, 5)), columns=list("abcde"))
    y = np.sin(5 * X.a) + 2.5 * X.b * X.c + rng.normal(0, 0.15, 200)
    assert EvolvedSVR(max_evaluations=12, random_state=0).fit(X, y).equation_ is None


def test_a_law_that_a_category_bends_is_not_the_model():
    X = uniform(300).assign(kind=np.tile(["p", "q", "r"], 100))
    model = evolved(X, noisy("a * b / c", X) * X["kind"].map({"p": 1, "q": 1.3, "r": 0.8}))
    assert model.equation_ is None
    assert model.feature_importances_[-1] > 0.02


def test_a_function_of_one_column_is_no_derived_column():
    X = uniform(300) - 3
    model = evolved(X, noisy("a**2 + 2 * b * c", X))
    bred = [candidate.kernel for candidate in model.run_.history if candidate.kernel != model.kernel_]
    assert list(map(str, derived_in(*bred))) == ["b * c"]


def test_a_curve_in_a_ratio_is_named():
    X = uniform(400)
    y = np.sin(4 * np.log(X["a"] / X["b"])) + 0.3 * X["c"] + np.random.default_rng(1).normal(0, 0.1, 400)
    first = evolved(X, y).terms_[0]
    assert first.inputs == ("a / b",)
    assert first.share > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_gets_no_derived_column_and_no_equation(seed):
    model = evolved(uniform(150, seed), np.random.default_rng(seed + 10).lognormal(size=150))
    assert model.equation_ is None
    assert not derived_in(model.kernel_, *(member.kernel for member in model.ensemble_))


def test_a_fold_breeds_without_its_validation_rows(monkeypatch):
    found = []
    derive = pipeline.derive
    monkeypatch.setattr(pipeline, "derive", lambda *given, **named: found.append(derive(*given, **named)) or found[-1])
    X = uniform(160)
    rows = np.arange(160)
    folds = [(rows[40:], rows[:40]), (rows[:120], rows[120:])]
    y = noisy("a**0.8 * b", X)
    for targets in (y, np.where(rows < 40, y * X["c"] ** 0.3, y)):
        evolved(X, targets, cv=folds, target_transform=None, max_evaluations=10)
    before, after = ([each.law.summands for each in derivations] for derivations in found)
    assert before[1] == after[1]
    assert before[2] != after[2]


@pytest.mark.parametrize(
    ("formula", "transform"),
    [
        ("linear(a / b) + linear(c)", None),
        ("linear(a) * linear(b) + linear(a, c, view=standard)", None),
        ("linear(log(a), log(b), c)", "log"),
        ("linear(a, b)", "sqrt"),
    ],
)
def test_a_formula_of_lines_has_its_predictions_as_its_equation(formula, transform):
    X = uniform()
    y = noisy("9 + a / b + a * b + c", X)
    model = evolved(X, y, kernel=formula, target_transform=transform, ensemble_size=1)
    inner = X[model.predict(X) < y.max()]
    np.testing.assert_allclose(evaluated(model.equation_, inner), model.predict(inner), rtol=2e-3)


@pytest.mark.parametrize("formula", ["linear(a) + rbf(b)", "linear(a, view=rank)"])
def test_any_other_formula_has_none(formula):
    X = uniform()
    assert evolved(X, noisy("a * b", X), kernel=formula).equation_ is None


def test_the_command_line_leads_with_the_equation(cli):
    X = uniform()
    X.assign(force=noisy("a * b / c**2", X)).to_csv("masses.csv", index=False)
    first, exponents, score = cli("fit", "masses.csv").out.splitlines()[:3]
    equation = cli("inspect", "masses.kev", "--json").json["equation"]
    assert first.startswith(f"Equation force = {equation} ")
    assert exponents.count("±") == 4
    assert "on 40 unseen rows" in score
