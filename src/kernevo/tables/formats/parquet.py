"""Parquet."""

import os
from collections.abc import Iterator

import polars as pl

from kernevo.tables.formats.source import CHUNK_CELLS, Cells, Layout, Source
from kernevo.tables.frames import check_width


def chunks(source: Source, layout: Layout) -> Iterator[Cells]:
    with open(source.path, "rb") as stream:
        is_plain = stream.read(4) == b"PAR1"
    try:
        # An absolute path, so that no name is taken for an address or a pattern.
        table = pl.scan_parquet(os.path.abspath(source.path) if is_plain else source.read(), glob=False)
        table = table.drop("__index_level_0__", strict=False)
        rows, width = table.select(pl.len()).collect().item(), max(1, table.collect_schema().len())
        check_width(width)
        source.check_size(4 * rows * width)
        step, size = max(16, 4 * CHUNK_CELLS // width), 0
        for start in range(0, rows or 1, step):
            frame = table.slice(start, step).collect()
            source.check_size(size := size + int(frame.estimated_size()))
            yield Cells(frame)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as problem:
        raise source.fault(f"the Parquet file is damaged or cut short ({str(problem)[:200]!r}).") from None
