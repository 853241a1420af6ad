"""Deciding what each column is. Labels play no part."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from kernevo.data.features import STRING_KINDS, Rows
from kernevo.errors import InputError, counted, listed, notify, quoted, warn
from kernevo.tables.coded_text import Text
from kernevo.tables.dates import read_dates
from kernevo.tables.frames import Frame, as_data, as_frame, has_default_names
from kernevo.tables.lookalikes import FEW_VALUES
from kernevo.tables.new_rows import Reading, read_as_dates
from kernevo.tables.numbers import SpelledNumbers, marked_numbers, plain_numbers, read_numbers, uniform_numbers
from kernevo.tables.provenance import noted_access, noted_index_base
from kernevo.tables.schema import TYPES, Column, Hints, Schema, Table
from kernevo.tables.spelled import Spelled, agreed, guessed_spelling, sample_of
from kernevo.tables.stored import Storage, Stored
from kernevo.tables.string_columns import recognised, training_strings
from kernevo.tables.time_column import place_of
from kernevo.tables.units import conversion
from kernevo.tables.values import ColumnValues, warn_of_infinities, without_infinities

_KEY_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|key|no|nr|num|number|index|code|ref|row|customer|unnamed: 0|unnamed1)\W*$)"
    r"|[a-z](?:ID|Id|No|Number)$"
)
#: As in telephone numbers, postcodes and seasons, which are no ranges.
_DASHED_CODE = re.compile(r"[0-9]{3}-[0-9]{4}$|^0[0-9]")
_FEWEST_FOR_IDENTIFIER = 20
#: The share of the filled cells that makes a column one of numbers, of dates, or of distinct keys.
_NEARLY_ALL = 0.9
#: A column whose sample has a smaller share of numbers, or of dates, is not read through.
_PROMISING = 0.4
#: From this share of numbers, a column that is read as categories is worth a warning.
_MOSTLY = 0.5
#: A counter's numbers span less than so many times its rows, which allows for a few deleted rows.
_COUNTER_SPAN = 1.05
_MOST_VARIANTS = 1000  # they are stored in the model
_MOST_QUOTED = 3


@dataclass(frozen=True, eq=False)
class ReadColumn:
    """A column's type and values. Where its spelling was a guess, `guessed` can give the other reading."""

    column: Column
    values: np.ndarray | Text
    guessed: Spelled | None = None
    has_letters: bool = False


def infer_table(X: Any, hints: Hints | None = None) -> Table:
    """Reads training rows, and decides what each column is.

    Whatever is guessed or left out is said in a warning.

    Parameters
    ----------
    X : frame, array, sparse matrix or Table
        The rows. A `Table` is returned as it is.
    hints : Hints, optional
        The types and spellings that are not to be inferred.

    Returns
    -------
    Table
        The used columns, with a schema that reads new rows in the same way.
    """
    if isinstance(X, Table):
        return X
    hints = hints or Hints()
    data = as_data(X)
    if not isinstance(data, Frame) and not hints.types:
        schema = Schema(data.shape[1], index_base=noted_index_base(X), numbered=has_default_names(X))
        return replace(matrix_table(data, schema), access=noted_access(X))
    frame = as_frame(data)
    given = given_types(frame, hints.types)
    read = read_columns(frame, replace(hints, types=given))
    time_place = None
    if hints.time is not None:
        time_place = place_of(hints.time, frame.names if frame.named else None, len(frame.names))
    columns = _chosen(read, given, time_place)
    values = {column.name: part.values for column, part in zip(columns, read, strict=True) if column.used}
    for place, column in enumerate(columns):
        text = values.get(column.name)
        if not isinstance(text, Text):
            continue
        if column.holds_strings:
            columns[place], values[column.name] = training_strings(column, text)
        elif variants := text.case_variants():
            rare, usual = next(iter(variants.items()))
            warn(f"Column {quoted(column.name)} has both {quoted(usual)} and {quoted(rare)}, as separate levels.")
    schema = Schema(len(columns), tuple(columns), frame.named, numbered=has_default_names(X))
    identifiers = {
        column.name: part.values
        for column, part in zip(columns, read, strict=True)
        if column.type == "identifier" and not column.is_given
    }
    return Table(ColumnValues.of(frame.height, values), schema, noted_access(X), identifiers)


def matrix_table(matrix: Rows, schema: Schema) -> Table:
    """A matrix of training rows as a table, with its infinities taken as missing."""
    infinities = Counter[str]()
    table = Table(without_infinities(matrix, schema, infinities), schema)
    warn_of_infinities(infinities)
    return table


def given_types(frame: Frame, types: Mapping[Any, str]) -> dict[str, str]:
    """The types that the user gave, under the frame's own names. A column without a name may go by its number."""
    if unknown := [kind for kind in types.values() if kind not in TYPES]:
        raise InputError(f"A column's type is one of {listed(TYPES)}, not {listed(unknown)}.")
    given = {}
    for label, kind in types.items():
        name = f"x{label}" if isinstance(label, Integral) and not frame.named else str(label)
        given[frame.index.require(name, "a column type")] = kind
    return given


def read_columns(frame: Frame, hints: Hints) -> list[ReadColumn]:
    """Each column as numbers, dates or text. `hints.types` has the frame's own names."""
    first = []
    for stored in frame:
        given = hints.types.get(stored.name)
        written = frame.as_written(stored) if given in ("category", *STRING_KINDS) else stored
        kind, reading = _first_reading(written, given)
        first.append((written, kind, reading))
    spelled = [reading for _, _, reading in first if isinstance(reading, Spelled)]
    shared = {
        is_date: agreed(reading.evidence for reading in spelled if reading.is_date == is_date)
        for is_date in (False, True)
    }
    infinities = Counter[str]()
    columns = []
    for stored, kind, reading in first:
        if isinstance(reading, Text):
            columns.append(_category(stored, kind, reading))
            continue
        if isinstance(reading, Spelled):
            read = _settled(stored, kind, reading, shared[reading.is_date], hints)
        else:
            read = _typed(stored, kind, reading, frame)
        columns.append(_with_gaps_counted(read, infinities))
    warn_of_infinities(infinities)
    return columns


def likely_numbers(stored: Stored, cells: list[str | None]) -> SpelledNumbers | None:
    """The reading of a column of text as numbers, unless a look at it shows that few of its cells are numbers."""
    if plain := plain_numbers(stored, cells):
        return plain
    sample = marked_numbers(stored, Text.of(sample_of(cells)), unit="")
    if sample.share < _PROMISING and sample.filled.any():
        return None
    return uniform_numbers(stored, cells) or marked_numbers(stored, Text.of(cells), wary=True)


def _first_reading(stored: Stored, given: str | None) -> tuple[str, Reading]:
    """A column's type and its reading, before the other columns have had a say in its spelling."""
    if given:
        return given, _reading_as(stored, given)
    if stored.storage is Storage.CATEGORY:
        return "category", Text.of(stored.cells())
    if stored.numbers is None:
        return _inferred_from_text(stored)
    if stored.storage is Storage.DATE:
        return "date", stored.numbers
    return "number", stored.numbers


def _reading_as(stored: Stored, kind: str) -> Reading:
    if kind in ("category", "identifier", *STRING_KINDS):
        return Text.of(stored.cells())
    if kind == "date":
        return read_as_dates(stored)
    if stored.numbers is None:
        return read_numbers(stored)
    return stored.numbers


def _inferred_from_text(stored: Stored) -> tuple[str, Reading]:
    cells = stored.cells()
    numbers = likely_numbers(stored, cells)
    if numbers and numbers.are_codes:
        numbers = None
    if numbers and ((numbers.is_plain and np.count_nonzero(numbers.filled)) or numbers.share == 1):
        return "number", numbers
    text = Text.of(cells)
    are_figures = numbers and numbers.share >= _NEARLY_ALL
    if not are_figures and read_dates(Text.of(sample_of(cells))).share > _PROMISING:
        dates = read_dates(text)
        if dates.share >= _NEARLY_ALL:
            return "date", dates
    if numbers and _are_numbers(stored, numbers, text):
        return "number", numbers
    return "category", text


def _are_numbers(stored: Stored, numbers: SpelledNumbers, text: Text) -> bool:
    """Whether a column that has other text too is one of numbers. If it nearly is, that is said."""
    if not numbers.filled.any():  # words for "no value" alone are categories
        return text.values == [""]
    is_varied = len(text.values) - 1 > FEW_VALUES
    if numbers.share >= _NEARLY_ALL and is_varied:
        return True
    values = numbers.likely_values()
    is_measured = bool((values[np.isfinite(values)] % 1).any()) or numbers.has_letters
    if numbers.share >= _NEARLY_ALL or (numbers.share >= _MOSTLY and is_varied and is_measured):
        words = dict.fromkeys(text.values[code] for code in text.codes[numbers.strays(values)])
        warn(
            f"Column {quoted(stored.name)} mixes numbers with {listed(words, _MOST_QUOTED)}, "
            "and is read as categories. If that text means missing, use --number."
        )
    elif len(numbers.units) > 1 and marked_numbers(stored, text, unit="", wary=True).share >= _NEARLY_ALL:
        examples = [stored.cell(row) for row in sorted(numbers.units.values())[:_MOST_QUOTED]]
        warn(
            f"Column {quoted(stored.name)} mixes units, as in {listed(examples)}, and is read as categories. "
            f"--number keeps the cells in {quoted(numbers.unit)}, and takes the others as missing."
        )
    elif is_varied and not any(map(_DASHED_CODE.search, text.values)):
        bold = marked_numbers(stored, text)
        if bold.rough_rows is not None and bold.share >= _NEARLY_ALL:
            warn(
                f"Column {quoted(stored.name)} has ranges or bounds such as {quoted(stored.cell(bold.rough_rows[0]))}, "
                "and is read as categories. --number reads a range as its middle."
            )
    return False


def _category(stored: Stored, kind: str, text: Text) -> ReadColumn:
    if kind not in STRING_KINDS:
        text = text.merged()
    variants: list[str] = []
    if stored.numbers is None and kind == "category":
        variants = sorted(filter(None, set(stored.cells()).difference(text.values)))
    missing = int(np.count_nonzero(text.codes == 0))
    return ReadColumn(Column(stored.name, kind, missing, variants=tuple(variants[:_MOST_VARIANTS])), text)


def _typed(stored: Stored, kind: str, values: np.ndarray, frame: Frame) -> ReadColumn:
    source = frame.source_of(stored)
    if source and (kind == "date") == (stored.storage is Storage.DATE):
        return ReadColumn(Column(stored.name, kind, spelling=source.spelling, unit=source.unit), values)
    return ReadColumn(Column(stored.name, kind), values)


def _settled(stored: Stored, kind: str, reading: Spelled, shared: str | None, hints: Hints) -> ReadColumn:
    known = hints.spelling(reading.is_date) or reading.evidence or shared
    spelling = known or guessed_spelling(stored.name, reading.doubtful, reading.is_date, hints.separator)
    values = reading.values(spelling)
    strays = reading.strays(values)
    if len(strays):
        _warn_of_strays(stored, kind, reading, strays)
    unit = ""
    has_letters = False
    if isinstance(reading, SpelledNumbers):
        _warn_of_marks(stored, reading, values)
        unit = reading.unit
        has_letters = reading.has_letters
    noted_spelling = spelling if known or reading.doubtful else ""
    column = Column(stored.name, kind, spelling=noted_spelling, strays=len(strays), unit=unit)
    guessed = reading if reading.doubtful and not known else None
    return ReadColumn(column, values, guessed, has_letters)


def _warn_of_strays(stored: Stored, kind: str, reading: Spelled, rows: np.ndarray) -> None:
    unit = f" in {quoted(reading.unit)}" if isinstance(reading, SpelledNumbers) and reading.unit else ""
    cell = quoted(stored.cell(rows[0]))
    fault = f"Column {quoted(stored.name)} is read as {kind}s{unit}, but row {rows[0] + 1:,} has {cell}"
    if len(rows) == np.count_nonzero(reading.filled):
        raise InputError(f"{fault}, and no cell is a {kind}. Check its type, --decimal and --date-order.")
    warn(f"{fault}. {counted(len(rows), 'such cell')} taken as missing; --category keeps the column as text.")


def _warn_of_marks(stored: Stored, reading: SpelledNumbers, values: np.ndarray) -> None:
    """Names a cell whose number is not simply the one that it shows."""
    converted = [row for unit, row in reading.units.items() if unit != reading.unit and conversion(unit, reading.unit)]
    if converted:
        row = min(converted)
        remark = f"Other units are converted to {quoted(reading.unit)}"
    elif reading.mixture:
        row, remark = reading.mixture
    elif reading.rough_rows is not None:
        row = int(reading.rough_rows[0])
        remark = f"{counted(len(reading.rough_rows), 'cell')} with a bound, a range or a note taken as plain numbers"
    else:
        return
    warn(
        f"Column {quoted(stored.name)}: {quoted(stored.cell(row))} in row {row + 1:,} is read as {values[row]:g}. "
        f"{remark}; --category keeps the column as text."
    )


def _with_gaps_counted(read: ReadColumn, infinities: Counter[str]) -> ReadColumn:
    """The column with its missing cells counted. Infinities become missing, and are counted in `infinities` too."""
    assert isinstance(read.values, np.ndarray)
    is_finite = np.isfinite(read.values)
    missing = len(is_finite) - int(np.count_nonzero(is_finite))
    if not missing:
        return read
    values = read.values
    if count := int(np.count_nonzero(np.isinf(values))):
        infinities[read.column.name] = count
        values = np.where(is_finite, values, np.nan)
    return replace(read, column=replace(read.column, missing=missing), values=values)


def _chosen(read: list[ReadColumn], given: Mapping[str, str], time_place: int | None) -> list[Column]:
    """The columns, with those that nothing can be learned from marked as not used."""
    columns = []
    for part in read:
        if part.column.name not in given:
            columns.append(recognised(_judged(part), part.values))
        elif part.column.type == "identifier":
            columns.append(replace(part.column.as_identifier(), is_given=True))
        else:
            columns.append(replace(part.column, is_given=True))
    counters = [k for k, part in enumerate(read) if part.column.type == "number" and columns[k].type == "identifier"]
    if not any(column.used for column in columns):  # a lone counter is more likely the input than a key
        for k in counters:
            columns[k] = read[k].column
    if time_place in counters and not columns[time_place].used:
        columns[time_place] = replace(read[time_place].column, is_time_counter=True)
    for reason in ("constant", "empty"):
        if names := [column.name for column in columns if column.note == reason]:
            notify(f"Left out {listed(names)}: {reason}.")
    return columns


def _judged(read: ReadColumn) -> Column:
    """The column, marked as not used if it is an identifier, constant or empty."""
    column = read.column
    filled = len(read.values) - column.missing
    if isinstance(read.values, Text):
        distinct = len(read.values.values) - 1
        is_key = filled >= _FEWEST_FOR_IDENTIFIER and distinct >= _NEARLY_ALL * filled
    else:
        numbers = read.values[~np.isnan(read.values)] if column.missing else read.values
        distinct = _distinct_up_to_two(numbers)
        is_key = column.type == "number" and not column.unit and _are_keys(column.name, numbers)
    if is_key:
        return column.as_identifier()
    if distinct == 0:
        return replace(column, used=False, note="empty")
    if distinct == 1 and not column.missing:
        return replace(column, used=False, note="constant")
    return column


def _distinct_up_to_two(numbers: np.ndarray) -> int:
    """Counts distinct numbers without sorting them, and stops at two."""
    if not len(numbers):
        return 0
    return 2 if numbers.min() < numbers.max() else 1


def _are_keys(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers that are new in nearly every row, and count the rows or are named as a key."""
    if len(numbers) < _FEWEST_FOR_IDENTIFIER or numbers[0] % 1 or (numbers % 1).any():
        return False
    distinct = len(np.unique(numbers))
    if distinct < _NEARLY_ALL * len(numbers):
        return False
    is_counter = distinct == len(numbers) and numbers.max() - numbers.min() < _COUNTER_SPAN * len(numbers)
    return bool(is_counter or _KEY_NAME.search(name))
