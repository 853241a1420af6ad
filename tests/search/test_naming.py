"""The named terms and the remainder of a default fit, on tables whose structure is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from kernevo import EvolvedSVC, EvolvedSVR, load, parse_kernel
from kernevo.search.naming.additive import AdditiveFit, JointFit, WeightedBasis
from kernevo.strategies import Auto

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

#: So few candidates are all kernels on all columns, so every named term is the naming's own.
BRIEF = {"max_evaluations": 14, "random_state": 0}


def correlated(count, width=6, seed=0):
    rng = np.random.default_rng(seed)
    covariance = 0.6 ** abs(np.subtract.outer(range(width), range(width)))
    names = [chr(ord("a") + place) for place in range(width)]
    return pd.DataFrame(rng.multivariate_normal(np.zeros(width), covariance, count), columns=names), rng


def shares_by_columns(model):
    return {"".join(sorted(term.columns)): term.share for term in model.terms_ if not term.is_remainder}


def candidate_of(model):
    (candidate,) = [each for each in model.run_.history if each.kernel == model.kernel_ and each.C == model.C_]
    return candidate


def assert_shares(model, parts, tolerance=0.05):
    variances = {columns: values.var() for columns, values in parts.items()}
    stated = shares_by_columns(model)
    for columns in {*stated, *parts}:
        expected = variances.get(columns, 0) / sum(variances.values())
        assert stated.get(columns, 0) == pytest.approx(expected, abs=tolerance), columns


def test_main_effects_and_a_pair_have_their_shares_among_correlated_columns():
    X, rng = correlated(700)
    parts = {"a": 1.5 * np.tanh(2 * X.a), "b": -0.8 * X.b, "ef": 0.6 * X.e * X.f}
    model = EvolvedSVR(**BRIEF).fit(X, sum(parts.values()) + rng.normal(0, 0.3, 700))
    assert_shares(model, parts)
    assert "linear(e) * linear(f)" in [term.outline for term in model.terms_]
    first, second = model.terms_[:2]
    assert first.description.startswith("a: the target rises")
    assert (first.stability, first.inputs, first.is_remainder) == (1, ("a",), False)
    assert second.description.startswith("b: the target falls steadily, by about 0.")


def test_two_classes_have_the_shares_of_their_log_odds():
    X, rng = correlated(2000)
    parts = {"a": 1.5 * X.a, "b": -X.b, "e": 1.2 * abs(X.e)}
    y = rng.random(2000) < expit(sum(parts.values()) - 1)
    assert_shares(EvolvedSVC(**BRIEF).fit(X, y), parts, tolerance=0.06)


def test_each_of_many_classes_brings_its_own_column():
    X, rng = correlated(900)
    y = np.argmax(2 * X[["a", "c", "f"]].to_numpy() + rng.gumbel(size=(900, 3)), axis=1)
    shares = shares_by_columns(EvolvedSVC(**BRIEF).fit(X, y))
    assert min(shares["a"], shares["c"], shares["f"]) > 0.2


def test_a_triple_grows_from_its_pair():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (800, 5)), columns=list("abcde"))
    parts = {"ab": X.a * X.b, "abc": 1.5 * X.a * X.b * X.c}
    assert_shares(EvolvedSVR(**BRIEF).fit(X, sum(parts.values()) + rng.normal(0, 0.05, 800)), parts)


@pytest.mark.parametrize("cv", [None, [(np.arange(1400), np.arange(1400, 7000))]], ids=["its own split", "the user's"])
def test_a_large_table_and_one_split_get_terms_too(cv):
    X, rng = correlated(7000, width=5)
    parts = {"a": np.sin(2 * X.a), "c": 0.5 * X.c}
    model = EvolvedSVR(Auto(rows=500), cv=cv, **BRIEF).fit(X, sum(parts.values()) + rng.normal(0, 0.3, 7000))
    assert_shares(model, parts)
    assert model.terms_[0].stability == 1


def test_on_a_large_table_the_named_terms_cost_predictions_nothing(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(0, 0.7, (6500, 5)), columns=list("abcde"))
    parts = {"a": 1.5 * np.tanh(2 * X.a), "bcde": np.sin(X.b + 0.6 * X.c - 1.5 * X.d - 0.8 * X.e)}
    model = EvolvedSVR(Auto(rows=500), **BRIEF).fit(X, sum(parts.values()) + rng.normal(0, 0.3, 6500))
    first, *_, remainder = model.terms_
    assert first.columns == ("a",)
    assert first.share == pytest.approx(parts["a"].var() / sum(parts.values()).var(), abs=0.05)
    assert remainder.is_remainder
    assert model.ensemble_[0].kernel.size < model.kernel_.size
    model.save(tmp_path / "model.kev")
    assert load(tmp_path / "model.kev").terms_ == model.terms_
    assert np.corrcoef(model.model_.formula_alone.predict(X[:500]), model.predict(X[:500]))[0, 1] > 0.99


@pytest.fixture(scope="module")
def beside_many():
    """One strong curve, and a small line in each of 40 more columns."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 41))).add_prefix("v")
    parts = 2 * np.tanh(X.v0), X.iloc[:, 1:].sum(axis=1) / 6
    return X, parts, EvolvedSVR(**BRIEF).fit(X, sum(parts) + rng.normal(0, 0.3, 900))


def test_one_remainder_comes_last_and_holds_none_of_a_named_effect(beside_many):
    _, (curve, lines), model = beside_many
    *named, remainder = model.terms_
    assert remainder.is_remainder
    assert remainder.description.startswith("The rest: ")
    assert len({term.columns for term in named}) == len(named) <= 12
    assert all(not term.is_remainder and len(term.columns) <= 3 and term.stability >= 0.5 for term in named)
    assert named[0].share == pytest.approx(curve.var() / (curve.var() + lines.var()), abs=0.07)  # the lines are shrunk
    assert sum(term.share for term in model.terms_) == pytest.approx(1)


def test_the_formula_is_a_candidate_and_a_member_and_reads_the_same_when_given_back(beside_many, tmp_path):
    X, parts, model = beside_many
    assert candidate_of(model).score == model.best_score_
    assert len(model.history_) == BRIEF["max_evaluations"]
    assert model.ensemble_[0].kernel == model.kernel_ == parse_kernel(str(model.kernel_))
    np.testing.assert_allclose(sum(term.kernel(X[:5]) for term in model.terms_), model.gram(X[:5]), rtol=1e-9)
    given = EvolvedSVR(kernel=str(model.kernel_), C=model.C_, random_state=0).fit(X, sum(parts))
    assert given.terms_[-1].is_remainder
    assert given.terms_[0].share == pytest.approx(model.terms_[0].share, abs=0.03)
    assert {term.stability for term in given.terms_} == {None}
    model.save(tmp_path / "model.kev")
    assert load(tmp_path / "model.kev").terms_ == model.terms_


def test_a_table_with_no_simple_structure_says_so():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (600, 5)) + rng.normal(0, 0.1, (600, 5))
    remainder = EvolvedSVC(**BRIEF).fit(X, X.prod(axis=1) > 0).terms_[-1]
    assert remainder.is_remainder
    assert remainder.share > 0.9
    assert "no simple structure" in remainder.description.lower()


def test_a_folds_terms_know_nothing_of_its_validation_rows():
    X, rng = correlated(600)
    is_held = np.arange(600) % 3 == np.arange(3)[:, None]
    cv = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in is_held]
    y = np.sin(2 * X.a) + 0.7 * X.f * is_held[0] + rng.normal(0, 0.1, 600)
    model = EvolvedSVR(cv=cv, **BRIEF).fit(X, y)
    has_f = ["(f," in str(counterpart) for counterpart in candidate_of(model).counterparts]
    assert has_f == [False, True, True]
    assert [term.stability for term in model.terms_ if term.columns == ("f",)] == [2 / 3]


def test_a_term_that_seldom_recurs_is_not_named():
    X, rng = correlated(600)
    is_held = np.arange(600) % 3 == np.arange(3)[:, None]
    cv = [(np.flatnonzero(held), np.flatnonzero(~held)) for held in is_held]  # each trains on rows of its own
    model = EvolvedSVR(cv=cv, **BRIEF).fit(X, np.sin(2 * X.a) + X.f * is_held[0] + rng.normal(0, 0.1, 600))
    assert "(f," in str(candidate_of(model).counterparts[0])
    assert "f" not in shares_by_columns(model)


def test_a_trend_and_the_calendars_cycles_are_named_whatever_kernel_predicts_best():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"date": pd.date_range("2022-01-03", periods=900), "promo": rng.integers(0, 2, 900)})
    seasons = 20 * np.sin(2 * np.pi * X.index / 7) + 40 * np.cos(2 * np.pi * (X.index - 190) / 365.25)
    y = np.array(0.1 * X.index + seasons + 50 * X.promo + rng.normal(0, 5, 900))
    told = [term.description for term in EvolvedSVR(time_column=False, **BRIEF).fit(X, y).terms_ if term.share > 0.05]
    starts = ("A cycle of a year in date", "A cycle of 7 days in date", "date: the target rises", "promo: ")
    assert [sum(each.startswith(start) for each in told) for start in starts] == [1] * len(told) == [1, 1, 1, 1]


def test_a_refit_on_one_level_of_a_named_category_still_learns():
    X, rng = correlated(400, width=3)
    X["kind"] = rng.choice(["x", "y", "z"], 400)
    y = np.sin(2 * X.a) + 2 * (X.kind == "x") + rng.normal(0, 0.1, 400)
    model = EvolvedSVR(**BRIEF).fit(X, y)
    assert ("kind",) in [term.columns for term in model.terms_]
    assert model.refit(X[X.kind == "x"], y[X.kind == "x"]).score(X[X.kind == "x"], y[X.kind == "x"]) > 0.9


def test_a_place_is_one_term():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (500, 4)), columns=["lat", "lon", "size", "idle"])
    y = 3 * np.exp(-4 * (X.lat**2 + X.lon**2)) + X["size"] + rng.normal(0, 0.1, 500)
    assert set(shares_by_columns(EvolvedSVR(**BRIEF).fit(X, y))) == {"latlon", "size"}


def test_a_terms_gain_is_that_of_a_gaussian_process():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 3, 50)).astype(np.float32)
    outputs = (first.T @ rng.normal(size=(3, 2)) + second.T @ rng.normal(size=(3, 2))).astype(np.float32)
    fit = AdditiveFit(outputs, noise=0.5)
    fit.add(("a",), WeightedBasis(first, 2.0))
    gain = fit.gain(second)

    def log_evidence(covariance):
        return -np.trace(outputs.T @ np.linalg.solve(covariance, outputs)) / 2 - np.linalg.slogdet(covariance)[1]

    before = 0.5 * np.eye(50) + 2.0 * first.T @ first
    expected = log_evidence(before + gain.weight * second.T @ second) - log_evidence(before)
    assert gain.evidence == pytest.approx(expected, rel=1e-3)
    fit.add(("b",), WeightedBasis(second, gain.weight))
    assert JointFit(fit).gain(("b",), 0.5) == pytest.approx(gain, rel=1e-3)
