"""CSV output that a spreadsheet will not run."""

import re
from typing import IO

import polars as pl

_FORMULA = r"^[\t\r]|^\s*[=+\-@＝＋－＠]"
_NUMBER = r"^\s*[+-](?:[$€£]?[0-9.,][0-9.,' ]*(?:[eE][+-]?[0-9]+)?%?|inf)?\s*$"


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


def _writable(cells: pl.Series) -> pl.Series:
    """A column as it is safe to write. A duration is in seconds, as it is read."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean:
        return cells
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        text = pl.Series(cells.name, [str(cell) for cell in cells.to_list()], pl.String)
    else:
        text = cells.cast(pl.String)
    is_live = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    is_empty = (text == "").fill_null(False)
    escaped = "'" + text
    plain = text.set(is_empty, None)
    return escaped.zip_with(is_live, plain).alias(cells.name)
