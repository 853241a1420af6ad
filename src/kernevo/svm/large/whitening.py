"""The Nyström approximation K ≈ P·Pᵀ, in which P is the rows' block with some centres, whitened."""

import numpy as np
from scipy.linalg import lapack

from kernevo.native.process import Covariance, triangle_of

_LEAST_JITTER = 2e-5  # of the mean diagonal, which covers the rounding of float32
_JITTER_GROWTH = 10
_MOST_TRIES = 16
_STRIPS = 8
_NARROWEST_STRIP = 96


class NotFiniteError(Exception):
    """The kernel's values overflow, or are not numbers."""


def cholesky(matrix: np.ndarray, least_jitter: float = _LEAST_JITTER) -> np.ndarray:
    """The lower factor of the matrix, with its diagonal raised by about as little as it takes to have one."""
    if not np.isfinite(matrix).all():
        raise NotFiniteError
    (factorise,) = lapack.get_lapack_funcs(("potrf",), (matrix,))
    jitter = least_jitter * (float(np.abs(matrix.diagonal()).mean()) or 1.0)
    for _ in range(_MOST_TRIES):
        raised = matrix.copy()
        raised[np.diag_indices_from(raised)] += jitter
        factor, has_failed = factorise(raised.T, lower=True, overwrite_a=True)
        if not has_failed:
            return np.asarray(factor)
        jitter *= _JITTER_GROWTH
    raise NotFiniteError


def inverse_factor(factor: np.ndarray) -> np.ndarray:
    """L⁻¹ in float32. A product with it is several times as fast as a solve with L."""
    inverse, _ = lapack.strtri(factor, lower=True)
    return np.asarray(inverse)


def inverse_factor_of_small(matrix: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The `inverse_factor` of a float32 matrix plus diag(noise), with jitter as in `cholesky`. It releases the GIL."""
    terms = [(1.0, triangle_of(matrix))]
    jitter = _LEAST_JITTER * (float(np.abs(matrix.diagonal() + noise).mean()) or 1.0)
    for _ in range(_MOST_TRIES):
        covariance = Covariance(terms, noise + jitter, targets=np.empty((0, len(noise))))
        if covariance.is_definite:
            return covariance.inverse_factor()
        jitter *= _JITTER_GROWTH
    raise NotFiniteError


def whitened(block: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """block·L⁻ᵀ, from the `inverse_factor` of the Gram matrix of the block's columns.

    It goes in strips, which leave out most of the factor's zeros. SciPy's triangular product would hold the GIL.
    """
    white = np.empty(block.shape, np.float32)
    width = max(_NARROWEST_STRIP, len(inverse) // _STRIPS)
    for start in range(0, len(inverse), width):
        end = start + width
        np.matmul(block[:, :end], inverse[start:end, :end].T, out=white[:, start:end])
    return white
