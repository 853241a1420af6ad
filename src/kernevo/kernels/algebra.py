"""The kernel object, and kernels made from others: by arithmetic, or by fitting."""

import copy
import hashlib
import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from kernevo import limits
from kernevo.data.features import Features, Rows
from kernevo.errors import InputError
from kernevo.kernels import expression as ex
from kernevo.kernels.derived_input import DerivedColumns, as_given
from kernevo.kernels.expression import Expression
from kernevo.kernels.gradients import gram_gradient
from kernevo.kernels.inputs import GIVEN, Input, Learner, Map, OfFit, Reader, embed
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.parameters import Parameter, declared_parameters
from kernevo.kernels.printing import number_latex, number_text
from kernevo.kernels.reading import read_matrix, reader_for
from kernevo.runtime.pickling import fields_alone

SUM, PRODUCT, POWER, ATOM = range(4)
_PRECEDENCES = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}
_LARGEST_THETA = 700.0  # whose exponential float64 still holds


class Kernel:
    """An immutable formula.

    `kernel(A, B)` is its Gram matrix, and `str(kernel)` parses back to an equal kernel. Kernels and numbers combine
    with `+ - * / **`.
    """

    __array_ufunc__: ClassVar[None] = None  # a NumPy number on the left defers to `__rmul__`

    # What each kind of node says of itself.

    @property
    def children(self) -> "tuple[Kernel, ...]":
        return ()

    def with_children(self, *children: "Kernel") -> "Kernel":
        return self

    @property
    def own_parameters(self) -> tuple[Parameter, ...]:
        """The continuous parameters of this node, without its children's."""
        return ()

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
        """The formula as LaTeX, for maths mode."""
        raise NotImplementedError

    # The formula as a whole.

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
    def spaces(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(space for child in self.children for space in child.spaces))

    @property
    def sees_labels(self) -> bool:
        """Whether any part of it is learned from labels."""
        return any(space.sees_labels for space in self.spaces)

    def nodes(self) -> "Iterator[Kernel]":
        """This node, and then each of its children's nodes in turn."""
        yield self
        for child in self.children:
            yield from child.nodes()

    # Its continuous parameters.

    @cached_property
    def all_parameters(self) -> tuple[Parameter, ...]:
        """What each entry of `theta` stands for."""
        return tuple(parameter for node in self.nodes() for parameter in node.own_parameters)

    @property
    def theta(self) -> np.ndarray:
        """The log of the size of each continuous parameter, of shape (n_parameters,).

        They are the weights and the base kernels' numbers. Degrees, exponents and zeros are not among them.
        """
        return np.array([parameter.theta for parameter in self.all_parameters])

    @property
    def bounds(self) -> np.ndarray:
        """The least and the greatest value for each entry of `theta`, of shape (n_parameters, 2)."""
        return np.array([parameter.theta_bounds for parameter in self.all_parameters]).reshape(-1, 2)

    def with_theta(self, theta: ArrayLike) -> "Kernel":
        """The same formula with other numbers. What it has learned from data stays.

        Parameters
        ----------
        theta : array of shape (n_parameters,)
            The log of each number's size. Signs do not change.
        """
        theta = np.asarray(theta, dtype=float)
        if theta.shape != (len(self.all_parameters),):
            raise InputError(f"theta must have shape ({len(self.all_parameters)},) for {self}, not {theta.shape}.")
        if not (np.abs(theta) <= np.maximum(_LARGEST_THETA, np.abs(self.theta))).all():
            raise InputError(f"theta holds logarithms, each within ±{_LARGEST_THETA:g}, and cannot be {theta}.")
        pairs = zip(self.all_parameters, theta, strict=True)
        return self.with_values(parameter.value_at(entry) for parameter, entry in pairs)

    def with_values(self, values: Iterable[float]) -> "Kernel":
        """The same formula with exactly these values for `all_parameters`."""
        return self._with_values(iter(values))

    def _with_values(self, values: Iterator[float]) -> "Kernel":
        own = {parameter.name: next(values) for parameter in self.own_parameters}
        node = replace(self, **own) if own else self  # type: ignore[type-var]
        return node.with_children(*[child._with_values(values) for child in self.children])

    @cached_property
    def _differentiable_expression(self) -> Expression:
        """The expression with a "parameter" node in place of each number of `theta`."""
        try:
            return self._with_parameter_nodes(count()).expression
        except TypeError as problem:
            raise InputError(
                f"{self} has no gradient: `_expression` may use only + - * / and ** on a parameter ({problem})."
            ) from None

    def _with_parameter_nodes(self, indices: Iterator[int]) -> "Kernel":
        own = {parameter.name: ex.parameter(next(indices)) for parameter in self.own_parameters}
        node = self.with_children(*[child._with_parameter_nodes(indices) for child in self.children])
        node = copy.copy(node)  # which drops cached expressions, and skips the checks that want numbers
        vars(node).update(own)
        return node

    def gradient(self, A: Any, B: Any = None) -> np.ndarray:
        """The derivative of the Gram matrix by `theta`.

        Parameters
        ----------
        A, B : matrix or data frame
            As for the kernel's call.

        Returns
        -------
        ndarray of shape (n_rows_A, n_rows_B, n_parameters)
        """
        return self.embedded_gradient(*self._embedded_sides(A, B))

    def embedded_gradient(self, left: Mapping[Input, Rows], right: Mapping[Input, Rows]) -> np.ndarray:
        """As `gradient`, between rows that are already under the kernel's inputs."""
        values = [parameter.value for parameter in self.all_parameters]
        return gram_gradient(self._differentiable_expression, values, left, right)

    def to_sklearn(self) -> Any:
        """The same kernel as a `sklearn.gaussian_process.kernels.Kernel`, with the same `theta` and `bounds`.

        A Gaussian process drops a frame's names, so a formula that names columns must first be `fit` to the frame.
        """
        from kernevo.kernels.gaussian_process import GaussianProcessKernel

        self._check_fitted()
        return GaussianProcessKernel(self)

    # What it learns from data.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "FittedKernel":
        """This kernel with all its views and metrics learned afresh.

        Parameters
        ----------
        X : matrix or data frame
            Numbers as given. A frame's names are kept, so that the fitted kernel takes arrays by position.
        y : array of shape (n_rows,), optional
            Classes or numbers. Only a metric needs them.
        sample_weight : array of shape (n_rows,), optional
        """
        recipe = self.unfitted()
        reader = reader_for(recipe.spaces, X)
        features = reader(X)
        for space in recipe.spaces:
            space.selector(features)  # now, and not at a later call
        learner = Learner.from_labels(features, y, sample_weight)
        learned = {space: learner.map_of(space) for space in recipe.unlearned}
        return FittedKernel(recipe, learned, None if reader is read_matrix else reader)

    def unfitted(self) -> "Kernel":
        """The formula alone, without what any part of it has learned."""
        return self.with_children(*[child.unfitted() for child in self.children])

    @property
    def maps(self) -> Mapping[Input, Map]:
        """The fitted map for each space that has one."""
        return {space: learned for child in self.children for space, learned in child.maps.items()}

    @property
    def readers(self) -> Mapping[Input, Reader]:
        """For each space that was fitted on a table: how such a table becomes numbers."""
        return {space: reader for child in self.children for space, reader in child.readers.items()}

    @property
    def unlearned(self) -> list[Input]:
        """The spaces that have yet to be learned from data."""
        maps = self.maps
        return [space for space in self.spaces if space.map_type and space not in maps]

    def _check_fitted(self) -> None:
        if not all(isinstance(space, DerivedColumns) for space in self.unlearned):
            raise InputError(f"{self} has parts that are learned from data and is not fitted: use kernel.fit(X, y).")

    # Its values.

    def __call__(self, A: Any, B: Any = None) -> np.ndarray:
        """The Gram matrix.

        Parameters
        ----------
        A, B : matrix or data frame
            Rows of numbers, as given; for a model's kernel, raw rows. With no `B`, it is `A` again.

        Returns
        -------
        ndarray of shape (n_rows_A, n_rows_B)
        """
        left, right = self._embedded_sides(A, B)
        space = next(iter(left))
        return embedded_gram(self.expression, left, right, left[space].shape[0], right[space].shape[0])

    def _embedded_sides(self, A: Any, B: Any) -> tuple[dict[Input, Rows], dict[Input, Rows]]:
        """The rows of A and of B, in each space in which this kernel compares them."""
        self._check_fitted()
        tables = [A] if B is None or B is A else [A, B]
        spaces = self.spaces or (GIVEN,)
        own_readers = self.readers
        plain_reader = reader_for([space for space in spaces if space not in own_readers], *tables)
        readers = {space: own_readers.get(space, plain_reader) for space in spaces}
        sides = [self._embedded(table, readers) for table in tables]
        for space in spaces:
            left_width = sides[0][space].shape[1]
            right_width = sides[-1][space].shape[1]
            if left_width != right_width:
                raise InputError(
                    f"The two matrices have {left_width} and {right_width} columns; they must have the same."
                )
        return sides[0], sides[-1]

    def _embedded(self, table: Any, readers: Mapping[Input, Reader]) -> dict[Input, Rows]:
        features: dict[Reader, Features] = {reader: reader(table) for reader in dict.fromkeys(readers.values())}
        maps: dict[Input, Callable[[Rows], Rows]] = {**dict.fromkeys(self.unlearned, as_given), **self.maps}
        embedded: dict[Input, Rows] = {}
        for space, reader in readers.items():
            embedded |= embed(features[reader], [space], maps)
        return embedded

    # Arithmetic.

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

    __getstate__ = fields_alone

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
    """A number: a term's weight, or an offset."""

    value: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise InputError(f"A number in a formula must be finite, not {self.value}")

    @property
    def own_parameters(self) -> tuple[Parameter, ...]:
        return declared_parameters(self)

    @property
    def precedence(self) -> int:
        return ATOM if self.value >= 0 else PRODUCT

    def _text(self) -> str:
        return number_text(self.value)

    def _expression(self) -> Expression:
        return ex.constant(self.value)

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
            return ex.sum_of(parts)
        if divisors:
            return ex.product_of(parts) / ex.product_of(divisors)
        return ex.product_of(parts)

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
    """base ** exponent. The exponent is no part of `theta`: only a whole one keeps a kernel valid."""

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
    """A recipe with its learned parts. It prints as the recipe, and equals it.

    Its spaces carry its fingerprint, so that two fits of one recipe stay apart in a sum or product. A model's kernel
    has a `reader`, and takes raw tables. Any part of the recipe that is already fitted stays as it is.
    """

    recipe: Kernel
    learned: Mapping[Input, Map]
    reader: Reader | None = None

    @property
    def children(self) -> tuple[Kernel, ...]:
        return (self.recipe,)

    def with_children(self, *children: Kernel) -> Kernel:
        """Other numbers on the same spaces keep what was learned, and its fingerprint."""
        fitted = replace(self, recipe=children[0])
        vars(fitted)["fingerprint"] = self.fingerprint
        return fitted

    def unfitted(self) -> Kernel:
        return self.recipe.unfitted()

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(pickle.dumps((dict(self.learned), self.reader))).hexdigest()[:16]

    def _own(self, space: Input) -> Input:
        """The name that one of the recipe's spaces has in this fit."""
        if isinstance(space, OfFit) or (not space.map_type and self.reader is None):
            return space
        return OfFit(space, self.fingerprint)

    @cached_property
    def spaces(self) -> tuple[Input, ...]:
        if self.reader is not None and not self.recipe.spaces:
            return (self._own(GIVEN),)  # a constant still has to count the table's rows
        return tuple(map(self._own, self.recipe.spaces))

    @property
    def maps(self) -> Mapping[Input, Map]:
        own = {self._own(space): learned for space, learned in self.learned.items()}
        return {**self.recipe.maps, **own}

    @property
    def readers(self) -> Mapping[Input, Reader]:
        if self.reader is None:
            return self.recipe.readers
        return {**dict.fromkeys(self.spaces, self.reader), **self.recipe.readers}

    @property
    def precedence(self) -> int:
        return self.recipe.precedence

    def _text(self) -> str:
        return self.recipe.text

    def _expression(self) -> Expression:
        return self.recipe.expression.in_spaces(self._own)

    def latex(self) -> str:
        return self.recipe.latex()

    def __getstate__(self) -> dict[str, Any]:
        # Whatever is pickled beside this kernel names its spaces by the fingerprint, so that must not be made anew.
        return super().__getstate__() | {"fingerprint": self.fingerprint}
