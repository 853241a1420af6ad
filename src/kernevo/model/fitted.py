"""The fitted model: everything that prediction needs, and the story of how it was found."""

from collections import Counter
from collections.abc import Mapping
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
from kernevo.tables.encoding import Encoder, warn_of_unseen
from kernevo.tables.schema import Schema

_CHUNK_CELLS = 2**22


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

    def values(self, X: Any, n_jobs: int | None = None, unseen: Counter[str] | None = None) -> np.ndarray:
        """The SVMs' blended decision values. A caller that passes `unseen` warns of those categories itself."""
        table, counts = self.schema.table(X), Counter[str]() if unseen is None else unseen
        step = 2**16 if self.encoder.sparse else max(4096, _CHUNK_CELLS // self.encoder.width)
        chunks = (self.encoder(table[start : start + step], counts) for start in range(0, len(table) or 1, step))
        values = np.concatenate([self.expansion(rows, thread_count(n_jobs)) for rows in chunks])
        if unseen is None:
            warn_of_unseen(counts)
        if not np.isfinite(values).all():
            raise InputError(
                f"The kernel overflows or is undefined for {np.count_nonzero(~np.isfinite(values).all(axis=1)):,} of "
                "the rows, whose values lie far from those of the training rows."
            )
        return values

    def predict(self, X: Any) -> np.ndarray:
        return self.head.predictions(self.values(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.class_head.probabilities(self.values(X))

    def decision_function(self, X: Any) -> np.ndarray:
        return self.class_head.decisions(self.values(X))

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
