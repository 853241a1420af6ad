"""`rest(kernel)`, which marks the part of a formula that holds what its named terms leave."""

from collections.abc import Collection
from dataclasses import dataclass

from kernevo.kernels.algebra import Kernel
from kernevo.kernels.derived import columns_in
from kernevo.kernels.expression import Expression
from kernevo.kernels.products import Product, factors_of, products_of, sum_of

#: A term that reads more columns is not named.
MOST_COLUMNS = 3
#: The most terms that a search names.
MOST_NAMED_TERMS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Rest(Kernel):
    """A remainder. It has its kernel's values, and is read as one term however many terms that kernel has."""

    name = "rest"

    kernel: Kernel

    @property
    def children(self) -> tuple[Kernel, ...]:
        return (self.kernel,)

    def with_children(self, *children: Kernel) -> Kernel:
        return Rest(children[0])

    @property
    def is_vector(self) -> bool:
        return self.kernel.is_vector

    def _text(self) -> str:
        return f"{self.name}({self.kernel.text})"

    def _expression(self) -> Expression:
        return self.kernel.expression

    def latex(self) -> str:
        return rf"\left[{self.kernel.latex()}\right]"


def is_remainder(term: Kernel) -> bool:
    """Whether the term is a `Rest`, with or without a weight."""
    return [type(factor) for factor in factors_of(term) if factor.size] == [Rest]


def is_short(inputs: Collection[str]) -> bool:
    """Whether a term that compares these can be named. One derived column is one thing, however many it reads."""
    return len(inputs) == 1 or 0 < max(len(inputs), len(columns_in(*inputs))) <= MOST_COLUMNS


def opened(kernel: Kernel) -> list[Product]:
    """The terms of a sum, with those of its remainder among them."""
    terms = []
    for term in products_of(kernel):
        match term.factors:
            case (Rest(inner),):
                terms += [each.times(term.weight) for each in opened(inner)]
            case _:
                terms.append(term)
    return terms


def with_rest(named: list[Product], others: list[Product]) -> Kernel:
    """The sum of the `named` terms, and of one remainder that holds any `others`."""
    if not others:
        return sum_of(named)
    return sum_of([*named, Product(1, (Rest(sum_of(others)),))])
