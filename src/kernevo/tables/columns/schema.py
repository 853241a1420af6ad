"""A table of typed columns, and its schema, which a model stores and applies to new rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernevo.data.features import Rows, dense
from kernevo.data.series import joint_codes
from kernevo.errors import InputError, quoted
from kernevo.output.files import OPEN_TO_ALL
from kernevo.runtime.pickling import fields_alone
from kernevo.tables.columns.categories import CategoryColumn
from kernevo.tables.columns.column import Column, Values
from kernevo.tables.columns.numbers import NumberColumn
from kernevo.tables.columns.reader import warn_of_infinities
from kernevo.tables.columns.text import Text


@dataclass(frozen=True)
class Schema:
    """The columns of the training rows, in their order. A numeric matrix has a width and no columns."""

    width: int
    columns: tuple[Column, ...] = ()
    named: bool = False
    index_base: int | None = None  # of a LIBSVM file
    numbered: bool = False  # fitted on a pandas frame with the default names 0, 1, 2 and so on
    exposure: str | None = None  # the numeric column that a target is proportional to. No kernel reads it
    series: tuple[str, ...] = ()  # the categories that name a row's series

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] or [self.numeric_name(k) for k in range(self.width)]

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    @cached_property
    def inputs(self) -> list[Column]:
        """The columns that are read from new rows: a frame's used ones, or all of a matrix's, as numbers."""
        if self.columns:
            return self.used
        return [NumberColumn(name, spelling=".") for name in self.names]

    @cached_property
    def numeric(self) -> list[str]:
        """The used columns that hold numbers or dates."""
        if self.columns:
            return [column.name for column in self.used if column.is_numeric]
        return self.names

    @cached_property
    def dates(self) -> list[str]:
        return [column.name for column in self.used if column.type == "date"]

    @cached_property
    def categories(self) -> list[str]:
        return [column.name for column in self.used if not column.is_numeric and not column.holds_strings]

    @cached_property
    def strings(self) -> list[str]:
        """The used columns of text, molecules and sequences."""
        return [column.name for column in self.used if column.holds_strings]

    @property
    def time_counter(self) -> Column | None:
        return next((column for column in self.columns if column.is_time_counter), None)

    @property
    def series_column(self) -> str | list[str] | None:
        """The columns that name the series, in the form of the estimator's parameter."""
        return self.series[0] if len(self.series) == 1 else list(self.series) or None

    def column(self, name: str) -> Column:
        return self.columns[self.places[name]]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def numeric_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.numeric)}

    @property
    def exposure_place(self) -> int | None:
        """The exposure's place among the numeric columns."""
        return None if self.exposure is None else self.numeric_places[self.exposure]

    def numeric_name(self, place: int) -> str:
        """The name `numeric[place]`, without listing the names of a matrix that may have millions."""
        if self.columns:
            return self.numeric[place]
        first_index = self.index_base or 0
        return f"x{first_index + place}"

    __getstate__ = fields_alone


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that have been read.

    Attributes
    ----------
    data
        The columns of `schema.numeric`, as a dense or CSR matrix with NaN for a gap.
    schema
        How they were read.
    texts
        The used columns of categories and strings.
    access
        The widest mode for a model of these rows, which is that of the file that they came from.
    identifiers
        The values of the columns that were taken for identifiers, until the targets have shown what they are.
    absent
        The columns that new rows came without, because no kernel reads them. They are empty here.
    """

    data: Any
    schema: Schema
    texts: Mapping[str, Text] = field(default_factory=dict)
    access: int = OPEN_TO_ALL
    identifiers: Mapping[str, Values] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()

    @classmethod
    def of(cls, schema: Schema, height: int, values: Mapping[str, Values]) -> "Table":
        """Builds a table from values by name, which must include the schema's used columns."""
        numbers = np.empty((height, len(schema.numeric)), order="F")
        for place, name in enumerate(schema.numeric):
            numbers[:, place] = np.asarray(values[name])
        texts: dict[str, Any] = {name: values[name] for name in schema.categories + schema.strings}
        return cls(numbers, schema, texts)

    @classmethod
    def of_matrix(cls, matrix: Rows, schema: Schema) -> "Table":
        """Builds a table from a numeric matrix. Infinite values become missing."""
        is_dense = isinstance(matrix, np.ndarray)
        is_infinite = np.isinf(matrix if isinstance(matrix, np.ndarray) else matrix.data)
        if not is_infinite.any():
            return cls(matrix, schema)
        finite: Any = matrix.copy()
        (finite if is_dense else finite.data)[is_infinite] = np.nan
        places = np.nonzero(is_infinite)[1] if is_dense else finite.indices[is_infinite]
        warn_of_infinities(Counter(map(schema.numeric_name, places.tolist())))
        return cls(finite, schema)

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        texts = {name: text[rows] for name, text in self.texts.items()}
        identifiers = {name: values[rows] for name, values in self.identifiers.items()}
        return replace(self, data=self.data[rows], texts=texts, identifiers=identifiers)

    def with_columns(self, changed: Iterable[Column]) -> "Table":
        """Replaces the schema's columns of the same names. The table must hold the values of each one that is used."""
        by_name = {column.name: column for column in changed}
        columns = tuple(by_name.get(column.name, column) for column in self.schema.columns)
        if columns == self.schema.columns:
            return self
        values = {column.name: self.values(column.name) for column in columns if column.used}
        identifiers = {name: own for name, own in self.identifiers.items() if name not in values}
        table = Table.of(replace(self.schema, columns=columns), len(self), values)
        return replace(table, access=self.access, identifiers=identifiers)

    def with_series(self, key: tuple[str, ...]) -> "Table":
        """Turns these columns, of categories, text or whole numbers, into the categories that name a row's series."""
        values = {column.name: self.values(column.name) for column in self.schema.used}
        columns = list(self.schema.columns)
        for name in key:
            column = self.schema.column(name)
            if column.is_numeric:
                distinct, places = np.unique(self.column(name), return_inverse=True)
                values[name] = Text.of([f"{number:.0f}" for number in distinct])[places]
            if column.type != "category":
                column = CategoryColumn(name, missing=column.missing)
            columns[self.schema.places[name]] = replace(column, is_given=True)
        table = Table.of(replace(self.schema, columns=tuple(columns), series=key), len(self), values)
        return replace(table, access=self.access, identifiers=self.identifiers)

    def series_codes(self) -> np.ndarray:
        """Each row's series, numbered from 0 in the order of their names."""
        if not self.schema.series:
            return np.zeros(len(self), int)
        return joint_codes(self.text(name).codes for name in self.schema.series)

    def values(self, name: str) -> Values:
        """The values of a used column or an identifier: an array of floats, or a `Text`."""
        if name in self.identifiers:
            return self.identifiers[name]
        if name in self.texts:
            return self.texts[name]
        place = self.schema.numeric_places[name]
        return self.data[:, place] if isinstance(self.data, np.ndarray) else dense(self.data[:, [place]])[:, 0]

    def column(self, name: str) -> np.ndarray:
        """A column's cells: floats with NaN for a gap, or strings with None."""
        values = self.values(name)
        return values.objects() if isinstance(values, Text) else values

    def exposures(self, row_numbers: np.ndarray | None = None) -> np.ndarray:
        """Each row's exposure, or ones if the schema has none. A missing or non-positive exposure is refused."""
        name = self.schema.exposure
        if name is None:
            return np.ones(len(self))
        exposures = self.column(name)
        if not (exposures > 0).all():
            row = int((exposures > 0).argmin())
            cell = "none" if np.isnan(exposures[row]) else f"{exposures[row]:g}"
            number = row + 1 if row_numbers is None else row_numbers[row]
            raise InputError(f"The exposure {quoted(name)} must be a number above 0, and row {number:,} has {cell}.")
        return exposures

    def text(self, name: str) -> Text:
        """A category's distinct values and codes."""
        return self.texts[name]

    def numbers(self) -> np.ndarray:
        """The columns of `schema.numeric`, dense and of shape (n_rows, n_numeric), with NaN for a gap."""
        return np.asfortranarray(self.data) if self.schema.columns else np.asarray(dense(self.data))

    def has_input(self) -> np.ndarray:
        """Flags the rows that have a value in any used column."""
        is_one_category = len(self.schema.used) == len(self.schema.categories) == 1  # whose gaps are a level
        if is_one_category or not isinstance(self.data, np.ndarray):
            return np.ones(len(self), bool)
        filled = [~np.isnan(self.data).all(axis=1), *(text.codes > 0 for text in self.texts.values())]
        return np.asarray(np.any(filled, axis=0))
