"""Which base kernels and operators a formula uses."""

from collections import Counter
from collections.abc import Iterator

from kernevo.kernels import Constant, Kernel, Operation, Power
from kernevo.kernels.algebra import PRODUCT
from kernevo.kernels.atoms import Atom
from kernevo.kernels.trees import Function, Norm


def parts_of(kernel: Kernel) -> set[str]:
    """The names of a formula's base kernels, norms and functions, and the symbols of its operators.

    A term's weight, as in `0.5 * rbf()`, is no use of `*`: every weighted sum would seem to multiply kernels.
    """
    formula = kernel.unfitted()
    counts: Counter[str] = Counter()
    for node in formula.nodes():
        if isinstance(node, Atom | Norm | Function):
            counts[node.name] += 1
        elif isinstance(node, Operation):
            counts.update(node.symbols)
        elif isinstance(node, Power):
            counts["**"] += 1
    for term in (formula, *_added_products(formula)):
        if _starts_with_weight(term):
            counts["*"] -= 1
    return {part for part, count in counts.items() if count > 0}


def _added_products(formula: Kernel) -> Iterator[Kernel]:
    """The products that follow a `+`, at any depth."""
    for node in formula.nodes():
        if isinstance(node, Operation):
            for symbol, operand in node.rest:
                if symbol == "+" and operand.precedence == PRODUCT:
                    yield operand


def _starts_with_weight(term: Kernel) -> bool:
    """Whether it starts with a number times a base kernel or a function, or a power of one.

    In a tree over x and z, a number times a norm or a vector is a product that the search chose.
    """
    if not isinstance(term, Operation):
        return False
    first, second = term.operands[:2]
    if isinstance(first, Operation):
        is_bracketed = first.precedence < term.precedence
        return not is_bracketed and _starts_with_weight(first)
    if not isinstance(first, Constant) or term.symbols[0] != "*":
        return False
    weighted = second.base if isinstance(second, Power) else second
    return isinstance(weighted, Atom | Function)
