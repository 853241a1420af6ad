"""A file's columns in their roles: the target, weights, groups and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from kernevo.errors import InputError, counted, listed, notify, quoted
from kernevo.tables.coded_text import Text
from kernevo.tables.formats.source import Cells
from kernevo.tables.frames import Frame, polars_frame
from kernevo.tables.inference import likely_numbers, read_columns
from kernevo.tables.names import Names
from kernevo.tables.schema import Hints
from kernevo.tables.spelled import agreed, guessed_spelling
from kernevo.tables.stored import Storage
from kernevo.tables.targets import Target, read_target, target_numbers


def named_columns(asked: Sequence[str], names: Sequence[str], flag: str) -> tuple[str, ...]:
    """The columns as the file names them. Several may be joined by commas."""
    if not asked:
        return ()
    index = Names(names)
    parts = (part for name in asked for part in ([name] if index.find(name) else name.split(",")))
    return tuple(dict.fromkeys(index.require(part, flag) for part in parts))


@dataclass(frozen=True)
class Roles:
    """With no `target`, it is the last column that has no other role."""

    target: str | None = None
    task: str | None = None
    drop: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None

    def among(self, names: Sequence[str]) -> "Roles":
        """With each name as the file has it."""
        index = Names(names)
        drop = named_columns(self.drop, names, "--drop")
        flags = {"weight": "--weight", "group": "--group", "time": "--time-column", "target": "the target"}
        found = {role: index.require(name, flag) for role, flag in flags.items() if (name := getattr(self, role))}
        target = found.pop("target", None)
        taken = {*drop, *found.values()}
        if target in taken:
            raise InputError(f"{quoted(target)} is the target, so it cannot be dropped or have another role.")
        free = [name for name in names if name not in taken]
        if not free:
            raise InputError("No column is left for the target.")
        return Roles(target or free[-1], self.task, drop, **found)

    @property
    def set_aside(self) -> dict[str, str]:
        """The columns that are not learned from, with the reason."""
        roles = {self.target: "the target", self.weight: "the weights", self.group: "the groups"}
        return dict.fromkeys(self.drop, "dropped") | {name: role for name, role in roles.items() if name}


def with_target(
    cells: Cells, name: str, task: str | None, hints: Hints, usual_mark: str | None = None
) -> tuple[Cells, Target]:
    """The rows that have a target, and that target. `usual_mark` is the decimal mark if the file leaves it open."""
    target = target_of(cells, name, task, hints, usual_mark)
    known = target.known
    if not known.any():
        raise InputError(f"The target {quoted(name)} is empty in every row.")
    if not known.all():
        notify(f"Left out {counted(int((~known).sum()), 'row')} with no value for the target {quoted(name)}.")
        rows = np.flatnonzero(known)
        frame = pl.DataFrame([series[rows] for series in cells.frame.get_columns()])
        cells = replace(cells, frame=frame, matrix=None if cells.matrix is None else cells.matrix[known])
    return cells, target


def full_numbers(cells: Cells, name: str, hints: Hints, kinds: tuple[str, ...], flag: str) -> np.ndarray:
    """A column that must have a number or a date in every row."""
    frame = polars_frame(cells.frame).select([name])
    (read,) = read_columns(frame, replace(hints, types={}, separator=cells.separator))
    if isinstance(read.values, np.ndarray) and read.column.type in kinds and not read.column.missing:
        return read.values
    is_gap = read.values.codes == 0 if isinstance(read.values, Text) else np.isnan(read.values)
    row = int(is_gap.argmax())
    raise InputError(
        f"{flag} needs a {' or '.join(kinds)} in every row of {quoted(name)}, "
        f"but row {row + 1:,} has {quoted(frame[name].cell(row))}."
    )


def check_features(cells: Cells, roles: Roles) -> None:
    if cells.matrix is None and len(roles.set_aside) == cells.frame.width:
        hint = " If that is not so, name the separator with --separator." if cells.frame.width == 1 else ""
        raise InputError(f"There is no column to learn from, only {listed(cells.frame.columns)}.{hint}")


def target_of(
    cells: Cells, name: str, task: str | None, hints: Hints, usual_mark: str | None = None, strict: bool = True
) -> Target:
    frame = polars_frame(cells.frame)
    column = frame[name]
    mark = hints.decimal
    if not mark and column.storage is Storage.TEXT:
        own = target_numbers(column, task)
        mark = own.evidence
        if own.doubtful and not mark:
            mark = _shared_mark(frame) or usual_mark or guessed_spelling(name, own.doubtful, False, cells.separator)
    return read_target(column, task, mark, strict)


def _shared_mark(frame: Frame) -> str | None:
    """The decimal mark that the columns of numbers show."""
    readings = (likely_numbers(column, column.cells()) for column in frame if column.storage is Storage.TEXT)
    return agreed(reading.evidence for reading in readings if reading and reading.share > 0.9)
