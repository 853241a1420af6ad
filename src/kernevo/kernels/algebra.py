"""The kernel object, and kernels made from others by arithmetic."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from kernevo import limits
from kernevo.errors import InputError
from kernevo.kernels.expression import Expression, constant
from kernevo.kernels.pairs import as_rows, gram
from kernevo.kernels.spaces import Embedding, Space

SUM, PRODUCT, POWER, ATOM = range(4)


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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "FittedKernel":
        """This kernel with its views and metrics learned from numeric rows."""
        from kernevo.kernels.learning import Learner

        learner = Learner.from_labels(as_rows(X), y, sample_weight)
        recipe = self.recipe if isinstance(self, FittedKernel) else self
        return FittedKernel(recipe, {space: learner.embedding(space) for space in self.spaces if not space.is_given})

    @property
    def embeddings(self) -> Mapping[Space, Embedding]:
        """The fitted map for each space that has one."""
        fitted = (child.embeddings for child in self.children)
        return {space: embedding for embeddings in fitted for space, embedding in embeddings.items()}

    def __call__(self, A: Any, B: Any = None) -> np.ndarray:
        embeddings = self.embeddings
        if any(not space.is_given and space not in embeddings for space in self.spaces):
            raise InputError(f"{self} has parts that are learned from data and is not fitted: use kernel.fit(X, y).")
        left = as_rows(A)
        return gram(self.expression, left, left if B is None else as_rows(B), embeddings)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Operation("+", self, _operand(other))

    def __radd__(self, other: float) -> "Kernel":
        return Operation("+", _operand(other), self)

    def __sub__(self, other: "Kernel | float") -> "Kernel":
        return Operation("-", self, _operand(other))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Operation("*", self, _operand(other))

    def __rmul__(self, other: float) -> "Kernel":
        return Operation("*", _operand(other), self)

    def __truediv__(self, other: "Kernel | float") -> "Kernel":
        return Operation("/", self, _operand(other))

    def __pow__(self, exponent: float) -> "Kernel":
        return Power(self, exponent)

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
        return value
    if not isinstance(value, Real):
        raise TypeError(f"A kernel combines with kernels and numbers, not with {type(value).__name__}.")
    return Constant(float(value))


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


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


@dataclass(frozen=True, eq=False, repr=False)
class Operation(Kernel):
    """left + − * / right: element-wise if either is a vector."""

    symbol: str
    left: Kernel
    right: Kernel

    @property
    def children(self) -> tuple[Kernel, ...]:
        return self.left, self.right

    def with_children(self, *children: Kernel) -> Kernel:
        return Operation(self.symbol, *children)

    @property
    def precedence(self) -> int:
        return SUM if self.symbol in "+-" else PRODUCT

    @cached_property
    def is_vector(self) -> bool:
        return self.left.is_vector or self.right.is_vector

    def _text(self) -> str:
        return f"{bracketed(self.left, self.precedence)} {self.symbol} {bracketed(self.right, self.precedence + 1)}"

    def _expression(self) -> Expression:
        return _OPERATORS[self.symbol](self.left.expression, self.right.expression)

    def latex(self) -> str:
        if self.symbol == "/":
            return rf"\frac{{{self.left.latex()}}}{{{self.right.latex()}}}"
        times = r"\odot" if self.left.is_vector and self.right.is_vector else r"\cdot"
        left, right = bracketed_latex(self.left, self.precedence), bracketed_latex(self.right, self.precedence + 1)
        return f"{left} {times if self.symbol == '*' else self.symbol} {right}"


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


@dataclass(frozen=True, eq=False, repr=False)
class FittedKernel(Kernel):
    """A recipe with its learned parts. It prints as the recipe, and equals it."""

    recipe: Kernel
    learned: Mapping[Space, Embedding]

    @property
    def children(self) -> tuple[Kernel, ...]:
        return (self.recipe,)

    @property
    def embeddings(self) -> Mapping[Space, Embedding]:
        return self.learned

    @property
    def precedence(self) -> int:
        return self.recipe.precedence

    def _text(self) -> str:
        return self.recipe.text

    def _expression(self) -> Expression:
        return self.recipe.expression

    def latex(self) -> str:
        return self.recipe.latex()
