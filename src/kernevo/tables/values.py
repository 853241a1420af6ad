"""The values of rows that have been read, in NumPy: a matrix, or a frame's columns."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias, overload

import numpy as np

from kernevo.data.features import Rows
from kernevo.errors import counted, listed, warn
from kernevo.tables.coded_text import Text
from kernevo.tables.structure import Structure


@dataclass(frozen=True, eq=False)
class ColumnValues:
    """The used columns of a frame. `numbers` has those of numbers and dates, each at its place in `places`."""

    numbers: np.ndarray
    places: Mapping[str, int]
    texts: Mapping[str, Text]

    @classmethod
    def of(cls, height: int, columns: Mapping[str, np.ndarray | Text]) -> "ColumnValues":
        """Gathers the columns of numbers into one array, and keeps those of text beside it."""
        texts = {name: values for name, values in columns.items() if isinstance(values, Text)}
        numeric = [name for name in columns if name not in texts]
        places = {name: k for k, name in enumerate(numeric)}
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

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...

    @overload
    def __getitem__(self, key: np.ndarray | slice) -> "ColumnValues": ...

    def __getitem__(self, key: str | np.ndarray | slice) -> "np.ndarray | ColumnValues":
        """A column by its name, or else some of the rows."""
        if isinstance(key, str):
            if key in self.texts:
                return self.texts[key].objects()
            return self.numbers[:, self.places[key]]
        return ColumnValues(self.numbers[key], self.places, {name: text[key] for name, text in self.texts.items()})


Values: TypeAlias = "Rows | ColumnValues"


def without_infinities(matrix: Rows, schema: Structure, found: Counter[str]) -> Rows:
    """A dense or CSR matrix of `schema.numeric` with NaN for each infinity. Those are counted by column in `found`."""
    is_infinite = np.isinf(matrix if isinstance(matrix, np.ndarray) else matrix.data)
    if not is_infinite.any():
        return matrix
    if isinstance(matrix, np.ndarray):
        places = np.nonzero(is_infinite)[1]
        finite = np.where(is_infinite, np.nan, matrix)
    else:
        places = matrix.indices[is_infinite]
        finite = matrix.copy()
        finite.data[is_infinite] = np.nan
    for place, count in zip(*np.unique(places, return_counts=True), strict=True):
        found[schema.numeric_name(int(place))] += int(count)
    return finite


def warn_of_infinities(found: Counter[str]) -> None:
    if found:
        warn(f"{counted(found.total(), 'infinite value')} (inf) taken as missing, in {listed(found)}.")
