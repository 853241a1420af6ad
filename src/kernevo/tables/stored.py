"""One column as NumPy, pandas, polars or Arrow stores it.

Values are only copied and cast here. Nothing builds a polars expression, whose threads are dead in a forked child.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from kernevo.errors import InputError, quoted
from kernevo.tables.coded_text import Text

if TYPE_CHECKING:
    import polars as pl

_SECOND = np.timedelta64(1, "s")


class Storage(Enum):
    NUMBER = auto()
    TRUTH = auto()
    DURATION = auto()
    DATE = auto()
    TEXT = auto()
    CATEGORY = auto()


@dataclass(frozen=True, eq=False)
class Stored:
    """A column. `numbers` has NaN for a gap and seconds for a date or duration, and is None for text.

    `cells` gives the column as text, afresh, so that a table's cells are never all in memory as Python strings.
    `exact` has the value of each such text that stands for a number stored among other things.
    `cast` gives text as the floats that its library reads in it, with NaN elsewhere.
    `factors` gives each row's code and the distinct cells, where its library is quicker at that.
    """

    name: str
    storage: Storage
    numbers: np.ndarray | None
    cells: Callable[[], list[str | None]]
    exact: Mapping[str, float] = field(default_factory=dict)
    cast: Callable[[], np.ndarray] | None = None
    factors: Callable[[], tuple[np.ndarray, list[str | None]]] | None = None

    def text(self) -> Text:
        if self.factors is None:
            return Text.of(self.cells())
        codes, distinct = self.factors()
        return Text.of(distinct)[codes]

    def cell(self, row: int) -> str:
        return (self.cells()[row] or "").strip()


def from_numpy(name: str, values: np.ndarray) -> Stored:
    if isinstance(values, np.ma.MaskedArray):
        values = unmasked(values)
    kind = values.dtype.kind
    if kind == "c":
        raise InputError(f"Complex data not supported, as in column {quoted(name)}.")
    if values.ndim != 1:
        raise InputError(f"Column {quoted(name)} must have one value in each row, but has the shape {values.shape}.")
    if kind in "fiub":
        storage = Storage.TRUTH if kind == "b" else Storage.NUMBER
        return Stored(name, storage, values.astype(float, copy=False), partial(_number_cells, values))
    if kind == "M":
        seconds = _seconds(values.astype("M8[us]") - np.datetime64(0, "us"))
        return Stored(name, Storage.DATE, seconds, partial(_date_cells, values))
    if kind == "m":
        seconds = _seconds(values)
        return Stored(name, Storage.DURATION, seconds, partial(_number_cells, seconds))
    return from_objects(name, values.tolist())


def from_objects(name: str, cells: list[Any]) -> Stored:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return Stored(name, Storage.TEXT, None, lambda: cells)
    cells = [None if is_gap(cell) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    as_text = partial(_object_cells, cells)
    if kinds and all(issubclass(kind, timedelta | np.timedelta64) for kind in kinds):
        return from_numpy(name, np.array(cells, dtype="m8[us]"))
    if kinds and kinds <= {bool, np.bool_}:
        return Stored(name, Storage.TRUTH, np.array(cells, dtype=float), as_text)
    if all(issubclass(kind, Real | Decimal) for kind in kinds):
        return Stored(name, Storage.NUMBER, np.array(cells, dtype=float), as_text)
    exact = {_cell_text(cell): float(cell) for cell in cells if isinstance(cell, float | Decimal)}
    return Stored(name, Storage.TEXT, None, as_text, exact)


def is_polars(value: object, *kinds: str) -> bool:
    """Whether it is of one of these classes of polars. That is not imported for rows that come without it."""
    polars = sys.modules.get("polars")
    return polars is not None and any(isinstance(value, getattr(polars, kind, ())) for kind in kinds)


def from_polars(name: str, series: "pl.Series") -> Stored:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.String):
        return Stored(name, Storage.TEXT, None, series.to_list, cast=partial(_cast, series))
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return Stored(name, Storage.CATEGORY, None, series.to_list)
    if dtype.is_nested():
        raise InputError(f"Column {quoted(name)} holds {dtype} values, not single numbers or text. Drop it.")
    if isinstance(dtype, pl.Time):
        nanoseconds = series.to_physical().to_numpy()
        microseconds = np.floor(nanoseconds / 1e3)
        seconds = microseconds / 1e6
        return Stored(name, Storage.DATE, seconds, lambda: _object_cells(series.to_list()))
    if isinstance(dtype, pl.Int128 | pl.Decimal):
        return from_objects(name, series.to_list())
    column = from_numpy(name, series.to_numpy())
    if dtype.is_integer():  # beside a gap, long codes would lose digits as floats
        return replace(column, cells=lambda: _object_cells(series.to_list()))
    return column


def from_arrow(name: str, array: Any) -> Stored:
    from pyarrow import types

    kind = array.type
    if types.is_nested(kind):
        raise InputError(f"Column {quoted(name)} holds {kind} values, not single numbers or text. Drop it.")
    if types.is_floating(kind) or types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return from_numpy(name, array.to_numpy(zero_copy_only=False))
    if types.is_integer(kind) and not array.null_count:
        return from_numpy(name, array.to_numpy(zero_copy_only=False))
    column = from_objects(name, array.to_pylist())
    return _as_category(column) if types.is_dictionary(kind) else column


def from_pandas(name: str, series: Any) -> Stored:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(name, series.to_numpy())
    if hasattr(dtype, "pyarrow_dtype"):
        return from_arrow(name, series.array.__arrow_array__())
    if dtype.name in ("str", "string") and dtype.storage == "pyarrow":
        cells = cache(lambda: objects_of(series).tolist())
        return Stored(name, Storage.TEXT, None, cells, factors=partial(_factors, series))
    if dtype.name == "category":
        return _as_category(from_objects(name, objects_of(series).tolist()))
    if dtype.kind == "M":
        return from_numpy(name, series.dt.tz_convert(None).to_numpy())
    if dtype.kind == "f":
        return from_numpy(name, series.to_numpy(dtype=getattr(dtype, "numpy_dtype", float), na_value=np.nan))
    if dtype.name.startswith("period"):
        starts = from_numpy(name, series.dt.start_time.to_numpy())
        return replace(starts, cells=lambda: _object_cells(objects_of(series).tolist()))
    if dtype.name.startswith("interval"):
        middles = from_pandas(name, type(series)(series.array.mid))
        if middles.numbers is not None and not np.isinf(middles.numbers).any():
            return replace(middles, cells=lambda: _object_cells(objects_of(series).tolist()))
    return from_objects(name, objects_of(series).tolist())


def _factors(series: Any) -> tuple[np.ndarray, list[str | None]]:
    """A gap has the code −1, and so is the last cell."""
    codes, distinct = series.array.factorize()
    return codes, [*distinct.to_numpy(dtype=object), None]


def objects_of(series: Any) -> np.ndarray:
    """A pandas column as objects, with None for each of pandas' kinds of missing value."""
    values: np.ndarray = series.to_numpy(dtype=object, copy=True)
    values[np.asarray(series.isna())] = None
    return values


def unmasked(array: np.ndarray) -> np.ndarray:
    """A plain array, with NaN, NaT or None for each masked value."""
    mask = np.ma.getmaskarray(array)
    data = np.ma.getdata(array)
    if not mask.any():
        return data
    has_missing_value = array.dtype.kind in "fcmM"
    values = np.array(data, dtype=None if has_missing_value else object)
    values[mask] = None
    return values


def is_gap(cell: object) -> bool:
    """Whether a Python object is one of the libraries' missing values."""
    if cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64) and bool(cell != cell)


def _cast(series: "pl.Series") -> np.ndarray:
    return series.cast(float, strict=False).to_numpy()


def _as_category(column: Stored) -> Stored:
    exact = column.exact
    if column.storage is Storage.NUMBER:
        exact = {cell: float(cell) for cell in set(column.cells()) if cell}
    return Stored(column.name, Storage.CATEGORY, None, column.cells, exact)


def _seconds(durations: np.ndarray) -> np.ndarray:
    return np.asarray(durations.astype("m8[us]") / _SECOND)


def _number_cells(values: np.ndarray) -> list[str | None]:
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array(_object_cells(list(distinct)), dtype=object)[codes].tolist()


def _date_cells(values: np.ndarray) -> list[str | None]:
    if values.dtype != "M8[D]":
        values = values.astype("M8[us]")
    return [None if text == "NaT" else text.replace("T", " ") for text in np.datetime_as_string(values).tolist()]


def _object_cells(cells: list[Any]) -> list[str | None]:
    return [None if is_gap(cell) else _cell_text(cell) for cell in cells]


def _cell_text(cell: Any) -> str:
    """A cell as text. 3.0 is "3", so that a code is the same however it is stored."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if type(cell).__name__ == "Period":
        cell = cell.start_time
    return cell.isoformat() if isinstance(cell, date) else str(cell)
