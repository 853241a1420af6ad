import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from examples import customers, estimator, standardised, trail
from kernevo import EvolvedSVC, EvolvedSVR, InputError, KernelSVC, KernelSVR


@pytest.mark.parametrize(
    "model", [KernelSVC(), KernelSVR(), EvolvedSVC(max_evaluations=8), EvolvedSVR(max_evaluations=8)], ids=repr
)
@pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoWarning")  # the checks pass odd tables on purpose
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert len(results) > 50
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_pandas_and_polars_give_one_model():
    X, y = customers()
    frame = pl.DataFrame({name: X[name].astype(object).where(X[name].notna(), None).tolist() for name in X})
    first, second = estimator().fit(X, y), estimator().fit(frame, pl.Series(y))
    assert trail(first) == trail(second)
    np.testing.assert_array_equal(first.predict_proba(frame), second.predict_proba(X))


def test_pickle_and_clone():
    X, y = customers()
    model = estimator().fit(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))
    assert trail(clone(model).fit(X, y)) == trail(model)


def test_in_a_pipeline_under_cross_validation():
    assert cross_val_score(make_pipeline(StandardScaler(), estimator()), *standardised("wine"), cv=3).min() > 0.9


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
def test_groups_keep_twins_out_of_the_learning_rows(cv):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 5))[groups] + rng.normal(0, 0.01, (240, 5)), rng.integers(2, size=60)[groups]
    assert estimator(method="grid").fit(X, y).best_score_ > 0.8
    assert estimator(method="grid", cv=cv).fit(X, y, groups=groups).best_score_ < 0.68


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "best"}, "Unknown method"),
        ({"scoring": "speed"}, "Unknown metric"),
        ({"scoring": "r2"}, "is for regression"),
        ({"max_evaluations": 0}, "max_evaluations"),
        ({"time_limit": float("nan")}, "time_limit"),
        ({"cv": 1}, "at least 2"),
        ({"cv": [([0, 1], [1, 2])]}, "overlap"),
        ({"pos_label": "maybe"}, "'maybe' is not among"),
        ({"class_weight": {"maybe": 2}}, "names 'maybe'"),
        ({"memory_limit": "plenty"}, "such as 500MB"),
        ({"column_types": {"height": "number"}}, "no column 'height'"),
        ({"kernel": "exp(exp(exp(SP(x, z))))"}, "overflow"),
    ],
    ids=str,
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        EvolvedSVC(**settings).fit(*customers())
