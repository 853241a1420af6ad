"""Writing rows of results, in the format that a file's name asks for."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, TypeAlias

import polars as pl

from kernevo.errors import InputError
from kernevo.output.spreadsheets import write_csv, write_workbook
from kernevo.output.terminal import one_line

#: A function that writes chunks of rows to a stream, and returns the number of rows.
Writer: TypeAlias = Callable[[Iterable[pl.DataFrame], IO[bytes]], int]

_OTHER_FORMATS = (".xls", ".xlsm", ".ods", ".json", ".gz", ".bz2", ".xz", ".zip")


def writer_for(path: str | None, command: str) -> Writer:
    suffix = Path(path or "").suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{command} cannot write a {suffix} file. Give --out a name with .csv, .xlsx or .parquet.")
    writers: dict[str, Writer] = {".xlsx": write_workbook, ".parquet": _write_parquet}
    return writers.get(suffix, write_text)


def write_text(chunks: Iterable[pl.DataFrame], stream: IO[bytes]) -> int:
    n_rows = 0
    for index, chunk in enumerate(chunks):
        write_csv(_for_terminal(chunk) if stream.isatty() else chunk, stream, header=index == 0)
        stream.flush()
        n_rows += chunk.height
    return n_rows


def _write_parquet(chunks: Iterable[pl.DataFrame], stream: IO[bytes]) -> int:
    frame = pl.concat(chunks, how="vertical_relaxed")
    content = io.BytesIO()
    frame.write_parquet(content)
    stream.write(content.getbuffer())
    return frame.height


def _for_terminal(chunk: pl.DataFrame) -> pl.DataFrame:
    """Escapes the control characters in names and cells, which could move the cursor."""
    columns = {}
    for cells in chunk:
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            texts = [None if cell is None else one_line(cell) for cell in cells.to_list()]
            cells = pl.Series(cells.name, texts, dtype=pl.String)
        columns[one_line(cells.name)] = cells
    return pl.DataFrame(columns)
