"""Reasons, neighbours and importances."""

import re
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax
from sklearn.metrics.pairwise import rbf_kernel

from examples import TASKS, customers, documents, estimator, given, reviews
from kernevo import InputError, limits, load
from kernevo.analysis.explaining.reasons import Explainer, explain
from kernevo.native.grams import EXPONENTIAL
from kernevo.native.tiles import SQUARED
from kernevo.native.walks import multiply_along

PARTS = {"a": lambda x: np.sin(2 * x), "b": lambda x: 0.5 * x**2, "c": lambda x: 0.7 * x, "idle": np.zeros_like}


@cache
def additive():
    """Its kernel sees all the columns at once, so the reasons cannot be read off its terms."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (600, 4)), columns=list(PARTS))
    parts = pd.DataFrame({name: part(X[name]) for name, part in PARTS.items()})
    model = estimator("regression", kernel="rbf(gamma=0.15)", C=100).fit(
        X, parts.sum(axis=1) + rng.normal(0, 0.05, 600)
    )
    return model, X, parts - parts.mean()


def outputs(model, X):
    if not hasattr(model, "classes_"):
        return model.predict(X)
    logs = np.log(model.predict_proba(X))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs - logs[:, :1]


def totals(explanation):
    sums = explanation.base_values + explanation.values.sum(axis=1)
    return sums if sums.ndim == 1 else sums - sums[:, :1]


@pytest.mark.parametrize("task", TASKS)
def test_reasons_add_up_whatever_the_batch_and_after_loading(task, tmp_path):
    model, X = given(task), customers(12, seed=1)[0]
    explanation = model.explain(X)
    assert explanation.values.shape == ((12, 5, 3) if task == "multiclass" else (12, 5))
    assert explanation.feature_names == list(X.columns)
    assert explanation.data[3].tolist()[::2] == [X.age[3], X.plan[3], X.joined[3]]
    np.testing.assert_allclose(totals(explanation), outputs(model, X), atol=1e-9)
    model.save(tmp_path / "model.kev")
    alone = load(tmp_path / "model.kev").explain(X.iloc[3].to_dict())
    np.testing.assert_allclose(alone.values[0], explanation[3].values, atol=1e-6)
    assert model.explain(X[:0]).values.shape[:2] == (0, 5)


def test_with_many_classes_the_sentences_add_up_to_the_change_in_the_predicted_class_s_log_odds():
    model, X = given("multiclass"), customers(20, seed=1)[0]
    codes = np.searchsorted(model.classes_, model.predict(X))
    chances = model.predict_proba(X)[np.arange(len(X)), codes]
    usual = softmax(model.explain(X).base_values[0])[codes]
    told = [sum(float(re.search(r"log-odds (.*)\)", each)[1]) for each in row) for row in model.reasons(X, 5)]
    np.testing.assert_allclose(told, logit(chances) - logit(usual), rtol=0.05, atol=0.1)


def test_a_step_to_a_far_value_leaves_no_trace_in_later_steps():
    rows = np.array([[0.1, 0.2], [3000, 0.2], [0.3, 0.2], [0.3, -0.5]], np.float32)
    others = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32)
    gram = np.ones((4, 16), np.float32)
    multiply_along(SQUARED, EXPONENTIAL, rows, np.arange(4) == 0, others, np.empty((2, 16), np.float32), gram)
    np.testing.assert_allclose(gram, rbf_kernel(rows.astype(float), others.T, gamma=1), atol=1e-5)


def test_reasons_are_the_planted_parts():
    model, X, parts = additive()
    errors = np.sqrt(np.square(model.explain(X[:40]).values - parts[:40]).mean())
    assert (errors[["a", "b", "c"]] < 0.12 * parts.std()[["a", "b", "c"]]).all()
    assert errors["idle"] < 0.04


def test_reasons_are_exact_shapley_values_where_columns_act_in_pairs():
    X = np.random.default_rng(0).normal(size=(120, 3))
    model = estimator("regression", kernel="poly(coef0=1, degree=2)", C=10).fit(X, X[:, 0] * X[:, 1] + X[:, 2] ** 2)
    expansion = model.model_.expansion
    background = X[expansion.row_numbers[expansion.background] - 1]

    def worth(players):
        return model.predict(np.where(np.isin(range(3), players), X[0], background)).mean()

    def shapley(player):
        teams = [team for size in range(3) for team in combinations({0, 1, 2} - {player}, size)]
        return sum((worth([*team, player]) - worth(team)) / (3 * comb(2, len(team))) for team in teams)

    np.testing.assert_allclose(model.explain(X[:1]).values[0], [shapley(player) for player in range(3)], atol=1e-8)


def test_a_sketch_gives_nearly_the_models_own_reasons(monkeypatch):
    X, y = customers(900, "regression")
    model = estimator("regression", kernel="matern(age, plan, joined, gamma=0.5)", C=1).fit(X, y).model_
    assert len(Explainer(model)._walker.support) < len(model.expansion.support) / 2
    reasons = explain(model, X[:20]).values
    monkeypatch.setattr("kernevo.analysis.explaining.reasons.sketch_of", lambda expansion, *_: expansion)
    exact = Explainer(model)(model.encoder(model.table(X[:20])), model.values(X[:20]), 1)[:, :, 0]
    assert np.sqrt(np.square(reasons - exact).mean()) < 0.05 * exact.std()
    assert not reasons[:, [1, 3]].any()


@pytest.mark.parametrize("task", TASKS)
def test_compiled_walks_give_the_reasons_that_numpy_does(task, monkeypatch):
    X, y = customers(700, task)
    formula = (
        "matern(age, plan, view=rank) * laplace(p=1, view=standard) + 0.5 * rbf(joined, age, view=decorrelated)"
        " + rest(laplace(gamma=0.5, p=2, view=standard, metric=linear) + 0.1 * linear(age) * additive(view=rank))"
        " + 0.2 * periodic(joined, period=7) + 0.1 * linear(plan)"
    )
    model = estimator(task, kernel=formula, C=3).fit(X, y).model_
    rows, values = model.encoder(model.table(X[:30])), model.values(X[:30])
    monkeypatch.setattr("kernevo.analysis.explaining.reasons.sketch_of", lambda expansion, *_: expansion)
    expected = Explainer(model)(rows, values, 1)
    monkeypatch.setattr("kernevo.analysis.explaining.reasons._STEPS_WORTH_COMPILING", 0)
    compiled = Explainer(model)
    assert compiled._stepper
    reasons = compiled(rows, values, 2)
    np.testing.assert_allclose(reasons, expected, atol=0.005 * expected.std())
    np.testing.assert_allclose(compiled(rows[7:8], values[7:8], 1), reasons[7:8], atol=1e-4 * expected.std())


def test_reasons_on_a_logged_target_on_sparse_rows_and_on_text():
    X, y = customers(100, "regression")
    logged = estimator("regression", kernel="rbf()", C=1, target_transform="log").fit(X, y)
    np.testing.assert_allclose(totals(logged.explain(X[:3])), logged.predict(X[:3]))

    X, y = documents(60, 1100)
    wide = estimator(kernel="rbf(gamma=0.05)", C=1).fit(X, y)
    explanation = wide.explain(X[:2])
    np.testing.assert_allclose(totals(explanation), outputs(wide, X[:2]))
    assert np.array_equal(explanation.values != 0, X[:2].toarray() != 0)

    texts, is_liked = reviews(60)
    X = pd.DataFrame({"review": texts, "size": np.arange(60) % 7})
    worded = estimator(kernel="words(review) + rbf(size)", C=3, column_types={"review": "text"}).fit(X, is_liked)
    explanation = worded.explain(X[:6])
    np.testing.assert_allclose(totals(explanation), outputs(worded, X[:6]))
    assert np.array_equal(explanation.values[:, 0] > 0, is_liked[:6])


def test_too_many_reasons_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "EXPLAINED_VALUES", 50)
    with pytest.raises(InputError, match="Reasons can be held for 10 rows"):
        given("binary").explain(customers(11)[0])


def test_neighbours_are_the_support_vectors_with_the_largest_cosines(tmp_path):
    X, y = customers(150, "regression")
    y[:5] = np.nan
    with pytest.warns(UserWarning, match="no target"):
        model = estimator("regression", kernel="rbf(age, income) + linear(age)", C=1).fit(X, y)
    model.save(tmp_path / "model.kev")
    rows, similarities = load(tmp_path / "model.kev").neighbours(X[:20], count=4)
    support = model.model_.expansion.row_numbers - 1
    assert support.min() >= 5
    norms = np.sqrt(model.gram(X).diagonal())
    cosines = model.gram(X[:20], X) / np.outer(norms[:20], norms)
    np.testing.assert_allclose(similarities, np.take_along_axis(cosines, rows, axis=1))
    np.testing.assert_allclose(similarities, -np.sort(-cosines[:, support])[:, :4])
    with pytest.raises(InputError, match="from 1 to the model's"):
        model.neighbours(X, count=1000)


def test_importances_are_the_shares_of_the_variance_within_their_error_bars(tmp_path):
    model, _, parts = additive()
    model.save(tmp_path / "model.kev")
    importances = load(tmp_path / "model.kev").importances
    np.testing.assert_array_equal(importances.shares, model.feature_importances_)
    true_shares = (parts.var() / parts.var().sum()).to_numpy()
    assert (importances.low - 0.02 <= true_shares).all()
    assert (true_shares <= importances.high + 0.02).all()
    assert 0.01 < (importances.high - importances.low).max() < 0.2


def test_a_column_is_not_hidden_by_its_near_copies_nor_is_an_interaction_missed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 4)), columns=["strong", "weak", "left", "right"])
    X = X.assign(copy=X.strong + rng.normal(0, 0.2, 500), idle=rng.normal(size=500))
    y = 2 * X.strong + X.weak + 1.4 * X.left * X.right + rng.normal(0, 0.3, 500)
    model = estimator("regression", kernel="poly(coef0=1, degree=2)", C=1).fit(X, y)
    # Of two copies, each comes first with three quarters of the weight.
    np.testing.assert_allclose(model.feature_importances_, np.array([3, 1, 1, 1, 3, 0]) / 9, atol=0.06)


@pytest.mark.parametrize("n_rows", [1, 40])
def test_folded_terms_are_the_sums_over_the_support_vectors(n_rows):
    X, y = customers(80, "multiclass")
    model = estimator(kernel="additive(gamma=2, view=rank) + 0.3 * linear() + 2", C=1).fit(X, y).model_
    new = customers(n_rows, seed=1)[0].assign(age=lambda rows: 1.2 * rows.age - 9)
    (member,) = model.expansion.members
    expected = model.kernel(new, X.iloc[model.expansion.row_numbers - 1]) @ member.coefficients + member.intercepts
    np.testing.assert_allclose(model.values(new), expected, atol=1e-10)
