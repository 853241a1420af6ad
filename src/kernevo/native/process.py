"""A Gaussian process on a few hundred rows, in float32: the Python face of `grams.py` and `cholesky.py`.

Symmetric matrices are triangles, as in `tiles.py`. NumPy's elementwise arithmetic works on them as it does on squares.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernevo.native import cholesky, grams
from kernevo.native.buffers import address, borrowed, padded, unfilled, with_padding
from kernevo.native.lanes import FLOAT_BYTES, WIDTH
from kernevo.native.tiles import DOT, TILE

_NOTHING = np.empty(0, np.float32)
_NO_GRADIENT = np.empty(0)


class Triangles(NamedTuple):
    """The triangles of a kernel's `values` and `slopes`, with the padded `coordinates` that they were made from."""

    coordinates: np.ndarray
    values: np.ndarray
    slopes: np.ndarray


def gram_among(kind: int, profile: int, coordinates: np.ndarray, weights: np.ndarray | None = None) -> Triangles:
    """Of coordinates of shape (n_coordinates, n_rows). Only a count of mismatches has `weights`."""
    coordinates = with_padding(coordinates)
    size = coordinates.shape[1]
    values = unfilled(_triangle_cells(size))
    slopes = values if profile == grams.EXPONENTIAL else unfilled(len(values))
    grams.fill_gram(kind, profile, coordinates, size, coordinates, _weights(weights, coordinates), values, slopes, True)
    return Triangles(coordinates, values, slopes)


def gram_panels(
    kind: int, profile: int, left: np.ndarray, right: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The values between two sets of coordinates, of shape (n_panels, n_left, WIDTH). Both sides are padded."""
    height = -(-left.shape[1] // TILE) * TILE
    left = with_padding(left)
    right = with_padding(right)
    values = unfilled(height * right.shape[1])
    grams.fill_gram(kind, profile, left, height, right, _weights(weights, left), values, values, False)
    return values.reshape(-1, height, WIDTH)


def derivatives(
    kind: int, coordinates: np.ndarray, slopes: np.ndarray, alpha: np.ndarray, by_gram: np.ndarray = _NOTHING
) -> tuple[np.ndarray, np.ndarray]:
    """With Dₖ = slopes ∘ δₖ for each coordinate k: ⟨by_gram, Dₖ⟩, unless that is not given; and Dₖᵀ·alpha.

    The coordinates, `alpha` and the second result are padded.
    """
    gradient = np.zeros(len(coordinates)) if by_gram.size else _NO_GRADIENT
    products = np.empty_like(coordinates)
    grams.differentiate(kind, coordinates, slopes, alpha, by_gram, unfilled(alpha.size * WIDTH), products, gradient)
    return gradient, products


def whole_derivative(slopes: np.ndarray, alpha: np.ndarray, by_gram: np.ndarray) -> tuple[float, np.ndarray]:
    """⟨by_gram, slopes⟩ and slopes·alpha, for a number by which the derivative is the triangle `slopes` itself."""
    (gradient,), (change,) = derivatives(DOT, np.ones((1, alpha.size), np.float32), slopes, alpha, by_gram)
    return float(gradient), change


def triangle_of(square: np.ndarray) -> np.ndarray:
    size = padded(len(square))
    filled = np.zeros((size, size), np.float32)
    filled[: len(square), : len(square)] = square
    return np.concatenate([filled[: first + WIDTH, first : first + WIDTH] for first in range(0, size, WIDTH)]).ravel()


def diagonal_of(triangle: np.ndarray, n_rows: int) -> np.ndarray:
    return np.asarray(triangle[_diagonal_places(n_rows)])


def scale_diagonal(triangle: np.ndarray, n_rows: int, factor: float) -> None:
    triangle[_diagonal_places(n_rows)] *= factor


class Covariance:
    """A = constant + Σ weight·term + diag(noise), factorised. A share `nugget` of the diagonal adds to the noise.

    Attributes
    ----------
    is_definite : bool
        If it is not, nothing else can be asked of it.
    alpha : array of shape (n_outputs, padded(n_rows))
        A⁻¹ times each row of `targets`.
    """

    def __init__(
        self,
        terms: Sequence[tuple[float, np.ndarray]],
        noise: np.ndarray,
        targets: np.ndarray,
        constant: float = 0.0,
        nugget: float = 0.0,
    ) -> None:
        self._n_rows = len(noise)
        self.alpha = with_padding(targets)
        self._scales = np.empty(padded(len(noise)), np.float32)
        self._factor = unfilled(_triangle_cells(len(self._scales)))
        self._inverse_diagonal: np.ndarray | None = None
        addresses = np.array([address(term) for _, term in terms], np.int64)
        weights = np.array([weight for weight, _ in terms], float)
        noise = np.array(noise, float)
        self.is_definite: bool = cholesky.factorise(
            addresses, weights, float(constant), float(nugget), noise, self._factor, self._scales, self.alpha
        )

    @property
    def log_determinant(self) -> float:
        return -2 * float(np.log(self._scales[: self._n_rows]).sum(dtype=float))

    @property
    def inverse_diagonal(self) -> np.ndarray:
        """It caches by hand: before Python 3.12, `cached_property` would make all threads wait for one lock."""
        return self._invert(_NOTHING) if self._inverse_diagonal is None else self._inverse_diagonal

    def by_gram(self) -> np.ndarray:
        """The triangle of ααᵀ − A⁻¹, averaged over the outputs: twice the gradient of the log evidence by A."""
        size = len(self._scales)
        result = unfilled(len(self._factor))
        mean = self.alpha / np.float32(len(self.alpha))
        grams.fill_gram(DOT, grams.IDENTITY, mean, size, self.alpha, _weights(None, mean), result, result, True)
        self._invert(result)
        return result

    def whiten(self, panels: np.ndarray) -> None:
        """Overwrites float32 panels B, of shape (..., padded(n_rows), WIDTH), with U⁻ᵀ·B, where A = UᵀU."""
        count = panels.size // (len(self._scales) * WIDTH)
        cholesky.invert(self._factor, self._scales, address(panels), count, _NOTHING, _NOTHING)

    def information(self, vectors: np.ndarray) -> np.ndarray:
        """V·A⁻¹·Vᵀ in float64, for padded rows V."""
        size = len(self._scales)
        panels = with_padding(vectors.T).reshape(size, -1, WIDTH).transpose(1, 0, 2).copy()
        self.whiten(panels)
        whitened = panels.transpose(1, 0, 2).reshape(size, -1)[:, : len(vectors)].astype(float)
        return np.asarray(whitened.T @ whitened)

    def inverse_factor(self) -> np.ndarray:
        """U⁻ᵀ, which is lower triangular, as a square."""
        size = len(self._scales)
        panels = np.zeros((size // WIDTH, size, WIDTH), np.float32)
        cholesky.invert(self._factor, self._scales, address(panels), len(panels), np.empty_like(self._scales), _NOTHING)
        return panels.transpose(1, 0, 2).reshape(size, size)[: self._n_rows, : self._n_rows]

    def _invert(self, result: np.ndarray) -> np.ndarray:
        size = len(self._scales)
        diagonal = np.empty(size, np.float32)
        with borrowed(FLOAT_BYTES * size * size) as panels:
            cholesky.invert(self._factor, self._scales, address(panels), size // WIDTH, diagonal, result)
        self._inverse_diagonal = diagonal[: self._n_rows]
        return self._inverse_diagonal


def compile_process() -> None:
    """Loads or compiles all the loops."""
    if grams.differentiate.signatures and cholesky.invert.signatures:
        return
    gram = gram_among(DOT, grams.IDENTITY, np.eye(2))
    covariance = Covariance([(1.0, gram.values)], np.ones(2), np.ones((1, 2)))
    derivatives(DOT, gram.coordinates, gram.slopes, covariance.alpha[0], covariance.by_gram())


def _triangle_cells(size: int) -> int:
    return size * (size + WIDTH) // 2


@lru_cache(maxsize=64)
def _diagonal_places(n_rows: int) -> np.ndarray:
    rows = np.arange(n_rows)
    lanes = rows % WIDTH
    columns = rows - lanes
    return np.asarray(columns * (columns + WIDTH) // 2 + rows * WIDTH + lanes)


def _weights(weights: np.ndarray | None, coordinates: np.ndarray) -> np.ndarray:
    return np.ones(len(coordinates), np.float32) if weights is None else weights.astype(np.float32)
