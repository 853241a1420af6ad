"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from kernevo import limits
from kernevo.errors import InputError, quoted
from kernevo.tables.columns.names import plain_name
from kernevo.tables.files.grid import HEAD_ROWS, table_in
from kernevo.tables.files.header import MOST_TITLES, names_found
from kernevo.tables.files.looks import is_figure
from kernevo.tables.files.row_blocks import Line
from kernevo.tables.files.source import Chunk, FileLayout, Source

# A tie goes to the earlier, because a comma may also be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_SPOKEN = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_OPEN_QUOTE = 'a quote (") opens here and is not closed.'
# Each separator is tried on the first lines. Of long lines a few will do.
_SNIFFED_CHARACTERS = 2**19
_FEWEST_LONG_LINES = 8


def chunks(source: Source, layout: FileLayout) -> Iterator[Chunk]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH))
    first = next(source.lines(), "")
    stated = re.fullmatch(r'"?sep=(.)"?\s*', first)  # as Excel writes it
    if layout.separator:
        separator = layout.separator
    elif stated:
        separator = stated[1]
    else:
        separator = _sniffed(source, layout)
    separator = _SPOKEN.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character, or 'tab' or 'space', not {quoted(separator)}.")

    def lines() -> Iterator[Line]:
        return islice(_numbered(source, separator), 1 if stated else 0, None)

    header, blocks = table_in(lines, source, layout)
    for block in blocks:
        yield Chunk(block.frame(header.kept, header.names), separator=separator)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _numbered(source: Source, separator: str) -> Iterator[Line]:
    """Yields each row with the number of its first line.

    Only a line with quotes or padding goes through the `csv` module. That module accepts stray quotes, so they are
    caught here.
    """
    lines = source.lines()
    waiting: list[str] = []
    record: list[str] = []  # the lines of the row that is being read

    def recorded_lines() -> Iterator[str]:
        while line := waiting.pop() if waiting else next(lines, ""):
            record.append(line)
            yield line.removeprefix("\ufeff")  # joined files each bring their byte order mark
        raise source.fault(_OPEN_QUOTE, number)

    reader = _reader(recorded_lines(), separator)
    padding = "" if separator == " " else f"{separator} "
    number = 1
    doubtful = []
    for line in lines:
        if '"' not in line and padding not in line and line[0] not in " \r\n\ufeff":
            yield number, line.rstrip("\r\n").split(separator)
            number += 1
            continue
        waiting.append(line)
        try:
            row = next(reader)
        except csv.Error as problem:
            raise source.fault(f"{problem}. Check for a quote that is not closed.", number) from None
        if len(record) > 1 and _is_misquoted(record, separator):
            raise source.fault(_OPEN_QUOTE, number)
        if len(record) > 1 and _look_like_rows(record, separator, len(row)):
            doubtful.append(number)
        yield number, row
        number += len(record)
        record.clear()
    source.warn('a quoted cell holds lines that look like rows. If they are, remove the stray quotes (").', doubtful)


def _is_misquoted(record: list[str], separator: str) -> bool:
    """Whether a quote closes where the format allows none, as when a stray one has swallowed rows."""
    try:
        unpadded = record if separator == " " else [re.sub('" +', '"', line) for line in record]
        list(_reader(unpadded, separator, strict=True))
    except csv.Error:
        return True
    return False


def _look_like_rows(record: list[str], separator: str, width: int) -> bool:
    """Whether each line, without its quotes, is a row with figures in the same places."""
    if width < 2 or any(line.count(separator) != width - 1 for line in record):
        return False
    rows = (line.replace('"', "").split(separator) for line in record)
    places = [{k for k, cell in enumerate(row) if is_figure(cell.strip())} for row in rows]
    return bool(set.intersection(*places))


def _first_lines(source: Source, layout: FileLayout) -> list[str]:
    lines = []
    size = 0
    skipped = layout.skip_rows or 0
    for line in islice(source.lines(), skipped, skipped + HEAD_ROWS):
        lines.append(line)
        size += len(line)
        if size > _SNIFFED_CHARACTERS and len(line) * _FEWEST_LONG_LINES < size:
            break
    return lines


def _sniffed(source: Source, layout: FileLayout) -> str:
    """The separator that shows the expected names, or else decimal commas, or else gives most rows one width."""
    head = _first_lines(source, layout)
    expected = set(map(plain_name, layout.expected))
    merits = {separator: _merit(head, separator, expected) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best].agreeing_lines else "\t"


class _Merit(NamedTuple):
    """How well a separator fits. Merits are compared as tuples, so the earlier fields count most."""

    names: int
    has_decimal_commas: bool
    agreeing_lines: int


def _merit(head: list[str], separator: str, expected: set[str]) -> _Merit:
    rows: list[list[str]] = []
    lines = Counter[int]()  # by the width of their row; a wrong separator makes several rows of a cell's lines
    with suppress(csv.Error):
        for row in filter(any, _reader(head, separator)):
            rows.append(row)
            lines[len(row)] += max(1, len("".join(row).splitlines()))
    if not rows:
        return _Merit(0, False, 0)
    width, agreeing = Counter(map(len, rows)).most_common(1)[0]
    if separator == " " and agreeing < len(rows):
        return _Merit(0, False, 0)
    named = max(rows[:MOST_TITLES], key=lambda row: names_found(row, expected))
    is_header = len(named) >= width or width > 2
    return _Merit(
        names=names_found(named, expected) if is_header else 0,
        has_decimal_commas=width > 1 and _has_decimal_commas([row for row in rows if len(row) == width]),
        agreeing_lines=lines[width] if width > 1 else 0,
    )


def _has_decimal_commas(table: list[list[str]]) -> bool:
    """Whether the header has no comma, and figures below it do. Such commas do not separate, however regular."""
    header, *rows = table
    if any("," in name for name in header):
        return False
    return any("," in cell and is_figure(cell.strip()) for row in rows for cell in row)
