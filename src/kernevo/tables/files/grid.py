"""From a grid of text cells, as in a CSV file or a sheet, to the rows that are data."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, pairwise

from kernevo.tables.files.header import Header, header_of, notify_of_description
from kernevo.tables.files.looks import are_mostly_units, describing_word
from kernevo.tables.files.row_blocks import Line, RowBlock, in_blocks
from kernevo.tables.files.source import FileLayout, Source, chunk_bytes
from kernevo.tables.files.totals import without_totals

HEAD_ROWS = 200
_FEWEST_HEAD_ROWS = 40  # so many rows are read however long they are, because titles may come first
_LONGEST_SUMMARY = 1000  # lines; a longer block is data, and is not held in memory
_PROSE = re.compile(r"^[*†]|^# |\w: |^\S+(?: \S+){4}")  # a footnote's mark, "Source: ...", or five words
_SUMMARY_TITLE = re.compile(r"(?i)\W*(?:summary|totals|statistics|zusammenfassung|resumen)\b.{0,40}")


def table_in(
    read: Callable[[], Iterator[Line]], source: Source, layout: FileLayout, spanning: Collection[int] = ()
) -> tuple[Header, Iterator[RowBlock]]:
    """The header, and the rows of data in at least one block.

    `read` gives the grid's lines, anew at each call. The `spanning` lines have cells merged across columns.
    """
    lines = _filled(read(), layout.skip_rows or 0)
    head = _head(lines)
    if not head:
        raise source.fault("it is empty.")
    header = header_of(head, source, layout, spanning)
    above = head[: len(head) - len(header.body)]
    last_above = above[-1][0] if above else layout.skip_rows or 0
    is_double_spaced = all(later[0] - earlier[0] > 1 for earlier, later in pairwise(head))
    if layout.is_one_string and header.width == 1 and not is_double_spaced:
        return header, in_blocks(_lone_column(read(), last_above, header, source), 1)

    def blocks(body: Iterator[Line]) -> Iterator[RowBlock]:
        if layout.all_rows:
            return in_blocks(_rows(body, header, source, has_footnotes=False), header.width)
        body = _without_summaries(body, header, {_opening(row) for _, row in above}, source)
        rows = _rows(body, header, source, has_footnotes=_may_have_footnotes(header))
        return in_blocks(_without_last_units(rows, header, source), header.width)

    first_pass = blocks(chain(head[len(above) :], lines))
    if layout.all_rows:
        return header, first_pass
    if layout.is_read_whole:
        kept = list(first_pass)
        return header, without_totals(iter(kept), kept.__iter__, header, source)
    return header, without_totals(first_pass, lambda: blocks(_filled(read(), last_above)), header, source)


def _filled(lines: Iterator[Line], after: int) -> Iterator[Line]:
    for line in lines:
        number, row = line
        if number > after and row and (row[0].strip() or "".join(row).strip()):
            yield line


def _head(lines: Iterator[Line]) -> list[Line]:
    head = []
    size = 0
    for number, row in lines:
        head.append((number, row))
        size += len("".join(row))
        if len(head) == HEAD_ROWS or (len(head) >= _FEWEST_HEAD_ROWS and size > chunk_bytes(len(row))):
            break
    return head


def _opening(row: Sequence[str]) -> str:
    return next(filter(None, row), "").strip()


def _lone_column(lines: Iterator[Line], after: int, header: Header, source: Source) -> Iterator[Line]:
    """Yields the rows of a table of one column, in which an empty line between rows is an empty cell."""
    empty: list[int] = []
    n_given = 0
    for number, row in lines:
        if number > after and not row:
            empty.append(number)
        elif number > after:
            yield from ((earlier, [""]) for earlier in empty[n_given:])
            n_given = len(empty)
            yield number, _fitted(number, row, header, source)
    source.notify("empty, and taken as a row with a missing cell.", empty[:n_given])


def _without_summaries(lines: Iterator[Line], header: Header, titles: set[str], source: Source) -> Iterator[Line]:
    """Leaves out a title such as "Summary" with its own header and rows, up to an empty line or the end.

    A report may repeat its own `titles` on each page.
    """
    names = set(header.cells or ()) - {""}
    held: list[Line] = []
    skipped: list[int] = []
    for n_above, line in enumerate(lines):
        number, row = line
        if held:
            lacks_header = len(held) == 1 and len(names.intersection(map(str.strip, row))) < 2
            if len(held) > 2 and number > held[-1][0] + 1:
                skipped += [place for place, _ in held]
                held = []
            elif lacks_header or len(held) > min(_LONGEST_SUMMARY, 1 + (n_above - len(held)) // 2):
                yield from held
                held = []
        is_lone = (len(row) == 1 or not row[-1]) and row.count("") == len(row) - 1
        if held or (is_lone and _SUMMARY_TITLE.fullmatch(title := _opening(row)) and title not in titles):
            held.append(line)
        else:
            yield line
    if len(held) > 2:
        skipped += [place for place, _ in held]
    else:
        yield from held
    source.notify("skipped as a summary under the table. --all-rows keeps such rows.", skipped)


def _may_have_footnotes(header: Header) -> bool:
    """Prose in the first column can be a footnote only if the rows of data have none there."""
    first = header.kept[0]
    labels = [row[first] for row in header.body if any(row[first + 1 :])]
    return bool(labels) and not any(map(_PROSE.search, labels))


def _rows(lines: Iterator[Line], header: Header, source: Source, has_footnotes: bool) -> Iterator[Line]:
    """The rows of data, each at the header's width.

    A line with only its first cell is a title if the header comes again next, a remark if it lacks its separators, a
    footnote if it is prose that ends the table, and otherwise a row with gaps.
    """
    width = header.width
    first = header.kept[0]
    openings = {row[first] for row in header.repeatable if first < len(row)}
    is_dense = len(header.kept) == width
    prose: list[Line] = []  # since the last row of data
    lone: Line | None = None
    skipped: list[int] = []
    short: list[int] = []
    for line in chain(lines, [(0, [])]):  # the last of these only ends the table
        number, row = line
        is_header = len(row) > first and row[first].strip() in openings and header.is_repeated_in(row)
        if is_dense and len(row) == width and row[-1] and not (is_header or lone or prose):
            yield line
            continue
        if lone and (is_header or len(lone[1]) == 1):
            skipped.append(lone[0])
        elif lone:
            prose.append((lone[0], _fitted(*lone, header, source)))
            if not has_footnotes or not _PROSE.search(_opening(lone[1])):
                yield from prose
                prose.clear()
        lone = None
        if is_header:
            skipped.append(number)
        elif row and len(header.kept) > 2 and not any(row[first + 1 :]):
            lone = line
        elif row:
            yield from prose
            prose.clear()
            if len(row) <= header.kept[-1]:
                short.append(number)
            yield number, _fitted(number, row, header, source)
    source.notify("skipped as a title, a remark or a repeated header.", skipped)
    source.notify("skipped as a footnote. --all-rows keeps such rows.", [number for number, _ in prose])
    source.warn("too few fields, so the last columns are taken as missing. Check that no separator is lost.", short)


def _fitted(number: int, row: Sequence[str], header: Header, source: Source) -> Sequence[str]:
    """Pads or cuts a row to the header's width. A row with a value outside the named columns is refused."""
    width = header.width
    if len(row) > width and (len(row) != header.usual_width or any(map(str.strip, row[width:]))):
        hint = "Quote any cell that holds the separator, or name the right one with --separator."
        raise source.fault(f"it has {len(row)} fields, where {width} are expected. {hint}", number)
    if any(k < len(row) and row[k].strip() for k in header.unused):
        raise source.fault("it has a value in a column without a name. Name that column.", number)
    return row if len(row) == width else [*row[:width], *[""] * (width - len(row))]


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
        notify_of_description(source, last[0], word)
    else:
        yield last
