"""A kernel, typeset term by term, with a plain sentence on each."""

from dataclasses import dataclass

from latex2mathml.converter import convert
from markupsafe import Markup

from kernevo.kernels import Kernel, Operation
from kernevo.kernels.algebra import SUM
from kernevo.kernels.atoms import Atom
from kernevo.kernels.trees import Norm

_LONGEST_TYPESET = 4000
_NORMS = {
    "SP": "a dot product of vectors built from the two rows is large",
    "EN": "a squared distance between vectors built from the two rows is large",
    "GN": "vectors built from the two rows are close",
}
_LEARNED = {
    ("view", "standard"): "Numbers are standardised, and distances are relative to the mean distance between rows.",
    ("view", "plain"): "Columns keep the scales that they came with, and distances are relative to the mean distance.",
    ("view", "rank"): "r(x) replaces each number by its rank, so outliers and skew do not matter.",
    ("metric", "weights"): "W holds a learned weight for each column.",
    ("metric", "linear"): "M is a learned mix of the columns, which stretches the directions that matter.",
}


@dataclass(frozen=True)
class Term:
    mathml: list[Markup]  # a piece for each factor, so that a line can break between them
    sentence: str


def _operands(kernel: Kernel, symbol: str) -> list[Kernel]:
    """The terms (for "+") or the factors (for "*"). A difference or a quotient stays in one piece."""
    if not isinstance(kernel, Operation):
        return [kernel]
    head = kernel.symbols.rstrip(symbol)
    if head == kernel.symbols:
        return [kernel]
    first = Operation(head, *kernel.operands[: len(head) + 1]) if head else kernel.operands[0]
    return [part for operand in (first, *kernel.operands[len(head) + 1 :]) for part in _operands(operand, symbol)]


def _mathml(latex: str) -> Markup:
    if len(latex) > _LONGEST_TYPESET:
        return Markup("<em>(too long to typeset; see the formula below)</em>")
    return Markup(convert(latex).replace(' xmlns="http://www.w3.org/1998/Math/MathML"', ""))


def terms_of(kernel: Kernel) -> list[Term]:
    terms = []
    for k, term in enumerate(_operands(kernel.unfitted(), "+")):
        pieces = []
        for j, factor in enumerate(_operands(term, "*")):
            is_sum = factor.precedence == SUM
            lead = r"\cdot\;" if j else r"+\;" if k else r"K(x, z) =\;"
            pieces.append(_mathml(lead + (rf"\left({factor.latex()}\right)" if is_sum else factor.latex())))
        terms.append(Term(pieces, _sentence(term)))
    return terms


def _sentence(term: Kernel) -> str:
    clauses = []
    for node in term.nodes():
        if isinstance(node, Atom):
            ways = {"rank": "by rank", "weights": "with learned column weights", "linear": "in learned directions"}
            how = " and ".join(ways[part] for part in (node.view, node.metric) if part in ways)
            clauses.append(node.meaning + (f" (compared {how})" if how else ""))
        elif isinstance(node, Norm):
            clauses.append(_NORMS[node.name])
    if not clauses:
        return "A constant, which the intercept absorbs."
    if all(isinstance(factor, Atom | Norm) or not factor.size for factor in _operands(term, "*")):
        return f"Two rows count as alike when {'; and at the same time '.join(dict.fromkeys(clauses))}."
    return f"A function of how far {'; and of how far '.join(dict.fromkeys(clauses))}."


def legend(kernel: Kernel) -> list[str]:
    """What the learned parts in the formula stand for."""
    return [
        text for (part, name), text in _LEARNED.items() if any(getattr(space, part) == name for space in kernel.spaces)
    ]
