"""A file's bytes and text: unpacked, within the size limit, and decoded."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import polars as pl

from kernevo import limits
from kernevo.errors import InputError, listed, quoted

CHUNK_CELLS = 2**19

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WORKBOOK_PARTS = ("xl/workbook.xml", "xl/workbook.bin", "content.xml")


@dataclass(frozen=True)
class Layout:
    """What the user says about a file. Anything else is recognised. `expected` names help to find the header."""

    format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    expected: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows as a file holds them. A LIBSVM file has its labels in `frame`, and a `matrix` with its own indices."""

    frame: pl.DataFrame
    matrix: Any = None
    separator: str | None = None


class Source:
    def __init__(self, path: str, name: str, encoding: str | None = None) -> None:
        self.path, self.name, self._encoding = path, name, encoding

    def fault(self, problem: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}{f', line {line:,}' if line else ''}: {problem}")

    def check_size(self, size: int) -> None:
        if size > limits.DATA_BYTES:
            raise self.fault(f"it unpacks to more than the limit of {limits.DATA_BYTES >> 20:,} MiB.")

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        self.check_size(os.path.getsize(self.path))
        with ExitStack() as stack:
            stream: Any = stack.enter_context(open(self.path, "rb"))
            head = stream.peek(10)[:10]
            if head.startswith(b"\x28\xb5\x2f\xfd"):
                raise self.fault("Zstandard files are not read. Unpack it, or use gzip, bzip2, xz or zip.")
            try:
                for magic, unpack in _UNPACKERS.items():
                    if head.startswith(magic) and (magic != b"BZh" or head[4:] == b"1AY&SY"):
                        stream = stack.enter_context(unpack(stream))
                if head.startswith(b"PK\x03\x04"):
                    stream = stack.enter_context(
                        self._only_member(stack.enter_context(zipfile.ZipFile(self.path)), stream)
                    )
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
        if members[0].flag_bits & 1:
            raise self.fault("the archive is encrypted. Unpack it first.")
        return archive.open(members[0])

    @cached_property
    def head(self) -> bytes:
        with self.unpacked() as stream:
            return stream.read(2**16)

    def read(self) -> bytes:
        with self.unpacked() as stream:
            self._scan(stream)
            stream.seek(0)
            return stream.read()

    def _scan(self, stream: IO[bytes]) -> bool:
        """Checks the unpacked size without keeping anything, and says whether it is all UTF-8."""
        decoder, size, is_utf8 = codecs.getincrementaldecoder("utf-8")(), 0, True
        while block := stream.read(2**22):
            self.check_size(size := size + len(block))
            try:
                if is_utf8 and not (block.isascii() and not decoder.getstate()[0]):
                    decoder.decode(block)
            except UnicodeDecodeError:
                is_utf8 = False
        return is_utf8 and not decoder.getstate()[0]

    @cached_property
    def encoding(self) -> str:
        """By byte order mark, then strict UTF-8, then cp1252. Charset detectors misread small files."""
        head = self.head
        known = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
        if self._encoding:
            try:
                io.TextIOWrapper(io.BytesIO(), self._encoding)
            except LookupError:
                raise InputError(f"Unknown encoding {quoted(self._encoding)}. Try utf-8, cp1252 or utf-16.") from None
            known = known or self._encoding
        if not known and b"\0" in head:
            even, odd = (head[start::2].count(0) / len(head) * 2 for start in (0, 1))
            if max(even, odd) < 0.5 or min(even, odd) > 0.1:
                raise self.fault("it is not text, Excel or Parquet. Save it as CSV.")
            known = "utf-16-be" if even > odd else "utf-16-le"
        with self.unpacked() as stream:
            is_utf8 = self._scan(stream)
        return known or ("utf-8" if is_utf8 else "cp1252")

    def lines(self) -> Iterator[str]:
        """With their ends, of whatever kind."""
        encoding, number = self.encoding, 0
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
