"""Embeds many inputs in one pass. For a single row, a pass for each input would be mostly NumPy's overhead."""

from collections.abc import Iterable, Mapping

import numpy as np

from kernevo.data.features import Features, Rows, Selection, is_sparse
from kernevo.kernels import Input, Map
from kernevo.kernels.inputs import FromMatrix
from kernevo.kernels.views import KNOTS, ColumnMap


class JointInputs:
    """Embeds side by side, at their `places`, the inputs that map each column by itself. The rest go one by one."""

    def __init__(self, like: Features, spaces: Iterable[Input], maps: Mapping[Input, Map]) -> None:
        self._maps = maps
        self._apart = {}
        self.places: dict[Input, slice] = {}
        selections, own_maps = [], []
        self.width = 0
        for space in spaces:
            selector = space.selector(like)
            own = maps[space] if space.map_type else None
            if not isinstance(selector, FromMatrix) or is_sparse(like.matrix) or not _is_by_column(own):
                self._apart[space] = selector
                continue
            selection = selector.selection or Selection(
                np.arange(like.width), np.zeros(like.width), np.ones(like.width)
            )
            count = len(selection.places)
            if not count:
                self._apart[space] = selector
                continue
            selections.append(selection)
            own_maps.append(own if isinstance(own, ColumnMap) else ColumnMap(np.zeros(count), np.ones(count)))
            self.places[space] = slice(self.width, self.width + count)
            self.width += count
        self._joint = _joined(selections, own_maps) if selections else None

    def __call__(self, features: Features) -> tuple[np.ndarray, dict[Input, Rows]]:
        """The joint coordinates, and those of every input."""
        joint = np.empty((len(features), 0))
        if self._joint:
            selection, column_map = self._joint
            joint = column_map(selection(features.matrix))
        embedded: dict[Input, Rows] = {space: joint[:, places] for space, places in self.places.items()}
        for space, select in self._apart.items():
            rows = select(features)
            embedded[space] = self._maps[space](rows) if space.map_type else rows
        return joint, embedded


def _is_by_column(own: Map | None) -> bool:
    if type(own) is not ColumnMap:
        return own is None
    return own.projection.ndim == 1 and own.knots.shape[1] == KNOTS and not own.fills_gaps and not own.fill.size


def _joined(selections: list[Selection], maps: list[ColumnMap]) -> tuple[Selection, ColumnMap]:
    firsts = np.cumsum([0, *(len(each.centre) for each in maps[:-1])])
    selection = Selection(
        np.concatenate([each.places for each in selections]),
        np.concatenate([each.centre for each in selections]),
        np.concatenate([each.scale for each in selections]),
    )
    return selection, ColumnMap(
        centre=np.concatenate([each.centre for each in maps]),
        projection=np.concatenate([each.projection for each in maps]),
        warped=np.concatenate([first + each.warped for first, each in zip(firsts, maps, strict=True)]),
        knots=np.concatenate([each.knots for each in maps]),
        heights=np.concatenate([each.heights for each in maps]),
    )
