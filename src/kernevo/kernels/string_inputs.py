"""The inputs on text, molecules and sequences."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kernevo.data.features import Blocks, Features, Rows, SparseRows
from kernevo.kernels.inputs import Input, Learner, Map, View
from kernevo.runtime.pickling import fields_alone
from kernevo.strings.encoders import DEFAULT_ENCODER
from kernevo.strings.feature_map import FeatureMap, scale_to_unit_length
from kernevo.tables.encoding.blocks import text_encoder_of

if TYPE_CHECKING:  # it imports numba
    from kernevo.strings.products import IdTable

MOST_FEATURES = 500_000


@dataclass(frozen=True)
class StringFeatures(Input):
    """The features of one column's cells."""

    columns: tuple[str, ...]
    feature_map: FeatureMap

    @property
    def has_feature_ids(self) -> bool:
        return not self.feature_map.is_dense

    def map_for(self, blocks: Blocks) -> FeatureMap:
        """The map that describes the cells of a table with these blocks."""
        return self.feature_map

    def select(self, features: Features) -> Rows:
        return self.map_for(features.blocks)(features.cells(self.columns[0], self.feature_map.kind))

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        like.blocks.of_strings(self.columns[0], self.feature_map.kind)
        return self.select


@dataclass(frozen=True)
class TextVectors(StringFeatures):
    """A pretrained encoder's vectors for one column of text. The encoder is the model's, or else the default."""

    feature_map: FeatureMap = DEFAULT_ENCODER

    def map_for(self, blocks: Blocks) -> FeatureMap:
        return text_encoder_of(blocks) or self.feature_map


def embedded_columns(spaces: Iterable[Input]) -> list[str]:
    """The columns of text whose vectors these inputs compare."""
    return list(dict.fromkeys(space.columns[0] for space in spaces if isinstance(space.origin, TextVectors)))


def string_features(spaces: Iterable[Input]) -> list[StringFeatures]:
    """The features of strings that these inputs are made from."""
    return [space.origin for space in spaces if isinstance(space.origin, StringFeatures)]


@dataclass(frozen=True, eq=False)
class Vocabulary(Map):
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
        """Each feature's inverse document frequency. The last entry is for any feature outside the vocabulary."""
        return np.asarray(1 + np.log((1 + self.n_rows) / (1 + np.r_[self.counts, 1])))

    def __call__(self, rows: SparseRows) -> SparseRows:
        values = rows.data * self._weights[self._table.places(rows.indices)]
        return scale_to_unit_length(type(rows)((values, rows.indices, rows.indptr), shape=rows.shape))

    def is_sound(self, width: int | None) -> bool:
        are_counts = self.counts.shape == self.ids.shape and ((self.counts > 0) & (self.counts <= self.n_rows)).all()
        are_ids = self.ids.ndim == 1 and self.ids.dtype.kind == "i" and (np.diff(self.ids) > 0).all()
        return bool(are_counts and are_ids and 0 < self.n_rows < np.iinfo(np.int64).max)

    __getstate__ = fields_alone


class Idf(View):
    """Each feature, weighed by how few of the training rows have it."""

    name = "idf"
    map_type = Vocabulary

    def fit(self, learner: Learner) -> Vocabulary:
        return Vocabulary.of(self.select(learner.features))
