"""A table of rows, and its schema: settled when a model is fitted, stored in it, and reused on new rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernevo.data.features import dense
from kernevo.output.files import OPEN_TO_ALL
from kernevo.tables.coded_text import Text
from kernevo.tables.matching import rematched
from kernevo.tables.new_rows import NewRows
from kernevo.tables.provenance import noted_access
from kernevo.tables.structure import TYPES, Column, Hints, Structure
from kernevo.tables.values import ColumnValues

__all__ = ["TYPES", "Column", "Hints", "Schema", "Table"]


@dataclass(frozen=True)
class Schema(Structure):
    """The structure of the training rows, which reads new rows into tables like theirs."""

    def table(self, X: Any, hints: Hints | None = None, unread: frozenset[str] = frozenset()) -> "Table":
        """Reads new rows as the training rows were read.

        Parameters
        ----------
        X : frame, array, sparse matrix or Table
            The rows. Columns are matched by name where both sides have names, and else by place.
        hints : Hints, optional
            The decimal mark and date order of these rows, if their cells should not decide.
        unread : frozenset of str
            Used columns that the rows may lack. They then come out empty, and nothing odd in them is warned of.

        Returns
        -------
        Table
            The used columns, with this schema.
        """
        if isinstance(X, Table) and (X.schema is self or X.schema == self):
            return X
        rows = NewRows(self, hints or Hints(), unread)
        if isinstance(X, Table):
            data = rematched(X.data, X.schema.named, self, unread)
            values = rows.matched_values(data)
        else:
            values = rows.values(X)
        rows.warn()
        access = X.access if isinstance(X, Table) else noted_access(X)
        return Table(values, self, access, absent=rows.absent)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that have been read.

    Attributes
    ----------
    data
        The `ColumnValues` of a frame if the schema has columns, and else a dense or CSR matrix.
    schema
        How they were read.
    access
        The widest mode for a model of these rows, which is that of the file that they came from.
    identifiers
        The values of the columns that were taken for identifiers, until the targets have shown what they are.
    absent
        The columns that new rows came without, because no kernel reads them. They are empty here.
    """

    data: Any
    schema: Schema
    access: int = OPEN_TO_ALL
    identifiers: Mapping[str, np.ndarray | Text] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        identifiers = {name: values[rows] for name, values in self.identifiers.items()}
        return replace(self, data=self.data[rows], identifiers=identifiers)

    def with_columns(self, changed: Iterable[Column]) -> "Table":
        """With these in place of the schema's columns of the same names. It has the values of each that is used."""
        by_name = {column.name: column for column in changed}
        columns = tuple(by_name.get(column.name, column) for column in self.schema.columns)
        if columns == self.schema.columns:
            return self
        values = {column.name: self.values(column.name) for column in columns if column.used}
        identifiers = {name: own for name, own in self.identifiers.items() if name not in values}
        return Table(
            ColumnValues.of(len(self), values), replace(self.schema, columns=columns), self.access, identifiers
        )

    def values(self, name: str) -> np.ndarray | Text:
        """A used column or an identifier as it is held, which for text is as codes."""
        if name in self.identifiers:
            return self.identifiers[name]
        if not isinstance(self.data, ColumnValues):
            return dense(self.data[:, [self.schema.places[name]]])[:, 0]
        return self.text(name) if name in self.data.texts else np.asarray(self.data[name])

    def column(self, name: str) -> np.ndarray:
        """Its cells: floats with NaN for a gap, or text with None."""
        values = self.values(name)
        return values.objects() if isinstance(values, Text) else values

    def text(self, name: str) -> Text:
        """A category's distinct values and codes."""
        return self.data.texts[name]

    def numbers(self) -> np.ndarray:
        """The columns of `schema.numeric`, dense and of shape (n_rows, n_numeric), with NaN for a gap."""
        if isinstance(self.data, ColumnValues):
            return np.asfortranarray(self.data.numbers)
        return np.asarray(dense(self.data))
