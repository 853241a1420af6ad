"""Writing files so that a failure never harms the old one, and always names the file."""

import errno
import io
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

from kernevo.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

#: The mode of a file that only the umask restricts.
OPEN_TO_ALL = 0o666

_OWNER, _GROUP, _OTHERS = 0o600, 0o060, 0o006
_READING = 0o444
_OPENING_BYTES = 2**20  # enough to hold the header of a wide table
_MOST_LINKS = 40  # as many as Linux follows


@dataclass(frozen=True)
class FileKind:
    """What kernevo writes to a file, such as "a model". A result replaces only an earlier one of its kind."""

    name: str
    recognises: Callable[[PathLike], bool]


def opening_of(path: PathLike) -> bytes:
    """Enough of a file to tell its kind."""
    with open(path, "rb") as stream:
        return stream.read(_OPENING_BYTES)


def holds_something(path: PathLike) -> bool:
    """Whether writing there would replace the content of a file."""
    return descriptor_of(path) is None and os.path.isfile(path) and os.path.getsize(path) > 0


def check_writable(path: PathLike, kind: FileKind | None = None) -> None:
    """Refuses at once what would fail only after a long search, or would destroy a file of another kind."""
    if fault := _fault(os.fspath(path)):
        raise InputError(f"Cannot write {os.fspath(path)}: {fault}.")
    if kind and holds_something(path) and not kind.recognises(path):
        raise InputError(
            f"Cannot write {os.fspath(path)}: that file is not {kind.name} from kernevo, and would be lost. "
            "Give another name, or remove it first."
        )


def access_to(path: PathLike) -> int:
    """The widest mode for a file made from this one, which is closed to all who may not read this one."""
    if not os.path.isfile(path):
        return OPEN_TO_ALL
    status = os.stat(path)
    mode = _OWNER | sum(who for who in (_GROUP, _OTHERS) if status.st_mode & who & _READING)
    has_other_group = hasattr(os, "getegid") and status.st_gid != os.getegid()
    if has_other_group and not mode & _OTHERS:  # the new file will belong to this process's group
        return _OWNER
    return mode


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
    """Makes an OSError in the block name this file, where it would name a temporary file or none."""
    try:
        yield
    except OSError as problem:
        raise OSError(problem.errno, problem.strerror or str(problem), os.fspath(path)) from None


class _File(io.FileIO):
    """A file whose errors name the path that the user gave."""

    def __init__(self, file: PathLike | int, mode: str, shown_as: PathLike, access: int = OPEN_TO_ALL) -> None:
        self._shown_as = shown_as
        with naming(shown_as):
            super().__init__(file, mode, closefd=not isinstance(file, int), opener=partial(os.open, mode=access))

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
def replacing(path: PathLike, kind: FileKind | None = None, access: int = OPEN_TO_ALL) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole. Its mode is no wider than `access`.

    A pipe or a device is written directly. So is a file that is open already, as /dev/stdout is, from where it stands.
    """
    check_writable(path, kind)
    descriptor = descriptor_of(path)
    if descriptor is not None or _is_device_or_pipe(path):
        file = path if descriptor is None else descriptor
        with streaming(file, shown_as=path) as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".kernevo-{secrets.token_hex(6)}.part")  # the target's name may be as long as any can be
    try:
        with io.BufferedWriter(_File(draft, "x", path, access)) as stream:
            yield stream
            stream.flush()
            with naming(path):
                os.fsync(stream.fileno())
        with suppress(OSError):
            draft.chmod(target.stat().st_mode & access)
        with naming(path):
            os.replace(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()
