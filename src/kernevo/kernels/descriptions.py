"""A formula term by term, each in a plain sentence on the user's own columns."""

from kernevo.errors import in_prose
from kernevo.kernels.algebra import Kernel, Operation
from kernevo.kernels.atoms import Atom
from kernevo.kernels.printing import number_text
from kernevo.kernels.trees import Norm

_NORMS = {
    "SP": "a dot product of vectors built from the two rows is large",
    "EN": "a squared distance between vectors built from the two rows is large",
    "GN": "vectors built from the two rows are close",
}
_COMPARED = {"rank": "by rank", "weights": "with learned column weights", "linear": "in learned directions"}


def terms_of(kernel: Kernel) -> list[Kernel]:
    """The parts of a sum. A difference stays in one piece."""
    return _operands(kernel, "+")


def factors_of(kernel: Kernel) -> list[Kernel]:
    """The parts of a product. A quotient stays in one piece."""
    return _operands(kernel, "*")


def _operands(kernel: Kernel, symbol: str) -> list[Kernel]:
    if not isinstance(kernel, Operation):
        return [kernel]
    head = kernel.symbols.rstrip(symbol)
    if head == kernel.symbols:
        return [kernel]
    first = Operation(head, *kernel.operands[: len(head) + 1]) if head else kernel.operands[0]
    return [part for operand in (first, *kernel.operands[len(head) + 1 :]) for part in _operands(operand, symbol)]


def describe(term: Kernel) -> str:
    """One sentence on what a term does."""
    clauses = []
    for node in term.nodes():
        if isinstance(node, Atom):
            clauses.append(_clause(node))
        elif isinstance(node, Norm):
            clauses.append(_NORMS[node.name])
    if not clauses:
        return "A constant, which the intercept absorbs."
    if all(isinstance(factor, Atom | Norm) or not factor.size for factor in factors_of(term)):
        return f"Two rows count as alike when {'; and at the same time '.join(dict.fromkeys(clauses))}."
    return f"A function of how far {'; and of how far '.join(dict.fromkeys(clauses))}."


def _clause(atom: Atom) -> str:
    clause = atom.meaning
    for name, value in atom.parameters.items():
        clause = clause.replace(f"<{name}>", number_text(value))
    if "<columns>" in clause:
        clause = clause.replace("<columns>", in_prose(atom.columns) or "all columns at once")
    elif atom.columns:
        clause = f"in {in_prose(atom.columns)}, {clause}"
    ways = [_COMPARED[part] for part in (atom.view, atom.metric) if part in _COMPARED]
    if ways:
        clause += f" (compared {' and '.join(ways)})"
    return clause
