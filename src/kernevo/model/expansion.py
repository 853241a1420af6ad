"""Decision values in float64: weighted sums of kernel values against the support vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernevo.features import Features, Rows
from kernevo.kernels import Embedding, FittedKernel, Kernel, Space
from kernevo.kernels.pairs import Reference, Tile, reference_tiles, row_tiles
from kernevo.kernels.spaces import Reader, embed
from kernevo.machine import in_threads, serial_blas

_BLOCK_ROWS = 2048  # that one thread embeds and scores at a time
#: Once glibc has freed a block this large it keeps smaller ones for reuse; else every tile faults in new pages.
_HEAP_PRIMING_BYTES = 24 * 2**20


class Blended(NamedTuple):
    """One kernel of a blend, with its C and its weight."""

    kernel: Kernel
    C: float
    weight: float


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel's SVMs. `coefficients` has shape (n_support, n_outputs), and `intercepts` shape (n_outputs,)."""

    kernel: Kernel
    C: float
    weight: float
    coefficients: np.ndarray
    intercepts: np.ndarray


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σ over members of weight · (Σᵢ coefficientᵢ · K(x, supportᵢ) + intercept)"""

    support: Features
    embeddings: Mapping[Space, Embedding]
    members: tuple[Member, ...]

    @property
    def support_vectors(self) -> Rows:
        return self.support.matrix

    @property
    def n_outputs(self) -> int:
        return len(self.members[0].intercepts)

    @property
    def spaces(self) -> list[Space]:
        return list(dict.fromkeys(space for member in self.members for space in member.kernel.spaces))

    def fitted(self, recipe: Kernel, reader: Reader) -> FittedKernel:
        """One of its kernels, with what that has learned."""
        return FittedKernel(recipe, {space: self.embeddings[space] for space in recipe.unlearned}, reader)

    @cached_property
    def _tiles(self) -> list[tuple[slice, dict[Space, Reference]]]:
        return reference_tiles(embed(self.support, self.spaces, self.embeddings), len(self.support))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __call__(self, features: Features, threads: int = 1) -> np.ndarray:
        """The decision values, of shape (n_rows, n_outputs). Members share each tile's distances."""
        tiles = self._tiles
        values = np.zeros((len(features), 1)) + sum(member.weight * member.intercepts for member in self.members)
        pairs = len(features) * len(self.support)
        np.empty(_HEAP_PRIMING_BYTES, np.uint8)

        def add_block(start: int) -> None:
            block = values[start : start + _BLOCK_ROWS]
            embedded = embed(features[start : start + _BLOCK_ROWS], self.spaces, self.embeddings)
            for part in row_tiles(embedded, len(block)):
                few = {space: matrix[part] for space, matrix in embedded.items()}
                for columns, references in tiles:
                    tile = Tile(few, references, pairs)
                    for member in self.members:
                        sums = tile.times(member.kernel.expression, member.coefficients[columns])
                        block[part] += member.weight * sums

        with serial_blas():
            in_threads(add_block, range(0, len(features), _BLOCK_ROWS), threads)
        return values
