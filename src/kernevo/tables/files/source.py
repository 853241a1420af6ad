"""A file's bytes and text: unpacked, within the size limit, and decoded."""

import bz2
import errno
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
import polars as pl

from kernevo import limits
from kernevo.errors import InputError, KernevoNotice, KernevoWarning, listed, quoted, warn
from kernevo.output.file_kinds import MANIFEST
from kernevo.output.files import OPEN_TO_ALL

#: So much of a library's own message is quoted for a damaged file.
LONGEST_CAUSE = 200
CHUNK_CELLS = 2**19
# Each chunk costs something for each column. Past this width chunks keep their height, or cost would be quadratic.
_WIDE = 512
_FEWEST_CHUNK_ROWS = 16
_BYTES_PER_CELL = 16  # of a number in full; longer cells make chunks shorter
_SIGNATURE_BYTES = 10  # the longest is bzip2's: BZh, a digit, and the mark of its first block
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}
# Given every encoding that it knows, chardet misreads many small files.
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
_ENCODINGS = (*_MARKED_ENCODINGS, "ascii", "utf-8", "utf-16-le", "utf-16-be", "cp1252")
_EXAMINED_BYTES = 2**24
_LINES_NAMED = 5
_ENCRYPTED = 0x1  # among the flags of a zip archive's member
_WORKBOOK_PARTS = ("xl/workbook.xml", "xl/workbook.bin", "content.xml")


@dataclass(frozen=True)
class FileLayout:
    """What the user says about a file. Anything else is recognised. `expected` names help to find the header."""

    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    expected: tuple[str, ...] = ()
    all_rows: bool = False  # keep the rows that look like totals or units
    is_one_string: bool = False  # the file need hold only one column, of text, molecules or sequences
    is_read_whole: bool = False  # so a reader may keep all of its rows in memory


@dataclass(frozen=True, eq=False)
class Chunk:
    """Rows as a file holds them. A LIBSVM file has its labels in `frame`, and a `matrix` with its own indices."""

    frame: pl.DataFrame
    matrix: Any = None
    separator: str | None = None
    access: int = OPEN_TO_ALL  # the widest mode for files that are made from this one

    def __getitem__(self, rows: np.ndarray) -> "Chunk":
        """These rows, which are distinct and in order."""
        if len(rows) == self.frame.height:
            return self
        frame = pl.DataFrame([series[rows] for series in self.frame.get_columns()])
        return replace(self, frame=frame, matrix=None if self.matrix is None else self.matrix[rows])


def chunk_rows(width: int) -> int:
    """The most rows in a chunk of a table with so many columns."""
    return max(_FEWEST_CHUNK_ROWS, CHUNK_CELLS // min(width, _WIDE))


def chunk_bytes(width: int) -> int:
    """The most text in such a chunk."""
    return _BYTES_PER_CELL * width * chunk_rows(width)


def in_batches(lines: Iterator[tuple[int, str]], most_rows: int, most_bytes: int) -> Iterator[list[tuple[int, str]]]:
    """Numbered lines in at least one batch, which is empty if they are."""
    batch: list[tuple[int, str]] = []
    size = 0
    for line in lines:
        if len(batch) == most_rows or size > most_bytes:
            yield batch
            batch = []
            size = 0
        batch.append(line)
        size += len(line[1])
    yield batch


class Source:
    """The file at `path`, which messages call `name`. It may be read several times, and says each thing once."""

    def __init__(self, path: str, name: str, encoding: str | None = None) -> None:
        self.path = path
        self.name = name
        self._encoding = encoding
        self._said: set[str] = set()

    def fault(self, problem: str, line: int | None = None) -> InputError:
        """The error to raise for a problem in the file, or on one of its lines."""
        return InputError(self._located(problem, [line] if line else None))

    def warn(self, remark: str, lines: Sequence[int] | None = None, category: type[Warning] = KernevoWarning) -> None:
        """One message about the file or about several lines. With an empty list of lines there is none."""
        if (lines is None or lines) and (message := self._located(remark, lines)) not in self._said:
            self._said.add(message)
            warn(message, category)

    def notify(self, remark: str, lines: Sequence[int] | None = None) -> None:
        self.warn(remark, lines, KernevoNotice)

    def _located(self, remark: str, lines: Sequence[int] | None) -> str:
        if not lines:
            return f"{self.name}: {remark}"
        numbers = ", ".join(map(str, lines[:_LINES_NAMED]))
        if len(lines) > _LINES_NAMED:
            numbers += f" and {len(lines) - _LINES_NAMED:,} more"
        return f"{self.name}, line {numbers}: {remark}"

    def check_size(self, size: int) -> None:
        """Refuses the file if `size`, in unpacked bytes, is past the limit."""
        if size > limits.DATA_BYTES:
            raise self.fault(f"it unpacks to more than the limit of {limits.DATA_BYTES >> 20:,} MiB.")

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """Opens the file's bytes, through gzip, bzip2, xz or zip if it is packed."""
        self.check_size(os.path.getsize(self.path))
        with ExitStack() as stack:
            stream: Any = stack.enter_context(open(self.path, "rb"))
            head = stream.peek(_SIGNATURE_BYTES)[:_SIGNATURE_BYTES]
            if head.startswith(b"\x28\xb5\x2f\xfd"):
                raise self.fault("Zstandard files are not read. Unpack it, or use gzip, bzip2, xz or zip.")
            try:
                for magic, unpack in _UNPACKERS.items():
                    if head.startswith(magic) and (magic != b"BZh" or head[4:] == b"1AY&SY"):
                        stream = stack.enter_context(unpack(stream))
                if head.startswith(b"PK\x03\x04"):
                    archive = stack.enter_context(zipfile.ZipFile(self.path))
                    stream = stack.enter_context(self._only_member(archive, stream))
                yield stream
            except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, OSError) as problem:
                if isinstance(problem, OSError) and problem.errno not in (None, errno.EINVAL):
                    raise
                raise self.fault(f"the compressed data is damaged or cut short ({problem}).") from None

    def _only_member(self, archive: zipfile.ZipFile, whole: IO[bytes]) -> IO[bytes]:
        self.check_size(sum(member.file_size for member in archive.infolist()))
        if any(part in archive.namelist() for part in _WORKBOOK_PARTS):
            return whole
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith(("__MACOSX/", "."))]
        if MANIFEST in archive.namelist():
            raise self.fault("this is a kernevo model or checkpoint, where a data file is wanted.")
        if len(members) != 1:
            raise self.fault(
                f"a zip archive must hold one data file, and this has {listed(m.filename for m in members) or 'none'}."
            )
        if members[0].flag_bits & _ENCRYPTED:
            raise self.fault("the archive is encrypted. Unpack it first.")
        return archive.open(members[0])

    def read(self, size: int = -1) -> bytes:
        with self.unpacked() as stream:
            return stream.read(size)

    @cached_property
    def head(self) -> bytes:
        """The first bytes of the file. One more is read than chardet examines, so it knows that the text is cut."""
        return self.read(_EXAMINED_BYTES + 1)

    def check_unpacked_size(self) -> None:
        """Refuses a packed file that unpacks past the limit. Seeking unpacks the stream without keeping the bytes."""
        with self.unpacked() as stream:
            if not isinstance(stream, io.BufferedReader | zipfile.ZipExtFile) and len(self.head) > _EXAMINED_BYTES:
                self.check_size(stream.seek(limits.DATA_BYTES + 1))

    @cached_property
    def encoding(self) -> str:
        """The encoding that a byte order mark states, or else the user's, or else the one that chardet finds."""
        import chardet  # only now, so that work on frames and binary files does not wait for it

        found = chardet.detect(self.head, max_bytes=_EXAMINED_BYTES, include_encodings=_ENCODINGS, compat_names=False)
        if self._encoding and found["encoding"] not in _MARKED_ENCODINGS:
            return self._encoding
        return "utf-8" if found["encoding"] in (None, "ascii") else found["encoding"]

    def lines(self) -> Iterator[str]:
        """The file's lines of text, with their ends, of whatever kind."""
        with self.unpacked() as stream:
            try:
                with io.TextIOWrapper(stream, self.encoding, newline="") as text:
                    for number, line in enumerate(iter(partial(text.readline, limits.LINE_LENGTH), ""), start=1):
                        if len(line) == limits.LINE_LENGTH:
                            raise self.fault(f"it is past the limit of {limits.LINE_LENGTH:,} characters.", number)
                        yield line
            except UnicodeError:
                advice = "Save it as CSV, or name its encoding with --encoding."
                raise self.fault(f"it is not text in {self.encoding}. {advice}") from None
            except LookupError:
                raise InputError(f"Unknown encoding {quoted(self.encoding)}. Try utf-8, cp1252 or utf-16.") from None
