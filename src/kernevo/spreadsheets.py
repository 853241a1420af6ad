"""CSV output that a spreadsheet will not run."""

import re
from typing import IO

import polars as pl

_FORMULA = r"^[\t\r]|^\s*[=+\-@＝＋－＠]"
_NUMBER = r"^\s*[+-](?:[$€£]?[0-9.,][0-9.,' ]*(?:[eE][+-]?[0-9]+)?%?|inf)?\s*$"


def write_csv(frame: pl.DataFrame, stream: IO[bytes], header: bool = True) -> None:
    """Text that would start a formula gets a leading apostrophe. Numbers such as -1 and +1 stay as they are."""
    columns = []
    for cells in frame:
        if not (cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean):
            is_plain = not cells.dtype.is_nested() and cells.dtype != pl.Binary
            text = cells.cast(pl.String) if is_plain else pl.Series([str(cell) for cell in cells.to_list()])
            is_live = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
            cells = ("'" + text).zip_with(is_live, text.set((text == "").fill_null(False), None)).alias(cells.name)
        columns.append(cells.alias("'" + cells.name) if re.search(_FORMULA, cells.name) else cells)
    stream.write(pl.DataFrame(columns).write_csv(include_header=header).encode())
