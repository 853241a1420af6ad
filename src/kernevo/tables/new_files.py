"""A file of new rows for a fitted model, with one reading for the whole of it."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

from kernevo.errors import InputError, quoted
from kernevo.output.files import PathLike
from kernevo.tables.checks.task import infer_task
from kernevo.tables.formats.libsvm import LABEL, index_base
from kernevo.tables.formats.source import Cells, FileLayout
from kernevo.tables.formats.spool import Spool
from kernevo.tables.frames import as_frame, polars_frame
from kernevo.tables.labelled import Dataset
from kernevo.tables.matching import matched
from kernevo.tables.names import Names
from kernevo.tables.new_rows import Chunk, NewRows
from kernevo.tables.reading import read_cells, read_chunks
from kernevo.tables.roles import Roles, full_numbers, with_target
from kernevo.tables.schema import Hints, Schema, Table
from kernevo.tables.spelled import agreed


def layout_for(schema: Schema, layout: FileLayout, *more: str | None) -> FileLayout:
    """The layout of a file of new rows, helped by what the training file was like."""
    names = [column.name for column in schema.used]
    layout = replace(layout, is_one_string=len(schema.strings) == len(names) == 1)
    if names and all(name.removeprefix("column").isdigit() and name.startswith("column") for name in names):
        return replace(layout, header=layout.header or False)
    return replace(layout, expected=(*names, *filter(None, more)))


def new_tables(
    path: PathLike, schema: Schema, layout: FileLayout, hints: Hints, unread: frozenset[str] = frozenset()
) -> Iterator[tuple[Cells, Table]]:
    """Chunks of new rows, read as a model's training rows were. They may lack the `unread` columns."""
    chunks = read_chunks(path, layout_for(schema, layout))
    first = next(chunks)
    rows = NewRows(schema, replace(hints, separator=first.separator), unread)
    read = _frame_tables if first.matrix is None else _libsvm_tables
    chunks = chain([first], chunks)
    del first  # memory holds one chunk at a time
    yield from read(chunks, rows, schema)
    rows.warn()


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
    cells = read_cells(path, layout_for(schema, layout, roles.target))
    names = Names(cells.frame.columns)
    name = names.require(_target_name(path, cells, schema, roles), f"the target in {os.fspath(path)}")
    usual_mark = agreed(column.spelling for column in schema.used if column.type == "number")
    cells, target = with_target(cells, name, roles.task, hints, usual_mark)
    rows = NewRows(schema, replace(hints, separator=cells.separator), unread)
    if cells.matrix is None:
        chunk = _chunk(cells, rows, name)
        rows.count(chunk)
        table = Table(rows.settled(chunk), schema, absent=rows.absent)
    else:
        ((_, table),) = _libsvm_tables(iter([cells]), rows, schema)
    rows.warn()
    weight = roles.weight and names.find(roles.weight)
    if needs_weight and not weight:
        raise InputError(f"There is no column {quoted(roles.weight)} for --weight.")
    weights = full_numbers(cells, weight, hints, ("number",), "--weight") if weight else None
    task = roles.task or target.task or infer_task(target.y, name)
    return Dataset.of(table, target.y, task, name, weight=weights)


def _target_name(path: PathLike, cells: Cells, schema: Schema, roles: Roles) -> str:
    """The column with the true values: LIBSVM's label, the one that was named, or the one that the model lacks."""
    if cells.matrix is not None:
        return LABEL
    if roles.target:
        return roles.target
    names = cells.frame.columns
    if schema.named:
        known = Names(schema.names)
        spare = [name for name in names if not known.find(name)]
    else:
        spare = names[schema.width :]
    if len(spare) != 1:
        raise InputError(f"{os.fspath(path)}: name the column with the true values, with --target.")
    return spare[0]


def _chunk(cells: Cells, rows: NewRows, target: str | None = None) -> Chunk:
    frame = polars_frame(cells.frame)
    schema = rows.schema
    if not schema.named:
        frame = frame.select([name for name in frame.names if name != target])
        if len(frame.names) > schema.width and set(schema.names) <= set(frame.names):
            frame = frame.select(schema.names)
    return rows.read(as_frame(matched(frame, schema, rows.unread)))


def _frame_tables(chunks: Iterator[Cells], rows: NewRows, schema: Schema) -> Iterator[tuple[Cells, Table]]:
    for cells in chunks:
        chunk = _chunk(cells, rows)
        rows.count(chunk)
        if not rows.is_open(chunk):
            yield cells, Table(rows.settled(chunk), schema, absent=rows.absent)
            continue
        with closing(Spool[Cells]()) as rest:  # the cell that decides may be anywhere
            for later in chunks:
                rows.count(_chunk(later, rows))
                rest.append(later)
            yield cells, Table(rows.settled(chunk), schema, absent=rows.absent)
            for later in rest:
                yield later, Table(rows.settled(_chunk(later, rows)), schema, absent=rows.absent)


def _libsvm_tables(chunks: Iterator[Cells], rows: NewRows, schema: Schema) -> Iterator[tuple[Cells, Table]]:
    if schema.index_base is not None:
        for cells in chunks:
            yield cells, Table(rows.libsvm_values(cells.matrix, 0), schema)
        return
    # A model of a plain matrix takes the file's own base, which any row may show to be 0.
    with closing(Spool[Cells]()) as whole:
        base = 1
        for cells in chunks:
            base = min(base, index_base(cells.matrix))
            whole.append(cells)
        for cells in whole:
            yield cells, Table(rows.libsvm_values(cells.matrix, -base), schema)
