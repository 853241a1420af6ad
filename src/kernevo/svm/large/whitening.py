"""The Nyström approximation K ≈ P·Pᵀ, in which P is the rows' block with some centres, whitened."""

import numpy as np
from scipy.linalg import blas, lapack

_LEAST_JITTER = 2e-5  # of the mean diagonal, which covers the rounding of float32
_JITTER_GROWTH = 10
_MOST_TRIES = 16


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


def whitened(block: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """block·L⁻ᵀ, from the `inverse_factor` of the Gram matrix of the block's columns. The block may be overwritten."""
    if block.flags.f_contiguous:
        return np.asarray(blas.strmm(1.0, inverse, block, side=1, lower=True, trans_a=True, overwrite_b=True))
    return np.asarray(blas.strmm(1.0, inverse, block.T, lower=True, overwrite_b=True).T)
