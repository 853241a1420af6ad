"""Reading a column of text, molecules or sequences: each cell in one spelling, or missing if it is invalid."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernevo import limits
from kernevo.data.features import CONTENTS, StringKind
from kernevo.errors import InputError, counted, quoted, warn
from kernevo.strings.molecules import canonical_smiles
from kernevo.strings.sequences import GAP, LETTERS, alphabet_of, in_capitals

#: Where nothing says which. A protein's letters include those of the others.
ANY_ALPHABET = "DNA, RNA or protein"

LONGEST: dict[str, int] = {
    "text": limits.TEXT_LENGTH,
    "smiles": limits.SMILES_LENGTH,
    "sequence": limits.SEQUENCE_LENGTH,
}
#: As programs write a missing value. Each would pass for a short protein.
_NO_VALUE = frozenset({"NA", "na", "NaN", "nan", "NULL", "null", "None", "none"})
_TO_ALPHABET = {"DNA": str.maketrans("U", "T"), "RNA": str.maketrans("T", "U")}


@dataclass(eq=False)
class CellReader:
    """Reads one column, in any number of chunks, and then warns once of its invalid cells.

    Sequences are of the `alphabet`. With none, the first chunk's sets it.
    """

    name: str
    kind: StringKind
    alphabet: str = ""
    n_rows: int = 0
    n_invalid: int = 0
    first_invalid: str = ""

    def read(self, cells: Sequence[str]) -> list[str]:
        """The cells, with "" for each that is missing."""
        self._check_lengths(cells)
        distinct = list(dict.fromkeys(cells))
        spelling = dict(zip(distinct, self._spellings(distinct), strict=True))
        invalid = [row for row, cell in enumerate(cells) if cell and not spelling[cell]]
        if invalid and not self.n_invalid:
            self.first_invalid = f"{quoted(cells[invalid[0]])} in row {self.n_rows + invalid[0] + 1:,}"
        self.n_invalid += len(invalid)
        self.n_rows += len(cells)
        return [spelling[cell] for cell in cells]

    @property
    def fault(self) -> str:
        what = "no valid SMILES" if self.kind == "smiles" else f"no valid {self.alphabet} sequence"
        return f"Column {quoted(self.name)} has {what} in {counted(self.n_invalid, 'cell')}"

    def warn(self) -> None:
        if self.n_invalid:
            warn(f"{self.fault}, taken as missing. The first is {self.first_invalid}.")

    def _check_lengths(self, cells: Sequence[str]) -> None:
        longest = LONGEST[self.kind]
        for row, cell in enumerate(cells, self.n_rows + 1):
            if len(cell) > longest:
                raise InputError(
                    f"Column {quoted(self.name)} has {len(cell):,} characters in row {row:,}; "
                    f"the limit for {CONTENTS[self.kind]} is {longest:,}."
                )

    def _spellings(self, cells: list[str]) -> list[str]:
        if self.kind == "smiles":
            try:
                return canonical_smiles(cells)
            except InputError as lack:
                raise InputError(f"Column {quoted(self.name)} holds {CONTENTS['smiles']}. {lack}") from None
        if self.kind == "sequence":
            return self._sequences(cells)
        return cells

    def _sequences(self, cells: list[str]) -> list[str]:
        sequences = ["" if cell in _NO_VALUE or not cell.isascii() else in_capitals(cell) for cell in cells]
        self.alphabet = self.alphabet or alphabet_of(sequences)
        letters = set(LETTERS.get(self.alphabet, LETTERS["protein"]))
        sequences = [sequence.translate(_TO_ALPHABET.get(self.alphabet, {})) for sequence in sequences]
        return [sequence if letters.issuperset(sequence) and sequence.strip(GAP) else "" for sequence in sequences]
