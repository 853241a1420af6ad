"""A kernel, typeset term by term."""

import re
from dataclasses import dataclass, replace
from functools import partial

from latex2mathml.converter import convert
from markupsafe import Markup, escape

from kernevo.errors import in_prose
from kernevo.kernels import Kernel, descriptions
from kernevo.kernels.algebra import SUM
from kernevo.kernels.atoms import Atom
from kernevo.kernels.derived import Operand, operand_latex, renamed
from kernevo.kernels.products import factors_of, terms_of
from kernevo.kernels.string_atoms import StringAtom

_LONGEST_TYPESET = 4000  # characters of LaTeX in one factor
_MOST_COLUMNS_IN_SUBSCRIPT = 2  # more are written as a letter, so that the formula fits the page
_SET_LETTERS = "STUV"
_SCALES = "D multiplies each column by its scale."
_LEARNED = {
    ("view", "standard"): "Numbers are standardised, and distances are relative to the mean distance between rows.",
    ("view", "plain"): "Columns keep the scales that they came with, and distances are relative to the mean distance.",
    ("view", "rank"): "r(x) replaces each number by its rank, so outliers and skew do not matter.",
    ("view", "decorrelated"): "u(x) replaces the numbers by their ranks, mixed so that they are uncorrelated.",
    ("view", "frequency"): "n(x) replaces each level by the log of how many training rows have it.",
    ("view", "idf"): "idf weighs each word or run of characters by how few of the training rows have it.",
    ("metric", "weights"): "W holds a learned weight for each column.",
    ("metric", "warps"): "B bends and weights each rank, so that the ranges in which the target changes are long.",
    ("metric", "linear"): "M is a learned mix of the columns, which stretches the directions that matter.",
    ("name", "periodic"): "A period is in its column's own units, which for a date are days.",
}


@dataclass(frozen=True)
class TypesetTerm:
    mathml: list[Markup]  # a piece for each factor, so that a line can break between them
    where: list[str]  # the columns that each letter stands for


def typeset_terms(kernel: Kernel) -> list[TypesetTerm]:
    terms = []
    lead = r"K(x, z) =\;"
    for term in terms_of(kernel.unfitted()):
        letters = _letters(term)
        pieces = []
        for factor in factors_of(term):
            pieces.append(_mathml(lead, _with_letters(factor, letters)))
            lead = r"\cdot\;"
        where = [f"{letter} stands for {in_prose(columns)}." for columns, letter in letters.items()]
        terms.append(TypesetTerm(pieces, where))
        lead = r"+\;"
    return terms


def _letters(term: Kernel) -> dict[tuple[str, ...], str]:
    """Assigns a letter to each long list of columns, until the letters run out. It skips any that names a column."""
    lists = dict.fromkeys(node.columns for node in term.nodes() if isinstance(node, Atom))
    long_lists = [columns for columns in lists if len(columns) > _MOST_COLUMNS_IN_SUBSCRIPT]
    free = [letter for letter in _SET_LETTERS if not any(letter in columns for columns in lists)]
    return dict(zip(long_lists, free, strict=False))


def _with_letters(node: Kernel, letters: dict[tuple[str, ...], str]) -> Kernel:
    if not isinstance(node, Atom):
        return node.with_children(*[_with_letters(child, letters) for child in node.children])
    if node.columns not in letters:
        return node
    return replace(node, columns=(letters[node.columns],), scales=node.scales[:1])


def _mathml(lead: str, factor: Kernel) -> Markup:
    """Typesets a factor. The converter does not escape text reliably, so it sees stand-ins for the column names."""
    names: list[str] = []
    latex = _with_stand_ins(factor, names).latex()
    if factor.precedence == SUM:
        latex = rf"\left({latex}\right)"
    if len(latex) > _LONGEST_TYPESET:
        return Markup("<em>(too long to typeset; see the formula below)</em>")
    return _converted(lead + latex, names)


def typeset_equation(target: str, right: Operand) -> Markup:
    names = [target]
    return _converted(r"\text{column0} = " + operand_latex(renamed(right, partial(_stand_in, names))), names, "block")


def _converted(latex: str, names: list[str], display: str = "inline") -> Markup:
    mathml = convert(latex, display=display).replace(' xmlns="http://www.w3.org/1998/Math/MathML"', "")
    return Markup(re.sub(r"<mtext>column(\d+)</mtext>", lambda found: _text(names[int(found[1])]), mathml))


def _with_stand_ins(node: Kernel, names: list[str]) -> Kernel:
    """The formula with `column<k>` for each name, which is appended to `names` at place k."""
    if not isinstance(node, Atom):
        return node.with_children(*[_with_stand_ins(child, names) for child in node.children])
    return replace(node, columns=tuple(renamed(column, partial(_stand_in, names)) for column in node.columns))


def _stand_in(names: list[str], name: str) -> str:
    names.append(name)
    return f"column{len(names) - 1}"


def _text(name: str) -> str:
    return f"<mtext>{escape(name)}</mtext>"


def legend(kernel: Kernel) -> list[str]:
    """What the learned parts in the formula stand for."""
    atoms = [node for node in kernel.nodes() if isinstance(node, Atom)]
    parts = {(part, getattr(atom, part)) for atom in atoms for part in ("view", "metric", "name")}
    parts |= {("view", "standard") for atom in atoms if atom.space.map_type and not atom.view}
    texts = [text for part, text in _LEARNED.items() if part in parts]
    if any(atom.scales for atom in atoms):
        texts.append(_SCALES)
    for atom in atoms:
        if isinstance(atom, StringAtom):
            texts.append(
                f"Under {atom.name}, rows are alike when {descriptions.filled(atom.meaning, atom, atom.columns)}."
            )
    return list(dict.fromkeys(texts))
