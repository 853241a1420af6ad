"""Looking for fine structure in a few columns, which no gradient leads to: a wide kernel is blind to it.

The rows are put in the cells of a grid on those columns. Where the residuals within cells go together, a narrow term
has something to explain. That takes one pass over the rows, so all pairs of columns can be tried at several widths.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kernevo.kernels.atoms import Match, Matern
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.products import Product

_ROWS_A_CELL = (5, 30, 200)
_MOST_PAIRS = 200
_MOST_COLUMNS = 3  # in a term
_MOST_TERMS = 2
_LEAST_SCORE = 7.0  # in standard errors. It is high because many grids are tried
_LARGEST_RESIDUAL = 3.0  # in standard deviations
_RANGE_OF_RANKS = math.sqrt(12)  # the range of a uniform variable with unit variance
_LOG_RATE_OF_A_MATCH = 0.5


class _Grid(NamedTuple):
    """A grid on some columns.

    `covariance` is that of two residuals in one cell, and `score` is it in standard errors.
    """

    score: float
    covariance: float
    columns: tuple[str, ...]
    n_cells: int


def fine_terms(
    table: ColumnViews, usable: tuple[str, ...], residuals: np.ndarray, rng: np.random.Generator
) -> list[Product]:
    """Narrow terms that promise to explain these rows' residuals, the most promising first."""
    limit = _LARGEST_RESIDUAL * residuals.std()
    residuals = (residuals - residuals.mean()).clip(-limit, limit)
    pairs = list(combinations(usable, 2))
    groups = [(column,) for column in usable] + [pairs[place] for place in rng.permutation(len(pairs))[:_MOST_PAIRS]]
    terms: list[Product] = []
    while groups and len(terms) < _MOST_TERMS:
        residuals = residuals - residuals.mean()
        best = _best_grid(table, groups, residuals)
        if len(best.columns) == _MOST_COLUMNS - 1:
            wider = [(*best.columns, column) for column in usable if column not in best.columns]
            best = _best_grid(table, [best.columns, *wider], residuals)
        if not best.score > _LEAST_SCORE:
            break
        terms.append(_term(table, best))
        groups = [group for group in groups if not set(group) <= set(best.columns)]
        residuals = residuals - _others_in_the_cell(_cells(table, best.columns, best.n_cells), residuals, best)
    return terms


def _best_grid(table: ColumnViews, groups: list[tuple[str, ...]], residuals: np.ndarray) -> _Grid:
    squares = np.square(residuals)
    grids = []
    for group in groups:
        has_numbers = not all(map(table.is_category, group))
        for rows_a_cell in _ROWS_A_CELL if has_numbers else _ROWS_A_CELL[:1]:
            n_cells = max(len(residuals) // rows_a_cell, 1)
            cells = _cells(table, group, n_cells)
            products = _over_pairs(cells, residuals)
            variance = _over_pairs(cells, squares)
            if variance > 0:
                covariance = products / max(_over_pairs(cells, np.ones(len(cells))), 1)
                grids.append(_Grid(products / math.sqrt(variance), covariance, group, n_cells))
    return max(grids, default=_Grid(0, 0, groups[0], 1))


def _over_pairs(cells: np.ndarray, values: np.ndarray) -> float:
    """Σ valueᵢ·valueⱼ over the pairs of rows that share a cell."""
    return float(np.square(np.bincount(cells, values)).sum() - values @ values) / 2


def _bins(table: ColumnViews, group: tuple[str, ...], n_cells: int) -> int:
    """How many bins each numeric column of the group gets. A category has a bin for each level."""
    n_numbers = sum(not table.is_category(column) for column in group)
    return max(2, round(n_cells ** (1 / max(n_numbers, 1))))


def _cells(table: ColumnViews, group: tuple[str, ...], n_cells: int) -> np.ndarray:
    bins = _bins(table, group, n_cells)
    cells = np.zeros(len(table), int)
    for column in group:
        if table.is_category(column):
            own = table.views[None][table.blocks[column].code_place].astype(int)
        else:
            own = np.floor(table.views["rank"][table.blocks[column].places[0]] * (bins / _RANGE_OF_RANKS)).astype(int)
        own -= own.min()
        cells = cells * (own.max() + 1) + own
        if cells.max() > len(cells):
            cells = np.unique(cells, return_inverse=True)[1]
    return cells


def _others_in_the_cell(cells: np.ndarray, residuals: np.ndarray, grid: _Grid) -> np.ndarray:
    """Each residual as the other rows of its cell predict it."""
    others = np.bincount(cells, residuals)[cells] - residuals
    return np.asarray(others / (np.bincount(cells)[cells] - 1 + residuals.var() / grid.covariance))


def _term(table: ColumnViews, grid: _Grid) -> Product:
    """The term for a grid, which fades over about one cell."""
    numbers = tuple(column for column in grid.columns if not table.is_category(column))
    categories = tuple(column for column in grid.columns if table.is_category(column))
    factors = []
    if numbers:
        log_rate = math.log(_bins(table, grid.columns, grid.n_cells) / _RANGE_OF_RANKS)
        factors.append(table.with_log_rates(Matern(view="rank"), dict.fromkeys(numbers, log_rate)))
    if categories:
        factors.append(table.with_log_rates(Match(), dict.fromkeys(categories, _LOG_RATE_OF_A_MATCH)))
    return Product(grid.covariance, tuple(factors))
