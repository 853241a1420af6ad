"""kernevo predict"""

import time
from argparse import Namespace
from collections.abc import Iterator

import polars as pl

from kernevo.cli.files import hints_of, layout_of
from kernevo.cli.output import check_outputs, rows_output, tell
from kernevo.errors import counted
from kernevo.model import load
from kernevo.model.scoring_files import best_prospects, predicted_chunks
from kernevo.spreadsheets import write_csv
from kernevo.terminal import one_line

_SECONDS_BETWEEN_LINES = 2.0


def run(options: Namespace) -> None:
    check_outputs([options.out], [options.model, options.data])
    model = load(options.model)
    chunks = predicted_chunks(model, options.data, layout_of(options), hints_of(options), options.keep, options.jobs)
    chunks = chunks if options.quiet else _with_progress(chunks)
    if options.top is not None:
        chunks = iter([best_prospects(model, chunks, options.top, options.positive)])
    rows = 0
    with rows_output(options.out) as stream:
        for k, chunk in enumerate(chunks):
            write_csv(_for_terminal(chunk) if stream.isatty() else chunk, stream, header=k == 0)
            stream.flush()
            rows += chunk.height
    if options.out and not options.quiet:
        tell(f"Wrote {counted(rows, 'row')} to {options.out}.")


def _for_terminal(chunk: pl.DataFrame) -> pl.DataFrame:
    columns = {}
    for cells in chunk:
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            cells = pl.Series([cell and one_line(cell) for cell in cells.to_list()], dtype=pl.String)
        columns[one_line(cells.name)] = cells
    return pl.DataFrame(columns)


def _with_progress(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    rows, started = 0, time.monotonic()
    shown_at = started
    for chunk in chunks:
        rows += chunk.height
        if time.monotonic() - shown_at > _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            tell(f"{rows:,} rows, {rows / (shown_at - started):,.0f} a second")
        yield chunk
