"""Rows that have been read, in NumPy."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kernevo.errors import counted, listed, warn
from kernevo.tables.text import Text

if TYPE_CHECKING:
    from kernevo.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Columns:
    """The used columns of a frame. `numbers` has those of numbers and dates, each at its place in `places`."""

    numbers: np.ndarray
    places: Mapping[str, int]
    texts: Mapping[str, Text]

    @classmethod
    def of(cls, height: int, columns: Mapping[str, np.ndarray | Text]) -> "Columns":
        texts = {name: values for name, values in columns.items() if isinstance(values, Text)}
        places = {name: k for k, name in enumerate(name for name in columns if name not in texts)}
        numbers = np.empty((height, len(places)), order="F")
        for name, k in places.items():
            numbers[:, k] = np.asarray(columns[name])
        numbers[np.isnan(numbers)] = np.nan  # NaN has many bit patterns, and checkpoints hash the bits
        return cls(numbers, places, texts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), len(self.places) + len(self.texts)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, key: Any) -> Any:
        """A column by its name, or else some of the rows."""
        if isinstance(key, str):
            return self.texts[key].objects() if key in self.texts else self.numbers[:, self.places[key]]
        return Columns(self.numbers[key], self.places, {name: text[key] for name, text in self.texts.items()})


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that have been read. `data` is a dense or sparse matrix, or for a frame its `Columns`."""

    data: Any
    schema: "Schema"

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, rows: np.ndarray | slice) -> "Table":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return replace(self, data=self.data[rows])

    def column(self, name: str) -> np.ndarray:
        """A used column of a frame: floats with NaN for a gap, or for a category text with None."""
        return np.asarray(self.data[name])

    def text(self, name: str) -> Text:
        """A category's distinct values and codes."""
        return self.data.texts[name]

    def numbers(self) -> np.ndarray:
        """The columns of `schema.numeric`, dense and of shape (n_rows, n_numeric), with NaN for a gap."""
        if isinstance(self.data, Columns):
            return np.asfortranarray(self.data.numbers)
        return np.asarray(self.data.toarray() if hasattr(self.data, "toarray") else self.data)


def without_infinities(matrix: Any, schema: "Schema", found: Counter[str]) -> Any:
    """A dense or CSR matrix of `schema.numeric` with NaN for each infinity. Those are counted by column in `found`."""
    is_sparse = hasattr(matrix, "toarray")
    is_infinite = np.isinf(matrix.data if is_sparse else matrix)
    if not is_infinite.any():
        return matrix
    places = matrix.indices[is_infinite] if is_sparse else np.nonzero(is_infinite)[1]
    for place, count in zip(*np.unique(places, return_counts=True), strict=True):
        found[schema.numeric_name(int(place))] += int(count)
    if not is_sparse:
        return np.where(is_infinite, np.nan, matrix)
    matrix = matrix.copy()
    matrix.data[is_infinite] = np.nan
    return matrix


def warn_of_infinities(found: Counter[str]) -> None:
    if found:
        warn(f"{counted(found.total(), 'infinite value')} (inf) taken as missing, in {listed(found)}.")
