"""The float32 evidence, beside the formula language and plain NumPy."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from examples import customers
from kernevo import EvolvedSVR, parse_kernel
from kernevo.kernels.evidence.batches import Batch
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import INTERCEPT_VARIANCE, NUGGET, Evidence
from kernevo.kernels.evidence.factors import FormulaRows
from kernevo.kernels.evidence.tuner import climbed
from kernevo.kernels.products import Product, products_of
from kernevo.runtime.stopping import Stop
from kernevo.search.evolution.forms import readable
from kernevo.search.evolution.screening import screened

LOG_NOISE = -2.0
ON_THREE = "age, income, plan, scales=(1.5, 0.6, 1.1)"
COMPILED = [
    *(f"{shape}{ON_THREE}, view={view})" for shape in ("rbf(", "matern(", "linear(") for view in ("standard", "rank")),
    *(f"laplace({ON_THREE}, p={p}, gamma=0.7, view=rank)" for p in (1, 2)),
    "match(region, plan, gamma=0.4, scales=(1, 0.3))",
    "periodic(joined, period=365.25, gamma=2)",
]
ANY_OTHER = [
    "poly(age, income, degree=2, coef0=1, view=rank)",
    "additive(gamma=0.5)",
    "periodic(joined, period=900, gamma=2)",
]


@pytest.fixture(scope="module")
def data():
    model = EvolvedSVR(kernel="rbf()", C=1, target_transform=None, random_state=0)
    return model.fit(*customers(90, "regression")).run_.objective.data


def batch_of(rows, data, targets=None):
    weight = np.random.default_rng(0).uniform(0.5, 2, len(data))
    return Batch.of_numbers(
        rows, (data.y if targets is None else targets).astype(np.float32), weight.astype(np.float32)
    )


@pytest.fixture(scope="module")
def batch(data):
    return batch_of(ColumnViews.of(data.learner(), None), data)


def rows_for(kernel, data):
    return FormulaRows({space: data.learner().coordinates(space) for space in kernel.spaces})


def alone_and_in_a_product(factor):
    return parse_kernel(f"0.7 * {factor} + 0.3 * {factor} * rbf(region, age, gamma=0.8, view=standard)")


def covariance_of(kernel, log_noise, batch, data):
    """From the kernel's own definition, in float64."""
    gram = rows_for(kernel, data).values(kernel)
    return gram + INTERCEPT_VARIANCE + np.diag(np.exp(log_noise) * batch.noise + NUGGET * gram.diagonal())


def log_evidence(kernel, log_noise, batch, data):
    """Without its constant."""
    densities = multivariate_normal(cov=covariance_of(kernel, log_noise, batch, data)).logpdf(batch.targets)
    return np.sum(densities) + batch.targets.size * np.log(2 * np.pi) / 2


def check_value_and_gradient(kernel, batch, data, step):
    evidence = Evidence.of(kernel, [batch], LOG_NOISE)
    assert evidence.value == pytest.approx(log_evidence(kernel, LOG_NOISE, batch, data), abs=0.1)
    slopes = []
    for move in step * np.eye(len(evidence.numbers)):
        ends = [evidence.at(evidence.numbers + each) for each in (move, -move)]
        above, below = (log_evidence(end.kernel, end.log_noise, batch, data) for end in ends)
        slopes.append((above - below) / (2 * step))
    np.testing.assert_allclose(evidence.derivatives.gradient, slopes, rtol=0.01, atol=0.05)


@pytest.mark.parametrize("factor", COMPILED)
def test_each_columns_scale_has_a_gradient(factor, batch, data):
    check_value_and_gradient(alone_and_in_a_product(factor), batch, data, step=0.01)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("factor", ANY_OTHER)
def test_any_other_kernels_theta_has_one(factor, n_outputs, data):
    kernel = alone_and_in_a_product(factor)
    targets = np.array([np.roll(data.y, shift) for shift in range(n_outputs)])
    check_value_and_gradient(kernel, batch_of(rows_for(kernel, data), data, targets), data, step=1e-4)


def test_the_tuner_climbs(batch, data):
    start = Evidence.of(alone_and_in_a_product(COMPILED[0]), [batch], LOG_NOISE)
    end = climbed(start, 10, Stop())
    assert log_evidence(end.kernel, end.log_noise, batch, data) > start.value + 5


def test_residuals_are_those_of_leaving_each_row_out(batch, data):
    kernel = alone_and_in_a_product(COMPILED[3])
    covariance = covariance_of(kernel, LOG_NOISE, batch, data)
    predicted = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], batch.targets[1:])
    (posterior,) = Evidence.of(kernel, [batch], LOG_NOISE).posteriors
    assert posterior.residuals[0] == pytest.approx(batch.targets[0] - predicted, abs=1e-3)


def test_screening_foretells_the_gain_in_evidence(batch, data):
    mother, *others = (
        parse_kernel(f"rbf({name}, gamma=0.6, view=standard)") for name in ("age", "income", "plan", "joined")
    )
    ranking = screened(Evidence.of(mother, [batch], LOG_NOISE), [Product(1, (other,)) for other in others])
    assert ranking[0][1].columns == {"plan"}
    for gain, (weight, (factor,)) in ranking:
        with_it, without = (log_evidence(each, LOG_NOISE, batch, data) for each in (mother + weight * factor, mother))
        assert gain == pytest.approx(with_it - without, 0.05, 0.5)


@pytest.mark.parametrize("factor", COMPILED)
def test_a_kernel_is_all_but_the_same_once_it_is_readable(factor, batch, data):
    kernel = alone_and_in_a_product(factor)
    given, read = (rows_for(each, data).values(each) for each in (kernel, readable(kernel, batch.rows)))
    assert np.abs(given - read).max() < 0.05 * given.max()


def test_a_line_is_told_apart_from_the_levels_that_share_its_term(batch):
    terms = products_of(readable(parse_kernel("linear(age, plan, income, view=standard)"), batch.rows))
    assert sorted(sorted(term.columns) for term in terms) == [["age", "income"], ["plan"]]
