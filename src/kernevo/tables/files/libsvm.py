"""LIBSVM and svmlight: a label, then index:value pairs."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from kernevo import limits
from kernevo.data.features import SparseRows
from kernevo.errors import quoted
from kernevo.tables.files.source import Chunk, FileLayout, Source, in_batches

LABEL = "label"

_CHUNK_CHARACTERS = 2**22
_CHUNK_ROWS = 2**17
_SNIFFED_LINES = 1000
_SNIFFED_CHARACTERS = 300  # of the line that decides
_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_OPENING = re.compile(rf"^(?:({_NUMBER})(?:\s+|$))?(?:qid:\d+(?:\s+|$))?", re.ASCII)  # a row may have no label
_IN_NUMBERS = b"0123456789+-.eEnNaAiIfFtTyY"
_LOOSE_COLON = re.compile(r":(?:\s|(?<=\s:))")
_LOOK = re.compile(r"(?:[-+.,\w]{1,60}\s+)?(?:qid:\d+\s+)?\d+:[^\s,;:|]+(?:\s+\d+:[^\s:]*(?:\s.*)?)?", re.ASCII)


def _content(source: Source) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(source.lines(), start=1):
        if content := line.partition("#")[0].strip():
            yield number, content


def is_libsvm(source: Source) -> bool:
    """Whether a file looks like LIBSVM. The first line that is more than a label decides."""
    for _, line in islice(_content(source), _SNIFFED_LINES):
        if not re.fullmatch(r"[-+.\d]+(?:\s+qid:\d+)?", line):
            return bool(_LOOK.fullmatch(line[:_SNIFFED_CHARACTERS]))
    return False


def chunks(source: Source, layout: FileLayout) -> Iterator[Chunk]:
    repeats: list[int] = []
    for batch in in_batches(_content(source), _CHUNK_ROWS, _CHUNK_CHARACTERS):
        if not batch:
            raise source.fault("it is empty.")
        yield _chunk(batch, source, repeats)
    source.notify("an index is repeated, and its last value is used.", repeats)


def _chunk(batch: list[tuple[int, str]], source: Source, repeats: list[int]) -> Chunk:
    """Lines as labels and a matrix. Those on which an index is repeated are added to `repeats`."""
    from scipy import sparse

    labels = []
    pairs = []
    for _, line in batch:
        _, label, rest = _OPENING.split(line, maxsplit=1)
        labels.append(label)
        pairs.append(rest)
    numbers = _numbers(pairs)
    if numbers is None:
        row = next(row for row, text in enumerate(pairs) if _numbers([text]) is None)
        wrong = next((item for item in pairs[row].split() if _numbers([item]) is None), pairs[row])
        raise source.fault(_fault(wrong, is_label=batch[row][1].startswith(wrong)), batch[row][0])
    index = numbers[0::2]
    rows = np.repeat(np.arange(len(pairs)), [text.count(":") for text in pairs])
    if index.max(initial=0) > limits.SPARSE_COLUMNS:
        fault = f"index {index.max():,.0f} is past the limit of {limits.SPARSE_COLUMNS:,} columns."
        raise source.fault(fault, batch[rows[index.argmax()]][0])
    width = int(index.max(initial=0)) + 1
    places = rows * width + index.astype(int)
    order = np.argsort(places, kind="stable")
    is_last = np.diff(places[order], append=-1) != 0
    repeats += [batch[row][0] for row in np.unique(rows[order[~is_last]])]
    kept = order[is_last]
    starts = np.searchsorted(rows[kept], np.arange(len(pairs) + 1))
    matrix = sparse.csr_array((numbers[1::2][kept], index[kept].astype(int), starts), shape=(len(pairs), width))
    return Chunk(pl.DataFrame({LABEL: pl.Series(labels, dtype=pl.String)}), matrix)


def _numbers(pairs: Sequence[str]) -> np.ndarray | None:
    """Each index followed by its value; or None unless the text is all index:value, with whole indices."""
    text = " ".join(filter(None, pairs))
    items = text.replace(":", " ").split()
    colons = text.encode(errors="replace").translate(None, _IN_NUMBERS)
    if b"::" in colons or colons.translate(None, b": \t") or len(items) != 2 * colons.count(b":"):
        return None
    numbers = pl.Series(items, dtype=pl.String).cast(pl.Float64, strict=False)
    index = numbers.to_numpy()[0::2]
    is_sound = not numbers.null_count() and not _LOOSE_COLON.search(f" {text} ") and np.isfinite(index).all()
    return numbers.to_numpy() if is_sound and ((index >= 0) & (index % 1 == 0)).all() else None


def _fault(item: str, is_label: bool) -> str:
    if is_label and re.fullmatch(r"[-+.\d]*,[-+.,\d]*", item):
        return f"{quoted(item)} is several labels. Multilabel files are not supported: give each row one label."
    if is_label and ":" not in item:
        return f"the label {quoted(item)} is not a number."
    return f"expected index:value, with a whole index and a number, but found {quoted(item)}."


def index_base(matrix: SparseRows) -> int:
    """The index of a file's first column: 0 if any row uses that, and else 1."""
    return 0 if (matrix.indices == 0).any() else 1


def stacked(matrices: list[SparseRows]) -> SparseRows:
    from scipy import sparse

    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return sparse.vstack(matrices, format="csr")
