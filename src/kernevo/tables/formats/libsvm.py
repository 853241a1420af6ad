"""LIBSVM and svmlight: a label, then index:value pairs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import polars as pl

from kernevo import limits
from kernevo.data.features import SparseRows
from kernevo.errors import counted, quoted, warn
from kernevo.tables.formats.source import Cells, FileLayout, Source

LABEL = "label"

_CHUNK_CHARACTERS = 2**22
_ROW_CHARACTERS = 20  # what a row costs beyond its text, so that a chunk of short rows is bounded too
_SNIFFED_LINES = 1000
_SNIFFED_CHARACTERS = 300  # of the line that decides
_NUMBER = r"[-+]?(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?|(?i:nan|inf(?:inity)?))"
_PAIR = re.compile(rf"\d{{1,18}}:{_NUMBER}", re.ASCII)
_LINE = re.compile(rf"(?:({_NUMBER})(?:\s++|$))?(?:qid:\d++(?:\s++|$))?((?:{_PAIR.pattern}(?:\s++|$))*+)", re.ASCII)
_LOOK = re.compile(r"(?:[-+.,\w]{1,60}\s+)?(?:qid:\d+\s+)?\d+:[^\s,;:|]+(?:\s+\d+:[^\s:]*(?:\s.*)?)?", re.ASCII)


@dataclass
class _ChunkText:
    """The rows of one chunk, as text: each one's label, line number, and index:value pairs."""

    labels: list[str | None] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    pairs: list[str] = field(default_factory=list)
    size: int = 0


def _content(source: Source) -> Iterator[tuple[int, str]]:
    stripped = ((number, line.partition("#")[0].strip()) for number, line in enumerate(source.lines(), start=1))
    return ((number, line) for number, line in stripped if line)


def is_libsvm(source: Source) -> bool:
    """Whether a file looks like LIBSVM. The first line that is more than a label decides."""
    for _, line in islice(_content(source), _SNIFFED_LINES):
        if not re.fullmatch(r"[-+.\d]+(?:\s+qid:\d+)?", line):
            return bool(_LOOK.fullmatch(line[:_SNIFFED_CHARACTERS]))
    return False


def chunks(source: Source, layout: FileLayout) -> Iterator[Cells]:
    batch = _ChunkText()
    repeats: list[int] = []
    is_first = True
    for number, line in _content(source):
        match = _LINE.fullmatch(line)
        if not match:
            raise source.fault(_fault(line), number)
        batch.labels.append(match[1])
        batch.numbers.append(number)
        batch.pairs.append(match[2])
        batch.size += _ROW_CHARACTERS + len(line)
        if batch.size > _CHUNK_CHARACTERS:
            yield _chunk(batch, source, repeats)
            batch = _ChunkText()
            is_first = False
    if batch.labels:
        yield _chunk(batch, source, repeats)
    elif is_first:
        raise source.fault("it is empty.")
    if repeats:
        warn(
            f"{source.name}: an index is repeated in {counted(len(repeats), 'row')}, from line {repeats[0]:,}. "
            "The last value is used."
        )


def _fault(line: str) -> str:
    label, *rest = line.split()
    if re.fullmatch(r"[-+.\d]*,[-+.,\d]*", label):
        return f"{quoted(label)} is several labels. Multilabel files are not supported: give each row one label."
    if ":" not in label and not re.fullmatch(_NUMBER, label, re.ASCII):
        return f"the label {quoted(label)} is not a number."
    items = [label, *rest] if ":" in label else rest  # a row may have no label
    wrong = (item for item in items if not _PAIR.fullmatch(item) and not item.startswith("qid:"))
    return f"expected index:value, with a whole index and a number, but found {quoted(next(wrong, line))}."


def _chunk(batch: _ChunkText, source: Source, repeats: list[int]) -> Cells:
    """A batch as labels and a matrix. The lines on which an index is repeated are added to `repeats`."""
    from scipy import sparse

    pairs = batch.pairs
    flat = np.array(" ".join(pairs).replace(":", " ").split(), dtype=float)
    index = flat[0::2]
    values = flat[1::2]
    row = np.repeat(np.arange(len(pairs)), [text.count(":") for text in pairs])
    if (wrong := index > limits.SPARSE_COLUMNS).any():
        k = int(wrong.argmax())
        fault = f"index {index[k]:,.0f} is past the limit of {limits.SPARSE_COLUMNS:,} columns."
        raise source.fault(fault, batch.numbers[row[k]])
    width = int(index.max(initial=0)) + 1
    place = row * width + index.astype(int)
    order = np.argsort(place, kind="stable")
    is_last = np.diff(place[order], append=-1) != 0
    repeats += [batch.numbers[k] for k in np.unique(row[order[~is_last]])]
    kept = order[is_last]
    starts = np.searchsorted(row[kept], np.arange(len(pairs) + 1))
    matrix = sparse.csr_array((values[kept], index[kept].astype(int), starts), shape=(len(pairs), width))
    return Cells(pl.DataFrame({LABEL: pl.Series(batch.labels, dtype=pl.String)}), matrix)


def index_base(matrix: SparseRows) -> int:
    """The index of a file's first column: 0 if any row uses that, and else 1."""
    return 0 if (matrix.indices == 0).any() else 1


def fitted_to(matrix: SparseRows, base: int, width: int) -> tuple[SparseRows, int]:
    """The matrix with `width` columns from index `base`, and how many values lay outside them."""
    padded = matrix.copy()
    padded.resize(matrix.shape[0], max(matrix.shape[1], base + width))
    inside = padded[:, base : base + width]
    return inside, int(np.count_nonzero(matrix.data) - np.count_nonzero(inside.data))
