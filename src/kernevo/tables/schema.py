"""A table of rows, and its schema: settled when a model is fitted, stored in it, and reused on new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernevo.features import dense
from kernevo.files import OPEN_TO_ALL
from kernevo.tables.coded_text import Text
from kernevo.tables.matching import rematched
from kernevo.tables.new_rows import NewRows
from kernevo.tables.provenance import noted_access
from kernevo.tables.structure import TYPES, Column, Hints, Structure
from kernevo.tables.values import Columns

__all__ = ["TYPES", "Column", "Hints", "Schema", "Table"]


@dataclass(frozen=True)
class Schema(Structure):
    """The structure of the training rows, which reads new rows into tables like theirs."""

    def table(self, X: Any, hints: Hints | None = None) -> "Table":
        """Reads new rows as the training rows were read.

        Parameters
        ----------
        X : frame, array, sparse matrix or Table
            The rows. Columns are matched by name where both sides have names, and else by place.
        hints : Hints, optional
            The decimal mark and date order of these rows, if their cells should not decide.

        Returns
        -------
        Table
            The used columns, with this schema.
        """
        if isinstance(X, Table) and (X.schema is self or X.schema == self):
            return X
        rows = NewRows(self, hints or Hints())
        if isinstance(X, Table):
            data = rematched(X.data, X.schema.named, self)
            values = rows.matched_values(data)
        else:
            values = rows.values(X)
        rows.warn()
        return Table(values, self, X.access if isinstance(X, Table) else noted_access(X))


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that have been read.

    Attributes
    ----------
    data
        The `Columns` of a frame if the schema has columns, and else a dense or CSR matrix.
    schema
        How they were read.
    access
        The widest mode for a model of these rows, which is that of the file that they came from.
    """

    data: Any
    schema: Schema
    access: int = OPEN_TO_ALL

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(self, data=self.data[rows])

    def column(self, name: str) -> np.ndarray:
        """A used column of a frame: floats with NaN for a gap, or for a category text with None."""
        return np.asarray(self.data[name])

    def text(self, name: str) -> Text:
        """A category's distinct values and codes."""
        return self.data.texts[name]

    def numbers(self) -> np.ndarray:
        """The columns of `schema.numeric`, dense and of shape (n_rows, n_numeric), with NaN for a gap."""
        if isinstance(self.data, Columns):
            return np.asfortranarray(self.data.numbers)
        return np.asarray(dense(self.data))
