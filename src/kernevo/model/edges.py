"""How a model goes on past the range of its training rows, where its kernels would fall back to the mean."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.features import Features


@dataclass(frozen=True, eq=False)
class Edges:
    """Some numbers are held to their range, and what lies beyond it moves the decision values along a straight line.

    Attributes
    ----------
    places : array of shape (n_numbers,)
        In the matrix of encoded rows.
    ends : array of shape (2, n_numbers)
        The least and the greatest in training, as they are encoded.
    slopes : array of shape (2, n_numbers, n_outputs)
        Past each of those ends.
    """

    places: np.ndarray
    ends: np.ndarray
    slopes: np.ndarray

    def times(self, factor: float) -> "Edges":
        return replace(self, slopes=factor * self.slopes)

    def split(self, rows: Features) -> tuple[Features, np.ndarray | float]:
        """The rows within the range, and what is added to their decision values."""
        numbers = rows.matrix[:, self.places]
        within = np.minimum(np.maximum(numbers, self.ends[0]), self.ends[1])
        excess = numbers - within
        if not excess.any():
            return rows, 0.0
        matrix = rows.matrix.copy()
        matrix[:, self.places] = within
        return replace(rows, matrix=matrix), excess.clip(max=0) @ self.slopes[0] + excess.clip(min=0) @ self.slopes[1]
