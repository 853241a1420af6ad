"""A file's columns in their roles: the target, weights, groups, time, and what is left to learn from."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.files import PathLike
from kernevo.tables.formats.libsvm import LABEL, fitted_to, index_base
from kernevo.tables.formats.source import Cells, Layout
from kernevo.tables.frames import as_text
from kernevo.tables.inference import infer_table, read_columns, settled_spelling
from kernevo.tables.numbers import SpelledNumbers
from kernevo.tables.reading import read_cells, read_chunks
from kernevo.tables.schema import Hints, Schema, Table, find_name, require_name, shared_evidence
from kernevo.tables.targets import infer_task, read_target


def named_columns(asked: Sequence[str], names: Sequence[str], flag: str) -> tuple[str, ...]:
    """The columns as the file names them. Several may be joined by commas."""
    parts = (part for name in asked for part in ([name] if find_name(name, names) else name.split(",")))
    return tuple(dict.fromkeys(require_name(part, names, flag) for part in parts))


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
        drop = named_columns(self.drop, names, "--drop")
        flags = {"weight": "--weight", "group": "--group", "time": "--time-column", "target": "the target"}
        found = {role: require_name(name, names, flag) for role, flag in flags.items() if (name := getattr(self, role))}
        target = found.pop("target", None)
        if target and target in (*drop, *found.values()):
            raise InputError(f"{quoted(target)} is the target, so it cannot be dropped or have another role.")
        free = [name for name in names if name not in (*drop, *found.values())]
        if not free:
            raise InputError("No column is left for the target.")
        return Roles(target or free[-1], self.task, drop, **found)

    @property
    def set_aside(self) -> dict[str, str]:
        """The columns that are not learned from, with the reason."""
        roles = {self.target: "the target", self.weight: "the weights", self.group: "the groups"}
        return dict.fromkeys(self.drop, "dropped") | {name: role for name, role in roles.items() if name}


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target."""

    table: Table
    y: np.ndarray
    task: str
    target: str | None = None
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "Dataset":
        parts = {name: getattr(self, name) for name in ("table", "y", "weight", "groups", "times")}
        return replace(self, **{name: part[rows] for name, part in parts.items() if part is not None})


def features_of(cells: Cells, roles: Roles, hints: Hints) -> Table:
    if cells.matrix is not None:
        base = index_base(cells.matrix)
        width = cells.matrix.shape[1] - base
        return Table(fitted_to(cells.matrix, base, width)[0], Schema(width, index_base=base))
    types = {require_name(name, cells.frame.columns, "a column type"): kind for name, kind in hints.types.items()}
    types = {name: kind for name, kind in types.items() if name not in roles.set_aside}
    frame = cells.frame[[name for name in cells.frame.columns if name not in roles.set_aside]]
    return infer_table(frame, replace(hints, types=types, separator=cells.separator))


def dataset_of(cells: Cells, roles: Roles, hints: Hints) -> Dataset:
    """`roles` has the file's own names."""
    assert roles.target
    _check_features(cells, roles)
    cells, y = _with_target(cells, roles.target, roles.task, hints)
    groups = times = None
    if roles.group:
        named = as_text(cells.frame[roles.group])
        # A row without a group is a group of its own.
        groups = np.where(
            named.is_null().to_numpy(), -1 - np.arange(len(named)), named.rank("dense").fill_null(0).to_numpy()
        )
    if roles.time:
        times = _full_numbers(cells, roles.time, hints, ("date", "number"), "--time-column")
    weight = _full_numbers(cells, roles.weight, hints, ("number",), "--weight") if roles.weight else None
    return Dataset(
        features_of(cells, roles, hints), y, roles.task or infer_task(y), roles.target, weight, groups, times
    )


def _check_features(cells: Cells, roles: Roles) -> None:
    if cells.matrix is None and len(roles.set_aside) == cells.frame.width:
        hint = " If that is not so, name the separator with --separator." if cells.frame.width == 1 else ""
        raise InputError(f"There is no column to learn from, only {listed(cells.frame.columns)}.{hint}")


def _target_decimal(cells: Cells, target: str, hints: Hints) -> str | None:
    """What the other columns show, where the target's own cells leave it open."""
    if hints.decimal or cells.frame[target].dtype != pl.String:
        return hints.decimal
    own = SpelledNumbers(as_text(cells.frame[target]))
    if own.evidence or not own.doubtful:
        return own.evidence
    others = (SpelledNumbers(as_text(column)) for column in cells.frame.head(2000) if column.dtype == pl.String)
    shared = shared_evidence([reading for reading in others if reading.share > 0.9], SpelledNumbers)
    return settled_spelling(target, own, shared, replace(hints, separator=cells.separator))


def _with_target(cells: Cells, target: str, task: str | None, hints: Hints) -> tuple[Cells, np.ndarray]:
    known, y = read_target(cells.frame[target], task, _target_decimal(cells, target, hints))
    if not known.any():
        raise InputError(f"The target {quoted(target)} is empty in every row.")
    if not known.all():
        warn(f"Left out {counted(int((~known).sum()), 'row')} with no value for the target {quoted(target)}.")
        cells = replace(
            cells, frame=cells.frame.filter(known), matrix=None if cells.matrix is None else cells.matrix[known]
        )
    return cells, y


def _full_numbers(cells: Cells, name: str, hints: Hints, kinds: tuple[str, ...], flag: str) -> np.ndarray:
    (column,), values = read_columns(cells.frame[[name]], replace(hints, types={}, separator=cells.separator))
    if column.type not in kinds or column.missing:
        row = int(values[name].is_null().arg_max() or 0)
        cell = cells.frame[name][row]
        raise InputError(
            f"{flag} needs a {' or '.join(kinds)} in every row of {quoted(name)}, "
            f"but row {row + 1:,} has {quoted(cell or '')}."
        )
    return values[name].to_numpy()


def layout_for(schema: Schema, layout: Layout, *more: str | None) -> Layout:
    """The layout of a file of new rows, helped by what the training file was like."""
    names = [column.name for column in schema.used]
    if names and all(name.removeprefix("column").isdigit() and name.startswith("column") for name in names):
        return replace(layout, header=layout.header or False)
    return replace(layout, expected=(*names, *filter(None, more)))


def new_tables(path: PathLike, schema: Schema, layout: Layout, hints: Hints) -> Iterator[tuple[Cells, Table]]:
    """Chunks of new rows, read as a model's training rows were."""
    outside = 0
    for cells in read_chunks(path, layout_for(schema, layout)):
        table, count = _conformed(cells, schema, hints, None)
        outside += count
        yield cells, table
    _warn_of_outside(path, outside)


def read_scored(path: PathLike, schema: Schema, roles: Roles, layout: Layout, hints: Hints) -> Dataset:
    """New rows with their targets."""
    cells = read_cells(path, layout_for(schema, layout, roles.target))
    names = cells.frame.columns
    target = LABEL if cells.matrix is not None else roles.target
    if target is None:
        spare = [name for name in names if not find_name(name, schema.names)] if schema.named else names[schema.width :]
        if len(spare) != 1:
            raise InputError(f"{os.fspath(path)}: name the column with the true values, with --target.")
        target = spare[0]
    target = require_name(target, names, f"the target in {os.fspath(path)}")
    cells, y = _with_target(cells, target, roles.task, hints)
    table, outside = _conformed(cells, schema, hints, target)
    _warn_of_outside(path, outside)
    weight = roles.weight and find_name(roles.weight, names)
    weights = _full_numbers(cells, weight, hints, ("number",), "--weight") if weight else None
    return Dataset(table, y, roles.task or infer_task(y), target, weights)


def _conformed(cells: Cells, schema: Schema, hints: Hints, target: str | None) -> tuple[Table, int]:
    if cells.matrix is None:
        frame = cells.frame
        if not schema.named:
            frame = frame[[name for name in frame.columns if name != target]]
            frame = (
                frame[schema.names] if frame.width > schema.width and set(schema.names) <= set(frame.columns) else frame
            )
        return schema.table(frame, hints), 0
    if schema.named:
        raise InputError("This is a LIBSVM file, but the model was fitted on named columns.")
    base = index_base(cells.matrix) if schema.index_base is None else schema.index_base
    matrix, outside = fitted_to(cells.matrix, base, schema.width)
    return schema.table(matrix), outside


def _warn_of_outside(path: PathLike, count: int) -> None:
    if count:
        warn(f"{os.fspath(path)}: ignored {counted(count, 'value')} at indices that the training file does not reach.")


def read_table(
    path: PathLike,
    target: str | None = None,
    *,
    column_types: Mapping[str, str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    **layout: Any,
) -> tuple[Any, np.ndarray]:
    """(X, y) from any supported file, with every row. The target is by default the last column.

    X is a polars frame, or for LIBSVM a sparse matrix. A missing target is NaN or None. `layout` takes `sheet`,
    `separator`, `encoding`, `header`, `skip_rows` and `format`.
    """
    cells = read_cells(path, Layout(**layout, expected=(target,) if target else ()))
    roles, hints = (
        Roles(target).among(cells.frame.columns),
        Hints(column_types or {}, decimal, date_order, cells.separator),
    )
    assert roles.target
    _check_features(cells, roles)
    known, y = read_target(cells.frame[roles.target], None, _target_decimal(cells, roles.target, hints), strict=False)
    if not known.all():
        y, labelled = np.full(len(known), np.nan if y.dtype.kind in "fi" else None), y
        y[known] = labelled
    if cells.matrix is not None:
        from scipy import sparse

        matrix = features_of(cells, roles, hints).data
        return sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape), y
    frame = cells.frame[[name for name in cells.frame.columns if name != roles.target]]
    columns, values = read_columns(frame, hints)
    given = {find_name(name, frame.columns) for name in hints.types}
    for column in columns:
        name = column.name
        if column.strays and name not in given:  # nothing is lost: the estimator reads it as numbers in its turn
            values[name] = as_text(frame[name])
        elif column.type == "date":
            values[name] = (values[name] * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        elif column.type == "category" and (name in given or frame[name].dtype == pl.Categorical):
            values[name] = values[name].cast(pl.Categorical)
    return pl.DataFrame(values), y
