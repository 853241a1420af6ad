"""A kernel as a weighted sum of products, which is how the search and the evidence take it apart."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple, cast

from kernevo.kernels.algebra import Constant, Kernel, Operation
from kernevo.kernels.atoms import Atom
from kernevo.kernels.derived import Derived
from kernevo.kernels.printing import rounded


class Product(NamedTuple):
    """One term of a sum: its weight, and its other factors."""

    weight: float
    factors: tuple[Kernel, ...]

    @property
    def columns(self) -> frozenset[str]:
        """The columns that its factors name."""
        return frozenset(name for factor in self.factors for name in getattr(factor, "columns", ()))

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """Its factors, where they are all base kernels."""
        return cast(tuple[Atom, ...], self.factors)

    def times(self, multiplier: float) -> "Product":
        return Product(self.weight * multiplier, self.factors)


def terms_of(kernel: Kernel) -> list[Kernel]:
    """The parts of a sum. A difference stays in one piece."""
    return _operands(kernel, "+")


def factors_of(kernel: Kernel) -> list[Kernel]:
    """The parts of a product. A quotient stays in one piece."""
    return _operands(kernel, "*")


def products_of(kernel: Kernel) -> list[Product]:
    products = []
    for factors in map(factors_of, terms_of(kernel)):
        weight = math.prod(factor.value for factor in factors if isinstance(factor, Constant))
        products.append(Product(weight, tuple(factor for factor in factors if not isinstance(factor, Constant))))
    return products


def sum_of(products: Iterable[Product]) -> Kernel:
    """The kernel with these terms, in their order. A weight of 1 is left out, unless it holds a sum together."""
    terms = []
    for weight, factors in products:
        is_bare = weight == 1 and factors and len(terms_of(_chain("*", factors))) == 1
        terms.append(_chain("*", factors if is_bare else (Constant(weight), *factors)))
    return _chain("+", tuple(terms))


def derived_in(*kernels: Kernel) -> list[Derived]:
    """The derived columns that these kernels compare."""
    names = (name for kernel in kernels for space in kernel.spaces for name in space.compared)
    return list(dict.fromkeys(name for name in names if isinstance(name, Derived)))


def without_terms(kernel: Kernel, places: Collection[int]) -> Kernel:
    """The sum of the kernel's terms, without those at these places."""
    return _chain("+", tuple(term for place, term in enumerate(terms_of(kernel)) if place not in places))


def weighted(kernel: Kernel, multiplier: float, digits: int) -> Kernel:
    """The kernel times a number, which goes into each term's weight. The weights are rounded to so many digits."""
    return sum_of(Product(rounded(each.weight * multiplier, digits), each.factors) for each in products_of(kernel))


def _chain(symbol: str, operands: tuple[Kernel, ...]) -> Kernel:
    return operands[0] if len(operands) == 1 else Operation(symbol * (len(operands) - 1), *operands)


def _operands(kernel: Kernel, symbol: str) -> list[Kernel]:
    if not isinstance(kernel, Operation):
        return [kernel]
    head = kernel.symbols.rstrip(symbol)
    if head == kernel.symbols:
        return [kernel]
    first = Operation(head, *kernel.operands[: len(head) + 1]) if head else kernel.operands[0]
    return [part for operand in (first, *kernel.operands[len(head) + 1 :]) for part in _operands(operand, symbol)]
