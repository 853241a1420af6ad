"""What a kernel by itself makes of a matrix or a data frame: the numbers as given, with dates and durations in days.

A model's kernel reads tables as its model does.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kernevo import limits
from kernevo.data.features import Block, Blocks, ColumnError, Features, Rows, StringKind, dense, is_sparse, nearest_hint
from kernevo.data.times import SECONDS_A_DAY
from kernevo.errors import InputError, listed, quoted
from kernevo.kernels.inputs import Codes, Input, Reader
from kernevo.kernels.string_inputs import string_features
from kernevo.strings.cells import ANY_ALPHABET, CellReader

_MICROSECONDS_A_DAY = 1e6 * SECONDS_A_DAY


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
    frames = [frame for frame in map(_named_frame, tables) if frame is not None]
    strings = {space.columns[0]: space.feature_map.kind for space in string_features(spaces)}
    if not frames and strings:
        raise InputError(f"The kernel needs a data frame with the columns {listed(strings)}.")
    if not frames:
        return read_matrix
    header = tuple(frames[0].columns)
    named = {name for space in spaces for name in space.columns}
    needs_all = not all(space.columns for space in spaces)
    used = [name for name in header if (needs_all or name in named) and name not in strings]
    types = {name: _type_of(_typed(frames[0][name])) for name in used}
    flagged = {name for space in spaces if not isinstance(space.origin, Codes) for name in space.columns or used}
    levels = {name: _levels(name, frames, name in flagged) for name in used if types[name] == "category"}
    return FrameReader(header, types, levels, {name: kind for name, kind in strings.items() if name in header})


@dataclass(frozen=True, eq=False)
class FrameReader(Blocks):
    """Reads the columns in `types` and `strings` by name from a frame, or by their place in `header` from an array.

    A category has a code, and a 0/1 column for each of its `levels` unless they are too many.
    """

    header: tuple[str, ...]
    types: Mapping[str, Literal["number", "date", "category"]]
    levels: Mapping[str, tuple[str, ...]]
    strings: Mapping[str, StringKind] = field(default_factory=dict)

    @property
    def names(self) -> Sequence[str]:
        return list(self.types)

    @property
    def string_names(self) -> Sequence[str]:
        return list(self.strings)

    @property
    def _needed(self) -> list[str]:
        return [*self.types, *self.strings]

    def find(self, name: str) -> Block | None:
        return self._blocks.get(name)

    def _hint(self, name: str) -> str:
        return nearest_hint(name, self.header)

    @cached_property
    def _blocks(self) -> dict[str, Block]:
        blocks = {}
        start = 0
        for name, kind in self.types.items():
            if kind == "category":
                places = tuple(range(start, start + len(self._flagged_levels(name))))
                code_place = list(self.levels).index(name)
                blocks[name] = Block(name, kind, places, code_place=code_place, pools_levels=not places)
            else:
                blocks[name] = Block(name, kind, (start,), start)
            start += len(blocks[name].places)
        for place, (name, string_kind) in enumerate(self.strings.items()):
            blocks[name] = Block(name, string_kind, (), string_place=place)
        return blocks

    def _flagged_levels(self, name: str) -> tuple[str, ...]:
        return self.levels[name] if len(self.levels[name]) <= limits.WIDE else ()

    def __call__(self, table: Any) -> Features:
        frame = _named_frame(table)
        if frame is None:
            return self._by_position(np.atleast_2d(dense(table)))
        if absent := set(self._needed) - set(frame.columns):
            raise InputError(f"The kernel needs the columns {listed(sorted(absent))}, which this table lacks.")
        return self._features([frame[name] for name in self._needed], len(frame))

    def _by_position(self, cells: np.ndarray) -> Features:
        if cells.ndim != 2 or cells.shape[1] != len(self.header):
            raise InputError(f"The kernel needs a data frame with the columns {listed(self._needed)}.")
        columns = [_column_of(name, cells[:, self.header.index(name)].tolist()) for name in self._needed]
        return self._features(columns, len(cells))

    def _features(self, columns: list[Any], n_rows: int) -> Features:
        parts = [np.empty((n_rows, 0))]
        codes = []
        strings = []
        for column in columns:
            if column.name in self.strings:
                reader = CellReader(column.name, self.strings[column.name], ANY_ALPHABET)
                strings.append(reader.read([text.strip() for text in _texts(column)]))
                reader.warn()
            elif column.name in self.levels:
                known = {level: code for code, level in enumerate(self.levels[column.name])}
                codes.append(np.array([known.get(text, -1) for text in _texts(column)], np.int32))
                parts.append(np.equal.outer(codes[-1], np.arange(len(self._flagged_levels(column.name)))))
            else:
                parts.append(self._values(column))
        cells = np.array(strings, object).T if strings else None
        return Features(np.column_stack(parts), self, np.column_stack(codes) if codes else None, cells)

    def _values(self, column: Any) -> np.ndarray:
        name = column.name
        column = _typed(column)
        if _type_of(column) != self.types[name]:
            raise InputError(f"Column {quoted(name)} holds {column.dtype}, where the kernel has a {self.types[name]}.")
        values = _numbers(column)
        if not np.isfinite(values).all():
            raise InputError(
                f"Column {quoted(name)} has no finite value in row {np.isfinite(values).argmin() + 1:,}. A kernel by "
                "itself takes numbers as given; EvolvedSVC, EvolvedSVR and their kernel_ fill gaps."
            )
        return values


def _named_frame(table: Any) -> Any:
    """The table as a narwhals frame, or None if it is no frame or has only pandas's default names."""
    if isinstance(table, np.ndarray) or is_sparse(table):
        return None
    import narwhals

    try:
        frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    except ValueError as problem:  # a name is repeated
        raise InputError(f"The kernel cannot tell this table's columns apart. {problem}") from None
    if not isinstance(frame, narwhals.DataFrame) or frame.columns == list(range(len(frame.columns))):
        return None
    return frame.rename({name: str(name) for name in frame.columns if not isinstance(name, str)})


def _typed(column: Any) -> Any:
    """The column in the type of what it holds: Python objects, and text that is all numbers or all ISO dates."""
    import narwhals

    if column.dtype not in (narwhals.Object, narwhals.String):
        return column
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    column = _column_of(column.name, [None if is_gap else cell for cell, is_gap in cells])
    if column.dtype == narwhals.String:
        for parse in (float, datetime.fromisoformat):
            with suppress(ValueError):
                return _column_of(column.name, [parse(cell) if cell else None for cell in column.to_list()])
    return column


def _column_of(name: str, cells: list[Any]) -> Any:
    import narwhals
    import polars

    without_nans = [cell if cell == cell else None for cell in cells]
    return narwhals.from_native(polars.Series(name, without_nans, strict=False), series_only=True)


def _type_of(column: Any) -> Literal["number", "date", "category"]:
    import narwhals

    if column.dtype.is_numeric() or column.dtype in (narwhals.Boolean, narwhals.Duration):
        return "number"
    if column.dtype in (narwhals.Date, narwhals.Datetime):
        return "date"
    if column.dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum):
        return "category"
    raise InputError(f"Column {quoted(column.name)} holds {column.dtype}. A kernel takes numbers, dates and text.")


def _numbers(column: Any) -> np.ndarray:
    import narwhals

    if _type_of(column) == "date":
        return _numbers(column.dt.timestamp("us")) / _MICROSECONDS_A_DAY
    if column.dtype == narwhals.Duration:
        return _numbers(column.dt.total_microseconds()) / _MICROSECONDS_A_DAY
    return np.asarray(column.cast(narwhals.Float64).fill_null(np.nan).to_numpy(), float)


def _texts(column: Any) -> list[str]:
    """A gap is a level like any other."""
    gaps = column.is_null().to_list()
    return ["" if is_gap else str(cell) for cell, is_gap in zip(column.to_list(), gaps, strict=True)]


def _levels(name: str, frames: Sequence[Any], needs_flags: bool) -> tuple[str, ...]:
    levels = {text for frame in frames if name in frame.columns for text in _texts(frame[name])}
    if needs_flags and len(levels) > limits.WIDE:
        raise ColumnError(f"Column {quoted(name)} is text with {len(levels):,} levels; the limit is {limits.WIDE:,}")
    return tuple(sorted(levels))
