"""What `read_table` saw in a file and cannot put into a plain frame or matrix, kept on that object for a model."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernevo.output.files import OPEN_TO_ALL
from kernevo.tables.spelled import Spelled
from kernevo.tables.stored import Stored

_ACCESS = "_kernevo_access"
_COLUMNS = "_kernevo_columns"
_INDEX_BASE = "_kernevo_index_base"


@dataclass(frozen=True, eq=False)
class ColumnSource:
    """How a column of text became numbers or dates.

    `guessed` can give the other reading where the spelling was a guess. `text` is the column as the file had it, where
    its cells had letters, and so may be the levels of a model's category.
    """

    checksum: int
    spelling: str
    unit: str
    guessed: Spelled | None
    text: Stored | None


def checksum_of(column: Stored) -> int:
    """Tells whether the user has changed a column in place."""
    if column.numbers is None:
        return -1
    return zlib.crc32(np.fmax(column.numbers, -np.inf).tobytes())  # NaN has many bit patterns


def note_columns(frame: object, sources: Mapping[str, ColumnSource]) -> None:
    setattr(frame, _COLUMNS, sources)


def column_sources(frame: object) -> Mapping[str, ColumnSource]:
    return getattr(frame, _COLUMNS, {})


def note_index_base(matrix: object, base: int | None) -> None:
    setattr(matrix, _INDEX_BASE, base)


def noted_index_base(matrix: object) -> int | None:
    """The LIBSVM index of the first column, if the matrix came straight from `read_table`."""
    return getattr(matrix, _INDEX_BASE, None)


def note_access(rows: object, access: int) -> None:
    setattr(rows, _ACCESS, access)


def noted_access(rows: object) -> int:
    """The widest mode for a model of these rows, if they came straight from `read_table`."""
    return getattr(rows, _ACCESS, OPEN_TO_ALL)
