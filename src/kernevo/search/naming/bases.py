"""The few functions that a term on some columns is made of, at every row. No label has a part in them.

A basis has shape (n_functions, n_rows). Its functions have the mean 0, and each has the size that a kernel expects of
it, so that the smooth ones are the largest. Their variances add up to 1.
"""

from functools import reduce

import numpy as np

from kernevo.data.times import DAYS_A_YEAR
from kernevo.kernels.atoms import Atom, Linear, Matern, Periodic
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.landmarks import spread_rows, whitening

#: The columns of a term, sorted.
Group = tuple[str, ...]

_FUNCTIONS_OF_A_NUMBER = 10
_FUNCTIONS_OF_AN_INTERACTION = 28
_NARROWER = 0.7  # added to the usual log rate, so that the smaller functions are not lost
_CALENDAR_DAYS = (1.0, 7.0, DAYS_A_YEAR)
_STEPS_A_CYCLE = 4
_LEAST_VARIANCE = 1e-6


class Bases:
    """Works out each basis once. Threads may share it, since a basis that is made twice is the same."""

    def __init__(self, table: ColumnViews) -> None:
        self.table = table
        self._made: dict[Group | Atom, np.ndarray] = {}

    def of_group(self, group: Group) -> np.ndarray:
        """A column's main effect; or the pure interaction of several, which holds no effect of fewer of them.

        That is the orthogonal additive kernel of Lu, Boukouvalas and Hensman (2022), at low rank.
        """
        if group not in self._made:
            self._made[group] = self._main_effect(group[0]) if len(group) == 1 else self._interaction(group)
        return self._made[group]

    def of_atom(self, atom: Atom) -> np.ndarray:
        """A base kernel's basis. Its variances add up to the kernel's own, and not to 1."""
        if atom not in self._made:
            factor = self.table.factor(atom)
            functions = factor.coordinates(self.table)
            if not isinstance(atom, Linear):
                landmarks = spread_rows(functions, atom.columns)
                values = factor.between(functions[:, landmarks], functions)
                functions = whitening(values[:, landmarks]).T.astype(np.float32) @ values
            self._made[atom] = functions - functions.mean(axis=1, keepdims=True)
        return self._made[atom]

    def cycles(self, column: str) -> list[Atom]:
        """A date's cycles: the day, the week and the year, where its rows are close enough and span two periods."""
        if self.table.blocks[column].type != "date":
            return []
        days = np.unique(self.table.clocks[column])
        step = np.median(np.diff(days)) if len(days) > 1 else np.inf
        periods = [period for period in _CALENDAR_DAYS if _STEPS_A_CYCLE * step <= period <= np.ptp(days) / 2]
        return [self.table.usual(Periodic(period), (column,)) for period in periods]

    def _main_effect(self, column: str) -> np.ndarray:
        """A line in the column and a curve in its rank, with a date's cycles; or a level for each of its values."""
        line = self.of_atom(self.table.usual(Linear(), (column,)))
        if column not in self.table.measures:
            return _at_unit_variance(_principal(line))
        curve = self.of_atom(self.table.usual(Matern(), (column,), "rank", _NARROWER))
        both = np.vstack([_at_unit_variance(line) / 2, _at_unit_variance(curve)])
        cycles = [_at_unit_variance(_principal(self.of_atom(cycle))) for cycle in self.cycles(column)]
        return _at_unit_variance(np.vstack([_at_unit_variance(_principal(both)[:_FUNCTIONS_OF_A_NUMBER]), *cycles]))

    def _interaction(self, group: Group) -> np.ndarray:
        """The largest products of one function of each column."""
        mains = [self.of_group((column,)) for column in group]
        sizes = reduce(np.multiply.outer, [np.square(main).sum(axis=1) for main in mains])
        largest = np.argsort(-sizes, axis=None, kind="stable")[:_FUNCTIONS_OF_AN_INTERACTION]
        places = np.unravel_index(largest, sizes.shape)
        products = reduce(np.multiply, [main[own] for main, own in zip(mains, places, strict=True)])
        return _at_unit_variance(products - products.mean(axis=1, keepdims=True))


def _principal(functions: np.ndarray) -> np.ndarray:
    """Uncorrelated functions that give the same kernel, the largest first."""
    variances, directions = np.linalg.eigh((functions @ functions.T).astype(float))
    is_kept = variances >= _LEAST_VARIANCE * variances[-1]
    return np.asarray(directions[:, is_kept][:, ::-1].T.astype(np.float32) @ functions)


def _at_unit_variance(functions: np.ndarray) -> np.ndarray:
    deviation = float(np.linalg.norm(functions)) / functions.shape[1] ** 0.5
    return functions / np.float32(deviation or 1)
