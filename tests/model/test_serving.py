"""A loaded model in a server, and among scikit-learn's tools."""

import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given as for_any
from hypothesis import strategies as st
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import accuracy_score, r2_score

from examples import TASKS, customers, estimator, given
from kernevo import InputError, load
from kernevo.analysis.compression.distilling import compressed
from kernevo.errors import recorded_warnings

GOLDEN = Path(__file__).parent / "golden"


@cache
def dateless():
    X, y = customers()
    X = X.drop(columns="joined").assign(age=X.age.astype(str))
    return estimator(kernel="additive(view=rank) + matern() + linear() + match(plan)", C=1).fit(X, y)


def answer(rows):
    with recorded_warnings() as warnings:
        try:
            return round(dateless().predict_proba(rows)[0, 0], 8), warnings
        except InputError as problem:
            return str(problem)


NUMBERS = st.sampled_from([None, np.nan, np.inf, True, 10**30, -999, "", " ", "NA", "1,234", "1.234", "045", "x"])
LEVELS = st.sampled_from(["basic", "north", "NA", " plus", "PLUS", "new", "", None, np.nan, 3, 3.0, True])


@for_any(
    st.fixed_dictionaries(
        {
            "age": st.floats(19, 79) | st.integers(19, 79) | st.floats(19, 79).map("{:.3f}".format),
            "income": st.floats(5e3, 5e4) | st.integers(5000, 9000).map(str),
            "plan": st.sampled_from(["basic", "plus"]),
            "region": st.sampled_from(["north", None]),
        }
    ),
    st.dictionaries(st.sampled_from(["age", "income", "other"]), NUMBERS, max_size=1)
    | st.dictionaries(st.sampled_from(["plan", "region"]), LEVELS, max_size=1),
)
def test_one_dict_gets_the_answer_and_the_warnings_of_the_usual_reader(row, oddity):
    row |= oddity
    expected = answer({name: [cell] for name, cell in row.items()})
    assert answer(row) == answer([row]) == answer(row | {"tags": ["not", "read"]}) == expected


def test_no_dicts_get_no_answers():
    assert dateless().predict_proba([]).shape == (0, 2)


def test_dicts_need_no_library_of_data_frames(tmp_path):
    dateless().save(tmp_path / "model.kev")
    program = """
import sys, kernevo
model = kernevo.load("model.kev")
row = {"age": 40, "income": None, "plan": "plus", "region": "north"}
print(model.predict(row), model.predict([row, row | {"plan": "PLUS "}]))
print({"polars", "pandas", "pyarrow", "narwhals", "sklearn"} & set(sys.modules))
"""
    printed = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    (label,) = dateless().predict(pd.DataFrame({"age": [40], "income": np.nan, "plan": "plus", "region": "north"}))
    assert printed.stdout.splitlines() == [f"['{label}'] ['{label}' '{label}']", "set()"]


@pytest.mark.parametrize("task", TASKS)
def test_a_loaded_model_is_a_fitted_estimator(task, tmp_path):
    given(task).save(tmp_path / "model.kev")
    model = pickle.loads(pickle.dumps(load(tmp_path / "model.kev")))
    X, y = customers(120, task, seed=1)
    assert (is_regressor(model), is_classifier(model)) == (task == "regression", task != "regression")
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (5, list(X.columns))
    assert len(repr(model)) < 80
    oracle = r2_score if task == "regression" else accuracy_score
    assert model.score(X, y, X.age) == pytest.approx(oracle(y, model.predict(X), sample_weight=X.age))
    assert permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean.argmax() == 0
    dependence = partial_dependence(model, X, ["plan"], categorical_features=["plan"]).average
    assert dependence[-1].argmax() == 1
    if task == "binary":
        assert CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y).score(X, y) > 0.8
    with pytest.raises(InputError, match="cannot be fitted again"):
        model.fit(X, y)


@pytest.mark.filterwarnings("ignore:The compressed model follows")
def test_a_model_of_version_1_does_what_it_can_and_says_what_it_lacks():
    model = load(GOLDEN / "version-1-regression.kev")
    X, y = customers(60, "regression", seed=1)
    explanation = model.explain(X[:2])
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), model.predict(X[:2]))
    assert model.feature_importances_.argmax() == 0
    assert compressed(model.model_, 10).predict(X).shape == (60,)
    assert model.conformalized(X, y).predict_interval(X).shape == (60, 2)
    for method in (model.predict_interval, model.neighbours, model.drift):
        with pytest.raises(InputError, match="version 1"):
            method(X)
