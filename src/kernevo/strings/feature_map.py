"""From cells to rows of features.

A feature has the same id in every table, so no vocabulary is needed: the rows are sparse, and as wide as ids can be.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from cachetools import LRUCache

from kernevo.data.features import Rows, StringKind
from kernevo.runtime.forks import fork_safe_lock

WIDTH = 2**62

_REMEMBERED_BYTES = 256 * 2**20
_BYTES_AN_ITEM = 500  # beside its arrays
_BATCH_CELLS = 1024


class CellFeatures(NamedTuple):
    """One cell's features: their distinct ids, and a value for each."""

    ids: np.ndarray
    values: np.ndarray


#: A cell that is missing, or has no feature, is like other such cells and like no other.
NOTHING = CellFeatures(np.array([WIDTH - 1]), np.ones(1))

_remembered: "LRUCache[tuple[FeatureMap, str], CellFeatures]" = LRUCache(
    _REMEMBERED_BYTES, lambda found: found.ids.nbytes + found.values.nbytes + _BYTES_AN_ITEM
)
_lock = fork_safe_lock()


@dataclass(frozen=True)
class FeatureMap:
    """One way to describe the cells of one kind of column. It learns nothing.

    Attributes
    ----------
    name : str
        As model files have it.
    kind : {"text", "smiles", "sequence"}
    is_slow : bool
        Whether its latest results are worth remembering: each step of a fit asks for them again.
    is_dense : bool
        Whether every cell has the same few features.
    """

    name: ClassVar[str]
    kind: ClassVar[StringKind]
    is_slow: ClassVar[bool] = False
    is_dense: ClassVar[bool] = False

    @property
    def key(self) -> str:
        """Its name and its settings."""
        return " ".join([self.name, *(str(int(value)) for value in vars(self).values())])

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        """The features of each cell."""
        raise NotImplementedError

    def readable(self, cells: Sequence[str]) -> list[list[str]]:
        """Each cell's features as a person would write them, each as often as it occurs."""
        raise NotImplementedError

    def __call__(self, cells: Sequence[str]) -> Rows:
        from scipy import sparse

        found = [each if each.ids.size else NOTHING for each in self.found_in(cells)]
        starts = np.cumsum([0, *(len(each.ids) for each in found)])
        ids = np.concatenate([np.empty(0, np.int64), *(each.ids for each in found)])
        values = np.concatenate([np.empty(0), *(each.values for each in found)])
        return sparse.csr_array((values, ids, starts), shape=(len(found), WIDTH))

    def found_in(self, cells: Sequence[str]) -> list[CellFeatures]:
        """As `find`, with no cell worked out twice."""
        with _lock:
            known = {cell: _remembered.get((self, cell)) for cell in cells}
        found = {cell: each for cell, each in known.items() if each is not None}
        new = [cell for cell in known if cell not in found]
        for start in range(0, len(new), _BATCH_CELLS):
            batch = new[start : start + _BATCH_CELLS]
            found.update(zip(batch, self.find(batch), strict=True))
            if self.is_slow:
                with _lock:
                    _remembered.update(((self, cell), found[cell]) for cell in batch)
        return [found[cell] for cell in cells]


def unit_counts(ids: np.ndarray, counts: np.ndarray) -> CellFeatures:
    """1 + log(count) for each feature, so that a repeat adds less than the first; scaled to length 1."""
    values = 1 + np.log(counts)
    return CellFeatures(ids.astype(np.int64), values / np.sqrt(values @ values) if len(values) else values)
