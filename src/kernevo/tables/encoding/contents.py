"""The common features of a column of strings, and how many training cells had each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernevo.strings.feature_map import FeatureMap, joined
from kernevo.strings.molecules import MorganCounts
from kernevo.strings.sequences import Kmers
from kernevo.strings.words import WholeWords
from kernevo.tables.columns.column import Column
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.levels import FEWEST_ROWS_TO_SHOW

_MOST_FEATURES = 50
_MOST_CELLS = 3_000
_MOST_CHARACTERS = 500_000  # in all the sampled cells together
_FEWEST_CELLS = 45  # so many cells are sampled however long they are
_CHOOSING_SHARE = 1 / 3  # of the cells
#: Features in half of the cells are preferred. A feature in every cell ranks with one in this share of the cells.
_WORTH_OF_A_CONSTANT = 0.1


@dataclass(frozen=True)
class Contents:
    """`counts` says how many of `n_cells` filled cells have each of the features with these `ids`."""

    ids: Sequence[int]
    counts: Sequence[int]
    n_cells: int

    @classmethod
    def of(cls, table: Table, name: str) -> "Contents":
        """Chooses the features on some cells and counts them on others, so that the choice does not bias the counts."""
        rows = table.text(name).filled_sample(_MOST_CELLS, _MOST_CHARACTERS, _FEWEST_CELLS)
        choosing, counted = np.split(rows, [int(_CHOOSING_SHARE * len(rows))])
        ids, counts = np.unique(_ids_in(table[choosing], name), return_counts=True)
        worth = counts * ((1 + _WORTH_OF_A_CONSTANT) * len(choosing) - counts)
        best = np.argsort(-worth, kind="stable")
        ids = ids[best[counts[best] >= FEWEST_ROWS_TO_SHOW][:_MOST_FEATURES]]
        return cls(ids.tolist(), counts_of(ids.tolist(), table[counted], name).tolist(), len(counted))


def counts_of(ids: Sequence[int], table: Table, name: str) -> np.ndarray:
    """How many of a column's cells have each of these features."""
    found = _ids_in(table, name)
    return np.array([np.count_nonzero(found == each) for each in ids], int)


def _ids_in(table: Table, name: str) -> np.ndarray:
    """Each feature's id, once for each cell that has it."""
    text = table.text(name)
    cells = [text.values[code] for code in text.codes if code]
    return joined(_map_for(table.schema.column(name)).found_in(cells))[0]


def _map_for(column: Column) -> FeatureMap:
    if column.type == "sequence":
        return Kmers(2 if column.spelling == "protein" else 4)
    return WholeWords() if column.type == "text" else MorganCounts(1)
