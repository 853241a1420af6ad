"""Chunks that wait for the rest of their file, so that memory stays flat and a pipe is read only once."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Generic, TypeVar

_MEMORY_BYTES = 2**24  # a table of middling size needs no disk

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """A list in a nameless temporary file. It is filled first, and then read once."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self.count = 0

    def append(self, item: Item) -> None:
        pickle.dump(item, self._file)
        self.count += 1

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        for _ in range(self.count):
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
