"""The formula language.

sum       = product (("+" | "-") product)*
product   = factor (("*" | "/") factor)*
factor    = ("-" | "+") factor | primary ["**" factor]
primary   = number | "x" | "z" | "(" sum ")" | name "(" [argument ("," argument)*] ")"
argument  = name "=" (factor | name) | sum | column

`column_parser.py` has the rule for a column.
"""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from kernevo import limits
from kernevo.data.features import ColumnError, Features
from kernevo.errors import InputError, quoted
from kernevo.kernels.algebra import Constant, Kernel, Operation, Power
from kernevo.kernels.atoms import ATOMS, Atom, ParameterError
from kernevo.kernels.column_parser import QUOTING, ColumnParser
from kernevo.kernels.inputs import METRICS, VIEWS
from kernevo.kernels.remainder import Rest
from kernevo.kernels.tokens import FormulaError, Token, Tokens
from kernevo.kernels.trees import FUNCTIONS, NORMS, Function, Norm, Row

_LONGEST_WORD = 40  # the most characters of a user's word that a message repeats


class UnknownKernelError(FormulaError):
    """A formula has a `name` that is unknown for its `part`: a base kernel, a view or a metric."""

    name = ""
    part = ""

    @classmethod
    def of(cls, part: str, name: str, message: str) -> "UnknownKernelError":
        error = cls(message)
        error.part = part
        error.name = name
        return error


@dataclass
class _Arguments:
    """What stands between a call's brackets. `tokens` has the place of each setting."""

    operands: list[Kernel] = field(default_factory=list)
    columns: dict[str, Token] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    tokens: dict[str, Token] = field(default_factory=dict)


def parse_kernel(text: str) -> Kernel:
    """The kernel that a formula describes. Nothing in the text is ever executed.

    Parameters
    ----------
    text : str
        Such as ``'0.6 * matern(longitude, latitude) + periodic("order date", period=7)'``.

    Raises
    ------
    InputError
        If it does not parse. The message points at the place.
    """
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text, such as 'rbf(gamma=0.1)', not {type(text).__name__}.")
    if len(text) > limits.FORMULA_LENGTH:
        raise FormulaError(f"The formula has {len(text):,} characters; the limit is {limits.FORMULA_LENGTH:,}.")
    return _Parser(text).formula()


def as_kernel(kernel: Any) -> Kernel:
    """A kernel or formula, to be fitted. Its printed form, which a model file holds, must read back."""
    if not isinstance(kernel, Kernel):
        kernel = parse_kernel(kernel)
    if len(kernel.text) > limits.FORMULA_LENGTH:
        raise FormulaError(
            f"With every parameter written out, the formula has {len(kernel.text):,} characters; "
            f"the limit is {limits.FORMULA_LENGTH:,}."
        )
    return kernel


def kernel_on(formula: Kernel | str, features: Features) -> Kernel:
    """The formula, with each column checked against these features and spelled as they spell it."""
    kernel = as_kernel(formula)
    return _Parser(str(formula), features).formula() if needs_checking(kernel, features) else kernel


def needs_checking(kernel: Kernel, features: Features) -> bool:
    """Whether the kernel could name a column that these features lack, or spell otherwise."""
    return not features.width or any(space.needs_names for space in kernel.spaces)


class _Parser(Tokens):
    def __init__(self, text: str, features: Features | None = None) -> None:
        super().__init__(text)
        self.features = features
        self.nesting = 0

    def build(self, token: Token, make: Callable[..., Kernel], *args: Any, **settings: Any) -> Kernel:
        try:
            node = make(*args, **settings)
        except InputError as problem:
            raise self.error(str(problem), token) from None
        if node.depth > limits.FORMULA_DEPTH:
            raise self.too_deep(token)
        return node

    def formula(self) -> Kernel:
        kernel = self.sum()
        if self.ahead.kind != "end":
            raise self.unexpected("an operator")
        if kernel.is_vector:
            raise self.error("This is a vector, not a kernel: reduce it with SP, EN or GN", self.tokens[0])
        return kernel

    def sum(self) -> Kernel:
        symbols = []
        terms = [self.product()]
        while symbol := self.take("+", "-"):
            symbols.append(symbol)
            terms.append(self.product())
        return self.joined(symbols, terms)

    def product(self) -> Kernel:
        symbols = []
        factors = [self.factor()]
        while symbol := self.take("*", "/"):
            symbols.append(symbol)
            factors.append(self.factor())
        return self.joined(symbols, factors)

    def joined(self, symbols: list[Token], operands: list[Kernel]) -> Kernel:
        if not symbols:
            return operands[0]
        return self.build(symbols[0], Operation, "".join(symbol.text for symbol in symbols), *operands)

    def factor(self) -> Kernel:
        self.nesting += 1
        if self.nesting > limits.FORMULA_DEPTH:
            raise self.too_deep(self.ahead)
        if sign := self.take("-", "+"):
            node = self.factor()
            if sign.text == "-":
                node = self.build(sign, node.__neg__)
        else:
            node = self.primary()
            if stars := self.take("**"):
                node = self.build(stars, Power, node, self.number("An exponent"))
        self.nesting -= 1
        return node

    def number(self, role: str) -> float:
        start = self.ahead
        node = self.factor()
        if not isinstance(node, Constant):
            raise self.error(f"{role} must be a number", start)
        return node.value

    def primary(self) -> Kernel:
        token = self.ahead
        if self.take("("):
            node = self.sum()
            if not self.take(")"):
                raise self.unexpected("')'")
            return node
        if token.kind not in ("number", "name"):
            raise self.unexpected("a kernel, a number or '('")
        self.position += 1
        if token.kind == "number":
            return self.build(token, Constant, float(token.text))
        return Row(token.text) if token.text in ("x", "z") else self.call(token)

    def call(self, name: Token) -> Kernel:
        if name.text not in (*ATOMS, *NORMS, *FUNCTIONS, Rest.name):
            raise self.unknown(name)
        if not self.take("("):
            raise self.unexpected(f"'(' after {name.text}")
        if name.text in ATOMS:
            return self.atom(name)
        if name.text == Rest.name:
            return self.build(name, Rest, *self.arguments(name, ["kernel"], []).operands)
        if name.text in FUNCTIONS:
            return self.build(name, Function, name.text, *self.arguments(name, ["u"], []).operands)
        arguments = self.arguments(name, ["u", "v"], ["gamma"] if name.text == "GN" else [])
        return self.build(name, Norm, name.text, *arguments.operands, **arguments.settings)

    def unknown(self, name: Token) -> UnknownKernelError:
        known = [*ATOMS, *NORMS, *FUNCTIONS, Rest.name]
        near = difflib.get_close_matches(name.text[:_LONGEST_WORD].lower(), known, n=1)
        hint = f"did you mean {near[0]}?" if near else f"known: {', '.join(known)}"
        return UnknownKernelError.of(
            "base kernel", name.text, self.pointing(f"Unknown name {quoted(name.text)} ({hint})", name)
        )

    def atom(self, name: Token) -> Atom:
        kind = ATOMS[name.text]
        options = sorted(fields(kind), key=lambda option: bool(option.kw_only))
        arguments = self.arguments(name, [], [option.name for option in options if option.name != "columns"])
        try:
            atom = kind(columns=tuple(arguments.columns), **arguments.settings)
        except ParameterError as problem:
            message = self.pointing(str(problem), arguments.tokens.get(problem.name, name))
            value = arguments.settings.get(problem.name)
            if problem.name in ("view", "metric") and value not in (*VIEWS, *METRICS):
                raise UnknownKernelError.of(problem.name, str(value), message) from None
            raise FormulaError(message) from None
        except InputError as problem:
            raise self.error(str(problem), name) from None
        if self.features is not None:
            self.check_kinds(atom, self.features, name, arguments.columns)
        return atom

    def check_kinds(self, atom: Atom, features: Features, name: Token, columns: dict[str, Token]) -> None:
        asked: list[tuple[tuple[str, ...], Token]] = [((column,), token) for column, token in columns.items()]
        for selected, token in asked or [((), name)]:
            try:
                atom.with_columns(selected).space.selector(features)
            except ColumnError as problem:
                raise self.error(str(problem), token) from None

    def arguments(self, name: Token, operands: list[str], allowed: list[str]) -> _Arguments:
        """Reads a call's arguments, up to the closing bracket.

        A call with no `operands` is a base kernel's, and takes columns.
        """
        arguments = _Arguments()
        signature = f"{name.text}({', '.join(operands + [f'{setting}=' for setting in allowed])})"
        while not self.take(")"):
            token = self.ahead
            hint = ""
            if token.kind == "name" and self.next_but_one.text == "=":
                if token.text in arguments.settings:
                    raise self.error(f"{token.text} is given twice", token)
                if token.text not in allowed:
                    raise self.error(f"{signature} has no parameter {quoted(token.text)}", token)
                self.position += 2
                arguments.tokens[token.text] = token
                arguments.settings[token.text] = self.setting(token.text)
            elif len(arguments.operands) < len(operands):
                arguments.operands.append(self.sum())
            elif token.kind == "end":
                raise self.unexpected("')'")
            elif operands:
                raise self.error(f"Expected a named parameter of {signature}", token)
            else:
                column = ColumnParser(self, signature, None if self.features is None else self.features.blocks).column()
                if column in arguments.columns:
                    raise self.error(f"{name.text} names the column {quoted(column)} twice", token)
                arguments.columns[column] = token
                hint = QUOTING if token.kind == "name" and self.ahead.kind != "end" else ""
            if not self.take(",") and self.ahead.text != ")":
                raise self.unexpected("',' or ')'", hint)
        if len(arguments.operands) < len(operands):
            raise self.error(f"{signature} lacks an operand", name)
        return arguments

    def setting(self, name: str) -> float | str | tuple[float, ...]:
        token = self.ahead
        if name == "scales" and (bracket := self.take("(", "[")):
            return self.numbers(")" if bracket.text == "(" else "]")
        if token.kind != "name":
            return self.number(name)
        self.position += 1
        return token.text[:_LONGEST_WORD]

    def numbers(self, closing: str) -> tuple[float, ...]:
        """Reads a list of numbers, up to its closing bracket."""
        numbers = []
        while not self.take(closing):
            numbers.append(self.number("A scale"))
            if not self.take(",") and self.ahead.text != closing:
                raise self.unexpected(f"',' or '{closing}'")
        return tuple(numbers)
