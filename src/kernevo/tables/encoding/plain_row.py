"""A fast path that encodes one row from a dict, for a server that answers a row at a time.

It accepts only a row that the `ColumnReader` would read without a message, and gives the same result.
"""

import math
from typing import Any

import numpy as np

from kernevo.data.features import Features
from kernevo.tables.columns.schema import Schema
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.encoding.ranges import Ranges


class PlainRow:
    """Encodes a dict for a model with named columns, no strings and no exposure. `unread` columns count as empty."""

    def __init__(self, schema: Schema, encoder: Encoder, ranges: Ranges, unread: frozenset[str]) -> None:
        self._unread = unread
        self._encoder = encoder
        self._blocks = encoder.blocks(schema)
        numeric = map(schema.column, schema.numeric)
        self._numeric = list(zip(numeric, ranges.low.tolist(), ranges.high.tolist(), strict=True))
        self._time_name = None if ranges.time_place is None else schema.numeric[ranges.time_place]
        self._waves = [(wave, schema.numeric_places[wave.column]) for wave in encoder.waves]
        self._categories = [(schema.column(levels.column), levels.codes) for levels in encoder.levels]

    @staticmethod
    def suits(schema: Schema, unread: frozenset[str]) -> bool:
        return schema.named and schema.exposure is None and unread.issuperset(schema.strings)

    def __call__(self, X: Any) -> Features | None:
        """The encoded row; or None for anything but one dict whose cells are all like those of the training rows."""
        row = X[0] if type(X) is list and len(X) == 1 else X
        if type(row) is not dict:
            return None
        numbers: list[Any] = []
        for column, low, high in self._numeric:
            number = math.nan if column.name in self._unread else column.parse_cell(row.get(column.name, ...))
            if number is None or number < low or number > high or (number != number and column.name == self._time_name):
                return None
            numbers.append(number)
        numbers += [wave(numbers[place]) for wave, place in self._waves]
        codes = []
        for column, known in self._categories:
            level = column.parse_cell(row.get(column.name, ...))
            codes.append(-1 if column.name in self._unread else known.get(level))
        if None in codes:
            return None
        return self._encoder.features(np.array([numbers], float), np.array([codes], np.int32), self._blocks)
