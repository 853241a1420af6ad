"""A row's largest reasons, each in a sentence."""

import numpy as np

from kernevo.analysis.explaining.reasons import Explanation, cell_text
from kernevo.kernels.descriptions import factor_text, rounded_text
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead

_NEGLIGIBLE = 1e-6  # of a row's largest reason


def reasons_in_words(model: Model, explanation: Explanation, values: np.ndarray, count: int) -> list[list[str | None]]:
    """For rows with these decision values, with None where a row has fewer reasons.

    They speak of the positive class of two, and of the predicted class of more.
    """
    head = model.head
    reasons = explanation.values if explanation.factors is None else np.log(explanation.factors)
    labels: list[object] = [None] * len(reasons)
    if isinstance(head, ClassHead) and head.n_classes == 2:
        reasons = reasons if head.positive else -reasons
        labels = [head.classes.tolist()[head.positive]] * len(reasons)
    elif isinstance(head, ClassHead):
        codes = head.codes(values)
        reasons = _against_the_rest(reasons, head.probabilities(values), codes)
        labels = head.classes[codes].tolist()
    sentences = []
    for own, cells, label in zip(reasons, explanation.data, labels, strict=True):
        sizes = np.abs(own)
        largest: list[str | None] = [None] * count
        for rank, place in enumerate(np.argsort(-sizes, kind="stable")[:count]):
            if sizes[place] > _NEGLIGIBLE * sizes.max():
                cause = f"{explanation.feature_names[place]} is {cell_text(cells[place])}"
                largest[rank] = f"{cause}: {_effect_text(model, own[place], label)}"
        sentences.append(largest)
    return sentences


def _against_the_rest(reasons: np.ndarray, probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """What each column adds to the predicted class's logit, beyond what it adds to those of its likely rivals."""
    is_predicted = codes[:, None] == np.arange(probabilities.shape[1])
    rivals = np.where(is_predicted, 0, probabilities + np.finfo(float).tiny)
    return np.einsum("ijk,ik->ij", reasons, is_predicted - rivals / rivals.sum(axis=1, keepdims=True))


def _effect_text(model: Model, amount: float, label: object) -> str:
    if model.head.n_classes:
        size = f"{'+' if amount > 0 else '-'}{rounded_text(abs(amount), 2)}"
        return f"makes {label} {'more' if amount > 0 else 'less'} likely (log-odds {size})"
    target = model.origin.target or "the prediction"
    size = factor_text(amount) if model.value_head.has_log_link else f"by {rounded_text(abs(amount), 3)}"
    return f"{'raises' if amount > 0 else 'lowers'} {target} {size}"
