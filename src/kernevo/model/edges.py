"""How a model goes on past the range of its training rows, where its kernels would fall back to the mean."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.features import Features


@dataclass(frozen=True, eq=False)
class Edges:
    """Clips some columns to their training range, and adds a straight line in the excess to the decision values.

    `places` are those columns of the encoded matrix. `ends`, of shape (2, n_places), has their least and greatest
    encoded values in training. `slopes`, of shape (2, n_places, n_outputs), has the slope past each end.
    """

    places: np.ndarray
    ends: np.ndarray
    slopes: np.ndarray

    def times(self, factor: float) -> "Edges":
        return replace(self, slopes=factor * self.slopes)

    def split(self, rows: Features) -> tuple[Features, np.ndarray | float]:
        """The rows clipped to the range, and what the excess adds to their decision values."""
        numbers = rows.matrix[:, self.places]
        within = np.minimum(np.maximum(numbers, self.ends[0]), self.ends[1])
        excess = numbers - within
        if not excess.any():
            return rows, 0.0
        matrix = rows.matrix.copy()
        matrix[:, self.places] = within
        return replace(rows, matrix=matrix), excess.clip(max=0) @ self.slopes[0] + excess.clip(min=0) @ self.slopes[1]
