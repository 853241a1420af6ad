"""The scales on which a numeric target may be learned."""

from enum import StrEnum
from typing import TypeVar

import numpy as np

Numbers = TypeVar("Numbers", float, np.ndarray)

_LEAST_POSITIVE = np.finfo(float).tiny
_LOG_OF_ZERO = -1000.0  # a finite number whose exponential is exactly 0


class Transform(StrEnum):
    """A rising, concave function of the target."""

    LOG = "log"
    SQRT = "sqrt"

    def takes(self, y: np.ndarray) -> np.ndarray:
        return y > 0 if self is Transform.LOG else y >= 0

    def forward(self, y: np.ndarray, largest: float) -> np.ndarray:
        """Transforms targets. Above `largest` the curve goes on along its tangent. A value below 0 counts as 0."""
        within = np.clip(y, _LEAST_POSITIVE, largest)
        curve = np.where(y > 0, np.log(within), _LOG_OF_ZERO) if self is Transform.LOG else np.sqrt(within)
        return curve + np.maximum(y - largest, 0) / self.inverse_slope(largest)

    def inverse(self, z: np.ndarray, largest: float) -> np.ndarray:
        """Undoes `forward`. The straight part above `largest` keeps one odd row's prediction from exploding."""
        top = self.top(largest)
        within = np.minimum(z, top)
        curve = np.exp(within) if self is Transform.LOG else np.square(np.maximum(within, 0))
        return curve + np.maximum(z - top, 0) * self.inverse_slope(largest)

    def top(self, largest: float) -> float:
        """The transform of the largest target."""
        return float(np.log(largest) if self is Transform.LOG else np.sqrt(largest))

    def inverse_slope(self, y: Numbers) -> Numbers:
        """dy/dz at a target."""
        return y if self is Transform.LOG else 2 * y**0.5
