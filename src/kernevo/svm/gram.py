"""A kernel's Gram matrix on some rows, in the form that each solver wants."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

import numpy as np

from kernevo.features import Features, Rows
from kernevo.kernels import Kernel, Learned, Space
from kernevo.kernels.pairs import embedded_gram
from kernevo.native.buffers import Allowance
from kernevo.svm.columns import Columns
from kernevo.svm.program import Program, program_for, program_for_matrix
from kernevo.svm.string_columns import StringColumns, StringResources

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
    """Rows laid out for the engine in each space that a kernel names.

    With `memos`, the layouts and their distances are kept for later kernels while the allowance lasts. Spaces without
    a metric are taken from `shared`, if there is one; or, from `strings_from`, only those of strings. Those have
    `resources` of their own.
    """

    def __init__(
        self,
        features: Features,
        embedding: Callable[[Space], Learned],
        memos: Allowance | None = None,
        shared: "Workspace | None" = None,
        strings_from: "Workspace | None" = None,
        resources: StringResources | None = None,
    ) -> None:
        self.features = features
        self.embedding = embedding
        self._memos = memos
        self._shared = shared
        self._strings_from = strings_from
        self._resources = resources or StringResources()
        self._columns: dict[Space, Columns | StringColumns] = {}
        self._locks: dict[Space, threading.Lock] = {}

    def columns(self, space: Space) -> Columns | StringColumns:
        if self._shared and not space.metric:
            return self._shared.columns(space)
        if self._strings_from and space.feature_map and not space.metric:
            return self._strings_from.columns(space)
        with self._locks.setdefault(space, threading.Lock()):
            if space in self._columns:
                return self._columns[space]
            find_rows = partial(_rows_in, space, self.features, self.embedding)
            if space.has_feature_ids:
                self._columns[space] = StringColumns(find_rows, len(self.features), self._resources)
                return self._columns[space]
            rows = find_rows()
            if not self._may_keep(rows):
                return Columns(rows)
            self._columns[space] = Columns(rows, self._memos)
            return self._columns[space]

    def _may_keep(self, rows: Rows) -> bool:
        return self._memos is None or rows is self.features.matrix or self._memos.take(_LAYOUT_BYTES_A_CELL * rows.size)

    def gram(self, kernel: Kernel) -> Gram:
        return _KernelGram(self, kernel)


def _rows_in(space: Space, features: Features, embedding: Callable[[Space], Learned]) -> Rows:
    rows = space.select(features)
    return embedding(space)(rows) if space.is_learned else rows


def gram_on(fitted: Kernel, features: Features, threads: int = 1) -> Gram:
    """For a kernel that has nothing left to learn."""
    return Workspace(features, fitted.embeddings.__getitem__, resources=StringResources(threads=threads)).gram(fitted)


class _KernelGram:
    """It caches by hand: before Python 3.12, `cached_property` would make all threads wait for one lock."""

    def __init__(self, workspace: Workspace, kernel: Kernel) -> None:
        self._workspace = workspace
        self._kernel = kernel
        self._program: Program | None = None
        self._matrix: np.ndarray | None = None

    @property
    def program(self) -> Program:
        if self._program is None:
            count = len(self._workspace.features)
            self._program = program_for(self._kernel.expression, self._workspace.columns, count)
        return self._program

    @property
    def matrix(self) -> np.ndarray:
        if self._matrix is None:
            rows = {space: self._workspace.columns(space).rows for space in self._kernel.spaces}
            count = len(self._workspace.features)
            self._matrix = embedded_gram(self._kernel.expression, rows, rows, count, count)
        return self._matrix

    def among(self, rows: np.ndarray) -> Gram:
        embeddings = {space: self._workspace.embedding(space) for space in self._kernel.spaces if space.is_learned}
        return _GramAmong(self._kernel, embeddings, self._workspace.features, rows)


class _GramAmong:
    """It keeps only its float32 program, so that many parts of a large table can stay laid out."""

    def __init__(
        self, kernel: Kernel, embeddings: Mapping[Space, Learned], features: Features, rows: np.ndarray
    ) -> None:
        self._kernel = kernel
        self._embeddings = embeddings
        self._features = features
        self._rows = rows
        self._program: Program | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _GramAmong, (self._kernel, self._embeddings, self._features[self._rows], np.arange(len(self._rows)))

    def _workspace(self) -> Workspace:
        return Workspace(self._features[self._rows], self._embeddings.__getitem__)

    @property
    def program(self) -> Program:
        with self._lock:
            if self._program:
                return self._program
            program = program_for(
                self._kernel.expression, self._workspace().columns, len(self._rows), is_read_whole=False
            )
            if not program.holds_a_matrix:
                self._program = program
            return program

    @property
    def matrix(self) -> np.ndarray:
        return self._workspace().gram(self._kernel).matrix

    def among(self, rows: np.ndarray) -> Gram:
        return _GramAmong(self._kernel, self._embeddings, self._features, self._rows[rows])


class PrecomputedGram:
    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.program = program_for_matrix(matrix)

    def among(self, rows: np.ndarray) -> Gram:
        return PrecomputedGram(self.matrix[np.ix_(rows, rows)])
