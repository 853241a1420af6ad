"""Gram matrices in float64 NumPy: the definition of every kernel, and the path that predicts.

Work goes in tiles that fit the processor's cache. No array has an axis for each of rows, rows and columns.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from kernevo.data.features import Rows, dense, is_sparse
from kernevo.kernels.expression import Expression, evaluate, mismatch_weights, on_circles, operate, summand
from kernevo.kernels.inputs import Input
from kernevo.runtime.machine import compiler_is_loaded

if TYPE_CHECKING:  # it imports numba
    from kernevo.strings.products import InvertedIndex

TILE_ROWS = 256
TILE_COLUMNS = 512
_SPARSE_TILE_GROWTH = 4  # slicing sparse rows is slow, so their tiles are larger
_KEPT_SUMS = 64  # the most column sums that a tile keeps. Each takes 1 MB, and a long formula can have thousands
_FEW_COLUMNS = 16  # up to here a compiled loop, or for one row plain differences, beat a matrix product for distances
_FEWEST_TO_SWAP = 32  # the two sides of a tile are swapped only from so many rows
_LEAST_GAIN_OF_A_SWAP = 8  # and only if the other side has so many more columns with two values
_TERMS_AT_ONCE = 2**14  # the temporary arrays for so many terms stay in the processor's cache
_TERMS_AN_EXPONENTIAL = 4  # what a function of a pair costs, in terms of a distance
#: Compiled loops pay from so many terms in a job: the first if numba is loaded, the second if it has yet to be.
_TERMS_TO_CALL_NUMBA = 1e6
_TERMS_TO_IMPORT_NUMBA = 2e8
_NEAR = 1e-7  # a squared distance, over the squared norm, below which a matrix product has lost half its digits


def spaces_of(expression: Expression) -> set[Input]:
    return {space for leaf in expression.leaves() for space in (leaf.space, *spaces_of(leaf.args[0]))}


def embedded_gram(
    expression: Expression, left: Mapping[Input, Rows], right: Mapping[Input, Rows], n: int, m: int, dtype: type = float
) -> np.ndarray:
    """The Gram matrix, of shape (n, m), between rows that are already in the expression's spaces."""
    matrix: np.ndarray = np.empty((n, m), dtype)
    for columns, references in reference_tiles(right, m):
        for rows in row_tiles(left, n):
            few = {space: embedded[rows] for space, embedded in left.items()}
            with np.errstate(over="ignore"):
                matrix[rows, columns] = Tile(few, references, n * m).of(expression)
    return matrix


def row_tiles(embedded: Mapping[Input, Rows], count: int, size: int = TILE_ROWS) -> list[slice]:
    if any(map(is_sparse, embedded.values())):
        size *= _SPARSE_TILE_GROWTH
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def reference_tiles(
    embedded: Mapping[Input, Rows], count: int, size: int = TILE_COLUMNS
) -> list[tuple[slice, dict[Input, "Reference"]]]:
    return [
        (tile, {space: Reference(rows[tile]) for space, rows in embedded.items()})
        for tile in row_tiles(embedded, count, size)
    ]


class Reference:
    """The rows on the z side of a tile, with what every tile against them shares."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._circles: dict[float, Reference] = {}

    def on_circles(self, period: float) -> "Reference":
        if period not in self._circles:
            self._circles[period] = Reference(on_circles(self.rows, period))
        return self._circles[period]

    @cached_property
    def centre(self) -> np.ndarray:
        return np.sort(self.rows, axis=0)[len(self.rows) // 2]

    @cached_property
    def lifted(self) -> np.ndarray:
        """[−2z, 1, z·z] about the centre, so that one product with [x, x·x, 1] gives squared distances."""
        z = self.rows - self.centre
        return np.vstack([-2 * z.T, np.ones(len(z)), np.einsum("ij,ij->i", z, z)])

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.min(axis=0), self.rows.max(axis=0)

    @cached_property
    def two_valued(self) -> np.ndarray:
        low, high = self.ends
        return ((self.rows == low) | (self.rows == high)).all(axis=0)

    @cached_property
    def indicators(self) -> np.ndarray:
        """For the two-valued columns: which rows have the low value, then which have the other."""
        is_low = (self.rows == self.ends[0])[:, self.two_valued].T
        return np.ascontiguousarray(np.vstack([is_low, ~is_low]), float)

    @cached_property
    def two_values(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `indicators`, its column and its value."""
        places = np.flatnonzero(self.two_valued)
        return np.tile(places, 2), np.concatenate([end[places] for end in self.ends])

    @cached_property
    def other_columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.rows[:, ~self.two_valued].T)

    @cached_property
    def transposed(self) -> np.ndarray:
        return np.ascontiguousarray(self.rows.T)

    @cached_property
    def by_column(self) -> Any:
        from scipy import sparse

        return sparse.csr_array(self.rows.T)

    @cached_property
    def by_feature(self) -> "InvertedIndex":
        from kernevo.strings.products import InvertedIndex

        return InvertedIndex(self.rows)


class Tile:
    """All pairs of a few rows and a few references. Each column sum is worked out once, for any number of kernels."""

    def __init__(self, rows: Mapping[Input, Rows], references: Mapping[Input, Reference], job_pairs: int) -> None:
        self._rows = rows
        self._references = references
        self._job_pairs = job_pairs
        self._sums: dict[str, np.ndarray] = {}

    def of(self, expression: Expression) -> Any:
        """The expression's values, in a shape that broadcasts to (n_rows, n_references)."""
        compiled = ("exp", "multiply") if self._is_worth_compiling() else ()
        with np.errstate(all="ignore"):
            return evaluate(expression, self._part, compiled)

    def sides(self, space: Input) -> tuple[Rows, Rows]:
        """The rows and the references, in this space."""
        return self._rows[space], self._references[space].rows

    def _is_worth_compiling(self, terms_a_pair: int = 0) -> bool:
        least = _TERMS_TO_CALL_NUMBA if compiler_is_loaded.is_set() else _TERMS_TO_IMPORT_NUMBA
        return self._job_pairs * max(terms_a_pair, _TERMS_AN_EXPONENTIAL) > least

    def _part(self, node: Expression) -> np.ndarray:
        if node.op == "multiply":
            return self._product(node)
        if node.op != "exp":
            return self._leaf(node)
        return self._exponential(*_apart_from_weight(node.args[0]))

    def _product(self, node: Expression) -> np.ndarray:
        """A Matérn kernel's two factors, 1 + g·v and exp(−g·v), take one pass."""
        others = dict(enumerate(node.args))
        places = {factor.key: place for place, factor in others.items()}
        values = []
        for place, factor in enumerate(node.args):
            if factor.op == "exp":
                weight, inner = _apart_from_weight(factor.args[0])
                line = places.pop((-weight * inner + 1.0).key, None)
                if line is not None:
                    del others[place], others[line]
                    values.append(self._exponential(weight, inner, slope=-weight))
        return np.asarray(operate(node, chain(values, map(self.of, others.values()))))

    def _exponential(self, weight: float, inner: Expression, slope: float = 0.0) -> np.ndarray:
        from kernevo.kernels.column_loops import exponentials

        is_root = inner.op == "sqrt"
        return exponentials(self.of(inner.args[0] if is_root else inner), weight, is_root, slope)

    def _leaf(self, leaf: Expression) -> np.ndarray:
        if leaf.key in self._sums:
            return self._sums[leaf.key]
        total = self._sum(leaf, self._rows[leaf.space], self._references[leaf.space])
        if len(self._sums) < _KEPT_SUMS or leaf.op == "sum":  # a nested sum asks for its inner ones at every column
            self._sums[leaf.key] = total
        return total

    def _sum(self, leaf: Expression, x: Rows, z: Reference) -> np.ndarray:
        if leaf.space.has_feature_ids:
            return z.by_feature.sums(leaf.op, x)
        if leaf.op == "sum" and leaf.is_nested:
            return self._nested_sum(leaf, x, z.rows)
        if leaf.op == "cycle":
            return _squared_distances(on_circles(x, leaf.value), z.on_circles(leaf.value))
        if leaf.op == "mismatch":
            return self._mismatches(x, z, mismatch_weights(leaf, x.shape[1]))
        if is_sparse(x) or is_sparse(z.rows):
            from kernevo.kernels.sparse_pairs import sparse_sum

            return sparse_sum(leaf, x, z.by_column)
        if leaf.op == "dot":
            return x @ z.rows.T
        if leaf.op == "squared" and not (x.shape[1] <= _FEW_COLUMNS and self._is_worth_compiling()):
            return _squared_distances(x, z)
        if leaf.op != "sum" and _has_more_two_valued(x, z):  # every other sum is symmetric
            return np.ascontiguousarray(self._sum_by_column(leaf, z.rows, Reference(x)).T)
        return self._sum_by_column(leaf, x, z)

    def _sum_by_column(self, leaf: Expression, x: np.ndarray, z: Reference) -> np.ndarray:
        """The columns in which z has only two values take one matrix product."""
        places, values = z.two_values
        others = x.compress(~z.two_valued, axis=1) if places.size else np.ascontiguousarray(x)
        total = summand(leaf, x[:, places], values) @ z.indicators if places.size else np.zeros((len(x), len(z.rows)))
        if leaf.op != "sum" and self._is_worth_compiling(others.shape[1]):
            from kernevo.kernels.column_loops import add_columns

            if add_columns(leaf, others, z.other_columns, total):
                return total
        step = _TERMS_AT_ONCE // max(total.size, 1)
        if step > 1:  # in a small tile, a pass for each column would be mostly Python
            for start in range(0, others.shape[1], step):
                columns = slice(start, start + step)
                total += summand(leaf, others[:, columns, None], z.other_columns[columns]).sum(axis=1)
            return total
        for x_column, z_column in zip(others.T, z.other_columns, strict=True):
            total += summand(leaf, x_column[:, None], z_column)
        return total

    def _mismatches(self, x: np.ndarray, z: Reference, weights: np.ndarray) -> np.ndarray:
        total = np.zeros((len(x), len(z.rows)))
        if self._is_worth_compiling(len(weights)):
            from kernevo.kernels.column_loops import add_mismatches

            add_mismatches(np.ascontiguousarray(x), z.transposed, weights, total)
            return total
        for x_column, z_column, weight in zip(x.T, z.transposed, weights, strict=True):
            total += weight * (x_column[:, None] != z_column)
        return total

    def _nested_sum(self, leaf: Expression, x: Rows, z: Rows) -> np.ndarray:
        total = np.zeros((x.shape[0], z.shape[0]))
        column: dict[str, np.ndarray] = {}

        def terminal(node: Expression) -> np.ndarray:
            return self._leaf(node) if node.args else column[node.op]

        for place in range(x.shape[1]):
            column["x"] = dense(x[:, [place]])
            column["z"] = dense(z[:, [place]]).T
            total += evaluate(leaf.args[0], terminal)
        return total


def _apart_from_weight(node: Expression) -> tuple[float, Expression]:
    if node.op == "multiply" and len(node.args) == 2 and node.args[0].op == "constant":
        return node.args[0].value, node.args[1]
    return 1.0, node


def _has_more_two_valued(x: np.ndarray, z: Reference) -> bool:
    """Whether x has clearly more two-valued columns than z, judged by its first few rows.

    That happens when z holds synthetic centres, which lie between a flag's two values.
    """
    if len(x) < _FEWEST_TO_SWAP or len(z.other_columns) <= _LEAST_GAIN_OF_A_SWAP:
        return False
    return bool(Reference(x[:_FEWEST_TO_SWAP]).two_valued.sum() > z.two_valued.sum() + _LEAST_GAIN_OF_A_SWAP)


def _squared_distances(x: np.ndarray, z: Reference) -> np.ndarray:
    if len(x) == 1 and x.shape[1] <= _FEW_COLUMNS:
        differences = z.transposed - x.T
        return np.asarray(np.einsum("ij,ij->j", differences, differences)[None])
    centred = x - z.centre
    norms = np.einsum("ij,ij->i", centred, centred)
    distances = np.column_stack([centred, norms, np.ones(len(x))]) @ z.lifted
    # The product loses the digits of very near pairs, which a square root would magnify.
    if x.shape[1] <= _FEW_COLUMNS:  # in few columns, as in a category or a cycle, most rows have such a pair
        rows, references = np.nonzero(distances < _NEAR * norms[:, None])
        distances[rows, references] = np.square(z.rows[references] - x[rows]).sum(axis=1)
        return distances
    for i in np.flatnonzero(distances.min(axis=1) < _NEAR * norms):
        near = np.flatnonzero(distances[i] < _NEAR * norms[i])
        distances[i, near] = np.square(z.rows[near] - x[i]).sum(axis=1)
    return distances
