"""Columns of text, molecules and sequences: recognising and reading them."""

from dataclasses import replace
from typing import cast

import numpy as np

from kernevo.data.features import StringKind
from kernevo.errors import InputError
from kernevo.strings.cells import CellReader
from kernevo.strings.recognition import kind_of
from kernevo.tables.coded_text import Text
from kernevo.tables.structure import Column

_FEWEST_DISTINCT = 8
_NEARLY_ALL = 0.9
_SHARE_OF_NEW_CELLS = 0.1
_ROWS_A_LEVEL = 4  # with fewer, the repeats are more likely copied rows
_MOST_LEVELS = 50  # as many as get a flag each


def recognised(column: Column, values: np.ndarray | Text) -> Column:
    """A category or an identifier as the strings that it holds, if it does.

    A few levels are only that, and so are texts that recur, as the titles of jobs do.
    """
    if not isinstance(values, Text):
        return column
    distinct = values.values[1:]
    n_filled = len(values) - column.missing
    if len(distinct) <= _MOST_LEVELS and len(distinct) < max(_NEARLY_ALL * n_filled, _FEWEST_DISTINCT):
        return column
    kind = kind_of(distinct)
    if kind is None or (kind == "text" and _do_cells_recur(values)):
        return column
    return Column(column.name, kind, column.missing)


def _do_cells_recur(text: Text) -> bool:
    """Whether new rows will nearly always have a cell that training had, by Good and Turing's estimate."""
    counts = text.counts()[1:]
    return bool((counts == 1).sum() < _SHARE_OF_NEW_CELLS * counts.sum() and counts.sum() > _ROWS_A_LEVEL * len(counts))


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
