"""The rows that a law is fitted to, and how its errors on them are measured.

They are measured after asinh(· / softness) of both sides (Carroll and Ruppert, 1984). A small softness makes them
relative, and a large one absolute. They follow Student's t, so that a few wrong rows do not bend the law.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernevo.search.deriving.monomials import Quantities

_DEGREES_OF_FREEDOM = 6.0
_LEAST_CHARGE = 5.5  # on few rows, the best of so many expressions gains more by chance than the BIC expects
_LEAST_NOISE = 1e-9
_SOFTNESSES = np.array([0.1, 1, 30])  # times the median size of the targets. A fourth is below all of them
#: A number that gains less than this share of the error is not worth stating, however many rows show the gain.
_NEGLIGIBLE_GAIN = 0.015


@dataclass(frozen=True, eq=False)
class Observations:
    """The quantities, with their rows' targets in the user's units and weights of mean 1."""

    quantities: Quantities
    y: np.ndarray
    weight: np.ndarray

    @cached_property
    def softnesses(self) -> np.ndarray:
        sizes = np.abs(self.y[self.y != 0])
        return np.r_[sizes.min() / 10, _SOFTNESSES * np.median(sizes)]

    @cached_property
    def charge(self) -> float:
        """The log likelihood that a free number or a leaf costs.

        It is twice the BIC's charge, since both were chosen.
        """
        return max(_LEAST_CHARGE, math.log(len(self.y)), _NEGLIGIBLE_GAIN * len(self.y))

    def misfit(self, residuals: np.ndarray, variance: float, softness: float) -> float:
        """The negative log likelihood of the targets, but for a constant."""
        tails = (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(np.square(residuals) / (_DEGREES_OF_FREEDOM * variance))
        misfit = float(self.weight @ (tails + np.log(np.hypot(self.y, softness)) + math.log(variance) / 2))
        return misfit if math.isfinite(misfit) else math.inf


def residuals_of(y: np.ndarray, predictions: np.ndarray, softness: float) -> np.ndarray:
    return np.asarray(np.arcsinh(y / softness) - np.arcsinh(predictions / softness))


def robust_weights(residuals: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's weight under Student's t, and the square of that distribution's scale, by a few steps of EM."""
    squares = np.square(residuals)
    variance = max(math.pi / 2 * float(np.abs(residuals) @ weight / len(weight)) ** 2, _LEAST_NOISE**2)
    for _ in range(3):
        weights = weight * (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + squares / variance)
        variance = max(float(weights @ squares / weights.sum()), _LEAST_NOISE**2)
    return weights, variance
