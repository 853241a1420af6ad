"""One row as a dict, read in plain Python. It is for a server, which answers a row at a time.

It takes only a row that the usual readers would take without a word, and gives just what they would.
"""

import math
import re
from typing import Any

import numpy as np

from kernevo.data.features import Features
from kernevo.tables.encoding import Encoder
from kernevo.tables.ranges import Ranges
from kernevo.tables.schema import Schema

_NUMBERS = (int, float, bool, np.float64, np.float32, np.int64, np.int32)
_WHOLE = re.compile(r"-?[0-9]{1,15}")
_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]+")


class PlainRow:
    """For a model that reads only named numbers and categories. Its `unread` columns are taken as empty."""

    def __init__(self, schema: Schema, encoder: Encoder, ranges: Ranges, unread: frozenset[str]) -> None:
        self._unread = unread
        self._encoder = encoder
        self._blocks = encoder.blocks(schema)
        numeric = [column for column in schema.used if column.is_numeric]
        self._numeric = list(zip(numeric, ranges.low.tolist(), ranges.high.tolist(), strict=True))
        self._time_name = None if ranges.time_place is None else numeric[ranges.time_place].name
        self._categories = [(levels.column, levels.codes) for levels in encoder.levels]

    @staticmethod
    def suits(schema: Schema, unread: frozenset[str]) -> bool:
        read = [column for column in schema.used if column.name not in unread]
        return schema.named and all(column.type in ("number", "category") for column in read)

    def __call__(self, X: Any) -> Features | None:
        """The encoded row; or None for anything but one dict whose cells are all like those of the training rows."""
        row = X[0] if type(X) is list and len(X) == 1 else X
        if type(row) is not dict:
            return None
        numbers = []
        for column, low, high in self._numeric:
            if column.name in self._unread:
                numbers.append(math.nan)
                continue
            number = _number(row.get(column.name, ...), has_points=column.spelling == ".")
            if number is None or number < low or number > high or (number != number and column.name == self._time_name):
                return None
            numbers.append(number)
        numbers += [math.nan] * len(self._encoder.waves)  # no date is read
        codes = [
            -1 if name in self._unread else known.get(_level(row.get(name, ...))) for name, known in self._categories
        ]
        if None in codes:
            return None
        coded = np.array([codes], np.int32)
        matrix = self._encoder.matrix(np.array([numbers], float), coded)
        return Features(matrix, self._blocks, coded if codes else None)


def _number(cell: object, has_points: bool) -> float | None:
    """NaN for a gap. Text may have a decimal point only if the training rows had that."""
    if isinstance(cell, str):
        if _WHOLE.fullmatch(cell) or (has_points and _DECIMAL.fullmatch(cell)):
            return float(cell)
        return None if cell.strip(" ") else math.nan
    if cell is None:
        return math.nan
    return cell if type(cell) in _NUMBERS else None  # type: ignore[return-value]


def _level(cell: object) -> Any:
    if cell is None or (type(cell) is float and cell != cell):
        return ""
    return str(cell) if type(cell) in (str, int) else None
