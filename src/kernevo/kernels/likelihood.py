"""Metrics learned from labels: a length scale for each column (ARD), or a full linear map.

Rows have shape (n_rows, n_columns), and targets (n_rows, n_outputs). Both come centred, and the targets have unit
variance. Sampling weights have shape (n_rows,).
"""

from collections.abc import Iterator

import numpy as np

from kernevo.native import process
from kernevo.native.grams import LAPLACE, MATERN
from kernevo.native.tiles import DIFFERENCE, SQUARED

# Length scales. The parameters are the inverse length scales, and then these two.
_SIGNAL = -2
_NOISE = -1
_INITIAL_NOISE_VARIANCE = 0.2  # beside a signal variance of 1
_LEAST_LOG_NOISE_RATIO = -8  # of noise to signal, so that float32 can factorise the covariance

# Adam takes a few long steps on small batches, since each step costs the cube of its batch.
_ADAM_STEPS = 24
_LEARNING_RATE = 0.2
_FEWEST_BATCH_ROWS = 192
_USUAL_BATCH_ROWS = 400  # fewer cannot see a fine boundary
_FEWEST_BATCHES_PER_EPOCH = 3
_MOST_BATCHES_PER_EPOCH = 12
_FIRST_MOMENT_RATE = 0.3  # 1 − β₁. Both moments forget quickly, to suit so few steps
_SECOND_MOMENT_RATE = 0.1  # 1 − β₂
_ADAM_EPSILON = 1e-9
_SHARED_DAMPING = 0.2  # keeps a column that the labels say little about from moving at full speed

# The linear map. Each round costs the cube of its rows.
_MAP_ROUNDS = 2
_LEAST_MAP_ROWS = 700
_MAP_SUBSAMPLING = 3  # of a larger table it sees one row in so many
_MAP_RIDGE = 0.03
_LEAST_EIGENVALUE_SHARE = 1e-4  # of the largest: weaker directions are dropped


def drawn(sampling_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of at most `count` rows, drawn without replacement with chances in proportion to their weights."""
    arrival_times = rng.exponential(size=len(sampling_weights)) / sampling_weights
    return np.argsort(arrival_times)[:count]


class Adam:
    """Steps up a gradient (Kingma and Ba, 2015), each of about the learning rate whatever the gradient's size."""

    def __init__(self, shape: int | tuple[int, int], rate: float = _LEARNING_RATE) -> None:
        self._rate = rate
        self._first_moment = np.zeros(shape)
        self._second_moment = np.zeros(shape)
        self._count = 0

    def step(self, gradient: np.ndarray, of_columns: slice = slice(None)) -> np.ndarray:
        """The entries `of_columns` set the size below which a gradient is taken to be weak."""
        self._count += 1
        self._first_moment += _FIRST_MOMENT_RATE * (gradient - self._first_moment)
        self._second_moment += _SECOND_MOMENT_RATE * (gradient * gradient - self._second_moment)
        first_bias_correction = 1 - (1 - _FIRST_MOMENT_RATE) ** self._count
        second_bias_correction = 1 - (1 - _SECOND_MOMENT_RATE) ** self._count
        gradient_size = np.sqrt(self._second_moment / second_bias_correction)
        damped_size = gradient_size + _SHARED_DAMPING * gradient_size[of_columns].mean() + _ADAM_EPSILON
        return np.asarray(self._rate * self._first_moment / first_bias_correction / damped_size)


class Likelihood:
    """The marginal likelihood of a Gaussian process with a Matérn 3/2 kernel, and a weight for each column.

    Each step up it sees a small batch of rows, so the cost grows slowly with the table.
    """

    def __init__(self, rows: np.ndarray, targets: np.ndarray, sampling_weights: np.ndarray) -> None:
        self._targets = targets.astype(np.float32)
        self._sampling_weights = sampling_weights
        self._unit = np.float32(1 / _root_mean_square_distance(rows))
        self._log_parameters = np.zeros(rows.shape[1] + 2)
        self._log_parameters[_NOISE] = np.log(_INITIAL_NOISE_VARIANCE)
        self._adam = Adam(len(self._log_parameters))

    @property
    def column_weights(self) -> np.ndarray:
        return np.asarray(np.exp(self._log_parameters[:_SIGNAL]))

    def batches(self) -> Iterator[np.ndarray]:
        """The indices of each step's rows."""
        rng = np.random.default_rng(0)
        n_rows = len(self._targets)
        usual_size = min(_USUAL_BATCH_ROWS, n_rows // _FEWEST_BATCHES_PER_EPOCH)
        size = max(_FEWEST_BATCH_ROWS, usual_size, n_rows // _MOST_BATCHES_PER_EPOCH)
        for _ in range(_ADAM_STEPS):
            yield drawn(self._sampling_weights, size, rng)

    def climb(self, batch: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
        """Takes a step on the batch's rows. Returns the gradient by each of their cells, or None if there is none."""
        log_parameters = self._log_parameters
        parameters = np.exp(log_parameters).astype(np.float32)
        scales = self._unit * parameters[:_SIGNAL]
        scaled = rows.astype(np.float32) * scales
        gradients = _likelihood_gradients(scaled, self._targets[batch], parameters[_SIGNAL], parameters[_NOISE])
        if gradients is None:
            return None
        by_cell, by_signal, by_noise = gradients
        by_column = (scaled * by_cell).sum(axis=0)
        gradient = np.concatenate([by_column, (by_signal, by_noise)])
        log_parameters += self._adam.step(gradient, of_columns=slice(_SIGNAL))
        log_parameters[_NOISE] = max(log_parameters[_NOISE], log_parameters[_SIGNAL] + _LEAST_LOG_NOISE_RATIO)
        return np.asarray(by_cell * scales)


def column_weights(rows: np.ndarray, targets: np.ndarray, sampling_weights: np.ndarray) -> np.ndarray:
    """Learns each column's inverse length scale (ARD), with shape (n_columns,) and up to a common factor."""
    likelihood = Likelihood(rows, targets, sampling_weights)
    for batch in likelihood.batches():
        if likelihood.climb(batch, rows[batch]) is None:
            break
    return likelihood.column_weights


def _likelihood_gradients(
    scaled: np.ndarray, targets: np.ndarray, signal: float, noise: float
) -> tuple[np.ndarray, float, float] | None:
    """The gradient of L, the outputs' mean log marginal likelihood, by each cell and by the two variances' logarithms.

    K = signal·(1 + d)·exp(−d) + noise·I, where d is the distance between scaled rows. With α = K⁻¹y,
    dL/dK = (ααᵀ − K⁻¹) / 2. Returns None if K is singular.
    """
    n_rows, n_outputs = targets.shape
    gram = process.gram_among(SQUARED, MATERN, scaled.T)
    covariance = process.Covariance([(signal, gram.values)], np.full(n_rows, noise), targets.T)
    if not covariance.is_definite:
        return None
    twice_dl_dk = covariance.by_gram()
    by_noise = noise * process.diagonal_of(twice_dl_dk, n_rows).sum() / 2
    by_both_variances = (np.vdot(covariance.alpha[:, :n_rows], targets.T) / n_outputs - n_rows) / 2
    # dK/dx is signal·slope·(z − x), which is summed over z.
    pair_weights = np.multiply(twice_dl_dk, gram.slopes, out=twice_dl_dk)
    signals = np.full(gram.coordinates.shape[1], signal, np.float32)
    _, by_cell = process.derivatives(DIFFERENCE, gram.coordinates, pair_weights, signals)
    return by_cell[:, :n_rows].T, float(by_both_variances - by_noise), float(by_noise)


def linear_map(rows: np.ndarray, targets: np.ndarray, sampling_weights: np.ndarray) -> np.ndarray:
    """Learns a map of shape (n_columns, n_directions) that stretches the directions in which the targets change.

    It is the root of the average gradient outer product of a Laplace kernel ridge fit, as in the recursive feature
    machines of Radhakrishnan, Beaglehole, Pandit and Belkin (2024).
    """
    sample_size = max(_LEAST_MAP_ROWS, len(rows) // _MAP_SUBSAMPLING)
    sample = drawn(sampling_weights, sample_size, np.random.default_rng(0))
    rows = rows[sample].astype(np.float32)
    targets = targets[sample].astype(np.float32)
    projection = np.eye(rows.shape[1], dtype=np.float32)
    for _ in range(_MAP_ROUNDS):
        spread = _root_mean_square_distance(rows @ projection)
        if not spread > 0:
            break
        projection /= 2 * spread  # the kernel's bandwidth is twice the typical distance
        outer_product = _gradient_outer_product(rows, targets, projection)
        if outer_product is None:
            break
        eigenvalues, eigenvectors = np.linalg.eigh(outer_product)
        largest = eigenvalues[-1]
        if not largest > 0:
            break
        is_strong = eigenvalues > _LEAST_EIGENVALUE_SHARE * largest
        projection = (eigenvectors[:, is_strong] * np.sqrt(eigenvalues[is_strong] / largest)).astype(np.float32)
    return projection.astype(float)


def _gradient_outer_product(rows: np.ndarray, targets: np.ndarray, projection: np.ndarray) -> np.ndarray | None:
    """Σ ∇f ∇fᵀ over the rows and outputs, for the kernel ridge fit f to the projected rows.

    Returns shape (n_columns, n_columns), or None if the Gram matrix is singular.
    """
    gram = process.gram_among(SQUARED, LAPLACE, (rows @ projection).T)
    covariance = process.Covariance([(1.0, gram.values)], np.full(len(rows), _MAP_RIDGE), targets.T)
    if not covariance.is_definite:
        return None
    outer_product = np.zeros((rows.shape[1], rows.shape[1]))
    for alpha in covariance.alpha:
        # The gradient of exp(−‖x − z‖) by x is its slope times z − x.
        _, mapped_gradients = process.derivatives(DIFFERENCE, gram.coordinates, gram.slopes, alpha)
        gradients = projection @ mapped_gradients[:, : len(rows)]
        outer_product += gradients @ gradients.T
    return outer_product


def _root_mean_square_distance(rows: np.ndarray) -> np.floating:
    return np.sqrt(2 * rows.var(axis=0).sum())
