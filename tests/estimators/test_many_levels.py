"""Categories with more levels than get a flag: `match` and `view=frequency` tell them all apart."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernelSVR, load, parse_kernel

LEVELS = 150
EFFECTS = np.random.default_rng(0).normal(0, 2, LEVELS)
FORMULA = "match(town, plan, gamma=2, scales=(1, 0.1)) + linear(size) + 0.1 * rbf(town, view=frequency)"


def towns(count, seed):
    rng = np.random.default_rng(seed)
    town = rng.integers(LEVELS, size=count)
    X = pd.DataFrame({"town": [f"Town {k}" for k in town], "size": rng.normal(size=count)})
    X["plan"] = rng.choice(["a", "b"], count)
    return X, EFFECTS[town] + X["size"].to_numpy() + rng.normal(0, 0.4, count)


@pytest.fixture(scope="module")
def model():
    return EvolvedSVR(kernel=FORMULA, C=10, random_state=0).fit(*towns(800, 1))


def test_match_is_the_rbf_of_all_one_hot_levels():
    levels = [f"L{k}" for k in np.random.default_rng(0).integers(3000, size=2000)]
    X = pd.DataFrame({"level": levels, "flag": np.arange(2000) % 2})
    same = np.equal.outer(np.array(levels[:50]), np.array(levels))
    truth = np.exp(-0.7 * ~same - 0.35 * np.not_equal.outer(np.arange(50) % 2, np.arange(2000) % 2))
    np.testing.assert_allclose(parse_kernel("match(level, flag, gamma=0.7, scales=(1, 0.5))")(X[:50], X), truth)


def test_the_frequency_view_is_the_standardised_log_count():
    X, _ = towns(500, 2)
    counts = np.log(X.town.map(X.town.value_counts()).to_numpy())
    centred = (counts - counts.mean()) / counts.std() / np.sqrt(2)
    kernel = parse_kernel("linear(town, view=frequency)").fit(X)
    np.testing.assert_allclose(kernel(X, X), np.outer(centred, centred), atol=1e-9)
    unseen = kernel(X[:1].assign(town="nowhere"), X)[0]
    np.testing.assert_allclose(unseen, -counts.mean() / counts.std() / np.sqrt(2) * centred, atol=1e-9)


def test_the_svm_on_match_is_scikit_learns_on_one_hot_columns():
    (X, y), (X_new, _) = towns(400, 3), towns(100, 4)
    one_hot = pd.get_dummies(pd.concat([X, X_new]).town).to_numpy(float)
    peer = SVR(gamma=0.5, C=3, tol=1e-5).fit(one_hot[:400], y).predict(one_hot[400:])
    np.testing.assert_allclose(KernelSVR("match(town)", C=3, tol=1e-5).fit(X, y).predict(X_new), peer, atol=2e-3)


@pytest.mark.filterwarnings("ignore:Categories not seen")
def test_the_search_finds_that_rare_levels_matter():
    (X, y), (X_new, y_new) = towns(700, 5), towns(1000, 6)
    found = EvolvedSVR(random_state=0, max_evaluations=50).fit(X, y)
    one_hot = pd.get_dummies(pd.concat([X, X_new]))
    peer = Ridge(0.1).fit(one_hot[:700], y).score(one_hot[700:], y_new)
    assert found.score(X_new, y_new) > peer - 0.02
    assert found.terms_[0].description.startswith("town: the target is highest for 'Town ")
    assert found.feature_importances_[0] > 0.6


@pytest.mark.filterwarnings("ignore:Column 'town'. beyond")
def test_levels_that_say_nothing_do_not_flatter_the_score():
    X, _ = towns(600, 7)
    noise = np.random.default_rng(8).random(600) < 0.5
    assert EvolvedSVC(kernel="match(town)", random_state=0).fit(X, noise).best_score_ < -0.68


def test_a_levels_frequency_does_not_tell_the_label_by_the_weight_of_its_class():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": [f"S{k}" for k in rng.integers(500, size=1000)]})
    noise = rng.random(1000) < 0.15
    model = EvolvedSVC(kernel="rbf(shop, view=frequency)", scoring="roc_auc", C=1, random_state=0)
    assert model.fit(X, noise, sample_weight=np.where(noise, 6, 1)).best_score_ < 0.58


def test_an_unseen_level_gets_about_the_mean_effect(model):
    X, _ = towns(300, 9)
    with pytest.warns(UserWarning, match="'town'"):
        predicted = model.predict(X.assign(town="a new town"))
    assert np.abs(predicted - X["size"] - EFFECTS.mean()).mean() < 0.8


def test_it_is_saved_whole(model, tmp_path):
    X, y = towns(300, 10)
    model.save(tmp_path / "towns.kev")
    np.testing.assert_array_equal(load(tmp_path / "towns.kev").predict(X), model.predict(X))
    assert model.score(X, y) > 0.85


@pytest.mark.filterwarnings("ignore:Categories not seen")
def test_onnx_tells_the_levels_apart_in_their_usual_spellings(model, tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")
    X, _ = towns(300, 11)
    X.loc[::3, "town"] = X.town[::3].str.upper() + " "
    X.loc[::10, "town"] = "a new town"
    model.to_onnx(tmp_path / "towns.onnx")
    (predicted,) = runtime.InferenceSession(tmp_path / "towns.onnx").run(None, {n: X[n].to_numpy() for n in X})
    np.testing.assert_allclose(predicted, model.predict(X), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("match(town, view=rank)", "cannot be set in match"),
        ("rbf(view=frequency)", "needs the categories"),
        ("rbf(size, view=frequency)", "'size' is none"),
    ],
)
def test_what_makes_no_sense_is_refused(formula, words):
    with pytest.raises(InputError, match=words):
        EvolvedSVR(kernel=formula).fit(*towns(100, 0))
