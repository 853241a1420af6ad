"""kernevo predict: a saved model's predictions for a data file, as CSV."""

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

_SECONDS_BETWEEN_LINES = 2.0  # of progress, so that a short run prints none


def run(options: Namespace) -> None:
    check_outputs([options.out], [options.model, options.data])
    model = load(options.model)
    chunks = predicted_chunks(model, options.data, layout_of(options), hints_of(options), options.keep, options.jobs)
    if not options.quiet:
        chunks = _with_progress(chunks)
    if options.top is not None:
        chunks = iter([best_prospects(model, chunks, options.top, options.positive)])
    n_rows = 0
    with rows_output(options.out) as stream:
        for index, chunk in enumerate(chunks):
            written = _for_terminal(chunk) if stream.isatty() else chunk
            write_csv(written, stream, header=index == 0)
            stream.flush()
            n_rows += chunk.height
    if options.out and not options.quiet:
        tell(f"Wrote {counted(n_rows, 'row')} to {options.out}.")


def _for_terminal(chunk: pl.DataFrame) -> pl.DataFrame:
    """Escapes the control characters in names and cells, which could move the cursor."""
    columns = {}
    for cells in chunk:
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            texts = [None if cell is None else one_line(cell) for cell in cells.to_list()]
            cells = pl.Series(cells.name, texts, dtype=pl.String)
        columns[one_line(cells.name)] = cells
    return pl.DataFrame(columns)


def _with_progress(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Passes the chunks on, and now and then says how many rows are done."""
    n_rows = 0
    started = time.monotonic()
    last_shown = started
    for chunk in chunks:
        n_rows += chunk.height
        now = time.monotonic()
        if now - last_shown > _SECONDS_BETWEEN_LINES:
            tell(f"{n_rows:,} rows, {n_rows / (now - started):,.0f} a second")
            last_shown = now
        yield chunk
