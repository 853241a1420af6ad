"""A file of new rows for a fitted model, with one reading for the whole of it."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from kernevo.errors import InputError, quoted
from kernevo.output.files import PathLike
from kernevo.tables.checks.task import infer_task
from kernevo.tables.columns.column import Hints, agreed
from kernevo.tables.columns.frames import Frame, as_frame, polars_frame
from kernevo.tables.columns.names import Names
from kernevo.tables.columns.new_rows import in_model_columns, matched, new_table, table_of, warn_of_outside
from kernevo.tables.columns.reader import ColumnReader
from kernevo.tables.columns.schema import Schema, Table
from kernevo.tables.files.formats import opened, read_whole
from kernevo.tables.files.libsvm import LABEL, index_base
from kernevo.tables.files.source import Chunk, FileLayout
from kernevo.tables.labelled import Dataset
from kernevo.tables.roles import Roles, full_numbers, with_target


def _layout_for(schema: Schema, layout: FileLayout, *more: str | None) -> FileLayout:
    """The layout of a file of new rows, helped by what the training file was like."""
    names = [column.name for column in schema.used]
    layout = replace(layout, is_one_string=len(schema.strings) == len(names) == 1)
    if names and all(name.removeprefix("column").isdigit() and name.startswith("column") for name in names):
        return replace(layout, header=layout.header or False)
    return replace(layout, expected=(*names, *filter(None, more)))


def new_tables(
    path: PathLike, schema: Schema, layout: FileLayout, hints: Hints, unread: frozenset[str] = frozenset()
) -> Iterator[tuple[Chunk, Table]]:
    """Chunks of new rows, read as a model's training rows were. They may lack the `unread` columns."""
    with opened(path, _layout_for(schema, layout)) as read:
        yield from _tables(read, schema, hints, unread)


def read_new(path: PathLike, schema: Schema, layout: FileLayout, hints: Hints, unread: frozenset[str]) -> Table:
    """Reads a whole file of new rows as one table, as `new_tables` does in chunks."""
    chunk = read_whole(path, _layout_for(schema, layout))
    ((_, table),) = _tables(lambda: iter([chunk]), schema, hints, unread)
    return table


def read_scored(
    path: PathLike,
    schema: Schema,
    roles: Roles,
    layout: FileLayout,
    hints: Hints,
    needs_weight: bool = False,
    unread: frozenset[str] = frozenset(),
) -> Dataset:
    """New rows with their targets. They may lack the `unread` columns, and the weights unless it `needs_weight`."""
    chunk = read_whole(path, _layout_for(schema, layout, roles.target))
    names = Names(chunk.frame.columns)
    name = names.require(_target_name(path, chunk, schema, roles), f"the target in {os.fspath(path)}")
    usual_mark = agreed(column.spelling for column in schema.used if column.type == "number")
    chunk, target = with_target(chunk, name, roles.task, hints, usual_mark)
    ((_, table),) = _tables(lambda: iter([chunk]), schema, hints, unread, name)
    weight = roles.weight and names.find(roles.weight)
    if needs_weight and not weight:
        raise InputError(f"There is no column {quoted(roles.weight)} for --weight.")
    weights = full_numbers(chunk, weight, hints, ("number",), "--weight") if weight else None
    task = roles.task or target.task or infer_task(target.y, name)
    row_numbers = 1 + np.flatnonzero(target.known)
    table.exposures(row_numbers)  # refuses a bad one by its row in the file
    return Dataset.of(table, target.y, task, name, weight=weights, row_numbers=row_numbers)


def _target_name(path: PathLike, chunk: Chunk, schema: Schema, roles: Roles) -> str:
    """The column with the true values: LIBSVM's label, the one that was named, or the one that the model lacks."""
    if chunk.matrix is not None:
        return LABEL
    if roles.target:
        return roles.target
    names = chunk.frame.columns
    if schema.named:
        known = Names(schema.names)
        spare = [name for name in names if not known.find(name)]
    else:
        spare = names[schema.width :]
    if len(spare) != 1:
        raise InputError(f"{os.fspath(path)}: name the column with the true values, with --target.")
    return spare[0]


def _tables(
    read: Callable[[], Iterator[Chunk]], schema: Schema, hints: Hints, unread: frozenset[str], target: str | None = None
) -> Iterator[tuple[Chunk, Table]]:
    """Yields each chunk with its table.

    The cell that settles a spelling may be anywhere. So if a chunk leaves one open, the rest of the file is counted
    first.
    """
    chunks = read()
    upcoming: Chunk | None = next(chunks)
    assert upcoming
    if upcoming.matrix is not None:
        yield from _libsvm_tables(read, chain([upcoming], chunks), schema)
        return
    reader = ColumnReader(schema.inputs, replace(hints, separator=upcoming.separator), unread)
    n_read = 0
    is_counted = False
    while chunk := upcoming:
        upcoming = next(chunks, None)
        n_read += 1
        frame = _inputs(chunk, schema, unread, target)
        parsed = reader.parse(frame)
        if not is_counted:
            reader.spellings.count(parsed)
        if upcoming and not is_counted and reader.spellings.is_open(parsed):
            for later in islice(read(), n_read, None):
                reader.count_ahead(_inputs(later, schema, unread, target))
            is_counted = True
        yield chunk, table_of(reader, schema, frame, parsed)
    reader.warn()


def _inputs(chunk: Chunk, schema: Schema, unread: frozenset[str], target: str | None) -> Frame:
    frame = polars_frame(chunk.frame)
    if not schema.named:
        frame = frame.select([name for name in frame.names if name != target])
        if len(frame.names) > schema.width and set(schema.names) <= set(frame.names):
            frame = frame.select(schema.names)
    return as_frame(matched(frame, schema, unread))


def _libsvm_tables(
    read: Callable[[], Iterator[Chunk]], chunks: Iterator[Chunk], schema: Schema
) -> Iterator[tuple[Chunk, Table]]:
    """Yields each LIBSVM chunk with its table.

    A model of a plain matrix knows no first index, so the whole file is searched for an index of 0.
    """
    first_index = 0
    if schema.index_base is None and all(index_base(chunk.matrix) for chunk in read()):
        first_index = -1
    n_outside = 0
    for chunk in chunks:
        rows, count = in_model_columns(chunk.matrix, first_index, schema)
        n_outside += count
        yield chunk, new_table(rows, schema)
    warn_of_outside(n_outside)
