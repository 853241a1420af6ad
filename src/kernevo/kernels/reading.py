"""What a kernel by itself makes of a matrix or a data frame: the numbers as given, with dates in days.

A model's kernel reads tables as its model does.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kernevo import limits
from kernevo.errors import InputError, listed, quoted
from kernevo.features import Block, Blocks, ColumnError, Features, Rows, is_sparse
from kernevo.kernels.spaces import Reader, Space

_MICROSECONDS_A_DAY = 86_400e6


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


def reader_for(spaces: Collection[Space], *tables: Any) -> Reader:
    """The reader that gives these spaces their columns from these tables, and from others like the first."""
    if not any(space.needs_blocks for space in spaces):
        return read_matrix
    frames = [frame for frame in map(_named_frame, tables) if frame is not None]
    if not frames:
        return read_matrix
    header = tuple(frames[0].columns)
    named = {name for space in spaces for name in space.columns}
    for name in sorted(named):
        _Header(header)[name]
    needs_all = not all(space.columns for space in spaces)
    used = [name for name in header if needs_all or name in named]
    types = {name: _type_of(frames[0][name]) for name in used}
    levels = {name: _levels(name, frames) for name in used if types[name] == "category"}
    return FrameReader(header, types, levels)


@dataclass(frozen=True, eq=False)
class FrameReader(Blocks):
    """Reads the columns in `types` by name from a frame, or by their place in `header` from an array.

    A category has a 0/1 column for each of its `levels`.
    """

    header: tuple[str, ...]
    types: Mapping[str, Literal["number", "date", "category"]]
    levels: Mapping[str, tuple[str, ...]]

    @property
    def names(self) -> Sequence[str]:
        return list(self.types)

    def find(self, name: str) -> Block | None:
        return self._blocks.get(name)

    @cached_property
    def _blocks(self) -> dict[str, Block]:
        blocks = {}
        start = 0
        for name, kind in self.types.items():
            if kind == "category":
                blocks[name] = Block(name, kind, tuple(range(start, start + len(self.levels[name]))))
            else:
                blocks[name] = Block(name, kind, (start,), start)
            start += len(blocks[name].places)
        return blocks

    def __call__(self, table: Any) -> Features:
        frame = _named_frame(table)
        if frame is None:
            return Features(self._by_position(as_rows(table)), self)
        if absent := set(self.types) - set(frame.columns):
            raise InputError(f"The kernel needs the columns {listed(sorted(absent))}, which this table lacks.")
        return Features(np.column_stack([self._encoded(frame[name]) for name in self.types]), self)

    def _by_position(self, rows: Rows) -> Rows:
        if rows.shape[1] != len(self.header) or self.levels:
            raise InputError(f"The kernel needs a data frame with the columns {listed(self.types)}.")
        return rows[:, [place for place, name in enumerate(self.header) if name in self.types]]

    def _encoded(self, column: Any) -> np.ndarray:
        name = column.name
        if name in self.levels:
            return np.equal.outer(np.array(_texts(column), object), np.array(self.levels[name], object)).astype(float)
        if _type_of(column) != self.types[name]:
            raise InputError(f"Column {quoted(name)} holds {column.dtype}, where the kernel has a {self.types[name]}.")
        values = _numbers(column)
        if not np.isfinite(values).all():
            raise InputError(
                f"Column {quoted(name)} has no finite value in row {np.isfinite(values).argmin() + 1:,}. A kernel by "
                "itself takes numbers as given; EvolvedSVC, EvolvedSVR and their kernel_ fill gaps."
            )
        return values


@dataclass(frozen=True)
class _Header(Blocks):
    """Only the names of a frame, which is enough to refuse one that it lacks."""

    header: tuple[str, ...]

    @property
    def names(self) -> Sequence[str]:
        return self.header

    def find(self, name: str) -> Block | None:
        return Block(name, "number", ()) if name in self.header else None


def _named_frame(table: Any) -> Any:
    """The table as a narwhals frame, or None if it is no frame or its columns have no names."""
    if isinstance(table, np.ndarray) or is_sparse(table):
        return None
    import narwhals

    try:
        frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    except ValueError as problem:  # a name is repeated
        raise InputError(f"The kernel cannot tell this table's columns apart. {problem}") from None
    if not isinstance(frame, narwhals.DataFrame) or not any(isinstance(name, str) for name in frame.columns):
        return None
    return frame.rename({name: str(name) for name in frame.columns if not isinstance(name, str)})


def _type_of(column: Any) -> Literal["number", "date", "category"]:
    import narwhals

    if column.dtype.is_numeric() or column.dtype == narwhals.Boolean:
        return "number"
    if column.dtype in (narwhals.Date, narwhals.Datetime):
        return "date"
    return "category"


def _numbers(column: Any) -> np.ndarray:
    import narwhals

    if _type_of(column) == "date":
        return _numbers(column.dt.timestamp("us")) / _MICROSECONDS_A_DAY
    return np.asarray(column.cast(narwhals.Float64).fill_null(np.nan).to_numpy(), float)


def _texts(column: Any) -> list[str]:
    """A gap is a level like any other."""
    gaps = column.is_null().to_list()
    return ["" if is_gap else str(cell) for cell, is_gap in zip(column.to_list(), gaps, strict=True)]


def _levels(name: str, frames: Sequence[Any]) -> tuple[str, ...]:
    levels = {text for frame in frames if name in frame.columns for text in _texts(frame[name])}
    if len(levels) > limits.WIDE:
        raise ColumnError(f"Column {quoted(name)} is text with {len(levels):,} levels; the limit is {limits.WIDE:,}")
    return tuple(sorted(levels))
