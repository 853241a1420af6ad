"""From a grid of text cells to chunks of a table's rows."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl

from kernevo.tables.formats.appendices import without_appendices
from kernevo.tables.formats.header import Header, Line, header_of, warn_of_description
from kernevo.tables.formats.source import FileLayout, Source
from kernevo.tables.formats.text_rows import RowBlock
from kernevo.tables.formats.totals import without_totals
from kernevo.tables.formats.units import are_mostly_units, describing_word

CHUNK_CELLS = 2**19
HEAD_ROWS = 200

# Each chunk costs something for each column. Past this width chunks keep their height, or cost would be quadratic.
_WIDE = 512
_FEWEST_CHUNK_ROWS = 16
_BYTES_PER_CELL = 16  # of a number in full; longer cells make chunks shorter
_FEWEST_HEAD_ROWS = 40  # however long they are, because titles may come first
_PROSE = re.compile(r"^[*†]|^# |\w: |^\S+(?: \S+){4}")  # a footnote's mark, "Source: ...", or five words


def chunk_rows(width: int) -> int:
    """The most rows in a chunk of a table with so many columns."""
    return max(_FEWEST_CHUNK_ROWS, CHUNK_CELLS // min(width, _WIDE))


def chunk_bytes(width: int) -> int:
    """The most text in such a chunk."""
    return _BYTES_PER_CELL * width * chunk_rows(width)


def table_in(
    lines: Iterator[Line], source: Source, layout: FileLayout, spanning: Collection[int] = ()
) -> tuple[Header, Iterator[RowBlock]]:
    """The header, and the rows of data in at least one block. The `spanning` lines have cells merged across columns."""
    skipped = layout.skip_rows or 0
    empty: deque[Line] = deque(maxlen=None if layout.is_one_string else 0)
    filled = _filled((line for line in lines if line[0] > skipped), empty)
    head = _head(filled)
    if not head:
        raise source.fault("it is empty.")
    header = header_of(head, source, layout, spanning)
    start = len(head) - len(header.body)
    body = chain(head[start:], filled)
    is_double_spaced = all(later[0] - earlier[0] > 1 for earlier, later in pairwise(head))
    if layout.is_one_string and header.width == 1 and not is_double_spaced:
        return header, _blocks(_lone_column(body, empty, head[:start], _Cleaner(source, header)), 1)
    cleaner = _Cleaner(source, header)
    if layout.all_rows:
        return header, _blocks(cleaner.rows(body), header.width)
    rows = cleaner.rows(without_appendices(body, header, head[:start], source))
    rows = _without_last_units(_without_footnotes(rows, header, source), header, source)
    return header, without_totals(_blocks(rows, header.width), header, source)


def _filled(lines: Iterable[Line], empty: deque[Line]) -> Iterator[Line]:
    """The lines that hold something. Those with one empty cell, or none, are put in `empty` as they pass."""
    for line in lines:
        if "".join(line[1]).strip():
            yield line
        elif len(line[1]) <= 1:
            empty.append(line)


def _lone_column(body: Iterator[Line], empty: deque[Line], above: list[Line], cleaner: "_Cleaner") -> Iterator[Line]:
    """In a table of one column, an empty line is an empty cell. After the last row, only one written as "" is."""
    start = above[-1][0] if above else 0
    blank = []
    for line in cleaner.rows(body):
        while empty and empty[0][0] < line[0]:
            number, row = empty.popleft()
            if number > start:
                if list(row) != [""]:
                    blank.append(number)
                yield number, [""]
        yield line
    yield from (line for line in empty if list(line[1]) == [""])
    cleaner.source.warn(blank, "empty, and taken as a row with a missing cell.")


def _head(lines: Iterator[Line]) -> list[Line]:
    head = []
    size = 0
    for number, row in lines:
        head.append((number, row))
        size += len("".join(row))
        if len(head) == HEAD_ROWS or (len(head) >= _FEWEST_HEAD_ROWS and size > chunk_bytes(len(row))):
            break
    return head


def _without_footnotes(lines: Iterator[Line], header: Header, source: Source) -> Iterator[Line]:
    """Leaves out the last rows that have only prose in the first cell, unless the data has such labels too."""
    first = header.kept[0]
    labels = [row[first] for row in header.body if any(row[first + 1 :])]
    if len(header.kept) <= 2 or not labels or any(map(_PROSE.search, labels)):
        yield from lines
        return
    notes: list[Line] = []
    for line in lines:
        row = line[1]
        if not row[-1] and not any(row[first + 1 :]) and _PROSE.search(row[first].strip()):
            notes.append(line)
            continue
        if notes:
            yield from notes
            notes.clear()
        yield line
    source.warn([number for number, _ in notes], "skipped as a footnote. --all-rows keeps such rows.")


def _without_last_units(lines: Iterator[Line], header: Header, source: Source) -> Iterator[Line]:
    last = next(lines, None)
    if last is None:
        return
    for line in lines:
        yield last
        last = line
    cells = list(map(str.strip, last[1]))
    word = are_mostly_units(cells) and describing_word(cells, header.cells or [""] * header.width, header.body[:-1])
    if word:
        warn_of_description(source, last[0], word)
    else:
        yield last


def _blocks(lines: Iterator[Line], width: int) -> Iterator[RowBlock]:
    block = _next_block(lines, width)
    yield block
    while len(block := _next_block(lines, width)):
        yield block


def _next_block(lines: Iterator[Line], width: int) -> RowBlock:
    room = chunk_bytes(width)
    numbers: list[int] = []
    cells: list[str] = []
    parts = []
    for number, row in islice(lines, chunk_rows(width)):
        numbers.append(number)
        cells += row
        room -= len("".join(row))
        if room < 0:
            break
        if len(cells) > CHUNK_CELLS:  # Python's strings take four times the memory
            parts.append(pl.Series(cells, dtype=pl.String))
            cells = []
    parts.append(pl.Series(cells, dtype=pl.String))
    return RowBlock(np.array(numbers, dtype=int), pl.concat(parts, rechunk=True), width)


class _Cleaner:
    """Passes on the rows of data, each at the header's width, and warns of the lines that are something else."""

    def __init__(self, source: Source, header: Header) -> None:
        self.source = source
        self.header = header
        self.usual_width = header.usual_width
        self.unused = sorted(set(range(header.width)) - set(header.kept))
        self.skipped: list[int] = []
        self.short: list[int] = []

    def rows(self, lines: Iterable[Line]) -> Iterator[Line]:
        width = self.header.width
        first = self.header.kept[0]
        may_have_notes = len(self.header.kept) > 2
        openings = {row[first] for row in self._header_lines() if first < len(row)}
        note: Line | None = None
        for number, row in lines:
            if len(row) > first and row[first].strip() in openings and self._repeats_header(row):
                if note:
                    self.skipped.append(note[0])
                self.skipped.append(number)
                note = None
                continue
            if note:
                yield from self._settled(note)
                note = None
            if len(row) > width or self.unused:
                self._check_surplus(number, row)
            if may_have_notes and not (len(row) == width and row[-1]) and not any(row[first + 1 :]):
                note = number, row  # a title, if the header comes again next
            elif len(row) == width:
                yield number, row
            else:
                yield number, self._fitted(number, row)
        if note:
            yield from self._settled(note)
        self.source.warn(self.skipped, "skipped as a title, a remark or a repeated header.")
        self.source.warn(
            self.short, "too few fields, so the last columns are taken as missing. Check that no separator is lost."
        )

    def _header_lines(self) -> list[list[str]]:
        if self.header.cells is None or len(self.header.kept) == 1:
            return []
        return [self.header.cells, *self.header.descriptions]

    def _repeats_header(self, row: Sequence[str]) -> bool:
        return any(
            all(k < min(len(row), len(line)) and row[k].strip() == line[k] for k in self.header.kept)
            for line in self._header_lines()
        )

    def _check_surplus(self, number: int, row: Sequence[str]) -> None:
        width = self.header.width
        if len(row) > width and (len(row) != self.usual_width or any(map(str.strip, row[width:]))):
            hint = "Quote any cell that holds the separator, or name the right one with --separator."
            raise self.source.fault(f"it has {len(row)} fields, where {width} are expected. {hint}", number)
        if any(k < len(row) and row[k].strip() for k in self.unused):
            raise self.source.fault("it has a value in a column without a name. Name that column.", number)

    def _settled(self, note: Line) -> Iterator[Line]:
        """Skips a lone cell as a remark if it lacks its separators. Else it is a row with gaps."""
        number, row = note
        if len(row) == 1:
            self.skipped.append(number)
        else:
            yield number, self._fitted(number, row)

    def _fitted(self, number: int, row: Sequence[str]) -> Sequence[str]:
        if len(row) <= self.header.kept[-1]:
            self.short.append(number)
        padding = [""] * (self.header.width - len(row))
        return [*row[: self.header.width], *padding]
