"""A formula's text as tokens, and errors that point at one."""

import re
from typing import NamedTuple

from kernevo import limits
from kernevo.errors import InputError, quoted
from kernevo.kernels.printing import WORD

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{WORD})"
    r'|(?P<string>"(?:[^"\\]|\\.)*"?)'
    r"|\*\*|\S"
)
#: How much of the formula an error shows, before and after its place.
_SHOWN_BEFORE = 50
_SHOWN_AFTER = 25


class FormulaError(InputError):
    """A formula that does not parse, or does not suit its table. The message points at the place."""


class Token(NamedTuple):
    kind: str | None
    text: str
    place: int


class Tokens:
    """The tokens of one formula, and how far a parser has read them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [Token(match.lastgroup, match[0], match.start()) for match in _TOKEN.finditer(text)]
        self.tokens += [Token("end", "", len(text))] * 2
        self.position = 0

    @property
    def ahead(self) -> Token:
        return self.tokens[self.position]

    @property
    def next_but_one(self) -> Token:
        return self.tokens[self.position + 1]

    def take(self, *texts: str) -> Token | None:
        if self.ahead.text not in texts:
            return None
        self.position += 1
        return self.tokens[self.position - 1]

    def pointing(self, problem: str, token: Token) -> str:
        from rich.cells import cell_len

        start = max(0, token.place - _SHOWN_BEFORE)
        excerpt = "".join(c if c.isprintable() else " " for c in self.text[start : token.place + _SHOWN_AFTER])
        pointer = " " * cell_len(excerpt[: token.place - start]) + "^"
        return f"{problem}, at character {token.place + 1} of the formula:\n  {excerpt}\n  {pointer}"

    def error(self, problem: str, token: Token) -> FormulaError:
        return FormulaError(self.pointing(problem, token))

    def unexpected(self, wanted: str, hint: str = "") -> FormulaError:
        found = "the end" if self.ahead.kind == "end" else quoted(self.ahead.text)
        if self.ahead.text == "^":
            hint = "a power is written **"
        if hint:
            found += f" ({hint})"
        return self.error(f"Expected {wanted} but found {found}", self.ahead)

    def too_deep(self, token: Token) -> FormulaError:
        return self.error(f"The formula is deeper than the limit of {limits.FORMULA_DEPTH} levels", token)
