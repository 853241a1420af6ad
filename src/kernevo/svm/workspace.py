"""Rows laid out for the engine in each space that a kernel names."""

import threading
from collections.abc import Callable
from typing import Any

from kernevo.kernels import Embedding, Kernel, Rows, Space
from kernevo.svm.buffers import Allowance
from kernevo.svm.columns import Columns
from kernevo.svm.program import Program, program_for


class Workspace:
    """With `memos`, the layouts and their distances are kept for later kernels while the allowance lasts.

    Spaces without a metric are taken from `shared`, if there is one.
    """

    def __init__(
        self,
        rows: Rows,
        embedding: Callable[[Space], Embedding],
        memos: Allowance | None = None,
        shared: "Workspace | None" = None,
    ) -> None:
        self.rows, self._embedding, self._memos, self._shared = rows, embedding, memos, shared
        self._columns: dict[Space, Columns] = {}
        self._locks: dict[Space, Any] = {}

    def columns(self, space: Space) -> Columns:
        if self._shared and not space.metric:
            return self._shared.columns(space)
        with self._locks.setdefault(space, threading.Lock()):
            if space in self._columns:
                return self._columns[space]
            rows = self.rows if space.is_given else self._embedding(space)(self.rows)
            is_kept = self._memos is None or space.is_given or self._memos.take(24 * rows.size)
            columns = Columns(rows, self._memos if is_kept else None)
            if is_kept:
                self._columns[space] = columns
            return columns

    def program(self, kernel: Kernel) -> Program:
        return program_for(kernel.expression, self.columns, self.rows.shape[0])


def program_on(fitted: Kernel, rows: Rows) -> Program:
    return Workspace(rows, fitted.embeddings.__getitem__).program(fitted)
