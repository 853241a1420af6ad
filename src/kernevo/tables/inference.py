"""Deciding what each column is. Labels play no part."""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.tables.dates import SpelledDates, looks_like_dates
from kernevo.tables.frames import as_data, as_text, case_twins, has_names
from kernevo.tables.numbers import SpelledNumbers, are_codes, without_blanks
from kernevo.tables.schema import (
    TYPES,
    Column,
    Hints,
    Schema,
    Table,
    require_name,
    shared_evidence,
    spelled,
    stored_numbers,
)

_KEY_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|key|no|nr|num|number|index|code|ref|row|customer|unnamed: 0|unnamed1)\W*$)"
    r"|[a-z](?:ID|Id|No|Number)$"
)
_FEWEST_FOR_IDENTIFIER = 20
_FEW_VALUES = 30

Reading = SpelledNumbers | SpelledDates


def infer_table(X: Any, hints: Hints | None = None) -> Table:
    """Reads training rows. Whatever is guessed or left out is said in a warning."""
    if isinstance(X, Table):
        return X
    data, hints = as_data(X), hints or Hints()
    if not isinstance(data, pl.DataFrame):
        if not hints.types:
            return Table(data, Schema(data.shape[1]))
        dense = data.toarray() if hasattr(data, "toarray") else data
        data = pl.from_numpy(dense, schema=Schema(data.shape[1]).names, orient="row")
    columns, values = read_columns(data, hints)
    given = {require_name(name, data.columns, "a column type") for name in hints.types}
    columns = [c if c.name in given and c.type != "identifier" else _judged(c, values[c.name]) for c in columns]
    if not any(column.used for column in columns):  # a lone counter is more likely the input than a key
        counters = {c.name for c in columns if c.type == "identifier" and values[c.name].dtype.is_float()} - given
        columns = [replace(c, type="number", used=True, note="") if c.name in counters else c for c in columns]
    for note in dict.fromkeys(column.note for column in columns if not column.used):
        names = [column.name for column in columns if not column.used and column.note == note]
        hint = " To use one, give its type (--number, --category or column_types)." if "identifier" in note else ""
        if not set(names) <= given:
            warn(f"Left out {listed(names)}: {note}.{hint}")
    for column in columns:
        if column.used and column.type == "category" and (twins := case_twins(values[column.name])):
            rare, usual = next(iter(twins.items()))
            warn(f"Column {quoted(column.name)} has both {quoted(usual)} and {quoted(rare)}, as separate levels.")
    frame = pl.DataFrame({column.name: values[column.name] for column in columns if column.used} or values)
    return Table(frame, Schema(data.width, tuple(columns), has_names(X)))


def read_columns(frame: pl.DataFrame, hints: Hints) -> tuple[list[Column], dict[str, pl.Series]]:
    """Each column as numbers, dates or text."""
    given = {require_name(name, frame.columns, "a column type"): kind for name, kind in hints.types.items()}
    if unknown := [kind for kind in given.values() if kind not in TYPES]:
        raise InputError(f"A column's type is one of {listed(TYPES)}, not {listed(unknown)}.")
    read = {cells.name: _first_reading(cells, given.get(cells.name)) for cells in frame}
    readings = [reading for _, reading in read.values() if not isinstance(reading, pl.Series)]
    shared = {kind: shared_evidence(readings, kind) for kind in (SpelledNumbers, SpelledDates)}
    columns, values = [], {}
    for name, (kind, reading) in read.items():
        spelling, strays = "", 0
        if not isinstance(reading, pl.Series):
            spelling = settled_spelling(name, reading, shared[type(reading)], hints)
            strays = _count_strays(name, kind, reading, spelling)
            reading = reading.values(spelling)
        values[name] = reading
        columns.append(Column(name, kind, reading.null_count(), spelling=spelling, strays=strays))
    return columns, values


def _first_reading(cells: pl.Series, given: str | None) -> tuple[str, pl.Series | Reading]:
    numbers = stored_numbers(cells, given)
    if given in ("category", "identifier") or (not given and cells.dtype in (pl.Categorical, pl.Enum)):
        return given or "category", as_text(cells)
    if numbers is not None:
        return given or ("date" if cells.dtype in (pl.Date, pl.Datetime, pl.Time) else "number"), numbers
    if given:
        return given, spelled(cells, given)
    text = as_text(cells)
    distinct = text.drop_nulls().unique()
    if not len(distinct) or distinct.str.contains("[0-9]|^(?i:true|false)$").any():
        reading = spelled(text, "number")
        if not reading.cells.count() or (reading.share >= 0.9 and not are_codes(distinct)):
            if reading.share in (0, 1) or len(distinct) > _FEW_VALUES:
                return "number", reading
            words = reading.cells.filter(reading.values(reading.evidence or ".").is_null()).drop_nulls()
            warn(
                f"Column {quoted(cells.name)} mixes numbers with {listed(words.unique(maintain_order=True), 3)}, "
                "and is read as categories. If that text means missing, use --number."
            )
        elif looks_like_dates(without_blanks(text)) and (reading := SpelledDates(text)).share >= 0.9:
            return "date", reading
    return "category", text


def settled_spelling(name: str, reading: Reading, shared: str | None, hints: Hints) -> str:
    is_date = isinstance(reading, SpelledDates)
    if settled := (hints.date_order if is_date else hints.decimal) or reading.evidence or shared:
        return settled
    cell, is_continental = reading.doubtful, hints.separator == ";"
    if is_date:
        if cell:
            first = "day" if is_continental else "month"
            warn(f"Column {quoted(name)}: {quoted(cell)} is read {first} first. --date-order dmy or mdy settles it.")
        return "dmy" if is_continental else "mdy"
    mark = "," if cell and "," in cell and is_continental else "."
    if cell and ("," in cell or is_continental):
        meaning = "decimal" if mark in cell else "thousands"
        warn(f"Column {quoted(name)}: {quoted(cell)} is read with a {meaning} mark. --decimal . or , settles it.")
    return mark


def _count_strays(name: str, kind: str, reading: Reading, spelling: str) -> int:
    rows = (reading.values(spelling).is_null() & reading.cells.is_not_null()).arg_true()
    if len(rows):
        fault = (
            f"Column {quoted(name)} is read as {kind}s, but row {rows[0] + 1:,} has {quoted(reading.cells[rows[0]])}"
        )
        if len(rows) == reading.cells.count():
            raise InputError(f"{fault}, and no cell is a {kind}. Check its type, --decimal and --date-order.")
        warn(f"{fault}. {counted(len(rows), 'such cell')} taken as missing; --category keeps the column as text.")
    return len(rows)


def _judged(column: Column, values: pl.Series) -> Column:
    filled = values.drop_nulls()
    distinct = filled.n_unique()
    if column.type == "identifier" or _is_key(column, filled, distinct):
        return replace(column, type="identifier", used=False, note="an identifier")
    if distinct + bool(column.missing) <= 1:
        return replace(column, used=False, note="constant" if distinct else "empty")
    return column


def _is_key(column: Column, filled: pl.Series, distinct: int) -> bool:
    """New in nearly every row, and either text, or whole numbers that count the rows or are named as a key."""
    if column.type == "date" or len(filled) < _FEWEST_FOR_IDENTIFIER or distinct < 0.9 * len(filled):
        return False
    if column.type == "category":
        return True
    numbers = filled.to_numpy()
    if not filled.is_finite().all() or (numbers % 1).any():
        return False
    is_counter = distinct == len(numbers) and numbers.max() - numbers.min() < 1.05 * len(numbers)
    return bool(is_counter or _KEY_NAME.search(column.name))
