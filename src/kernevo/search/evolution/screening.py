"""What new terms would add to a kernel, judged quickly by what the kernel leaves unexplained.

A term of weight a is made low-rank on m landmarks, as a·Pᵀ·W⁻¹·P, where P holds its values between the landmarks and
the rows, and W those among the landmarks. With S = P·A⁻¹·Pᵀ and b = P·α, the log evidence then gains exactly
(bᵀ·(W/a + S)⁻¹·b − log det(I + a·W⁻¹·S)) / 2.
"""

import math
from functools import partial, reduce

import numpy as np

from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence, Posterior
from kernevo.kernels.products import Product
from kernevo.native.buffers import with_padding

_LANDMARKS = 32
_JITTER = 1e-3  # this share of W's diagonal is added to it, since landmarks may coincide
_LOG_WEIGHTS = (-3.0, -0.5, 2.0)  # the log weights that are tried, relative to the noise


def screened(evidence: Evidence[ColumnViews], terms: list[Product]) -> list[tuple[float, Product]]:
    """Each term's gain in log evidence at its best weight, and the term with that weight. The best come first."""
    log_weights = evidence.log_noise + np.array(_LOG_WEIGHTS)
    gains = sum(evidence.parallel_map(partial(_gains, terms=terms, log_weights=log_weights), evidence.posteriors))
    weighted = [
        (float(by_weight.max()), Product(math.exp(log_weights[by_weight.argmax()]), term.factors))
        for term, by_weight in zip(terms, np.asarray(gains), strict=True)
    ]
    return sorted(weighted, key=lambda pair: -pair[0])


def _gains(posterior: Posterior[ColumnViews], terms: list[Product], log_weights: np.ndarray) -> np.ndarray:
    """Each term's gain at each weight, in shape (n_terms, n_weights).

    The landmarks are the batch's first rows, which are in random order.
    """
    count = min(_LANDMARKS, len(posterior.batch))
    panels = np.array([_to_landmarks(term, posterior, count) for term in terms])
    across = _side_by_side(panels, count)
    among = across[:, :count].astype(float)
    correlations = (posterior.covariance.alpha @ across).astype(float)
    posterior.covariance.whiten(panels)
    whitened = _side_by_side(panels, count)
    information = (whitened.transpose(0, 2, 1) @ whitened).astype(float)
    among += _JITTER * (1 + np.trace(among, axis1=1, axis2=2) / count)[:, None, None] * np.eye(count)
    log_determinant = np.linalg.slogdet(among)[1]
    gains = []
    for log_weight in log_weights:
        weight = math.exp(log_weight)
        widened = among + weight * information
        explained = weight * (correlations @ np.linalg.solve(widened, correlations.transpose(0, 2, 1)))[:, 0, 0]
        cost = np.linalg.slogdet(widened)[1] - log_determinant
        gains.append((explained - cost) / 2)
    return np.nan_to_num(np.transpose(gains), nan=-np.inf)


def _to_landmarks(term: Product, posterior: Posterior[ColumnViews], count: int) -> np.ndarray:
    """The term's values between the batch's rows, with their padding, and the landmarks, as panels."""
    grams = []
    table = posterior.batch.rows
    for factor in map(table.factor, term.factors):
        coordinates = with_padding(factor.coordinates(table))
        grams.append(factor.panels(coordinates, coordinates[:, :count]))
    return reduce(np.multiply, grams)


def _side_by_side(panels: np.ndarray, count: int) -> np.ndarray:
    """The panels joined, in shape (n_terms, n_rows, count)."""
    n_terms, _, n_rows, _ = panels.shape
    return panels.transpose(0, 2, 1, 3).reshape(n_terms, n_rows, -1)[:, :, :count]
