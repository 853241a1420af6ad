"""The features of DNA, RNA and proteins: k-mers, and residues by position."""

import string
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kernevo.strings.amino_acids import AMINO_ACIDS, GROUPS, blosum_points
from kernevo.strings.feature_map import CellFeatures, Counts, FeatureMap

Alphabet: TypeAlias = Literal["DNA", "RNA", "protein"]

#: Within these limits, every k-mer has a distinct id.
LONGEST_KMER = 10
MOST_GAPS = 4

GAP = "-"  # in an alignment
_AMBIGUOUS_BASES = "NRYKMSWBDHV"
#: The letters of each alphabet, with IUPAC's codes for those that are uncertain or rare, and * for a stop.
ALPHABETS: dict[str, str] = {
    "DNA": "ACGT" + _AMBIGUOUS_BASES + GAP,
    "RNA": "ACGU" + _AMBIGUOUS_BASES + GAP,
    "protein": AMINO_ACIDS + "BZXUO*" + GAP,
}

_SYMBOLS = string.ascii_uppercase + "*" + GAP
_NO_SYMBOL = len(_SYMBOLS)
_BASE = len(_SYMBOLS) + 1
_MOSTLY = 0.9
_COMPLEMENTS = str.maketrans("ACGT", "TGCA")
_TO_GROUPS = str.maketrans({letter: group[0] for group in GROUPS for letter in group})


def alphabet_of(cells: Iterable[str]) -> Alphabet:
    """The alphabet of sequences in capitals."""
    counts = Counter("".join(cells))
    del counts[GAP]
    if sum(counts[base] for base in "ACGTUN") < _MOSTLY * counts.total():
        return "protein"
    return "RNA" if counts["U"] > counts["T"] else "DNA"


def in_capitals(cell: str) -> str:
    """The sequence in capitals, without spaces and line breaks."""
    return "".join(cell.split()).upper()


@cache
def _code_table(symbols: str) -> np.ndarray:
    table = np.full(256, _NO_SYMBOL)
    table[list(symbols.encode())] = [_SYMBOLS.index(symbol) for symbol in symbols]
    return table


def _codes(cell: str, symbols: str = _SYMBOLS) -> np.ndarray:
    """Each letter's place in `_SYMBOLS`, or `_NO_SYMBOL` if it is none of these `symbols`."""
    return np.asarray(_code_table(symbols)[np.frombuffer(cell.encode("ascii", "replace"), np.uint8)])


class _Patterns(NamedTuple):
    """The ways to take k letters from a window. A window's codes times `digits`, plus `first_ids`, are k-mers' ids.

    `digits` has shape (window, n_patterns). The mirrored ones give the same for each k-mer read backwards.
    """

    digits: np.ndarray
    first_ids: np.ndarray
    mirrored_digits: np.ndarray
    mirrored_first_ids: np.ndarray


@cache
def _patterns(k: int, gaps: int) -> _Patterns:
    places = [(0, *rest) for rest in combinations(range(1, k + gaps), k - 1)]
    numbers = {each: number for number, each in enumerate(places)}
    powers = _BASE ** np.arange(k, dtype=np.int64)
    digits = np.zeros((k + gaps, len(places)), np.int64)
    mirrored_digits = np.zeros_like(digits)
    mirrors = []
    for number, each in enumerate(places):
        digits[each, number] = powers
        mirrored_digits[each, number] = powers[::-1]
        mirrors.append(numbers[tuple(each[-1] - place for place in reversed(each))])
    first_ids = np.arange(len(places)) * _BASE**k
    return _Patterns(digits, first_ids, mirrored_digits, first_ids[mirrors])


@dataclass(frozen=True)
class Kmers(Counts):
    """Runs of `k` letters, which may skip up to `gaps` letters in all. Where they skip is part of the k-mer.

    On `both_strands` a k-mer and its reverse complement are one, and only A, C, G and T or U count. With `by_group`
    amino acids of one group are one letter.
    """

    name = "k-mers"
    kind = "sequence"

    k: int
    gaps: int = 0
    both_strands: bool = False
    by_group: bool = False

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        return [CellFeatures(*np.unique(self._ids(cell), return_counts=True)) for cell in cells]

    def _ids(self, cell: str) -> np.ndarray:
        cell = cell.replace(GAP, "")
        if self.by_group:
            cell = cell.translate(_TO_GROUPS)
        if self.both_strands:
            cell = cell.replace("U", "T")
        patterns = _patterns(self.k, self.gaps)
        windows = self._windows(cell)
        ids = windows @ patterns.digits + patterns.first_ids
        if self.both_strands:
            complements = self._windows(cell.translate(_COMPLEMENTS))
            ids = np.minimum(ids, complements @ patterns.mirrored_digits + patterns.mirrored_first_ids)
        is_broken = (windows == _NO_SYMBOL).astype(np.float32) @ (patterns.digits > 0).astype(np.float32)
        return np.asarray(ids[is_broken == 0])

    def _windows(self, cell: str) -> np.ndarray:
        """A window of codes that starts at each letter. The last windows are padded with `_NO_SYMBOL`."""
        size = self.k + self.gaps
        return sliding_window_view(_codes(cell + " " * size, "ACGT" if self.both_strands else _SYMBOLS), size)

    def readable(self, cells: Sequence[str]) -> list[list[str]]:
        """Lists each cell's k-mers, but only those without gaps."""
        letters = [cell.replace(GAP, "") for cell in cells]
        by_cell = [[cell[start : start + self.k] for start in range(len(cell) - self.k + 1)] for cell in letters]
        if not self.both_strands:
            return by_cell
        distinct = {kmer for kmers in by_cell for kmer in kmers}
        pairs = {kmer: " / ".join(sorted({kmer, kmer.translate(_COMPLEMENTS)[::-1]})) for kmer in distinct}
        return [[pairs[kmer] for kmer in kmers] for kmers in by_cell]


@dataclass(frozen=True)
class Residues(FeatureMap):
    """Each letter at its position. The squared distance is the number of positions at which two sequences differ.

    Past the end of the shorter one, each position counts a half.
    """

    name = "residues"
    kind = "sequence"

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        return [
            CellFeatures(np.arange(len(cell)) * _BASE + _codes(cell), np.full(len(cell), 0.5**0.5)) for cell in cells
        ]

    def readable(self, cells: Sequence[str]) -> list[list[str]]:
        return [[f"{letter} at {position}" for position, letter in enumerate(cell, 1)] for cell in cells]


@dataclass(frozen=True)
class BlosumResidues(FeatureMap):
    """Each amino acid's point under BLOSUM62, position by position. Any other letter, or none, is their mean."""

    name = "blosum"
    kind = "sequence"

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        points = np.zeros((_BASE, blosum_points().shape[1]))
        points[_codes(AMINO_ACIDS)] = blosum_points()
        rows = [points[_codes(cell)].ravel() for cell in cells]
        return [CellFeatures(np.arange(len(values)), values) for values in rows]
