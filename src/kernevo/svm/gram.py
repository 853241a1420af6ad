"""A kernel's Gram matrix on some rows, in the form that each solver wants."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

import numpy as np

from kernevo.data.features import Features, Rows
from kernevo.kernels import Input, Kernel, Map
from kernevo.kernels.pairs import embedded_gram
from kernevo.native.buffers import Allowance
from kernevo.svm.hashed_leaves import HashedLeaves, SumResources
from kernevo.svm.leaves import Leaves
from kernevo.svm.program import Program, program_for, program_for_matrix

_LAYOUT_BYTES_A_CELL = 24  # the embedded rows in float64, and their copies for the engine


class Gram(Protocol):
    @property
    def program(self) -> Program:
        """Makes float32 rows on demand."""

    @property
    def matrix(self) -> np.ndarray:
        """All of it in float64, of shape (n_rows, n_rows). It is not to be overwritten."""

    def among(self, rows: np.ndarray) -> "Gram":
        """That of these rows alone, in their order. It costs nothing until it is used, and a pickle has no others."""


class Workspace:
    """Rows laid out for the engine under each input that a kernel names.

    With `memos`, the layouts and their distances are kept for later kernels while the allowance lasts. Inputs that see
    no labels are taken from `shared`, if there is one. Those with feature ids have `resources` of their own.
    """

    def __init__(
        self,
        features: Features,
        map_of: Callable[[Input], Map],
        memos: Allowance | None = None,
        shared: "Workspace | None" = None,
        resources: SumResources | None = None,
    ) -> None:
        self.features = features
        self.map_of = map_of
        self._memos = memos
        self._shared = shared
        self._resources = resources or SumResources()
        self._leaves: dict[Input, Leaves | HashedLeaves] = {}
        self._locks: dict[Input, threading.Lock] = {}

    def leaves(self, space: Input) -> Leaves | HashedLeaves:
        if self._shared and not space.sees_labels:
            return self._shared.leaves(space)
        with self._locks.setdefault(space, threading.Lock()):
            if space in self._leaves:
                return self._leaves[space]
            find_rows = partial(_rows_in, space, self.features, self.map_of)
            if space.has_feature_ids:
                self._leaves[space] = HashedLeaves(find_rows, len(self.features), self._resources)
                return self._leaves[space]
            rows = find_rows()
            if not self._may_keep(rows):
                return Leaves(rows)
            self._leaves[space] = Leaves(rows, None if space.has_scales else self._memos)
            return self._leaves[space]

    def _may_keep(self, rows: Rows) -> bool:
        return self._memos is None or rows is self.features.matrix or self._memos.take(_LAYOUT_BYTES_A_CELL * rows.size)

    def gram(self, kernel: Kernel) -> Gram:
        return KernelGram(self, kernel)


def _rows_in(space: Input, features: Features, map_of: Callable[[Input], Map]) -> Rows:
    rows = space.select(features)
    return map_of(space)(rows) if space.map_type else rows


def gram_on(fitted: Kernel, features: Features, threads: int = 1) -> Gram:
    """For a kernel that has nothing left to learn."""
    return Workspace(features, fitted.maps.__getitem__, resources=SumResources(threads=threads)).gram(fitted)


class KernelGram:
    """It caches by hand: before Python 3.12, `cached_property` would make all threads wait for one lock."""

    def __init__(self, workspace: Workspace, kernel: Kernel) -> None:
        self._workspace = workspace
        self.kernel = kernel
        self._program: Program | None = None
        self._matrix: np.ndarray | None = None

    @property
    def program(self) -> Program:
        if self._program is None:
            count = len(self._workspace.features)
            self._program = program_for(self.kernel.expression, self._workspace.leaves, count)
        return self._program

    @property
    def matrix(self) -> np.ndarray:
        if self._matrix is None:
            rows = {space: self._workspace.leaves(space).rows for space in self.kernel.spaces}
            count = len(self._workspace.features)
            self._matrix = embedded_gram(self.kernel.expression, rows, rows, count, count)
        return self._matrix

    @property
    def maps(self) -> dict[Input, Map]:
        return {space: self._workspace.map_of(space) for space in self.kernel.spaces if space.map_type}

    def among(self, rows: np.ndarray) -> Gram:
        return _GramAmong(self.kernel, self.maps, self._workspace.features, rows)


class _GramAmong:
    """It keeps only its float32 program, so that many parts of a large table can stay laid out."""

    def __init__(self, kernel: Kernel, maps: Mapping[Input, Map], features: Features, rows: np.ndarray) -> None:
        self._kernel = kernel
        self._maps = maps
        self._features = features
        self._rows = rows
        self._program: Program | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _GramAmong, (self._kernel, self._maps, self._features[self._rows], np.arange(len(self._rows)))

    def _workspace(self) -> Workspace:
        return Workspace(self._features[self._rows], self._maps.__getitem__)

    @property
    def program(self) -> Program:
        with self._lock:
            if self._program:
                return self._program
            program = program_for(
                self._kernel.expression, self._workspace().leaves, len(self._rows), is_read_whole=False
            )
            if not program.holds_a_matrix:
                self._program = program
            return program

    @property
    def matrix(self) -> np.ndarray:
        return self._workspace().gram(self._kernel).matrix

    def among(self, rows: np.ndarray) -> Gram:
        return _GramAmong(self._kernel, self._maps, self._features, self._rows[rows])


class PrecomputedGram:
    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.program = program_for_matrix(matrix)

    def among(self, rows: np.ndarray) -> Gram:
        return PrecomputedGram(self.matrix[np.ix_(rows, rows)])
