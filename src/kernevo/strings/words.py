"""The words of a text that a person would know as words: no punctuation, and no fragment such as "t" or "'ll"."""

import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kernevo.strings.feature_map import CellFeatures, FeatureMap
from kernevo.strings.typography import LETTERS, UNSPACED, well_formed

_EMOJI = r"[\u2600-\u27bf\U0001f300-\U0001faff]"
_LETTER = rf"(?:(?!{UNSPACED}){LETTERS})"
#: A word may have an apostrophe, and a number a decimal mark. In a script without spaces each character matches.
_TOKEN = re.compile(rf"{UNSPACED}|{_EMOJI}|{_LETTER}+(?:(?:'|(?<=\d)[.,](?=\d)){_LETTER}+)*")
_UNSPACED = re.compile(UNSPACED)
#: A lone letter or digit, or the end of a contraction that was split.
_FRAGMENT = re.compile(r"\w|_+|n't|ll|re|ve")


def spans_of(text: str) -> list[tuple[str, int, int]]:
    """Each word of well-formed text in lower case, with its start and end.

    In a script without spaces, any two neighbouring characters are a word.
    """
    spans = []
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        if _UNSPACED.match(text, start) and _UNSPACED.match(text, end):
            end += 1
        word = text[start:end].casefold()
        if not _FRAGMENT.fullmatch(word):
            spans.append((word, start, end))
    return spans


def without_words(text: str, words: Collection[str]) -> str:
    """Removes these words from well-formed text, wherever they occur."""
    characters = list(text)
    for word, start, end in spans_of(text):
        if word in words:
            characters[start:end] = " " * (end - start)
    return well_formed("".join(characters))


@dataclass(frozen=True)
class WholeWords(FeatureMap):
    """Which words a text has, without their counts."""

    name = "whole words"
    kind = "text"

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        by_cell = [{zlib.crc32(word.encode()) for word, _, _ in spans_of(well_formed(cell))} for cell in cells]
        return [CellFeatures(np.array(sorted(ids), np.int64), np.ones(len(ids))) for ids in by_cell]

    def readable(self, cells: Sequence[str]) -> list[list[str]]:
        """The words, and the pairs with only a space between them."""
        by_cell = []
        for text in map(well_formed, cells):
            spans = spans_of(text)
            pairs = [f"{one} {other}" for (one, _, end), (other, start, _) in pairwise(spans) if text[end:start] == " "]
            by_cell.append([word for word, _, _ in spans] + pairs)
        return by_cell
