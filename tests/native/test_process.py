"""The compiled Gaussian process, beside the same formulas in float64 NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernevo.native import grams, process, tiles
from kernevo.native.buffers import with_padding

WEIGHTS = np.array([0.5, 1.0, 2.0])
SUMMANDS = {
    tiles.SQUARED: lambda u, v: (u - v) ** 2,
    tiles.MANHATTAN: lambda u, v: abs(u - v),
    tiles.DOT: lambda u, v: u * v,
    tiles.MISMATCH: lambda u, v: 1.0 * (u != v),
    tiles.DIFFERENCE: lambda u, v: u - v,
}
PROFILES = {
    grams.IDENTITY: lambda s: s,
    grams.EXPONENTIAL: lambda s: np.exp(-s),
    grams.MATERN: lambda s: (1 + np.sqrt(s)) * np.exp(-np.sqrt(s)),
    grams.LAPLACE: lambda s: np.exp(-np.sqrt(s)),
}
seeds = st.integers(0, 10**6)
counts = st.integers(1, 70)


def coordinates(seed, count):
    return np.random.default_rng(seed).normal(size=(3, count)).round(1).astype(np.float32).astype(float)


def summands(kind, left, right):
    return SUMMANDS[kind](left[:, :, None], right[:, None, :])


def symmetric(seed, count):
    square = np.random.default_rng(seed).normal(size=(count, count))
    return square + square.T


@pytest.mark.parametrize(
    ("kind", "profile"),
    [
        *((tiles.SQUARED, profile) for profile in PROFILES),
        (tiles.MANHATTAN, grams.EXPONENTIAL),
        (tiles.MISMATCH, grams.EXPONENTIAL),
        (tiles.DOT, grams.IDENTITY),
    ],
)
@given(seed=seeds, n_left=counts, n_right=counts)
def test_gram_matrices(kind, profile, seed, n_left, n_right):
    left, right = coordinates(seed, n_left), coordinates(seed + 1, n_right)
    weights = WEIGHTS if kind == tiles.MISMATCH else np.ones(3)
    expected = PROFILES[profile](np.tensordot(weights, summands(kind, left, right), 1))
    found = np.hstack(process.gram_panels(kind, profile, left, right, weights))
    np.testing.assert_allclose(found[:n_left, :n_right], expected, rtol=1e-5, atol=1e-5)

    among = PROFILES[profile](np.tensordot(weights, summands(kind, left, left), 1))
    is_real = process.triangle_of(np.ones_like(among)) > 0
    triangle = process.gram_among(kind, profile, left, weights).values
    np.testing.assert_allclose(triangle[is_real], process.triangle_of(among)[is_real], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", SUMMANDS)
@given(seed=seeds, count=counts)
def test_derivatives(kind, seed, count):
    rows, slopes, by_gram = coordinates(seed, count), symmetric(seed, count), symmetric(seed + 1, count)
    alpha = np.random.default_rng(seed).normal(size=count)
    gradient, products = process.derivatives(
        kind, with_padding(rows), process.triangle_of(slopes), with_padding(alpha), process.triangle_of(by_gram)
    )
    changes = slopes * summands(kind, rows, rows)
    np.testing.assert_allclose(products[:, :count], alpha @ changes, atol=1e-3)
    if kind != tiles.DIFFERENCE:  # which is not symmetric, and serves only for products
        np.testing.assert_allclose(gradient, (by_gram * changes).sum(axis=(1, 2)), rtol=1e-4, atol=1e-2)


@given(seeds, counts, st.integers(1, 20))
def test_a_factorised_covariance(seed, count, n_outputs):
    rng = np.random.default_rng(seed)
    rows, noise, targets = coordinates(seed, count), rng.uniform(0.1, 1, count), rng.normal(size=(n_outputs, count))
    smooth, straight = np.exp(-summands(tiles.SQUARED, rows, rows).sum(axis=0)), rows.T @ rows
    terms = [
        (2.0, process.gram_among(tiles.SQUARED, grams.EXPONENTIAL, rows).values),
        (0.5, process.gram_among(tiles.DOT, grams.IDENTITY, rows).values),
    ]
    covariance = process.Covariance(terms, noise, targets, constant=0.3, nugget=0.01)
    matrix = (0.3 + 2 * smooth + 0.5 * straight) * (1 + 0.01 * np.eye(count)) + np.diag(noise)
    inverse = np.linalg.inv(matrix)
    alpha = targets @ inverse
    close = {"rtol": 1e-3, "atol": 1e-3}
    assert covariance.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-3)
    np.testing.assert_allclose(covariance.alpha, with_padding(alpha), **close)
    np.testing.assert_allclose(covariance.inverse_diagonal, inverse.diagonal(), **close)
    np.testing.assert_allclose(
        covariance.by_gram(), process.triangle_of(alpha.T @ alpha / n_outputs - inverse), **close
    )
    np.testing.assert_allclose(covariance.information(with_padding(targets)), alpha @ targets.T, **close)
    np.testing.assert_allclose(covariance.inverse_factor(), np.linalg.inv(np.linalg.cholesky(matrix)), **close)


@pytest.mark.parametrize("fault", [-50.0, np.nan, np.inf])
@pytest.mark.parametrize("place", [0, 17, 39])
def test_a_matrix_that_is_not_definite_says_so(fault, place):
    matrix = np.eye(40) + 0.5
    matrix[place, place] = fault
    assert not process.Covariance([(1.0, process.triangle_of(matrix))], np.zeros(40), np.ones((1, 40))).is_definite
