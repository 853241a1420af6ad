"""A row's largest reasons, each in a sentence."""

import numpy as np

from kernevo.analysis.explaining.pushing_words import pushing_words
from kernevo.analysis.explaining.reasons import cell_text, explanation_of, outputs_of
from kernevo.data.features import Features
from kernevo.errors import in_prose
from kernevo.kernels.descriptions import factor_text, rounded_text
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead, softmax
from kernevo.tables.columns.schema import Table

_REASONS_AT_A_TIME = 2**22  # rows times columns and classes
_POINTS_ON_THE_WAY = 32
_NEGLIGIBLE = 1e-6  # of a row's largest reason


def reasons_in_words(
    model: Model, table: Table, values: np.ndarray, count: int, n_jobs: int | None
) -> list[list[str | None]]:
    """The `count` largest reasons of each row, given its decision values. A row with fewer is padded with None."""
    step = max(1, _REASONS_AT_A_TIME // (model.schema.width * model.head.n_outputs))
    parts = [slice(start, start + step) for start in range(0, len(table), step)]
    return [own for part in parts for own in _sentences(model, table[part], values[part], count, n_jobs)]


def _sentences(
    model: Model, table: Table, values: np.ndarray, count: int, n_jobs: int | None
) -> list[list[str | None]]:
    features = model.encoder(table)
    explanation = explanation_of(model, table, features, values, n_jobs)
    reasons = explanation.values if explanation.factors is None else np.log(explanation.factors)
    labels, contrasts = _subjects(model, values, explanation.base_values)
    reasons = np.einsum("ijk,ik->ij", np.atleast_3d(reasons), contrasts)
    text_columns = {column.name for column in model.schema.used if column.type == "text"}
    sentences = []
    for row, own in enumerate(reasons):
        sizes = np.abs(own)
        largest: list[str | None] = [None] * count
        for rank, place in enumerate(np.argsort(-sizes, kind="stable")[:count]):
            if sizes[place] > _NEGLIGIBLE * sizes.max():
                name = explanation.feature_names[place]
                effect = _effect_text(model, own[place], labels[row])
                if name in text_columns:
                    effect += _words_text(model, features[row : row + 1], name, np.sign(own[place]) * contrasts[row])
                largest[rank] = f"{name} is {cell_text(explanation.data[row, place])}: {effect}"
        sentences.append(largest)
    return sentences


def _subjects(model: Model, values: np.ndarray, bases: np.ndarray) -> tuple[list[object], np.ndarray]:
    """The class that each row's sentences speak of, and the weights that combine the outputs into its log-odds.

    With two classes it is the positive one. With more it is the predicted one, set against its likely rivals.
    Those are averaged from the base's logits to the row's, so that the reasons add up to the change in its log-odds.
    """
    head = model.head
    if not isinstance(head, ClassHead):
        return [None] * len(values), np.ones((len(values), 1))
    if head.n_classes == 2:
        sign = 1 if head.positive else -1
        return [head.classes.tolist()[head.positive]] * len(values), np.full((len(values), 1), sign)
    codes = head.codes(values)
    is_predicted = codes[:, None] == np.arange(head.n_classes)
    change = head.logits(values) - bases
    shares = (np.arange(_POINTS_ON_THE_WAY) + 0.5) / _POINTS_ON_THE_WAY
    rivals = sum(softmax(np.where(is_predicted, -np.inf, bases + share * change)) for share in shares)
    return head.classes[codes].tolist(), is_predicted - rivals / _POINTS_ON_THE_WAY


def _effect_text(model: Model, amount: float, label: object) -> str:
    if model.head.n_classes:
        size = f"{'+' if amount > 0 else '-'}{rounded_text(abs(amount), 2)}"
        return f"makes {label} {'more' if amount > 0 else 'less'} likely (log-odds {size})"
    target = model.origin.target or "the prediction"
    size = factor_text(amount) if model.value_head.has_log_link else f"by {rounded_text(abs(amount), 3)}"
    return f"{'raises' if amount > 0 else 'lowers'} {target} {size}"


def _words_text(model: Model, row: Features, name: str, contrast: np.ndarray) -> str:
    """The end of the sentence on a text column, which names the words that pushed most."""
    place = model.schema.strings.index(name)
    words = pushing_words(row, place, lambda rows: outputs_of(model.head, model.expansion(rows)) @ contrast)
    quoted_words = [f'"{word}"' for word in words]
    return f", most of all by {in_prose(quoted_words)}" if words else ""
