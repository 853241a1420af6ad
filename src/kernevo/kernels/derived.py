"""Derived columns: arithmetic on numeric columns, such as `(cement + slag) / water`."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from keyword import iskeyword
from typing import Any, Self, TypeAlias

import numpy as np

from kernevo.kernels.printing import column_latex, column_text, number_latex, number_text

#: Another expression, a column's name, or a number.
Operand: TypeAlias = "Derived | str | float"

FUNCTIONS = ("log", "sqrt", "exp", "abs", "sin", "cos")
NEGATION = "negation"
#: A value of a greater size is missing, since it could not be squared.
LARGEST = 1e150
#: A sum that is below this share of its terms is 0. Columns are read back from their encoding, which rounds them.
NEAR_ZERO = 1e-12

_SUM, _PRODUCT, _SIGNED, _POWER, _WHOLE = range(5)
_PRECEDENCES = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, NEGATION: _SIGNED, "**": _POWER}
_OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    NEGATION: np.negative,
    **{name: getattr(np, name) for name in FUNCTIONS},
}


class Derived(str):
    """An operator or a function, on its operands. It is also its own text, and so goes wherever a column's name does.

    It never equals a plain name, since a user's column may be called "a / b".
    """

    operator: str
    operands: tuple[Operand, ...]

    def __new__(cls, operator: str, *operands: Operand) -> Self:
        derived = super().__new__(cls, _joined(operator, operands, operand_text, " ** "))
        derived.operator = operator
        derived.operands = operands
        return derived

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.operator, *self.operands

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Derived) and str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def nodes_of(operand: Operand) -> Iterator[Operand]:
    yield operand
    for each in operand.operands if isinstance(operand, Derived) else ():
        yield from nodes_of(each)


def columns_in(*operands: Operand) -> tuple[str, ...]:
    """The user's columns that the operands read, in their order."""
    nodes = (node for operand in operands for node in nodes_of(operand))
    return tuple(dict.fromkeys(node for node in nodes if isinstance(node, str) and not isinstance(node, Derived)))


def renamed(operand: Any, name_for: Callable[[str], str]) -> Any:
    """The same expression on other columns."""
    if isinstance(operand, Derived):
        return Derived(operand.operator, *(renamed(each, name_for) for each in operand.operands))
    return name_for(operand) if isinstance(operand, str) else operand


def product_of(powers: Sequence[tuple[Operand, float]], constant: float = 1.0) -> Operand:
    """The product of these powers, as a formula writes it: one numerator over one denominator."""
    above = [_raised(operand, exponent) for operand, exponent in powers if exponent > 0]
    below = [_raised(operand, -exponent) for operand, exponent in powers if exponent < 0]
    if constant != 1 or not above:
        above.insert(0, constant)
    numerator = reduce(_multiplied, above)
    return Derived("/", numerator, reduce(_multiplied, below)) if below else numerator


def _multiplied(left: Operand, right: Operand) -> Operand:
    return Derived("*", left, right)


def _raised(operand: Operand, exponent: float) -> Operand:
    return operand if exponent == 1 else Derived("**", operand, float(exponent))


def weighted_sum(pairs: Sequence[tuple[Operand, float]], intercept: float) -> Operand:
    """Σ number · operand + intercept, as a formula writes it."""
    (first, slope), *others = pairs
    total = _times(slope, first)
    for summand, slope in others:
        total = Derived("+" if slope > 0 else "-", total, _times(abs(slope), summand))
    return Derived("+" if intercept > 0 else "-", total, abs(intercept)) if intercept else total


def _times(number: float, operand: Operand) -> Operand:
    """number · operand. The number goes before the first factor, so that it needs no brackets."""
    if number == 1:
        return operand
    if operand == 1:
        return number
    if isinstance(operand, Derived) and operand.operator in ("*", "/"):
        return Derived(operand.operator, _times(number, operand.operands[0]), operand.operands[1])
    return Derived("*", number, operand)


def values_of(operand: Operand, column: Callable[[str], np.ndarray]) -> np.ndarray:
    """The operand's values, which are NaN wherever any part of it is missing, undefined or huge."""
    if not isinstance(operand, Derived):
        return column(operand) if isinstance(operand, str) else np.asarray(operand)
    parts = [values_of(each, column) for each in operand.operands]
    with np.errstate(all="ignore"):
        values = _OPERATIONS[operand.operator](*parts)
        if operand.operator in ("+", "-"):
            values = np.where(np.abs(values) < NEAR_ZERO * np.abs(parts[0]), 0.0, values)
        if operand.operator == "**":  # NaN ** 0 and 1 ** NaN are 1
            values = values + 0 * sum(parts)
        return np.where(np.abs(values) < LARGEST, values, np.nan)


def operand_text(operand: Operand) -> str:
    """The operand as a formula writes it."""
    if isinstance(operand, Derived):
        return str(operand)
    return column_text(operand) if isinstance(operand, str) else number_text(operand)


def python_text(operand: Operand) -> str:
    """The operand as Python, NumPy and SymPy read it.

    Only a name that is no identifier, or is a keyword, is in quotes.
    """
    if isinstance(operand, Derived):
        return _joined(operand.operator, operand.operands, python_text, "**")
    if isinstance(operand, str) and operand.isidentifier():
        return f'"{operand}"' if iskeyword(operand) else operand
    return operand_text(operand)


def operand_latex(operand: Operand) -> str:
    if not isinstance(operand, Derived):
        return column_latex(operand) if isinstance(operand, str) else number_latex(operand)
    operator = operand.operator
    bare = [operand_latex(each) for each in operand.operands]
    if operator == "/":
        return rf"\frac{{{bare[0]}}}{{{bare[1]}}}"
    if operator == "sqrt":
        return rf"\sqrt{{{bare[0]}}}"
    if operator == "abs":
        return rf"\left\vert {bare[0]} \right\vert"
    if operator in FUNCTIONS:
        return rf"\{operator}\left({bare[0]}\right)"
    flags = _needs_brackets(operator, operand.operands)
    first, *others = (rf"\left({text}\right)" if flag else text for text, flag in zip(bare, flags, strict=True))
    if operator == NEGATION:
        return f"-{first}"
    if operator == "**":
        return f"{{{first}}}^{{{bare[1]}}}"
    return rf"{first} \cdot {others[0]}" if operator == "*" else f"{first} {operator} {others[0]}"


def _joined(operator: str, operands: tuple[Operand, ...], text_of: Callable[[Operand], str], stars: str) -> str:
    if operator in FUNCTIONS:
        return f"{operator}({text_of(operands[0])})"
    flags = _needs_brackets(operator, operands)
    texts = [f"({text_of(each)})" if flag else text_of(each) for each, flag in zip(operands, flags, strict=True)]
    if operator == NEGATION:
        return f"-{texts[0]}"
    return (stars if operator == "**" else f" {operator} ").join(texts)


def _needs_brackets(operator: str, operands: tuple[Operand, ...]) -> list[bool]:
    """Whether each operand needs brackets. A power groups from the right, and the other operators from the left."""
    own = _PRECEDENCES[operator]
    least = (_WHOLE, _SIGNED) if operator == "**" else (own, own + 1)
    return [_precedence(each) < bound for each, bound in zip(operands, least, strict=False)]


def _precedence(operand: Operand) -> int:
    if isinstance(operand, Derived):
        return _PRECEDENCES.get(operand.operator, _WHOLE)
    return _WHOLE if isinstance(operand, str) or operand >= 0 else _SIGNED
