import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from examples import QUICK, TASKS, customers, documents, estimator
from kernevo import EvolvedSVR, load
from kernevo.analysis.terms import rows
from kernevo.data.features import dense
from kernevo.kernels import expression
from kernevo.kernels.atoms import Atom
from kernevo.kernels.products import terms_of
from kernevo.serving.facade import LoadedModel

GOLDEN = Path(__file__).parent / "golden"


def plain_rows(task, count=200):
    """Numbers within [−1, 1], which a model leaves as they are."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (count, 3))
    signal = np.sin(3 * X[:, 0]) + 2 * X[:, 1] + rng.normal(0, 0.2, count)
    return X, {"regression": signal, "binary": signal > 0, "multiclass": np.digitize(signal, [-1, 1])}[task]


def shares_by_hand(model, X, weight=None):
    """Of 0.5 * rbf(column1, gamma=2) + linear(column2), in that order."""
    support = model.model_.expansion.support_vectors
    (member,) = model.model_.expansion.members
    grams = [0.5 * np.exp(-2 * np.subtract.outer(X[:, 0], support[:, 0]) ** 2), np.outer(X[:, 1], support[:, 1])]
    variances = [np.trace(np.atleast_2d(np.cov((g @ member.coefficients).T, aweights=weight, ddof=0))) for g in grams]
    return np.array(variances) / sum(variances)


BY_HAND = "0.5 * rbf(column1, gamma=2) + linear(column2)"


@pytest.mark.parametrize("task", TASKS)
def test_shares_are_the_terms_weighted_variances(task):
    X, y = plain_rows(task)
    weight = np.where(np.abs(X[:, 1]) > 0.5, 3.0, 1.0)
    model = estimator(task, kernel=BY_HAND, C=1).fit(X, y, sample_weight=weight)
    curve, line = shares_by_hand(model, X, weight)
    assert line > curve
    assert [term.columns for term in model.terms_] == [("column2",), ("column1",)]
    np.testing.assert_allclose([term.share for term in model.terms_], [line, curve], rtol=1e-9)


def test_a_sample_of_many_rows_gives_nearly_the_same_shares():
    X, y = plain_rows("regression", 5 * rows._MOST_ROWS)
    model = estimator("regression", kernel=BY_HAND, C=1).fit(X, y)
    np.testing.assert_allclose(model.model_.origin.shares, shares_by_hand(model, X), atol=0.05)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("method", QUICK)
def test_terms_add_up_to_the_kernel_and_load_as_they_were(method, task, tmp_path):
    X, y = customers(100, task)
    model = estimator(task, method).fit(X, y)
    assert model.kernel_ in [member.kernel for member in model.ensemble_]
    np.testing.assert_allclose(sum(term.kernel(X[:9], X) for term in model.terms_), model.gram(X[:9], X), atol=1e-9)
    assert sum(term.share for term in model.terms_) == pytest.approx(1)
    assert all(set(term.columns) <= set(X.columns) and term.description for term in model.terms_)
    model.save(tmp_path / "model.kev")
    assert load(tmp_path / "model.kev").terms_ == model.terms_ == pickle.loads(pickle.dumps(model)).terms_


def test_an_unfitted_estimator_has_no_terms_and_a_refit_has_new_ones():
    model = EvolvedSVR(kernel=BY_HAND, C=1)
    with pytest.raises(NotFittedError):
        _ = model.terms_
    X, y = plain_rows("regression")
    assert model.fit(X, y).terms_[0].columns == ("column2",)
    assert model.refit(X, np.sin(3 * X[:, 0])).terms_[0].columns == ("column1",)


def test_without_signal_there_are_no_terms():
    model = EvolvedSVR(kernel=BY_HAND, C=1).fit(*plain_rows("regression")).model_
    assert LoadedModel(replace(model, origin=replace(model.origin, has_signal=False))).terms_ == []


@pytest.mark.parametrize("task", TASKS)
def test_a_file_of_version_1_has_terms(task):
    model = load(GOLDEN / f"version-1-{task}.kev")
    assert {term.kernel for term in model.terms_} == set(terms_of(model.model_.origin.kernel))
    assert sum(term.share for term in model.terms_) == pytest.approx(1)
    assert all(term.columns == tuple(column.name for column in model.model_.schema.used) for term in model.terms_)


@pytest.mark.parametrize("stored", [None, [1.0], [0.5, "half"], [2, -1]])
def test_without_sound_shares_the_support_vectors_give_them(stored):
    fitted = estimator(kernel=BY_HAND, C=1).fit(*plain_rows("binary"))
    model = replace(fitted.model_, origin=replace(fitted.model_.origin, shares=stored))
    expected = shares_by_hand(fitted, model.expansion.support_vectors)
    np.testing.assert_allclose([term.share for term in LoadedModel(model).terms_], sorted(expected, reverse=True))


def test_a_formula_that_is_no_member_is_fitted_to_the_blend():
    model = EvolvedSVR(kernel=BY_HAND, C=1).fit(*plain_rows("regression")).model_
    other = replace(model, origin=replace(model.origin, kernel=model.origin.kernel.with_values([1, 3]), shares=None))
    assert [term.columns for term in LoadedModel(other).terms_] == [term.columns for term in LoadedModel(model).terms_]
    assert LoadedModel(other).terms_[0].share == pytest.approx(LoadedModel(model).terms_[0].share, abs=0.1)


def test_wide_sparse_rows():
    X, y = documents()
    model = estimator(kernel="linear() + 0.1 * rbf(gamma=0.1) + 0.01 * linear(column1) + 1", C=1).fit(X, y)
    first, *_, last = model.terms_
    assert first.columns == tuple(f"column{place + 1}" for place in np.flatnonzero(dense(X).any(axis=0)))
    named = [int(word.strip(",").removeprefix("column")) for word in first.description.split() if "column" in word]
    assert len(named) == 3
    assert max(named) <= 60
    assert (last.columns, last.share) == ((), 0)


def test_a_constant_target_has_terms_that_claim_no_slope():
    X, _ = plain_rows("regression")
    terms = EvolvedSVR(kernel=BY_HAND, C=1).fit(X, np.ones(len(X))).terms_
    assert [term.description for term in terms] == ["column1: no effect", "column2: no effect"]


def shop(count=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (count, 4)), columns=["income", "longitude", "latitude", "size"]).assign(
        age=rng.uniform(18, 80, count),
        savings=rng.uniform(0, 90_000, count),
        year=rng.uniform(2000, 2010, count),
        date=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, count), unit="D"),
        region=rng.choice(["north", "south", "west"], count),
        plan=rng.choice(["basic", "plus"], count),
        holiday=rng.integers(0, 2, count),
    )
    return X, rng.normal(0, 1, count)


def sentences(formula, X, y, task="regression", **settings):
    model = estimator(task, kernel=formula, C=10, **settings).fit(X, y)
    return [term.description for term in model.terms_]


@pytest.mark.parametrize(
    ("formula", "sentence"),
    [
        ("laplace(longitude, latitude, size, age, p=2)", "A rough surface over longitude, latitude, size and age"),
        ("rbf(income, age) * laplace(size, year)", "A rough surface over income, age, size and year"),
        (
            "rbf(region) * linear(size, age, year)",
            "A line in each of size, age and year, whose slope depends on region",
        ),
        ("linear(size, age)", "A straight line in each of size and age"),
        ("linear(size, region)", "A straight line in size, and a level for each value of region"),
        ("linear(age, size, view=rank)", "A straight line in the rank of each of age and size"),
        ("linear(region, plan)", "A level for each value of region and plan"),
        ("poly(age, size, year, income, degree=2)", "A polynomial of degree 2 in age, size, year and income"),
        ("additive(income, size, age)", "A separate curve for each of income, size and age"),
        ("periodic(date, period=7.001)", "A cycle of 7 days in date"),
        ("periodic(date, period=365.1)", "A cycle of a year in date"),
        ("periodic(date, period=1)", "A cycle of 24 hours in date"),
        ("periodic(year) * rbf(year, gamma=0.1)", "A cycle of 1 year in year whose shape changes slowly"),
        ("periodic(size) * rbf(size, gamma=50)", "A cycle of 1 in size whose shape changes from one cycle to the next"),
        ("periodic(year, period=2) * linear(year)", "A cycle of 2 years in year whose size changes steadily"),
        ("periodic(date, period=7) * rbf(region)", "A cycle of 7 days in date whose shape depends on region"),
        ("(rbf(age, year) + rbf(size, income)) ** 2", "A joint effect of age, year, size and income"),
    ],
)
def test_cycles_and_terms_on_many_columns_are_told_by_their_form(formula, sentence):
    (description,) = sentences(formula, *shop())
    assert description.partition(": the target ")[0] == sentence


def test_a_slope_is_in_the_users_units():
    X, noise = shop()
    years = (X.date - X.date.min()).dt.days / 365.25
    y = 1200 * X.age - 0.5 * X.savings + 3000 * years + 100 * noise
    formula = "linear(age, view=standard) + 2 * linear(savings) + linear(date) + 0.001 * periodic(date, period=7)"
    assert sentences(formula, X, y)[:3] == [
        "age: the target rises steadily, by about 1,200 for each unit",
        "savings: the target falls steadily, by about 500 for each 1,000",
        "date: the target rises steadily, by about 3,000 a year",
    ]
    assert sentences("0.01 * linear(age) + rbf(age, size, gamma=0.1)", X, np.array(1200 * X.age + 100 * noise))[0] == (
        "age: the target rises steadily, by about 1,200 for each unit"
    )


def test_an_outline_shows_a_shape_once_however_many_bandwidths_it_has():
    X, y = shop()
    formula = "2 * (rbf(age, size) + rbf(size, age, gamma=9)) + 3 * (rbf(year) + laplace(year))"
    outlines = {term.outline for term in EvolvedSVR(kernel=formula, C=1).fit(X, y).terms_}
    assert outlines == {"rbf(age, size)", "(rbf(year) + laplace(year))"}


def test_a_long_list_is_cut_to_the_weightiest_columns():
    X, _ = shop()
    y = 3 * np.cos(X["size"] * 0.6) + X.age / 15 + X.latitude / 5
    formula = "additive(income, longitude, latitude, size, age, savings, gamma=0.5)"
    (term,) = EvolvedSVR(kernel=formula, C=10).fit(X, y).terms_
    assert term.description == "A separate curve for each of size, age, latitude and 3 more"
    assert term.outline == "additive(size, age, latitude, 3 more)"
    assert term.columns == ("income", "longitude", "latitude", "size", "age", "savings")


@pytest.mark.usefixtures("own_kernel_names")
def test_a_users_own_kernel_speaks_for_itself():
    @dataclass(frozen=True, eq=False, repr=False)
    class Cauchy(Atom):
        meaning = "they are within <reach> in <columns>"
        reach: float = 2.0

        def _expression(self):
            return (expression.squared_distance(self.space) * self.reach**-1 + 1.0) ** -1

    expected = "An effect of age, in which rows count as alike when they are within 2 in age"
    assert sentences("Cauchy(age)", *shop()) == [expected]
    del Cauchy.meaning
    assert sentences("Cauchy(age)", *shop()) == ["An effect of age"]
