"""A file's columns in their roles: the inputs, the target, weights, groups, time, series and exposure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.splits import do_groups_span
from kernevo.errors import InputError, counted, listed, notify, quoted
from kernevo.tables.checks.task import infer_task
from kernevo.tables.columns.cells import Cells, from_polars
from kernevo.tables.columns.column import NEARLY_ALL, Hints, agreed, leader
from kernevo.tables.columns.frames import Frame, polars_frame
from kernevo.tables.columns.inference import given_types, infer_table, typed_columns
from kernevo.tables.columns.names import Names
from kernevo.tables.columns.numbers import NumberColumn
from kernevo.tables.columns.schema import Schema, Table
from kernevo.tables.columns.targets import Target, read_target, target_numbers
from kernevo.tables.columns.text import Text
from kernevo.tables.files.libsvm import index_base
from kernevo.tables.files.source import Chunk
from kernevo.tables.labelled import Dataset
from kernevo.tables.time_column import TimeColumn


def named_columns(asked: Sequence[str], names: Sequence[str], flag: str) -> tuple[str, ...]:
    """The columns as the file names them. Several may be joined by commas."""
    if not asked:
        return ()
    index = Names(names)
    parts = (part for name in asked for part in ([name] if index.find(name) else name.split(",")))
    return tuple(dict.fromkeys(index.require(part, flag) for part in parts))


@dataclass(frozen=True)
class Roles:
    """The columns that the user gave a role. With no `target`, the target is the last column that has no role."""

    target: str | None = None
    task: str | None = None
    drop: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    exposure: str | None = None
    series: Sequence[str] = ()

    def among(self, names: Sequence[str]) -> "Roles":
        """Resolves each name to the file's own spelling of it, and refuses roles that clash."""
        index = Names(names)
        drop = named_columns(self.drop, names, "--drop")
        flags = {"weight": "--weight", "group": "--group", "time": "--time-column", "exposure": "--exposure"}
        flags["target"] = "the target"
        found = {role: index.require(name, flag) for role, flag in flags.items() if (name := getattr(self, role))}
        target = found.pop("target", None)
        series = named_columns(self.series, names, "--series")
        if clashes := [name for name in series if name in (*drop, found.get("weight"))]:
            raise InputError(f"{quoted(clashes[0])} names the series, so it cannot be dropped or have another role.")
        if found.get("group") in series:
            del found["group"]
        taken = {*drop, *series, *found.values()}
        if target in taken:
            raise InputError(f"{quoted(target)} is the target, so it cannot be dropped or have another role.")
        exposure = found.get("exposure")
        if exposure and exposure in (*drop, found.get("weight"), found.get("group")):
            raise InputError(f"{quoted(exposure)} is the exposure, so it cannot be dropped or have another role.")
        free = [name for name in names if name not in taken]
        if not free:
            raise InputError("No column is left for the target.")
        return Roles(target or free[-1], self.task, drop, series=series, **found)

    @property
    def set_aside(self) -> dict[str, str]:
        """The columns that are not learned from, with the reason."""
        roles = {self.target: "the target", self.weight: "the weights", self.group: "the groups"}
        return dict.fromkeys(self.drop, "dropped") | {name: role for name, role in roles.items() if name}


def with_target(
    chunk: Chunk, name: str, task: str | None, hints: Hints, usual_mark: str | None = None
) -> tuple[Chunk, Target]:
    """The rows that have a target, and that target. `usual_mark` is the decimal mark if the file leaves it open."""
    target = target_of(chunk, name, task, hints, usual_mark)
    known = target.known
    if not known.any():
        raise InputError(f"The target {quoted(name)} is empty in every row.")
    if not known.all():
        notify(f"Left out {counted(int((~known).sum()), 'row')} with no value for the target {quoted(name)}.")
    return chunk[np.flatnonzero(known)], target


def full_numbers(chunk: Chunk, name: str, hints: Hints, kinds: tuple[str, ...], flag: str) -> np.ndarray:
    """A column that must have a number or a date in every row."""
    frame = polars_frame(chunk.frame).select([name])
    (column,), (values,) = typed_columns(frame, replace(hints, types={}, separator=chunk.separator))
    if isinstance(values, np.ndarray) and column.type in kinds and not column.missing:
        return values
    row = int(frame[name].is_empty().argmax() if isinstance(values, Text) else np.isnan(values).argmax())
    raise InputError(
        f"{flag} needs a {' or '.join(kinds)} in every row of {quoted(name)}, "
        f"but row {row + 1:,} has {quoted(frame[name].cell(row))}."
    )


def check_features(chunk: Chunk, roles: Roles) -> None:
    if chunk.matrix is None and len(roles.set_aside) == chunk.frame.width:
        hint = " If that is not so, name the separator with --separator." if chunk.frame.width == 1 else ""
        raise InputError(f"There is no column to learn from, only {listed(chunk.frame.columns)}.{hint}")


def target_of(
    chunk: Chunk, name: str, task: str | None, hints: Hints, usual_mark: str | None = None, strict: bool = True
) -> Target:
    frame = polars_frame(chunk.frame)
    cells = frame[name]
    mark = hints.decimal
    if not mark and cells.numbers is None and not cells.declared:
        own = target_numbers(cells, task)
        mark = leader(own.votes)
        if own.doubtful and not mark:
            hints = replace(hints, separator=chunk.separator)
            mark = _shared_mark(frame) or usual_mark or NumberColumn(name).guessed_spelling(own.doubtful[0], hints)
    return read_target(cells, task, mark, strict)


def _shared_mark(frame: Frame) -> str | None:
    """The decimal mark that the columns of numbers show."""
    readings = (target_numbers(cells, None) for cells in frame if cells.numbers is None)
    return agreed(leader(parsed.votes) for parsed in readings if parsed.share >= NEARLY_ALL)


def features_of(chunk: Chunk, roles: Roles, hints: Hints) -> Table:
    if chunk.matrix is not None:
        base = index_base(chunk.matrix)
        return Table.of_matrix(chunk.matrix[:, base:], Schema(chunk.matrix.shape[1] - base, index_base=base))
    frame = polars_frame(chunk.frame)
    set_aside = roles.set_aside
    types = {name: kind for name, kind in given_types(frame, hints.types).items() if name not in set_aside}
    features = frame.select([name for name in frame.names if name not in set_aside])
    time = None if roles.time in set_aside else roles.time
    hints = replace(hints, time=time, exposure=roles.exposure, series=roles.series)
    return infer_table(features, replace(hints, types=types, separator=chunk.separator))


def dataset_of(chunk: Chunk, roles: Roles, hints: Hints) -> Dataset:
    """Reads a file's rows as a dataset. `roles` must have been resolved by `Roles.among`."""
    assert roles.target
    check_features(chunk, roles)
    rows = _rows_with_input(chunk, roles)
    chunk, target = with_target(chunk[rows], roles.target, roles.task, hints)
    groups = _groups(polars_frame(chunk.frame)[roles.group]) if roles.group else None
    times = full_numbers(chunk, roles.time, hints, ("date", "number"), "--time-column") if roles.time else None
    if roles.group and groups is not None and times is not None and do_groups_span(groups, times):
        roles = replace(roles, group=None)  # the column is an input after all, and may name the series
    weight = full_numbers(chunk, roles.weight, hints, ("number",), "--weight") if roles.weight else None
    table = replace(features_of(chunk, roles, hints), access=chunk.access)
    task = roles.task or target.task or infer_task(target.y, roles.target, table)
    row_numbers = 1 + rows[target.known]
    dataset = Dataset.of(
        table, target.y, task, roles.target, weight=weight, groups=groups, times=times, row_numbers=row_numbers
    )
    if roles.time and table.schema.named and roles.time in table.schema.numeric:  # else it only orders the splits
        return replace(dataset, time_column=TimeColumn.of(table.schema, roles.time))
    return dataset


def _rows_with_input(chunk: Chunk, roles: Roles) -> np.ndarray:
    """The rows with a cell in some input column, or all rows if there is only one such column.

    The other rows are dropped before the target is read, so that they do not affect the choice of task.
    """
    inputs = [series for series in chunk.frame.iter_columns() if series.name not in roles.set_aside]
    rows = np.arange(chunk.frame.height)
    empty = rows if len(inputs) > 1 else rows[:0]
    for series in inputs:
        if len(empty):
            empty = empty[from_polars(series.name, series.gather(empty)).is_empty()]
    if len(empty) in (0, len(rows)):
        return rows
    notify(f"Left out {counted(len(empty), 'row')} with no input.")
    return np.delete(rows, empty)


def _groups(cells: Cells) -> np.ndarray:
    """Numbers the groups. A row without a group is a group of its own."""
    codes = cells.text.merged().codes
    return np.where(codes == 0, -1 - np.arange(len(codes)), codes)
