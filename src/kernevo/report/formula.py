"""A kernel, typeset term by term."""

import re
from dataclasses import dataclass, replace

from latex2mathml.converter import convert
from markupsafe import Markup, escape

from kernevo.kernels import Kernel, descriptions
from kernevo.kernels.algebra import SUM
from kernevo.kernels.atoms import Atom

_LONGEST_TYPESET = 4000  # characters of LaTeX in one factor
_LEARNED = {
    ("view", "standard"): "Numbers are standardised, and distances are relative to the mean distance between rows.",
    ("view", "plain"): "Columns keep the scales that they came with, and distances are relative to the mean distance.",
    ("view", "rank"): "r(x) replaces each number by its rank, so outliers and skew do not matter.",
    ("metric", "weights"): "W holds a learned weight for each column.",
    ("metric", "linear"): "M is a learned mix of the columns, which stretches the directions that matter.",
    ("in_own_units", True): "A period is in its column's own units, which for a date are days.",
}


@dataclass(frozen=True)
class Term:
    mathml: list[Markup]  # a piece for each factor, so that a line can break between them


def terms_of(kernel: Kernel) -> list[Term]:
    terms = []
    lead = r"K(x, z) =\;"
    for term in descriptions.terms_of(kernel.unfitted()):
        pieces = []
        for factor in descriptions.factors_of(term):
            pieces.append(_mathml(lead, factor))
            lead = r"\cdot\;"
        terms.append(Term(pieces))
        lead = r"+\;"
    return terms


def _mathml(lead: str, factor: Kernel) -> Markup:
    """The converter knows few of LaTeX's escapes and none of HTML's, so it sees stand-ins for the column names."""
    names: list[str] = []
    latex = _with_stand_ins(factor, names).latex()
    if factor.precedence == SUM:
        latex = rf"\left({latex}\right)"
    if len(latex) > _LONGEST_TYPESET:
        return Markup("<em>(too long to typeset; see the formula below)</em>")
    mathml = convert(lead + latex).replace(' xmlns="http://www.w3.org/1998/Math/MathML"', "")
    return Markup(re.sub(r"<mtext>column(\d+)</mtext>", lambda found: _text(names[int(found[1])]), mathml))


def _with_stand_ins(node: Kernel, names: list[str]) -> Kernel:
    """The formula with `column<k>` for each name, which is appended to `names` at place k."""
    if not isinstance(node, Atom):
        return node.with_children(*[_with_stand_ins(child, names) for child in node.children])
    first = len(names)
    names += node.columns
    return replace(node, columns=tuple(f"column{place}" for place in range(first, len(names))))


def _text(name: str) -> str:
    return f"<mtext>{escape(name)}</mtext>"


def legend(kernel: Kernel) -> list[str]:
    """What the learned parts in the formula stand for."""
    return [
        text for (part, name), text in _LEARNED.items() if any(getattr(space, part) == name for space in kernel.spaces)
    ]
