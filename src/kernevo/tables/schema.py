"""How each column is read. It is settled when a model is fitted, stored in it, and reused on new rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.tables.dates import ORDERS, SpelledDates, numbered_dates
from kernevo.tables.frames import as_data, as_text, has_names
from kernevo.tables.numbers import SpelledNumbers

TYPES = ("number", "category", "date", "identifier")


@dataclass(frozen=True)
class Hints:
    """What the user or the file says about the columns. Anything else is inferred."""

    types: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {quoted(self.decimal)}.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"The date order must be dmy or mdy, not {quoted(self.date_order)}.")


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    missing: int = 0
    used: bool = True
    note: str = ""
    spelling: str = ""  # the decimal mark, or the order of day and month
    strays: int = 0  # cells of other text, taken as missing


@dataclass(frozen=True)
class Schema:
    """A numeric matrix has a width and no columns."""

    width: int
    columns: tuple[Column, ...] = ()
    named: bool = False
    index_base: int | None = None  # of a LIBSVM file

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] or [f"x{k + (self.index_base or 0)}" for k in range(self.width)]

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    @property
    def numeric(self) -> list[str]:
        """The used columns that hold numbers or dates."""
        return [column.name for column in self.used if column.type != "category"] if self.columns else self.names

    def table(self, X: Any, hints: Hints | None = None) -> "Table":
        """New rows, read as the training rows were. Columns are matched by name where both sides have names."""
        if isinstance(X, Table):
            if X.schema == self:
                return X
            return self._table(X.data, X.schema.named, hints or Hints())
        return self._table(as_data(X), has_names(X), hints or Hints())

    def _table(self, data: Any, named: bool, hints: Hints) -> "Table":
        if self.named and named:
            wanted = [column.name for column in self.used]
            found = dict(zip(wanted, (find_name(name, data.columns) for name in wanted), strict=True))
            if absent := [name for name in wanted if found[name] is None]:
                raise InputError(f"The model needs {listed(absent)}, but the columns are {listed(data.columns)}.")
            return Table(typed([data[found[name]].alias(name) for name in wanted], self.used, hints), self)
        if data.shape[1] != self.width:
            raise InputError(
                f"X has {data.shape[1]} features, but kernevo is expecting {self.width} features as input."
            )
        if not isinstance(data, pl.DataFrame):
            if not self.columns:
                return Table(data, self)
            data = pl.from_numpy(data.toarray() if hasattr(data, "toarray") else data, orient="row")
        columns = self.columns or [Column(name, "number", spelling=".") for name in self.names]
        cells = [data[:, k].alias(column.name) for k, column in enumerate(columns) if column.used]
        frame = typed(cells, [column for column in columns if column.used], hints)
        return Table(frame if self.columns else frame.to_numpy(), self)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that have been read: a matrix, or a frame of the used columns, with floats for numbers and dates."""

    data: Any
    schema: Schema

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        is_mask = isinstance(rows, np.ndarray) and rows.dtype == bool
        return replace(self, data=self.data[np.flatnonzero(rows) if is_mask else rows])  # type: ignore[arg-type]

    def column(self, name: str) -> np.ndarray:
        """A used column of a frame: floats with NaN for a gap, or for a category text with None."""
        return np.asarray(self.data[name].to_numpy())

    def numbers(self) -> np.ndarray:
        """The columns of `schema.numeric`, dense and of shape (n_rows, n_numeric), with NaN for a gap."""
        if isinstance(self.data, pl.DataFrame):
            columns = [self.column(name) for name in self.schema.numeric]
            return np.array(columns, dtype=float).reshape(len(columns), len(self)).T
        return np.asarray(self.data.toarray() if hasattr(self.data, "toarray") else self.data)


def find_name(name: str, names: Sequence[str]) -> str | None:
    """The name itself, or the only one that differs from it just in case and spacing."""
    if name in names:
        return name
    near = [other for other in names if plain_name(other) == plain_name(name)]
    return near[0] if len(near) == 1 else None


def require_name(name: str, names: Sequence[str], role: str) -> str:
    found = find_name(name, names)
    if found is None:
        import difflib

        near = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {quoted(near[0])}?" if near else f"The columns are {listed(names, 30)}."
        raise InputError(f"There is no column {quoted(name)} for {role}. {hint}")
    return found


def plain_name(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())


def stored_numbers(cells: pl.Series, kind: str | None = None) -> pl.Series | None:
    """The floats of a column that is not stored as text. Dates and durations are in seconds."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us") / 1e6
    if cells.dtype in (pl.Duration, pl.Time):
        return cells.cast(pl.Duration("us")).dt.total_microseconds() / 1e6
    if kind == "date" and (cells.dtype.is_numeric() or cells.dtype == pl.String):
        return numbered_dates(cells)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).fill_nan(None)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        raise InputError(
            f"Column {quoted(cells.name)} holds {cells.dtype} values, not single numbers or text. Drop it."
        )
    return None


def spelled(cells: pl.Series, kind: str) -> SpelledNumbers | SpelledDates:
    text = as_text(cells)
    if kind == "date":
        return SpelledDates(text)
    truths = text.str.to_lowercase()
    if text.count() and truths.drop_nulls().is_in(["true", "false"]).all():
        text = (truths == "true").cast(pl.Int8).cast(pl.String)
    return SpelledNumbers(text)


def shared_evidence(readings: Iterable[SpelledNumbers | SpelledDates], kind: type) -> str | None:
    """The spelling that a table's columns agree on."""
    seen = {reading.evidence for reading in readings if isinstance(reading, kind)} - {None}
    return seen.pop() if len(seen) == 1 else None


def typed(series: Sequence[pl.Series], columns: Sequence[Column], hints: Hints) -> pl.DataFrame:
    """Cells as their columns' types. The cells settle their own spelling where they can; else the stored one holds."""
    values = {}
    readings = {}
    for cells, column in zip(series, columns, strict=True):
        if (numbers := stored_numbers(cells, column.type)) is not None and column.type != "category":
            values[column.name] = numbers
        elif column.type == "category":
            values[column.name] = as_text(cells)
        else:
            readings[column] = spelled(cells, column.type)
    shared = {kind: shared_evidence(readings.values(), kind) for kind in (SpelledNumbers, SpelledDates)}
    for column, reading in readings.items():
        forced, usual = (hints.date_order, "mdy") if column.type == "date" else (hints.decimal, ".")
        read = reading.values(forced or reading.evidence or shared[type(reading)] or column.spelling or usual)
        strays = reading.cells.filter(read.is_null()).drop_nulls()
        if len(strays):
            words = listed(strays.unique(maintain_order=True), 3)
            fault = f"Column {quoted(column.name)} should hold {column.type}s, but has {words}"
            if 2 * len(strays) > reading.cells.count() and not column.strays:
                raise InputError(f"{fault}.")
            warn(f"{fault}: {counted(len(strays), 'cell')} taken as missing.")
        values[column.name] = read
    return pl.DataFrame({column.name: values[column.name] for column in columns})
