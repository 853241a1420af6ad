"""Rows of numbers that know which of the user's columns each number came from."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeGuard

import numpy as np

from kernevo import limits
from kernevo.errors import InputError, quoted

if TYPE_CHECKING:  # SciPy takes long to import, and dense rows do not need it
    from scipy.sparse import csr_array

#: Float64, of shape (n_rows, width). Only wide rows are sparse.
Rows: TypeAlias = "np.ndarray | csr_array"
SparseRows: TypeAlias = "csr_array"

StringKind: TypeAlias = Literal["text", "smiles", "sequence"]
STRING_KINDS: tuple[StringKind, ...] = ("text", "smiles", "sequence")
#: What a column of each kind holds, for messages.
CONTENTS: dict[str, str] = {"text": "text", "smiles": "molecules (SMILES)", "sequence": "sequences"}

#: The multiplier of Fibonacci hashing, by which rows and their features are looked up.
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
#: A distance between sparse rows that is below this share of their own sums is only rounding.
CANCELLATION = 1e-13
#: A 0 that is encoded and decoded comes back smaller than this share of its column's centre.
BLUR = 1e-15

_HALF = 0.5  # a flag counts as set above this, since a synthetic row may have a fraction there
_COMPARED_CHARACTERS = 100  # of a name, when finding the nearest one, which takes quadratic time
_USUAL_KERNELS = {"text": "words or chars", "smiles": "morgan or descriptors", "sequence": "spectrum or positions"}


def is_sparse(rows: object) -> "TypeGuard[csr_array]":
    return hasattr(rows, "tocsr")


def dense(rows: Rows) -> np.ndarray:
    return rows.toarray() if is_sparse(rows) else rows


class ColumnError(InputError):
    """A kernel cannot use a column. The message has no full stop, so that the parser can add the place."""


@dataclass(frozen=True)
class Block:
    """One of the user's columns, and the `places` in the matrix that encode it.

    A number or a date has its value at `value_place`, unless it never varied in training. In the column's own units,
    which for a date are days, that value is `centre` + `scale` times what the matrix holds. A category has its level's
    number at `code_place` among the codes, and `pools_levels` if some of them share a place in the matrix. Its
    `counts`, where they are known, follow the codes: each level's rows in the whole training table. Text, molecules and
    sequences have no places: their cells are at `string_place` among the strings.
    """

    name: str
    type: "Literal['number', 'date', 'category'] | StringKind"
    places: tuple[int, ...]
    value_place: int | None = None
    centre: float = 0.0
    scale: float = 1.0
    code_place: int | None = None
    pools_levels: bool = False
    counts: tuple[int, ...] = field(default=(), repr=False)
    string_place: int | None = None


class Blocks:
    """Finds a matrix's blocks by name. `are_as_given` says that the matrix holds the user's numbers, unscaled."""

    are_as_given = False

    @property
    def names(self) -> Sequence[str]:
        """The columns of numbers, dates and categories. A kernel that names none is on all of these."""
        raise NotImplementedError

    @property
    def string_names(self) -> Sequence[str]:
        """The columns of text, molecules and sequences."""
        return ()

    def find(self, name: str) -> Block | None:
        raise NotImplementedError

    def __getitem__(self, name: str) -> Block:
        block = self.find(name)
        if block is None:
            raise ColumnError(f"There is no column {quoted(name)} ({self._hint(name)})")
        return block

    def ordinary(self, name: str) -> Block:
        """The block of a column of numbers, dates or categories. A column of strings is refused."""
        block = self[name]
        if block.string_place is not None:
            raise ColumnError(
                f"{quoted(block.name)} holds {CONTENTS[block.type]}, which needs a base kernel for its kind, "
                f"such as {_USUAL_KERNELS[block.type]}"
            )
        return block

    def of_strings(self, name: str, kind: StringKind) -> Block:
        block = self[name]
        if block.type != kind:
            raise ColumnError(
                f"{quoted(block.name)} is not read as {CONTENTS[kind]} (--{kind} or column_types would read it so)"
            )
        return block

    def periodic(self, name: str) -> Block:
        """The block of a column for a periodic kernel, which must hold numbers or dates."""
        block = self.ordinary(name)
        if block.type == "category":
            raise ColumnError(f"{quoted(block.name)} is a category, and a period needs numbers or dates")
        return block

    def operand(self, name: str) -> Block:
        """The block of a column in a derived column's expression, which must hold numbers or dates that vary."""
        block = self[name]
        if block.type not in ("number", "date"):
            holds = "is a category" if block.type == "category" else f"holds {CONTENTS[block.type]}"
            raise ColumnError(f"{quoted(block.name)} {holds}, and an expression needs numbers or dates")
        if block.value_place is None:
            raise ColumnError(
                f"{quoted(block.name)} never varies in these rows, so no expression can be worked out from it"
            )
        return block

    def _hint(self, name: str) -> str:
        return nearest_hint(name, [*self.names, *self.string_names])


def nearest_hint(name: str, names: Sequence[str]) -> str:
    by_key = {known[:_COMPARED_CHARACTERS].casefold(): known for known in names}
    nearest = difflib.get_close_matches(name[:_COMPARED_CHARACTERS].casefold(), by_key, n=1, cutoff=0)
    return f"the nearest is {quoted(by_key[nearest[0]])}" if nearest else "there are none"


@dataclass(frozen=True)
class NumberedBlocks(Blocks):
    """A matrix as it was given: `column1`, `column2` and so on are its own columns."""

    width: int
    are_as_given = True

    @property
    def names(self) -> Sequence[str]:
        return [numbered_name(place) for place in range(self.width)]

    def find(self, name: str) -> Block | None:
        place = numbered_place(name, self.width)
        if place is None:
            return None
        return Block(name, "number", (place,), place)

    def _hint(self, name: str) -> str:
        return numbered_hint(self.width)


def numbered_name(place: int) -> str:
    """What a formula calls the column at this place, from 0, where the columns have no names."""
    return f"column{place + 1}"


def numbered_place(name: str, width: int) -> int | None:
    """The place, from 0, of a column with a name such as `column3`."""
    number = re.fullmatch(r"column([1-9][0-9]{0,9})", name)
    if number is None or int(number[1]) > width:
        return None
    return int(number[1]) - 1


def numbered_hint(width: int) -> str:
    known = "column1" if width == 1 else f"column1 to column{width}"
    return f"these rows have no column names, so a formula calls them {known}"


@dataclass(frozen=True, eq=False)
class Features:
    """A matrix of encoded rows, with a named block for each of the user's columns.

    The matrix has flags for a category's commonest levels only. `codes` tell all its levels apart: int32 of shape
    (n_rows, n_categories), with −1 for a level that training never saw. They are None if there is no category.
    `strings` are the cells of text, molecules and sequences, of shape (n_rows, n_string_columns), with "" for missing.
    With only those, the matrix has no columns. `gaps` flags the cells of the matrix that stand in for a missing
    number, which it may not tell by itself. It is None if there are none.
    """

    matrix: Rows
    blocks: Blocks
    codes: np.ndarray | None = None
    strings: np.ndarray | None = None
    gaps: np.ndarray | None = None

    @classmethod
    def unnamed(cls, matrix: Rows) -> "Features":
        return cls(matrix, NumberedBlocks(matrix.shape[1]))

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, rows: np.ndarray | slice) -> "Features":
        codes = None if self.codes is None else self.codes[rows]
        strings = None if self.strings is None else self.strings[rows]
        gaps = None if self.gaps is None else self.gaps[rows]
        return Features(self.matrix[rows], self.blocks, codes, strings, gaps)

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def keys(self) -> list[np.ndarray]:
        """Arrays in which two rows must also agree to be equal, since the matrix omits pooled levels and strings."""
        keys = []
        if self.codes is not None:
            blocks = [self.blocks[name] for name in self.blocks.names]
            keys += [self.codes[:, block.code_place] for block in blocks if block.pools_levels]
        if self.strings is not None:
            keys += [np.unique(cells, return_inverse=True)[1] for cells in self.strings.T]
        return keys

    def cells(self, name: str, kind: StringKind) -> list[str]:
        """The cells of a column of text, molecules or sequences."""
        place = self.blocks.of_strings(name, kind).string_place
        assert self.strings is not None
        return list(self.strings[:, place])

    def followed_by(self, others: "Features") -> "Features":
        codes = None if self.codes is None or others.codes is None else np.vstack([self.codes, others.codes])
        strings = None if self.strings is None or others.strings is None else np.vstack([self.strings, others.strings])
        if is_sparse(self.matrix):
            from scipy import sparse

            return Features(sparse.vstack([self.matrix, others.matrix], "csr"), self.blocks, codes, strings)
        gaps = None if self.gaps is None and others.gaps is None else np.vstack([self.all_gaps, others.all_gaps])
        return Features(np.vstack([self.matrix, others.matrix]), self.blocks, codes, strings, gaps)

    @property
    def all_gaps(self) -> np.ndarray:
        """`gaps` as an array, which is all False where `gaps` is None."""
        return np.zeros(self.matrix.shape, bool) if self.gaps is None else self.gaps

    def numbers(self, name: str) -> np.ndarray:
        """A numeric column in its own units, which for a date are days, with NaN where it is missing."""
        block = self.blocks[name]
        encoded = dense(self.matrix[:, list(block.places)])
        values = np.zeros(len(self))
        if block.value_place is not None:
            values = block.centre + block.scale * encoded[:, 0]
            values[np.abs(values) < BLUR * abs(block.centre)] = 0
            if self.gaps is not None:
                values[self.gaps[:, block.value_place]] = np.nan
        if block.places and block.places[-1] != block.value_place:  # the flag of a missing value
            values[encoded[:, -1] > _HALF] = np.nan
        return values

    def coded_blocks(self, columns: Sequence[str]) -> list[Block]:
        """The blocks of columns whose values are to be told apart. No columns means all of them."""
        if not columns and self.width > limits.WIDE:
            raise ColumnError(f"With more than {limits.WIDE:,} columns, name those whose values are to be told apart")
        return [self.blocks.ordinary(name) for name in columns or self.blocks.names]

    def coded(self, columns: Sequence[str]) -> np.ndarray:
        """One number for each of these columns, which two rows share if they have the same level or value there."""
        blocks = self.coded_blocks(columns)
        numbers = np.zeros((len(self), len(blocks)))
        for place, block in enumerate(blocks):
            if block.code_place is not None:
                if self.codes is None:
                    raise ColumnError(f"These rows do not tell the levels of {quoted(block.name)} apart")
                numbers[:, place] = self.codes[:, block.code_place]
            elif block.value_place is not None:
                numbers[:, place] = dense(self.matrix[:, [block.value_place]])[:, 0]
        return numbers

    def selection(self, columns: Sequence[str], in_own_units: bool) -> "Selection | None":
        """How to take these columns from the matrix, or None if it serves as it is. No columns means all of them."""
        if not columns and not self.width and self.strings is not None:
            self.blocks.ordinary(self.blocks.string_names[0])  # raises an error that names a kernel for it
        if not in_own_units:
            if not columns:
                return None
            places = [place for name in columns for place in self.blocks.ordinary(name).places]
            return Selection(np.array(places, int), np.zeros(len(places)), np.ones(len(places)))
        if not columns and self.width > limits.WIDE:
            raise ColumnError(f"With more than {limits.WIDE:,} columns, name those that have a period")
        blocks = [self.blocks.periodic(name) for name in columns or self.blocks.names]
        varying = [block for block in blocks if block.value_place is not None]
        return Selection(
            np.array([block.value_place for block in varying], int),
            np.array([block.centre for block in varying], float),
            np.array([block.scale for block in varying], float),
        )

    def select(self, columns: Sequence[str], in_own_units: bool) -> Rows:
        """The numbers of these columns, of shape (n_rows, n_selected)."""
        selection = self.selection(columns, in_own_units)
        return self.matrix if selection is None else selection(self.matrix)


@dataclass(frozen=True, eq=False)
class Selection:
    """matrix ↦ centre + scale · matrix[:, places]. With no places it is one column of zeros: all rows are alike."""

    places: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def __call__(self, matrix: Rows) -> np.ndarray:
        if not self.places.size:
            return np.zeros((matrix.shape[0], 1))
        return np.asarray(self.centre + self.scale * dense(matrix[:, self.places]), order="C")
