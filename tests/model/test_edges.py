"""Past the end of a column, a curve goes on as it ended, in every form that the model takes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from kernevo import EvolvedSVC, EvolvedSVR, load

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.KernevoWarning")


def houses(count=500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 100, (count, 4)), columns=["size", "age", "floor", "idle"])
    return X, 20 * np.sqrt(X["size"] + 10) - 2 * X.age.clip(upper=40) + 20 * np.sin(X.floor / 6), rng


@pytest.fixture(scope="module")
def model():
    X, signal, rng = houses()
    return EvolvedSVR(target_transform=None, random_state=0).fit(X, signal + rng.normal(0, 3, len(X)))


def along(column, values):
    return pd.DataFrame({"size": 50.0, "age": 20.0, "floor": 50.0, "idle": 50.0, column: np.array(values, float)})


def test_a_curve_that_still_rises_goes_on_rising_and_a_plateau_stays_level(model):
    slopes = np.diff(model.predict(along("size", [99, 101, 150, 300]))) / [2, 49, 150]
    assert slopes == pytest.approx(10 / np.sqrt(105), rel=0.3)
    assert np.ptp(model.predict(along("age", [90, 150, 200]))) < 10  # it falls by 80 before the plateau


def test_a_wave_does_not_run_away(model):
    assert np.ptp(model.predict(along("floor", [100, 150]))) < 40  # its slope reaches 3


def test_a_slope_that_depends_on_a_group_is_not_lent_to_the_others():
    X, _, rng = houses()
    X["arm"] = rng.choice(["drug", "placebo"], len(X))
    model = EvolvedSVR(max_evaluations=20, random_state=0).fit(X, X["size"] * (X.arm == "drug") + rng.normal(size=500))
    np.testing.assert_allclose(model.predict(along("size", [100, 200]).assign(arm="placebo")), 0, atol=3)


def test_an_amount_stops_at_zero(tmp_path):
    X, _, rng = houses()
    model = EvolvedSVR(max_evaluations=20, target_transform=None, random_state=0).fit(X, rng.poisson(120 - X.age))
    model.save(tmp_path / "model.kev")
    assert load(tmp_path / "model.kev").predict(along("age", [110, 200])) == pytest.approx([10, 0], abs=4)


def test_a_chance_goes_on_rising():
    X, signal, rng = houses(1000)
    y = rng.random(1000) < expit((signal - 130) / 30)
    chances = EvolvedSVC(max_evaluations=20, random_state=0).fit(X, y).predict_proba(along("size", [100, 150, 300]))
    assert (np.diff(chances[:, 1]) > 0).all()


def test_files_graphs_reasons_and_compressed_models_go_on_alike(model, tmp_path):
    far = pd.concat([along("size", [-50, 250]), along("age", [-30, 180])])
    expected = model.predict(far)
    model.save(tmp_path / "model.kev")
    np.testing.assert_array_equal(load(tmp_path / "model.kev").predict(far), expected)
    np.testing.assert_allclose(model.predict(far.iloc[1].to_dict()), expected[1])
    np.testing.assert_allclose(model.compress().predict(far), expected, atol=10)
    assert model.explain(far).values[1, 0] > 150
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "model.onnx")
    (exported,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {k: far[k].to_numpy() for k in far})
    np.testing.assert_allclose(exported, expected, rtol=1e-6)
