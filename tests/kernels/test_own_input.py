"""A kind of input that the package does not have."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel

from kernevo import EvolvedSVR, InputError, load, parse_kernel
from kernevo.data.features import Features
from kernevo.kernels import Learner, Map, Metric, View
from kernevo.kernels.inputs import GIVEN, METRICS, VIEWS

FORMULA = "rbf(gamma=0.5, view=whitened)"


@dataclass(frozen=True, eq=False)
class Whitening(Map):
    mean: np.ndarray
    axes: np.ndarray

    def __call__(self, rows):
        return (rows - self.mean) @ self.axes


class Whitened(View):
    name = "whitened"
    map_type = Whitening

    def fit(self, learner):
        rows = self.select(learner.features)
        variances, directions = np.linalg.eigh(np.cov(rows, rowvar=False))
        return Whitening(rows.mean(axis=0), directions / np.sqrt(variances))


del VIEWS["whitened"]  # only these tests know it


@pytest.fixture(autouse=True)
def known(monkeypatch):
    monkeypatch.setitem(VIEWS, "whitened", Whitened)


def near_copies(count, seed):
    """Two columns that are all but proportional, and the small rest sets the target."""
    rng = np.random.default_rng(seed)
    common, difference = rng.normal(size=(2, count))
    return np.column_stack([common, 0.7 * common + 0.01 * difference]), np.sin(2 * difference)


def test_it_gives_the_coordinates_that_it_defines():
    X, _ = near_copies(50, 0)
    expected = rbf_kernel(PCA(whiten=True).fit_transform(X), gamma=0.5)
    np.testing.assert_allclose(parse_kernel(FORMULA).fit(X)(X), expected, atol=1e-8)


@pytest.mark.parametrize("settings", [{"kernel": FORMULA}, {"seed_kernels": [FORMULA], "max_evaluations": 40}])
def test_a_model_is_fitted_explained_and_saved_with_it(settings, tmp_path):
    model = EvolvedSVR(random_state=0, **settings).fit(*near_copies(200, 0))
    X, y = near_copies(200, 1)
    assert "view=whitened" in str(model.kernel_)
    assert model.score(X, y) > 0.9
    assert model.terms_[0].share > 0.5
    model.save(tmp_path / "model.kev")
    np.testing.assert_array_equal(load(tmp_path / "model.kev").predict(X), model.predict(X))


def test_a_file_that_needs_it_says_so(tmp_path, monkeypatch):
    EvolvedSVR(kernel=FORMULA, C=1, random_state=0).fit(*near_copies(50, 0)).save(tmp_path / "model.kev")
    with monkeypatch.context() as patch:
        patch.delitem(VIEWS, "whitened")
        with pytest.raises(InputError, match="has the view 'whitened', which this kernevo lacks"):
            load(tmp_path / "model.kev")


def test_it_cannot_take_a_built_in_name():
    with pytest.raises(InputError, match="'rank' is taken"):
        type("Rank", (View,), {"name": "rank"})


class Direction(View):
    """The least-squares direction, which fits pure noise if it has many columns."""

    map_type = Whitening
    sees_labels = True

    def fit(self, learner):
        rows = self.select(learner.features)
        mean = rows.mean(axis=0)
        return Whitening(mean, np.linalg.lstsq(rows - mean, learner.targets, rcond=None)[0])


def test_one_that_sees_labels_is_scored_on_rows_that_it_did_not_see(monkeypatch):
    monkeypatch.setitem(VIEWS, "direction", Direction)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 40)), rng.normal(size=80)
    model = EvolvedSVR(kernel="linear(view=direction)", target_transform=None, random_state=0).fit(X, y)
    assert -model.best_score_ > 0.9 * y.var()


def test_any_other_is_shown_no_labels():
    class Peeking(View):
        def fit(self, learner):
            return learner.targets

    learner = Learner.from_labels(Features.unnamed(np.eye(3)), [0, 1, 1])
    assert learner.map_of(Peeking(GIVEN)) is None


def test_a_metric_reweighs_its_views_columns(monkeypatch):
    class Correlations(Metric):
        def fit(self, learner):
            view = learner.map_of(self.source)
            weights = np.abs(learner.coordinates(self.source).T @ learner.targets[:, 0])
            return replace(view, projection=view.projection * weights)

    monkeypatch.setitem(METRICS, "correlations", Correlations)
    X = np.random.default_rng(0).normal(size=(400, 30))
    y = np.tanh(3 * X[:, 0])
    kernels = "rbf(metric=correlations)", "rbf(view=standard)"
    weighed, plain = (EvolvedSVR(kernel=each, random_state=0).fit(X[:200], y[:200]) for each in kernels)
    assert weighed.score(X[200:], y[200:]) > plain.score(X[200:], y[200:]) + 0.1
