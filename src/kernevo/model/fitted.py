"""The fitted model: everything that prediction needs, and the story of how it was found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from kernevo.errors import InputError
from kernevo.kernels import Kernel, Rows
from kernevo.machine import thread_count
from kernevo.model.expansion import Expansion
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.tables.encoding import Encoder
from kernevo.tables.ranges import Ranges, Watch
from kernevo.tables.schema import Schema

_CHUNK_CELLS = 2**22
_LEAST_CHUNK_ROWS = 4096
_SPARSE_CHUNK_ROWS = 2**16
_CHUNK_VALUES = 2**23  # one against one has thousands of values for a row of many classes


class Blended(NamedTuple):
    kernel: Kernel
    C: float
    weight: float


@dataclass(frozen=True)
class Origin:
    """How a model came about. `kernel` and `C` are the best single candidate, which need not be in the blend."""

    kernel: Kernel
    C: float
    method: str
    scoring: str
    search_score: float | None
    rows: int
    evaluations: int
    seed: int
    version: str
    target: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TableReader:
    """Turns a raw table into the rows of numbers that a model's kernels compare."""

    schema: Schema
    encoder: Encoder

    def __call__(self, X: Any) -> Rows:
        return self.encoder(self.schema.table(X))


@dataclass(frozen=True, eq=False)
class Model:
    """What `load` returns. It takes raw tables, as the estimator that made it does."""

    schema: Schema
    encoder: Encoder
    expansion: Expansion
    head: ClassHead | ValueHead
    origin: Origin
    ranges: Ranges | None = None  # none for wide sparse rows, or from a file of format version 1

    @property
    def task(self) -> str:
        return "classification" if isinstance(self.head, ClassHead) else "regression"

    @property
    def class_head(self) -> ClassHead:
        if not isinstance(self.head, ClassHead):
            raise AttributeError("A regression model has no classes, probabilities or decision values.")
        return self.head

    @property
    def classes_(self) -> np.ndarray:
        return self.class_head.classes

    @property
    def threshold_(self) -> float | None:
        return self.class_head.threshold

    @property
    def kernel_(self) -> Kernel:
        """The best single kernel, fitted. It takes raw rows."""
        return self._on_raw_rows(self.origin.kernel)

    @property
    def C_(self) -> float:
        return self.origin.C

    @property
    def ensemble_(self) -> list[Blended]:
        return [Blended(self._on_raw_rows(m.kernel), m.C, m.weight) for m in self.expansion.members]

    @cached_property
    def _reader(self) -> TableReader:
        """One for all the model's kernels, so that a sum of them reads a table once."""
        return TableReader(self.schema, self.encoder)

    def _on_raw_rows(self, recipe: Kernel) -> Kernel:
        return replace(self.expansion.fitted(recipe), reader=self._reader)

    def watch(self) -> Watch:
        return Watch(self.schema, self.encoder, self.ranges)

    def values(
        self,
        X: Any,
        n_jobs: int | None = None,
        watch: Watch | None = None,
        finish: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """The SVMs' blended decision values, of shape (n_rows, n_outputs), or what `finish` makes of them.

        A caller that passes a `watch` has it warn of unfamiliar cells itself, after the last of its chunks.
        """
        table = self.schema.table(X)
        own_watch = watch or self.watch()
        step = _SPARSE_CHUNK_ROWS if self.encoder.sparse else max(_LEAST_CHUNK_ROWS, _CHUNK_CELLS // self.encoder.width)
        step = min(step, max(1, _CHUNK_VALUES // len(self.expansion.members[0].intercepts)))
        chunks = []
        overflows = 0
        for start in range(0, len(table) or 1, step):
            chunk = table[start : start + step]
            values = self.expansion(self.encoder(chunk, own_watch.unseen), thread_count(n_jobs))
            own_watch.see(chunk)
            overflows += int(np.count_nonzero(~np.isfinite(values).all(axis=1)))
            if not overflows:
                chunks.append(finish(values))
        if watch is None:
            own_watch.warn()
        if overflows:
            raise InputError(
                f"The kernel overflows or is undefined for {overflows:,} of the rows, whose values lie far from those "
                "of the training rows."
            )
        return np.concatenate(chunks)

    def predict(self, X: Any) -> np.ndarray:
        return self.values(X, finish=self.head.predictions)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.values(X, finish=self.class_head.probabilities)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.values(X, finish=self.class_head.decisions)

    def gram(self, X: Any, Z: Any = None) -> np.ndarray:
        """The best single kernel between raw rows."""
        return self.kernel_(X, Z)

    def save(self, path: str | PathLike[str]) -> None:
        from kernevo.model.file import save

        save(self, path)

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """Writes an ONNX model, once onnxruntime has agreed with this one on probe rows."""
        from kernevo.model.onnx_export import export

        export(self, path)
