"""How the metrics learn which columns, ranges and directions matter.

Rows have shape (n_rows, n_columns), and are in random order. Targets have shape (n_outputs, n_rows) and unit variance.
"""

import math
from dataclasses import replace

import numpy as np

from kernevo.kernels.atoms import Atom, Laplace, Matern
from kernevo.kernels.evidence.batches import Batch
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.evidence.tuner import climbed
from kernevo.kernels.views import ColumnMap, mean_distance
from kernevo.native import process
from kernevo.native.grams import LAPLACE
from kernevo.native.tiles import DIFFERENCE, SQUARED
from kernevo.runtime.stopping import Stop

_STEPS = 3  # more would follow the noise of the labels
_BATCH_ROWS = 500  # fewer cannot see a fine boundary
_LEAST_TUNING_ROWS = 1000  # the tuner sees half of the rows, but at least so many
_MOST_SEGMENTS = 16  # the most segments in a warp. Each holds an equal share of the rows
_ROWS_A_SEGMENT = 50  # with fewer rows, a segment's slope would be mostly noise
_MOST_WARPS = 8
_MOST_RATES = 500  # a step takes time in their cube

# The fit whose gradients the linear map follows. Each round takes time in the cube of its rows.
_ROUNDS = 2
_LEAST_ROWS = 700
_SUBSAMPLING = 3  # the fit sees one row in so many, but at least `_LEAST_ROWS`
_RIDGE = 0.03
_LEAST_EIGENVALUE_SHARE = 1e-4  # a direction is dropped if it is weaker than this share of the strongest


def column_weights(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column's rate in a Matérn kernel."""
    return _tuned_rates(Matern(), rows, targets, _STEPS)


def warped(view: ColumnMap, rows: np.ndarray, targets: np.ndarray) -> ColumnMap:
    """The rank view, with a slope for each segment of its weightiest ranks. `rows` are in that view.

    An L1 distance along a warp is the sum of those along its segments. So a segment's slope is the rate of a column
    that runs only over that segment, and the evidence tunes it as any other.
    """
    weights = _tuned_rates(Laplace(p=1), rows, targets, _STEPS - 1)
    weightiest = np.argsort(-weights[view.warped], kind="stable")[:_MOST_WARPS]
    places = view.warped[weightiest]
    others = np.setdiff1d(np.arange(len(weights)), places)
    n_segments = min(math.ceil(len(rows) / _ROWS_A_SEGMENT), _MOST_SEGMENTS)
    ramps = _ramps(rows[:, places] / view.projection[places] + view.centre[places], n_segments)
    columns = np.hstack([rows[:, others], (ramps * view.projection[places, None]).reshape(len(rows), -1)])
    rates = _tuned_rates(Laplace(p=1), columns, targets, _STEPS)

    slopes = rates[len(others) :].reshape(-1, n_segments)
    centre, projection, heights = view.centre.copy(), view.projection.copy(), view.heights.copy()
    projection[others] *= rates[: len(others)]
    centre[places] = (ramps * slopes).sum(axis=2).mean(axis=0)
    heights[weightiest] = (_ramps(heights[weightiest].T, n_segments) * slopes).sum(axis=2).T

    # Smooth kernels use the map too, so each column's weight is halfway between a Laplace and a Matérn kernel's.
    bent = rows.copy()
    bent[:, places] = (ramps * slopes).sum(axis=2) - centre[places]
    bent[:, others] /= view.projection[others]
    deviations = np.where(np.ptp(bent, axis=0) > 0, (bent * projection).std(axis=0), 1)
    smooth_weights = _tuned_rates(Matern(), bent * projection / deviations, targets, _STEPS - 1)
    projection *= np.sqrt(smooth_weights / deviations)
    return replace(view, centre=centre, projection=projection, heights=heights)


def _tuned_rates(shape: Atom, rows: np.ndarray, targets: np.ndarray, steps: int) -> np.ndarray:
    """Each column's rate in this base kernel.

    Of very many columns, those that go least with the targets share one rate.
    """
    strongest_first = np.argsort(-np.square(targets @ rows).sum(axis=0), kind="stable")
    groups = np.split(strongest_first, np.arange(1, min(rows.shape[1], _MOST_RATES)))
    table = ColumnViews.of_matrix(rows, groups)
    n_rows = min(len(rows), max(_LEAST_TUNING_ROWS, len(rows) // 2))
    n_batches = math.ceil(n_rows / _BATCH_ROWS)
    parts = [np.arange(first, n_rows, n_batches) for first in range(n_batches)]
    batches = [Batch.of_numbers(table[part], targets[:, part], np.ones(len(part), np.float32)) for part in parts]
    kernel = replace(shape, columns=tuple(table.blocks), view="standard")
    (term,) = climbed(Evidence.of(kernel, batches), steps, Stop(), retries=1).terms
    rates = np.empty(rows.shape[1])
    rates[strongest_first] = np.repeat(np.exp(term.factors[0].numbers), [len(group) for group in groups])
    return rates


def _ramps(ranks: np.ndarray, count: int) -> np.ndarray:
    """How much of each segment lies below each rank. It adds an axis, and the sum along that is the rank."""
    return np.asarray((ranks[..., None] - np.arange(count) / count).clip(0, 1 / count))


def linear_map(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The root of a fit's average gradient outer product, in shape (n_columns, n_directions).

    These are the recursive feature machines of Radhakrishnan, Beaglehole, Pandit and Belkin (2024).
    """
    count = max(_LEAST_ROWS, len(rows) // _SUBSAMPLING)
    rows, targets = rows[:count], targets[:, :count]
    projection = np.eye(rows.shape[1])
    for _ in range(_ROUNDS):
        gradients = _gradients(rows @ projection, targets)
        if gradients is None or not gradients.any():
            break
        outer_product = projection @ (gradients @ gradients.transpose(0, 2, 1)).sum(axis=0) @ projection.T
        eigenvalues, eigenvectors = np.linalg.eigh(outer_product)
        shares = eigenvalues / eigenvalues[-1]
        is_strong = shares > _LEAST_EIGENVALUE_SHARE
        projection = eigenvectors[:, is_strong] * np.sqrt(shares[is_strong])
    return projection


def _gradients(rows: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
    """The gradients of a Laplace kernel ridge fit at its own rows, in shape (n_outputs, n_columns, n_rows).

    Returns None if the fit's covariance is singular.
    """
    bandwidth = 2 * mean_distance(rows, np.ones(len(rows)), "euclidean")
    gram = process.gram_among(SQUARED, LAPLACE, rows.T / bandwidth)
    covariance = process.Covariance([(1.0, gram.values)], np.full(len(rows), _RIDGE), targets)
    if not covariance.is_definite:
        return None
    # The gradient of exp(−‖x − z‖) by x is its slope times z − x.
    each = [process.derivatives(DIFFERENCE, gram.coordinates, gram.slopes, alpha)[1] for alpha in covariance.alpha]
    return np.array(each)[:, :, : len(rows)]
