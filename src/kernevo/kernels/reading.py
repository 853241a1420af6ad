"""What a kernel by itself makes of a matrix or a data frame: the numbers as given, with dates and durations in days.

A model's kernel reads tables as its model does.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.data.features import ColumnError, Features, Rows, dense, is_sparse
from kernevo.data.times import SECONDS_A_DAY
from kernevo.errors import InputError, listed, quoted, recorded_warnings
from kernevo.kernels.inputs import Codes, Input, Reader
from kernevo.kernels.string_inputs import string_features
from kernevo.tables.columns.cells import Storage
from kernevo.tables.columns.column import TYPES, Column, Hints
from kernevo.tables.columns.frames import Frame, as_data
from kernevo.tables.columns.inference import typed_columns, types_without_strings
from kernevo.tables.columns.new_rows import new_table
from kernevo.tables.columns.schema import Schema
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.encoding.levels import Levels


def as_rows(matrix: Any) -> Rows:
    if is_sparse(matrix):
        if matrix.shape[1] <= limits.WIDE:
            return matrix.toarray().astype(float, copy=False)
        from scipy import sparse

        rows = sparse.csr_array(matrix, dtype=float, copy=True)  # on a `csr_matrix`, * and ** are matrix products
        rows.sum_duplicates()
        return rows
    try:
        rows = np.asarray(matrix, dtype=float)
    except (TypeError, ValueError) as problem:
        raise InputError(f"A kernel takes rows of numbers ({problem}). A model's kernel_ takes raw tables.") from None
    if rows.ndim not in (1, 2):
        raise InputError(f"A kernel takes a matrix of rows, not an array with {rows.ndim} dimensions.")
    return np.atleast_2d(rows)


def read_matrix(matrix: Any) -> Features:
    return Features.unnamed(as_rows(matrix))


def reader_for(spaces: Collection[Input], *tables: Any) -> Reader:
    """The reader that gives these spaces their columns from these tables, and from others like the first."""
    if not any(space.needs_names for space in spaces):
        return read_matrix
    frames = [data for data in map(_named_frame, tables) if data is not None]
    strings = {space.columns[0]: space.feature_map.kind for space in string_features(spaces)}
    if not frames and strings:
        raise InputError(f"The kernel needs a data frame with the columns {listed(strings)}.")
    if not frames:
        return read_matrix
    first = frames[0]
    named = {first.index.find(name) for space in spaces for name in space.columns}
    needs_all = not all(space.columns for space in spaces)
    used = first.select([name for name in first.names if (needs_all or name in named) and name not in strings])
    columns: dict[str, Column] = {name: TYPES["identifier"](name, used=False) for name in first.names}
    columns |= {column.name: column for column in _typed(used)}
    columns |= {name: TYPES[kind](name) for name, kind in strings.items() if name in columns}
    schema = Schema(len(columns), tuple(columns.values()), named=True)
    flagged = {name for space in spaces if not isinstance(space.origin, Codes) for name in space.columns or used.names}
    levels = tuple(_levels(name, frames, name in flagged) for name in schema.categories)
    scale = np.where(np.isin(schema.numeric, schema.dates), SECONDS_A_DAY, 1.0)
    zeros = np.zeros(len(scale))
    encoder = Encoder(np.arange(len(scale)), zeros, zeros, scale, np.empty(0, int), levels=levels)
    durations = [cells.name for cells in used if cells.storage is Storage.DURATION]
    return FrameReader(schema, encoder, np.isin(schema.numeric, durations))


@dataclass(frozen=True, eq=False)
class FrameReader:
    """Reads columns as a model does, by name or by place, but neither scales numbers nor fills gaps."""

    schema: Schema
    encoder: Encoder
    is_duration: np.ndarray  # of each numeric column

    def __call__(self, X: Any) -> Features:
        table = new_table(X if hasattr(X, "columns") else np.atleast_2d(dense(X)), self.schema)
        if len(gaps := np.argwhere(np.isnan(table.data))):
            row, place = gaps[0]
            raise InputError(
                f"Column {quoted(self.schema.numeric[place])} has no finite value in row {row + 1:,}. A kernel by "
                "itself takes numbers as given; EvolvedSVC, EvolvedSVR and their kernel_ fill gaps."
            )
        features = self.encoder(replace(table, data=table.data / np.where(self.is_duration, SECONDS_A_DAY, 1)))
        return replace(features, blocks=replace(self.encoder.blocks(self.schema), are_as_given=True))


def _named_frame(table: Any) -> Frame | None:
    data = as_data(table) if hasattr(table, "columns") else None
    return data if isinstance(data, Frame) and data.named else None


def _typed(frame: Frame) -> list[Column]:
    """Types the frame's columns. Stored numbers stay numbers, and no column is left out or taken for strings."""
    numbers = {}
    for cells in frame:
        if cells.is_nested:
            raise InputError(f"Column {quoted(cells.name)} holds lists. A kernel takes numbers, dates and text.")
        if cells.storage is Storage.NUMBER and not cells.declared:
            numbers[cells.name] = "number"
    with recorded_warnings():  # they are said when the rows are read
        return typed_columns(frame, Hints(numbers), types_without_strings())[0]


def _levels(name: str, frames: Sequence[Frame], needs_flags: bool) -> Levels:
    """A category's levels. Each has a 0/1 column, unless they are too many and only their codes are compared."""
    texts = [frame[name].text for frame in frames if name in frame.names]
    levels = tuple(sorted({text.values[code] for text in texts for code in np.unique(text.codes)}))
    if len(levels) <= limits.WIDE:
        return Levels(name, levels, ())
    if needs_flags:
        raise ColumnError(f"Column {quoted(name)} is text with {len(levels):,} levels; the limit is {limits.WIDE:,}")
    return Levels(name, (), levels)
