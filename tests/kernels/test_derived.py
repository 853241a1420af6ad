"""Derived columns in the formula language, against NumPy and against the same column worked out beforehand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel

from examples import onnx_outputs
from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernelSVR, load, parse_kernel
from kernevo.kernels.atoms import RBF
from kernevo.kernels.derived import FUNCTIONS, NEGATION, Derived, columns_in, python_text, values_of

NUMPY = {name: getattr(np, name) for name in FUNCTIONS}
OPERANDS = st.recursive(
    st.sampled_from(["a", "b", "x", 2.0, -0.5]),
    lambda inner: (
        st.builds(Derived, st.sampled_from(["+", "-", "*", "/", "**"]), inner, inner)
        | st.builds(Derived, st.sampled_from(FUNCTIONS), inner)
        | st.builds(Derived, st.just(NEGATION), inner.filter(lambda each: isinstance(each, str)))
    ),
    max_leaves=6,
)
EXPRESSIONS = OPERANDS.filter(lambda each: isinstance(each, Derived) and columns_in(each))


def mixes(count=150, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.uniform(1, 9, count).round(2) for name in ("cement", "water", "age")})
    X["site"] = rng.choice(["north", "south"], count)
    return X, np.sin(X["cement"] / X["water"]) + 0.1 * X["age"] + rng.normal(0, 0.05, count)


def fitted(formula, X, y, **settings):
    return EvolvedSVR(kernel=formula, C=3, random_state=0, **settings).fit(X, y)


@given(EXPRESSIONS)
def test_an_expression_reads_back_as_it_is_printed(derived):
    kernel = RBF(columns=(derived,))
    (again,) = parse_kernel(str(kernel)).columns
    assert (again, again.operands) == (derived, derived.operands)
    assert pickle.loads(pickle.dumps(kernel)) == kernel


@given(EXPRESSIONS)
def test_its_values_are_those_of_its_python_text(derived):
    columns = dict(zip(("a", "b", "x"), np.random.default_rng(0).uniform(0.5, 2, (3, 20)), strict=True))
    values = values_of(derived, columns.__getitem__)
    is_known = ~np.isnan(values)
    if is_known.any():
        with np.errstate(all="ignore"):
            expected = eval(python_text(derived), NUMPY | columns)
        np.testing.assert_allclose(values[is_known], expected[is_known], atol=1e-9)


def test_a_kernel_by_itself_takes_the_values_as_given():
    X, _ = mixes(20)
    expected = rbf_kernel(np.column_stack([X["cement"] / X["water"], np.log(X["age"])]), gamma=0.3)
    kernel = parse_kernel("rbf(cement / water, log(age), gamma=0.3)")
    np.testing.assert_allclose(kernel(X), expected)
    np.testing.assert_allclose(kernel.fit(X)(X), expected)
    with pytest.raises(InputError, match="undefined in row 1"):
        kernel(X.assign(water=0.0))


def test_the_columns_of_a_matrix_have_their_numbers():
    X, y = mixes()
    rows = X[["cement", "water"]].to_numpy()
    ratios = rows[:, :1] / rows[:, 1:]
    expected = KernelSVR("rbf()").fit(ratios, y).predict(ratios)
    np.testing.assert_allclose(KernelSVR("rbf(column1 / column2)").fit(rows, y).predict(rows), expected, atol=1e-3)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        "rbf({})",
        "matern({}, age, site, scales=(1, 0.3, 0.2))",
        "laplace({}, age, view=rank)",
        "additive({}, age) + linear({}, view=plain)",
        "periodic({}, period=6.3)",
    ],
)
def test_it_is_encoded_as_a_column_with_its_values_would_be(formula, has_gaps):
    X, y = mixes()
    if has_gaps:
        X.loc[::9, "water"] = np.nan
    X["ratio"] = X["cement"] / X["water"]
    derived = fitted(formula.replace("{}", "cement / water"), X, y, keep_outliers=True)
    plain = fitted(formula.replace("{}", "ratio"), X, y, keep_outliers=True)
    np.testing.assert_allclose(derived.gram(X), plain.gram(X), atol=1e-9)


def test_a_difference_of_dates_is_in_days():
    rng = np.random.default_rng(0)
    days = rng.integers(1, 30, 100)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=100), "D")
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(days, "D")})
    np.testing.assert_allclose(parse_kernel("linear(end - start)")(X), np.outer(days, days), rtol=1e-9)
    model = fitted("linear(end - start)", X, 50.0 * days + rng.normal(0, 5, 100), time_column=False)
    assert "by about 50 for each day" in model.terms_[0].description


@pytest.mark.filterwarnings("ignore:.*(training|missing|empty)")
@pytest.mark.parametrize("divisor", ["water", "sqrt(water)", "(water - age + 9)", "(1 / (1 / water))"])
def test_an_undefined_value_is_missing_everywhere(divisor, tmp_path):
    X, y = mixes()
    model = fitted(f"linear(cement / {divisor}) + rbf(cement / {divisor}, view=rank)", X, y)
    new = X[:3].assign(water=[0.0, np.nan, 0.0], cement=[1.0, 5.0, 8.0], age=9.0)
    predictions = model.predict(new)
    np.testing.assert_allclose(predictions, predictions[1])
    assert y.min() < predictions[0] < y.max()
    assert model.predict(new.iloc[0].to_dict()) == pytest.approx(predictions[0])
    np.testing.assert_allclose(onnx_outputs(model, new, tmp_path)[0], predictions)


@pytest.mark.parametrize("method", ["auto", "grid"])
def test_a_model_with_gaps_is_saved_exported_and_explained(method, tmp_path):
    X, y = mixes()
    X.loc[::7, "water"] = np.nan
    formula = "matern(cos(cement) - -water ** 0.5, exp(-age / 9), site) + laplace(abs(log(cement / water)))"
    model = fitted(formula, X, y, method=method)
    model.save(tmp_path / "model.kev")
    predictions = model.predict(X)
    np.testing.assert_allclose(load(tmp_path / "model.kev").predict(X), predictions)
    np.testing.assert_allclose(onnx_outputs(model, X, tmp_path)[0], predictions, atol=1e-8)
    explanation = model.explain(X[:9])
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), predictions[:9])


def test_a_term_tells_its_inputs_from_its_columns():
    X, y = mixes()
    model = fitted("rbf(cement / water) + linear(age)", X, y, tune_kernel=True)
    first, _ = model.terms_
    assert (first.inputs, first.columns) == (("cement / water",), ("cement", "water"))
    assert first.description.startswith("cement / water: ")
    assert model.predict(X.drop(columns="site")) == pytest.approx(model.predict(X))
    assert "<mfrac>" in model.report().html


def test_classes_take_one_too():
    X, _ = mixes()
    labels = X["cement"] / X["water"] > 1
    assert EvolvedSVC(kernel="linear(log(cement / water))", random_state=0).fit(X, labels).score(X, labels) > 0.95


def test_a_column_may_have_the_name_of_an_expression():
    X = pd.DataFrame({"a": [1.0, 2.0], "b": [4.0, 4.0], "a / b": [3.0, 5.0]})
    expected = np.outer([3, 5], [3, 5]) + np.outer([0.25, 0.5], [0.25, 0.5])
    np.testing.assert_allclose(parse_kernel('linear("a / b", a / b)')(X), expected)
    np.testing.assert_allclose(parse_kernel('linear("a / b") + linear(a / b)')(X), expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("rbf(age * site)", "'site' is a category, and an expression needs numbers or dates, at character 11"),
        ("rbf(age / tan(water))", "Unknown function 'tan'.*at character 11"),
        ("rbf(age / watr)", "no column 'watr'.*at character 11"),
        ("rbf(2 * 3)", "or a column.*at character 5"),
        ("rbf(age ^ 2)", r"a power is written \*\*"),
        ("rbf(age * 1e999)", "must be finite"),
        ("rbf(age" + " + water" * 50 + ")", "at most 100 names"),
        ("rbf(" + "(" * 5000 + "age)", "at most 100 names"),
    ],
    ids=lambda text: text[:25],
)
def test_a_bad_expression_is_refused_at_its_place(formula, message):
    with pytest.raises(InputError, match=message):
        fitted(formula, *mixes(30))
