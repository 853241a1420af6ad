"""The container of model files and checkpoints: a zip archive of one JSON manifest and `.npy` arrays."""

import io
import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.errors import InputError
from kernevo.files import PathLike, replacing

MANIFEST = "kernevo.json"
FORMAT_VERSION = 2

_MOST_MEMBERS = 10_000


def write_archive(path: PathLike, kind: str, manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    text = json.dumps({"format": f"kernevo {kind}", "format_version": FORMAT_VERSION, **manifest}, allow_nan=False)
    size = sum(array.nbytes for array in arrays.values())
    if len(text) > limits.MODEL_JSON_BYTES or size + len(text) > limits.MODEL_BYTES:
        raise InputError(f"The {kind} would unpack to more than the limit of {limits.MODEL_BYTES >> 20:,} MiB.")
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            packed = io.BytesIO()
            np.save(packed, np.ascontiguousarray(array), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), packed.getvalue(), zipfile.ZIP_DEFLATED, 1)


def is_archive(path: PathLike) -> bool:
    """Whether the file starts as ours do, even if it is cut short."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        head = stream.read(30 + len(MANIFEST))
    return head.startswith(b"PK") and head.endswith(MANIFEST.encode())


class Archive:
    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped = zipped
        self.manifest = json.loads(self._read(MANIFEST), parse_constant=_refuse_constant)

    def _read(self, name: str) -> bytes:
        with self._zipped.open(name) as member:  # the declared size bounds what is unpacked
            return member.read(self._zipped.getinfo(name).file_size + 1)

    def array(self, name: str, dtype: type, *shape: int | None) -> np.ndarray:
        """A finite array of this kind and shape. None is any length."""
        stream = io.BytesIO(data := self._read(f"{name}.npy"))
        require(np.lib.format.read_magic(stream) == (1, 0), f"{name} has an unknown header")
        found, by_column, stored = np.lib.format.read_array_header_1_0(stream)
        require(stored.kind == np.dtype(dtype).kind, f"{name} holds {stored} values")
        fits = len(found) == len(shape) and all(want in (None, size) for want, size in zip(shape, found, strict=False))
        require(fits and math.prod(found) * stored.itemsize == len(data) - stream.tell(), f"{name} has the wrong shape")
        array = np.frombuffer(data, stored, offset=stream.tell()).reshape(found, order="F" if by_column else "C")
        require(np.isfinite(array).all(), f"{name} is not finite")
        return np.array(array, dtype, order="C")


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


@contextmanager
def reading_archive(path: PathLike, kind: str) -> Iterator[Archive]:
    """Whatever goes wrong in the block is reported as damage to the file."""
    name = os.fspath(path)
    if not os.path.isfile(path):
        raise InputError(
            f"Cannot read the {kind} {name}: " + ("it is a folder." if os.path.isdir(path) else "no such file.")
        )
    refusal = None
    try:
        with zipfile.ZipFile(path) as zipped:
            refusal = _size_fault(zipped, kind)
            if not refusal:
                archive = Archive(zipped)
                refusal = _format_fault(archive.manifest, kind)
                if not refusal:
                    yield archive
    except PermissionError:
        raise
    except Exception as problem:  # zipfile, zlib, json and NumPy each raise their own kinds
        if isinstance(problem, zipfile.BadZipFile) and not is_archive(path):
            raise InputError(f"{name} is not a kernevo {kind} file.") from None
        cause = f"it lacks {problem}" if isinstance(problem, KeyError) else str(problem) or type(problem).__name__
        raise InputError(f"The {kind} file {name} is damaged or cut short ({cause[:200]!r}).") from None
    if refusal:
        raise InputError(f"{name} {refusal}.")


def _size_fault(zipped: zipfile.ZipFile, kind: str) -> str | None:
    members = zipped.infolist()
    if MANIFEST not in zipped.namelist():
        return f"is not a kernevo {kind} file"
    if len(members) > _MOST_MEMBERS or sum(member.file_size for member in members) > limits.MODEL_BYTES:
        return f"unpacks to more than the limit of {limits.MODEL_BYTES >> 20:,} MiB in {_MOST_MEMBERS:,} parts"
    if zipped.getinfo(MANIFEST).file_size > limits.MODEL_JSON_BYTES:
        return f"has a manifest beyond the limit of {limits.MODEL_JSON_BYTES >> 20:,} MiB"
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        return "is compressed by a method that kernevo does not write"
    return None


def _format_fault(manifest: Mapping[str, Any], kind: str) -> str | None:
    if manifest["format"] != f"kernevo {kind}":
        other = {"kernevo model": "a model, ", "kernevo checkpoint": "a checkpoint, "}.get(manifest["format"], "")
        return f"is {other}not a kernevo {kind} file"
    require(type(manifest["format_version"]) is int and manifest["format_version"] >= 1, "it has no format version")
    if manifest["format_version"] > FORMAT_VERSION:
        return (
            f"has format version {manifest['format_version']}, from a newer kernevo; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade kernevo"
        )
    return None
