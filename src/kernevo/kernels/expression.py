"""The arithmetic of a kernel, in a canonical form.

Each kernel states its formula once, as an `Expression`. NumPy, the compiled engine and ONNX each evaluate that, and
`gradients.py` differentiates it. The leaves are sums over the columns of a space; inside such a sum, `X` and `Z` stand
for one column's two values.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from kernevo.kernels.inputs import GIVEN, Codes, Input

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}

#: Column sums. Every back end can do "sum". The others are special cases with a faster way, or for "mismatch" with
#: weights.
LEAVES = frozenset({"sum", "dot", "squared", "manhattan", "decay", "cycle", "mismatch"})

#: The coefficient of each xᵃzᵇ, by (a, b).
Polynomial: TypeAlias = dict[tuple[int, int], float]

_MOST_MONOMIALS = 200  # a node is no short polynomial if one step of multiplying it out makes more terms than this


class Expression:
    """A node. Equal keys mean equal values: sums and products are flat and sorted, and constants are folded.

    `value` is a constant, an exponent, a rate of decay, a period, or the place in `theta` of a "parameter".
    """

    __slots__ = ("args", "key", "op", "space", "value")

    def __init__(self, op: str, args: "tuple[Expression, ...]" = (), value: float = 0.0, space: Input = GIVEN) -> None:
        self.op = op
        self.args = args
        self.value = value
        self.space = space
        place = "" if space is GIVEN or space == GIVEN else space
        self.key: str = f"{op}{value or ''}{place}({','.join([arg.key for arg in args])})"

    def __add__(self, other: "Expression | float") -> "Expression":
        return _gather("add", self, other)

    def __mul__(self, other: "Expression | float") -> "Expression":
        return _gather("multiply", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Expression":
        return self * -1.0

    def __sub__(self, other: "Expression | float") -> "Expression":
        return self + other * -1.0

    def __rsub__(self, other: float) -> "Expression":
        return -self + other

    def __truediv__(self, other: "Expression | float") -> "Expression":
        return _folded(Expression("divide", (self, constant(other))))

    def __rtruediv__(self, other: float) -> "Expression":
        return constant(other) / self

    def __pow__(self, exponent: "Expression | float") -> "Expression":
        if isinstance(exponent, Expression):
            return (exponent * self.apply("log")).apply("exp")
        if exponent == 1:
            return self
        return _folded(Expression("power", (self,), float(exponent)))

    def __rpow__(self, base: float) -> "Expression":
        return constant(base) ** self

    def __abs__(self) -> "Expression":
        return self.apply("abs")

    def apply(self, function: str) -> "Expression":
        """One of the `FUNCTIONS`, applied to this node."""
        return _folded(Expression(function, (self,)))

    def over(self, other: "Expression") -> "Expression":
        """Division in which 0 / 0 is 1."""
        return Expression("ratio", (self, other))

    def in_spaces(self, rename: Callable[[Input], Input]) -> "Expression":
        """The same arithmetic, with each column sum taken in the space that `rename` gives for its own."""
        args = tuple([arg.in_spaces(rename) for arg in self.args])
        space = rename(self.space) if self.op in LEAVES else self.space
        return Expression(self.op, args, self.value, space)

    def with_numbers(self, values: Sequence[float]) -> "Expression":
        """The same arithmetic, with these numbers for its parameters."""
        if self.op == "parameter":
            return constant(values[int(self.value)])
        if not self.has_parameters:
            return self
        if self.op == "cycle":
            return cycle(self.space, evaluate(self.args[1].with_numbers(values), lambda _: None))
        return Expression(self.op, tuple([arg.with_numbers(values) for arg in self.args]), self.value, self.space)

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

    @property
    def has_parameters(self) -> bool:
        return self.op == "parameter" or any(arg.has_parameters for arg in self.args)


def constant(value: "Expression | float") -> Expression:
    """A number as a node. While a kernel is differentiated, its numbers are nodes already."""
    if isinstance(value, Expression):
        return value
    return Expression("constant", value=float(value))


def parameter(index: int) -> Expression:
    return Expression("parameter", value=index)


def sum_of(terms: Iterable[Expression]) -> Expression:
    return _gather("add", *terms)


def product_of(factors: Iterable[Expression]) -> Expression:
    return _gather("multiply", *factors)


def evaluate(node: Expression, terminal: Callable[[Expression], Any], own: Collection[str] = ()) -> Any:
    """A node's value in float64. `terminal` gives the values of leaves, `X`, `Z` and `own` ops."""
    if node.op == "constant":
        return np.float64(node.value)
    if node.op in LEAVES or node.op in own or not node.args:
        return terminal(node)
    return operate(node, (evaluate(arg, terminal, own) for arg in node.args))


def operate(node: Expression, operands: Iterator[Any]) -> Any:
    """The float64 definition of each operation.

    Operands are taken one at a time, since a long sum's terms would not fit in memory together.
    """
    result = next(operands)
    if node.op in FUNCTIONS:
        return FUNCTIONS[node.op](result)
    if node.op == "power":
        return _power(result, node.value)
    for other in operands:
        if node.op == "add":
            result = result + other
        elif node.op == "multiply":
            result = result * other
        elif node.op == "divide":
            result = result / other
        else:
            result = np.where(other == 0, 1.0, result / other)
    return result


def summand(leaf: Expression, x: Any, z: Any) -> Any:
    """What a column sum that is not nested adds up, for these values."""
    value = evaluate(leaf.args[0], lambda node: x if node.op == "x" else z)
    shape = np.broadcast_shapes(np.shape(x), np.shape(z))
    return value if np.shape(value) == shape else np.broadcast_to(value, shape)


def _power(base: Any, exponent: float) -> Any:
    if exponent == 1:
        return base
    if exponent > 2 and exponent.is_integer():  # repeated squaring is many times as fast as pow
        half = _power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    return base**exponent


def _folded(node: Expression) -> Expression:
    if any(arg.op != "constant" for arg in node.args):
        return node
    with np.errstate(all="ignore"):
        return constant(evaluate(node, lambda _: None))


def _gather(op: str, *operands: Expression | float) -> Expression:
    """A flat, sorted sum or product, with its constants folded into one."""
    neutral = 0.0 if op == "add" else 1.0
    folded = neutral
    parts = []
    for operand in operands:
        node = constant(operand)
        for part in node.args if node.op == op else (node,):
            if part.op != "constant":
                parts.append(part)
            elif op == "add":
                folded += part.value
            else:
                folded *= part.value
    if folded != neutral or not parts:
        parts.append(constant(folded))
    if len(parts) == 1:
        return parts[0]
    return Expression(op, tuple(sorted(parts, key=lambda part: part.key)))


X = Expression("x")
Z = Expression("z")
_PRODUCT = X * Z
_DIFFERENCE = X - Z
_SQUARE = _DIFFERENCE**2
_DISTANCE = _DIFFERENCE.apply("abs")


def dot(space: Input) -> Expression:
    """Σₖ xₖzₖ"""
    return Expression("dot", (_PRODUCT,), space=space)


def squared_distance(space: Input) -> Expression:
    """Σₖ (xₖ − zₖ)²"""
    return Expression("squared", (_SQUARE,), space=space)


def manhattan_distance(space: Input) -> Expression:
    """Σₖ |xₖ − zₖ|"""
    return Expression("manhattan", (_DISTANCE,), space=space)


def decay(space: Input, rate: Expression | float) -> Expression:
    """Σₖ exp(−rate·|xₖ − zₖ|)"""
    term = (_DISTANCE * -rate).apply("exp")
    if isinstance(rate, Expression):
        return Expression("sum", (term,), space=space)
    return Expression("decay", (term,), float(rate), space)


def cycle(space: Input, period: Expression | float) -> Expression:
    """Σₖ sin²(π(xₖ − zₖ) / period). A period that is a parameter is the node's second argument."""
    term = (_DIFFERENCE * (math.pi / period)).apply("sin") ** 2
    if isinstance(period, Expression):
        return Expression("cycle", (term, period), space=space)
    return Expression("cycle", (term,), float(period), space)


def mismatch(space: Input) -> Expression:
    """Σₖ scaleₖ·[xₖ ≠ zₖ], with the space's `scales`"""
    return Expression("mismatch", (1.0 - constant(0).over(_DIFFERENCE),), space=space)


def mismatch_weights(leaf: Expression, width: int) -> np.ndarray:
    codes = leaf.space.origin
    return np.array(codes.scales) if isinstance(codes, Codes) and codes.scales else np.ones(width)


def on_circles(rows: np.ndarray, period: float) -> np.ndarray:
    """Each column wrapped round a circle of diameter 1, in shape (n_rows, 2·width).

    Squared distances there are the sum that `cycle` states, with no sine for each pair, and no loss of digits far
    from zero.
    """
    angles = np.mod(rows, period) * (2 * math.pi / period)
    return np.hstack([np.cos(angles), np.sin(angles)]) / 2


def column_sum(term: Expression, space: Input = GIVEN) -> Expression:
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


def polynomial(node: Expression) -> Polynomial | None:
    """The node multiplied out, if it is a short polynomial in x and z."""
    if node.op == "x":
        return {(1, 0): 1.0}
    if node.op == "z":
        return {(0, 1): 1.0}
    if node.op == "constant":
        return {(0, 0): node.value}
    if node.op in ("add", "multiply"):
        parts = [polynomial(arg) for arg in node.args]
    elif node.op == "power" and node.value == 2:
        base = polynomial(node.args[0])
        parts = [base, base]
    else:
        return None
    total: Polynomial = {} if node.op == "add" else {(0, 0): 1.0}
    for part in parts:
        if part is None or len(part) * len(total) > _MOST_MONOMIALS:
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
