"""Metrics learned from labels. Rows and targets come centred, and the targets have unit variance."""

import numpy as np
from scipy.linalg import lapack

_BATCH, _STEPS, _RATE = 192, 24, 0.2
_MAP_ROWS, _MAP_ROUNDS = 700, 2


def drawn(appeal: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` distinct rows, each drawn with a chance in proportion to its appeal."""
    return np.argsort(rng.exponential(size=len(appeal)) / appeal)[:count]


def column_weights(rows: np.ndarray, targets: np.ndarray, appeal: np.ndarray) -> np.ndarray:
    """A weight for each column, by Adam steps on the marginal likelihood of a Gaussian process.

    The kernel is Matérn 3/2. Each step sees a small batch of rows, so the cost grows slowly with the table.
    """
    rng = np.random.default_rng(0)
    rows = (rows / np.sqrt(2 * rows.var(axis=0).sum())).astype(np.float32)
    targets = targets.astype(np.float32)
    logs = np.r_[np.zeros(rows.shape[1]), 0.0, np.log(0.2)]  # the weights, then the signal and noise variances
    momentum, energy = np.zeros_like(logs), np.zeros_like(logs)
    for step in range(1, _STEPS + 1):
        batch = drawn(appeal, max(_BATCH, len(rows) // 12), rng)
        slope = _likelihood_slope(rows[batch], targets[batch], np.exp(logs).astype(np.float32))
        if slope is None:
            break
        momentum += 0.3 * (slope - momentum)
        energy += 0.1 * (slope * slope - energy)
        size = np.sqrt(energy / (1 - 0.9**step))
        # The shared term keeps a column that the labels say little about from moving at full speed.
        logs += _RATE * momentum / (1 - 0.7**step) / (size + 0.2 * size[:-2].mean() + 1e-9)
        logs[-1] = max(logs[-1], logs[-2] - 8)
    return np.exp(logs[:-2])


def _distances(rows: np.ndarray) -> np.ndarray:
    norms = np.einsum("ij,ij->i", rows, rows)[:, None]
    ones = np.ones_like(norms)
    squared = np.hstack([rows, norms, ones]) @ np.hstack([-2 * rows, ones, norms]).T
    np.fill_diagonal(squared, 0)
    return np.sqrt(np.abs(squared, out=squared), out=squared)


def _likelihood_slope(rows: np.ndarray, targets: np.ndarray, parameters: np.ndarray) -> np.ndarray | None:
    """The gradient by the logs of the parameters, or None if the covariance is singular."""
    signal, noise = parameters[-2:]
    scaled = rows * parameters[:-2]
    distance = _distances(scaled)
    decay = np.exp(-np.minimum(distance, 30))
    decay *= signal
    covariance = decay * (1 + distance)
    np.fill_diagonal(covariance, signal + noise)
    factor, failed = lapack.spotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return None
    root = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
    inverse = root.T @ root
    alpha = inverse @ targets
    outputs = targets.shape[1]
    pull = np.dot(alpha / outputs, alpha.T)
    pull -= inverse
    by_noise = noise * np.trace(pull) / 2
    by_signal = (np.vdot(alpha, targets) / outputs - len(rows)) / 2 - by_noise
    pull *= decay
    by_weight = (scaled * (pull @ scaled)).sum(axis=0) - pull.sum(axis=1) @ np.square(scaled)
    return np.r_[by_weight, by_signal, by_noise]


def linear_map(rows: np.ndarray, targets: np.ndarray, appeal: np.ndarray) -> np.ndarray:
    """A linear map that stretches the directions in which a fitted function changes.

    It is the root of the average gradient outer product of a Laplace kernel ridge fit, as in the recursive feature
    machines of Radhakrishnan, Beaglehole, Pandit and Belkin (2024).
    """
    kept = drawn(appeal, max(_MAP_ROWS, len(rows) // 3), np.random.default_rng(0))
    rows, targets = rows[kept].astype(np.float32), targets[kept].astype(np.float32)
    projection = np.eye(rows.shape[1], dtype=np.float32)
    for _ in range(_MAP_ROUNDS):
        spread = np.sqrt(2 * (rows @ projection).var(axis=0).sum())
        if not spread > 0:
            break
        projection /= 2 * spread
        mapped = rows @ projection
        distance = _distances(mapped)
        similarity = np.exp(-np.minimum(distance, 30))
        slopes = similarity / np.where(distance > 1e-3, distance, np.inf)
        np.fill_diagonal(similarity, 1.03)
        _, alpha, failed = lapack.sposv(similarity.T, targets, lower=True, overwrite_a=True)
        if failed:
            break
        outer = np.zeros((rows.shape[1], rows.shape[1]))
        for a in alpha.T:
            gradients = (slopes @ (a[:, None] * mapped) - (slopes @ a)[:, None] * mapped) @ projection.T
            outer += gradients.T @ gradients
        values, vectors = np.linalg.eigh(outer)
        if not values[-1] > 0:
            break
        strong = values > 1e-4 * values[-1]
        projection = (vectors[:, strong] * np.sqrt(values[strong] / values[-1])).astype(np.float32)
    return projection.astype(float)
