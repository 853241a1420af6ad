"""Counts, amounts and quantiles, as a user meets them."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import GammaRegressor, PoissonRegressor, QuantileRegressor, TweedieRegressor
from sklearn.metrics import make_scorer, mean_pinball_loss, mean_poisson_deviance, root_mean_squared_error

import kernevo
from examples import onnx_outputs, reviews
from kernevo import EvolvedSVR
from kernevo.errors import InputError, KernevoWarning
from kernevo.strategies import Auto

QUICK = {"max_evaluations": 12, "random_state": 0}
NOISES = {
    "poisson": lambda rng, means: rng.poisson(means).astype(float),
    "gamma": lambda rng, means: rng.gamma(1.5, means / 1.5),
    "tweedie": lambda rng, means: rng.gamma(rng.poisson(means / 4) + 1e-300, 4),
}


def policies(count, seed=0, loss="poisson", has_years=True):
    """The rows, their targets and their true means."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(18, 80, count), "area": rng.choice(["city", "town", "farm"], count)})
    means = np.exp((40 - X.age) / 30 + 0.7 * (X.area == "city")).to_numpy()
    if has_years:
        X["years"] = rng.uniform(0.1, 3, count)
        means = means * X.years.to_numpy()
    return X, NOISES[loss](rng, means), means


@pytest.mark.parametrize(
    ("name", "power", "types", "is_exposure"),
    [
        ("Exposure", 1, None, True),
        ("policy_years", 1, None, True),
        ("exposure", 0.3, None, False),
        ("exposure", 1, {"exposure": "number"}, False),
        ("height", 1, None, False),
    ],
)
def test_an_exposure_is_recognised_by_its_name_and_by_proportion(name, power, types, is_exposure, recwarn):
    X, _, means = policies(500)
    y = np.random.default_rng(0).poisson(means * X.years ** (power - 1))
    X = X.rename(columns={"years": name})
    model = EvolvedSVR(column_types=types, **QUICK).fit(X, y)
    doubled = model.predict(X[:5].assign(**{name: 1.4})) / model.predict(X[:5].assign(**{name: 0.7}))
    assert np.allclose(doubled, 2, rtol=1e-9) == is_exposure
    assert any("proportional to" in str(each.message) for each in recwarn) == is_exposure


@cache
def tariff():
    return EvolvedSVR(exposure_column="years", random_state=0).fit(*policies(900)[:2])


def error_of(model, X, means):
    return np.sqrt(np.mean(np.square(np.log(model.predict(X) / means))))


GLMS = {
    "poisson": PoissonRegressor(alpha=0, tol=1e-8),
    "gamma": GammaRegressor(alpha=0, tol=1e-8),
    "tweedie": TweedieRegressor(power=1.5, alpha=0, tol=1e-8),
}


@pytest.mark.parametrize("loss", GLMS)
def test_a_linear_kernel_is_the_glm_with_its_exposure_and_weights(loss):
    X, y, _ = policies(300, loss=loss)
    weight = np.random.default_rng(0).uniform(1, 3, 300)
    design = np.c_[X.age / 50, pd.get_dummies(X.area, drop_first=True)].astype(float)
    expected = GLMS[loss].fit(design, y / X.years, weight * X.years).predict(design) * X.years
    model = EvolvedSVR(loss=loss, kernel="linear()", C=300, exposure_column="years").fit(X, y, weight)
    np.testing.assert_allclose(model.predict(X), expected, rtol=0.01)


def test_a_linear_kernel_finds_the_linear_quantile():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (600, 2))
    y = X[:, 0] + rng.normal(size=600) * (0.2 + X[:, 1]) - 5
    expected = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y).predict(X)
    model = EvolvedSVR(loss="quantile", quantile=0.9, kernel="linear()", C=30, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected, atol=0.05 * y.std())


def test_a_c_beyond_the_solver_is_lowered_to_one_with_the_same_glm():
    X, y, _ = policies(200, has_years=False)
    with pytest.warns(KernevoWarning, match=r"does not converge with a C of 1e\+08"):
        model = EvolvedSVR(loss="poisson", kernel="linear(age)", C=1e8, random_state=0).fit(X, y)
    ages = X[["age"]] / 50
    np.testing.assert_allclose(model.predict(X), GLMS["poisson"].fit(ages, y).predict(ages), rtol=0.01)


@pytest.mark.parametrize("loss", NOISES)
def test_auto_takes_the_loss_of_the_noise_and_adds_up(loss):
    X, y, _ = policies(700, loss=loss, has_years=False)
    model = EvolvedSVR(**QUICK).fit(X, y)
    assert (model.loss_, model.target_transform_) == (loss, None)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)
    new, truth, means = policies(3000, 1, loss, has_years=False)
    assert error_of(model, new, means) < 0.35
    lower, upper = model.predict_interval(new).T
    assert 0.86 < np.mean((lower <= truth) & (truth <= upper)) < 0.98
    assert lower.min() >= 0


@pytest.mark.parametrize("shape", ["signed", "stopped at zero", "flag"])
def test_auto_keeps_the_squared_error_for_what_is_no_amount(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    line = X.sum(axis=1) + rng.normal(0, 0.1, 500) - 0.5
    y = {"signed": np.exp(line) - 1, "stopped at zero": np.maximum(line, 0), "flag": (line > 1).astype(float)}[shape]
    model = EvolvedSVR(keep_outliers=True, **QUICK).fit(X, y)
    assert model.loss_ == "squared_error"
    assert (model.predict(X).min() >= 0) == (shape != "signed")


@pytest.mark.parametrize("transform", [None, "sqrt"])
def test_the_squared_error_adds_up_too_and_so_does_a_refit(transform):
    X, y, _ = policies(500, loss="tweedie", has_years=False)
    model = EvolvedSVR(loss="squared_error", target_transform=transform, **QUICK).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)
    X, y, means = policies(600, 1, "tweedie", has_years=False)
    assert model.refit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)
    assert np.corrcoef(model.predict(X), means)[0, 1] > 0.8


@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_a_sample_of_the_rows_is_enough_to_make_the_total_right(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    y = np.exp(X[:, 0] / 2 + noise * rng.normal(size=6000))
    model = EvolvedSVR(kernel="rbf()", C=1, target_transform="log").fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)


def test_a_few_negative_counts_are_named():
    X, y, _ = policies(300)
    y[4] = -1
    with pytest.warns(KernevoWarning, match="looks like a count or an amount, but is negative in 1 row: row 5 has -1"):
        assert EvolvedSVR(exposure_column="years", **QUICK).fit(X, y).loss_ == "squared_error"


def test_a_refit_with_zeros_gives_up_the_gamma_deviance():
    X, y, means = policies(400, loss="gamma", has_years=False)
    model = EvolvedSVR(**QUICK).fit(X, y)
    y[5] = 0
    with pytest.warns(KernevoWarning, match="row 6 has 0. The refit has the loss tweedie"):
        model.refit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)
    assert error_of(model, X, means) < 0.3


def test_a_recurring_tail_is_kept_but_not_a_slip_nor_a_few_rows_in_cents():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (600, 2))
    y = 100 * np.exp(X[:, 0] + rng.normal(0, 0.1, 600))
    given = EvolvedSVR(kernel="rbf()", C=1)
    large = np.where(np.arange(600) % 50, y, rng.uniform(1e5, 2e5, 600))
    with pytest.warns(KernevoWarning, match="12 such rows are too many to be slips"):
        assert given.fit(X, large).predict(X).sum() == pytest.approx(large.sum(), rel=1e-3)
    for rows in ([7], range(0, 600, 100)):
        slipped = y.copy()
        slipped[rows] *= 100
        with pytest.warns(KernevoWarning, match=f"{len(rows)} such rows? left out"):
            assert given.fit(X, slipped).predict(X).sum() == pytest.approx(y.sum(), rel=0.02)


def test_several_slips_are_no_tail_of_a_target_that_is_not_skewed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = 50 + 5 * X[:, 0] + rng.normal(size=400)
    slipped = y.copy()
    slipped[:5] = [900, 30_000, 4_000, 510_000, 7_000]
    with pytest.warns(KernevoWarning, match="5 such rows left out"):
        model = EvolvedSVR(kernel="rbf()", C=1).fit(X, slipped)
    assert model.score(X, y) > 0.9


def test_a_large_target_with_a_large_exposure_is_no_slip():
    X, y, _ = policies(300)
    X.loc[0, "years"] = y[0] = 5000
    assert EvolvedSVR(kernel="rbf()", C=1, exposure_column="years").fit(X, y).model_.origin.rows == 300


def test_terms_and_reasons_are_factors_and_the_exposure_is_one_of_them():
    model = tariff()
    X, _, means = policies(200, 1)
    assert error_of(model, X, means) < 0.15
    np.testing.assert_allclose(model.predict(X.assign(years=7 * X.years)), 7 * model.predict(X))
    (sentence,) = (term.description for term in model.terms_ if term.columns == ("area",))
    highest, lowest = map(float, re.findall(r"×([\d.]+)", sentence))
    assert "highest for 'city'" in sentence
    assert highest / lowest == pytest.approx(np.exp(0.7), rel=0.25)
    reasons = model.explain(X)
    np.testing.assert_allclose(reasons.base_values + reasons.values.sum(axis=1), model.predict(X))
    np.testing.assert_allclose(reasons.base_values * reasons.factors.prod(axis=1), model.predict(X))
    np.testing.assert_allclose(reasons[:5].factors[:, 2], X.years[:5])


def test_intervals_of_counts_reach_zero_and_end_at_whole_numbers():
    X, _, means = policies(500, 1)
    predictions = tariff().predict(X)
    lower, upper = tariff().predict_interval(X).T
    assert not lower[means < 1].any()
    assert lower[means > 8].all()
    assert not (lower % 1).any()
    assert ((upper % 1 == 0) | (upper == predictions)).all()


def test_an_interval_far_beyond_the_training_exposures_holds_the_true_mean():
    X, _, means = policies(300, 1)
    lower, upper = tariff().predict_interval(X.assign(years=10_000 * X.years)).T
    assert np.mean((lower <= 10_000 * means) & (10_000 * means <= upper)) > 0.9


def test_the_generation_table_scores_rates_by_the_deviance():
    X, y, _ = policies(900, 1)
    measures = tariff().generation_table(X, y).measures
    expected = mean_poisson_deviance(y / X.years, tariff().predict(X) / X.years, sample_weight=X.years)
    assert -measures[:, 3].max() == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    "settings", [{"loss": "tweedie"}, {"loss": "squared_error"}, {"quantile": 0.8, "target_transform": "sqrt"}], ids=str
)
@pytest.mark.parametrize("is_named", [True, False])
def test_a_file_and_onnx_and_reasons_keep_the_exposure(settings, is_named, tmp_path):
    X, y, _ = policies(200)
    rows, column = (X, "years") if is_named else (X[["years", "age"]].to_numpy(), 0)
    model = EvolvedSVR(kernel="rbf()", C=2, exposure_column=column, **settings).fit(rows, y)
    model.save(tmp_path / "model.kev")
    loaded = kernevo.load(tmp_path / "model.kev")
    assert loaded.loss_ == model.loss_
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
    np.testing.assert_array_equal(loaded.predict_interval(rows), model.predict_interval(rows))
    np.testing.assert_allclose(onnx_outputs(loaded, rows, tmp_path)[0], model.predict(rows), rtol=1e-6)
    reasons = loaded.explain(rows)
    np.testing.assert_allclose(reasons.base_values + reasons.values.sum(axis=1), model.predict(rows), atol=1e-9)


def test_the_equation_of_a_glm_has_the_exposure():
    X, y, _ = policies(200)
    model = EvolvedSVR(kernel="linear(age)", exposure_column="years", random_state=0).fit(X, y)
    np.testing.assert_allclose(eval(model.equation_, {"exp": np.exp, **X}), model.predict(X), rtol=0.005)


def test_text_and_wide_sparse_rows_have_counts_too():
    rng = np.random.default_rng(0)
    X, labels = reviews(200)
    means = np.where(labels == labels[0], 4, 0.5)
    assert error_of(EvolvedSVR(loss="poisson", **QUICK).fit(X, rng.poisson(means)), X, means) < 0.6
    flags = sparse.random(300, 5000, 0.0005, format="csr", random_state=0, data_rvs=np.ones)
    years = rng.uniform(1, 5, 300)
    rows = sparse.hstack([flags, np.c_[np.arange(300) % 2, years]], "csr")
    means = years * np.where(np.arange(300) % 2, 3, 0.5)
    assert error_of(EvolvedSVR(exposure_column=5001, **QUICK).fit(rows, rng.poisson(means)), rows, means) < 0.3


def test_a_sample_of_mostly_zeros_keeps_the_claims():
    X, _, means = policies(5000, has_years=False)
    y = np.random.default_rng(0).poisson(means / 30)
    model = EvolvedSVR(Auto(rows=400), **QUICK).fit(X, y)
    assert np.count_nonzero(np.exp(model.run_.objective.data.y)) > 0.9 * np.count_nonzero(y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
    assert error_of(model, X, means / 30) < 0.35


def pinball(y, predictions):
    return -np.mean(np.maximum(0.9 * (y - predictions), 0.1 * (predictions - y)))


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "quantile", "quantile": 0.9},
        {"scoring": make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)},
        {"scoring": pinball},
    ],
    ids=["loss", "scorer", "function"],
)
def test_a_quantile_follows_a_spread_that_the_mean_does_not_show(settings):
    rng = np.random.default_rng(0)
    X = rng.uniform(0.2, 3, (4800, 2))
    y = rng.normal(size=4800) * X[:, 0]
    model = EvolvedSVR(**settings, **QUICK).fit(X[:800], y[:800])
    predictions = model.predict(X[800:])
    assert model.loss_ == "quantile"
    assert 0.87 < np.mean(y[800:] <= predictions) < 0.93
    assert np.mean(np.abs(predictions - stats.norm.ppf(0.9) * X[800:, 0])) < 0.35


def test_a_quantile_with_an_exposure_is_a_share_of_the_rows():
    X, y, _ = policies(4800)
    model = EvolvedSVR(quantile=0.9, exposure_column="years", **QUICK).fit(X[:800], y[:800])
    assert 0.875 < np.mean(y[800:] <= model.predict(X[800:])) < 0.925


def test_a_scorer_of_the_root_of_the_squared_error_asks_for_no_quantile():
    X, y, _ = policies(200, has_years=False)
    model = EvolvedSVR(scoring=lambda y, predictions: -root_mean_squared_error(y, predictions), **QUICK).fit(X, y)
    assert model.loss_ != "quantile"


def changed(row, column, value):
    X, y, _ = policies(60)
    if column == "target":
        y[row - 1] = value
    else:
        X.loc[row - 1, column] = value
    return X, y


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"loss": "poisson"}, (8, "target", -5000), "poisson needs targets of 0 or more, and row 8 has -5000"),
        ({"loss": "tweedie"}, (8, "target", -0.5), "row 8 has -0.5"),
        ({"loss": "gamma"}, (1, "target", 0), "gamma needs targets above 0, and row 1 has 0"),
        ({"exposure_column": "years"}, (9, "years", 0), "'years' must be a number above 0, and row 9 has 0"),
        ({"exposure_column": "years"}, (9, "years", np.nan), "row 9 has none"),
        ({"exposure_column": "yaers"}, (1, "age", 30), "no column 'yaers' for exposure_column"),
        ({"exposure_column": "years", "kernel": "rbf(years)"}, (1, "age", 30), "'years' is the exposure"),
        ({"loss": "quantile", "quantile": 90}, (1, "age", 30), "between 0 and 1, such as 0.9, not 90"),
        ({"loss": "poisson", "quantile": 0.9}, (1, "age", 30), "the loss poisson predicts a mean"),
        ({"loss": "poisson", "target_transform": "log"}, (1, "age", 30), "a log link of its own"),
        ({"loss": "huber"}, (1, "age", 30), "is one of .*'tweedie'.*, not 'huber'"),
    ],
)
@pytest.mark.filterwarnings("ignore:The target has the outlier")
def test_bad_input_is_refused_by_its_row_or_value(settings, change, message):
    with pytest.raises(InputError, match=message):
        EvolvedSVR(**settings).fit(*changed(*change))


def test_a_new_row_needs_its_exposure():
    with pytest.raises(InputError, match="row 4 has -1"):
        tariff().predict(changed(4, "years", -1)[0])
    with pytest.raises(InputError, match="needs 'years'"):
        tariff().predict({"age": 30, "area": "city"})


def test_compare_gives_every_method_the_loss_and_the_exposure():
    X, y, _ = policies(600)
    new, truth, means = policies(600, 1)
    methods = ["auto", "logistic", "boosting", "majority"]
    comparison = kernevo.compare(X, y, methods, X_test=new, y_test=truth, exposure_column="years", max_evaluations=12)
    scores = {name: facts["test"]["poisson_deviance"] for name, facts in comparison.methods.items()}
    assert comparison.metric == "poisson_deviance"
    assert scores["majority"] == pytest.approx(mean_poisson_deviance(truth, new.years * y.sum() / X.years.sum()))
    assert scores["logistic"] == pytest.approx(mean_poisson_deviance(truth, means), rel=0.02)
    assert max(scores["auto"], scores["boosting"]) < scores["majority"]
    assert np.array(comparison.decile_table[2][1:], float) == pytest.approx(1, abs=0.35)


def test_compare_scores_by_the_squared_error_if_a_test_target_is_negative():
    new, truth = changed(3, "target", -1)
    with pytest.warns(KernevoWarning, match="poisson deviance cannot take every target"):
        comparison = kernevo.compare(
            *policies(200)[:2], ["logistic", "majority"], X_test=new, y_test=truth, exposure_column="years"
        )
    assert comparison.metric == "rmse"


def test_evaluate_names_a_bad_row_as_its_file_counts_it(cli):
    tariff().save("claims.kev")
    X, y = changed(7, "target", -1)
    y[:2] = np.nan
    X.assign(made=y).to_csv("new.csv", index=False)
    assert "no Poisson deviance, since row 7" in cli("evaluate", "claims.kev", "new.csv", "--target", "made").err


def test_the_command_line_from_a_fit_to_reasons(cli, tmp_path):
    X, y, _ = policies(400)
    X.assign(made=np.minimum(y, 2).astype(int)).to_csv("claims.csv", index=False)
    flags = ("claims.csv", "--exposure", "years", "--evaluations", 12, "--json")
    facts = cli("fit", *flags, "--report", "report.html").json
    assert (facts["task"], facts["loss"], facts["exposure_column"]) == ("regression", "poisson", "years")
    assert facts["test"]["poisson_deviance"] < facts["baseline"]["poisson_deviance"]
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("GLM", "Poisson deviance", "Predicted against actual totals, by decile"))
    assert cli("evaluate", "claims.kev", "claims.csv", "--json").json["total_ratio"] == pytest.approx(1, abs=1e-3)
    assert re.search(
        r"area is city: raises made ×1\.\d", cli("predict", "claims.kev", "claims.csv", "--explain", 3).out
    )
    facts = cli("fit", *flags, "--quantile", 0.5, "--report", "report.html").json
    assert (facts["loss"], facts["quantile"]) == ("quantile", 0.5)
    assert facts["test"]["pinball_loss"] < facts["baseline"]["pinball_loss"]
    assert "the 0.5 quantile of made" in (tmp_path / "report.html").read_text()
