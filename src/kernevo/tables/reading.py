"""Any supported file, recognised by its content."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module

import polars as pl

from kernevo.errors import InputError, listed, quoted
from kernevo.output.files import PathLike, access_to
from kernevo.tables.formats import arff, libsvm, parquet
from kernevo.tables.formats.source import Cells, FileLayout, Source

FORMATS = {"csv": "delimited", "excel": "excel", "parquet": "parquet", "libsvm": "libsvm", "arff": "arff"}

_PIPE_BYTES = 2**20  # copied at a time
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and the container of xls
_DOCUMENT_OPENINGS = (b"<!doctype", b"<html", b"<?xml", b'{"', b"[{", b"%pdf")
_LONGEST_OPENING = max(map(len, _DOCUMENT_OPENINGS))


def read_chunks(path: PathLike, layout: FileLayout) -> Iterator[Cells]:
    """Reads a file a chunk at a time. There is at least one, even of a file with only a header."""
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
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            with open(name, "rb") as pipe:
                while block := pipe.read(_PIPE_BYTES):
                    copy.write(block)
                    source.check_size(copy.tell())
            copy.flush()
            source = Source(copy.name, name, layout.encoding)
        kind = layout.format or _recognised(source)
        yield from import_module(f"kernevo.tables.formats.{FORMATS[kind]}").chunks(source, layout)


def _recognised(source: Source) -> str:
    """The key in `FORMATS` that fits the file's content."""
    if source.head.startswith(_WORKBOOK_SIGNATURES):
        return "excel"
    if _is_parquet(source.head):
        return "parquet"
    if source.head.lstrip()[:_LONGEST_OPENING].lower().startswith(_DOCUMENT_OPENINGS):
        raise source.fault("it holds HTML, XML, JSON or PDF, not a table. Save it as CSV.")
    if arff.is_arff(source):
        return "arff"
    if libsvm.is_libsvm(source):
        return "libsvm"
    return "csv"


def _is_parquet(head: bytes) -> bool:
    """Whether a file opens with Parquet's signature, and not with a column's name such as PAR1 or PAR10."""
    if not head.startswith(parquet.SIGNATURE):
        return False
    next_byte = head.removeprefix(parquet.SIGNATURE)[:1]
    return not next_byte.isalnum() and next_byte not in b",;\t_ "


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    if len(frames) == 1:
        return frames[0]
    # An ARFF attribute gains a level when a row has one that was not declared.
    kinds = frames[-1].dtypes
    for frame in frames:
        for place, (own, kind) in enumerate(zip(frame.dtypes, kinds, strict=True)):
            if own != kind:
                frame.replace_column(place, frame.to_series(place).cast(pl.String).cast(kind))
    return pl.concat(frames).rechunk()


def read_cells(path: PathLike, layout: FileLayout) -> Cells:
    """Reads a whole file. One without rows is refused."""
    chunks = list(read_chunks(path, layout))
    frame = _joined([chunk.frame for chunk in chunks])
    matrix = None
    if not frame.height:
        raise InputError(f"{os.fspath(path)} has a header but no rows.")
    if chunks[0].matrix is not None:
        from scipy import sparse

        width = max(chunk.matrix.shape[1] for chunk in chunks)
        for chunk in chunks:
            chunk.matrix.resize(chunk.matrix.shape[0], width)
        matrix = sparse.vstack([chunk.matrix for chunk in chunks], format="csr")
    return Cells(frame, matrix, chunks[0].separator, access_to(path))
