"""A factor with no number to tune, such as a step or a walk. NumPy makes its Gram matrix, which children inherit."""

from typing import NamedTuple, Protocol

import numpy as np

from kernevo.data.series import SeriesRows
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.series_atoms import Fixed, Kinds, Same
from kernevo.native import process
from kernevo.native.buffers import padded
from kernevo.native.lanes import WIDTH

_NO_NUMBERS = np.empty(0)


class _Rows(Protocol):
    """What is needed here of `ColumnViews`."""

    @property
    def clocks(self) -> dict[str, np.ndarray]: ...

    @property
    def series(self) -> SeriesRows | None: ...


class FixedFactor(NamedTuple):
    """A factor with the methods of a `CompiledFactor`.

    Times are measured from the `origin`, so that float32 can hold them.
    """

    kernel: Fixed
    origin: float

    @property
    def numbers(self) -> np.ndarray:
        return _NO_NUMBERS

    @property
    def key(self) -> Fixed:
        return self.kernel

    @property
    def is_trend(self) -> bool:
        return False

    def at(self, numbers: np.ndarray) -> "FixedFactor":
        return self

    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        return _NO_NUMBERS, np.empty((0, 0))

    def coordinates(self, rows: _Rows) -> np.ndarray:
        """The rows as the factor compares them, in shape (1, n_rows)."""
        if isinstance(self.kernel, Same):
            assert rows.series is not None
            return rows.series.codes[None].astype(float)
        times = rows.clocks[self.kernel.columns[0]][None]
        space = self.kernel.space
        return space.of(times) if isinstance(space, Kinds) else times - self.origin

    def between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        (rows, of_rows), (others, of_others) = (np.unique(each[0], return_inverse=True) for each in (left, right))
        embedded = [{self.kernel.space: each.astype(float)[:, None]} for each in (rows, others)]
        gram = embedded_gram(self.kernel.expression, embedded[0], embedded[1], len(rows), len(others), np.float32)
        return gram[of_rows][:, of_others]

    def panels(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The factor's values between two sets of its coordinates, as `process.gram_panels` lays them out."""
        values = np.zeros((padded(left.shape[1]), padded(right.shape[1])), np.float32)
        values[: left.shape[1], : right.shape[1]] = self.between(left, right)
        return values.reshape(len(values), -1, WIDTH).transpose(1, 0, 2).copy()

    def gram(self, rows: _Rows) -> process.Triangles:
        """The Gram matrix among the rows. A series' own terms are multiplied by the square of its amplitude."""
        coordinates = self.coordinates(rows)
        gram = self.between(coordinates, coordinates)
        if isinstance(self.kernel, Same) and rows.series:
            gram *= np.square(rows.series.amplitudes).astype(np.float32)
        values = process.triangle_of(gram)
        return process.Triangles(coordinates, values, values)

    def derivatives(
        self, rows: object, gram: process.Triangles, others: np.ndarray | None, alpha: np.ndarray, by_gram: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return _NO_NUMBERS, np.empty((0, len(alpha)), np.float32)
