"""Writing files so that a failure never harms the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from kernevo.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuses at once what would fail only after a long search."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"Cannot write {os.fspath(path)}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {os.fspath(path)}: the folder {Path(path).parent} does not exist.")
    if not _is_stream(path) and not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {os.fspath(path)}: its folder is read-only.")


def _is_stream(path: PathLike) -> bool:
    return Path(path).exists() and not Path(path).is_file()


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole. A pipe or a device is written directly."""
    if _is_stream(path) and not Path(path).is_dir():
        with open(path, "wb") as stream:
            yield stream
        return
    check_writable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(OSError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
