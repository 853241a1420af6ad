"""The features of text: runs of words, and runs of characters. scikit-learn counts them, and hashes them to ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from kernevo.strings.feature_map import CellFeatures, FeatureMap, unit_counts
from kernevo.strings.typography import tidy

#: It stands before the first word, so that how a text opens is a feature too.
_START = "\u25b8"

_HASHED_IDS = 2**31 - 1  # the most that scikit-learn allows
_LENGTHS_OF_RUNS = 3
#: Letters, with the accents and the vowel signs that Unicode does not count as letters.
_LETTERS = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff]+"
_WORD_OR_SIGN = rf"{_LETTERS}(?:'{_LETTERS})*|\S"
_NO_CHARACTER = re.compile("[\ud800-\udfff\ufe0e\ufe0f]")  # half of a pair, or the style of an emoji


def plain(text: str) -> str:
    """Text without the differences that case, typography and spacing make."""
    return tidy(_NO_CHARACTER.sub("", text)).casefold()


@dataclass(frozen=True)
class _Runs(FeatureMap):
    kind = "text"
    is_slow = True

    n: int

    @property
    def _options(self) -> dict[str, Any]:
        raise NotImplementedError

    def _vectoriser(self) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer

        return HashingVectorizer(n_features=_HASHED_IDS, alternate_sign=False, norm=None, **self._options)

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        counts = self._vectoriser().transform(cells)
        return [unit_counts(counts.indices[a:b], counts.data[a:b]) for a, b in pairwise(counts.indptr)]

    def readable(self, cells: Sequence[str]) -> list[list[str]]:
        runs_of = self._vectoriser().build_analyzer()
        return [[run.replace(f"{_START} ", "(start) ") for run in runs_of(cell) if run != _START] for cell in cells]


@dataclass(frozen=True)
class WordRuns(_Runs):
    """Runs of 1 to `n` words. A punctuation mark is a word."""

    name = "words"

    @property
    def _options(self) -> dict[str, Any]:
        return {"ngram_range": (1, self.n), "token_pattern": _WORD_OR_SIGN, "preprocessor": self._prepared}

    def _prepared(self, cell: str) -> str:
        text = plain(cell)
        return f"{_START} {text}" if text and self.n > 1 else text


@dataclass(frozen=True)
class CharacterRuns(_Runs):
    """Runs of `n` − 2 to `n` characters, in the text with a space at each end."""

    name = "characters"

    @property
    def _options(self) -> dict[str, Any]:
        shortest = max(1, self.n - _LENGTHS_OF_RUNS + 1)
        return {"analyzer": "char", "ngram_range": (shortest, self.n), "preprocessor": self._prepared}

    def _prepared(self, cell: str) -> str:
        text = plain(cell)
        return f" {text} " if text else ""
