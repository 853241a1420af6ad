"""Decision values in float64: weighted sums of kernel values against the support vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.kernels import Embedding, FittedKernel, Kernel, Rows, Space
from kernevo.kernels.pairs import Reference, Tile, embed, reference_tiles, row_tiles
from kernevo.machine import in_threads, serial_blas

_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel's SVMs. `coefficients` has a row for each of the expansion's support vectors."""

    kernel: Kernel
    C: float
    weight: float
    coefficients: np.ndarray
    intercepts: np.ndarray


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σ over members of weight · (Σᵢ coefficientᵢ · K(x, supportᵢ) + intercept)"""

    support_vectors: Rows
    embeddings: Mapping[Space, Embedding]
    members: tuple[Member, ...]

    @property
    def spaces(self) -> list[Space]:
        return list(dict.fromkeys(space for member in self.members for space in member.kernel.spaces))

    def fitted(self, kernel: Kernel) -> FittedKernel:
        return FittedKernel(kernel, {space: self.embeddings[space] for space in kernel.spaces if not space.is_given})

    @cached_property
    def _tiles(self) -> list[tuple[slice, dict[Space, Reference]]]:
        return reference_tiles(embed(self.support_vectors, self.spaces, self.embeddings), self.support_vectors.shape[0])

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __call__(self, rows: Rows, threads: int = 1) -> np.ndarray:
        """A row of decision values for each row. Members share each tile's distances."""
        count, tiles = rows.shape[0], self._tiles
        values = np.zeros((count, 1)) + sum(member.weight * member.intercepts for member in self.members)
        pairs = count * self.support_vectors.shape[0]

        # Once glibc has freed a block this large it keeps smaller ones for reuse; else every tile faults in new pages.
        np.empty(24 * 2**20, np.uint8)

        def add_block(start: int) -> None:
            block = values[start : start + _BLOCK_ROWS]
            embedded = embed(rows[start : start + _BLOCK_ROWS], self.spaces, self.embeddings)
            for part in row_tiles(embedded, len(block)):
                few = {space: matrix[part] for space, matrix in embedded.items()}
                for columns, references in tiles:
                    tile = Tile(few, references, pairs)
                    for member in self.members:
                        block[part] += member.weight * tile.times(
                            member.kernel.expression, member.coefficients[columns]
                        )

        with serial_blas():
            in_threads(add_block, range(0, count, _BLOCK_ROWS), threads)
        return values
