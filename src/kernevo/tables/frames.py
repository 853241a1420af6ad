"""Whatever a user passes as X, as a polars frame or a numeric matrix."""

from collections import Counter
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from kernevo import limits
from kernevo.errors import InputError, listed, quoted


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and not isinstance(X, np.ndarray)


def has_names(X: Any) -> bool:
    return is_frame(X) and (not hasattr(X, "iloc") or any(isinstance(name, str) for name in X.columns))


def as_data(X: Any) -> Any:
    """A polars frame, a float64 array or a CSR matrix. Columns without names are called x0, x1 and so on."""
    if hasattr(X, "tocsr"):
        return _sparse(X)
    if has_names(X):
        return _frame(X)
    try:
        array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    except ValueError as problem:
        raise InputError(f"X must be a table with as many values in every row ({problem}).") from None
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table of rows and columns, got a {array.ndim}D array. Reshape your data with "
            "X.reshape(-1, 1) for a single column, or X.reshape(1, -1) for a single row."
        )
    check_width(array.shape[1])
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.dtype.kind in "fiub":
        return array.astype(float, copy=False)
    frame = pl.DataFrame([_series(f"x{k}", array[:, k]) for k in range(array.shape[1])])
    return frame.to_numpy() if frame.width and all(kind == pl.Float64 for kind in frame.dtypes) else frame


def check_width(count: int) -> None:
    if count > limits.TABLE_COLUMNS:
        raise InputError(
            f"The table has {count:,} columns; the limit is {limits.TABLE_COLUMNS:,}. "
            f"A sparse matrix or a LIBSVM file may have {limits.SPARSE_COLUMNS:,}."
        )


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed text, with null for an empty cell. 3.0 is "3", so that a code is the same however it is stored."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = cells.cast(pl.String).str.strip_chars().str.normalize("NFC")
    return text.set((text == "").fill_null(False), None)


def case_twins(text: pl.Series) -> dict[str, str]:
    """Each word that differs from a commoner one only in case, with that one. Letters such as "a" and "A" differ."""
    counts = text.drop_nulls().alias("word").value_counts().sort("count", "word", descending=[True, False])
    usual: dict[str, str] = {}
    return {
        word: first
        for word in counts["word"]
        if len(word) > 1 and (first := usual.setdefault(word.casefold(), word)) != word
    }


def _sparse(X: Any) -> Any:
    from scipy import sparse

    if X.ndim != 2 or X.dtype.kind == "c":
        raise InputError("A sparse X must be a 2D matrix of real numbers. Reshape your data.")
    if X.shape[1] > limits.SPARSE_COLUMNS:
        raise InputError(f"The matrix has {X.shape[1]:,} columns; the limit is {limits.SPARSE_COLUMNS:,}.")
    rows = sparse.csr_array(X, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _frame(X: Any) -> pl.DataFrame:
    if hasattr(X, "iloc"):
        names = [str(name) for name in X.columns]
        check_width(len(names))
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"More than one column is named {listed(repeated)}. Give each its own name.")
        return pl.DataFrame([_from_pandas(name, X.iloc[:, k]) for k, name in enumerate(names)])
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    elif not isinstance(X, pl.DataFrame):
        import narwhals

        X = narwhals.from_native(X, eager_only=True).to_polars()
    check_width(X.width)
    return X


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Column by column, because polars' own conversion needs pyarrow."""
    kind = column.dtype.kind
    if kind == "c":
        raise InputError(f"Complex data not supported, as in column {quoted(name)}.")
    if kind in "iu" and not column.hasnans:
        return pl.Series(name, column.to_numpy(dtype=f"{kind}8"))
    if kind in "fiu":
        return pl.Series(name, column.to_numpy(dtype=float, na_value=np.nan))
    if kind in "mM" and isinstance(column.values, np.ndarray):
        return _series(name, column.values)
    series = _series(name, objects_of(column))
    return as_text(series).cast(pl.Categorical) if column.dtype.name == "category" else series


def objects_of(column: Any) -> np.ndarray:
    """A pandas column as objects, with None for each of pandas' kinds of missing value."""
    values: np.ndarray = column.to_numpy(dtype=object, copy=True)
    values[np.asarray(column.isna())] = None
    return values


def _series(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind in "mM":
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
    cells = values.tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str} or kinds == {bool}:
        return pl.Series(name, cells, dtype=pl.Boolean if bool in kinds else pl.String)
    if all(issubclass(kind, Real) for kind in kinds):
        return pl.Series(name, np.array(cells, dtype=float))
    return pl.Series(name, [_cell_text(cell) for cell in cells], dtype=pl.String)


def _cell_text(cell: Any) -> str | None:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell):
        return None
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return cell.isoformat() if isinstance(cell, date) else str(cell)
