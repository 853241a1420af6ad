"""New rows, read as a model's training rows were: all at once, or a chunk at a time with one reading for all."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from kernevo.data.features import STRING_KINDS, SparseRows
from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.strings.cells import CellReader
from kernevo.tables.coded_text import Text
from kernevo.tables.dates import numbered_dates, read_dates
from kernevo.tables.frames import Data, Frame
from kernevo.tables.matching import aligned, libsvm_shift, matched
from kernevo.tables.numbers import SpelledNumbers, plain_numbers, read_numbers
from kernevo.tables.provenance import ColumnSource
from kernevo.tables.spelled import Spelled, agreed, guessed_spelling, leader
from kernevo.tables.stored import Storage, Stored
from kernevo.tables.string_columns import read_strings, reader_of
from kernevo.tables.structure import Hints, Structure
from kernevo.tables.units import CURRENCY_SIGNS, conversion
from kernevo.tables.values import ColumnValues, Values, warn_of_infinities, without_infinities

#: A spelling that leads by this many cells is no slip of the pen, so the rest of the file need not be seen.
_DECISIVE_LEAD = 10
_MOST_QUOTED = 3

Reading: TypeAlias = np.ndarray | Text | Spelled


@dataclass(eq=False)
class _Column:
    """One of the model's columns, and what the new rows have shown of it so far."""

    name: str
    type: str
    trained_spelling: str
    unit: str
    had_strays: bool
    votes: Counter[str] = field(default_factory=Counter)
    spelling: str | None = None  # once it may change no more
    filled: int = 0
    stray_count: int = 0
    strays: dict[str, None] = field(default_factory=dict)
    other_units: dict[str, str] = field(default_factory=dict)  # a cell with each
    rough: str | None = None
    mixture: str | None = None

    @property
    def evidence(self) -> str | None:
        return leader(self.votes) if self.votes else None

    @property
    def stray_fault(self) -> str:
        kind = f"numbers in {quoted(self.unit)}" if self.unit else f"{self.type}s"
        return f"Column {quoted(self.name)} should hold {kind}, but has {listed(self.strays)}"


@dataclass(frozen=True, eq=False)
class Chunk:
    """Rows whose text has been read under each spelling. `frame` has the model's columns."""

    frame: Frame
    readings: list[Reading]


class NewRows:
    """The reading of one file or frame. Its own cells settle a spelling where they can, and else the model's holds.

    Whatever is odd is noted as the rows come, and said once by `warn`. Nothing is said of the `unread` columns, and
    `absent` has those of them that the rows lack.
    """

    def __init__(self, schema: Structure, hints: Hints, unread: frozenset[str] = frozenset()) -> None:
        self.schema = schema
        self.hints = hints
        self.unread = unread
        self.absent = frozenset[str]()
        self.columns: dict[int, _Column] = {}  # by place, and only those whose cells have needed reading
        self.strings: dict[str, CellReader] = {c.name: reader_of(c) for c in schema.used if c.holds_strings}
        self.infinities = Counter[str]()
        self.outside = 0

    def values(self, X: Any) -> Values:
        """Reads rows that are all at hand."""
        if (shift := libsvm_shift(X, self.schema)) is not None:
            return self.libsvm_values(X, shift)
        return self.matched_values(matched(X, self.schema, self.unread))

    def matched_values(self, data: Data) -> Values:
        """Reads rows that are all at hand, and have the model's columns already."""
        if not isinstance(data, Frame):
            return without_infinities(data, self.schema, self.infinities)
        chunk = self.read(data)
        self.count(chunk)
        return self.settled(chunk)

    def libsvm_values(self, matrix: SparseRows, first_index: int) -> Values:
        """Reads LIBSVM rows whose first column has the index `first_index`."""
        rows, outside = aligned(matrix, first_index, self.schema)
        self.outside += outside
        return self.values(rows)

    def read(self, frame: Frame) -> Chunk:
        """Reads a frame's text under each spelling. It has the model's columns, as `matched` gives them."""
        self.absent = frame.absent
        return Chunk(frame, [self._read_column(frame, place) for place in range(len(frame.names))])

    def _read_column(self, frame: Frame, place: int) -> Reading:
        stored = frame.column(place)
        column_type = self.schema.inputs[place].type
        if column_type in ("category", *STRING_KINDS):
            return frame.as_written(stored).text()
        source = frame.source_of(stored)
        if source and (column_type == "date") == (stored.storage is Storage.DATE):
            return _reread(self._column(place), stored, source)
        if column_type == "date":
            return read_as_dates(stored)
        if stored.numbers is None:
            return read_numbers(stored, self._column(place).unit)
        return stored.numbers

    def _column(self, place: int) -> _Column:
        """A column's record, made at first need: thousands of idle ones would keep the garbage collector busy."""
        if place not in self.columns:
            trained = self.schema.inputs[place]
            had_strays = bool(trained.strays)
            self.columns[place] = _Column(trained.name, trained.type, trained.spelling, trained.unit, had_strays)
        return self.columns[place]

    def _spelled(self, chunk: Chunk) -> Iterator[tuple[_Column, Spelled]]:
        """The columns that were read from text."""
        for place, reading in enumerate(chunk.readings):
            if isinstance(reading, Spelled):
                yield self._column(place), reading

    def count(self, chunk: Chunk) -> None:
        """Takes a chunk's evidence for each spelling."""
        for column, reading in self._spelled(chunk):
            if column.spelling is None:
                for spelling, count in reading.votes.items():
                    column.votes[spelling] += count
                if max(column.votes.values()) - min(column.votes.values()) >= _DECISIVE_LEAD:
                    column.spelling = column.evidence

    def is_open(self, chunk: Chunk) -> bool:
        """Whether later rows could still change the reading of this chunk."""
        return any(
            reading.doubtful and not (column.spelling or self.hints.spelling(reading.is_date))
            for column, reading in self._spelled(chunk)
        )

    def settled(self, chunk: Chunk) -> Values:
        """The chunk's values, under the evidence counted so far."""
        witnesses = [column for column in self.columns.values() if column.name not in self.unread]
        shared = {
            is_date: agreed(column.evidence for column in witnesses if (column.type == "date") == is_date)
            for is_date in (False, True)
        }
        values: dict[str, np.ndarray | Text] = {}
        for place, (trained, reading) in enumerate(zip(self.schema.inputs, chunk.readings, strict=True)):
            if isinstance(reading, Spelled):
                column = self._column(place)
                numbers = reading.values(self._spelling(column, reading, shared[reading.is_date]))
                if column.name not in self.unread:
                    _note_faults(column, reading, numbers, chunk.frame, place)
                values[trained.name] = numbers
            elif isinstance(reading, Text) and trained.holds_strings:
                values[trained.name] = read_strings(self.strings[trained.name], reading)
            else:
                values[trained.name] = reading
        columns = ColumnValues.of(chunk.frame.height, values)
        columns = replace(columns, numbers=without_infinities(columns.numbers, self.schema, self.infinities))
        return columns if self.schema.columns else columns.numbers

    def _spelling(self, column: _Column, reading: Spelled, shared: str | None) -> str:
        forced = self.hints.spelling(reading.is_date)
        if settled := forced or column.spelling or column.evidence or shared or column.trained_spelling:
            return settled
        doubtful = None if column.name in self.unread else reading.doubtful
        guess = guessed_spelling(column.name, doubtful, reading.is_date, self.hints.separator)
        if reading.doubtful:
            column.spelling = guess
        return guess

    def warn(self) -> None:
        """Says whatever was odd in the rows so far."""
        for _, column in sorted(self.columns.items()):
            if column.name in self.unread:
                continue
            if column.stray_count:
                warn(f"{column.stray_fault}: {counted(column.stray_count, 'cell')} taken as missing.")
            if column.other_units:
                _warn_of_units(column)
            if column.rough:
                warn(f"Column {quoted(column.name)}: cells such as {quoted(column.rough)} are read as plain numbers.")
            if column.mixture:
                warn(f"Column {quoted(column.name)}: {column.mixture}.")
        for name, reader in self.strings.items():
            if name not in self.unread:
                reader.warn()
        warn_of_infinities(Counter({name: n for name, n in self.infinities.items() if name not in self.unread}))
        if self.outside:
            warn(f"Ignored {counted(self.outside, 'value')} at indices that the training file does not reach.")


def read_as_dates(stored: Stored) -> np.ndarray | Spelled:
    """A column that is known to hold dates. Plain numbers are dates too."""
    if stored.numbers is not None:
        if stored.storage in (Storage.DATE, Storage.DURATION):
            return stored.numbers
        return numbered_dates(stored.numbers)
    cells = stored.cells()
    if plain := plain_numbers(stored, cells):
        return numbered_dates(plain.likely_values())
    return read_dates(Text.of(cells))


def _reread(column: _Column, stored: Stored, source: ColumnSource) -> np.ndarray:
    """A column that `read_table` has read without knowing the model."""
    values = np.asarray(stored.numbers)
    if source.guessed and column.trained_spelling in source.guessed.votes:
        values = source.guessed.values(column.trained_spelling)
    factor = conversion(source.unit, column.unit)
    if factor is None:
        units = f"{quoted(column.unit)}, but these are in {quoted(source.unit)}"
        raise InputError(f"Column {quoted(column.name)} should hold numbers in {units}.")
    if source.unit and column.unit and source.unit != column.unit:
        column.other_units[source.unit] = source.unit
    return values * factor


def _note_faults(column: _Column, reading: Spelled, values: np.ndarray, frame: Frame, place: int) -> None:
    column.filled += int(np.count_nonzero(reading.filled))
    strays = reading.strays(values)
    if len(strays):
        cells = frame.column(place).cells()
        column.stray_count += len(strays)
        for row in strays:
            if len(column.strays) == _MOST_QUOTED:
                break
            column.strays[str(cells[row]).strip()] = None
        if 2 * column.stray_count > column.filled and not column.had_strays:
            raise InputError(f"{column.stray_fault}.")
    if not isinstance(reading, SpelledNumbers):
        return
    for unit, row in reading.units.items():
        is_new = unit != column.unit and unit not in column.other_units
        if is_new and len(column.other_units) < _MOST_QUOTED and conversion(unit, column.unit):
            column.other_units[unit] = frame.column(place).cell(row)
    if reading.mixture and not column.mixture:
        row, remark = reading.mixture
        column.mixture = f"{quoted(frame.column(place).cell(row))} is read as {values[row]:g}. {remark}"
    if reading.rough_rows is not None and not column.rough:
        column.rough = frame.column(place).cell(reading.rough_rows[0])


def _warn_of_units(column: _Column) -> None:
    found = f"Column {quoted(column.name)} has {listed(column.other_units.values())}"
    if column.unit:
        warn(f"{found}, converted to the model's unit, {quoted(column.unit)}.")
    elif len(column.other_units) > 1 or next(iter(column.other_units)) not in CURRENCY_SIGNS:
        warn(f"{found}, but the model was fitted on bare numbers. The unit is ignored: check that it is the same.")
