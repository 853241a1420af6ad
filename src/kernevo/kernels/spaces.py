"""The spaces in which kernels compare rows, and the fitted maps into them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kernevo.errors import InputError

#: A float64 array or a SciPy CSR matrix. SciPy is imported only where a matrix is sparse.
Rows: TypeAlias = Any

#: Turns what a user passes into rows of numbers.
Reader: TypeAlias = Callable[[Any], Rows]

Unit: TypeAlias = Literal["euclidean", "manhattan", "column"]

VIEWS = ("standard", "rank", "plain")
METRICS = ("weights", "linear")


def is_sparse(rows: Rows) -> bool:
    return hasattr(rows, "tocsr")


class Space(NamedTuple):
    """A view of the columns and a learned metric. With neither, the rows as given.

    `unit` is what fitting scales to 1: the mean squared distance, the mean L1 distance, or the typical column weight.
    `fit` is empty in a recipe; in a fitted kernel it tells that fit from others.
    """

    view: str | None = None
    metric: str | None = None
    unit: Unit = "euclidean"
    fit: str = ""

    @property
    def is_given(self) -> bool:
        return self.view is None and self.metric is None

    def __str__(self) -> str:
        name = "" if self.is_given else f"{self.view}/{self.metric}/{self.unit}"
        return f"{name}#{self.fit}" if self.fit else name


GIVEN = Space()


@dataclass(frozen=True, eq=False)
class Embedding:
    """rows ↦ (bend(rows) − centre) · projection, where `bend` is piecewise linear in each of the `bent` columns.

    A one-dimensional projection scales each column. Sparse rows are only scaled.
    """

    centre: np.ndarray
    projection: np.ndarray
    bent: np.ndarray
    knots: np.ndarray
    heights: np.ndarray

    def __call__(self, rows: Rows) -> Rows:
        if rows.shape[1] != len(self.centre):
            raise InputError(f"The kernel was fitted on {len(self.centre)} columns, and is given {rows.shape[1]}.")
        if is_sparse(rows):
            if self.projection.ndim == 1 and not self.bent.size and not self.centre.any():
                scaled = rows.tocsr(copy=True)
                scaled.data *= self.projection[scaled.indices]
                return scaled
            rows = rows.toarray()
        viewed = np.array(rows, dtype=float)
        for column, knots, heights in zip(self.bent, self.knots, self.heights, strict=True):
            viewed[:, column] = np.interp(viewed[:, column], knots, heights)
        viewed -= self.centre
        return viewed * self.projection if self.projection.ndim == 1 else viewed @ self.projection
