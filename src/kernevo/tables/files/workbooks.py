"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any, TypeAlias
from xml.etree import ElementTree

import numpy as np
import polars as pl

from kernevo import limits
from kernevo.errors import InputError, listed, quoted
from kernevo.tables.columns.cells import has_decimal_commas, mixed_texts, text_of
from kernevo.tables.columns.text import is_blank
from kernevo.tables.files.grid import table_in
from kernevo.tables.files.row_blocks import Line
from kernevo.tables.files.source import LONGEST_CAUSE, Chunk, FileLayout, Source, chunk_rows

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_COVER_RATIO = 5  # a sheet so many times shorter than the longest is a cover
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ISO_DURATION = re.compile(r"PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")
_DAY_ZERO = datetime(1899, 12, 31)

#: The row and the column of the first cell and of the last, counted from 0 at A1.
_Merge: TypeAlias = tuple[tuple[int, int], tuple[int, int]]


def chunks(source: Source, layout: FileLayout) -> Iterator[Chunk]:
    rows, left, merges = _read(source, layout.sheet)
    spanning, banners = _fill(rows, [((a, b - left), (c, d - left)) for (a, b), (c, d) in merges])

    def lines() -> Iterator[Line]:
        for place, row in enumerate(rows):
            texts = list(map(text_of, row))
            yield place + 1, list(filter(None, texts)) if place in banners else texts

    header, blocks = table_in(lines, source, layout, {place + 1 for place in spanning})
    data = [rows[line - 1] for block in blocks for line in block.lines.tolist()]
    columns = [[row[place] for row in data] for place in header.kept]
    has_commas = any(map(has_decimal_commas, columns))
    frame = pl.DataFrame(
        [_series(cells, has_commas).alias(name) for name, cells in zip(header.names, columns, strict=True)]
    )
    step = chunk_rows(frame.width)
    for start in range(0, max(1, frame.height), step):
        yield Chunk(frame.slice(start, step))


def _read(source: Source, wanted: str | int | None) -> tuple[list[list[Any]], int, list[_Merge]]:
    """The chosen sheet's rows from its first filled column on, that column's place, and the merged cells."""
    from python_calamine import CalamineWorkbook

    content = io.BytesIO(source.read())
    try:
        archive = zipfile.ZipFile(content) if content.getbuffer()[:2] == b"PK" else None
        source.check_size(sum(member.file_size for member in archive.infolist()) if archive else 0)
        is_open_document = archive is not None and "content.xml" in archive.namelist()
        own_merges = _open_document_merges(archive) if archive and is_open_document else {}
        content.seek(0)
        sheet = _chosen_sheet(CalamineWorkbook.from_filelike(content), source, wanted, not is_open_document)
        merges = own_merges.get(sheet.name, []) if is_open_document else sheet.merged_cell_ranges
        rows = [row if row.count("") < len(row) else [] for row in sheet.iter_rows()] if sheet.start else []
        return rows, sheet.start[1] if sheet.start else 0, merges
    except (InputError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as problem:  # a panic in the library is no ordinary exception
        if "limit" in str(problem):  # calamine has the same limit
            limit = f"the limit of {limits.SHEET_CELLS:,} cells"
            raise source.fault(f"a sheet reaches past {limit}. Clear any stray far cell, or save it as CSV.") from None
        cause = str(problem).partition("\n")[0][:LONGEST_CAUSE] or type(problem).__name__
        raise source.fault(f"the workbook is damaged, or has a password ({cause!r}).") from None


def _chosen_sheet(book: "CalamineWorkbook", source: Source, wanted: str | int | None, merges: bool) -> "CalamineSheet":
    """The wanted sheet, or else the first that holds a table."""
    from python_calamine import SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        by_name = {str(number): name for number, name in enumerate(names, start=1)}
        by_name |= {name.strip().casefold(): name for name in names}
        name = by_name.get(str(wanted).strip().casefold())
        if name is None:
            raise source.fault(f"there is no sheet {quoted(wanted)}. The sheets are {listed(names)}.")
        return book.get_sheet_by_name(name, load_merged_cells=merges)
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in visible or names[:1]]
    tables = [sheet for sheet in sheets if sheet.height > 1]
    tables = [sheet for sheet in tables if sheet.width > 1] or tables or sheets[:1]
    tallest = max(sheet.height for sheet in tables)
    chosen = next(sheet for sheet in tables if _COVER_RATIO * sheet.height >= tallest)
    if len(tables) > 1:
        others = listed(sheet.name for sheet in tables)
        source.notify(f"of the sheets {others}, reading {quoted(chosen.name)}. --sheet picks another.")
    return chosen


def _open_document_merges(archive: zipfile.ZipFile) -> dict[str, list[_Merge]]:
    """Each sheet's merged cells. For this format calamine gives neither those nor a clear refusal past the limit."""

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    merges: dict[str, list[_Merge]] = {}
    top = width = 0
    with archive.open("content.xml") as stream:
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                own = merges[element.get(f"{_TABLE}name", "")] = []
                top = width = 0
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                left = 0
                for cell in element:
                    last = top + count(cell, "rows-spanned") - 1, left + count(cell, "columns-spanned") - 1
                    if last != (top, left):
                        own.append(((top, left), last))
                    left += count(cell, "columns-repeated")
                    width = max(width, left) if len(cell) else width
                top += count(element, "rows-repeated")
                if top * width > limits.SHEET_CELLS and any(map(len, element)):
                    raise OverflowError("limit")
                element.clear()
    return merges


def _fill(rows: list[list[Any]], merges: Sequence[_Merge]) -> tuple[set[int], set[int]]:
    """Gives each merged cell the value that it shows. Merging a column with an empty neighbour only widens it.

    Returns the rows in which a value was spread across columns, and those that are one cell across the table, as
    titles, headings and footnotes are.
    """
    spanning: set[int] = set()
    banners: set[int] = set()
    if not merges:
        return spanning, banners
    used = [place for place, cells in enumerate(zip(*filter(None, rows), strict=True)) if cells.count("") < len(cells)]
    fullness = [len(row) - row.count("") for row in rows]
    for (top, left), (bottom, right) in merges:
        places = used[np.searchsorted(used, left) : np.searchsorted(used, right, "right")]
        if not (top < len(rows) and rows[top] and left in places[:1] and rows[top][left] != ""):
            continue
        if len(places) > 1 and fullness[top] == 1:
            if 2 * len(places) > len(used):
                banners.add(top)
            continue
        for row in filter(None, rows[top : bottom + 1]):
            for place in places:
                row[place] = rows[top][left]
        if len(places) > 1:
            spanning.add(top)
    return spanning, banners


def _series(cells: list[Any], has_commas: bool) -> pl.Series:
    """A column in its stored type if its cells agree, and else as text that cannot be misread."""
    if set(map(type, cells)) <= {str} and not any(map(_ISO_DURATION.fullmatch, cells[:1])):
        return pl.Series(cells, dtype=pl.String)
    stored = [None if type(cell) is str and is_blank(cell) else cell for cell in cells]
    kinds = set(map(type, stored)) - {type(None)}
    if kinds <= {int, float}:
        numbers = np.array(stored, float)
        # Beside whole numbers, "none" may be a level, and as text they lose nothing.
        if np.isnan(numbers).sum() == cells.count("") or np.nansum(numbers % 1):
            return pl.Series(numbers, nan_to_null=True)
    if kinds == {bool}:
        return pl.Series(stored, dtype=pl.Boolean)
    if kinds == {date}:
        return pl.Series(stored, dtype=pl.Date)
    if kinds in ({datetime}, {date, datetime}):  # a moment at midnight comes as a day
        return pl.Series(np.array(stored, "M8[us]"))
    if kinds & {time, timedelta} or kinds == {str}:
        spans = list(map(_as_span, stored))
        if all(isinstance(span, timedelta | None) for span in spans):
            if any(span.days for span in spans if span):
                return pl.Series(spans, dtype=pl.Duration("us"))
            return pl.Series([None if span is None else (_DAY_ZERO + span).time() for span in spans], dtype=pl.Time)
    return pl.Series(mixed_texts(cells, has_commas), dtype=pl.String)


def _as_span(cell: Any) -> Any:
    """Turns a time into the duration since midnight. A spreadsheet gives a time past 24 hours as a day in 1900."""
    if isinstance(cell, time):
        return datetime.combine(_DAY_ZERO, cell) - _DAY_ZERO
    if isinstance(cell, date) and cell.year == _DAY_ZERO.year + 1:
        return datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO
    if isinstance(cell, str) and (parts := _ISO_DURATION.fullmatch(cell)):  # as OpenDocument gives a long one
        return timedelta(hours=int(parts[1]), minutes=int(parts[2]), seconds=float(parts[3]))
    return cell
