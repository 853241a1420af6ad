"""The words of a text that push a row's output: each is judged by what the output loses when it is taken out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kernevo.data.features import Features
from kernevo.strings.typography import well_formed
from kernevo.strings.words import spans_of, without_words

_MOST_NAMED = 3
_LEAST_SHARE = 0.5  # of the strongest word's push, for another to be named
_MOST_TRIED_ALONE = 24  # a text with more words is first narrowed down to its strongest passages
_PASSAGES = 12
_KEPT_PASSAGES = 4
#: Removing one of these words breaks a sentence and moves its embedding, but the word is not a reason.
_FILLERS = frozenset(
    {"the", "an", "and", "of", "to", "in", "on", "at", "for", "with", "is", "are", "was", "it", "this"}
)


def pushing_words(row: Features, place: int, output: Callable[[Features], np.ndarray]) -> list[str]:
    """The words that raise `output` most, in the text that one row has in column `place` of its strings."""
    assert row.strings is not None
    strings = row.strings
    text = well_formed(strings[0, place])
    words = list(dict.fromkeys(word for word, _, _ in spans_of(text) if word not in _FILLERS))

    def pushes(groups: list[list[str]]) -> np.ndarray:
        variants = strings.repeat(1 + len(groups), axis=0)
        variants[1:, place] = [without_words(text, set(group)) for group in groups]
        outputs = output(replace(row[np.zeros(len(variants), int)], strings=variants))
        return np.asarray(outputs[0] - outputs[1:])

    while len(words) > _MOST_TRIED_ALONE:
        passages = [part.tolist() for part in np.array_split(np.array(words, object), _PASSAGES)]
        words = [word for k in np.argsort(-pushes(passages))[:_KEPT_PASSAGES] for word in passages[k]]
    if not words:
        return []
    own = pushes([[word] for word in words])
    return [words[k] for k in np.argsort(-own)[:_MOST_NAMED] if own[k] > max(_LEAST_SHARE * own.max(), 0)]
