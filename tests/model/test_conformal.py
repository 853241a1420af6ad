"""Intervals, sets of classes and cut-offs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given as for_any
from hypothesis import strategies as st

from examples import customers, estimator, given
from kernevo import InputError, KernevoWarning, load
from kernevo.data.features import Features
from kernevo.model.conformal import Scores
from kernevo.runtime.stopping import Stop
from kernevo.search.blending import Blender
from kernevo.serving.facade import LoadedModel
from kernevo.svm.data import TrainingData


def noisy(count, seed):
    """The noise grows with a column that does not move the mean, and is larger in one group."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"u": rng.uniform(-2, 2, count), "rough": rng.random(count), "kind": rng.choice(["a", "b"], count)}
    )
    deviations = 0.1 * np.exp(2 * X.rough) * np.where(X.kind == "b", 2, 1)
    return X, (np.sin(2 * X.u) + rng.normal(0, deviations)).to_numpy(), deviations


def covers(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@for_any(st.lists(st.floats(0, 1e6), min_size=20, max_size=80), st.integers(1, 95))
def test_a_bound_is_the_order_statistic_of_split_conformal_prediction(scores, percent):
    rank = -(-percent * (len(scores) + 1) // 100)
    assert Scores.of_weighted(np.array(scores), np.ones(len(scores))).bound(percent / 100) == sorted(scores)[rank - 1]


def test_a_weight_counts_as_repeats():
    assert Scores.of(np.arange(100.0), np.where(np.arange(100) < 50, 9, 1), 100).bound(0.45) == 25


def test_intervals_cover_follow_the_difficulty_and_survive_a_refit_and_a_file(tmp_path):
    X, y, _ = noisy(900, 0)
    new, truth, deviations = noisy(3000, 1)
    model = estimator("regression", kernel="rbf(u)", C=3).fit(X[:700], y[:700])
    model.refit(X, y).save(tmp_path / "model.kev")
    ends = load(tmp_path / "model.kev").predict_interval(new)
    np.testing.assert_array_equal(ends, model.predict_interval(new, 0.9))
    assert 0.87 < covers(ends, truth).mean() < 0.93
    assert covers(ends, truth)[deviations > deviations.quantile(0.75)].mean() > 0.84
    assert np.corrcoef(np.ptp(ends, axis=1), deviations)[0, 1] > 0.9
    assert 0.45 < covers(model.predict_interval(new, 0.5), truth).mean() < 0.55


def test_a_blend_that_is_chosen_without_a_row_is_not_flattered_on_it():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    rows = TrainingData(Features.unnamed(y[:, None]), y, np.ones(200), 0)
    blender = Blender.of(list(rng.normal(size=(300, 200, 1))), rows, False, Stop())
    parts = np.arange(200) % 5
    flattered = np.tensordot(blender.weights(5, Stop()), blender.values, 1)[:, 0]
    blends = [blender.chosen_without(parts == part, 5, Stop(), 0)[:, 0] for part in range(5)]
    assert np.corrcoef(flattered, y)[0, 1] > 0.25
    assert abs(np.corrcoef(np.choose(parts, blends), y)[0, 1]) < 0.15


def test_intervals_hold_for_new_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(400), 5)
    X = rng.normal(size=(400, 3))[groups] + rng.normal(0, 0.01, (2000, 3))
    y = rng.normal(size=400)[groups] + rng.normal(0, 0.1, 2000)
    model = estimator("regression", kernel="rbf(gamma=3)", C=10).fit(X[:600], y[:600], groups=groups[:600])
    assert covers(model.predict_interval(X[600:]), y[600:]).mean() > 0.83


def test_a_forecasts_interval_widens_with_its_horizon():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=600)})
    walk = np.cumsum(np.random.default_rng(0).normal(size=600))
    model = estimator("regression", kernel="laplace(day, gamma=0.1)", C=100, time_column="day").fit(
        days[:500], walk[:500]
    )
    widths = np.ptp(model.predict_interval(days[500:]), axis=1)
    assert widths[-1] > 2 * widths[0]
    with pytest.warns(KernevoWarning, match="3 times as far ahead"):
        model.predict_interval({"day": "2022-06-01"})


def test_the_interval_of_a_logged_target_is_positive_and_grows_with_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 5, (1300, 1))
    y = np.exp(X[:, 0] + rng.normal(0, 0.5, 1300))
    model = estimator("regression", kernel="linear()", C=1, target_transform="log").fit(X[:300], y[:300])
    ends = model.predict_interval(X[300:])
    assert ends.min() > 0
    assert 0.83 < covers(ends, y[300:])[X[300:, 0] > 3.5].mean() < 0.97
    with pytest.warns(KernevoWarning, match="refit learns it as it is"):
        model.set_params(target_transform="auto").refit(X[:300], X[:300, 0] - 2)
    with pytest.raises(InputError, match="on another scale"):
        model.predict_interval(X)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_sets_cover_are_nested_and_never_empty(task):
    model = given(task)
    X, y = customers(2000, task, seed=1)
    small, large = (model.predict_set(X, coverage) for coverage in (0.2, 0.97))
    assert small.any(axis=1).all()
    assert small.sum(axis=1).mean() < 1.02
    assert (large >= small).all()
    assert 0.94 < large[y[:, None] == model.classes_].mean() < 0.999


def test_rows_of_your_own_give_exactly_their_coverage():
    X, y = customers(199, "regression", seed=2)
    shifted = y + 20
    model = given("regression").conformalized(X, shifted)
    ends = model.predict_interval(X, 0.8) + np.array([-1e-9, 1e-9])
    assert covers(ends, shifted).sum() == 160
    assert covers(given("regression").predict_interval(X, 0.8), shifted).sum() < 20


def test_what_cannot_be_vouched_for_is_said():
    X = customers(3)[0]
    with pytest.warns(KernevoWarning, match="240 calibration rows can vouch for a coverage of at most 0.995"):
        assert np.isposinf(given("regression").predict_interval(X, 0.999)[:, 1]).all()
    for coverage in (90, 0, 1, np.nan, "0.9"):
        with pytest.raises(InputError, match="between 0 and 1"):
            given("binary").predict_set(X, coverage)
    with pytest.raises(InputError, match="Use predict_set"):
        LoadedModel(given("binary").model_).predict_interval(X)


@pytest.mark.parametrize("positive", ["no", "yes"])
@pytest.mark.parametrize("threshold", [0, 0.2, 0.9, 1])
def test_another_cut_off_changes_the_decisions_of_a_copy(threshold, positive, tmp_path):
    model, X = given("binary", pos_label=positive), customers(200, seed=1)[0]
    model.with_threshold(threshold).save(tmp_path / "model.kev")
    moved = load(tmp_path / "model.kev")
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(moved.predict_proba(X), probabilities)
    np.testing.assert_array_equal(moved.predict(X) == positive, probabilities[:, int(positive == "yes")] > threshold)
    assert (moved.threshold_, model.threshold_) == pytest.approx((threshold, 0.5))


def test_a_cut_off_needs_two_classes_and_a_probability():
    with pytest.raises(InputError, match="this model has 3 classes"):
        given("multiclass").with_threshold(0.3)
    with pytest.raises(InputError, match="from 0 to 1, not '30'"):
        given("binary").with_threshold(30)


def test_a_cut_off_survives_a_refit_that_calibrates_anew(monkeypatch):
    monkeypatch.setattr("kernevo.fitting.fit.CONFIRMING_ROWS", 100)
    model = given("binary").with_threshold(0.2).refit(*customers(400, seed=3))
    assert model.model_.head.slope != given("binary").model_.head.slope
    assert model.threshold_ == pytest.approx(0.2)


def test_rows_of_your_own_count_by_their_weights_and_may_lie_outside_a_transform():
    X, y = customers(199, "regression")
    model = estimator("regression", kernel="rbf(age)", C=1, target_transform="sqrt").fit(X, y)
    below_zero = y - 105
    ends = model.conformalized(X, below_zero).predict_interval(X, 0.8) + np.array([-1e-9, 1e-9])
    assert covers(ends, below_zero).sum() == 160
    with pytest.warns(KernevoWarning, match="3 calibration rows"):
        model.conformalized(X, y, sample_weight=X.index < 3).predict_interval(X)


def test_an_interval_of_a_target_that_is_never_negative_stops_at_zero():
    X, y = customers(200, "regression")
    model = estimator("regression", kernel="linear()", C=1).fit(X, np.maximum(y - 115, 0))
    assert model.predict(X).min() == model.predict_interval(X).min() == 0


@pytest.mark.filterwarnings("ignore:.*are copies")
def test_errors_that_would_mislead_are_not_used():
    X, y = customers(60, "regression")
    copied = estimator("regression", "grid").fit(pd.concat([X] * 8), np.tile(y, 8))
    rescaled = estimator("regression", kernel="rbf()", C=1).fit(X, y).refit(X, 100 * y)
    for model in (copied, rescaled):
        with pytest.raises(InputError, match="no errors to calibrate"):
            model.predict_interval(X)


def test_ctrl_c_while_difficulty_is_learned_leaves_a_model(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("kernevo.model.difficulty.Difficulty.fit", interrupt)
    X, y = customers(100, "regression")
    X = X[["age", "plan"]]
    widths = np.ptp(estimator("regression", kernel="rbf()", C=1).fit(X, y).predict_interval(X), axis=1)
    np.testing.assert_allclose(widths, widths[0])


@pytest.mark.parametrize("as_rows", [pd.DataFrame, np.asarray])
def test_a_gap_that_training_never_had_widens_the_interval_by_what_it_hides(as_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1300, 3)), columns=["idle", "main", "minor"])
    y = (2 * X.main + X.minor + rng.normal(0, 0.2, len(X))).to_numpy()
    model = estimator("regression", kernel="linear()", C=1).fit(as_rows(X[:300]), y[:300])
    usual_width = np.diff(model.predict_interval(as_rows(X[300:]))).mean()
    for name in X:
        with pytest.warns(KernevoWarning, match="is missing in 100%"):
            ends = model.predict_interval(as_rows(X[300:].assign(**{name: np.nan})))
        assert 0.84 < covers(ends, y[300:]).mean() < 0.96
        assert (np.diff(ends).mean() < 1.2 * usual_width) == (name == "idle")
