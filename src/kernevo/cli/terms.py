"""A model's formula as the terminal shows it: its outline, and each term's share and sentence."""

from kernevo.analysis.captions import no_terms_text, outline_of, share_text, transform_text
from kernevo.analysis.explaining.terms import term_summaries
from kernevo.model import Model
from kernevo.output.terminal import one_line

# These keep the text fit for a terminal; --json has everything.
_MOST_TERMS = 12
_LONGEST_OUTLINE = 400


def formula_text(model: Model) -> str:
    terms = term_summaries(model)
    if not terms:
        return no_terms_text(model)
    outline = outline_of(terms)
    if len(outline) > _LONGEST_OUTLINE:
        outline = outline[:_LONGEST_OUTLINE] + " ..."
    lines = [f"Formula  {outline}"]
    for term in terms[:_MOST_TERMS]:
        lines.append(f"{share_text(term.share):>7}  {term.description}")
    if len(terms) > _MOST_TERMS:
        lines.append(f"         ... and {len(terms) - _MOST_TERMS:,} more; --json lists them all.")
    if scale := transform_text(model):
        lines.append(f"         {scale}")
    return "\n".join(map(one_line, lines))
