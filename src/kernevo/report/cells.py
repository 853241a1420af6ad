"""Reading and setting one column of a table, for the charts that move along it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.text import Text


def with_values(table: Table, place: int, values: Sequence[float | str] | np.ndarray) -> Table:
    """The rows with other values, one for each, in the schema's column at `place`."""
    data = table.data
    if is_sparse(data):
        cells = data.astype(float).tolil()
        cells[:, [place]] = np.reshape(values, (-1, 1))
        return replace(table, data=cells.tocsr())
    if table.schema.columns:
        name = table.schema.names[place]
        if name in table.texts:
            return replace(table, texts={**table.texts, name: Text.of([str(value) for value in values])})
        place = table.schema.numeric_places[name]
    matrix = data.astype(float)
    matrix[:, place] = values
    return replace(table, data=matrix)


def numbers_at(table: Table, place: int) -> np.ndarray:
    """The schema's column at `place`, which holds numbers, or dates in seconds. A gap is NaN."""
    if table.schema.columns:
        return table.column(table.schema.names[place])
    return replace(table, data=table.data[:, [place]]).numbers().ravel()
