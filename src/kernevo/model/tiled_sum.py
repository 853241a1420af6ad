"""An expansion, laid out for speed: what can be worked out before any row comes, and the loop over tiles."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from kernevo.data.features import Features, Rows, dense
from kernevo.kernels import Input, Map
from kernevo.kernels.expression import Expression
from kernevo.kernels.pairs import Reference, Tile, reference_tiles, row_tiles, spaces_of
from kernevo.model.folding import FOLDED_SUMS, Folded, folded
from kernevo.model.joint_inputs import JointInputs
from kernevo.runtime.machine import in_threads, serial_blas

_BLOCK_ROWS = 2048  # one thread embeds and scores this many rows at a time
_BLOCK_CELLS = 2**19  # of a folded term's columns and outputs
_FEW_ROWS = 8  # this many rows or fewer are paired with wider tiles of support vectors
_WIDE_TILE_COLUMNS = 8192
#: Once glibc has freed a block this large it keeps smaller ones for reuse; else every tile faults in new pages.
_HEAP_PRIMING_BYTES = 24 * 2**20


class TiledSum:
    """The intercepts, plus each term's Gram matrix times its coefficients. The terms share each tile's distances."""

    def __init__(
        self,
        support: Features,
        maps: Mapping[Input, Map],
        terms: Sequence[tuple[Expression, np.ndarray]],
        intercepts: np.ndarray,
    ) -> None:
        self._n_support = len(support)
        self._intercepts = intercepts
        spaces = sorted({space for term, _ in terms for space in spaces_of(term)}, key=str)
        self._inputs = JointInputs(support, spaces, maps)
        _, embedded = self._inputs(support)
        self._plane = np.zeros((self._inputs.width, len(intercepts)))  # the sum of all linear terms
        merged: dict[str, tuple[Expression, np.ndarray]] = {}
        for term, coefficients in terms:
            merged[term.key] = term, (coefficients + merged[term.key][1] if term.key in merged else coefficients)
        self._folded: list[tuple[Input, Folded]] = []
        self._paired: list[tuple[Expression, np.ndarray]] = []
        for term, coefficients in merged.values():
            if term.op == "constant":
                self._intercepts = self._intercepts + term.value * coefficients.sum(axis=0)
            elif term.op == "dot" and term.space in self._inputs.places:
                self._plane[self._inputs.places[term.space]] += embedded[term.space].T @ coefficients
            elif term.op in FOLDED_SUMS and (function := folded(term, embedded[term.space], coefficients)):
                self._folded.append((term.space, function))
            else:
                self._paired.append((term, coefficients))
        self._support = {space: embedded[space] for term, _ in self._paired for space in spaces_of(term)}
        self._support |= {space: self._support[space].copy() for space in self._inputs.places if space in self._support}
        np.empty(_HEAP_PRIMING_BYTES, np.uint8)

    @cached_property
    def _tiles(self) -> list[tuple[slice, dict[Input, Reference]]]:
        return reference_tiles(self._support, self._n_support)

    @cached_property
    def _wide_tiles(self) -> list[tuple[slice, dict[Input, Reference]]]:
        return reference_tiles(self._support, self._n_support, _WIDE_TILE_COLUMNS)

    def __call__(self, features: Features, threads: int, may_compile: bool) -> np.ndarray:
        values = np.zeros((len(features), 1)) + self._intercepts
        tiles = self._wide_tiles if len(features) <= _FEW_ROWS else self._tiles
        pairs = len(features) * self._n_support if may_compile else 0

        def add_block(start: int) -> None:
            block = values[start : start + _BLOCK_ROWS]
            joint, embedded = self._inputs(
                features if len(block) == len(values) else features[start : start + _BLOCK_ROWS]
            )
            with np.errstate(all="ignore"):
                block += joint @ self._plane
                self._add_folded(block, embedded)
                for part in row_tiles(embedded, len(block)) if self._paired else ():
                    few = {space: embedded[space][part] for space in self._support}
                    for columns, references in tiles:
                        tile = Tile(few, references, pairs)
                        for term, coefficients in self._paired:
                            block[part] += tile.of(term) @ coefficients[columns]

        with serial_blas():
            in_threads(add_block, range(0, len(features), _BLOCK_ROWS), threads)
        return values

    def _add_folded(self, block: np.ndarray, embedded: Mapping[Input, Rows]) -> None:
        for space, function in self._folded:
            rows = embedded[space]
            step = max(1, _BLOCK_CELLS // (rows.shape[1] * block.shape[1]))
            for start in range(0, len(block), step):
                block[start : start + step] += function(dense(rows[start : start + step]))
