"""A model needs only the columns that its kernels read. Any warning that a test does not name fails it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from examples import TASKS, customers, estimator, reviews
from kernevo import InputError, KernevoWarning, load, parse_kernel
from kernevo.serving.facade import LoadedModel

FORMULA = "matern(age, view=rank, metric=weights) + linear(plan)"
READ = ["age", "plan"]


@cache
def fitted(task):
    X, y = customers(240, task)
    X["review"] = reviews(240)[0]
    return estimator(task, kernel=FORMULA, C=4, column_types={"review": "text"}).fit(X, y)


def new_rows(task):
    X, y = customers(60, task, seed=1)
    return X.assign(review=reviews(60, seed=1)[0]), y


def answers(model, X):
    is_regression = not hasattr(model, "classes_")
    return {
        "outputs": model.predict(X) if is_regression else model.predict_proba(X),
        "doubt": model.predict_interval(X) if is_regression else model.predict_set(X),
        "reasons": model.explain(X).values,
        "neighbours": model.neighbours(X).rows,
        "gram": model.gram(X),
        "drift": [column for column in model.drift(X)["columns"] if column["name"] in READ],
    }


@pytest.mark.parametrize("task", TASKS)
def test_unread_columns_may_be_absent_or_hold_anything(task, tmp_path):
    fitted(task).save(tmp_path / "model.kev")
    model = load(tmp_path / "model.kev")
    X, _ = new_rows(task)
    expected = answers(fitted(task), X)
    spoiled = X.assign(income=1e12, region="unheard of", joined="no date", review=None)
    for rows in (X, X[READ], spoiled, X[READ].to_dict("records")):
        np.testing.assert_equal(answers(model, rows), expected)


def test_drift_measures_an_unread_column_if_it_is_there_and_never_flags_it():
    model = fitted("binary")
    X, _ = new_rows("binary")
    assert [column["name"] for column in model.drift(X[READ])["columns"]] == READ
    drift = model.drift(X.assign(region="unheard of"))
    (region,) = (column for column in drift["columns"] if column["name"] == "region")
    assert (region["distance"], region["drifted"], drift["warnings"]) == (pytest.approx(1), False, [])


@pytest.mark.parametrize("kind", [float, str])
def test_without_a_column_that_only_the_noise_follows_intervals_are_the_widest(kind):
    rng = np.random.default_rng(0)
    is_noisy = rng.random(1600) < 0.5
    X = pd.DataFrame({"age": rng.normal(size=1600), "noisy": is_noisy.astype(kind)})
    y = X.age + rng.normal(size=1600) * np.where(is_noisy, 1, 0.1)
    model = estimator(
        "regression", kernel="linear(age)", C=1, column_types={"noisy": "category" if kind is str else "number"}
    )
    model.fit(X[:600], y[:600])
    whole, few = (model.predict_interval(rows) for rows in (X[600:], X[600:][["age"]]))
    assert np.ptp(whole, axis=1)[~is_noisy[600:]].mean() < np.ptp(whole, axis=1)[is_noisy[600:]].mean() / 3
    assert (np.ptp(few, axis=1) >= np.ptp(whole, axis=1) - 1e-9).all()
    assert np.mean((few[:, 0] <= y[600:]) & (y[600:] <= few[:, 1])) > 0.9


def test_one_dict_with_only_the_read_columns():
    model = fitted("binary")
    X, _ = new_rows("binary")
    expected = model.predict_proba(X)[:1]
    row = X[READ].to_dict("records")[0]
    for rows in (row, row | {"plan": row["plan"].upper()}, row | {"income": "much"}):
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-9)


def test_a_read_column_is_still_needed_and_watched():
    X, _ = new_rows("binary")
    with pytest.raises(InputError, match="The model needs 'plan', but"):
        fitted("binary").predict(X[["age"]])
    with pytest.warns(KernevoWarning, match=r"rare ones: 60 in 'plan'\.$"):
        fitted("binary").predict(X.assign(plan="new", region="new"))


def test_an_array_goes_by_position():
    model = fitted("binary")
    X, _ = new_rows("binary")
    np.testing.assert_array_equal(model.predict_proba(X.to_numpy()), model.predict_proba(X))
    with pytest.raises(InputError, match="expecting 6 features"):
        model.predict(X[READ].to_numpy())


def test_the_columns_of_a_formula_outside_the_blend_are_needed():
    model = fitted("binary").model_
    other = LoadedModel(replace(model, origin=replace(model.origin, kernel=parse_kernel("linear(income)"))))
    with pytest.raises(InputError, match="The model needs 'income', but"):
        other.predict(new_rows("binary")[0][READ])


def test_a_kernel_that_names_no_column_reads_all_but_strings():
    X, y = new_rows("binary")
    model = estimator(kernel="rbf() + linear(age)", C=1, column_types={"review": "text"}).fit(X, y)
    np.testing.assert_array_equal(model.predict(X.drop(columns="review")), model.predict(X))
    with pytest.raises(InputError, match="The model needs 'region', but"):
        model.predict(X.drop(columns="region"))


def test_the_time_column_is_needed():
    X, y = customers(120, "regression")
    model = estimator("regression", kernel="rbf(age)", C=1, time_column="joined").fit(X, y)
    with pytest.raises(InputError, match="The model needs 'joined', but"):
        model.predict(X[["age"]])


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_refit_does_without_them(task):
    X, y = customers(240, task, seed=2)
    new, _ = new_rows(task)
    outputs = []
    for rows in (X, X[READ]):
        model = estimator(task, kernel="matern(age) + linear(plan)", C=4).fit(*customers(120, task)).refit(rows, y)
        outputs.append(model.model_.values(new[READ]))
    np.testing.assert_allclose(*outputs, atol=0.02)


def test_files_may_lack_them(cli):
    fitted("regression").save("model.kev")
    X, y = new_rows("regression")
    X.assign(y=y).to_csv("all.csv", index=False)
    X[READ].assign(y=y).to_csv("few.csv", index=False)
    for command, *flags in (["predict", "--interval", 0.9, "--explain", 2], ["evaluate", "--target", "y"]):
        whole, few = (cli(command, "model.kev", name, *flags) for name in ("all.csv", "few.csv"))
        assert (few.out, few.err) == (whole.out, "")
    assert [column["name"] for column in cli("drift", "model.kev", "few.csv", "--json").json["columns"]] == READ
    assert cli("predict", "model.kev", "all.csv", "--keep", "region").out.startswith("region,prediction")


def test_their_onnx_inputs_are_optional(tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    model = fitted("binary")
    model.to_onnx(tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    X, _ = new_rows("binary")
    feeds = {name: X[name].to_numpy(object if name == "plan" else float) for name in READ}
    for own in (feeds, feeds | {"income": X.income.to_numpy(), "region": np.full(60, "north", object)}):
        np.testing.assert_allclose(session.run(None, own)[1], model.predict_proba(X), rtol=1e-5)


def test_inspect_tells_which_columns_are_needed(cli, tmp_path):
    fitted("regression").save(tmp_path / "model.kev")
    columns = cli("inspect", tmp_path / "model.kev", "--json").json["columns"]
    assert [column["name"] for column in columns if column["used"]] == READ
