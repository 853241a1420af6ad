"""Looking for fine structure in a few columns, which no gradient leads to: a wide kernel is blind to it.

The rows are put in the cells of a grid on those columns. Where the residuals within cells go together, a narrow term
has something to explain. That takes one pass over the rows, so all pairs of columns can be tried at several widths.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kernevo.search.structure.columns import CODES, Columns
from kernevo.search.structure.formula import Factor, Term

_ROWS_A_CELL = (5, 30, 200)
_MOST_PAIRS = 200
_MOST_COLUMNS = 3  # in a term
_MOST_TERMS = 2
_LEAST_SCORE = 7.0  # in standard errors, among many trials
_LARGEST_RESIDUAL = 3.0  # in standard deviations
_RANGE_OF_RANKS = math.sqrt(12)  # at unit variance
_LOG_RATE_OF_A_MATCH = 0.5


class _Grid(NamedTuple):
    """`covariance` is that of two residuals in one cell, and `score` is it in standard errors."""

    score: float
    covariance: float
    columns: tuple[int, ...]
    n_cells: int


def fine_terms(
    columns: Columns, usable: tuple[int, ...], residuals: np.ndarray, rng: np.random.Generator
) -> list[Term]:
    """Narrow terms that promise to explain these rows' residuals, the most promising first."""
    limit = _LARGEST_RESIDUAL * residuals.std()
    residuals = (residuals - residuals.mean()).clip(-limit, limit)
    pairs = list(combinations(usable, 2))
    groups = [(column,) for column in usable] + [pairs[place] for place in rng.permutation(len(pairs))[:_MOST_PAIRS]]
    terms: list[Term] = []
    while groups and len(terms) < _MOST_TERMS:
        residuals = residuals - residuals.mean()
        best = _best_grid(columns, groups, residuals)
        if len(best.columns) == _MOST_COLUMNS - 1:
            wider = [(*best.columns, column) for column in usable if column not in best.columns]
            best = _best_grid(columns, [best.columns, *wider], residuals)
        if not best.score > _LEAST_SCORE:
            break
        terms.append(_term(columns, best))
        groups = [group for group in groups if not set(group) <= set(best.columns)]
        residuals = residuals - _others_in_the_cell(_cells(columns, best.columns, best.n_cells), residuals, best)
    return terms


def _best_grid(columns: Columns, groups: list[tuple[int, ...]], residuals: np.ndarray) -> _Grid:
    squares = np.square(residuals)
    grids = []
    for group in groups:
        has_numbers = not columns.categories.issuperset(group)
        for rows_a_cell in _ROWS_A_CELL if has_numbers else _ROWS_A_CELL[:1]:
            n_cells = max(len(residuals) // rows_a_cell, 1)
            cells = _cells(columns, group, n_cells)
            products = _over_pairs(cells, residuals)
            variance = _over_pairs(cells, squares)
            if variance > 0:
                covariance = products / max(_over_pairs(cells, np.ones(len(cells))), 1)
                grids.append(_Grid(products / math.sqrt(variance), covariance, group, n_cells))
    return max(grids, default=_Grid(0, 0, groups[0], 1))


def _over_pairs(cells: np.ndarray, values: np.ndarray) -> float:
    """Σ valueᵢ·valueⱼ over the pairs of rows that share a cell."""
    return float(np.square(np.bincount(cells, values)).sum() - values @ values) / 2


def _bins(columns: Columns, group: tuple[int, ...], n_cells: int) -> int:
    """For each number of the group. A category has a bin for each level."""
    n_numbers = sum(column not in columns.categories for column in group)
    return max(2, round(n_cells ** (1 / max(n_numbers, 1))))


def _cells(columns: Columns, group: tuple[int, ...], n_cells: int) -> np.ndarray:
    bins = _bins(columns, group, n_cells)
    cells = np.zeros(columns.n_rows, int)
    for column in group:
        if column in columns.categories:
            own = columns.views[CODES][column].astype(int)
        else:
            own = np.floor(columns.views["rank"][columns.places[column][0]] * (bins / _RANGE_OF_RANKS)).astype(int)
        own -= own.min()
        cells = cells * (own.max() + 1) + own
        if cells.max() > len(cells):
            cells = np.unique(cells, return_inverse=True)[1]
    return cells


def _others_in_the_cell(cells: np.ndarray, residuals: np.ndarray, grid: _Grid) -> np.ndarray:
    """Each residual as the other rows of its cell predict it."""
    others = np.bincount(cells, residuals)[cells] - residuals
    return np.asarray(others / (np.bincount(cells)[cells] - 1 + residuals.var() / grid.covariance))


def _term(columns: Columns, grid: _Grid) -> Term:
    """It fades over about one cell."""
    numbers = tuple(column for column in grid.columns if column not in columns.categories)
    categories = tuple(column for column in grid.columns if column in columns.categories)
    factors = []
    if numbers:
        log_rate = math.log(_bins(columns, grid.columns, grid.n_cells) / _RANGE_OF_RANKS)
        factors.append(Factor("matern", "rank", numbers, (log_rate,) * len(numbers)))
    if categories:
        factors.append(Factor("match", CODES, categories, (_LOG_RATE_OF_A_MATCH,) * len(categories)))
    return Term(math.log(grid.covariance), tuple(factors))
