"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from kernevo.errors import InputError, listed, quoted, warn
from kernevo.tables.formats.grid import CHUNK_CELLS, chunk_rows, table_in
from kernevo.tables.formats.header import Line
from kernevo.tables.formats.merging import Filling, filling_of
from kernevo.tables.formats.sheets import Merge, check_extent, is_open_document, merges_in
from kernevo.tables.formats.source import LONGEST_CAUSE, Cells, FileLayout, Source
from kernevo.tables.formats.stored import StoredCells, stored_cells

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

_NEAR_DAY_ZERO = r"^(?:18|190)\d+-\d\d-\d\d \d\d:"  # how fastexcel spells a time or a duration
_COVER_RATIO = 5  # a sheet so many times shorter than the longest is a cover


def chunks(source: Source, layout: FileLayout) -> Iterator[Cells]:
    cells, shape, merges = _read(source, layout)
    is_filled = (cells.text != "").to_numpy().reshape(shape, order="F")
    filling = filling_of(is_filled, merges or [])
    header, blocks = table_in(_lines(cells, filling), source, layout, filling.spanning)
    rows = np.concatenate([block.lines for block in blocks]) - 1
    has_commas = cells.text.str.contains("[0-9],[0-9]").any()
    places = filling.origins[rows][:, header.kept].T
    columns = {name: cells[own].column(has_commas) for name, own in zip(header.names, places, strict=True)}
    if merges is None:
        _warn_of_gaps(columns, source)
    frame = pl.DataFrame(columns)
    step = chunk_rows(frame.width)
    for start in range(0, max(1, frame.height), step):
        yield Cells(frame.slice(start, step))


def _read(source: Source, layout: FileLayout) -> tuple[StoredCells, tuple[int, int], list[Merge] | None]:
    """The chosen sheet's cells, column after column; its shape; and its merges, counted from its first column."""
    import fastexcel

    content = source.read()
    try:
        check_extent(content, source)
        book = fastexcel.read_excel(content)
        sheet = _chosen_sheet(book, source, layout.sheet)
        if not sheet.height or not sheet.width:
            raise source.fault("it is empty.")
        text = _stacked(sheet)
        floats = _stacked(_load(book, sheet.name, "float"))
        flags = _stacked(_load(book, sheet.name, "boolean"))
        may_have_times = is_open_document(content) or text.str.contains(_NEAR_DAY_ZERO).any()
        spans = _stacked(_load(book, sheet.name, "duration")) if may_have_times else None
        merges = merges_in(content, sheet.name)
        if merges:
            left = sheet.selected_columns[0].absolute_index
            merges = [Merge(rows, range(columns.start - left, columns.stop - left)) for rows, columns in merges]
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as problem:
        cause = str(problem).splitlines()[0] if str(problem) else type(problem).__name__
        raise source.fault(f"the workbook is damaged, or has a password ({cause[:LONGEST_CAUSE]}).") from None
    return stored_cells(text, floats, flags, spans), (sheet.height, sheet.width), merges


def _load(book: "ExcelReader", name: str, kind: Literal["string", "float", "boolean", "duration"]) -> "ExcelSheet":
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)


def _stacked(sheet: "ExcelSheet") -> pl.Series:
    return pl.concat(sheet.to_polars().get_columns(), rechunk=True)


def _chosen_sheet(book: "ExcelReader", source: Source, wanted: str | int | None) -> "ExcelSheet":
    """The wanted sheet, or else the first that holds a table, loaded as text."""
    names = book.sheet_names
    if wanted is not None:
        by_name = {str(number): name for number, name in enumerate(names, start=1)}
        by_name |= {name.strip().casefold(): name for name in names}
        name = by_name.get(str(wanted).strip().casefold())
        if name is None:
            raise source.fault(f"there is no sheet {quoted(wanted)}. The sheets are {listed(names)}.")
        return _load(book, name, "string")
    if len(names) == 1:
        return _load(book, names[0], "string")
    sheets = {name: book.load_sheet(name, header_row=None, dtypes="string") for name in names}
    tables = [name for name, sheet in sheets.items() if sheet.height > 1 and sheet.visible == "visible"]
    tables = [name for name in tables if sheets[name].width > 1] or tables or names[:1]
    largest = max(sheets[name].height for name in tables)
    name = next(name for name in tables if _COVER_RATIO * sheets[name].height >= largest)
    if len(tables) > 1:
        warn(f"{source.name} has the sheets {listed(tables)}; reading {quoted(name)}. --sheet picks another.")
    return _load(book, name, "string")


def _lines(cells: StoredCells, filling: Filling) -> Iterator[Line]:
    height, width = filling.origins.shape
    step = 1 + CHUNK_CELLS // width
    for start in range(0, height, step):
        text = cells.text.gather(filling.origins[start : start + step].ravel()).to_list()
        for number, first in enumerate(range(0, len(text), width), start=start + 1):
            row = text[first : first + width]
            if number in filling.banners:
                row = [next(filter(None, row))]
            yield number, row


def _warn_of_gaps(columns: dict[str, pl.Series], source: Source) -> None:
    """Where a format's merges cannot be read, names the columns in which each label stands once, above a gap."""
    names = []
    for name, cells in columns.items():
        if cells.dtype == pl.String and len(cells) and cells[0]:
            labels = cells.filter(cells != "")
            if 2 * len(labels) <= len(cells) and labels.n_unique() == len(labels) > 1:
                names.append(name)
    if names:
        warn(
            f"{source.name}: {listed(names)} may have merged cells, which this format leaves empty. "
            "If so, save it as .xlsx or .ods."
        )
