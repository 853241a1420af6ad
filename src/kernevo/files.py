"""Writing files so that a failure never harms the old one, and always names the file."""

import errno
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

from kernevo.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_MOST_LINKS = 40  # as many as Linux follows


def check_writable(path: PathLike) -> None:
    """Refuses at once what would fail only after a long search."""
    if fault := _fault(os.fspath(path)):
        raise InputError(f"Cannot write {os.fspath(path)}: {fault}.")


def _fault(path: str) -> str | None:
    if (descriptor := descriptor_of(path)) is not None:
        return None if _is_open_for_writing(descriptor) else "it is not open for writing"
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or os.path.basename(path) in ("", ".", ".."):
        return "it is a folder. Give a file name"
    if not os.path.isdir(folder):
        return f"the folder {Path(path).parent} does not exist"
    try:
        os.stat(path)
    except FileNotFoundError:
        pass
    except OSError as problem:  # the name is too long, say, or links run in a circle
        return str(problem.strerror).lower()
    if not _is_device_or_pipe(path) and not os.access(folder, os.W_OK):
        return "its folder is read-only"
    return None


def descriptor_of(path: PathLike) -> int | None:
    """The number of the open file that a path such as /dev/stdout or /dev/fd/3 stands for."""
    link = os.fspath(path)
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(link)
        folder = os.path.realpath(folder)
        if re.fullmatch(rf"(/dev|/proc/{os.getpid()}(/task/\d+)?)/fd/[0-9]{{1,9}}", f"{folder}/{name}"):
            return int(name)
        if not os.path.islink(link):
            break
        link = os.path.join(folder, os.readlink(link))
    return None


def _is_open_for_writing(descriptor: int) -> bool:
    try:
        os.write(descriptor, b"")
    except OSError as problem:
        return problem.errno != errno.EBADF
    return True


def _is_device_or_pipe(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Makes an OSError in the block name this file, where it would name none, or a draft."""
    try:
        yield
    except OSError as problem:
        raise OSError(problem.errno, problem.strerror or str(problem), os.fspath(path)) from None


class _File(io.FileIO):
    """A file whose errors name the path that the user gave."""

    def __init__(self, file: PathLike | int, mode: str, shown_as: PathLike) -> None:
        self._shown_as = shown_as
        with naming(shown_as):
            super().__init__(file, mode, closefd=not isinstance(file, int))

    def write(self, data: Any) -> int:
        with naming(self._shown_as):
            return super().write(data)


class _Stream(_File):
    """A file that is written front to back.

    It refuses to seek, since a file that the shell opened with >> lets a writer seek, and then appends all the same.
    """

    def seekable(self) -> bool:
        return False

    def tell(self) -> int:
        raise io.UnsupportedOperation("A stream has no position.")


def streaming(file: PathLike | int, shown_as: PathLike) -> IO[bytes]:
    """A pipe, a device or an open descriptor, to write to directly. A descriptor stays open afterwards."""
    return io.BufferedWriter(_Stream(file, "w", shown_as))


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole.

    A pipe or a device is written directly. So is a file that is open already, as /dev/stdout is, from where it stands.
    """
    check_writable(path)
    descriptor = descriptor_of(path)
    if descriptor is not None or _is_device_or_pipe(path):
        file = path if descriptor is None else descriptor
        with streaming(file, shown_as=path) as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".kernevo-{secrets.token_hex(6)}.part")  # the target's name may be as long as any can be
    try:
        with io.BufferedWriter(_File(draft, "x", path)) as stream:
            yield stream
            stream.flush()
            with naming(path):
                os.fsync(stream.fileno())
        with suppress(OSError):
            shutil.copymode(target, draft)
        with naming(path):
            os.replace(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()
