"""The fitted model, as users call it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.data.features import Features
from kernevo.errors import InputError, counted, notify, quoted, recorded_warnings
from kernevo.kernels import Kernel
from kernevo.model.captions import compression_text
from kernevo.model.compression import check_compressible, distilled, warn_of_large_moves
from kernevo.model.deciding import Deciding
from kernevo.model.expansion import Blended
from kernevo.model.file import read_model, write_model
from kernevo.model.parts import Compression
from kernevo.model.terms import TermSummary, fitted_terms, shares_of
from kernevo.output.files import PathLike
from kernevo.runtime.machine import serial_blas
from kernevo.runtime.pickling import fields_alone
from kernevo.tables.distributions import Drift
from kernevo.tables.encoding import Encoder
from kernevo.tables.schema import Schema, Table


@dataclass(frozen=True, eq=False)
class TableReader:
    """Turns a raw table into the features that a model's kernels compare."""

    schema: Schema
    encoder: Encoder

    def __call__(self, X: Any) -> Features:
        return self.encoder(self.schema.table(X))


class Model(Deciding):
    """What `load` returns. It takes raw tables, as the estimator that made it does.

    Attributes
    ----------
    kernel_ : Kernel
        The best single kernel, fitted. It takes raw rows.
    terms_ : list of TermSummary
        That kernel's terms, the largest first, each with `kernel`, `columns`, `share` and `description`.
    C_ : float
        That kernel's C.
    ensemble_ : list of (kernel, C, weight)
        The blend that predicts.
    classes_ : ndarray of shape (n_classes,)
    threshold_ : float or None
        With two classes, the probability of the positive class above which it is predicted.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the credit for the output. `importances` has their error bars too.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the columns have names.
    """

    @property
    def kernel_(self) -> Kernel:
        return self.expansion.fitted(self.origin.kernel, self._reader)

    @cached_property
    def terms_(self) -> list[TermSummary]:
        terms = [term.summary(self._reader) for term in fitted_terms(self)]
        if self.compression is None:
            return terms
        pairs = zip(terms, self.compression.descriptions, strict=False)
        return [replace(term, description=description) for term, description in pairs]

    def __repr__(self) -> str:
        rows = counted(len(self.expansion.support), "centre" if self.compression else "support vector")
        target = f" of {quoted(self.origin.target)}" if self.origin.target else ""
        return f"<kernevo {self.task} model{target}: {counted(self.schema.width, 'column')}, {rows}>"

    def formula_alone(self) -> "Model":
        """The model that predicts with `kernel_` and no other. It keeps the blend's calibration, or its smearing.

        It is for scoring only, and has no intervals or neighbours.
        """
        return replace(self, expansion=self.expansion.alone(self.origin.kernel, self.origin.C), conformal=None)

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

    def drift(self, X: Any) -> dict[str, Any]:
        """Which columns are spread otherwise in these rows than in the training rows.

        Returns
        -------
        dict
            `rows`; `warnings`, a list of sentences; and `columns`, each with its `name`, a `distance` from 0 to 1, and
            whether it has `drifted`.
        """
        return self.drift_of(map(self.schema.table, [X]))

    def drift_of(self, tables: Iterable[Table]) -> dict[str, Any]:
        """What reading the `tables` warns of is among the result's warnings."""
        if self.encoder.sparse:
            raise InputError(f"A model of sparse rows with over {limits.WIDE:,} columns keeps no summary of them.")
        if self.distributions is None:
            raise InputError("A model file of version 1 has no summary of its training columns. Fit it again.")
        time_place = None if self.ranges is None else self.ranges.time_place
        drift = Drift(self.schema, self.encoder.levels, self.distributions, time_place)
        watch = self.watch()
        with recorded_warnings() as warnings:
            for table in tables:
                drift.see(table)
                watch.see(table)
                self.encoder.codes(table, watch.unseen)
            watch.warn()
        if not drift.n_rows:
            raise InputError("There are no rows to compare with the training rows.")
        columns = drift.columns()
        return {"rows": drift.n_rows, "columns": columns, "warnings": [*drift.remarks(columns), *warnings]}

    def compress(self, centres: int = 256) -> "Model":
        """A new, fast model on synthetic centres, with no training row. A notice says how far its outputs moved.

        Parameters
        ----------
        centres : int, default=256
            It gets at most a third as many as this model has distinct support vectors.

        Returns
        -------
        Model
            It offers all that this one does but `neighbours`. Its `compression.movement` has the figures.
        """
        small = self.compress_quietly(centres)
        notify(compression_text(small))
        return small

    def compress_quietly(self, centres: int) -> "Model":
        """As `compress`, for a caller that says how far the outputs moved. It is not public."""
        check_compressible(self, centres)
        with serial_blas():
            parts, movement = distilled(self, int(centres))
        warn_of_large_moves(self, movement)
        descriptions = [term.description for term in self.terms_]
        compression = Compression(len(self.expansion.support), movement, self.importances, descriptions)
        origin = replace(self.origin, shares=shares_of(self), blend_score=None)
        return Model(**fields_alone(replace(parts, origin=origin, compression=compression)))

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
        It predicts, explains and is compressed as the estimator that made it is.
    """
    return Model(**vars(read_model(path)))
