"""From cells to rows of features.

A feature has the same id in every table, so no vocabulary is needed: the rows are sparse, and as wide as ids can be.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from cachetools import LRUCache

from kernevo.data.features import Rows, SparseRows, StringKind
from kernevo.runtime.forks import fork_safe_lock

WIDTH = 2**62

_REMEMBERED_BYTES = 256 * 2**20
_BYTES_AN_ITEM = 500  # beside its arrays
_BATCH_CELLS = 1024


class CellFeatures(NamedTuple):
    """One cell's features: their distinct ids, and a value for each. A missing cell has none."""

    ids: np.ndarray
    values: np.ndarray


NO_FEATURES = CellFeatures(np.empty(0, np.int64), np.empty(0))
#: A cell with no features gets this one, which makes it similar to other such cells and to no others.
_BLANK = CellFeatures(np.array([WIDTH - 1]), np.ones(1))

#: The latest results of the slow maps, which each step of a fit asks for again.
RECENT: "LRUCache[tuple[FeatureMap, str], CellFeatures]" = LRUCache(
    _REMEMBERED_BYTES, lambda found: found.ids.nbytes + found.values.nbytes + _BYTES_AN_ITEM
)
_lock = fork_safe_lock()


class DescribedCell(str):
    """A cell that carries some of its features, by the `key` of their map."""

    features: Mapping[str, CellFeatures]

    @classmethod
    def of(cls, text: str, features: Mapping[str, CellFeatures]) -> Self:
        cell = cls(text)
        cell.features = features
        return cell

    def carried(self, key: str) -> CellFeatures | None:
        return self.features.get(key)


class KeptCell(DescribedCell):
    """What a model keeps of a support vector's cell: its features, and a number in place of its text."""

    @classmethod
    def numbered(cls, number: int, features: Mapping[str, CellFeatures]) -> Self:
        return cls.of(f"\0{number}", features)

    def carried(self, key: str) -> CellFeatures:
        return self.features[key]  # without the text, no other features can be worked out


@dataclass(frozen=True)
class FeatureMap:
    """One way to describe the cells of one kind of column. It learns nothing.

    Attributes
    ----------
    name : str
        As model files have it.
    kind : {"text", "smiles", "sequence"}
    cache : LRUCache or None
        Where its latest results are remembered, if it is slow.
    is_dense : bool
        Whether its rows are a dense matrix.
    """

    name: ClassVar[str]
    kind: ClassVar[StringKind]
    cache: ClassVar["LRUCache[tuple[FeatureMap, str], CellFeatures] | None"] = None
    is_dense: ClassVar[bool] = False

    @property
    def key(self) -> str:
        """A string of the map's name and settings."""
        return " ".join([self.name, *(str(int(value)) for value in vars(self).values())])

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        """The features of each cell."""
        raise NotImplementedError

    def readable(self, cells: Sequence[str]) -> list[list[str]]:
        """Each cell's features as a person would write them, each as often as it occurs."""
        raise NotImplementedError

    def __call__(self, cells: Sequence[str]) -> Rows:
        from scipy import sparse

        ids, values, starts = joined([each if each.ids.size else _BLANK for each in self.found_in(cells)])
        return self._weighted(sparse.csr_array((values, ids, starts), shape=(len(cells), WIDTH)))

    def _weighted(self, rows: SparseRows) -> SparseRows:
        """Turns rows of raw values into the rows that kernels compare, perhaps in place."""
        return rows

    def found_in(self, cells: Sequence[str]) -> list[CellFeatures]:
        """The features of each cell, as from `find`, but reusing those that are carried, cached or repeated."""
        key = self.key
        found: dict[str, CellFeatures] = {
            cell: each for cell in cells if isinstance(cell, DescribedCell) and (each := cell.carried(key))
        }
        new = [cell for cell in dict.fromkeys(cells) if cell not in found]
        if self.cache is not None:
            with _lock:
                found |= {cell: each for cell in new if (each := self.cache.get((self, cell)))}
            new = [cell for cell in new if cell not in found]
        for start in range(0, len(new), _BATCH_CELLS):
            batch = new[start : start + _BATCH_CELLS]
            found.update(zip(batch, self.find(batch), strict=True))
            if self.cache is not None:
                with _lock:
                    self.cache.update(((self, cell), found[cell]) for cell in batch)
        return [found[cell] for cell in cells]


@dataclass(frozen=True)
class Counts(FeatureMap):
    """A map that counts features. A row holds 1 + log(count), which damps repeats, and is scaled to length 1."""

    def _weighted(self, rows: SparseRows) -> SparseRows:
        np.log(rows.data, out=rows.data)
        rows.data += 1
        return scale_to_unit_length(rows)


def joined(found: Sequence[CellFeatures]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Joins the cells' features as the three arrays of a CSR matrix: ids, values and row starts."""
    ids = np.concatenate([NO_FEATURES.ids, *(each.ids for each in found)])
    values = np.concatenate([NO_FEATURES.values, *(each.values for each in found)])
    return ids, values, np.cumsum([0, *(len(each.ids) for each in found)])


def squared_norms(rows: SparseRows) -> np.ndarray:
    """Each row's ‖x‖². No row may be empty."""
    return np.asarray(np.add.reduceat(np.square(rows.data), rows.indptr[:-1])) if rows.nnz else np.zeros(0)


def scale_to_unit_length(rows: SparseRows) -> SparseRows:
    """Scales the rows in place, and returns them."""
    rows.data /= np.repeat(np.sqrt(squared_norms(rows)), np.diff(rows.indptr))
    return rows
