"""The quick float32 evidence, beside the formula language and plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from kernevo.search.evolution.batches import Batch
from kernevo.search.evolution.columns import Translator
from kernevo.search.evolution.evidence import INTERCEPT_VARIANCE, Evidence, gram_between
from kernevo.search.evolution.formula import Formula, Term
from kernevo.search.evolution.shapes import SHAPES
from scipy.stats import multivariate_normal

from examples import customers
from kernevo import EvolvedSVR
from kernevo.search.evolution.screening import screened
from kernevo.svm.gram import Workspace

AGE, INCOME, PLAN, REGION, JOINED = range(5)
LOG_NOISE = -2.0


@pytest.fixture(scope="module")
def data():
    return EvolvedSVR(kernel="rbf()", C=1, target_transform=None).fit(*customers(90, "regression")).run_.objective.data


@pytest.fixture(scope="module")
def translator(data):
    return Translator(data, None)


@pytest.fixture(scope="module")
def batch(data, translator):
    weight = np.random.default_rng(0).uniform(0.5, 2, len(data))
    return Batch.of_numbers(translator.columns, data.y.astype(np.float32), weight.astype(np.float32))


def formula_with(shape, view, columns):
    """The shape alone, and in a product."""
    if shape == "periodic":
        factor = replace(columns.factor(shape, view, (JOINED,)), period=365.25)
    else:
        factor = columns.factor(shape, view, (REGION, PLAN) if shape == "match" else (AGE, INCOME, PLAN))
        factor = replace(factor, log_rates=tuple(np.add(factor.log_rates, [0.4, -0.5, 0.1][: len(factor.columns)])))
    other = columns.factor("rbf", "standard", (REGION, AGE))
    return Formula((Term(-0.3, (factor,)), Term(-1.2, (factor.shifted(0.3), other))), LOG_NOISE)


def gram_of(formula, columns):
    gram = 0
    for term in formula.terms:
        factors = [gram_between(each, columns.coordinates(each), columns.coordinates(each)) for each in term.factors]
        gram += np.exp(term.log_weight) * np.prod(factors, axis=0, dtype=float)
    return gram


def log_evidence(formula, batch):
    """Without its constant."""
    covariance = gram_of(formula, batch.columns) + INTERCEPT_VARIANCE + np.diag(np.exp(formula.log_noise) * batch.noise)
    return multivariate_normal(cov=covariance).logpdf(batch.targets) + len(batch) * np.log(2 * np.pi) / 2


@pytest.mark.parametrize("view", ["standard", "rank"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_formula_is_the_kernel_that_it_is_translated_to(shape, view, data, translator, monkeypatch):
    monkeypatch.setattr("kernevo.search.evolution.columns.rounded", float)
    formula = formula_with(shape, view, translator.columns)
    kernel, noise = translator.kernel(formula)
    gram = Workspace(data.features, data.learner().map_of).gram(kernel).program.rows(np.arange(len(data)))
    expected = gram_of(formula, translator.columns) / np.exp(LOG_NOISE)
    np.testing.assert_allclose(gram / noise, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_evidence_and_its_gradient(shape, batch):
    formula = formula_with(shape, "standard", batch.columns)
    evidence = Evidence(formula, [batch])
    assert evidence.value == pytest.approx(log_evidence(formula, batch), abs=0.05)
    step = 0.01
    slopes = [
        (log_evidence(formula.with_theta(formula.theta + move), batch)
         - log_evidence(formula.with_theta(formula.theta - move), batch)) / (2 * step)
        for move in step * np.eye(len(formula.theta))
    ]  # fmt: skip
    np.testing.assert_allclose(evidence.derivatives.gradient, slopes, rtol=0.01, atol=0.05)


def test_residuals_are_those_of_leaving_each_row_out(batch):
    formula = formula_with("matern", "rank", batch.columns)
    covariance = gram_of(formula, batch.columns) + INTERCEPT_VARIANCE + np.diag(np.exp(LOG_NOISE) * batch.noise)
    predicted = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], batch.targets[1:])
    (posterior,) = Evidence(formula, [batch]).posteriors
    assert posterior.residuals[0] == pytest.approx(batch.targets[0] - predicted, abs=1e-3)


def test_screening_foretells_the_gain_in_evidence(batch):
    terms = [Term(0, (batch.columns.factor("rbf", "standard", (column,)),)) for column in (AGE, INCOME, PLAN, JOINED)]
    mother = Formula((terms[0],), LOG_NOISE)
    ranking = screened(Evidence(mother, [batch]), terms[1:])
    assert ranking[0][1].columns == {PLAN}
    for gain, term in ranking:
        assert gain == pytest.approx(log_evidence(mother.plus(term), batch) - log_evidence(mother, batch), 0.05, 0.5)


def test_a_line_is_told_apart_from_the_levels_that_share_its_term(translator):
    line = translator.columns.factor("linear", "standard", (AGE, PLAN, INCOME))
    kernel, _ = translator.kernel(Formula((Term(0.0, (line,)),), LOG_NOISE))
    assert sorted(space.columns for space in kernel.spaces) == [("age", "income"), ("plan",)]
