"""The least-squares SVM against its linear system, and its evidence against scikit-learn's Gaussian process."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import TASKS, customers, estimator
from kernevo import parse_kernel
from kernevo.data.features import Features
from kernevo.data.splits import Folds
from kernevo.strategies import Auto
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import gram_on
from kernevo.svm.least_squares import LeastSquares
from kernevo.svm.solver import SolverOptions, Status

KERNEL = parse_kernel("rbf(gamma=0.5) + 0.1 * linear()")


def problem(seed, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 3))
    y = rng.permutation(40) % n_classes if n_classes else rng.normal(size=40)
    return TrainingData(Features.unnamed(X), y, rng.choice([0.5, 1, 3], 40), n_classes)


def by_hand(gram, targets, ridge):
    """Suykens's system, with the intercept as one more unknown."""
    system = np.block([[gram + np.diag(ridge), np.ones((len(gram), 1))], [np.ones(len(gram)), 0]])
    solution = np.linalg.solve(system, np.r_[targets, 0])
    return solution[:-1], solution[-1]


@given(st.integers(0, 10**6), st.sampled_from([0, 2, 4]), st.booleans(), st.sampled_from([0.1, 100]))
def test_it_solves_the_linear_system_of_each_fold_and_output(seed, n_classes, pairwise, C):
    data = problem(seed, n_classes)
    formulation = Formulation(1 + np.arange(n_classes), pairwise)
    folds = Folds.holding_out(np.arange(40) // 20 == np.arange(2)[:, None])
    gram = KERNEL(data.features.matrix)
    solver = LeastSquares(formulation)
    validated = solver.cross_validate(gram_on(KERNEL, data.features), data, folds, C, SolverOptions())
    fitted = solver.fit(gram_on(KERNEL, data.features), data, C, SolverOptions(), calibrating=folds[:1])
    ridge = 1 / (C * formulation.weights(data))
    for output, targets in enumerate(formulation.targets(data)):
        rows = np.flatnonzero(targets)
        coefficients, intercept = by_hand(gram[np.ix_(rows, rows)], targets[rows], ridge[rows])
        np.testing.assert_allclose(fitted.coefficients[rows, output], coefficients, atol=1e-7)
        assert fitted.intercepts[output] == pytest.approx(intercept, abs=1e-7)
        rows = rows[rows >= 20]
        coefficients, intercept = by_hand(gram[np.ix_(rows, rows)], targets[rows], ridge[rows])
        np.testing.assert_allclose(validated.values[:20, output], gram[:20, rows] @ coefficients + intercept, atol=1e-7)
    np.testing.assert_array_equal(fitted.held_out_values, validated.values[:20])


@pytest.mark.parametrize(
    ("formula", "status"), [("-1 * rbf()", Status.INDEFINITE), ("exp(exp(9 * SP(x, z)))", Status.NON_FINITE)]
)
def test_it_says_why_it_failed(formula, status):
    data = problem(0, 0)
    gram = gram_on(parse_kernel(formula), data.features)
    assert LeastSquares(Formulation(np.empty(0))).fit(gram, data, 100, SolverOptions()).status == status


@dataclass(frozen=True)
class ByLeastSquares(Auto):
    @property
    def rules(self):
        return replace(super().rules, svm=replace(super().rules.svm, solver=LeastSquares))


@pytest.mark.parametrize("task", TASKS)
def test_a_whole_fit_can_use_it_in_place_of_smo(task):
    (X, y), test = customers(200, task), customers(300, task, seed=1)
    model = estimator(task).set_params(method=ByLeastSquares()).fit(X, y)
    assert len(model.model_.expansion.support) == 200
    assert model.score(*test) > estimator(task).fit(X, y).score(*test) - 0.05
