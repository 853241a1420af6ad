"""The corrections that make predictions means, against the moments of the normal distribution."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, mean_squared_error

from kernevo.data.features import Features
from kernevo.data.splits import Folds, Splitting
from kernevo.model.heads import ValueHead
from kernevo.model.losses import SquaredError
from kernevo.model.transforms import Transform
from kernevo.search.scoring import ValueScoring
from kernevo.search.smearing import smeared
from kernevo.svm.data import TrainingData

COUNT = 20_000
NOISE = np.random.default_rng(0).normal(0, 0.5, COUNT)
LEVELS = np.linspace(3, 4, COUNT)


def out_of_fold(y, fitted, transform):
    """The head, and the values and rows of a model that gives `fitted` on the transformed scale."""
    head = ValueHead.of(y, np.ones(COUNT), SquaredError(transform))
    rows = TrainingData(Features.unnamed(np.zeros((COUNT, 1))), head.targets(y), np.ones(COUNT), 0)
    return head, ((fitted - head.centre) / head.scale)[:, None], rows


def test_a_log_gives_the_lognormal_mean():
    head, values, rows = out_of_fold(np.exp(LEVELS + NOISE), LEVELS, Transform.LOG)
    np.testing.assert_allclose(smeared(head, values, rows).predictions(values), np.exp(LEVELS + 0.5**2 / 2), rtol=0.01)


def test_a_root_gets_its_variance_back():
    head, values, rows = out_of_fold((LEVELS + NOISE) ** 2, LEVELS, Transform.SQRT)
    np.testing.assert_allclose(smeared(head, values, rows).predictions(values), LEVELS**2 + 0.5**2, rtol=0.005)


def test_a_trend_that_a_forecast_missed_is_no_spread():
    head, values, rows = out_of_fold(np.exp(LEVELS), np.full(COUNT, 3.0), Transform.LOG)
    one_fold = Folds(np.zeros((1, COUNT), bool), np.ones((1, COUNT), bool))
    in_time = replace(rows, splitting=Splitting(given=one_fold, times=np.arange(float(COUNT))))
    assert smeared(head, values, rows).smearing_factor == pytest.approx(np.e - 1, rel=1e-3)
    assert smeared(head, values, in_time).smearing_factor == pytest.approx(1)


@pytest.mark.parametrize("transform", Transform)
@pytest.mark.parametrize(
    ("metric", "loss"),
    [("neg_mean_squared_error", mean_squared_error), ("neg_mean_absolute_error", mean_absolute_error)],
)
def test_scores_are_in_the_targets_own_units(metric, loss, transform):
    y = np.exp(LEVELS + NOISE)
    head, values, rows = out_of_fold(y, transform.forward(np.exp(LEVELS), y.max()), transform)
    expected = -loss(y, smeared(head, values, rows).predictions(values))
    assert ValueScoring(metric, head).score(values, rows) == pytest.approx(expected)
