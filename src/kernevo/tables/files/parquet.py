"""Parquet."""

import os
from collections.abc import Iterator

import polars as pl

from kernevo.tables.columns.frames import check_width
from kernevo.tables.files.source import LONGEST_CAUSE, Chunk, FileLayout, Source, chunk_rows

_SIGNATURE = b"PAR1"

_PANDAS_INDEX = "__index_level_0__"
_LARGER_CHUNKS = 4  # times the rows of a chunk of text, since each slice costs a visit to its row group
_STORED_BYTES = 8  # of a number; longer cells make slices shorter
_LEAST_CELL_BYTES = 4  # assumed of each cell, to refuse a huge table before any of it is read
_PROBE_ROWS = 64


def is_parquet(opening: bytes) -> bool:
    """Whether a file opens with the signature, and not with a column's name such as PAR1 or PAR10."""
    next_byte = opening[len(_SIGNATURE) : len(_SIGNATURE) + 1]
    return opening.startswith(_SIGNATURE) and not next_byte.isalnum() and next_byte not in b",;\t_ "


def chunks(source: Source, layout: FileLayout) -> Iterator[Chunk]:
    with open(source.path, "rb") as stream:
        is_plain = stream.read(len(_SIGNATURE)) == _SIGNATURE
    try:
        # An absolute path, so that no name is taken for an address or a pattern.
        file = os.path.abspath(source.path) if is_plain else source.read()
        table = pl.scan_parquet(file, glob=False)
        for frame in _slices(table, source):
            if _PANDAS_INDEX in frame.columns:
                frame.drop_in_place(_PANDAS_INDEX)
            yield Chunk(frame)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as problem:
        raise source.fault(f"the Parquet file is damaged or cut short ({str(problem)[:LONGEST_CAUSE]!r}).") from None


def _slices(table: pl.LazyFrame, source: Source) -> Iterator[pl.DataFrame]:
    """The table in at least one slice. Each is as long as the rows before it suggest, so long cells make it short."""
    rows = table.select(pl.len()).collect().item()
    schema = table.collect_schema()
    width = max(1, len(schema))
    check_width(width - 1 if _PANDAS_INDEX in schema else width)
    source.check_size(_LEAST_CELL_BYTES * rows * width)
    most_rows = _LARGER_CHUNKS * chunk_rows(width)
    most_bytes = _STORED_BYTES * width * most_rows
    has_fixed_size = all(kind.is_numeric() or kind.is_temporal() or kind == pl.Boolean for kind in schema.dtypes())
    row_bytes = 1 if has_fixed_size else _row_bytes(table.head(_PROBE_ROWS).collect())
    start = 0
    size = 0
    while start < max(rows, 1):
        step = min(most_rows, 1 + most_bytes // row_bytes)
        frame = table.slice(start, step).collect()
        size += int(frame.estimated_size())
        source.check_size(size)
        row_bytes = _row_bytes(frame)
        start += step
        yield frame


def _row_bytes(frame: pl.DataFrame) -> int:
    return 1 + int(frame.estimated_size()) // max(1, frame.height)
