"""Deciding what each column of the training rows is. Labels play no part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kernevo.errors import InputError, listed, notify, quoted
from kernevo.tables.columns.cells import Cells
from kernevo.tables.columns.column import TYPES, CellError, Column, Hints, Parsed, Values, column_of
from kernevo.tables.columns.frames import Frame, as_data, as_frame, has_default_names, notes_of
from kernevo.tables.columns.names import EXPOSURE_PARAMETER, SERIES_PARAMETER, TIME_PARAMETER, place_of
from kernevo.tables.columns.reader import ColumnReader, cells_for, refusal
from kernevo.tables.columns.schema import Schema, Table
from kernevo.tables.columns.text import Text


def infer_table(X: Any, hints: Hints | None = None) -> Table:
    """Reads training rows, and decides what each column is. Whatever is guessed or left out is said.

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
    notes = notes_of(X)
    if not isinstance(data, Frame) and not hints.types and not hints.series:
        schema = Schema(data.shape[1], index_base=notes.index_base, numbered=has_default_names(X))
        if hints.exposure is not None:
            place = place_of(hints.exposure, None, schema.width, EXPOSURE_PARAMETER)
            schema = replace(schema, exposure=schema.numeric_name(place))
        return replace(Table.of_matrix(data, schema), access=notes.access)
    frame = as_frame(data)
    time_place = None if hints.time is None else frame.place(hints.time, TIME_PARAMETER)
    exposure = None
    if hints.exposure is not None:
        exposure = _exposure_in(frame, hints, time_place)
        hints = replace(hints, types={**hints.types, exposure: "number"})
    key = _key_in(frame, hints, time_place, exposure)
    hints = replace(hints, types={**hints.types, **dict.fromkeys(key, "category")})
    typed, values = typed_columns(frame, hints)
    columns = _chosen(typed, values, time_place)
    schema = Schema(len(columns), tuple(columns), frame.named, None, has_default_names(X), exposure, key)
    by_name = dict(zip(frame.names, values, strict=True))
    keys = {
        column.name: by_name[column.name] for column in columns if column.type == "identifier" and not column.is_given
    }
    table = replace(Table.of(schema, frame.height, by_name), access=notes.access, identifiers=keys)
    for name in schema.categories:
        if variants := table.text(name).case_variants():
            rare, usual = next(iter(variants.items()))
            notify(f"Column {quoted(name)} has both {quoted(usual)} and {quoted(rare)}, as separate levels.")
    return table


def _exposure_in(frame: Frame, hints: Hints, time_place: int | None) -> str:
    place = frame.place(hints.exposure, EXPOSURE_PARAMETER)
    name = frame.names[place]
    if place == time_place:
        raise InputError(f"{quoted(name)} cannot be both the exposure and the time column.")
    if (kind := given_types(frame, hints.types).get(name, "number")) != "number":
        raise InputError(f"{quoted(name)} is the exposure, and so a number. It cannot have the type {kind}.")
    return name


def _key_in(frame: Frame, hints: Hints, time_place: int | None, exposure: str | None) -> tuple[str, ...]:
    places = sorted({frame.place(label, SERIES_PARAMETER) for label in hints.series})
    for place in places:
        if place == time_place or frame.names[place] == exposure:
            raise InputError(f"{quoted(frame.names[place])} names the series, so it cannot have another role.")
    return tuple(frame.names[place] for place in places)


def typed_columns(frame: Frame, hints: Hints, types: Sequence[type[Column]] = ()) -> tuple[list[Column], list[Values]]:
    """Each column in its type, and its values."""
    reader, readings = training_reader(frame, hints, types or types_in_order())
    values = reader.values(frame, readings)
    reader.warn()
    return [learned(reader, place, own) for place, own in enumerate(values)], values


def types_in_order() -> list[type[Column]]:
    return sorted(TYPES.values(), key=lambda kind: kind.precedence)


def types_without_strings() -> list[type[Column]]:
    return [kind for kind in types_in_order() if not kind.holds_strings]


def training_reader(frame: Frame, hints: Hints, types: Sequence[type[Column]]) -> tuple[ColumnReader, list[Parsed]]:
    """A reader of the frame's columns, each in the first of these types that takes it, and their parsed cells."""
    given = given_types(frame, hints.types)
    pairs = [inferred(cells, given.get(cells.name), types) for cells in frame]
    readings = [parsed for _, parsed in pairs]
    reader = ColumnReader([column for column, _ in pairs], hints, is_training=True)
    reader.spellings.count(readings)
    return reader, readings


def inferred(cells: Cells, given: str | None, types: Sequence[type[Column]]) -> tuple[Column, Parsed]:
    stated = given or cells.declared
    if stated == "category" and not given:  # a categorical may still hold text, molecules or sequences
        types = [kind for kind in types if not kind.is_numeric]
        stated = ""
    elif stated:
        cells = cells_for(cells, stated)
        types = [TYPES[stated]]
    try:
        column, parsed = next(found for kind in types if (found := kind.infer(cells, bool(stated))))
    except CellError as problem:
        raise refusal(problem, cells) from None
    return replace(column, is_given=True) if given else column, parsed


def learned(reader: ColumnReader, place: int, values: Values) -> Column:
    """The reader's column at this place, with the gaps, spelling and stray cells that its training rows have shown."""
    column = reader.columns[place]
    missing = len(values) - Parsed(values).n_known
    spelling = column.spelling or (reader.spellings.of(place) if place in reader.spelled else "")
    return column_of(vars(column) | {"missing": missing, "spelling": spelling, "strays": reader.strays[place]})


def given_types(frame: Frame, types: Mapping[Any, str]) -> dict[str, str]:
    """The types that the user gave, under the frame's own names. A column without a name may go by its number."""
    if unknown := [kind for kind in types.values() if kind not in TYPES]:
        raise InputError(f"A column's type is one of {listed(sorted(TYPES))}, not {listed(unknown)}.")
    given = {}
    for label, kind in types.items():
        name = f"x{label}" if isinstance(label, Integral) and not frame.named else str(label)
        given[frame.index.require(name, "a column type")] = kind
    return given


def _chosen(typed: list[Column], values: list[Values], time_place: int | None) -> list[Column]:
    """The columns, with those that nothing can be learned from marked as not used."""
    columns = list(map(_judged, typed, values))
    counters = [k for k, column in enumerate(typed) if column.is_numeric and columns[k].type == "identifier"]
    if not any(column.used for column in columns):  # a lone counter is more likely the input than a key
        for k in counters:
            columns[k] = typed[k]
    if time_place in counters and not columns[time_place].used:
        columns[time_place] = replace(typed[time_place], is_time_counter=True)
    for reason in ("constant", "empty"):
        if names := [column.name for column in columns if column.note == reason]:
            notify(f"Left out {listed(names)}: {reason}.")
    return columns


def _judged(column: Column, values: Values) -> Column:
    """The column, marked as not used if it is an identifier, constant or empty."""
    if column.type == "identifier" or (not column.is_given and column.is_key(values)):
        return column.as_identifier()
    if column.is_given:
        return column
    if column.missing == len(values):
        return column.left_out("empty")
    cells = values.codes if isinstance(values, Text) else values
    is_constant = not column.missing and cells[0] == cells[-1] and not np.ptp(cells)
    return column.left_out("constant") if is_constant else column
