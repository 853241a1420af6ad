"""Terms whose sum over the support vectors can be done in advance, so that a new row need not meet each vector."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernevo.data.features import Rows
from kernevo.kernels.expression import Expression, product_of

FOLDED_SUMS = ("dot", "decay")

_MOST_CELLS = 2**23  # support vectors times columns times outputs
_FEW_ROWS = 16


def weighted_terms(expression: Expression, weight: float) -> Iterator[tuple[Expression, float]]:
    """Yields each term of a sum, with its constant factor moved into the weight."""
    if expression.op == "add":
        for term in expression.args:
            yield from weighted_terms(term, weight)
    elif expression.op == "multiply" and expression.args[0].op == "constant":
        yield from weighted_terms(product_of(expression.args[1:]), weight * expression.args[0].value)
    else:
        yield expression, weight


@dataclass(frozen=True, eq=False)
class Plane:
    """Σᵢ cᵢ·(x·zᵢ) is x·w."""

    weights: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows @ self.weights)


@dataclass(frozen=True, eq=False)
class Curves:
    """Σᵢ cᵢ·Σₖ exp(−rate·|xₖ − zᵢₖ|), as one curve for each column k.

    Between two neighbouring values of a column, the terms of all lower values decay at one rate, as do those of all
    higher ones. So two running sums at each value give the whole curve.

    `knots` has each column's distinct values, with both ends repeated; column k begins at `starts[k]`. `below` and
    `above`, of shape (n_knots, n_outputs), are the sums of the terms on each side of a knot, its own included. `keys`
    are column + i·value, because complex numbers sort by their real part first.
    """

    rate: float
    knots: np.ndarray
    starts: np.ndarray
    keys: np.ndarray
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def of(cls, support: np.ndarray, coefficients: np.ndarray, rate: float) -> "Curves":
        knots = []
        sums = []
        for column in support.T:
            values, index = np.unique(column, return_inverse=True)
            knots.append(np.r_[values[0], values, values[-1]])
            sums.append(np.column_stack([np.bincount(index + 1, own, len(values) + 2) for own in coefficients.T]))
        sizes = [len(own) for own in knots]
        owners = np.repeat(np.arange(len(knots)), sizes)
        joined = np.concatenate(knots)
        below = np.concatenate(sums)
        above = below.copy()
        # A scan by doubling (Hillis and Steele, 1986), in which no exponential can overflow.
        for step in 2 ** np.arange(max(sizes).bit_length()):
            is_same_column = owners[step:] == owners[:-step]
            decays = (np.exp(-rate * np.abs(joined[step:] - joined[:-step])) * is_same_column)[:, None]
            below[step:] += decays * below[:-step]
            above[:-step] += decays * above[step:]
        return cls(rate, joined, np.r_[0, np.cumsum(sizes)], owners + 1j * joined, below, above)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        columns = np.arange(rows.shape[1])
        if len(rows) <= _FEW_ROWS:
            return np.asarray(self._at(rows, columns).sum(axis=1))
        # A column with only two values, as a flag has, needs only two heights.
        ends = np.array([rows.min(axis=0), rows.max(axis=0)])
        is_low = rows == ends[0]
        has_two = (is_low | (rows == ends[1])).all(axis=0)
        at_low, at_high = self._at(ends, columns) * has_two[:, None]
        others = self._at(rows[:, ~has_two], columns[~has_two])
        return np.asarray(is_low @ (at_low - at_high) + at_high.sum(axis=0) + others.sum(axis=1))

    def _at(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The heights of these columns' curves, in shape (n_rows, n_columns, n_outputs)."""
        first_above = np.searchsorted(self.keys, (columns + 1j * cells).T, "right").T
        upper = np.minimum(np.maximum(first_above, self.starts[columns] + 1), self.starts[columns + 1] - 1)
        from_below = np.exp(-self.rate * np.abs(cells - self.knots[upper - 1]))[:, :, None] * self.below[upper - 1]
        from_above = np.exp(-self.rate * np.abs(cells - self.knots[upper]))[:, :, None] * self.above[upper]
        return np.asarray(from_below + from_above)


Folded: TypeAlias = Plane | Curves


def folded(term: Expression, support: Rows, coefficients: np.ndarray) -> Folded | None:
    """The term, summed over the support vectors, or None if it cannot be folded. `support` is already embedded."""
    if not isinstance(support, np.ndarray) or not support.size or not np.isfinite(support).all():
        return None
    if term.op == "dot":
        return Plane(support.T @ coefficients)
    return Curves.of(support, coefficients, term.value) if has_curves(term, support, coefficients) else None


def has_curves(term: Expression, support: np.ndarray, coefficients: np.ndarray) -> bool:
    return term.op == "decay" and term.value >= 0 and support.size * coefficients.shape[1] <= _MOST_CELLS
