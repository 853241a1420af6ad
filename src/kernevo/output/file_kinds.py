"""The kinds of file that kernevo writes, and how an existing file shows that it is of one."""

import zipfile
from contextlib import suppress

from kernevo.output.files import FileKind, PathLike, opening_of

#: The first member of a model or a checkpoint.
MANIFEST = "kernevo.json"

_ZIP_SIGNATURE = b"PK"
_ZIP_HEADER_BYTES = 30  # what comes before the first member's name
_CHECKPOINT_OPENING = b'{"format": "kernevo checkpoint"'
_ONNX_PRODUCER = b"\x12\x07kernevo"  # the second field of a ModelProto, after two bytes of version


def is_archive(path: PathLike) -> bool:
    """Whether the file starts as a model or a checkpoint does, even if it is cut short."""
    opening = opening_of(path)
    return opening.startswith(_ZIP_SIGNATURE) and opening.startswith(MANIFEST.encode(), _ZIP_HEADER_BYTES)


def _is_model(path: PathLike) -> bool:
    if not is_archive(path):
        return False
    with suppress(Exception), zipfile.ZipFile(path) as archive, archive.open(MANIFEST) as manifest:
        return manifest.read(len(_CHECKPOINT_OPENING)) != _CHECKPOINT_OPENING
    return True  # a damaged one may be replaced


def _is_table_of_predictions(path: PathLike) -> bool:
    import polars as pl
    from python_calamine import CalamineWorkbook

    opening = opening_of(path)
    with suppress(Exception):  # each library has its own kinds, for a file that it cannot read
        if opening.startswith(_ZIP_SIGNATURE):
            with CalamineWorkbook.from_path(path) as book:
                return book.sheet_names == ["predictions"]
        if opening.startswith(b"PAR1"):
            return "prediction" in pl.read_parquet_schema(str(path))
    return b"prediction" in next(iter(opening.splitlines())).split(b",")


MODEL = FileKind("a model", _is_model)
ONNX = FileKind("an ONNX model", lambda path: opening_of(path).startswith(_ONNX_PRODUCER, 2))
REPORT = FileKind("a report", lambda path: " · kernevo</title>".encode() in opening_of(path))
PREDICTIONS = FileKind("a table of predictions", _is_table_of_predictions)
HISTORY = FileKind("a search's history", lambda path: opening_of(path).startswith(b"candidate,generation,"))
COMPARISON = FileKind("a comparison", lambda path: opening_of(path).startswith(b"method,repeat,"))
