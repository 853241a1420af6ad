"""What `read_table` saw in a file and cannot put into a plain frame or matrix, kept on that object for a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernevo.tables.spelled import Spelled

_COLUMNS = "_kernevo_columns"
_INDEX_BASE = "_kernevo_index_base"


@dataclass(frozen=True, eq=False)
class ColumnSource:
    """How a column of text became `values`. Where its spelling was a guess, `guessed` can give the other reading."""

    values: np.ndarray
    spelling: str
    unit: str
    guessed: Spelled | None

    def describes(self, numbers: np.ndarray | None) -> bool:
        """False once the user has changed the column in place."""
        return numbers is not None and np.array_equal(numbers, self.values, equal_nan=True)


def note_columns(frame: Any, sources: Mapping[str, ColumnSource]) -> None:
    setattr(frame, _COLUMNS, sources)


def column_sources(frame: Any) -> Mapping[str, ColumnSource]:
    return getattr(frame, _COLUMNS, {})


def note_index_base(matrix: Any, base: int | None) -> None:
    setattr(matrix, _INDEX_BASE, base)


def noted_index_base(matrix: Any) -> int | None:
    """The LIBSVM index of the first column, if the matrix came straight from `read_table`."""
    return getattr(matrix, _INDEX_BASE, None)
