"""The column that tells each row's time: finding it among a table's, and reading its times."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from kernevo.data.features import CONTENTS, dense, nearest_hint, numbered_hint, numbered_name, numbered_place
from kernevo.errors import InputError, quoted
from kernevo.tables.names import Names
from kernevo.tables.schema import Schema, Table
from kernevo.tables.values import ColumnValues

_PARAMETER = "time_column (--time-column)"


@dataclass(frozen=True)
class TimeColumn:
    """`name` is what a formula calls it, and `place` is its place among the schema's numeric columns."""

    name: str
    place: int
    is_date: bool = False

    @classmethod
    def of(cls, schema: Schema, label: str | int) -> "TimeColumn":
        """Refuses a column that is unknown, or that holds no times."""
        place = place_of(label, schema.names if schema.named else None, schema.width)
        name = schema.names[place] if schema.named else numbered_name(place)
        if not schema.columns:
            return cls(name, place)
        column = schema.columns[place]
        if not column.used:
            raise InputError(f"{_PARAMETER} needs dates or numbers that vary, but {quoted(name)} is {column.note}.")
        if not column.is_numeric:
            raise InputError(
                f"{_PARAMETER} needs dates or numbers, but {quoted(name)} is read as "
                f"{CONTENTS.get(column.type, 'categories')}. "
                "If it holds either, say so in column_types."
            )
        return cls(name, schema.numeric.index(column.name), column.type == "date")

    def times(self, table: Table) -> np.ndarray:
        """Of shape (n_rows,), with NaN for a gap. A date is in seconds."""
        numbers = table.data.numbers if isinstance(table.data, ColumnValues) else table.data
        return np.array(dense(numbers[:, [self.place]])[:, 0])

    def full_times(self, table: Table, is_needed: np.ndarray) -> np.ndarray:
        """As `times`, but a gap in a row that `is_needed` is refused."""
        times = self.times(table)
        is_gap = np.isnan(times) & is_needed
        if is_gap.any():
            raise InputError(
                f"{_PARAMETER} needs a date or number in every row of {quoted(self.name)}, "
                f"but row {is_gap.argmax() + 1:,} has none."
            )
        return times


def place_of(label: Any, names: Sequence[str] | None, width: int) -> int:
    """The place, from 0, of the column with this name or position. `names` is None if the columns have none."""
    if isinstance(label, bool) or not isinstance(label, str | Integral):
        raise InputError(f"{_PARAMETER} is a column's name or its position, not {quoted(label)}.")
    index = Names(names or ())
    if name := index.find(str(label)):
        return index.places[name]
    if not isinstance(label, str):
        if not 0 <= int(label) < width:
            raise InputError(f"{_PARAMETER} is {label}, but the columns' positions run from 0 to {width - 1:,}.")
        return int(label)
    place = numbered_place(label, width) if names is None else None
    if place is None:
        hint = numbered_hint(width) if names is None else nearest_hint(label, names)
        raise InputError(f"There is no column {quoted(label)} for {_PARAMETER}: {hint}.")
    return place


def filled(times: np.ndarray) -> np.ndarray:
    """With the time of the row before in each gap."""
    is_known = ~np.isnan(times)
    return times[np.maximum.accumulate(np.where(is_known, np.arange(len(times)), is_known.argmax()))]
