"""One column as NumPy, pandas, polars or Arrow stores it.

Values are only copied and cast here. Nothing builds a polars expression, whose threads are dead in a forked child.
"""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from kernevo.errors import InputError, quoted
from kernevo.tables.columns.text import Text
from kernevo.tables.columns.zones import zone_name

if TYPE_CHECKING:
    import polars as pl

_SAMPLE = 200
_SECOND = np.timedelta64(1, "s")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class Storage(Enum):
    NUMBER = auto()
    TRUTH = auto()
    DURATION = auto()
    DATE = auto()
    TEXT = auto()


@dataclass(eq=False)
class Cells:
    """A column before it has a type.

    Attributes
    ----------
    numbers
        With NaN for a gap, and seconds for a date or a duration. It is None for text.
    spell
        Gives the cells as text, with None for a gap.
    cast, factorize
        Faster routes that the column's library may offer: to floats, and to codes with the distinct cells.
    declared
        The type that its source states, as a categorical does.
    unit, zone, spelling
        Those of stored numbers and dates, where the source tells.
    written
        The text from which `read_table` made these numbers or dates. `is_guess` says that it guessed the spelling.
    is_nested
        Whether it has Python objects such as lists, of which only the text is kept.
    """

    name: str
    storage: Storage
    numbers: np.ndarray | None
    spell: Callable[[], list[str | None]]
    cast: Callable[[], np.ndarray] | None = None
    factorize: Callable[[], tuple[np.ndarray, list[str | None]]] | None = None
    declared: str = ""
    unit: str = ""
    zone: str = ""
    spelling: str = ""
    written: "Cells | None" = None
    is_guess: bool = False
    is_nested: bool = False

    @cached_property
    def texts(self) -> list[str | None]:
        return self.spell()

    @cached_property
    def text(self) -> Text:
        if self.factorize is None:
            return Text.of(self.texts)
        codes, distinct = self.factorize()
        return Text.of(distinct)[codes]

    @cached_property
    def sample(self) -> "Cells":
        """Enough of the filled cells to tell that the column is not of some type, before all of them are read."""
        filled: list[str | None] = list(filter(None, self.texts))
        return from_texts(self.name, filled[:: 1 + len(filled) // _SAMPLE])

    def is_empty(self) -> np.ndarray:
        return self.text.codes == 0 if self.numbers is None else np.isnan(self.numbers)

    def cell(self, row: int) -> str:
        return (self.texts[row] or "").strip()


def from_texts(name: str, texts: list[str | None]) -> Cells:
    return Cells(name, Storage.TEXT, None, lambda: texts)


def from_numpy(name: str, values: np.ndarray) -> Cells:
    if isinstance(values, np.ma.MaskedArray):
        values = unmasked(values)
    kind = values.dtype.kind
    if kind == "c":
        raise InputError(f"Complex data not supported, as in column {quoted(name)}.")
    if values.ndim != 1:
        raise InputError(f"Column {quoted(name)} must have one value in each row, but has the shape {values.shape}.")
    if kind in "fiub":
        storage = Storage.TRUTH if kind == "b" else Storage.NUMBER
        return Cells(name, storage, values.astype(float, copy=False), partial(_number_texts, values))
    if kind == "M":
        seconds = _seconds(values.astype("M8[us]") - np.datetime64(0, "us"))
        return Cells(name, Storage.DATE, seconds, partial(_date_texts, values))
    if kind == "m":
        seconds = _seconds(values)
        return Cells(name, Storage.DURATION, seconds, partial(_number_texts, seconds))
    return from_objects(name, values.tolist())


def from_objects(name: str, cells: list[Any]) -> Cells:
    if set(map(type, cells)) <= {str, type(None)}:
        return from_texts(name, cells)
    cells = [None if is_gap(cell) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and all(issubclass(kind, timedelta | np.timedelta64) for kind in kinds):
        return from_numpy(name, np.array(cells, dtype="m8[us]"))
    if kinds and kinds <= {bool, np.bool_}:
        return Cells(name, Storage.TRUTH, np.array(cells, dtype=float), partial(_texts, cells))
    if all(issubclass(kind, Real | Decimal) for kind in kinds):
        return Cells(name, Storage.NUMBER, np.array(cells, dtype=float), partial(_texts, cells))
    is_nested = any(issubclass(kind, list | tuple | dict | np.ndarray) for kind in kinds)
    return replace(from_texts(name, mixed_texts(cells, has_decimal_commas(cells))), is_nested=is_nested)


def is_polars(value: object, *kinds: str) -> bool:
    """Whether the value is an instance of one of these polars classes. It never imports polars."""
    polars = sys.modules.get("polars")
    return polars is not None and any(isinstance(value, getattr(polars, kind, ())) for kind in kinds)


def from_polars(name: str, series: "pl.Series") -> Cells:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.String):
        return Cells(name, Storage.TEXT, None, series.to_list, cast=partial(_cast, series))
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return Cells(name, Storage.TEXT, None, series.to_list, declared="category")
    if dtype.is_nested():
        raise InputError(f"Column {quoted(name)} holds {dtype} values, not single numbers or text. Drop it.")
    if isinstance(dtype, pl.Time):
        microseconds = series.to_physical().to_numpy() // 1000
        return Cells(name, Storage.DATE, microseconds / 1e6, partial(_listed_texts, series))
    if isinstance(dtype, pl.Int128 | pl.Decimal):
        return from_objects(name, series.to_list())
    cells = from_numpy(name, series.to_numpy())
    if dtype.is_integer() and series.null_count():  # as floats, long codes would lose digits
        cells.spell = partial(_listed_texts, series)
    if isinstance(dtype, pl.Datetime):
        cells.zone = dtype.time_zone or ""
    return cells


def from_arrow(name: str, array: Any) -> Cells:
    from pyarrow import types

    kind = array.type
    if types.is_nested(kind):
        raise InputError(f"Column {quoted(name)} holds {kind} values, not single numbers or text. Drop it.")
    if types.is_timestamp(kind):
        return replace(from_numpy(name, array.to_numpy(zero_copy_only=False)), zone=kind.tz or "")
    is_whole = types.is_integer(kind) and not array.null_count
    if is_whole or types.is_floating(kind) or types.is_date(kind) or types.is_duration(kind):
        return from_numpy(name, array.to_numpy(zero_copy_only=False))
    return replace(from_objects(name, array.to_pylist()), declared="category" if types.is_dictionary(kind) else "")


def from_pandas(name: str, series: Any) -> Cells:
    dtype = series.dtype

    def spell() -> list[str | None]:
        return _texts(objects_of(series).tolist())

    if isinstance(dtype, np.dtype):
        return from_numpy(name, series.to_numpy())
    if hasattr(dtype, "pyarrow_dtype"):
        return from_arrow(name, series.array.__arrow_array__())
    if dtype.name in ("str", "string") and dtype.storage == "pyarrow":
        return Cells(name, Storage.TEXT, None, lambda: objects_of(series).tolist(), factorize=partial(_factors, series))
    if dtype.name == "category":
        return replace(from_objects(name, objects_of(series).tolist()), declared="category")
    if dtype.kind == "M":
        return replace(from_numpy(name, series.dt.tz_convert(None).to_numpy()), zone=zone_name(dtype.tz))
    if dtype.kind == "f":
        return from_numpy(name, series.to_numpy(dtype=getattr(dtype, "numpy_dtype", float), na_value=np.nan))
    if dtype.name.startswith("period"):
        return replace(from_numpy(name, series.dt.start_time.to_numpy()), spell=spell)
    if dtype.name.startswith("interval"):
        middles = from_pandas(name, type(series)(series.array.mid))
        if middles.numbers is not None and not np.isinf(middles.numbers).any():
            return replace(middles, spell=spell)
    return from_objects(name, objects_of(series).tolist())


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


def text_of(cell: Any) -> str:
    """A cell as text. 3.0 is "3", so that a code is the same however it is stored."""
    if type(cell) is str:
        return cell
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if type(cell).__name__ == "Period":
        cell = cell.start_time
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def has_decimal_commas(cells: Sequence[Any]) -> bool:
    return bool(_DECIMAL_COMMA.search("\n".join(cell for cell in cells if type(cell) is str)))


def mixed_texts(cells: Sequence[Any], beside_commas: bool) -> list[str | None]:
    """Spells a column that mixes stored numbers and text. Where its point could be misread, 1.234 becomes 1234e-3."""
    texts = _texts(cells)
    if 2 * sum(text[-1].isdigit() for text in texts if text) < sum(map(bool, texts)):  # these are levels
        return texts
    for row, (cell, text) in enumerate(zip(cells, texts, strict=True)):
        is_fraction = isinstance(cell, float | Decimal) and text and "." in text and "e" not in text.lower()
        if text and is_fraction and (beside_commas or _MAY_BE_THOUSANDS.fullmatch(text)):
            whole, decimals = text.split(".")
            texts[row] = f"{int(whole + decimals)}e-{len(decimals)}"
    return texts


def _factors(series: Any) -> tuple[np.ndarray, list[str | None]]:
    """pandas gives a gap the code −1, so None is put last among the distinct cells."""
    codes, distinct = series.array.factorize()
    return codes, [*distinct.to_numpy(dtype=object), None]


def _cast(series: "pl.Series") -> np.ndarray:
    return series.cast(float, strict=False).to_numpy()


def _seconds(durations: np.ndarray) -> np.ndarray:
    return np.asarray(durations.astype("m8[us]") / _SECOND)


def _texts(cells: Sequence[Any]) -> list[str | None]:
    return [None if is_gap(cell) else text_of(cell) for cell in cells]


def _listed_texts(series: "pl.Series") -> list[str | None]:
    return _texts(series.to_list())


def _number_texts(values: np.ndarray) -> list[str | None]:
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array(_texts(list(distinct)), dtype=object)[codes].tolist()


def _date_texts(values: np.ndarray) -> list[str | None]:
    if values.dtype != "M8[D]":
        values = values.astype("M8[us]")
    return [None if text == "NaT" else text.replace("T", " ") for text in np.datetime_as_string(values).tolist()]
