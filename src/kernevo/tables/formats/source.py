"""A file's bytes and text: unpacked, within the size limit, and decoded."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice
from typing import IO, Any

import polars as pl

from kernevo import limits
from kernevo.errors import InputError, listed, quoted, warn
from kernevo.output.files import OPEN_TO_ALL

#: So much of a library's own message is quoted for a damaged file.
LONGEST_CAUSE = 200

_SIGNATURE_BYTES = 10  # the longest is bzip2's: BZh, a digit, and the mark of its first block
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}
# Given every encoding that it knows, chardet misreads many small files.
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
_ENCODINGS = (*_MARKED_ENCODINGS, "utf-8", "utf-16-le", "utf-16-be", "cp1252")
# chardet expects prose: it takes digits in UTF-16 for Chinese in the other byte order, and a first column "BMI" for the
# signature of an image. Which printable ASCII character a byte is says nothing of the encoding, so it sees a letter.
_AS_LETTERS = bytes.maketrans(bytes(range(ord("!"), ord("~") + 1)), b"e" * (ord("~") + 1 - ord("!")))
_BLOCK_BYTES = 2**16  # two blocks fit in what chardet examines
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


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows as a file holds them. A LIBSVM file has its labels in `frame`, and a `matrix` with its own indices."""

    frame: pl.DataFrame
    matrix: Any = None
    separator: str | None = None
    access: int = OPEN_TO_ALL  # the widest mode for files that are made from this one


class Source:
    """The file at `path`, which messages call `name`."""

    def __init__(self, path: str, name: str, encoding: str | None = None) -> None:
        self.path = path
        self.name = name
        self._encoding = encoding

    def fault(self, problem: str, line: int | None = None) -> InputError:
        """The error to raise for a problem in the file, or on one of its lines."""
        if line:
            return InputError(f"{self.name}, line {line:,}: {problem}")
        return InputError(f"{self.name}: {problem}")

    def warn(self, lines: Sequence[int], remark: str) -> None:
        """One warning for several lines."""
        if not lines:
            return
        numbers = ", ".join(map(str, lines[:_LINES_NAMED]))
        if len(lines) > _LINES_NAMED:
            numbers += f" and {len(lines) - _LINES_NAMED:,} more"
        warn(f"{self.name}, line {numbers}: {remark}")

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
                if isinstance(problem, OSError) and problem.errno:
                    raise
                raise self.fault(f"the compressed data is damaged or cut short ({problem}).") from None

    def _only_member(self, archive: zipfile.ZipFile, whole: IO[bytes]) -> IO[bytes]:
        self.check_size(sum(member.file_size for member in archive.infolist()))
        if any(part in archive.namelist() for part in _WORKBOOK_PARTS):
            return whole
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith(("__MACOSX/", "."))]
        if "kernevo.json" in archive.namelist():
            raise self.fault("this is a kernevo model or checkpoint, where a data file is wanted.")
        if len(members) != 1:
            raise self.fault(
                f"a zip archive must hold one data file, and this has {listed(m.filename for m in members) or 'none'}."
            )
        if members[0].flag_bits & _ENCRYPTED:
            raise self.fault("the archive is encrypted. Unpack it first.")
        return archive.open(members[0])

    @cached_property
    def head(self) -> bytes:
        with self.unpacked() as stream:
            return stream.read(_BLOCK_BYTES)

    def read(self) -> bytes:
        with self.unpacked() as stream:
            self._check_rest(stream)
            stream.seek(0)
            return stream.read()

    def _blocks(self, stream: IO[bytes]) -> Iterator[bytes]:
        while block := stream.read(_BLOCK_BYTES):
            self.check_size(stream.tell())
            yield block

    def _check_rest(self, stream: IO[bytes]) -> None:
        """Checks the unpacked size without keeping anything."""
        for _ in self._blocks(stream):
            pass

    def _telling_bytes(self) -> bytes:
        """The first block that is not plain ASCII, and the next, which ends any character that was cut in two."""
        with self.unpacked() as stream:
            blocks = self._blocks(stream)
            if b"\0" not in self.head:  # UTF-16 is ASCII with NULs
                blocks = dropwhile(bytes.isascii, blocks)
            sample = b"".join(islice(blocks, 2))
            self._check_rest(stream)
        return sample

    @cached_property
    def encoding(self) -> str:
        """The encoding that a byte order mark states, or else the user's, or else the one that chardet finds."""
        if self._encoding:
            try:
                io.TextIOWrapper(io.BytesIO(), self._encoding)
            except LookupError:
                raise InputError(f"Unknown encoding {quoted(self._encoding)}. Try utf-8, cp1252 or utf-16.") from None
        import chardet  # only now, so that work on frames and binary files does not wait for it

        sample = self._telling_bytes().translate(_AS_LETTERS)  # none of a plain ASCII file, which is then UTF-8
        found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        if self._encoding and found not in _MARKED_ENCODINGS:
            return self._encoding
        if found is None:
            raise self.fault("it is not text, Excel or Parquet. Save it as CSV, or name its encoding with --encoding.")
        return found

    def lines(self) -> Iterator[str]:
        """The file's lines of text, with their ends, of whatever kind."""
        encoding = self.encoding
        number = 0
        with self.unpacked() as stream:
            text = io.TextIOWrapper(stream, encoding, newline="")
            try:
                while line := text.readline(limits.LINE_LENGTH):
                    number += 1
                    if len(line) == limits.LINE_LENGTH:
                        raise self.fault(f"it is longer than the limit of {limits.LINE_LENGTH:,} characters.", number)
                    yield line
            except UnicodeError:
                raise self.fault(f"it is not valid {encoding} text. Name its encoding with --encoding.") from None
            finally:
                text.detach()
