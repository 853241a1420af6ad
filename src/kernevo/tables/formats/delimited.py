"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from kernevo import limits
from kernevo.errors import InputError, quoted
from kernevo.tables.formats.grid import HEAD_ROWS, Line, frames_of, names_found
from kernevo.tables.formats.source import Cells, Layout, Source

# A tie goes to the earlier, because a comma may also be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_SPOKEN = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def chunks(source: Source, layout: Layout) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH))
    head = list(islice(source.lines(), HEAD_ROWS))
    if stated := head and re.fullmatch(r'"?sep=(.)"?\s*', head[0]):  # as Excel writes it
        layout = replace(layout, separator=layout.separator or stated[1])
    separator = _SPOKEN.get(layout.separator or "", layout.separator) or _sniffed(head[layout.skip_rows or 0 :], layout)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character, or 'tab' or 'space', not {quoted(separator)}.")
    lines = islice(_numbered(source, separator), bool(stated), None)
    for frame in frames_of(lines, source, layout):
        yield Cells(frame, separator=separator)


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _numbered(source: Source, separator: str) -> Iterator[Line]:
    """The reader is lenient about stray quotes, so one that never closes is caught here."""
    count, has_ended = 0, False

    def counted_lines() -> Iterator[str]:
        nonlocal count, has_ended
        for line in source.lines():
            count += 1
            yield line
        has_ended = True

    start = 1
    try:
        for row in _reader(counted_lines(), separator):
            # A cell whose lines each look like a row is two stray quotes that swallowed the rows between them.
            swallows = (
                count > start + 1
                and len(row) > 2
                and any(
                    len(inner := cell.splitlines()[1:-1])
                    and all(line.count(separator) == len(row) - 1 for line in inner)
                    for cell in row
                )
            )
            if has_ended or swallows:
                raise source.fault('a quote (") opens here and is not closed.', start)
            yield start, row
            start = count + 1
    except csv.Error as problem:
        raise source.fault(f"{problem}. Check for a quote that is not closed.", start) from None


def _sniffed(head: list[str], layout: Layout) -> str:
    """The separator that shows the expected names, or else that gives most rows the same number of fields."""

    def merit(separator: str) -> tuple[int, int]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(row for row in _reader(head, separator) if any(row))
        if not rows:
            return 0, 0
        width, agreeing = Counter(map(len, rows)).most_common(1)[0]
        if separator == " " and agreeing < len(rows):
            return 0, 0
        named = max(rows[:30], key=lambda row: names_found(row, layout.expected))
        return names_found(named, layout.expected) * (len(named) >= width or width > 2), agreeing * (width > 1)

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][1] else "\t"
