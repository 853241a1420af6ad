"""A training file as a dataset: the columns to learn from, beside those that have a role."""

from dataclasses import replace

import numpy as np

from kernevo.tables.checks.task import infer_task
from kernevo.tables.coded_text import Text
from kernevo.tables.formats.libsvm import fitted_to, index_base
from kernevo.tables.formats.source import Cells
from kernevo.tables.frames import polars_frame
from kernevo.tables.inference import given_types, infer_table, matrix_table
from kernevo.tables.labelled import Dataset
from kernevo.tables.roles import Roles, check_features, full_numbers, with_target
from kernevo.tables.schema import Hints, Schema, Table
from kernevo.tables.stored import Stored
from kernevo.tables.time_column import TimeColumn


def features_of(cells: Cells, roles: Roles, hints: Hints) -> Table:
    if cells.matrix is not None:
        base = index_base(cells.matrix)
        width = cells.matrix.shape[1] - base
        return matrix_table(fitted_to(cells.matrix, base, width)[0], Schema(width, index_base=base))
    frame = polars_frame(cells.frame)
    set_aside = roles.set_aside
    types = {name: kind for name, kind in given_types(frame, hints.types).items() if name not in set_aside}
    features = frame.select([name for name in frame.names if name not in set_aside])
    time = None if roles.time in set_aside else roles.time
    return infer_table(features, replace(hints, types=types, separator=cells.separator, time=time))


def dataset_of(cells: Cells, roles: Roles, hints: Hints) -> Dataset:
    """`roles` has the file's own names."""
    assert roles.target
    check_features(cells, roles)
    cells, target = with_target(cells, roles.target, roles.task, hints)
    groups = _groups(polars_frame(cells.frame)[roles.group]) if roles.group else None
    times = full_numbers(cells, roles.time, hints, ("date", "number"), "--time-column") if roles.time else None
    weight = full_numbers(cells, roles.weight, hints, ("number",), "--weight") if roles.weight else None
    table = replace(features_of(cells, roles, hints), access=cells.access)
    task = roles.task or target.task or infer_task(target.y, roles.target, table)
    row_numbers = 1 + np.flatnonzero(target.known)
    dataset = Dataset.of(
        table, target.y, task, roles.target, weight=weight, groups=groups, times=times, row_numbers=row_numbers
    )
    if roles.time and table.schema.named and roles.time in table.schema.numeric:  # else it only orders the splits
        return replace(dataset, time_column=TimeColumn.of(table.schema, roles.time))
    return dataset


def _groups(column: Stored) -> np.ndarray:
    """A row without a group is a group of its own."""
    codes = Text.of(column.cells()).merged().codes
    return np.where(codes == 0, -1 - np.arange(len(codes)), codes)
