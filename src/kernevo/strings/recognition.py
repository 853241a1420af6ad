"""Telling text, molecules and sequences from categories and identifiers, by a sample of a column's distinct cells."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median

from kernevo.data.features import StringKind
from kernevo.strings.amino_acids import AMINO_ACIDS
from kernevo.strings.sequences import GAP, alphabet_of, in_capitals
from kernevo.strings.typography import UNSPACED

_SAMPLED_CELLS = 200
_SAMPLED_CHARACTERS = 2_000  # of each cell
_MOST = 0.8  # of the cells
_SHORTEST = 4  # the median length of molecules and of sequences

_ATOM_IN_BRACKETS = r"\[[0-9]*[A-Za-z*#][A-Za-z0-9@+:-]*\]"
_ATOM = rf"{_ATOM_IN_BRACKETS}|Cl|Br|[BCNOPSFIbcnops*]"
_SMILES = re.compile(rf"(?:{_ATOM})(?:{_ATOM}|[-=#$:~<>/\\.()%0-9])*")
_EXTENSION = re.compile(r"\s+\|.*")  # of CXSMILES, as in C[C@H](N)O |&1:1|
_RING_LABEL = re.compile(r"%\([0-9]+\)|%[0-9]{2}|[0-9]")

_SEQUENCE = re.compile(r"[A-Za-z*-]+")
#: Words and codes have B, J, O, U, X and Z, which proteins all but lack.
_LEAST_STANDARD_SHARE = 0.98
_FEWEST_AMINO_ACIDS = 10  # distinct ones, in the whole sample
_FEWEST_LETTERS = 100

_WORD = re.compile(r"[^\W\d_]{2,}")
_UNSPACED = re.compile(UNSPACED)
_CHARACTERS_A_WORD = 2
_WORDS_IN_TEXT = 2.5  # words in a cell, on average; the names of people and of towns have fewer
_WORDS_IN_A_SENTENCE = 5  # the titles of jobs and of departments have fewer


def kind_of(cells: Sequence[str]) -> StringKind | None:
    """Whether these distinct cells are text, molecules or sequences, or None if they are none of those."""
    sample = _sample(cells)
    if median(map(len, sample)) >= _SHORTEST:
        if fmean(map(_is_smiles, sample)) >= _MOST:
            return "smiles"
        if _are_sequences(sample):
            return "sequence"
    if fmean(map(_count_words, sample)) >= _WORDS_IN_TEXT:
        return "text"
    return None


def are_sentences(cells: Sequence[str]) -> bool:
    return fmean(map(_count_words, _sample(cells))) >= _WORDS_IN_A_SENTENCE


def _sample(cells: Sequence[str]) -> list[str]:
    return [cell[:_SAMPLED_CHARACTERS] for cell in cells[:: max(1, len(cells) // _SAMPLED_CELLS)]]


def _is_smiles(cell: str) -> bool:
    """Judges by the grammar alone, so that RDKit is not needed. A code such as C104 fails, since a ring stays open."""
    cell = _EXTENSION.sub("", cell)
    if not _SMILES.fullmatch(cell) or cell.count("(") != cell.count(")"):
        return False
    bare = re.sub(_ATOM_IN_BRACKETS, "*", cell)
    return all(count % 2 == 0 for count in Counter(_RING_LABEL.findall(bare)).values())


def _are_sequences(sample: list[str]) -> bool:
    sequences = [sequence for sequence in map(in_capitals, sample) if _SEQUENCE.fullmatch(sequence)]
    counts = Counter("".join(sequences))
    del counts[GAP], counts["*"]
    if len(sequences) < _MOST * len(sample) or counts.total() < _FEWEST_LETTERS:
        return False
    if alphabet_of(sequences) != "protein":
        return True
    if fmean(cell.isupper() or cell.islower() for cell in sample) < _MOST:  # mixed case suggests people's names
        return False
    standard = [counts[letter] for letter in AMINO_ACIDS if counts[letter]]
    return len(standard) >= _FEWEST_AMINO_ACIDS and sum(standard) >= _LEAST_STANDARD_SHARE * counts.total()


def _count_words(cell: str) -> float:
    """Counts the parts between spaces that have letters, so that a path or an e-mail address is one word."""
    unspaced = len(_UNSPACED.findall(cell)) / _CHARACTERS_A_WORD
    return unspaced + sum(bool(_WORD.search(part)) for part in _UNSPACED.sub(" ", cell).split())
