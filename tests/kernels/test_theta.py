"""Each kernel's parameter vector, and its gradient against finite differences."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peers

from examples import customers
from kernevo import EvolvedSVC, InputError, parse_kernel
from kernevo.kernels import expression
from kernevo.kernels.atoms import ATOMS, Atom, Shape
from kernevo.kernels.series_atoms import Fixed
from kernevo.kernels.string_atoms import StringAtom

FORMULAS = [
    *(f"{name}()" for name, kind in ATOMS.items() if not issubclass(kind, StringAtom | Fixed)),
    "0.5 * walk(column1, reach=3, momentum=1) * rbf(column2) + 2 * step(column3, at=0.1)",
    "poly(gamma=0.3, coef0=1.2, degree=4) - 0.5 * sigmoid(gamma=0.2, coef0=-0.4)",
    "laplace(gamma=0.4, p=2) * anova(gamma=0.7, degree=2) / (2 + imq(b=1.5))",
    "0.6 * matern(column1, column3, gamma=0.7) ** 2 + periodic(column2, column4, period=1.3, gamma=0.8) * linear()",
    "additive(gamma=0.5, view=rank) + 3 * rbf(column2, gamma=0.4, metric=weights)",
    "GN(x, 0.5 * z, gamma=0.2) + sin(2 * SP(x * GN(x, z), z)) + log(1.5 + EN(x, cos(0.3 * EN(x, z)) * z))",
]
X = np.random.default_rng(0).normal(size=(14, 4))
X[1] = X[0]  # where a distance has a cusp
Y = np.sin(2 * X[:, 0]) + X[:, 1]


def finite_differences(kernel, *rows, step=1e-6):
    slopes = [
        (kernel.with_theta(kernel.theta + move)(*rows) - kernel.with_theta(kernel.theta - move)(*rows)) / (2 * step)
        for move in step * np.eye(len(kernel.theta))
    ]
    return np.dstack(slopes) if slopes else np.empty((*kernel(*rows).shape, 0))


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_gradient_matches_finite_differences(formula):
    kernel = parse_kernel(formula).fit(X, Y)
    np.testing.assert_allclose(kernel.gradient(X, X[:9]), finite_differences(kernel, X, X[:9]), rtol=1e-5, atol=1e-6)


def test_the_gradient_on_sparse_rows_and_across_tiles():
    rows = sparse.random(600, 1100, 0.01, format="csr", random_state=0)
    kernel = parse_kernel("rbf(gamma=0.3) + 2 * poly(gamma=0.5, coef0=1) * periodic(column3, period=0.4)")
    np.testing.assert_allclose(kernel.gradient(rows), finite_differences(kernel, rows), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("formula", FORMULAS)
def test_theta_is_within_its_bounds_and_gives_the_kernel_back(formula):
    kernel = parse_kernel(formula)
    assert kernel.with_theta(kernel.theta) == kernel
    assert ((kernel.bounds[:, 0] <= kernel.theta) & (kernel.theta <= kernel.bounds[:, 1])).all()
    np.testing.assert_allclose(kernel.with_theta(kernel.theta + 0.1).theta, kernel.theta + 0.1)


def test_theta_is_the_log_of_each_continuous_number():
    kernel = parse_kernel("2 * periodic(period=7, gamma=3) + poly(gamma=0.5, coef0=0, degree=2) ** 3")
    np.testing.assert_allclose(kernel.theta, np.log([2, 7, 3, 0.5]))
    with pytest.raises(InputError, match=r"shape \(4,\)"):
        kernel.with_theta([0.0])


def test_a_gaussian_process_tunes_it_as_it_does_its_own_kernel():
    own = parse_kernel("2 * rbf(gamma=0.5)").to_sklearn()
    assert clone(own) == own
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 2))
    y = np.sin(2 * rows[:, 0]) + rng.normal(0, 0.2, 60)
    tuned, peer = (GaussianProcessRegressor(k + peers.WhiteKernel()).fit(rows, y) for k in (own, 2 * peers.RBF(1)))
    assert tuned.log_marginal_likelihood_value_ == pytest.approx(peer.log_marginal_likelihood_value_, abs=1e-5)
    np.testing.assert_allclose(tuned.predict(-rows, return_std=True), peer.predict(-rows, return_std=True), atol=1e-3)


def test_a_models_kernel_keeps_taking_raw_rows_with_other_numbers():
    rows, y = customers(60)
    kernel = EvolvedSVC(kernel="rbf(age, plan, view=rank) + 0.5 * matern()", C=1).fit(rows, y).kernel_
    np.testing.assert_allclose(kernel.gradient(rows), finite_differences(kernel, rows), atol=1e-6)
    np.testing.assert_array_equal(kernel.to_sklearn()(rows), kernel(rows))


@pytest.mark.usefixtures("own_kernel_names")
def test_one_class_gives_a_base_kernel_its_gradient_and_its_place_in_the_search():
    @dataclass(frozen=True, eq=False, repr=False)
    class Cauchy(Atom):
        name = "cauchy"
        shapes = (Shape("cauchy", gamma=2.0, is_radial=True),)

        gamma: float = 1.0

        def _expression(self):
            return (self.gamma * expression.squared_distance(self.space) + 1.0) ** -1

    kernel = parse_kernel("cauchy(column2, gamma=0.3)")
    squares = 0.3 * np.subtract.outer(X[:, 1], X[:, 1]) ** 2
    np.testing.assert_allclose(kernel.gradient(X)[:, :, 0], -squares / (1 + squares) ** 2, atol=1e-12)
    history = EvolvedSVC(max_evaluations=12, random_state=0).fit(*customers(60)).history_
    assert "cauchy(gamma=2, view=standard)" in [row["kernel"] for row in history if row["status"] == "ok"]
