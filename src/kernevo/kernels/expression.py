"""The arithmetic of a kernel, in a canonical form.

Each kernel states its formula once, as an `Expression`. NumPy, the compiled engine and ONNX each evaluate that.
The leaves are sums over the columns of a space; inside such a sum, `X` and `Z` stand for one column's two values.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from kernevo.kernels.spaces import GIVEN, Space

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}

#: Column sums. Every back end can do "sum"; the others are the same with a faster way.
LEAVES = frozenset({"sum", "dot", "squared", "manhattan", "decay"})


class Expression:
    """A node. Equal keys mean equal values: sums and products are flat and sorted, and constants are folded."""

    __slots__ = ("args", "key", "op", "space", "value")

    def __init__(self, op: str, args: "tuple[Expression, ...]" = (), value: float = 0.0, space: Space = GIVEN) -> None:
        self.op, self.args, self.value, self.space = op, args, value, space
        self.key: str = f"{op}{value or ''}{space}({','.join([arg.key for arg in args])})"

    def __add__(self, other: "Expression | float") -> "Expression":
        return _gather("add", self, other)

    def __mul__(self, other: "Expression | float") -> "Expression":
        return _gather("multiply", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: "Expression") -> "Expression":
        return self + other * -1.0

    def __truediv__(self, other: "Expression") -> "Expression":
        return _folded(Expression("divide", (self, other)))

    def __pow__(self, exponent: float) -> "Expression":
        return self if exponent == 1 else _folded(Expression("power", (self,), float(exponent)))

    def apply(self, function: str) -> "Expression":
        return _folded(Expression(function, (self,)))

    def over(self, other: "Expression") -> "Expression":
        """Division in which 0 / 0 is 1."""
        return Expression("ratio", (self, other))

    def in_spaces(self, rename: Callable[[Space], Space]) -> "Expression":
        """The same arithmetic, with each column sum taken in the space that `rename` gives for its own."""
        args = tuple([arg.in_spaces(rename) for arg in self.args])
        space = rename(self.space) if self.op in LEAVES else self.space
        return Expression(self.op, args, self.value, space)

    def leaves(self) -> "Iterator[Expression]":
        """The outermost column sums."""
        if self.op in LEAVES:
            yield self
        else:
            for arg in self.args:
                yield from arg.leaves()

    @property
    def is_nested(self) -> bool:
        """Whether this column sum's summand holds another."""
        return any(True for _ in self.args[0].leaves())


def constant(value: float) -> Expression:
    return Expression("constant", value=float(value))


def sum_of(terms: Iterable[Expression]) -> Expression:
    return _gather("add", *terms)


def product_of(factors: Iterable[Expression]) -> Expression:
    return _gather("multiply", *factors)


def evaluate(node: Expression, terminal: Callable[[Expression], Any], own: Collection[str] = ()) -> Any:
    """The float64 definition of each operation. `terminal` gives the values of leaves, `X`, `Z` and `own` ops."""
    if node.op == "constant":
        return np.float64(node.value)
    if node.op in LEAVES or node.op in own or not node.args:
        return terminal(node)
    first = evaluate(node.args[0], terminal, own)
    if node.op in FUNCTIONS:
        return FUNCTIONS[node.op](first)
    if node.op == "power":
        return _power(first, node.value)
    for arg in node.args[1:]:  # one at a time, since a long sum's terms would not fit in memory together
        other = evaluate(arg, terminal, own)
        if node.op == "add":
            first = first + other
        elif node.op == "multiply":
            first = first * other
        elif node.op == "divide":
            first = first / other
        else:
            first = np.where(other == 0, 1.0, first / other)
    return first


def summand(leaf: Expression, x: Any, z: Any) -> Any:
    """What a column sum that is not nested adds up, for these values."""
    value = evaluate(leaf.args[0], lambda node: x if node.op == "x" else z)
    shape = np.broadcast_shapes(np.shape(x), np.shape(z))
    return value if np.shape(value) == shape else np.broadcast_to(value, shape)


def _power(base: Any, exponent: float) -> Any:
    if exponent > 2 and exponent.is_integer():  # repeated squaring is many times as fast as pow
        half = _power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    return base if exponent == 1 else base**exponent


def _folded(node: Expression) -> Expression:
    if any(arg.op != "constant" for arg in node.args):
        return node
    with np.errstate(all="ignore"):
        return constant(evaluate(node, lambda _: None))


def _gather(op: str, *operands: Expression | float) -> Expression:
    neutral = folded = 0.0 if op == "add" else 1.0
    parts = []
    for operand in operands:
        node = operand if isinstance(operand, Expression) else constant(operand)
        for part in node.args if node.op == op else (node,):
            if part.op != "constant":
                parts.append(part)
            else:
                folded = folded + part.value if op == "add" else folded * part.value
    if folded != neutral or not parts:
        parts.append(constant(folded))
    return parts[0] if len(parts) == 1 else Expression(op, tuple(sorted(parts, key=lambda part: part.key)))


X, Z = Expression("x"), Expression("z")
_PRODUCT, _DIFFERENCE = X * Z, X - Z
_SQUARE, _DISTANCE = _DIFFERENCE**2, _DIFFERENCE.apply("abs")


def dot(space: Space) -> Expression:
    return Expression("dot", (_PRODUCT,), space=space)


def squared_distance(space: Space) -> Expression:
    return Expression("squared", (_SQUARE,), space=space)


def manhattan_distance(space: Space) -> Expression:
    return Expression("manhattan", (_DISTANCE,), space=space)


def decay(space: Space, rate: float) -> Expression:
    """Σₖ exp(−rate·|xₖ − zₖ|)"""
    return Expression("decay", ((_DISTANCE * -rate).apply("exp"),), float(rate), space)


def column_sum(term: Expression, space: Space = GIVEN) -> Expression:
    """Σₖ term(xₖ, zₖ). A term that multiplies out to a dot product or a squared distance becomes one."""
    powers = polynomial(term)
    if powers is not None:
        if not powers:
            return constant(0)
        if powers.keys() == {(1, 1)}:
            return dot(space) * powers[1, 1]
        scale = powers.get((2, 0), 0)
        if powers == {(2, 0): scale, (1, 1): -2 * scale, (0, 2): scale}:
            return squared_distance(space) * scale
    return Expression("sum", (term,), space=space)


def polynomial(node: Expression) -> dict[tuple[int, int], float] | None:
    """The coefficient of each xᵃzᵇ, if the node is a short polynomial."""
    if node.op in ("x", "z", "constant"):
        return {"x": {(1, 0): 1.0}, "z": {(0, 1): 1.0}, "constant": {(0, 0): node.value}}[node.op]
    if node.op not in ("add", "multiply") and (node.op, node.value) != ("power", 2):
        return None
    total: dict[tuple[int, int], float] = {} if node.op == "add" else {(0, 0): 1.0}
    parts = [polynomial(arg) for arg in node.args]
    for part in parts * 2 if node.op == "power" else parts:
        if part is None or len(part) * len(total) > 200:
            return None
        if node.op == "add":
            terms = [*total.items(), *part.items()]
        else:
            terms = [((a + c, b + d), u * v) for (a, b), u in total.items() for (c, d), v in part.items()]
        total = {}
        for powers, coefficient in terms:
            total[powers] = total.get(powers, 0.0) + coefficient
    if not all(map(math.isfinite, total.values())):
        return None
    return {powers: coefficient for powers, coefficient in total.items() if coefficient}
