"""Whatever a user passes as X, as a frame of cells or a numeric matrix."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from kernevo import limits
from kernevo.data.features import Rows, SparseRows, dense
from kernevo.errors import InputError, listed, quoted
from kernevo.output.files import OPEN_TO_ALL
from kernevo.tables.columns.cells import (
    Cells,
    Storage,
    from_arrow,
    from_numpy,
    from_objects,
    from_pandas,
    from_polars,
    is_gap,
    is_polars,
    unmasked,
)
from kernevo.tables.columns.column import Column
from kernevo.tables.columns.names import Names, place_of

if TYPE_CHECKING:
    import polars as pl

_FEW_ROWS = 8  # a pandas frame of so few rows is quicker to convert whole than by column


@dataclass(frozen=True, eq=False)
class Frame:
    """Columns, each taken from its library only when it is asked for. Those without names are x0, x1 and so on.

    The `absent` ones are empty stand-ins for columns that the rows came without.
    """

    names: list[str]
    height: int
    column: Callable[[int], Cells]
    named: bool = True
    absent: frozenset[str] = frozenset()

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, len(self.names)

    @cached_property
    def index(self) -> Names:
        return Names(self.names)

    def __iter__(self) -> Iterator[Cells]:
        return map(self.column, range(len(self.names)))

    def __getitem__(self, name: str) -> Cells:
        return self.column(self.index.places[name])

    def place(self, label: object, parameter: str) -> int:
        """The place of the column that the user gave for `parameter`, by its name or its position."""
        return place_of(label, self.names if self.named else None, len(self.names), parameter)

    def select(self, names: Sequence[str]) -> "Frame":
        places = [self.index.places[name] for name in names]
        return replace(self, names=list(names), column=lambda k: self.column(places[k]))


Data: TypeAlias = "Frame | Rows"


class Note(NamedTuple):
    """A column of numbers or dates from `read_table`, with how it was read, and its text if a model may need that."""

    series: "pl.Series"
    column: Column
    written: Cells | None
    is_guess: bool  # of the spelling


@dataclass(frozen=True, eq=False)
class FileNotes:
    """What `read_table` saw in a file, and cannot put into a plain frame or matrix.

    Attributes
    ----------
    access
        The widest mode for a model of these rows.
    index_base
        A LIBSVM file's index of the first column.
    """

    access: int = OPEN_TO_ALL
    index_base: int | None = None
    columns: Mapping[str, Note] = field(default_factory=dict)


class FromFile:
    """A frame or a matrix that `read_table` returns. A copy or a slice of one has no notes."""

    notes = FileNotes()


def notes_of(X: object) -> FileNotes:
    return X.notes if isinstance(X, FromFile) else FromFile.notes


def collected(X: Any) -> Any:
    """Computes a lazy polars frame or a Dask frame. Anything else is returned unchanged."""
    if is_polars(X, "LazyFrame"):
        return X.collect()
    if hasattr(type(X), "__dask_graph__"):
        return X.compute()
    return X


def as_data(X: Any) -> Data:
    """Takes rows from any library, as a `Frame`, a float64 array or a CSR matrix."""
    X = collected(X)
    if isinstance(X, Frame):
        return X
    if hasattr(type(X), "tocsr"):
        return _sparse(X)
    if is_polars(X, "DataFrame"):
        return polars_frame(X)
    if _is_pandas_frame(X):
        return _pandas_frame(X)
    if hasattr(type(X), "column_names") and hasattr(type(X), "to_struct_array"):  # Arrow's tables and record batches
        return _named(X.column_names, X.num_rows, lambda name, k: from_arrow(name, X.column(k)))
    if isinstance(X, np.ndarray) and X.dtype.names:
        records = np.atleast_1d(X)
        return _named(X.dtype.names, len(records), lambda name, _: from_numpy(name, records[name]))
    if isinstance(X, Mapping):
        return _dictionary_frame(X)
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = dict.fromkeys(name for row in X for name in row)
        return _dictionary_frame({name: [row.get(name) for row in X] for name in names})
    if hasattr(type(X), "to_frame") and isinstance(X.name, str) and X.name and _are_strings(np.asarray(X)):
        return as_data(X.to_frame())
    if hasattr(type(X), "columns"):
        return _foreign_frame(X)
    return _array(X)


def has_integer_names(X: Any) -> bool:
    """Whether X is a pandas frame whose names are all integers."""
    return _is_pandas_frame(X) and all(isinstance(name, Integral) for name in X.columns)


def has_default_names(X: Any) -> bool:
    """Whether X is a pandas frame with the names 0, 1, 2 and so on, which it has when nobody gave it any."""
    return has_integer_names(X) and list(X.columns) == list(range(len(X.columns)))


def unnamed(count: int) -> list[str]:
    return [f"x{k}" for k in range(count)]


def as_frame(data: Data) -> Frame:
    """Wraps a matrix as a frame of unnamed columns. A frame is returned unchanged."""
    if isinstance(data, Frame):
        return data
    check_width(data.shape[1])
    array = dense(data)
    names = unnamed(array.shape[1])
    return Frame(names, len(array), lambda k: from_numpy(names[k], array[:, k]), named=False)


def polars_frame(X: "pl.DataFrame") -> Frame:
    noted = notes_of(X).columns

    def column(name: str, k: int) -> Cells:
        series = X.to_series(k)
        cells = from_polars(name, series)
        note = noted.get(name)
        if note and note.series.equals(series):  # the user may have changed it in place
            cells.declared = note.column.type
            cells.unit = note.column.unit
            cells.zone = note.column.zone
            cells.spelling = note.column.spelling
            cells.written = note.written
            cells.is_guess = note.is_guess
        return cells

    return _named(X.columns, X.height, column)


def check_width(count: int) -> None:
    if count > limits.TABLE_COLUMNS:
        raise InputError(
            f"The table has {count:,} columns; the limit is {limits.TABLE_COLUMNS:,}. "
            f"A sparse matrix or a LIBSVM file may have {limits.SPARSE_COLUMNS:,}."
        )


def _is_pandas_frame(X: object) -> bool:
    return hasattr(type(X), "iloc") and hasattr(type(X), "columns")


def _named(labels: Sequence[object], height: int, column: Callable[[str, int], Cells]) -> Frame:
    check_width(len(labels))
    names = [str(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"More than one column is named {listed(repeated)}. Give each its own name.")
    return Frame(names, height, lambda k: column(names[k], k))


def _pandas_frame(X: Any) -> Frame | np.ndarray:
    check_width(X.shape[1])
    dtypes = list(X.dtypes)
    places: dict[np.dtype, dict[int, int]] = {}  # for each plain type, from a place in X to one in the type's block
    for k, dtype in enumerate(dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            alike = places.setdefault(dtype, {})
            alike[k] = len(alike)

    @cache
    def block(dtype: np.dtype) -> np.ndarray:
        """All the columns of one plain type at once, since pandas is slow to hand out each."""
        if len(places[dtype]) == len(dtypes):
            return np.asarray(X.to_numpy())
        return np.asarray(X.iloc[:, list(places[dtype])].to_numpy())

    @cache
    def objects() -> np.ndarray:
        return np.asarray(X.to_numpy(dtype=object))

    def column(name: str, k: int) -> Cells:
        dtype = dtypes[k]
        if len(X) <= _FEW_ROWS and isinstance(dtype, np.dtype) and dtype in places:
            return from_numpy(name, objects()[:, k].astype(dtype))
        if len(X) <= _FEW_ROWS and dtype.name in ("object", "str", "string"):
            return from_objects(name, [None if is_gap(cell) else cell for cell in objects()[:, k]])
        if isinstance(dtype, np.dtype) and dtype in places:
            return from_numpy(name, block(dtype)[:, places[dtype][k]])
        return from_pandas(name, X.iloc[:, k])

    if not has_default_names(X):
        return _named(list(X.columns), len(X), column)
    if sum(map(len, places.values())) == len(dtypes):
        return X.to_numpy(dtype=float)
    frame = _named(unnamed(len(dtypes)), len(X), column)
    return _matrix_if_numeric(replace(frame, named=False))


def is_column(value: object) -> bool:
    """Whether a dictionary's value is a column of cells, and not a single cell."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _dictionary_frame(X: Mapping[Any, Any]) -> Frame:
    """A frame from a dictionary whose values are columns, or else the cells of one row."""
    columns = list(X.values())
    if not any(map(is_column, columns)):
        columns = [[cell] for cell in columns]
    for name, cells in zip(X, columns, strict=True):
        is_flat = isinstance(cells, list | tuple | range) or len(getattr(cells, "shape", ())) == 1
        if not is_flat or len(cells) != len(columns[0]):
            raise InputError(f"A dictionary's values must be columns of one length, and {quoted(name)} is not.")

    def column(name: str, k: int) -> Cells:
        cells = columns[k]
        if is_polars(cells, "Series"):
            return from_polars(name, cells)
        if hasattr(cells, "iloc"):
            return from_pandas(name, cells)
        if isinstance(cells, np.ndarray):
            return from_numpy(name, cells)
        return from_objects(name, list(cells))

    height = len(columns[0]) if columns else 0
    return _named(list(X), height, column)


def _foreign_frame(X: Any) -> Frame:
    import narwhals

    try:
        frame = narwhals.from_native(X)
    except TypeError:
        raise InputError(
            f"X is a {type(X).__name__}, which cannot be read. Make it an array, or a pandas or polars frame."
        ) from None
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    return polars_frame(frame.to_polars())


def _array(X: Any) -> Frame | np.ndarray:
    if isinstance(X, str):
        raise InputError(
            f"X is the single string {quoted(X)}. Pass a list with a string for each row, such as [text], or a dict of "
            "one row's cells by column name. A file is read by kernevo.read_table."
        )
    if isinstance(X, np.ma.MaskedArray):
        if X.dtype.kind in "iub":
            X = X.astype(float)
        X = unmasked(X)
    try:
        array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    except ValueError as problem:
        raise InputError(f"X must be a table with as many values in every row ({problem}).") from None
    if array.ndim == 1 and _are_strings(array):  # as scikit-learn's vectorisers take them
        array = array.reshape(-1, 1)
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table of rows and columns, got a {array.ndim}D {type(X).__name__}. Reshape your data with "
            "X.reshape(-1, 1) for a single column, or X.reshape(1, -1) for a single row; a Series has to_frame()."
        )
    check_width(array.shape[1])
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.dtype.kind in "fiub":
        return array.astype(float, copy=False)
    return _matrix_if_numeric(as_frame(array))


def _are_strings(cells: np.ndarray) -> bool:
    """Whether there are cells, and all are text or gaps."""
    return len(cells) > 0 and all(isinstance(cell, str) or str(cell) in ("None", "nan", "<NA>") for cell in cells)


def _matrix_if_numeric(frame: Frame) -> Frame | np.ndarray:
    numbers = []
    for column in frame:
        if column.storage is not Storage.NUMBER or column.declared:
            return frame
        numbers.append(column.numbers)
    return np.array(numbers).T if numbers else frame


def _sparse(X: Any) -> SparseRows:
    from scipy import sparse

    if X.ndim != 2 or X.dtype.kind == "c":
        raise InputError("A sparse X must be a 2D matrix of real numbers. Reshape your data.")
    if X.shape[1] > limits.SPARSE_COLUMNS:
        raise InputError(f"The matrix has {X.shape[1]:,} columns; the limit is {limits.SPARSE_COLUMNS:,}.")
    rows = sparse.csr_array(X, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows
