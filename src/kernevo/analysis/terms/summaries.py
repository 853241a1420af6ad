"""`terms_`: each term of a model's formula with its share, its sentence and how often it recurs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kernevo.analysis.terms.parts import Parts, has_parts
from kernevo.analysis.terms.sentences import remainder_sentence, sentences_of
from kernevo.analysis.terms.term import terms_in
from kernevo.kernels import Kernel, descriptions
from kernevo.model.fitted import Model, once_a_model


@dataclass(frozen=True)
class TermSummary:
    """One term of a fitted formula.

    Attributes
    ----------
    kernel : Kernel
        The term with its weight. It is fitted, and takes raw rows.
    columns : tuple of str
        The user's own columns that it reads, also through a derived column.
    inputs : tuple of str
        What it compares, such as ``("water / cement", "age")``.
    share : float
        Its part of the fitted function's variance. The terms' shares sum to 1.
    description : str
        What it does, in a sentence.
    is_remainder : bool
        Whether it holds what the named terms leave. Only the last may.
    stability : float or None
        The share of the folds' searches that found a term on the same inputs. None if no search named it.
    outline : str
        Its formula without the numbers.
    """

    kernel: Kernel
    columns: tuple[str, ...]
    inputs: tuple[str, ...]
    share: float
    description: str
    is_remainder: bool
    stability: float | None
    outline: str = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name != "outline"}
        return facts | {"kernel": str(self.kernel), "columns": list(self.columns), "inputs": list(self.inputs)}


@once_a_model
def term_summaries(model: Model) -> list[TermSummary]:
    """The formula's terms, in `reading_order`. A formula with no signal has none."""
    if not model.origin.has_signal:
        return []
    naming = model.origin.naming
    shares, sentences = shares_and_descriptions(model)
    summaries = [
        TermSummary(
            kernel=model.fitted(term.recipe),
            columns=term.columns,
            inputs=tuple(map(str, term.inputs)),
            share=float(shares[place]),
            description=sentences[place],
            is_remainder=term.is_remainder,
            stability=naming.counts[place] / naming.n_folds if naming else None,
            outline="the rest" if term.is_remainder else descriptions.outline(term.recipe, term),
        )
        for place, term in enumerate(terms_in(model))
    ]
    return [summaries[place] for place in reading_order(model)]


def reading_order(model: Model) -> list[int]:
    """The places of the formula's terms: the largest first, and the remainder last."""
    terms = terms_in(model)
    shares, _ = shares_and_descriptions(model)
    return sorted(range(len(terms)), key=lambda place: (terms[place].is_remainder, -shares[place]))


@once_a_model
def shares_and_descriptions(model: Model) -> tuple[Sequence[float], Sequence[str]]:
    """Each term's share and sentence, in the formula's order. If a file lacks them, the support vectors give them."""
    terms = terms_in(model)
    shares = model.origin.shares
    sentences = model.origin.descriptions
    if not has_parts(model):
        shares, sentences = [1.0], sentences or [None]
    if shares is None or sentences is None or not _are_shares(shares, len(terms)):
        parts = Parts.on(model, None)
        shares = shares if shares is not None and _are_shares(shares, len(terms)) else parts.shares
        sentences = sentences or sentences_of(parts)
    described = []
    for term, share, sentence in zip(terms, shares, sentences, strict=True):
        if sentence is None:
            sentence = (
                remainder_sentence(terms, share) if term.is_remainder else descriptions.describe(term.recipe, term)
            )
        described.append(sentence)
    return shares, described


def _are_shares(shares: Sequence[object], n_terms: int) -> bool:
    return len(shares) == n_terms and all(isinstance(share, int | float) and 0 <= share <= 1 for share in shares)
