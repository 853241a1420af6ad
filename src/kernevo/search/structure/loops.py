"""Compiled float32 sums over columns, for the Gram matrices of the search for structure and for their gradients.

Coordinates have shape (n_places, n_rows), and are already multiplied by their rates, unless they are codes of levels.
"""

import numpy as np

from kernevo.compiling import compiled_sums, inlined

SQUARED, MANHATTAN, DOT, MISMATCH = range(4)


def column_sums(kind: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Σₖ δ(uₖ, vₖ) in shape (n_left, n_right), where δ is (u − v)², |u − v| or u·v."""
    if kind == DOT:
        return np.asarray(left.T @ right)
    total = np.zeros((left.shape[1], right.shape[1]), np.float32)
    _add_sums(kind, left, right, total)
    return total


def mismatches(left: np.ndarray, right: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Σₖ rateₖ·δ(uₖ, vₖ) in shape (n_left, n_right), where δ is 1 for two different codes."""
    total = np.zeros((left.shape[1], right.shape[1]), np.float32)
    _add_mismatches(left, right, rates.astype(np.float32), total)
    return total


def column_derivatives(
    kind: int, coordinates: np.ndarray, slope: np.ndarray, by_gram: np.ndarray, alpha: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With Dₖ = slope ∘ δₖ for each place k: ⟨by_gram, Dₖ⟩ in shape (n_places,), and Dₖ·alpha in (n_places, n_rows).

    δ is that of `column_sums` or of `mismatches`.
    """
    gradient = np.zeros(len(coordinates))
    products = np.empty(coordinates.shape, np.float32)
    _differentiate(kind, coordinates, slope, by_gram, alpha, gradient, products)
    return gradient, products


@compiled_sums
def _add_sums(kind: int, left: np.ndarray, right: np.ndarray, total: np.ndarray) -> None:
    for i in range(left.shape[1]):
        for k in range(left.shape[0]):
            own = left[k, i]
            if kind == SQUARED:
                for j in range(right.shape[1]):
                    total[i, j] += (own - right[k, j]) * (own - right[k, j])
            else:
                for j in range(right.shape[1]):
                    total[i, j] += abs(own - right[k, j])


@compiled_sums
def _add_mismatches(left: np.ndarray, right: np.ndarray, rates: np.ndarray, total: np.ndarray) -> None:
    for i in range(left.shape[1]):
        for k in range(left.shape[0]):
            own = left[k, i]
            rate = rates[k]
            for j in range(right.shape[1]):
                total[i, j] += rate if own != right[k, j] else np.float32(0)


@inlined
def _two_sums(kind: int, u: np.ndarray, k: int, i: int, weights: np.ndarray) -> tuple[float, float]:
    """Σⱼ δ(uₖᵢ, uₖⱼ)·weights[0, j], and the same for weights[1]."""
    first = np.float32(0)
    second = np.float32(0)
    for j in range(u.shape[1]):
        distance = abs(u[k, i] - u[k, j])
        if kind == SQUARED:
            summand = distance * distance
        elif kind == MANHATTAN:
            summand = distance
        elif kind == MISMATCH:
            summand = np.float32(1) if distance > 0 else np.float32(0)
        else:
            summand = u[k, i] * u[k, j]
        first += summand * weights[0, j]
        second += summand * weights[1, j]
    return first, second  # type: ignore[return-value]


@compiled_sums
def _differentiate(
    kind: int,
    u: np.ndarray,
    slope: np.ndarray,
    by_gram: np.ndarray,
    alpha: np.ndarray,
    gradient: np.ndarray,
    products: np.ndarray,
) -> None:
    weights = np.empty((2, u.shape[1]), np.float32)
    for i in range(u.shape[1]):
        for j in range(u.shape[1]):
            weights[0, j] = slope[i, j] * by_gram[i, j]
            weights[1, j] = slope[i, j] * alpha[j]
        for k in range(u.shape[0]):
            # With the kind a constant, each call becomes a loop of its own with no branch in it.
            if kind == SQUARED:
                part, product = _two_sums(SQUARED, u, k, i, weights)
            elif kind == MANHATTAN:
                part, product = _two_sums(MANHATTAN, u, k, i, weights)
            elif kind == MISMATCH:
                part, product = _two_sums(MISMATCH, u, k, i, weights)
            else:
                part, product = _two_sums(DOT, u, k, i, weights)
            gradient[k] += part
            products[k, i] = product
