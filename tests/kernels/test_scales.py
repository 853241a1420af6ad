"""A base kernel's `scales`, against the formula in plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from kernevo import EvolvedSVR, InputError, load, parse_kernel
from kernevo.kernels.atoms import RBF
from kernevo.report.formula import legend, typeset_terms
from kernevo.svm.gram import gram_on

# The columns are not in alphabetical order, and the two base kernels differ only in their scales.
FORMULA = "rbf(width, town, age, gamma=0.7, scales=(2, 0.5, 0.25)) + rbf(width, town, age, scales=(1, 3, 1))"


def plots(count=60, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(0, 90, count),
            "width": rng.normal(20, 4, count),
            "town": rng.choice(["ayr", "bath", "cork"], count),
        }
    )
    return X, np.sin(X.width / 3) + X.age / 90 + (X.town == "bath")


def rbf_by_hand(A, training, gamma, scales):
    def viewed(rows):
        numbers = (rows[["width", "age"]] - training[["width", "age"]].mean()) / training[["width", "age"]].std(ddof=0)
        flags = rows.town.to_numpy()[:, None] == np.array(["ayr", "bath", "cork"])
        return np.column_stack([numbers.width, flags, numbers.age])

    mean_squared_distance = cdist(viewed(training), viewed(training), "sqeuclidean").mean()
    weights = np.repeat(scales, [1, 3, 1])
    squares = cdist(viewed(A) * weights, viewed(training) * weights, "sqeuclidean")
    return np.exp(-gamma * squares / mean_squared_distance)


def by_hand(A, training):
    return rbf_by_hand(A, training, 0.7, [2, 0.5, 0.25]) + rbf_by_hand(A, training, 1, [1, 3, 1])


def test_the_kernel_the_engine_the_file_and_onnx_match_numpy(tmp_path):
    X, y = plots()
    new, _ = plots(15, seed=1)
    model = EvolvedSVR(kernel=FORMULA, C=3, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.kernel_(new, X), by_hand(new, X), atol=1e-9)

    features = model.model_.encoder(model.model_.table(X))
    program = gram_on(model.kernel_, features).program
    np.testing.assert_allclose(program.scale * program.rows(np.arange(len(X))), by_hand(X, X), atol=1e-4)

    model.save(tmp_path / "model.kev")
    loaded = load(tmp_path / "model.kev")
    assert loaded.kernel_ == model.kernel_
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))

    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    loaded.to_onnx(tmp_path / "model.onnx")
    feeds = {"age": new.age.to_numpy(), "width": new.width.to_numpy(), "town": new.town.to_numpy(object)}
    (predicted,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)
    np.testing.assert_allclose(predicted, model.predict(new), rtol=1e-8)


@pytest.mark.parametrize("view", ["standard", "rank"])
@pytest.mark.parametrize(("name", "gamma"), [("rbf", 9), ("anova", 9), ("matern", 3), ("laplace", 3), ("additive", 3)])
def test_equal_scales_are_a_change_of_gamma(name, gamma, view):
    X = plots()[0][["age", "width"]]
    scaled = parse_kernel(f"{name}(age, width, scales=(3, 3), view={view})").fit(X)
    plain = parse_kernel(f"{name}(age, width, gamma={gamma}, view={view})").fit(X)
    np.testing.assert_allclose(scaled(X, X), plain(X, X), atol=1e-9)


def test_tuning_keeps_the_scales():
    model = EvolvedSVR(kernel="matern(width, age, scales=(1, 0.3))", tune_kernel=True, random_state=0).fit(*plots())
    assert "scales=(1, 0.3)" in str(model.kernel_)
    assert len(model.kernel_.theta) == len(parse_kernel("matern(width, age)").theta)


@pytest.mark.parametrize(
    ("text", "scales"),
    [
        ("rbf(b, a, scales=(1e-7, 0.12345678901234))", (1e-7, 0.12345678901234)),
        ("rbf(b, a, scales=[1, 2,], view=rank)", (1, 2)),
        ("rbf(a, scales=2)", (2,)),
    ],
)
def test_text_round_trips(text, scales):
    kernel = parse_kernel(text)
    assert kernel.scales == scales
    assert parse_kernel(str(kernel)).scales == scales
    assert parse_kernel(str(kernel)) == kernel


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rbf(a, b, scales=(1))", "one number for each column"),
        ("rbf(scales=(1))", "one number for each column"),
        ("rbf(a, scales=(0))", "above 0"),
        ("rbf(a, scales=(-1))", "above 0"),
        ("rbf(a, scales=rank)", "above 0"),
        ("rbf(a, b, scales=(1 2))", "Expected ','"),
        ("rbf(a, scales=(1), metric=weights)", "beside a metric"),
        ("periodic(a, scales=(1))", "cannot be set in periodic"),
    ],
)
def test_bad_text_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse_kernel(text)


@pytest.mark.parametrize("scales", [None, "ab", [[1], [2, 3]], (1, np.nan)])
def test_bad_values_are_refused(scales):
    with pytest.raises(InputError, match="scales must be numbers above 0"):
        RBF(columns=("a", "b"), scales=scales)


def test_the_report_explains_its_symbols():
    kernel = parse_kernel("rbf(a, b, c, scales=(1, 2, 3)) + rbf(metric=weights)")
    assert {"D multiplies each column by its scale.", "W holds a learned weight for each column."} < set(legend(kernel))
    scaled, weighted = typeset_terms(kernel)
    assert "<mi>D</mi>" in scaled.mathml[0]
    assert (scaled.where, weighted.where) == (["S stands for a, b and c."], [])
