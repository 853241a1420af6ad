"""A formula's own scores are those of the model that has no other member."""

import pytest
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from examples import blended, customers, estimator
from kernevo.report.formula_scores import formula_scores
from kernevo.tables.labelled import Dataset


def alone_and_test_rows(task):
    model = estimator(task, kernel="matern(age) + rbf(plan)", C=1).fit(*customers(task=task)).model_
    X, y = customers(task=task, seed=1)
    return model, X, Dataset.of(model.table(X), y, model.task, None)


def test_regression():
    model, X, test = alone_and_test_rows("regression")
    assert formula_scores(model, test, 1) is None
    expected = root_mean_squared_error(test.y, model.predict(X))
    assert formula_scores(blended(model), test, 1)["rmse"] == pytest.approx(expected)


def test_two_classes_get_only_what_needs_no_calibration():
    model, X, test = alone_and_test_rows("binary")
    scores = formula_scores(blended(model), test, 1)
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(test.y, model.values(X, finish=model.head.decisions)))
    assert {metric for metric, score in scores.items() if score is not None} == {"rows", "roc_auc"}


def test_more_classes_get_nothing():
    model, _, test = alone_and_test_rows("multiclass")
    assert formula_scores(blended(model), test, 1) is None
