"""CSV files and workbooks that a spreadsheet will not run."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import time
from decimal import Decimal
from typing import IO, Any

import polars as pl

from kernevo.errors import InputError, quoted

_FORMULA = r"^[\t\r]|^\s*[=+\-@＝＋－＠]"
_NUMBER = r"^\s*[+-](?:[$€£]?[0-9.,][0-9.,' ]*(?:[eE][+-]?[0-9]+)?%?|inf)?\s*$"

# Excel's limits.
_MOST_ROWS = 2**20 - 1  # below the header
_MOST_COLUMNS = 2**14
_LONGEST_CELL = 32_767
_MOST_DIGITS = 15
_YEARS = (1901, 9998)  # Excel's count of days is wrong in 1900, and rounds past its end in 9999
_TOO_LONG = -2  # a status of XlsxWriter's
_INSTEAD = "Write a CSV or Parquet file."


def write_csv(frame: pl.DataFrame, stream: IO[bytes], header: bool = True) -> None:
    """Writes a frame as CSV, with an apostrophe before any text that would start a formula.

    Numbers such as -1 and +1 stay as they are.
    """
    # polars takes a name such as ^a$ for a pattern, so it works on columns with names of no meaning.
    columns = [_writable(cells.alias(f"c{k}")) for k, cells in enumerate(frame.get_columns())]
    if header:
        names = ["'" + name if re.search(_FORMULA, name) else name for name in frame.columns]
        stream.write(pl.DataFrame([names], orient="row").write_csv(include_header=False).encode())
    stream.write(pl.DataFrame(columns).write_csv(include_header=False).encode())


def write_workbook(chunks: Iterable[pl.DataFrame], stream: IO[bytes]) -> int:
    """Writes one sheet of an .xlsx file, and returns its number of rows. Text is stored as text, never as a formula."""
    import xlsxwriter

    content = io.BytesIO()
    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False, "remove_timezone": True}
    n_rows = 0
    try:
        with xlsxwriter.Workbook(content, options | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as workbook:
            sheet = workbook.add_worksheet("predictions")
            sheet.add_write_handler(str, lambda own, row, column, text, *_: own.write_string(row, column, text))
            sheet.freeze_panes(1, 0)
            for index, chunk in enumerate(chunks):
                if index == 0:
                    _write_row(sheet, 0, chunk.columns)
                for row in zip(*map(_workbook_cells, chunk.get_columns()), strict=True):
                    n_rows += 1
                    _write_row(sheet, n_rows, row)
    except xlsxwriter.exceptions.XlsxFileError as problem:
        raise InputError(f"The workbook cannot be made in the temporary folder ({problem}). {_INSTEAD}") from None
    stream.write(content.getbuffer())
    return n_rows


def _write_row(sheet: Any, place: int, row: Sequence[object]) -> None:
    """XlsxWriter stops at a cell that does not fit, and only its status says so."""
    status = sheet.write_row(place, 0, row)
    if status == _TOO_LONG:
        longest = quoted(max(map(str, row), key=len))
        raise InputError(f"A workbook's cell holds {_LONGEST_CELL:,} characters, and {longest} has more. {_INSTEAD}")
    if status:
        raise InputError(f"A workbook holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. {_INSTEAD}")


def _workbook_cells(cells: pl.Series) -> list[object]:
    """The cells for a workbook. A value that Excel would alter becomes text, and a duration becomes seconds."""
    if cells.dtype == pl.Duration:
        cells = _writable(cells)
    if cells.dtype not in (pl.Date, pl.Datetime):
        return list(map(_workbook_cell, cells.to_list()))
    is_outside = ~cells.dt.year().is_between(*_YEARS).fill_null(True)
    dates = cells.set(is_outside, None).to_list()
    texts = cells.cast(pl.String)
    return [text if outside else own for own, text, outside in zip(dates, texts, is_outside, strict=True)]


def _workbook_cell(cell: object) -> object:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    loses_digits = isinstance(cell, int | Decimal) and len(Decimal(cell).as_tuple().digits) > _MOST_DIGITS
    if isinstance(cell, list | dict | bytes | time) or loses_digits:
        return str(cell)
    return None if cell == "" else cell


def _writable(cells: pl.Series) -> pl.Series:
    """Escapes the text in a column that would start a formula. A duration becomes seconds."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean:
        return cells
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        text = pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    else:
        text = cells.cast(pl.String)
    is_live = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    is_empty = (text == "").fill_null(False)
    escaped = "'" + text
    plain = text.set(is_empty, None)
    return escaped.zip_with(is_live, plain).alias(cells.name)
