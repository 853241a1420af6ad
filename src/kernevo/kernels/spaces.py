"""The spaces in which kernels compare rows, and the fitted maps into them."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kernevo.errors import InputError
from kernevo.features import Features, Rows, is_sparse
from kernevo.strings.feature_map import FeatureMap
from kernevo.strings.vocabulary import Vocabulary

#: Turns what a user passes into features.
Reader: TypeAlias = Callable[[Any], Features]

Unit: TypeAlias = Literal["euclidean", "manhattan", "column"]

VIEWS = ("standard", "rank", "plain", "frequency")
METRICS = ("weights", "warps", "linear")


_ROWS_TO_CALL_NUMBA = 1200  # if it is loaded


class Space(NamedTuple):
    """Some columns, a view of them and a learned metric. With none of those, the rows as given.

    `unit` is what fitting scales to 1: the mean squared distance, the mean L1 distance, or the typical column weight.
    `fit` is empty in a recipe; in a fitted kernel it tells that fit from others.
    `columns` are sorted names, and none means all. `in_own_units` undoes a model's scaling of them.
    `scales` follow the columns, and multiply them last of all. With `as_codes` each column is one number, which stands
    for its level. With a `feature_map`, the one column holds strings, and the rows are their features.
    """

    view: str | None = None
    metric: str | None = None
    unit: Unit = "euclidean"
    fit: str = ""
    columns: tuple[str, ...] = ()
    in_own_units: bool = False
    scales: tuple[float, ...] = ()
    as_codes: bool = False
    feature_map: FeatureMap | None = None

    @property
    def is_learned(self) -> bool:
        """Whether it needs an `Embedding`."""
        return self.view is not None or self.metric is not None

    @property
    def needs_blocks(self) -> bool:
        """Whether it must know which of the user's columns each number came from."""
        return bool(self.columns) or self.in_own_units or self.as_codes

    @property
    def has_feature_ids(self) -> bool:
        """Whether its rows are sparse, with a column for every id that a string's feature may have."""
        return self.feature_map is not None and not self.feature_map.is_dense

    def check(self, features: Features) -> None:
        """Refuses a column that these rows lack, or that is of another kind."""
        if self.feature_map:
            features.blocks.of_strings(self.columns[0], self.feature_map.kind)
        else:
            features.selection(self.columns, self.in_own_units)

    def select(self, features: Features) -> Rows:
        """The numbers of its columns, before any view or metric."""
        if self.feature_map:
            return self.feature_map(features.cells(self.columns[0], self.feature_map.kind))
        if self.as_codes:
            return features.coded(self.columns)
        return features.select(self.columns, self.in_own_units)

    def __str__(self) -> str:
        name = f"{self.view}/{self.metric}/{self.unit}" if self.is_learned else ""
        if self.columns:
            name += json.dumps(self.columns)
        if self.scales:
            name += json.dumps(self.scales)
        if self.in_own_units:
            name += "@own"
        if self.as_codes:
            name += "@codes"
        if self.feature_map:
            name += f"@{self.feature_map.key}"
        if self.fit:
            name += f"#{self.fit}"
        return name


GIVEN = Space()


@dataclass(frozen=True, eq=False)
class Embedding:
    """rows ↦ (warp(rows) − centre) · projection, where `warp` is piecewise linear in each of the `warped` columns.

    `knots` and `heights` have shape (n_warped, n_knots). A one-dimensional projection scales each column. Sparse rows
    are only scaled. If it `fills_gaps`, a NaN lands on the centre.
    """

    centre: np.ndarray
    projection: np.ndarray
    warped: np.ndarray
    knots: np.ndarray
    heights: np.ndarray
    fills_gaps: bool = False

    def __call__(self, rows: Rows) -> Rows:
        if rows.shape[1] != len(self.centre):
            raise InputError(f"The kernel was fitted on {len(self.centre)} columns, and is given {rows.shape[1]}.")
        if is_sparse(rows):
            if self.projection.ndim == 1 and not self.warped.size and not self.centre.any():
                scaled = rows.tocsr(copy=True)
                scaled.data *= self.projection[scaled.indices]
                return scaled
            rows = rows.toarray()
        viewed = np.array(rows, dtype=float, order="C")
        self._warp(viewed)
        viewed -= self.centre
        if self.fills_gaps:
            viewed[np.isnan(viewed)] = 0
        if self.projection.ndim == 1:
            return np.multiply(viewed, self.projection, out=viewed)
        return viewed @ self.projection

    def _warp(self, rows: np.ndarray) -> None:
        interpolated: Callable[..., np.ndarray] = np.interp
        if len(rows) >= _ROWS_TO_CALL_NUMBA and self.warped.size and "numba" in sys.modules:
            from kernevo.kernels.interpolation import interpolated
        for column, knots, heights in zip(self.warped, self.knots, self.heights, strict=True):
            rows[:, column] = interpolated(rows[:, column], knots, heights)


#: What a learned space needs.
Learned: TypeAlias = Embedding | Vocabulary


def embed(features: Features, spaces: Iterable[Space], embeddings: Mapping[Space, Learned]) -> dict[Space, Rows]:
    """The rows in each of the spaces."""
    embedded = {}
    for space in spaces:
        rows = space.select(features)
        embedded[space] = embeddings[space](rows) if space.is_learned else rows
    return embedded
