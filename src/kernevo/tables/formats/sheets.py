"""What a workbook's XML says beyond its cells: how far the sheets reach, and which cells are merged."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree

from kernevo import limits
from kernevo.tables.formats.source import Source

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]{0,200}>')
_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})([0-9]{1,7}):([A-Z]{1,3})([0-9]{1,7})["']""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_BLOCK_BYTES = 2**22
_OVERLAP = 64  # longer than any merge


class Merge(NamedTuple):
    """Merged cells, counted from 0 at A1."""

    rows: range
    columns: range


def check_extent(content: bytes, source: Source) -> None:
    """Refuses a stray cell far from the table, which would make the reader lay out every cell in between."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        source.check_size(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                with archive.open(name) as sheet:
                    _check_sheet(sheet, source)


def _check_sheet(sheet: IO[bytes], source: Source) -> None:
    rows = 0
    letters = set()
    while block := sheet.read(_BLOCK_BYTES):
        if places := _FILLED_CELL.findall(block):
            letters |= {letter for letter, _ in places}
            rows = max(rows, int(places[-1][1]))
    last = max(letters, key=_column_number, default=b"A")
    if rows * _column_number(last) > limits.SHEET_CELLS:
        raise source.fault(
            f"a sheet reaches column {last.decode()} and row {rows:,}, past the limit of "
            f"{limits.SHEET_CELLS:,} cells. Clear any stray cells, or save it as CSV."
        )


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum(26**k * (code - ord("A") + 1) for k, code in enumerate(reversed(letters)))


def is_open_document(content: bytes) -> bool:
    if not content.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return "content.xml" in archive.namelist()


def merges_in(content: bytes, sheet: str) -> list[Merge] | None:
    """A sheet's merged cells, or None for the binary formats, xls and xlsb."""
    if not content.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "content.xml" in archive.namelist():
            return list(_open_document_merges(archive, sheet))
        if "xl/workbook.xml" in archive.namelist():
            return _excel_merges(archive, sheet)
    return None


def _excel_merges(archive: zipfile.ZipFile, sheet: str) -> list[Merge] | None:
    part = _sheet_part(archive, sheet)
    if part not in archive.namelist():
        return None
    found: dict[tuple[bytes, ...], None] = {}
    with archive.open(part) as stream:
        end = b""
        while block := stream.read(_BLOCK_BYTES):
            found |= dict.fromkeys(_MERGE.findall(end + block))
            end = block[-_OVERLAP:]
    return [
        Merge(range(int(top) - 1, int(bottom)), range(_column_number(left) - 1, _column_number(right)))
        for left, top, right, bottom in found
    ]


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of the archive's member that holds a sheet."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.get("Target", "") for link in links if link.get("Id") == key)
    return posixpath.normpath(posixpath.join("/xl", target.removeprefix("xl/"))).lstrip("/")


def _open_document_merges(archive: zipfile.ZipFile, sheet: str) -> Iterator[Merge]:
    top = 0
    is_wanted = False
    with archive.open("content.xml") as stream:
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                is_wanted = element.get(f"{_TABLE}name") == sheet
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if is_wanted:
                    repeats = _count(element, "rows-repeated")
                    yield from _row_merges(element, top)
                    top += repeats
                element.clear()


def _row_merges(row: ElementTree.Element, top: int) -> Iterator[Merge]:
    left = 0
    for cell in row:
        height = _count(cell, "rows-spanned")
        width = _count(cell, "columns-spanned")
        if height * width > 1:
            yield Merge(range(top, top + height), range(left, left + width))
        left += _count(cell, "columns-repeated")


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
