"""The formula language.

sum     = product (("+" | "-") product)*
product = factor (("*" | "/") factor)*
factor  = ("-" | "+") factor | primary ["**" factor]
primary = number | "x" | "z" | "(" sum ")" | name "(" arguments ")"
"""

import difflib
import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

from kernevo import limits
from kernevo.errors import InputError, quoted
from kernevo.kernels.algebra import Constant, Kernel, Operation, Power
from kernevo.kernels.atoms import ATOMS
from kernevo.kernels.trees import FUNCTIONS, NORMS, Function, Norm, Row

_TOKEN = re.compile(r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[A-Za-z_]\w*)|\*\*|\S")


class FormulaError(InputError):
    """A formula that does not parse. The message points at the place."""


class _Token(NamedTuple):
    kind: str | None
    text: str
    place: int


def parse_kernel(text: str) -> Kernel:
    """The kernel that a formula describes. Nothing in the text is ever executed."""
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


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [_Token(match.lastgroup, match[0], match.start()) for match in _TOKEN.finditer(text)]
        self.tokens += [_Token("end", "", len(text))] * 2
        self.position = 0
        self.nesting = 0

    @property
    def ahead(self) -> _Token:
        return self.tokens[self.position]

    def take(self, *texts: str) -> _Token | None:
        if self.ahead.text not in texts:
            return None
        self.position += 1
        return self.tokens[self.position - 1]

    def error(self, problem: str, token: _Token) -> FormulaError:
        start = max(0, token.place - 50)
        excerpt = "".join(c if c.isprintable() else " " for c in self.text[start : token.place + 25])
        pointer = " " * (token.place - start) + "^"
        return FormulaError(f"{problem}, at character {token.place + 1} of the formula:\n  {excerpt}\n  {pointer}")

    def unexpected(self, wanted: str) -> FormulaError:
        found = "the end" if self.ahead.kind == "end" else quoted(self.ahead.text)
        hint = " (a power is written **)" if self.ahead.text == "^" else ""
        return self.error(f"Expected {wanted} but found {found}{hint}", self.ahead)

    def build(self, token: _Token, make: Callable[..., Kernel], *args: Any, **settings: Any) -> Kernel:
        try:
            node = make(*args, **settings)
        except InputError as problem:
            raise self.error(str(problem), token) from None
        if node.depth > limits.FORMULA_DEPTH:
            raise self.too_deep(token)
        return node

    def too_deep(self, token: _Token) -> FormulaError:
        return self.error(f"The formula is deeper than the limit of {limits.FORMULA_DEPTH} levels", token)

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

    def joined(self, symbols: list[_Token], operands: list[Kernel]) -> Kernel:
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
        start, node = self.ahead, self.factor()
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

    def call(self, name: _Token) -> Kernel:
        known = [*ATOMS, *NORMS, *FUNCTIONS]
        if name.text not in known:
            near = difflib.get_close_matches(name.text[:40].lower(), known, n=1)
            hint = f"did you mean {near[0]}?" if near else f"known: {', '.join(known)}"
            raise self.error(f"Unknown name {quoted(name.text)} ({hint})", name)
        if not self.take("("):
            raise self.unexpected(f"'(' after {name.text}")
        if name.text in ATOMS:
            shape = ATOMS[name.text]
            allowed = [field.name for field in sorted(fields(shape), key=lambda field: bool(field.kw_only))]
            return self.build(name, shape, **self.arguments(name, 0, allowed)[1])
        if name.text in FUNCTIONS:
            return self.build(name, Function, name.text, *self.arguments(name, 1, [])[0])
        operands, settings = self.arguments(name, 2, ["gamma"] if name.text == "GN" else [])
        return self.build(name, Norm, name.text, *operands, **settings)

    def arguments(self, name: _Token, count: int, allowed: list[str]) -> tuple[list[Kernel], dict[str, float | str]]:
        operands: list[Kernel] = []
        settings: dict[str, float | str] = {}
        takes = ", ".join(["u", "v"][:count] + [f"{setting}=" for setting in allowed])
        while not self.take(")"):
            token = self.ahead
            if token.kind == "name" and self.tokens[self.position + 1].text == "=":
                if token.text in settings:
                    raise self.error(f"{token.text} is given twice", token)
                if token.text not in allowed:
                    raise self.error(f"{name.text}({takes}) has no parameter {quoted(token.text)}", token)
                self.position += 2
                settings[token.text] = self.setting(token.text)
            elif len(operands) < count:
                operands.append(self.sum())
            elif token.kind == "end":
                raise self.unexpected("')'")
            else:
                raise self.error(f"Expected a named parameter of {name.text}({takes})", token)
            if not self.take(",") and self.ahead.text != ")":
                raise self.unexpected("',' or ')'")
        if len(operands) < count:
            raise self.error(f"{name.text}({takes}) lacks an operand", name)
        return operands, settings

    def setting(self, name: str) -> float | str:
        token = self.ahead
        if token.kind != "name":
            return self.number(name)
        self.position += 1
        return token.text[:40]
