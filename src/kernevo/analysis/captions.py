"""The words that go beside a model's terms, the same in a terminal and on a page."""

import math
from collections.abc import Sequence

from kernevo.analysis.terms.outcomes import predicted_text
from kernevo.analysis.terms.summaries import TermSummary
from kernevo.errors import counted, in_prose
from kernevo.kernels.descriptions import rounded_text
from kernevo.kernels.remainder import MOST_NAMED_TERMS
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.model.losses import SQUARED_ERROR
from kernevo.model.summaries import Equation
from kernevo.model.transforms import Transform

MOST_SHOWN_TERMS = MOST_NAMED_TERMS + 1  # with the remainder
_MOST_DECIMALS = 6
NOTHING_FOUND = "Nothing was found that does better than a constant."
STILL_REVEALED = (
    "It holds no training row, but it is not anonymous. Each centre is a blend of a few similar rows, and the file has "
    "every column's name, extremes and quantiles, and the common levels that it reads."
)


def outline_of(terms: Sequence[TermSummary]) -> str:
    """The sum of the terms, written without its numbers."""
    return " + ".join(term.outline for term in terms)


def no_terms_text(model: Model) -> str:
    """What to say of a formula with no terms. Its blend may still have gained enough to be trusted."""
    return NOTHING_FOUND if model.origin.trust < 0.5 else "The rows are too few, or too noisy, to be sure of any term."


def share_text(share: float) -> str:
    text = f"{share:.0%}"
    if text == "0%" and share > 0:
        return "<1%"
    if text == "100%" and share < 1:
        return ">99%"
    return text


def folds_text(term: TermSummary, model: Model) -> str:
    """As in "4 of 5 folds". It is empty for a term that no search named."""
    naming = model.origin.naming
    if naming is None or term.stability is None or term.is_remainder:
        return ""
    return f"{round(term.stability * naming.n_folds)} of {naming.n_folds} folds"


def exponent_texts(equation: Equation) -> list[str]:
    """As in "axis 1.499 ± 0.002". Each has the digits of its standard error."""
    texts = []
    for factor, estimate, error in equation.exponents:
        decimals = min(max(-math.floor(math.log10(error or 1)), 0), _MOST_DECIMALS)
        texts.append(f"{factor} {estimate:.{decimals}f} ± {error:.{decimals}f}")
    return texts


def shown_score(scorer: str, score: float) -> float:
    """A fitness as it is shown: a loss has no minus sign, and a squared error is given as its root."""
    if scorer == SQUARED_ERROR.scorer:
        return math.sqrt(abs(score))
    return -score if scorer.startswith("neg_") else score


def plain_score(scorer: str, score: float) -> tuple[str, str]:
    """The name of a fitness and its `shown_score`, as text."""
    value = rounded_text(shown_score(scorer, score), 4)
    if scorer == SQUARED_ERROR.scorer:
        return "RMSE", value
    if scorer.startswith("neg_"):
        return scorer.removeprefix("neg_").replace("_", " "), value
    return scorer, value


def search_scores_text(model: Model) -> str:
    """The formula's search score, and the blend's if there is a blend. It is empty if there was no search."""
    origin = model.origin
    if origin.search_score is None:
        return ""
    name, score = plain_score(origin.scoring, origin.search_score)
    text = f"{name} {score}"
    if model.expansion.key:
        text += ", with each series in multiples of its mean"
    if model.expansion.n_formulas == 1:
        return f"{text} (not a test score)"
    if origin.blend_score is None:
        return f"{text} for the formula alone (not a test score)"
    _, of_blend = plain_score(origin.scoring, origin.blend_score)
    return f"{text} for the formula alone, {of_blend} for the blend (not test scores)"


def blend_text(model: Model) -> str:
    """What to say where the formula stands beside a blend's test score. It is empty if there is no blend."""
    n_members = model.expansion.n_formulas
    if n_members == 1:
        return ""
    text = f"The model that predicts is a blend of {n_members} formulas."
    if scores := search_scores_text(model):
        text += f" In the search: {scores}."
    return text


def compression_text(model: Model) -> str:
    """How far a compressed model's outputs moved."""
    assert model.compression
    movement = model.compression.movement
    text = (
        f"Compressed from {counted(model.compression.support_vectors, 'support vector')} "
        f"to {counted(len(model.expansion.support), 'synthetic centre')}."
    )
    if movement.changed is None:
        mean, largest = (rounded_text(move, 3) for move in (movement.mean, movement.largest))
        return f"{text} On rows like the training rows, predictions moved by {mean} on average and {largest} at most."
    return (
        f"{text} On rows like the training rows, probabilities moved by {movement.mean:.3f} on average and "
        f"{movement.largest:.3f} at most, and {movement.changed:.1%} of the predictions changed."
    )


def transform_text(model: Model) -> str:
    """What the terms add up to, if that is not the mean of the target itself."""
    head = model.head
    if isinstance(head, ClassHead):
        return ""
    target = predicted_text(model)
    if key := model.expansion.key:
        scale = {Transform.LOG: "the log of ", Transform.SQRT: "the square root of ", None: ""}[head.transform]
        return f"Each {in_prose(key)} has its own scale: the terms add up to {scale}{target} over its mean."
    if head.has_log_link:
        per_unit = f" per unit of {model.schema.exposure}" if model.schema.exposure else ""
        return f"The terms are factors on the mean of {target}{per_unit} (loss: {head.loss.name})."
    if head.transform is Transform.LOG:
        return f"The terms add up to the log of {target}, so their effects multiply."
    if head.transform is Transform.SQRT:
        return f"The terms add up to the square root of {target}."
    return "" if head.loss == SQUARED_ERROR and not model.schema.exposure else f"The terms add up to {target}."
