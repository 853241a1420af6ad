"""The features of text: the counts of runs of words, and of runs of characters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kernevo.strings.feature_map import RECENT, CellFeatures, Counts
from kernevo.strings.typography import LETTERS, well_formed

#: This marker stands before the first word, so that how a text opens is a feature too.
_START = "\u25b8"

_LENGTHS_OF_RUNS = 3
_WORD_OR_SIGN = re.compile(rf"{LETTERS}+(?:'{LETTERS}+)*|\S")


def plain(text: str) -> str:
    """Text without the differences that case, typography and spacing make."""
    return well_formed(text).casefold()


@dataclass(frozen=True)
class WordRuns(Counts):
    """Runs of 1 to `n` words. A punctuation mark is a word."""

    name = "words"
    kind = "text"
    cache = RECENT

    n: int

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        from kernevo.strings.hashing import run_counts  # it imports numba

        opening = [_START] if self.n > 1 else []
        by_cell = (_WORD_OR_SIGN.findall(plain(cell)) for cell in cells)
        texts = [" ".join(opening + words) if words else "" for words in by_cell]
        return run_counts(texts, range(1, self.n + 1), of_words=True)


@dataclass(frozen=True)
class CharacterRuns(Counts):
    """Runs of `n` − 2 to `n` characters, in the text with a space at each end."""

    name = "characters"
    kind = "text"
    cache = RECENT

    n: int

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        from kernevo.strings.hashing import run_counts

        texts = [f" {text} " if text else "" for text in map(plain, cells)]
        return run_counts(texts, range(max(1, self.n - _LENGTHS_OF_RUNS + 1), self.n + 1), of_words=False)
