"""Settings, `refit` and pickles do as the manual says."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.svm import SVR

from examples import customers, estimator, standardised
from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernevoWarning, load
from kernevo.strategies import Auto, CombinedGA


def test_a_default_that_is_given_counts_as_given():
    X = np.random.default_rng(0).normal(size=(60, 1))
    model = clone(EvolvedSVC(Auto(generations=10), random_state=0)).fit(X, np.arange(60) % 2)
    assert [row["generation"] for row in model.generations()] == list(range(11))
    model = EvolvedSVC(CombinedGA(population=4, generations=14), max_evaluations=99, random_state=0)
    assert len(model.fit(X, np.arange(60) % 2).history_) == 4 * 15


def test_equal_class_weights_that_are_given_are_not_rebalanced():
    X, y = customers()
    equal, nearly, unset = (
        estimator(kernel="rbf(gamma=0.1)", C=1, class_weight=weights).fit(X, y).predict_proba(X)
        for weights in ({"yes": 1, "no": 1}, {"yes": 1 + 1e-9, "no": 1}, None)
    )
    np.testing.assert_allclose(equal, nearly, atol=5e-3)
    assert np.abs(equal - unset).max() > 0.01


def test_a_class_without_weight_is_named():
    X, y = standardised("iris")
    with pytest.warns(KernevoWarning, match="Every row of '2' has a weight of 0"):
        assert estimator(method="grid").fit(X, y, y != 2).classes_.tolist() == [0, 1]


def test_seeds_beside_a_given_kernel_are_warned_of():
    with pytest.warns(KernevoWarning, match="seed_kernels .* has no effect"):
        estimator(kernel="rbf()", C=1, seed_kernels=["linear()"]).fit(*customers(60))


def test_a_pickle_holds_no_rows_but_the_support_vectors_and_can_refit():
    y = np.repeat([0, 1], 1000)
    X = np.random.default_rng(0).normal(size=(2000, 20)) + 4 * y[:, None]
    model = EvolvedSVC("grid", kernel="linear()", C=1).fit(X, y)
    assert len(pickle.dumps(model)) < X.nbytes / 6
    copy = pickle.loads(pickle.dumps(model))
    with pytest.raises(InputError, match="a pickled estimator does not keep"):
        copy.generation_table(X, y)
    assert copy.refit(X, 1 - y).score(X, 1 - y) == 1
    assert model.generation_table(X, y).rows


@pytest.mark.parametrize("spellings", [("1", "1.0", "0"), ("yes", "yes ", "no")])
def test_score_reads_labels_as_fit_does(spellings):
    X, y = customers()
    labels = np.where(y == "no", spellings[2], np.resize(spellings[:2], len(y))).astype(object)
    expected = estimator(kernel="rbf(gamma=0.1)", C=1).fit(X, y).score(X, y)
    assert estimator(kernel="rbf(gamma=0.1)", C=1).fit(X, labels).score(X, labels) == expected


def test_a_refit_is_the_same_svm_on_the_new_rows():
    X, y = standardised("diabetes")
    model = EvolvedSVR("grid", kernel="rbf(gamma=0.05)", C=2).fit(X[:100], y[:100]).refit(X[100:], y[100:])
    rows = (X - X[100:].mean(axis=0)) / X[100:].std(axis=0)
    peer = SVR(gamma=0.05, C=2).fit(rows[100:], (y[100:] - y[:100].mean()) / y[:100].std())
    np.testing.assert_allclose(model.predict(X), y[:100].mean() + y[:100].std() * peer.predict(rows), atol=0.3)


def test_a_refit_keeps_the_blend_and_the_threshold_and_needs_the_classes():
    X, y = customers()
    model = estimator(scoring="f1").fit(X, y)
    before = model.ensemble_, model.threshold_, model.predict_proba(X)
    np.testing.assert_array_equal(model.refit(X, y).predict_proba(X), before[2])
    model.refit(X, np.where(y == "yes", "no", "yes"))
    assert (model.ensemble_, model.threshold_) == before[:2]
    assert model.score(X, y) < 0.25
    with pytest.raises(InputError, match="each class that fit saw"):
        model.refit(X, np.where(y == "yes", "maybe", y))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([b"no", b"j\xe4"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([1, 2], "m8[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array([datetime.time(9), datetime.time(17, 30)]),
        np.array([Decimal(1), Decimal(2)]),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_load_as_they_came(labels, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    X[:, 0] += 3 * np.sign(X[:, 0])
    y = labels[(X[:, 0] > 0) * 1]
    estimator(max_evaluations=2).fit(X, y).save(tmp_path / "m.kev")
    assert list(load(tmp_path / "m.kev").predict(X)) == list(y)
