import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from kernevo.data.splits import even_draw
from kernevo.model.heads import softmax
from kernevo.svm.calibration import confusion, confusion_merit, fit_softmax, shrunk_softmax, tuned_offsets


def margins(count=5000):
    rng = np.random.default_rng(0)
    values = rng.normal(size=count)
    return values, (2 * values - 3 + rng.logistic(size=count) > 0).astype(int), rng.uniform(0.5, 2, count)


def test_two_classes_are_logistic_regression():
    values, y, weight = margins()
    scores = values[:, None] * [-0.5, 0.5]
    slope, biases, loss = fit_softmax(scores, y, weight)
    peer = LogisticRegression(C=1e9).fit(values[:, None], y, weight).predict_proba(values[:, None])
    np.testing.assert_allclose(softmax(slope * scores + biases), peer, atol=3e-3)
    assert loss == pytest.approx(metrics.log_loss(y, softmax(slope * scores + biases), sample_weight=weight))


@pytest.mark.parametrize(("spread", "least", "most"), [(0, 0, 0.6), (1, 0.9, 1)])
def test_biases_are_shrunk_as_far_as_they_could_be_chance(spread, least, most):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2000, 25))
    y = (3 * scores + spread * rng.normal(size=25) + rng.gumbel(size=scores.shape)).argmax(axis=1)
    shrunk, full = (fit(scores, y, np.ones(2000)).biases for fit in (shrunk_softmax, fit_softmax))
    assert least <= shrunk.std() / full.std() <= most


def test_many_classes_recover_the_true_temperature():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 4))
    y = (3 * scores + [0, 1, 0, -1] + rng.gumbel(size=scores.shape)).argmax(axis=1)
    slope, biases, _ = fit_softmax(scores, y, np.ones(len(y)))
    np.testing.assert_allclose([slope, *(biases - biases[0])], [3, 0, 1, 0, -1], atol=0.1)


@pytest.mark.parametrize("sign", [1, 0, -1])
def test_the_slope_stays_finite_and_positive(sign):
    y = np.arange(40) % 2
    slope, _, loss = fit_softmax(sign * (2 * y[:, None] - 1) * [-0.5, 0.5], y, np.ones(40))
    assert 0 < slope < 10
    assert loss < 0.05 if sign == 1 else loss == pytest.approx(np.log(2), abs=0.01)


def test_the_threshold_is_as_good_as_any():
    values, y, weight = margins()
    offsets = tuned_offsets(np.c_[0 * values, values], y, weight, lambda m: confusion_merit("f1", m, 1))
    best = max(metrics.f1_score(y, values > cut, sample_weight=weight) for cut in np.linspace(0, 2, 60))
    assert metrics.f1_score(y, values + offsets[1] > 0, sample_weight=weight) > best - 0.004


def test_merits_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, predicted, weight = rng.integers(3, size=99), rng.integers(3, size=99), rng.random(99)
    recalls = metrics.recall_score(y, predicted, average=None, sample_weight=weight)
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, sample_weight=weight),
        "f1": metrics.f1_score(y, predicted, average="macro", sample_weight=weight),
        "balanced_accuracy": recalls.mean(),
        "g_mean": recalls.prod() ** (1 / 3),
    }
    assert {name: confusion_merit(name, confusion(y, predicted, weight, 3), 0) for name in expected} == pytest.approx(
        expected
    )


def test_samples_keep_a_rare_class():
    strata, rng = np.repeat([0, 1, 2], [5000, 900, 12]), np.random.default_rng(0)
    assert np.bincount(strata[even_draw(strata, 212, rng)]).tolist() == [100, 100, 12]
