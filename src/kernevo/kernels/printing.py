"""Numbers and column names, as a formula and as LaTeX write them."""

import json
import re

#: A word of the formula language. Python's \w leaves out the combining marks that many scripts need.
WORD = r"[^\W\d](?:\w|[^\x00-\x7f\s])*"

#: Beyond what JSON escapes: controls, line separators, changes of writing direction, and lone surrogates.
_UNSAFE_IN_A_TERMINAL = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "\n": " ",
        "\r": " ",
        **{special: "\\" + special for special in "{}$&#_%"},
    }
)


def rounded(value: float, digits: int = 2) -> float:
    """The value to so many significant digits. Few keep formulas readable, and let the search see repeats."""
    return float(f"{value:.{digits}g}")


def number_text(value: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def number_latex(value: float) -> str:
    digits, _, exponent = f"{value:.4g}".partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def column_text(name: str) -> str:
    """The name bare if it is an identifier other than x and z, and else in double quotes with JSON's escapes."""
    if name.isidentifier() and re.fullmatch(WORD, name) and name not in ("x", "z"):
        return name
    return _UNSAFE_IN_A_TERMINAL.sub(lambda unsafe: f"\\u{ord(unsafe[0]):04x}", json.dumps(name, ensure_ascii=False))


def column_latex(name: str) -> str:
    return rf"\text{{{name.translate(_LATEX_ESCAPES)}}}"
