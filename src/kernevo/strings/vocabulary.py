"""Weighing each feature by how few of the training rows have it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kernevo.features import SparseRows
from kernevo.pickling import fields_alone

if TYPE_CHECKING:  # it imports numba
    from kernevo.strings.products import IdTable

MOST_FEATURES = 500_000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The commonest features' `ids`, and the `counts` of the training rows that have each. Any other counts as one.

    It multiplies a feature by its inverse document frequency, 1 + log((1 + n_rows) / (1 + count)), and then scales each
    row to length 1.
    """

    ids: np.ndarray
    counts: np.ndarray
    n_rows: int

    @classmethod
    def of(cls, rows: SparseRows) -> "Vocabulary":
        ids, counts = np.unique(rows.indices, return_counts=True)
        shared = np.flatnonzero(counts > 1)
        kept = np.sort(shared[np.argsort(-counts[shared], kind="stable")[:MOST_FEATURES]])
        return cls(ids[kept], counts[kept], rows.shape[0])

    @cached_property
    def _table(self) -> "IdTable":
        from kernevo.strings.products import IdTable

        return IdTable(self.ids)

    @cached_property
    def _weights(self) -> np.ndarray:
        """The last is for a feature that has no place."""
        return np.asarray(1 + np.log((1 + self.n_rows) / (1 + np.r_[self.counts, 1])))

    def __call__(self, rows: SparseRows) -> SparseRows:
        from kernevo.strings.products import squared_norms

        values = rows.data * self._weights[self._table.places(rows.indices)]
        weighted = type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)
        weighted.data /= np.repeat(np.sqrt(squared_norms(weighted)), np.diff(rows.indptr))
        return weighted

    __getstate__ = fields_alone
