"""Kernels on named columns, against their formulas in plain NumPy on the user's own numbers."""

import re
import unicodedata
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.svm import SVC, SVR

from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernelSVC, KernelSVR, cross_val_decision, load, parse_kernel
from kernevo.kernels.atoms import RBF
from kernevo.report.formula import typeset_terms
from kernevo.svm.gram import gram_on


def shop(count=90, seed=0):
    rng = np.random.default_rng(seed)
    days = np.sort(rng.choice(400, count, replace=False))
    X = pd.DataFrame(
        {
            "price": rng.normal(50, 10, count),
            "town": rng.choice(["north", "south", "west"], count),
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D"),
            "hour of day": rng.uniform(0, 24, count),
            "idle": rng.normal(size=count),
        }
    )
    y = np.sin(2 * np.pi * days / 7) + X.price / 10 + (X.town == "west") + rng.normal(0, 0.1, count)
    return X, y.rename("sales")


def gaps(a, b):
    return np.subtract.outer(np.asarray(a, float), np.asarray(b, float))


def days(X):
    return (X.date - pd.Timestamp(0)) / pd.Timedelta(days=1)


FORMULA = (
    'rbf(price, gamma=0.3) * rbf(town, gamma=0.4) + 0.5 * periodic(date, period=7, gamma=2) + 0.2 * periodic("hour of '
    'day", period=24) * laplace(idle, price, gamma=0.1)'
)


def by_hand(A, B, scale=None):
    """A model standardises numbers, so it has a `scale` for each. No period depends on that."""
    price, idle = (gaps(A[name], B[name]) / (1 if scale is None else scale[name]) for name in ("price", "idle"))
    town = 2 * np.not_equal.outer(A.town.to_numpy(object), B.town.to_numpy(object))
    week = np.exp(-2 * np.sin(np.pi * gaps(days(A), days(B)) / 7) ** 2)
    day = np.exp(-(np.sin(np.pi * gaps(A["hour of day"], B["hour of day"]) / 24) ** 2))
    return np.exp(-0.3 * price**2 - 0.4 * town) + 0.5 * week + 0.2 * day * np.exp(-0.1 * (abs(idle) + abs(price)))


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_a_kernel_by_itself_takes_a_frames_numbers_as_given(frame):
    A, B = shop()[0], shop(20, 1)[0]
    np.testing.assert_allclose(parse_kernel(FORMULA)(frame(A), frame(B[B.columns[::-1]])), by_hand(A, B), atol=1e-9)


def test_the_engine_prediction_the_file_and_onnx_match_numpy(tmp_path):
    (X, y), new = shop(), shop(20, 1)[0]
    model = EvolvedSVR("grid", kernel=FORMULA, C=3, random_state=0).fit(X, y)
    scale = X[["price", "idle"]].std(ddof=0)
    np.testing.assert_allclose(model.kernel_(new, X), by_hand(new, X, scale), atol=1e-9)

    program = gram_on(parse_kernel(FORMULA), model.run_.objective.data.features).program
    np.testing.assert_allclose(program.scale * program.rows(np.arange(len(X))), by_hand(X, X, scale), atol=1e-4)

    peer = SVR(kernel="precomputed", C=3).fit(by_hand(X, X, scale), (y - y.mean()) / y.std(ddof=0))
    expected = y.mean() + y.std(ddof=0) * peer.predict(by_hand(new, X, scale))
    np.testing.assert_allclose(model.predict(new), expected, atol=0.01)

    model.save(tmp_path / "model.kev")
    np.testing.assert_array_equal(load(tmp_path / "model.kev").predict(new), model.predict(new))

    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    model.to_onnx(tmp_path / "model.onnx")
    feeds = {name: new[name].to_numpy(float) for name in ("price", "hour of day", "idle")}
    feeds |= {"town": new.town.to_numpy(object), "date": days(new).to_numpy() * 86_400}
    (predicted,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)
    np.testing.assert_allclose(predicted, model.predict(new), rtol=1e-8)


@pytest.mark.parametrize(
    "option", ["", "view=rank", "view=decorrelated", "metric=weights", "view=standard, metric=linear"]
)
def test_other_columns_play_no_part(option, tmp_path):
    X, y = shop()
    model = EvolvedSVC(kernel=f"matern(price, town, {option})", random_state=0).fit(X, y > y.median())
    model.save(tmp_path / "model.kev")
    shuffled = X.assign(idle=X.idle.to_numpy()[::-1], date=X.date.to_numpy()[::-1])
    np.testing.assert_array_equal(load(tmp_path / "model.kev").predict_proba(shuffled), model.predict_proba(X))
    assert np.ptp(model.predict_proba(X)[:, 1]) > 0.8


def test_a_seed_on_named_columns_breeds_and_wins():
    X, y = shop(150)
    seed = "periodic(date, period=7) + linear(price, town)"
    model = EvolvedSVR(seed_kernels=[seed], max_evaluations=60, random_state=0).fit(X, y)
    assert "periodic(date" in str(model.kernel_)
    assert model.score(*shop(50, 1)) > 0.95


@pytest.mark.filterwarnings("error")
def test_the_given_kernel_estimators_take_a_frame():
    (X, y), new = shop(), shop(20, 1)[0]
    labels = y > y.median()
    values = SVC(kernel="precomputed").fit(by_hand(X, X), labels).decision_function(by_hand(new, X))
    np.testing.assert_allclose(KernelSVC(FORMULA).fit(X, labels).decision_function(new), values, atol=0.01)
    values = SVR(kernel="precomputed").fit(by_hand(X, X), y).predict(by_hand(new, X))
    np.testing.assert_allclose(KernelSVR(FORMULA).fit(X, y).predict(new), values, atol=0.01)
    values = cross_val_decision("precomputed", by_hand(X, X), labels)
    np.testing.assert_allclose(cross_val_decision(FORMULA, X, labels), values, atol=0.01)


def test_an_unnamed_matrix_has_numbered_columns():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = EvolvedSVR(kernel="linear(column2)", random_state=0).fit(X, X[:, 1])
    np.testing.assert_allclose(model.predict(X * [-1, 1, -1]), X[:, 1], atol=0.02)


@pytest.mark.parametrize(
    ("formula", "problem", "place"),
    [
        ("rbf(price) + rbf(prise)", "no column 'prise' .the nearest is 'price'", "prise"),
        ("rbf(price, town,  price )", "column 'price' twice", "price )"),
        ("rbf(price, PRICE)", "column 'price' twice", "PRICE"),
        ("linear( price )+periodic(town)", "'town' is a category", "town"),
        ("periodic(date, period=0)", "period must be above 0", "period="),
        ("periodic(date, period=-7)", "period must be above 0", "period="),
    ],
)
@pytest.mark.parametrize("parameter", ["kernel", "seed_kernels"])
def test_a_bad_column_is_refused_before_any_search_and_pointed_at(parameter, formula, problem, place, monkeypatch):
    monkeypatch.delattr("kernevo.fitting.pipeline.run")
    with pytest.raises(InputError, match=problem) as refusal:
        EvolvedSVR(**{parameter: formula}).fit(*shop())
    excerpt, pointer = str(refusal.value).splitlines()[-2:]
    assert excerpt[pointer.index("^") :].startswith(place)


AWKWARD = ['a "b"', "it's (c)", "<b>&amp;</b>", "цена", "価格 [円]", "x", "50%_$#{}", "back\\slash", "rbf", "1", "a, b"]


@given(st.lists(st.text(min_size=1) | st.sampled_from(AWKWARD), min_size=1, max_size=3, unique=True))
def test_any_names_print_and_parse_back(names):
    kernel = RBF(0.5, columns=tuple(names))
    assert parse_kernel(str(kernel)).columns == tuple(names)
    assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, str(kernel)))


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_is_typeset_described_and_saved_as_typed(name, tmp_path):
    kernel = RBF(0.5, columns=(name,))
    typeset = "".join(ElementTree.fromstring(f"<p>{''.join(typeset_terms(kernel)[0].mathml)}</p>").itertext())
    assert typeset.replace("\xa0", " ").count(name) >= 2
    X = pd.DataFrame({name: np.arange(30.0) % 7 + 0.5, "other": np.arange(30.0) % 4})
    EvolvedSVR(kernel=str(kernel), C=1).fit(X, X[name] ** 2 % 5).save(tmp_path / "model.kev")
    assert load(tmp_path / "model.kev").kernel_ == kernel
    assert load(tmp_path / "model.kev").terms_[0].description.startswith(f"{name}: {name} rises by about ")


def test_latex_escapes_what_would_be_commands():
    latex = RBF(columns=(r"a_b%$\x{",)).latex()
    assert not re.search(r"(?<!\\)[%$]|a_b|\\x", latex)
    assert latex.replace(r"\{", "").count("{") == latex.count("}")


def test_python_objects_count_as_what_they_are():
    X = shop()[0]
    kernel = parse_kernel(FORMULA)
    np.testing.assert_allclose(kernel(X.astype(object).assign(date=X.date.dt.date)), by_hand(X, X), atol=1e-9)
    np.testing.assert_allclose(kernel(X.assign(date=X.date - X.date[0])), by_hand(X, X), atol=1e-9)
    np.testing.assert_allclose(kernel(X.astype(str)), by_hand(X, X), atol=1e-9)
    np.testing.assert_allclose(kernel(X.assign(price=X.price.map(str).map(Decimal))), by_hand(X, X), atol=1e-9)
    with pytest.raises(InputError, match="Column 'price' holds lists"):
        kernel(X.assign(price=[[1, 2]] * len(X)))


def test_fitted_to_a_frame_it_takes_the_array_that_a_gaussian_process_makes_of_it():
    (X, y), new = shop(), shop(20, 1)[0]
    process = GaussianProcessRegressor(parse_kernel(FORMULA).fit(X).to_sklearn(), alpha=0.1, optimizer=None).fit(X, y)
    expected = by_hand(new, X) @ np.linalg.solve(by_hand(X, X) + 0.1 * np.eye(len(X)), y)
    np.testing.assert_allclose(process.predict(new), expected, atol=1e-7)


def test_a_users_class_cannot_take_a_built_in_name():
    with pytest.raises(InputError, match="'periodic' is taken"):

        class Own(RBF):
            name = "periodic"


@pytest.mark.parametrize("kind", [EvolvedSVR, KernelSVR])
def test_columns_that_are_numbers_go_by_name(kind):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=[2020, 2021])
    assert kind(kernel='linear("2021")').fit(X, X[2021] + X[2020] / 9).score(X[[2021, 2020]], X[2021]) > 0.99


@pytest.mark.parametrize("fit", [lambda *a: KernelSVC(a[0]).fit(*a[1:]), cross_val_decision])
@pytest.mark.parametrize("formula", ["rbf(price)+rbf(twon)", "rbf(twon)"])
def test_the_given_kernel_estimators_point_at_an_unknown_column(fit, formula):
    X, y = shop()
    with pytest.raises(InputError, match=f"nearest is 'town'.*character {formula.index('twon') + 1} "):
        fit(formula, X, y > y.median())


def test_a_checkpoint_knows_which_column_had_which_name(tmp_path):
    X, y = shop()
    model = EvolvedSVR(kernel="rbf(price)", checkpoint=tmp_path / "run").fit(X, y)
    with pytest.raises(InputError, match="different column names"):
        model.fit(X.rename(columns={"price": "idle", "idle": "price"}), y)


def test_the_command_line_says_why_a_formula_is_not_used(cli):
    X, y = shop()
    X.assign(sales=y).to_csv("shop.csv", index=False)
    assert "'idle', which is dropped" in cli("fit", "shop.csv", "--drop", "idle", "--kernel", "rbf(idle)", status=2).err
    assert "which is the target" in cli("fit", "shop.csv", "--seed-kernel", "rbf(Sales)", status=2).err
    assert "has no effect" in cli("compare", "shop.csv", "--methods", "majority", "--kernel", "rbf(idle)").err
