"""The fitted model, as users call it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.errors import InputError
from kernevo.features import Features
from kernevo.files import PathLike
from kernevo.kernels import Kernel
from kernevo.machine import thread_count
from kernevo.model.expansion import Blended
from kernevo.model.file import read_model, write_model
from kernevo.model.heads import ClassHead
from kernevo.model.parts import ModelParts
from kernevo.model.terms import Term, fitted_terms
from kernevo.tables.encoding import Encoder
from kernevo.tables.ranges import Watch
from kernevo.tables.schema import Schema

#: Rows are encoded and scored in chunks, so that memory stays flat.
_CHUNK_CELLS = 2**22
_LEAST_CHUNK_ROWS = 4096
_SPARSE_CHUNK_ROWS = 2**16
_CHUNK_VALUES = 2**23  # one against one has thousands of values for a row of many classes


@dataclass(frozen=True, eq=False)
class TableReader:
    """Turns a raw table into the features that a model's kernels compare."""

    schema: Schema
    encoder: Encoder

    def __call__(self, X: Any) -> Features:
        return self.encoder(self.schema.table(X))


class Model(ModelParts):
    """What `load` returns. It takes raw tables, as the estimator that made it does.

    Attributes
    ----------
    kernel_ : Kernel
        The best single kernel, fitted. It takes raw rows.
    terms_ : list of Term
        That kernel's terms, the largest first, each with `kernel`, `columns`, `share` and `description`.
    C_ : float
        That kernel's C.
    ensemble_ : list of (kernel, C, weight)
        The blend that predicts.
    classes_ : ndarray of shape (n_classes,)
    threshold_ : float or None
        With two classes, the probability of the positive class above which it is predicted.
    """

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
        return self.expansion.fitted(self.origin.kernel, self._reader)

    @cached_property
    def terms_(self) -> list[Term]:
        return [term.summary(self._reader) for term in fitted_terms(self)]

    def formula_alone(self) -> "Model":
        """The model that predicts with `kernel_` and no other. It keeps the blend's calibration, or its smearing."""
        return replace(self, expansion=self.expansion.alone(self.origin.kernel, self.origin.C))

    @property
    def C_(self) -> float:
        return self.origin.C

    @property
    def ensemble_(self) -> list[Blended]:
        return [
            Blended(self.expansion.fitted(member.kernel, self._reader), member.C, member.weight)
            for member in self.expansion.members
        ]

    @cached_property
    def _reader(self) -> TableReader:
        """One for all the model's kernels, so that a sum of them reads a table once."""
        return TableReader(self.schema, self.encoder)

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
        step = self._chunk_rows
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

    @property
    def _chunk_rows(self) -> int:
        most = max(1, _CHUNK_VALUES // self.expansion.n_outputs)
        if self.encoder.sparse:
            return min(most, _SPARSE_CHUNK_ROWS)
        return min(most, max(_LEAST_CHUNK_ROWS, _CHUNK_CELLS // max(self.encoder.width, 1)))

    def predict(self, X: Any) -> np.ndarray:
        """A label or a number for each raw row, in shape (n_rows,)."""
        return self.values(X, finish=self.head.predictions)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of shape (n_rows, n_classes), in the order of `classes_`."""
        return self.values(X, finish=self.class_head.probabilities)

    def decision_function(self, X: Any) -> np.ndarray:
        """Values whose sign, in shape (n_rows,), or whose largest, in shape (n_rows, n_classes), is the prediction."""
        return self.values(X, finish=self.class_head.decisions)

    def gram(self, X: Any, Z: Any = None) -> np.ndarray:
        """The Gram matrix of `kernel_` between raw rows, of shape (n_rows_X, n_rows_Z)."""
        return self.kernel_(X, Z)

    def save(self, path: PathLike) -> None:
        """Writes a model file, which `kernevo.load` reads. It holds no pickle."""
        write_model(self, path)

    def to_onnx(self, path: PathLike) -> None:
        """Writes an ONNX model, once onnxruntime has agreed with this one on probe rows."""
        from kernevo.model.onnx_export import export

        export(self, path)


def load(path: PathLike) -> Model:
    """Reads a saved model.

    Parameters
    ----------
    path : str or path
        A file that `save` or `kernevo fit` wrote, in this release or an earlier one.

    Returns
    -------
    Model
        It has `predict` and, for classes, `predict_proba`, `decision_function` and `classes_`.
    """
    return Model(**vars(read_model(path)))
