"""`read_table`: a file as a polars frame or a sparse matrix, and its target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from kernevo.errors import warn
from kernevo.output.files import PathLike
from kernevo.tables.columns.column import TYPES, AmbiguityError, Column, Hints, Values
from kernevo.tables.columns.frames import FileNotes, Frame, FromFile, Note, polars_frame
from kernevo.tables.columns.inference import learned, training_reader, types_without_strings
from kernevo.tables.columns.targets import Target
from kernevo.tables.columns.text import Text
from kernevo.tables.files.formats import read_whole
from kernevo.tables.files.source import FileLayout
from kernevo.tables.roles import Roles, check_features, features_of, target_of


class FileFrame(FromFile, pl.DataFrame):
    """A polars frame with notes on its file."""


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
    chunk = read_whole(path, FileLayout(**layout, expected=expected))
    roles = Roles(target).among(chunk.frame.columns)
    hints = Hints(column_types or {}, decimal, date_order, chunk.separator)
    assert roles.target
    check_features(chunk, roles)
    y = _every_row(target_of(chunk, roles.target, None, hints, strict=False))
    if chunk.matrix is not None:
        from kernevo.tables.file_matrix import FileMatrix

        return FileMatrix.of(features_of(chunk, roles, hints), chunk.access), y
    frame = polars_frame(chunk.frame)
    return _typed_frame(frame.select([name for name in frame.names if name != roles.target]), hints, chunk.access), y


def _every_row(target: Target) -> np.ndarray:
    if target.known.all():
        return target.y
    if target.y.dtype.kind in "fi":
        y = np.full(len(target.known), np.nan)
    else:
        y = np.full(len(target.known), None, target.y.dtype if target.y.dtype.kind == "O" else object)
    y[target.known] = target.y
    return y


def _typed_frame(frame: Frame, hints: Hints, access: int) -> FileFrame:
    """Builds the typed frame. Strings stay plain text, as does a column that an estimator or a model must judge."""
    is_plain = {name: kind in TYPES and TYPES[kind].holds_strings for name, kind in hints.types.items()}
    hints = replace(hints, types={name: "identifier" if is_plain[name] else hints.types[name] for name in is_plain})
    reader, readings = training_reader(frame, hints, types_without_strings())
    columns = []
    noted = {}
    for place, parsed in enumerate(readings):
        name = frame.names[place]
        try:
            values = reader.settled(frame, place, parsed)
        except AmbiguityError as problem:
            warn(f"{problem} It stays text, which a model reads as it read its training rows.")
            columns.append(_text_series(name, frame.column(place).text))
            continue
        column = learned(reader, place, values)
        columns.append(_series(frame, column, values))
        if column.is_numeric and columns[-1].dtype != pl.String:
            is_guess = place in reader.spellings.guesses
            needs_text = is_guess or parsed.is_marked or column.type == "date"
            noted[name] = Note(columns[-1], column, frame.column(place) if needs_text else None, is_guess)
    reader.warn()
    typed_frame = FileFrame(columns)
    typed_frame.notes = FileNotes(access, columns=noted)
    return typed_frame


def _series(frame: Frame, column: Column, values: Values) -> pl.Series:
    if isinstance(values, Text):
        is_stated = column.type == "category" and (column.is_given or frame[column.name].declared)
        return _text_series(column.name, values).cast(pl.Categorical if is_stated else pl.String)
    if column.strays and not column.is_given:  # nothing is lost: the estimator reads it as numbers in its turn
        return _text_series(column.name, frame[column.name].text)
    if column.type != "date":
        return pl.Series(column.name, values.copy(), nan_to_null=bool(column.missing))
    microseconds = pl.Series(column.name, np.round(values * 1e6), nan_to_null=True).cast(pl.Int64, strict=False)
    zone = column.zone if "/" in column.zone else column.zone and "UTC"  # polars has no zone for a mere offset
    return microseconds.cast(pl.Datetime("us", zone or None))


def _text_series(name: str, text: Text) -> pl.Series:
    return pl.Series(name, [None, *text.values[1:]], pl.String).gather(text.codes)
