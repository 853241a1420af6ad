"""New rows, read as a model's training rows were: which of their columns is which of the model's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kernevo.data.features import SparseRows
from kernevo.errors import InputError, counted, listed, warn
from kernevo.tables.columns.cells import Cells, Storage, from_numpy, from_objects
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.frames import (
    Data,
    Frame,
    as_data,
    as_frame,
    has_default_names,
    has_integer_names,
    is_column,
    notes_of,
)
from kernevo.tables.columns.reader import ColumnReader, Reading
from kernevo.tables.columns.schema import Schema, Table


def new_table(X: Any, schema: Schema, unread: frozenset[str] = frozenset()) -> Table:
    """Reads rows that are all at hand.

    Parameters
    ----------
    X : frame, array, sparse matrix or Table
        The rows. Columns are matched by name where both sides have names, and else by place.
    schema : Schema
        That of the training rows.
    unread : frozenset of str
        Used columns that the rows may lack. They then come out empty, and nothing odd in them is warned of.
    """
    if isinstance(X, Table) and (X.schema is schema or X.schema == schema):
        return X
    access = X.access if isinstance(X, Table) else notes_of(X).access
    if (shift := _libsvm_shift(X, schema)) is not None:
        X, n_outside = in_model_columns(X, shift, schema)
        warn_of_outside(n_outside)
    data = matched(X, schema, unread)
    if not isinstance(data, Frame):
        return replace(Table.of_matrix(data, schema), access=access)
    reader = ColumnReader(schema.inputs, Hints(), unread)
    readings = reader.parse(data)
    reader.spellings.count(readings)
    table = table_of(reader, schema, data, readings)
    reader.warn()
    return replace(table, access=access)


def table_of(reader: ColumnReader, schema: Schema, frame: Frame, readings: list[Reading]) -> Table:
    """Builds a table from the next chunk of rows, whose cells the reader has parsed into `readings`."""
    values = dict(zip((column.name for column in schema.inputs), reader.values(frame, readings), strict=True))
    table = Table.of(schema, frame.height, values)
    for place in np.flatnonzero(np.isinf(table.data).any(axis=0)):
        table.data[:, place] = reader.finite(schema.numeric[place], table.data[:, place])
    return replace(table, absent=frame.absent)


def warn_of_outside(count: int) -> None:
    if count:
        warn(f"Ignored {counted(count, 'value')} at indices that the training file does not reach.")


def matched(X: Any, schema: Schema, unread: frozenset[str]) -> Data:
    """The model's used columns of X, in the model's order. A matrix stays a matrix if the model was fitted on one.

    Rows with named columns may lack the `unread` ones.
    """
    if isinstance(X, Table):
        X = _data_of(X)
    if isinstance(X, list) and not X and schema.named:  # of dicts
        X = {column.name: [] for column in schema.used}
    data = as_data([X] if _is_one_row(X, schema, unread) else X)
    if has_default_names(X) and schema.named and _are_positions(schema, data.shape[1]):
        data = replace(as_frame(data), names=[str(k) for k in range(data.shape[1])], named=True)
    is_named = isinstance(data, Frame) and data.named
    return _in_order(data, schema, unread, is_numbered=is_named and has_integer_names(X))


def _is_one_row(X: Any, schema: Schema, unread: frozenset[str]) -> bool:
    """Whether X is a dict with a single cell for each column that the model reads, whatever else it holds."""
    if not isinstance(X, Mapping) or not schema.named:
        return False
    needed = (column.name for column in schema.used if column.name not in unread)
    return all(name in X and not is_column(X[name]) for name in needed)


def _in_order(data: Data, schema: Schema, unread: frozenset[str], is_numbered: bool) -> Data:
    """Picks the model's columns by name, by number or by place. `is_numbered` says that the names were integers."""
    if isinstance(data, Frame) and data.named:
        if is_numbered and schema.named and not any(name.isdecimal() for name in schema.names):
            _warn_of_order(data, schema.names)
        elif schema.named:
            return _by_name(data, schema, unread)
        elif schema.numbered and (is_numbered or any(map(str.isdecimal, data.names))):
            data = _by_number(data, schema.width)
    if data.shape[1] != schema.width:
        raise InputError(f"X has {data.shape[1]} features, but kernevo is expecting {schema.width} features as input.")
    if not schema.columns:
        return data
    frame = as_frame(data)
    return frame.select([name for name, column in zip(frame.names, schema.columns, strict=True) if column.used])


def in_model_columns(matrix: SparseRows, first_index: int, schema: Schema) -> tuple[SparseRows, int]:
    """Shifts LIBSVM rows that start at `first_index` into a model's columns, and counts the values left outside."""
    from scipy import sparse

    if schema.named:
        raise InputError("This is a LIBSVM file, but the model was fitted on named columns.")
    entries = sparse.coo_array(matrix)
    places = entries.col + first_index - (schema.index_base or 0)
    inside = (places >= 0) & (places < schema.width)
    shape = matrix.shape[0], schema.width
    rows = sparse.csr_array((entries.data[inside], (entries.row[inside], places[inside])), shape=shape)
    return rows, int((entries.data[~inside] != 0).sum())


def _libsvm_shift(X: Any, schema: Schema) -> int | None:
    """The `first_index` with which to align X, if it is a LIBSVM file from `read_table` that needs it."""
    base = notes_of(X).index_base
    if base is None or schema.named:
        return None
    if schema.index_base is not None:
        return base
    if X.shape[1] == schema.width:
        return None
    warn(
        f"The LIBSVM rows have {X.shape[1]:,} columns and the model {schema.width:,}. The model does not know the "
        f"index of its first column, which is taken to be {base}, as in these rows."
    )
    return 0


def _data_of(table: Table) -> Data:
    """Turns a table that was read under another schema back into a frame or a matrix."""
    used = table.schema.used

    def column(k: int) -> Cells:
        own = used[k]
        if not own.is_numeric:
            return from_objects(own.name, table.column(own.name).tolist())
        cells = from_numpy(own.name, table.column(own.name))
        return replace(cells, storage=Storage.DATE, zone="UTC") if own.name in table.schema.dates else cells

    return Frame([own.name for own in used], len(table), column, table.schema.named) if used else table.data


def _are_positions(schema: Schema, width: int) -> bool:
    """Whether the model's columns have names such as 2 and 0, which a frame with default names has too."""
    names = schema.names if width == schema.width else [column.name for column in schema.used]
    return set(names) <= set(map(str, range(width)))


def _by_name(frame: Frame, schema: Schema, unread: frozenset[str]) -> Frame:
    """Picks the model's columns by name. An absent one comes out empty if it is unread or is the time counter."""
    found = {column.name: frame.index.find(column.name) for column in schema.used}
    absent = [name for name, match in found.items() if match is None]
    if needed := [name for name in absent if name not in unread and not schema.column(name).is_time_counter]:
        raise InputError(f"The model needs {listed(needed)}, but the columns are {listed(frame.names)}.")
    names = [name if match is None else match for name, match in found.items()]
    if not absent:
        return frame.select(names)

    def column(k: int) -> Cells:
        if names[k] in frame.index.places:
            return frame[names[k]]
        return from_numpy(names[k], np.full(frame.height, np.nan))

    return replace(frame, names=names, column=column, absent=unread.intersection(absent))


def _by_number(frame: Frame, width: int) -> Frame:
    wanted = [str(k) for k in range(width)]
    if set(wanted) <= set(frame.names):
        return frame.select(wanted)
    _warn_of_order(frame, wanted)
    return frame


def _warn_of_order(frame: Frame, wanted: list[str]) -> None:
    if len(frame.names) == len(wanted):
        warn(f"The model's columns are {listed(wanted)}, but these are {listed(frame.names)}. They are taken in order.")
