"""The kernel object, and kernels made from others by arithmetic."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from kernevo import limits
from kernevo.errors import InputError
from kernevo.kernels.expression import Expression, constant, product_of, sum_of
from kernevo.kernels.pairs import as_rows, embedded_gram
from kernevo.kernels.spaces import GIVEN, Embedding, Reader, Rows, Space

if TYPE_CHECKING:
    from kernevo.kernels.fitted import FittedKernel

SUM, PRODUCT, POWER, ATOM = range(4)
_PRECEDENCES = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}


def number_text(value: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def number_latex(value: float) -> str:
    digits, _, exponent = f"{value:.4g}".partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


class Kernel:
    """An immutable formula. `kernel(A, B)` is its Gram matrix, and `str(kernel)` parses back to an equal kernel."""

    __array_ufunc__: ClassVar[None] = None  # a NumPy number on the left defers to `__rmul__`

    @property
    def children(self) -> "tuple[Kernel, ...]":
        return ()

    def with_children(self, *children: "Kernel") -> "Kernel":
        return self

    @property
    def precedence(self) -> int:
        return ATOM

    @property
    def is_vector(self) -> bool:
        """True for a part of a tree that has a value for each column, and so is no kernel by itself."""
        return False

    def _text(self) -> str:
        raise NotImplementedError

    def _expression(self) -> Expression:
        raise NotImplementedError

    def latex(self) -> str:
        raise NotImplementedError

    @cached_property
    def text(self) -> str:
        return self._text()

    @cached_property
    def expression(self) -> Expression:
        return self._expression()

    @property
    def canonical(self) -> str:
        """A key shared by formulas that differ only in the order and grouping of their sums and products."""
        return self.expression.key

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def size(self) -> int:
        """The number of base kernels and norms."""
        return sum(child.size for child in self.children)

    @cached_property
    def spaces(self) -> tuple[Space, ...]:
        return tuple(dict.fromkeys(space for child in self.children for space in child.spaces))

    def nodes(self) -> "Iterator[Kernel]":
        yield self
        for child in self.children:
            yield from child.nodes()

    def unfitted(self) -> "Kernel":
        """The formula alone, without what any part of it has learned."""
        return self.with_children(*[child.unfitted() for child in self.children])

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "FittedKernel":
        """This kernel with all its views and metrics learned afresh from numeric rows."""
        from kernevo.kernels.fitted import FittedKernel
        from kernevo.kernels.learning import Learner

        learner = Learner.from_labels(as_rows(X), y, sample_weight)
        recipe = self.unfitted()
        return FittedKernel(recipe, {space: learner.embedding(space) for space in recipe.unlearned})

    @property
    def embeddings(self) -> Mapping[Space, Embedding]:
        """The fitted map for each space that has one."""
        return {space: embedding for child in self.children for space, embedding in child.embeddings.items()}

    @property
    def readers(self) -> Mapping[Space, Reader]:
        """For each space that came from a model: how that model turns a raw table into numbers."""
        return {space: reader for child in self.children for space, reader in child.readers.items()}

    @property
    def unlearned(self) -> list[Space]:
        """The spaces that have yet to be learned from data."""
        embeddings = self.embeddings
        return [space for space in self.spaces if not space.is_given and space not in embeddings]

    def embedded(self, X: Any) -> dict[Space, Rows]:
        """The rows of X in each space in which this kernel compares them."""
        if self.unlearned:
            raise InputError(f"{self} has parts that are learned from data and is not fitted: use kernel.fit(X, y).")
        embeddings = self.embeddings
        readers = self.readers
        numbers: dict[Reader, Rows] = {}
        embedded = {}
        for space in self.spaces or (GIVEN,):
            read = readers.get(space, as_rows)
            if read not in numbers:
                numbers[read] = read(X)
            embedded[space] = numbers[read] if space.is_given else embeddings[space](numbers[read])
        return embedded

    def __call__(self, A: Any, B: Any = None) -> np.ndarray:
        left = self.embedded(A)
        right = left if B is None or B is A else self.embedded(B)
        for space in left:
            n_left, left_width = left[space].shape
            n_right, right_width = right[space].shape
            if left_width != right_width:
                raise InputError(
                    f"The two matrices have {left_width} and {right_width} columns; they must have the same."
                )
        return embedded_gram(self.expression, left, right, n_left, n_right)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return _joined(self, "+", other)

    def __radd__(self, other: float) -> "Kernel":
        if isinstance(other, int) and other == 0:  # where `sum` starts
            return self
        return _joined(other, "+", self)

    def __sub__(self, other: "Kernel | float") -> "Kernel":
        return _joined(self, "-", other)

    def __rsub__(self, other: float) -> "Kernel":
        return _joined(other, "-", self)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return _joined(self, "*", other)

    def __rmul__(self, other: float) -> "Kernel":
        return _joined(other, "*", self)

    def __truediv__(self, other: "Kernel | float") -> "Kernel":
        return _joined(self, "/", other)

    def __rtruediv__(self, other: float) -> "Kernel":
        return _joined(other, "/", self)

    def __neg__(self) -> "Kernel":
        return -1 * self

    def __pos__(self) -> "Kernel":
        return self

    def __pow__(self, exponent: float) -> "Kernel":
        return Power(_operand(self), exponent)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # type: ignore[attr-defined]

    def _repr_latex_(self) -> str:
        return f"$K(x, z) = {self.latex()}$"


def _operand(value: Kernel | float) -> Kernel:
    if isinstance(value, Kernel):
        if value.depth >= limits.FORMULA_DEPTH:
            raise InputError(f"The formula is deeper than the limit of {limits.FORMULA_DEPTH} levels")
        return value
    if not isinstance(value, Real):
        raise TypeError(f"A kernel combines with kernels and numbers, not with {type(value).__name__}.")
    return Constant(float(value))


def _joined(left: Kernel | float, symbol: str, right: Kernel | float) -> Kernel:
    """left `symbol` right. A sum or product on the left grows longer, not deeper."""
    if isinstance(left, Operation) and left.precedence == _PRECEDENCES[symbol]:
        return Operation(left.symbols + symbol, *left.operands, _operand(right))
    return Operation(symbol, _operand(left), _operand(right))


def bracketed(node: Kernel, least: int) -> str:
    return node.text if node.precedence >= least else f"({node.text})"


def bracketed_latex(node: Kernel, least: int) -> str:
    return node.latex() if node.precedence >= least else rf"\left({node.latex()}\right)"


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Kernel):
    value: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise InputError(f"A number in a formula must be finite, not {self.value}")

    @property
    def precedence(self) -> int:
        return ATOM if self.value >= 0 else PRODUCT

    def _text(self) -> str:
        return number_text(self.value)

    def _expression(self) -> Expression:
        return constant(self.value)

    def latex(self) -> str:
        return number_latex(self.value)

    def __neg__(self) -> Kernel:
        return Constant(-self.value)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Operation(Kernel):
    """A sum (+ −) or a product (* /) of any length: element-wise if an operand is a vector.

    `symbols` has a character for each gap between operands, so `Operation("+-", a, b, c)` is a + b − c.
    """

    symbols: str
    operands: tuple[Kernel, ...]

    def __init__(self, symbols: str, *operands: Kernel) -> None:
        object.__setattr__(self, "symbols", symbols)
        object.__setattr__(self, "operands", operands)

    @property
    def children(self) -> tuple[Kernel, ...]:
        return self.operands

    def with_children(self, *children: Kernel) -> Kernel:
        return Operation(self.symbols, *children)

    @property
    def symbol(self) -> str:
        """The last operator. With `left` and `right`, it shows the chain as a binary tree: (a + b) − c."""
        return self.symbols[-1]

    @property
    def left(self) -> Kernel:
        if len(self.operands) == 2:
            return self.operands[0]
        return Operation(self.symbols[:-1], *self.operands[:-1])

    @property
    def right(self) -> Kernel:
        return self.operands[-1]

    @property
    def precedence(self) -> int:
        return _PRECEDENCES[self.symbols[0]]

    @cached_property
    def is_vector(self) -> bool:
        return any(operand.is_vector for operand in self.operands)

    @property
    def rest(self) -> list[tuple[str, Kernel]]:
        """Each operand after the first, with the symbol before it."""
        return list(zip(self.symbols, self.operands[1:], strict=True))

    def _text(self) -> str:
        words = [bracketed(self.operands[0], self.precedence)]
        for symbol, operand in self.rest:
            words += [symbol, bracketed(operand, self.precedence + 1)]
        return " ".join(words)

    def _expression(self) -> Expression:
        parts = [self.operands[0].expression]
        divisors = []
        for symbol, operand in self.rest:
            if symbol == "/":
                divisors.append(operand.expression)
            elif symbol == "-":
                parts.append(operand.expression * -1.0)
            else:
                parts.append(operand.expression)
        if self.precedence == SUM:
            return sum_of(parts)
        if divisors:
            return product_of(parts) / product_of(divisors)
        return product_of(parts)

    def latex(self) -> str:
        if "/" in self.symbols:
            factors = [self.operands[0]] + [operand for symbol, operand in self.rest if symbol == "*"]
            divisors = [operand for symbol, operand in self.rest if symbol == "/"]
            return rf"\frac{{{_product(factors).latex()}}}{{{_product(divisors).latex()}}}"
        words = [bracketed_latex(self.operands[0], self.precedence)]
        follows_vector = self.operands[0].is_vector
        for symbol, operand in self.rest:
            if symbol == "*":
                symbol = r"\odot" if follows_vector and operand.is_vector else r"\cdot"
            words += [symbol, bracketed_latex(operand, self.precedence + 1)]
            follows_vector = follows_vector or operand.is_vector
        return " ".join(words)


def _product(factors: list[Kernel]) -> Kernel:
    if len(factors) == 1:
        return factors[0]
    return Operation("*" * (len(factors) - 1), *factors)


@dataclass(frozen=True, eq=False, repr=False)
class Power(Kernel):
    base: Kernel
    exponent: float

    def __post_init__(self) -> None:
        if not isinstance(self.exponent, Real) or not abs(float(self.exponent)) <= limits.EXPONENT:
            raise InputError(f"An exponent must be a number within ±{limits.EXPONENT:,}, not {self.exponent}")

    @property
    def children(self) -> tuple[Kernel, ...]:
        return (self.base,)

    def with_children(self, *children: Kernel) -> Kernel:
        return replace(self, base=children[0])

    @property
    def precedence(self) -> int:
        return POWER

    @property
    def is_vector(self) -> bool:
        return self.base.is_vector

    def _text(self) -> str:
        return f"{bracketed(self.base, ATOM)} ** {number_text(self.exponent)}"

    def _expression(self) -> Expression:
        return self.base.expression**self.exponent

    def latex(self) -> str:
        return rf"\left[{self.base.latex()}\right]^{{{number_latex(self.exponent)}}}"
