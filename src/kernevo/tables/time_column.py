"""The column that tells each row's time: finding it among a table's, and reading its times."""

from dataclasses import dataclass

import numpy as np

from kernevo.data.features import CONTENTS, dense, numbered_name
from kernevo.errors import InputError, quoted
from kernevo.tables.columns.names import TIME_PARAMETER, place_of
from kernevo.tables.columns.schema import Schema, Table


@dataclass(frozen=True)
class TimeColumn:
    """`name` is what a formula calls it, and `place` is its place among the schema's numeric columns."""

    name: str
    place: int
    is_date: bool = False

    @classmethod
    def of(cls, schema: Schema, label: str | int) -> "TimeColumn":
        """Finds the column by its name or position. One that is unknown, or that holds no times, is refused."""
        place = place_of(label, schema.names if schema.named else None, schema.width)
        name = schema.names[place] if schema.named else numbered_name(place)
        if not schema.columns:
            return cls(name, place)
        column = schema.columns[place]
        if not column.used:
            raise InputError(f"{TIME_PARAMETER} needs dates or numbers that vary, but {quoted(name)} is {column.note}.")
        if not column.is_numeric:
            raise InputError(
                f"{TIME_PARAMETER} needs dates or numbers, but {quoted(name)} is read as "
                f"{CONTENTS.get(column.type, 'categories')}. "
                "If it holds either, say so in column_types."
            )
        return cls(name, schema.numeric_places[column.name], column.type == "date")

    def zone_in(self, schema: Schema) -> str:
        """The column's time zone, or ""."""
        return schema.column(schema.numeric[self.place]).zone if self.is_date else ""

    def times(self, table: Table) -> np.ndarray:
        """Each row's time, with NaN for a gap. A date is in seconds."""
        return np.array(dense(table.data[:, [self.place]])[:, 0])

    def full_times(self, table: Table, is_needed: np.ndarray) -> np.ndarray:
        """As `times`, but a gap in a row that `is_needed` is refused."""
        times = self.times(table)
        is_gap = np.isnan(times) & is_needed
        if is_gap.any():
            raise InputError(
                f"{TIME_PARAMETER} needs a date or number in every row of {quoted(self.name)}, "
                f"but row {is_gap.argmax() + 1:,} has none."
            )
        return times


def filled(times: np.ndarray) -> np.ndarray:
    """Fills each gap with the time of the row before."""
    is_known = ~np.isnan(times)
    return times[np.maximum.accumulate(np.where(is_known, np.arange(len(times)), is_known.argmax()))]
