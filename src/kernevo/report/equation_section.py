"""The section with which a model's page opens, if its formula has a closed form."""

from dataclasses import dataclass

from markupsafe import Markup

from kernevo.analysis.captions import exponent_texts, folds_text
from kernevo.analysis.equations import equation_of
from kernevo.analysis.terms.summaries import term_summaries
from kernevo.kernels.derived import python_text
from kernevo.model.fitted import Model
from kernevo.report.formula import typeset_equation


@dataclass(frozen=True)
class EquationSection:
    """The equation, typeset and as text. A law also has `exponents`, and the `folds` that found it again."""

    mathml: Markup
    text: str
    exponents: list[str]
    folds: str


def equation_section(model: Model) -> EquationSection | None:
    equation = equation_of(model)
    if equation is None:
        return None
    mathml = typeset_equation(model.origin.target or "y", equation.right)
    folds = folds_text(term_summaries(model)[0], model) if model.origin.law else ""
    return EquationSection(mathml, python_text(equation.right), exponent_texts(equation), folds)
