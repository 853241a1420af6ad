"""The part of the formula language that gives a base kernel one of its columns.

column    = product (("+" | "-") product)*
product   = factor (("*" | "/") factor)*
factor    = ("-" | "+") factor | primary ["**" factor]
primary   = number | name | a string in double quotes, as in JSON | "(" column ")" | function "(" column ")"
"""

import json
import math
from collections.abc import Callable

from kernevo import limits
from kernevo.data.features import Block, Blocks, ColumnError
from kernevo.errors import in_prose, quoted
from kernevo.kernels.derived import FUNCTIONS, NEGATION, Derived, Operand
from kernevo.kernels.tokens import FormulaError, Token, Tokens

QUOTING = 'a column whose name is more than one word, or is a number, x or z, goes in double quotes: "unit price"'


class ColumnParser:
    """Reads one column, plain or derived, of the base kernel with this signature. Any `blocks` check its names."""

    def __init__(self, tokens: Tokens, signature: str, blocks: Blocks | None) -> None:
        self._tokens = tokens
        self._signature = signature
        self._blocks = blocks
        self._start = tokens.position
        self._names: dict[str, Token] = {}

    def column(self) -> str:
        first = self._tokens.ahead
        column = self._sum()
        if not self._names or not isinstance(column, str):
            raise self._no_column(first)
        if self._blocks and isinstance(column, Derived):
            for name, token in self._names.items():
                self._looked_up(self._blocks.operand, name, token)
        return column

    def _no_column(self, token: Token) -> FormulaError:
        return self._tokens.error(f"Expected a named parameter of {self._signature} or a column ({QUOTING})", token)

    def _sum(self) -> Operand:
        operand = self._product()
        while symbol := self._tokens.take("+", "-"):
            operand = Derived(symbol.text, operand, self._product())
        return operand

    def _product(self) -> Operand:
        operand = self._factor()
        while symbol := self._tokens.take("*", "/"):
            operand = Derived(symbol.text, operand, self._factor())
        return operand

    def _factor(self) -> Operand:
        tokens = self._tokens
        if tokens.position - self._start >= limits.DERIVED_TOKENS:
            problem = f"A derived column has at most {limits.DERIVED_TOKENS} names, numbers, operators and brackets"
            raise tokens.error(problem, tokens.ahead)
        if tokens.take("+"):
            return self._factor()
        if tokens.take("-"):
            operand = self._factor()
            return Derived(NEGATION, operand) if isinstance(operand, str) else -operand
        operand = self._primary()
        return Derived("**", operand, self._factor()) if tokens.take("**") else operand

    def _primary(self) -> Operand:
        tokens = self._tokens
        token = tokens.ahead
        if token.kind == "name" and tokens.next_but_one.text == "(":
            if token.text not in FUNCTIONS:
                raise tokens.error(f"Unknown function {quoted(token.text)} (known: {in_prose(FUNCTIONS)})", token)
            tokens.position += 1
            return Derived(token.text, self._primary())
        if tokens.take("("):
            operand = self._sum()
            if not tokens.take(")"):
                raise tokens.unexpected("')'")
            return operand
        if token.kind == "number" and not math.isfinite(float(token.text)):
            raise tokens.error("A number in a formula must be finite", token)
        operand = float(token.text) if token.kind == "number" else self._name(token)
        tokens.position += 1
        return operand

    def _name(self, token: Token) -> str:
        if token.kind == "string":
            try:
                name = str(json.loads(token.text, strict=False))
            except json.JSONDecodeError:
                problem = r"A quoted column needs its closing quote, with \" for a quote and \\ for a backslash inside"
                raise self._tokens.error(problem, token) from None
        elif token.kind == "name" and token.text.isidentifier() and token.text not in ("x", "z"):
            name = token.text
        else:
            raise self._no_column(token)
        if self._blocks:
            name = self._looked_up(self._blocks.__getitem__, name, token).name
        self._names.setdefault(name, token)
        return name

    def _looked_up(self, look_up: Callable[[str], Block], name: str, token: Token) -> Block:
        try:
            return look_up(name)
        except ColumnError as problem:
            raise self._tokens.error(str(problem), token) from None
