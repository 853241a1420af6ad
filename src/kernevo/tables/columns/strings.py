"""Columns of text, molecules and sequences. Each cell gets one spelling, or is missing if it is invalid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kernevo import limits
from kernevo.data.features import CONTENTS
from kernevo.errors import InputError, quoted
from kernevo.strings.molecules import canonical_smiles
from kernevo.strings.recognition import are_sentences, kind_of
from kernevo.strings.salts import has_several_parts
from kernevo.strings.sequences import ALPHABETS, GAP, alphabet_of, in_capitals
from kernevo.tables.columns.categories import MOST_LEVELS
from kernevo.tables.columns.cells import Cells
from kernevo.tables.columns.column import NEARLY_ALL, CellError, Column, Parsed
from kernevo.tables.columns.text import Text

_FEWEST_DISTINCT = 8
_SHARE_OF_NEW_CELLS = 0.1
_ROWS_A_LEVEL = 4  # with fewer rows a level, the repeats are more likely copied rows
_ROWS_A_SENTENCE = 10
#: The ways in which programs write a missing value. Each would otherwise pass for a short protein.
_NO_VALUE = frozenset({"NA", "na", "NaN", "nan", "NULL", "null", "None", "none"})
_PARENTS = "without salts and solvents"
_OFTEN = 1 / 3  # of the distinct cells. A registry of drugs has fewer salts
_TO_ALPHABET = {"DNA": str.maketrans("U", "T"), "RNA": str.maketrans("T", "U")}


@dataclass(frozen=True)
class StringColumn(Column):
    precedence = 3
    holds_strings = True

    @classmethod
    def infer(cls, cells: Cells, is_given: bool) -> tuple[Self, Parsed] | None:
        if not is_given and (cells.numbers is not None or not cls._recognises(cells.text)):
            return None
        column = cls(cells.name)._fitted(cells.text)
        return column, column.parse(cells)

    @classmethod
    def _recognises(cls, text: Text) -> bool:
        """Whether the cells are of this type. A few distinct cells are a category, whatever they look like."""
        n_distinct = len(text.values) - 1
        fewest = max(NEARLY_ALL * np.count_nonzero(text.codes), _FEWEST_DISTINCT)
        return (n_distinct > MOST_LEVELS or n_distinct >= fewest) and kind_of(text.values[1:]) == cls.type

    def _fitted(self, text: Text) -> Self:
        return self

    def _spelled(self, cells: list[str]) -> list[str]:
        """Each cell in its usual spelling, or "" if it is invalid."""
        return cells

    def parse(self, cells: Cells, spelling: str = "") -> Parsed:
        text = cells.text
        longest = limits.STRING_LENGTHS[self.type]
        lengths = text.lengths()
        if lengths.max(initial=0) > longest:
            limit = f"the limit for {CONTENTS[self.type]} is {longest:,}"
            raise CellError(int(lengths.argmax()), f"has {lengths.max():,} characters; {limit}")
        valid = Text.of(self._spelled(text.values))[text.codes]
        return Parsed(valid, np.flatnonzero((valid.codes == 0) & (text.codes > 0)))

    def described(self, values: Text) -> str:
        lengths = [len(cell) for cell in values.values[1:]] or [0]
        extent = f"{len(lengths):,} distinct, of {min(lengths):,} to {max(lengths):,} characters"
        return ", ".join(filter(None, [self.spelling, extent]))


@dataclass(frozen=True)
class TextColumn(StringColumn):
    type: str = "text"

    @classmethod
    def _recognises(cls, text: Text) -> bool:
        """Texts that recur, such as job titles, are levels, because by the Good-Turing estimate new rows have them too.

        Whole sentences must recur more often to be levels, since a model stores its levels as they are written.
        """
        counts = text.counts()[1:]
        n_rows = counts.sum()
        do_recur = (counts == 1).sum() < _SHARE_OF_NEW_CELLS * n_rows and n_rows > _ROWS_A_LEVEL * len(counts)
        if do_recur and np.median(counts) < _ROWS_A_SENTENCE:
            do_recur = not are_sentences(text.values[1:])
        return not do_recur and super()._recognises(text)


@dataclass(frozen=True)
class SmilesColumn(StringColumn):
    """A column of molecules. Salts and solvents are stripped, as `spelling` records, unless many cells are mixtures."""

    type: str = "smiles"

    spellings = (_PARENTS,)

    @property
    def contents(self) -> str:
        return "valid SMILES"

    def _fitted(self, text: Text) -> Self:
        mixtures = sum(map(has_several_parts, text.values))
        return self if mixtures > _OFTEN * (len(text.values) - 1) else replace(self, spelling=_PARENTS)

    def _spelled(self, cells: list[str]) -> list[str]:
        try:
            return canonical_smiles(cells, are_parents=self.spelling == _PARENTS)
        except InputError as lack:
            raise InputError(f"Column {quoted(self.name)} holds {CONTENTS[self.type]}. {lack}") from None


@dataclass(frozen=True)
class SequenceColumn(StringColumn):
    """A column of sequences, whose `spelling` is their alphabet. With none, the letters of proteins are accepted."""

    type: str = "sequence"

    spellings = tuple(ALPHABETS)

    @property
    def contents(self) -> str:
        return f"valid {self.spelling or 'DNA, RNA or protein'} sequences"

    def _fitted(self, text: Text) -> Self:
        return replace(self, spelling=alphabet_of(_in_capitals(text.values)))

    def _spelled(self, cells: list[str]) -> list[str]:
        letters = set(ALPHABETS[self.spelling or "protein"])
        sequences = [sequence.translate(_TO_ALPHABET.get(self.spelling, {})) for sequence in _in_capitals(cells)]
        return [sequence if letters.issuperset(sequence) and sequence.strip(GAP) else "" for sequence in sequences]


def _in_capitals(cells: list[str]) -> list[str]:
    return ["" if cell in _NO_VALUE or not cell.isascii() else in_capitals(cell) for cell in cells]
