"""`read_table`: a file as a polars frame or a sparse matrix, and its target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from kernevo.output.files import PathLike
from kernevo.tables.coded_text import Text
from kernevo.tables.formats.source import FileLayout
from kernevo.tables.frames import Frame, polars_frame
from kernevo.tables.inference import ReadColumn, given_types, read_columns
from kernevo.tables.provenance import ColumnSource, checksum_of, note_access, note_columns, note_index_base
from kernevo.tables.reading import read_cells
from kernevo.tables.roles import Roles, check_features, target_of
from kernevo.tables.schema import Hints
from kernevo.tables.stored import Storage, Stored, from_polars
from kernevo.tables.targets import Target
from kernevo.tables.training_file import features_of


def read_table(
    path: PathLike,
    target: str | None = None,
    *,
    column_types: Mapping[str, str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    **layout: Any,
) -> tuple[Any, np.ndarray]:
    """Reads the features and the target from a CSV, Excel, Parquet, ARFF or LIBSVM file.

    Parameters
    ----------
    path : str or path
        The file. Its format is recognised by its content.
    target : str, optional
        The name of the target's column. By default it is the last column.
    column_types : dict, optional
        "number", "category", "date", "identifier", "text", "smiles" or "sequence", by column name. Other columns' types
        are inferred. A frame cannot mark the last four, so give those to the estimator too.
    decimal : {".", ","}, optional
        The decimal mark. By default it is inferred.
    date_order : {"dmy", "mdy"}, optional
        Whether the day or the month comes first. By default it is inferred.
    **layout
        What is not to be recognised: `sheet`, `separator`, `encoding`, `header`, `skip_rows`, `all_rows` and `format`.

    Returns
    -------
    X : polars.DataFrame, or scipy.sparse.csr_matrix for LIBSVM
        The other columns, with every row, even one without a target.
    y : ndarray of shape (n_rows,)
        The target, with NaN or None where it is missing.

    Raises
    ------
    InputError
        If the file cannot be read as a table. The message names the cause.
    """
    expected = (target,) if target else ()
    cells = read_cells(path, FileLayout(**layout, expected=expected))
    roles = Roles(target).among(cells.frame.columns)
    hints = Hints(column_types or {}, decimal, date_order, cells.separator)
    assert roles.target
    check_features(cells, roles)
    y = _every_row(target_of(cells, roles.target, None, hints, strict=False))
    if cells.matrix is not None:
        from scipy import sparse

        table = features_of(cells, roles, hints)
        rows = table.data
        # Built from its parts, the matrix gets 32-bit indices, the only kind that scikit-learn's SVC takes.
        matrix = sparse.csr_matrix((rows.data, rows.indices, rows.indptr), shape=rows.shape)
        note_index_base(matrix, table.schema.index_base)
        note_access(matrix, cells.access)
        return matrix, y
    frame = polars_frame(cells.frame)
    typed = _typed_frame(frame.select([name for name in frame.names if name != roles.target]), hints)
    note_access(typed, cells.access)
    return typed, y


def _every_row(target: Target) -> np.ndarray:
    if target.known.all():
        return target.y
    if target.y.dtype.kind in "fi":
        y = np.full(len(target.known), np.nan)
    elif target.y.dtype.kind == "O":
        y = np.full(len(target.known), None, target.y.dtype)  # its metadata marks the labels as settled
    else:
        y = np.full(len(target.known), None, object)
    y[target.known] = target.y
    return y


def _typed_frame(frame: Frame, hints: Hints) -> pl.DataFrame:
    given = given_types(frame, hints.types)
    series = []
    sources = {}
    for stored, read in zip(frame, read_columns(frame, replace(hints, types=given)), strict=True):
        column = read.column
        series.append(_series(stored, read, column.name in given))
        if series[-1].dtype != pl.String and (column.spelling or column.unit or read.has_letters):
            checksum = checksum_of(from_polars(column.name, series[-1]))
            text = stored if read.has_letters else None
            sources[column.name] = ColumnSource(checksum, column.spelling, column.unit, read.guessed, text)
    typed = pl.DataFrame(series)
    note_columns(typed, sources)
    return typed


def _series(stored: Stored, read: ReadColumn, is_given: bool) -> pl.Series:
    name = stored.name
    if isinstance(read.values, Text):
        text = pl.Series(name, read.values.objects().tolist(), pl.String)
        is_stated = read.column.type == "category" and (is_given or stored.storage is Storage.CATEGORY)
        return text.cast(pl.Categorical) if is_stated else text
    if read.column.strays and not is_given:  # nothing is lost: the estimator reads it as numbers in its turn
        return pl.Series(name, Text.of(stored.cells()).objects().tolist(), pl.String)
    if read.column.type == "date":
        microseconds = pl.Series(name, np.round(read.values * 1e6), nan_to_null=True)
        return microseconds.cast(pl.Int64).cast(pl.Datetime("us"))
    return pl.Series(name, np.array(read.values), nan_to_null=True)
