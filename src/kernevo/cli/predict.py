"""kernevo predict"""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext

import polars as pl

from kernevo.cli.files import hints_of, layout_of
from kernevo.cli.output import check_outputs, tell
from kernevo.errors import counted
from kernevo.files import replacing
from kernevo.model import load
from kernevo.model.scoring_files import best_prospects, predicted_chunks
from kernevo.spreadsheets import write_csv
from kernevo.terminal import printable

_SECONDS_BETWEEN_LINES = 2.0


def run(options: Namespace) -> None:
    check_outputs([options.out], [options.model, options.data])
    model = load(options.model)
    chunks = predicted_chunks(model, options.data, layout_of(options), hints_of(options), options.keep, options.jobs)
    chunks = chunks if options.quiet else _with_progress(chunks)
    if options.top is not None:
        chunks = iter([best_prospects(model, chunks, options.top, options.positive)])
    rows = 0
    with replacing(options.out) if options.out else nullcontext(sys.stdout.buffer) as stream:
        for k, chunk in enumerate(chunks):
            if stream.isatty():
                chunk = pl.DataFrame(
                    {
                        printable(c.name): c.map_elements(printable, pl.String) if c.dtype == pl.String else c
                        for c in chunk
                    }
                )
            write_csv(chunk, stream, header=k == 0)
            rows += chunk.height
    if options.out and not options.quiet:
        tell(f"Wrote {counted(rows, 'row')} to {options.out}.")


def _with_progress(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    rows, started = 0, time.monotonic()
    shown_at = started
    for chunk in chunks:
        rows += chunk.height
        if time.monotonic() - shown_at > _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            tell(f"{rows:,} rows, {rows / (shown_at - started):,.0f} a second")
        yield chunk
