"""The solvers under a deviance and under a quantile, against the conditions for a minimum and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from kernevo import parse_kernel
from kernevo.data.features import Features
from kernevo.data.splits import Folds
from kernevo.model.heads import ValueHead
from kernevo.model.losses import POWERS, Deviance, Pinball
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import gram_on
from kernevo.svm.large.nystrom import Nystrom
from kernevo.svm.smo import SMO
from kernevo.svm.solver import SolverOptions, Status

KERNEL = parse_kernel("3 * laplace(gamma=0.5, p=2) + 0.1 * linear()")
PLAIN = Formulation(np.empty(0), epsilon=0)
TIGHT = SolverOptions(tol=1e-4)
powers = st.sampled_from(list(POWERS.values()))
seeds = st.integers(0, 10**6)


def problem(seed, loss, count=150):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2))
    y = rng.gamma(1, np.exp(X[:, 0]))
    if loss.name in ("poisson", "tweedie"):
        y *= rng.random(count) < 0.3
    weight = rng.choice([0, 0.01, 1, 30], count)
    data = TrainingData(Features.unnamed(X), ValueHead.of(y, weight, loss).targets(y), weight, 0, loss=loss)
    return data, gram_on(KERNEL, data.features)


def values_of(solution, gram):
    return (gram.matrix @ solution.coefficients + solution.intercepts)[:, 0]


@settings(max_examples=15, deadline=None)
@given(seeds, powers)
def test_a_deviance_is_scikit_learns_and_has_its_slopes(seed, power):
    loss = Deviance(power=power)
    data, _ = problem(seed, loss, 30)
    values = np.random.default_rng(seed).normal(size=30)
    expected = mean_tweedie_deviance(np.exp(data.y), np.exp(values), power=power)
    assert loss(data.y, values).mean() == pytest.approx(expected)
    gradient = approx_fprime(values, lambda each: loss(data.y, each).sum() / 2)
    np.testing.assert_allclose(loss.slopes(data.y, values)[0], -gradient, rtol=1e-3, atol=1e-4)


def test_the_pinball_loss_is_scikit_learns():
    y, predictions = np.random.default_rng(0).normal(size=(2, 50))
    assert Pinball(quantile=0.8).errors(y, predictions).mean() == pytest.approx(
        mean_pinball_loss(y, predictions, alpha=0.8)
    )


@settings(max_examples=20, deadline=None)
@given(seeds, powers, st.sampled_from([0.001, 0.3, 5]))
def test_smo_finds_the_minimum_of_a_deviance(seed, power, C):
    """There each coefficient is the pull of its row, and they sum to 0."""
    data, gram = problem(seed, Deviance(power=power))
    solution = SMO(PLAIN).fit(gram, data, C, TIGHT)
    assert solution.status == Status.CONVERGED
    means = np.exp(values_of(solution, gram))
    pulls = C * data.weight * (np.exp(data.y) - means) * means ** (1 - power)
    np.testing.assert_allclose(solution.coefficients[:, 0], pulls, atol=3e-3 * np.abs(pulls).max())
    assert abs(solution.coefficients.sum()) < 1e-9 * np.abs(pulls).sum()


@pytest.mark.parametrize("loss", [*(Deviance(power=power) for power in POWERS.values()), Pinball(quantile=0.8)])
def test_centres_agree_with_smo_and_a_fold_with_a_fit_on_its_rows(loss):
    data, gram = problem(1, loss)
    formulation = Formulation(np.empty(0), epsilon=0, huber_width=1.0)
    exact = values_of(SMO(formulation).fit(gram, data, 0.1, TIGHT), gram)
    on_centres = values_of(Nystrom(formulation, 150).fit(gram, data, 0.1, SolverOptions()), gram)
    assert np.sqrt(np.mean(np.square(on_centres - exact))) < 0.1 * exact.std()

    train = np.arange(150) < 100
    fold = SMO(formulation).cross_validate(gram, data, Folds(train[None], ~train[None]), 0.1, TIGHT)
    alone = SMO(formulation).fit(gram_on(KERNEL, data.features[train]), data[np.flatnonzero(train)], 0.1, TIGHT)
    np.testing.assert_allclose(fold.values, gram.matrix[100:, :100] @ alone.coefficients + alone.intercepts, atol=0.01)


@settings(max_examples=10, deadline=None)
@given(seeds, st.sampled_from([0.1, 0.5, 0.9]))
def test_smo_leaves_the_quantiles_share_of_the_weight_below(seed, quantile):
    data, gram = problem(seed, Pinball(quantile=quantile))
    residuals = data.y - values_of(SMO(PLAIN).fit(gram, data, 0.02, TIGHT), gram)
    below, at_or_below = (np.average(residuals < margin, weights=data.weight) for margin in (-1e-3, 1e-3))
    assert below - 1e-9 <= quantile <= at_or_below + 1e-9
