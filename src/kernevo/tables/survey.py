"""How a file would be read, with or without a usable target."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.errors import InputError, quoted, recorded_warnings, warn
from kernevo.strings.encoders import EncoderChoice
from kernevo.tables.checks.exposure import with_exposure
from kernevo.tables.checks.inputs import with_inputs_chosen
from kernevo.tables.checks.leaks import warn_of_suspects
from kernevo.tables.checks.series import with_series
from kernevo.tables.checks.splitting import with_splitting_recognised
from kernevo.tables.columns.categories import CategoryColumn
from kernevo.tables.columns.cells import Cells
from kernevo.tables.columns.column import Column, Hints
from kernevo.tables.columns.frames import polars_frame
from kernevo.tables.columns.inference import inferred, types_in_order
from kernevo.tables.columns.numbers import NumberColumn
from kernevo.tables.columns.schema import Table
from kernevo.tables.files.source import Chunk
from kernevo.tables.labelled import Dataset
from kernevo.tables.roles import Roles, dataset_of, features_of

_MOST_LISTED = 100_000  # of a wider matrix, only the columns with values are listed


def survey(
    chunk: Chunk, roles: Roles, hints: Hints, may_be_in_time: bool, may_be_series: bool, text_encoder: EncoderChoice
) -> dict[str, Any]:
    """Describes a file's rows, target and columns, ready for JSON. What a fit would refuse is only a warning."""
    task = None
    classes = None
    time_column = None
    try:
        data = dataset_of(chunk, roles, hints)
        task, classes = _task_and_classes(data, roles)
        if task:
            data = with_exposure(with_splitting_recognised(data, may_be_in_time))
            data = with_inputs_chosen(with_series(data) if may_be_series else data, text_encoder)
            warn_of_suspects(data.table, data.numeric_targets(), data.is_classification, data.time_name)
        table = data.table
        time_column = data.time_name
    except InputError as problem:
        table = features_of(chunk, roles, hints)
        warn(f"A fit would be refused: {problem}")
    columns = _sparse_columns(table) if chunk.matrix is not None else _named_columns(chunk, table, roles)
    return {
        "rows": chunk.frame.height,
        "target": roles.target,
        "task": task,
        "classes": classes,
        "time_column": time_column,
        "series_column": table.schema.series_column,
        "index_base": table.schema.index_base,
        "columns": [vars(column) for column in columns],
    }


def _task_and_classes(data: Dataset, roles: Roles) -> tuple[str | None, dict[str, int] | None]:
    """The task, unless the target cannot be fitted, and for a classification the rows in each class."""
    labels, counts = np.unique(data.y, return_counts=True)
    if len(labels) < 2 or (data.is_classification and len(labels) > limits.CLASSES):
        warn(f"{quoted(roles.target)} cannot be the target of a fit: it has {len(labels):,} distinct values.")
        return None, None
    if not data.is_classification:
        return data.task, None
    return data.task, dict(zip(map(str, labels), counts.tolist(), strict=True))


def _sparse_columns(table: Table) -> list[Column]:
    matrix = table.data
    base = table.schema.index_base or 0
    filled = set(matrix.indices[matrix.data != 0].tolist())
    missing = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=matrix.shape[1])
    listed = range(matrix.shape[1]) if matrix.shape[1] <= _MOST_LISTED else sorted(filled)
    columns: list[Column] = []
    for k in listed:
        is_used = k in filled
        note = "" if is_used else "constant"
        columns.append(NumberColumn(f"x{k + base}", missing=int(missing[k]), used=is_used, note=note))
    return columns


def _named_columns(chunk: Chunk, table: Table, roles: Roles) -> list[Column]:
    columns = {column.name: _described(column, table) for column in table.schema.columns}
    frame = polars_frame(chunk.frame)
    for name, role in roles.set_aside.items():
        if name != roles.target:
            with recorded_warnings():  # how a column that is not used would be read is no cause for alarm
                column = _type_alone(frame[name])
            columns[name] = replace(column, used=False, note=role)
    return [columns[name] for name in chunk.frame.columns if name in columns]


def _type_alone(cells: Cells) -> Column:
    try:
        column, parsed = inferred(cells, None, types_in_order())
    except InputError:
        return CategoryColumn(cells.name)
    return replace(column, missing=len(parsed.values) - parsed.n_known)


def _described(column: Column, table: Table) -> Column:
    return replace(column, note=column.described(table.values(column.name))) if column.used else column
