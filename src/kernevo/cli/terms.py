"""A model's formula as the terminal shows it: any equation, its outline, and each term's share and sentence."""

import textwrap
from typing import Any

from kernevo.analysis.captions import (
    MOST_SHOWN_TERMS,
    exponent_texts,
    folds_text,
    no_terms_text,
    outline_of,
    share_text,
    transform_text,
)
from kernevo.analysis.equations import equation_of
from kernevo.analysis.terms.summaries import TermSummary, term_summaries
from kernevo.cli.output import more_in_json
from kernevo.kernels.derived import python_text
from kernevo.model import Model
from kernevo.model.losses import Pinball
from kernevo.output.terminal import one_line

# These keep the text fit for a terminal; --json has everything.
_LONGEST_OUTLINE = 600
_WIDTH = 118
_INDENT = " " * 9


def formula_text(model: Model, held_out: str = "") -> str:
    """Describes the formula, starting with the equation and the sentence `held_out` if the model has an equation.

    A law of one term is shown as its equation alone.
    """
    terms = term_summaries(model)
    if not terms:
        return no_terms_text(model)
    equation = equation_of(model)
    if equation is None:
        return _terms_text(model, terms)
    lines = _wrapped(
        "Equation",
        f"{model.origin.target or 'y'} = {python_text(equation.right)}",
        folds_text(terms[0], model) if model.origin.law else "",
    )
    if equation.exponents:
        lines += _wrapped("", f"Exponents before rounding, ± one standard error: {', '.join(exponent_texts(equation))}")
    if held_out:
        lines += _wrapped("", held_out)
    return "\n".join(lines if model.origin.law and len(terms) == 1 else [*lines, "", _terms_text(model, terms)])


def target_facts(model: Model) -> dict[str, Any]:
    """Describes for --json how the target is learned, with None for what does not apply."""
    loss = None if model.head.n_classes else model.value_head.loss
    quantile = loss.quantile if isinstance(loss, Pinball) else None
    roles = {"exposure_column": model.schema.exposure, "series_column": model.schema.series_column}
    return {"loss": loss and loss.name, "quantile": quantile, **roles}


def _terms_text(model: Model, terms: list[TermSummary]) -> str:
    outline = outline_of(terms)
    if len(outline) > _LONGEST_OUTLINE:
        outline = outline[:_LONGEST_OUTLINE] + " ..."
    lines = _wrapped("Formula", outline)
    for term in terms[:MOST_SHOWN_TERMS]:
        lines += _wrapped(share_text(term.share), term.description, folds_text(term, model))
    if len(terms) > MOST_SHOWN_TERMS:
        lines += _wrapped("", more_in_json(len(terms) - MOST_SHOWN_TERMS))
    if scale := transform_text(model):
        lines += _wrapped("", scale)
    return "\n".join(lines)


def _wrapped(lead: str, text: str, note: str = "") -> list[str]:
    """The text in a column of its own, with the lead at the left of its first line and the note at the right."""
    width = _WIDTH - len(_INDENT) - len(note)
    first, *others = textwrap.wrap(one_line(text), width - 2, break_long_words=False, break_on_hyphens=False) or [""]
    margin = f"{lead:>7}".ljust(len(_INDENT))
    return [f"{margin}{first:<{width}}{note}".rstrip(), *(_INDENT + line for line in others)]
