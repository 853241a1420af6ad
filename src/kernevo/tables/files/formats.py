"""Any supported file, recognised by its content."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import polars as pl

from kernevo.errors import InputError, listed, quoted
from kernevo.output.files import PathLike, access_to
from kernevo.tables.files import arff, delimited, libsvm, parquet, workbooks
from kernevo.tables.files.source import Chunk, FileLayout, Source

#: Each reader yields at least one chunk, even of a file with only a header.
FORMATS: dict[str, Callable[[Source, FileLayout], Iterator[Chunk]]] = {
    "csv": delimited.chunks,
    "excel": workbooks.chunks,
    "parquet": parquet.chunks,
    "libsvm": libsvm.chunks,
    "arff": arff.chunks,
}
_PIPE_BYTES = 2**20  # copied at a time
_OPENING_BYTES = 1024
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and the container of xls
_DOCUMENT_OPENINGS = (b"<!doctype", b"<html", b"<?xml", b'{"', b"[{", b"%pdf")


@contextmanager
def opened(path: PathLike, layout: FileLayout) -> Iterator[Callable[[], Iterator[Chunk]]]:
    """Gives a function that reads the file a chunk at a time, anew at each call."""
    name = os.fspath(path)
    if not os.path.exists(name):
        raise InputError(f"Cannot read {name}: no such file.")
    if os.path.isdir(name):
        raise InputError(f"Cannot read {name}: it is a folder.")
    if layout.format and layout.format not in FORMATS:
        raise InputError(f"The format must be one of {listed(FORMATS)}, not {quoted(layout.format)}.")
    if (layout.skip_rows or 0) < 0:
        raise InputError(f"--skip-rows cannot be negative, and is {layout.skip_rows}.")
    with ExitStack() as stack:
        source = Source(name, name, layout.encoding)
        if not os.path.isfile(name):  # a pipe can be read only once
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            source.path = os.path.join(folder, "piped")
            with open(name, "rb") as pipe, open(source.path, "wb") as copy:
                while block := pipe.read(_PIPE_BYTES):
                    copy.write(block)
                    source.check_size(copy.tell())
        source.check_unpacked_size()
        yield partial(FORMATS[layout.format or _recognised(source)], source, layout)


def _recognised(source: Source) -> str:
    """The key in `FORMATS` that fits the file's content."""
    opening = source.read(_OPENING_BYTES)
    if opening.startswith(_WORKBOOK_SIGNATURES):
        return "excel"
    if parquet.is_parquet(opening):
        return "parquet"
    if opening.lstrip().lower().startswith(_DOCUMENT_OPENINGS):
        raise source.fault("it holds HTML, XML, JSON or PDF, not a table. Save it as CSV.")
    if arff.is_arff(source):
        return "arff"
    if libsvm.is_libsvm(source):
        return "libsvm"
    return "csv"


def read_whole(path: PathLike, layout: FileLayout) -> Chunk:
    """Reads all of a file's rows as one chunk. A file without rows is refused."""
    with opened(path, replace(layout, is_read_whole=True)) as read:
        chunks = list(read())
    frame = chunks[0].frame if len(chunks) == 1 else _joined([chunk.frame for chunk in chunks])
    if not frame.height:
        raise InputError(f"{os.fspath(path)} has a header but no rows.")
    matrix = None if chunks[0].matrix is None else libsvm.stacked([chunk.matrix for chunk in chunks])
    return Chunk(frame, matrix, chunks[0].separator, access_to(path))


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Joins chunks under the last one's types, because an ARFF attribute gains any undeclared level that a row has."""
    kinds = frames[-1].dtypes
    for frame in frames:
        for place, (own, kind) in enumerate(zip(frame.dtypes, kinds, strict=True)):
            if own != kind:
                frame.replace_column(place, frame.to_series(place).cast(pl.String).cast(kind))
    return pl.concat(frames).rechunk()
