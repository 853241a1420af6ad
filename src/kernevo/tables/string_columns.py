"""Columns of text, molecules and sequences: which of them are used unasked, and reading them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from kernevo.errors import InputError, quoted, warn
from kernevo.features import CONTENTS, StringKind
from kernevo.strings.cells import CellReader
from kernevo.strings.recognition import kind_of
from kernevo.tables.coded_text import Text
from kernevo.tables.structure import Column

_FEWEST_DISTINCT = 8
_NEARLY_ALL = 0.9
_ROWS_A_LEVEL = 2  # with fewer, most new rows would have a level that training never saw
_MOST_LEVELS = 50  # as many as get a flag each


def recognised(column: Column, text: Text) -> Column:
    """A category or an identifier, with the kind of strings that it `looks_like`. A few levels are only that."""
    distinct = text.values[1:]
    is_varied = len(distinct) >= max(_NEARLY_ALL * (len(text) - column.missing), _FEWEST_DISTINCT)
    if not is_varied and len(distinct) <= _MOST_LEVELS:
        return column
    return replace(column, looks_like=kind_of(distinct) or "")


def with_strings_chosen(columns: Sequence[Column], values: Sequence[np.ndarray | Text]) -> list[Column]:
    """Where there is nothing else to learn from, the columns that look like strings are those.

    Beside molecules or sequences, text is more likely their names than an input. Text whose cells recur serves as
    categories, as programs may expect of it.
    """
    used = [column for column in columns if column.used]
    if len(used) > 1:
        return list(columns)
    chosen = [column for column in columns if column.looks_like in ("smiles", "sequence")]
    if not chosen:
        texts = zip(columns, values, strict=True)
        chosen = [column for column, text in texts if column.looks_like and not _do_cells_recur(column, text)]
    if used:
        chosen = [column for column in chosen if column.used]
    return [
        Column(column.name, column.looks_like, column.missing) if column in chosen else column for column in columns
    ]


def _do_cells_recur(column: Column, text: np.ndarray | Text) -> bool:
    return isinstance(text, Text) and _ROWS_A_LEVEL * (len(text.values) - 1) < len(text) - column.missing


def warn_of_unasked(columns: Sequence[Column]) -> None:
    for column in columns:
        if kind := column.looks_like:
            fate = "is read as categories" if column.used else "is left out"
            warn(
                f"Column {quoted(column.name)} looks like {CONTENTS[kind]}, and {fate}. To learn from what it holds, "
                f"use --{kind} or column_types={{{quoted(column.name)}: {kind!r}}}."
            )


def reader_of(column: Column) -> CellReader:
    return CellReader(column.name, cast(StringKind, column.type), column.spelling)


def read_strings(reader: CellReader, text: Text) -> Text:
    return Text.of(reader.read([text.values[code] for code in text.codes.tolist()]))


def training_strings(column: Column, text: Text) -> tuple[Column, Text]:
    """The column with its alphabet and its missing cells, and its cells in their usual spelling."""
    reader = reader_of(column)
    text = read_strings(reader, text)
    if reader.n_invalid and text.values == [""]:
        raise InputError(f"{reader.fault}, which is all of them. The first is {reader.first_invalid}. Check its type.")
    reader.warn()
    missing = int(np.count_nonzero(text.codes == 0))
    return replace(column, missing=missing, spelling=reader.alphabet, strays=reader.n_invalid), text
