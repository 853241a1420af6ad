"""How many rows a time limit leaves room for.

Only the solver can be cut short. Encoding, distances and learned metrics cannot, so they are kept small from the start.
"""

import math
from statistics import fmean
from typing import cast

from kernevo.data.features import StringKind, is_sparse
from kernevo.svm.data import TrainingData

# About what one candidate takes on one thread.
_SECONDS_A_TERM = 2.5e-10  # the Gram matrix: for each pair of rows and each column
_SECONDS_A_PAIR = 1e-9  # the solver: for each pair of rows and each SVM
_SECONDS_A_CELL = 1e-7  # the layout: for each cell of the table
_SECONDS_A_CHARACTER = {"text": 2e-6, "smiles": 2e-5, "sequence": 5e-6}  # the features of strings

_SECONDS_A_RANKED_COLUMN = 4e-3  # ten times what it takes, so that ranks get a tenth of the time at most

# About twice what the first formulas of the search for structure take, with five folds.
_SECONDS_A_ROW_FOR_STRUCTURE = 1.5e-3
_SECONDS_A_CELL_FOR_STRUCTURE = 4e-5
_MOST_COLUMNS_FOR_STRUCTURE = 200  # of more it takes only the strongest
# A whole default fit takes about so many seconds, and so many times that.
_SECONDS_FOR_ANY_FIT = 1.5
_WHOLE_FIT = 3.0
# About twice what the search for structure takes on a large table, whatever its rows.
_SECONDS_FOR_NEIGHBOURHOODS = 10.0
_SECONDS_A_COLUMN_FOR_NEIGHBOURHOODS = 0.1

# With less than these, a search cannot tell good kernels from bad.
_FEWEST_CANDIDATES = 12
_FEWEST_ROWS = 200
_FEWEST_ROWS_A_CLASS = 5

_CELLS_A_SECOND = 1_000_000  # for each second of the limit: checking and encoding them takes about a quarter of it
_CELLS_A_ROW = 10  # what a row costs beside its cells
_FEWEST_KEPT_ROWS = 1_000  # so few are quick to prepare under any limit


def rows_to_keep(seconds: float, columns: float) -> int:
    """The most rows that a fit in this time can afford to prepare."""
    return max(_FEWEST_KEPT_ROWS, int(seconds * _CELLS_A_SECOND / (columns + _CELLS_A_ROW)))


def affords_ranks(seconds: float | None, data: TrainingData) -> bool:
    """Whether there is time to learn the columns' ranks, which is done one column after another."""
    return seconds is None or data.features.width * _SECONDS_A_RANKED_COLUMN < seconds


def affords_structure(seconds: float | None, sample: TrainingData) -> bool:
    """Whether there is time to search for structure, which has nothing to show until its first formulas are tuned."""
    return seconds is None or _seconds_for_structure(sample) < seconds


def affords_both_searches(seconds: float | None, sample: TrainingData) -> bool:
    """Whether there is time for the search for structure and for the breeding of kernels on all columns as well."""
    return seconds is None or _SECONDS_FOR_ANY_FIT + _WHOLE_FIT * _seconds_for_structure(sample) < seconds


def _seconds_for_structure(sample: TrainingData) -> float:
    width = min(sample.features.width, _MOST_COLUMNS_FOR_STRUCTURE)
    return len(sample) * (_SECONDS_A_ROW_FOR_STRUCTURE + width * _SECONDS_A_CELL_FOR_STRUCTURE)


def affords_neighbourhoods(seconds: float | None, data: TrainingData) -> bool:
    """Whether there is time to tune formulas on a large table's neighbourhoods."""
    width = min(data.features.width, _MOST_COLUMNS_FOR_STRUCTURE)
    return seconds is None or _SECONDS_FOR_NEIGHBOURHOODS + width * _SECONDS_A_COLUMN_FOR_NEIGHBOURHOODS < seconds


def rows_to_search(seconds: float, data: TrainingData, svms: int) -> int:
    """The most rows on which a search in this time can evaluate `_FEWEST_CANDIDATES`, each with so many SVMs.

    A candidate on n rows takes quadratic·n² + linear·n seconds, so this solves a quadratic equation.
    """
    matrix = data.features.matrix
    cells_a_row = matrix.nnz / len(data) if is_sparse(matrix) else matrix.shape[1]
    quadratic = cells_a_row * _SECONDS_A_TERM + svms * _SECONDS_A_PAIR
    linear = cells_a_row * _SECONDS_A_CELL
    for name in data.features.blocks.string_names:
        block = data.features.blocks[name]
        characters = fmean(map(len, data.features.cells(name, cast(StringKind, block.type))))
        quadratic += characters * _SECONDS_A_TERM
        linear += characters * _SECONDS_A_CHARACTER[block.type]
    discriminant = linear**2 + 4 * quadratic * seconds / _FEWEST_CANDIDATES
    n_rows = (math.sqrt(discriminant) - linear) / (2 * quadratic)
    return max(_FEWEST_ROWS, _FEWEST_ROWS_A_CLASS * data.n_classes, int(n_rows))
