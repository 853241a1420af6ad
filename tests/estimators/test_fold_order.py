"""One seed gives the same folds, whatever the order of the rows and the processor's rounding."""

from dataclasses import replace

import numpy as np
import pytest

from examples import customers, estimator
from kernevo.model.heads import ValueHead
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.encoding.summaries import summaries


def fitted(task, X, y):
    return estimator(task, kernel="rbf()", C=1).fit(X, y)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_the_last_bit_of_a_mean_or_a_deviation_leaves_the_folds_alone(task, monkeypatch):
    X, y = customers(120, task)
    usual = fitted(task, X, y)

    def nudging(learn):
        def nudged(*arguments, **options):
            learned = learn(*arguments, **options)
            centre, scale = (np.nextafter(value, np.inf) for value in (learned.centre, learned.scale))
            return replace(learned, centre=centre, scale=scale)

        return nudged

    monkeypatch.setattr(Encoder, "fit", nudging(Encoder.fit))
    monkeypatch.setattr(ValueHead, "of", nudging(ValueHead.of))
    other = fitted(task, X, y)
    assert (other.model_.encoder.scale != usual.model_.encoder.scale).all()
    assert other.best_score_ == pytest.approx(usual.best_score_, rel=1e-4)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_the_order_of_the_rows_leaves_the_folds_alone(task):
    X, y = customers(120, task)
    order = np.random.default_rng(0).permutation(120)
    assert fitted(task, X.iloc[order], y[order]).best_score_ == pytest.approx(fitted(task, X, y).best_score_, rel=1e-4)


def test_the_summaries_of_columns_match_numpy_in_any_order_of_the_rows():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(201, 700)).round(1)
    weight = rng.integers(1, 4, 201)
    found = summaries(numbers, weight)
    repeated = np.repeat(numbers, weight, axis=0)
    expected = [summary(repeated, axis=0) for summary in (np.median, np.mean, np.std, np.min, np.max)]
    np.testing.assert_allclose(found[:5], expected, atol=1e-12)
    order = rng.permutation(201)
    np.testing.assert_array_equal(summaries(numbers[order], weight[order]), found)
