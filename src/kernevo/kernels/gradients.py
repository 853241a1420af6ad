"""The gradient of a Gram matrix by `theta`, by reverse-mode differentiation of the kernel's `Expression`.

The expression has a "parameter" node for each entry of `theta`, so a base kernel needs no derivative of its own.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from kernevo.data.features import Rows, dense
from kernevo.kernels.expression import LEAVES, Expression, on_circles, operate
from kernevo.kernels.inputs import Input
from kernevo.kernels.pairs import Tile, reference_tiles, row_tiles

#: An array that broadcasts to a tile of the Gram matrix.
Values: TypeAlias = np.ndarray | np.float64

#: Each function's derivative, from its argument and its value. At a cusp it is taken as 0.
_DERIVATIVES: dict[str, Callable[[Values, Values], Values]] = {
    "abs": lambda argument, _: np.sign(argument),
    "cos": lambda argument, _: -np.sin(argument),
    "exp": lambda _, value: value,
    "log": lambda argument, _: 1 / argument,
    "sin": lambda argument, _: np.cos(argument),
    "sqrt": lambda _, value: np.where(value == 0, 0.0, 0.5 / value),
    "tanh": lambda _, value: 1 - value * value,
}
_TILE_ROWS = 128  # the backward pass keeps every node's values, and together they should stay in the cache


def gram_gradient(
    expression: Expression, values: Sequence[float], left: Mapping[Input, Rows], right: Mapping[Input, Rows]
) -> np.ndarray:
    """dK/dθ, of shape (n_left, n_right, n_parameters). `values` are those of the expression's parameters."""
    gradient = np.zeros((_count(left), _count(right), len(values)))
    for rows, columns, tape in _tapes(values, left, right):
        with np.errstate(all="ignore"):
            for index, derivative in tape.backward(expression, np.float64(1)):
                gradient[rows, columns, index] += derivative
    return gradient * values  # by the logs of the values


def _count(embedded: Mapping[Input, Rows]) -> int:
    return int(next(iter(embedded.values())).shape[0])


def _tapes(
    values: Sequence[float], left: Mapping[Input, Rows], right: Mapping[Input, Rows]
) -> Iterator[tuple[slice, slice, "_Tape"]]:
    pairs = _count(left) * _count(right)
    for columns, references in reference_tiles(right, _count(right)):
        for rows in row_tiles(left, _count(left), _TILE_ROWS):
            few = {space: matrix[rows] for space, matrix in left.items()}
            yield rows, columns, _Tape(Tile(few, references, pairs), values)


class _Tape:
    """The value of each node on one tile. Inside a column sum, `column` has that column's x and z."""

    def __init__(self, tile: Tile, values: Sequence[float], column: Mapping[str, Values] | None = None) -> None:
        self._tile = tile
        self._parameters = values
        self._column = column or {}
        self._values: dict[str, Values] = {}

    def forward(self, node: Expression) -> Values:
        if node.key not in self._values:
            self._values[node.key] = self._value(node)
        return self._values[node.key]

    def _value(self, node: Expression) -> Values:
        if node.op == "constant":
            return np.float64(node.value)
        if node.op == "parameter":
            return np.float64(self._parameters[int(node.value)])
        if node.op in LEAVES:  # with numbers for its parameters, it takes the tile's fast paths
            return self._tile.of(node.with_numbers(self._parameters))
        if not node.args:
            return self._column[node.op]
        return operate(node, map(self.forward, node.args))

    def backward(self, node: Expression, adjoint: Values) -> Iterator[tuple[int, Values]]:
        """For each place where a parameter occurs: its index, and `adjoint` times the node's derivative by it."""
        if not node.has_parameters:
            return
        if node.op == "parameter":
            yield int(node.value), adjoint
        elif node.op == "cycle":
            yield from self.backward(node.args[1], adjoint * self._by_period(node))
        elif node.op in LEAVES:
            for tape in self._column_tapes(node.space):
                yield from tape.backward(node.args[0], adjoint)
        else:
            for place, arg in enumerate(node.args):
                if arg.has_parameters:
                    yield from self.backward(arg, self._through(node, place, adjoint))

    def _through(self, node: Expression, place: int, adjoint: Values) -> Values:
        """`adjoint` times the derivative of a node by one of its arguments."""
        if node.op == "add":
            return adjoint
        if node.op == "multiply":
            for other in node.args[:place] + node.args[place + 1 :]:
                adjoint = adjoint * self.forward(other)
            return adjoint
        first = self.forward(node.args[0])
        if node.op == "power":
            if node.value == 0:
                return adjoint * 0.0
            derivative = node.value * first ** (node.value - 1)
            return adjoint * np.where(np.isinf(derivative) & (first == 0), 0.0, derivative)
        if node.op in _DERIVATIVES:
            return adjoint * _DERIVATIVES[node.op](first, self.forward(node))
        divisor = self.forward(node.args[1])
        derivative = 1 / divisor if place == 0 else -self.forward(node) / divisor
        if node.op == "ratio":
            derivative = np.where(divisor == 0, 0.0, derivative)
        return adjoint * derivative

    def _by_period(self, cycle: Expression) -> Values:
        """−π / period² · Σₖ (xₖ − zₖ)·sin(2π(xₖ − zₖ) / period), from the rows' own sines and cosines."""
        period = float(self.forward(cycle.args[1]))
        x, z = self._tile.sides(cycle.space)
        total = np.zeros((len(x), len(z)))
        for x_column, z_column in zip(x.T, z.T, strict=True):
            x_cos, x_sin = 2 * on_circles(x_column[:, None], period).T
            z_cos, z_sin = 2 * on_circles(z_column[:, None], period).T
            total += np.subtract.outer(x_column, z_column) * (np.outer(x_sin, z_cos) - np.outer(x_cos, z_sin))
        return -math.pi / period**2 * total

    def _column_tapes(self, space: Input) -> Iterator["_Tape"]:
        x, z = self._tile.sides(space)
        for place in range(x.shape[1]):
            column = {"x": dense(x[:, [place]]), "z": dense(z[:, [place]]).T}
            yield _Tape(self._tile, self._parameters, column)
