"""A model keeps the features of its support vectors' text, molecules and sequences, but not the cells.

The file lists the features by id, each with the rows that have it. Both are stored as differences, which compress well.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels import Input
from kernevo.kernels.string_inputs import string_features
from kernevo.model.archive import Archive, require
from kernevo.strings.feature_map import WIDTH, CellFeatures, FeatureMap, KeptCell, joined

_BYTES = 8  # in an int64


def without_cells(support: Features, spaces: Iterable[Input]) -> Features:
    """The rows with the features that these inputs compare, in place of their cells."""
    return _with_kept_cells(support, {source: source.found_in(support) for source in _sources(support, spaces)})


def feature_arrays(support: Features, spaces: Iterable[Input]) -> dict[str, np.ndarray]:
    return {
        f"support/features/{k}/{name}": array
        for k, source in enumerate(_sources(support, spaces))
        for name, array in _packed(source.found_in(support)).items()
    }


def with_stored_features(archive: Archive, support: Features, spaces: Iterable[Input]) -> Features:
    sources = enumerate(_sources(support, spaces))
    found = {source: _unpacked(archive, f"support/features/{k}", len(support)) for k, source in sources}
    return _with_kept_cells(support, found)


class _Source(NamedTuple):
    """A column of strings, and one map that describes it."""

    column: str
    feature_map: FeatureMap

    def found_in(self, rows: Features) -> list[CellFeatures]:
        return self.feature_map.found_in(rows.cells(self.column, self.feature_map.kind))


def _sources(support: Features, spaces: Iterable[Input]) -> list[_Source]:
    """The distinct sources that these inputs read, in the inputs' order."""
    sources = []
    for space in string_features(spaces):
        block = support.blocks.of_strings(space.columns[0], space.feature_map.kind)
        sources.append(_Source(block.name, space.map_for(support.blocks)))
    return list(dict.fromkeys(sources))


def _with_kept_cells(support: Features, found: Mapping[_Source, Sequence[CellFeatures]]) -> Features:
    """Puts the features that were `found` in place of the rows' cells. A column with no source is left empty."""
    if not support.blocks.string_names:
        return support
    strings = np.full((len(support), len(support.blocks.string_names)), "", object)
    for column in {source.column for source in found}:
        place = support.blocks[column].string_place
        by_key = {source.feature_map.key: own for source, own in found.items() if source.column == column}
        for row in range(len(support)):
            strings[row, place] = KeptCell.numbered(row, {key: own[row] for key, own in by_key.items()})
    return replace(support, strings=strings)


def _packed(found: Sequence[CellFeatures]) -> dict[str, np.ndarray]:
    from scipy import sparse

    ids, values, starts = joined(found)
    distinct_ids, columns = np.unique(ids, return_inverse=True)
    by_id = sparse.csr_array((values, columns, starts), shape=(len(found), len(distinct_ids))).tocsc()
    distinct_values, choices = np.unique(by_id.data, return_inverse=True)
    return {
        "ids": _as_bytes(np.diff(distinct_ids, prepend=0)),
        "counts": _as_bytes(np.diff(by_id.indptr)),
        "rows": _as_bytes(np.diff(by_id.indices, prepend=0) % max(len(found), 1)),
        "values": distinct_values,
        "choices": _as_bytes(choices),
    }


def _unpacked(archive: Archive, folder: str, n_rows: int) -> list[CellFeatures]:
    from scipy import sparse

    steps, counts, row_steps, choices = (
        _from_bytes(archive.array(f"{folder}/{name}", np.uint8, None, None))
        for name in ("ids", "counts", "rows", "choices")
    )
    ids = np.cumsum(steps)
    require(((ids >= 0) & (ids < WIDTH)).all(), "a feature's id is out of range")
    values = archive.array(f"{folder}/values", float, None)[choices]
    rows = np.cumsum(row_steps) % max(n_rows, 1)
    by_id = sparse.csc_array((values, rows, np.r_[0, np.cumsum(counts)]), shape=(n_rows, len(ids)))
    by_id.check_format()
    by_row = by_id.tocsr()
    ids = ids[by_row.indices]
    return [CellFeatures(ids[start:end], by_row.data[start:end]) for start, end in pairwise(by_row.indptr)]


def _as_bytes(numbers: np.ndarray) -> np.ndarray:
    """Splits numbers into as many bytes as the largest needs, in shape (n_bytes, n_numbers), the lowest first."""
    n_bytes = max(1, -(-int(numbers.max(initial=0)).bit_length() // 8))
    return numbers.astype("<i8").view(np.uint8).reshape(-1, _BYTES).T[:n_bytes].copy()


def _from_bytes(planes: np.ndarray) -> np.ndarray:
    require(0 < len(planes) <= _BYTES, "the support vectors' features are invalid")
    numbers = np.zeros((planes.shape[1], _BYTES), np.uint8)
    numbers[:, : len(planes)] = planes.T
    return numbers.view("<i8")[:, 0]
