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
from kernevo.output.file_kinds import MANIFEST, MODEL, is_archive
from kernevo.output.files import OPEN_TO_ALL, PathLike, replacing

FORMAT_VERSION = 3

_MOST_MEMBERS = 10_000  # far more than a model has; it bounds the work that a damaged file can cause
_FASTEST_COMPRESSION = 1  # higher levels gain little on floating-point numbers
_NPY_VERSION = (1, 0)
_TYPES = {"f": np.float64, "i": np.int64, "u": np.uint8, "b": np.bool_}  # by the kind of what is stored
_LONGEST_CAUSE = 200  # in characters: a library's message may quote much of the file
_KINDS_BY_FORMAT = {"kernevo model": "model", "kernevo checkpoint": "checkpoint"}


def write_archive(
    path: PathLike, kind: str, manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray], access: int = OPEN_TO_ALL
) -> None:
    """Writes a file of this `kind`, "model" or "checkpoint". An existing file is replaced only by a complete one."""
    text = json.dumps({"format": f"kernevo {kind}", "format_version": FORMAT_VERSION, **manifest}, allow_nan=False)
    array_bytes = sum(array.nbytes for array in arrays.values())
    if len(text) > limits.MODEL_JSON_BYTES or array_bytes + len(text) > limits.MODEL_BYTES:
        raise InputError(f"The {kind} would unpack to more than the limit of {_in_mebibytes(limits.MODEL_BYTES)}.")
    replaced = MODEL if kind == "model" else None  # a checkpoint has read the file that it replaces
    with replacing(path, replaced, access) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            packed = io.BytesIO()
            np.save(packed, np.asarray(array, order="C"), allow_pickle=False)
            member = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(member, packed.getvalue(), zipfile.ZIP_DEFLATED, _FASTEST_COMPRESSION)


class Archive:
    """An open file: its parsed `manifest`, and its arrays, each checked as it is read."""

    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped = zipped
        self.manifest = json.loads(self._read(MANIFEST), parse_constant=_refuse_constant)
        #: What a migration has done to the arrays: each one's name in the file, and those that it has made anew.
        self.renamed: dict[str, str] = {}
        self.added: dict[str, np.ndarray] = {}

    def _read(self, name: str) -> bytes:
        with self._zipped.open(name) as member:  # the declared size bounds what is unpacked
            return member.read(self._zipped.getinfo(name).file_size + 1)

    def array(self, name: str, dtype: type, *shape: int | None) -> np.ndarray:
        """Reads an array, which must be finite and of this kind and shape. None in `shape` allows any length."""
        array = self.any_array(name)
        require(array.dtype.kind == np.dtype(dtype).kind, f"{name} holds {array.dtype} values")
        require(_matches(array.shape, shape), f"{name} has the wrong shape")
        return array

    def any_array(self, name: str) -> np.ndarray:
        """Reads an array of finite numbers or truth values."""
        if name in self.added:
            return self.added[name]
        data = self._read(f"{self.renamed.get(name, name)}.npy")
        stream = io.BytesIO(data)
        require(np.lib.format.read_magic(stream) == _NPY_VERSION, f"{name} has an unknown header")
        stored_shape, is_fortran_order, stored_dtype = np.lib.format.read_array_header_1_0(stream)
        header_bytes = stream.tell()
        require(stored_dtype.kind in _TYPES, f"{name} holds {stored_dtype} values")
        is_complete = math.prod(stored_shape) * stored_dtype.itemsize == len(data) - header_bytes
        require(is_complete, f"{name} has the wrong shape")
        values = np.frombuffer(data, stored_dtype, offset=header_bytes)
        array = values.reshape(stored_shape, order="F" if is_fortran_order else "C")
        require(np.isfinite(array).all(), f"{name} is not finite")
        return np.array(array, _TYPES[stored_dtype.kind], order="C")


def _matches(shape: tuple[int, ...], pattern: tuple[int | None, ...]) -> bool:
    if len(shape) != len(pattern):
        return False
    return all(wanted in (None, size) for size, wanted in zip(shape, pattern, strict=True))


def require(condition: object, fault: str) -> None:
    """Checks something read from a file. Inside `reading_archive`, the `fault` is reported as damage."""
    if not condition:
        raise ValueError(fault)


def check_types(record: Any, **kinds: Any) -> None:
    for name, kind in kinds.items():
        value = getattr(record, name)
        require(
            isinstance(value, kind) and (not isinstance(value, float) or math.isfinite(value)), f"{name} is invalid"
        )


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


@contextmanager
def reading_archive(path: PathLike, kind: str) -> Iterator[Archive]:
    """Opens a file of this `kind`. Whatever goes wrong in the `with` block is reported as damage to the file."""
    name = os.fspath(path)
    if not os.path.isfile(path):
        reason = "it is a folder" if os.path.isdir(path) else "no such file"
        raise InputError(f"Cannot read the {kind} {name}: {reason}.")
    refusal = None
    try:
        with zipfile.ZipFile(path) as zipped:
            refusal = _container_fault(zipped, kind)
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
        cause = _cause(problem)[:_LONGEST_CAUSE]
        raise InputError(f"The {kind} file {name} is damaged or cut short ({cause!r}).") from None
    if refusal:
        raise InputError(f"{name} {refusal}.")


def _cause(problem: Exception) -> str:
    if isinstance(problem, KeyError):
        return f"it lacks {problem}"
    return str(problem) or type(problem).__name__


def _in_mebibytes(size: int) -> str:
    return f"{size // 2**20:,} MiB"


def _container_fault(zipped: zipfile.ZipFile, kind: str) -> str | None:
    """Why the zip archive must not be unpacked, as words that follow the file's name; or None."""
    members = zipped.infolist()
    if MANIFEST not in zipped.namelist():
        return f"is not a kernevo {kind} file"
    if len(members) > _MOST_MEMBERS or sum(member.file_size for member in members) > limits.MODEL_BYTES:
        return f"unpacks to more than the limit of {_in_mebibytes(limits.MODEL_BYTES)} in {_MOST_MEMBERS:,} parts"
    if zipped.getinfo(MANIFEST).file_size > limits.MODEL_JSON_BYTES:
        return f"has a manifest beyond the limit of {_in_mebibytes(limits.MODEL_JSON_BYTES)}"
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        return "is compressed by a method that kernevo does not write"
    return None


def _format_fault(manifest: Mapping[str, Any], kind: str) -> str | None:
    """Why this version cannot read the file as a `kind`, as words that follow the file's name; or None."""
    if manifest["format"] != f"kernevo {kind}":
        actual_kind = _KINDS_BY_FORMAT.get(manifest["format"])
        if actual_kind:
            return f"is a {actual_kind}, not a kernevo {kind} file"
        return f"is not a kernevo {kind} file"
    version = manifest["format_version"]
    require(type(version) is int and version >= 1, "it has no format version")
    if version > FORMAT_VERSION:
        return (
            f"has format version {version}, from a newer kernevo; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade kernevo"
        )
    return None
