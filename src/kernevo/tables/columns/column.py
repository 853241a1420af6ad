"""What every type of column offers, and what a user may say about columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from kernevo.errors import InputError, quoted
from kernevo.tables.columns.cells import Cells, from_objects
from kernevo.tables.columns.text import Text

AN_IDENTIFIER = "an identifier"
#: The share of the filled cells that makes a column one of numbers, of dates, or of distinct keys.
NEARLY_ALL = 0.9
#: A column whose sample has a smaller share of numbers, or of dates, is not read through.
PROMISING = 0.4
FEWEST_FOR_IDENTIFIER = 20
NO_ROWS = np.empty(0, int)

#: Floats with NaN for a gap, or text.
Values: TypeAlias = np.ndarray | Text
#: The class of each type, by its name.
TYPES: dict[str, type["Column"]] = {}


@dataclass(frozen=True)
class Hints:
    """What the user or the file says about the columns. Anything else is inferred.

    Attributes
    ----------
    types
        One of `TYPES` for a column, by its name, or by its number if it has no name.
    decimal
        The decimal mark, "." or ",".
    date_order
        "dmy" or "mdy".
    separator
        The file's separator, which says something of its decimal mark.
    time
        The name or position of the column that tells the time. It is kept even if it only counts the rows.
    exposure
        The name or position of the column that the target is proportional to.
    series
        The names or positions of the columns that name a row's series.
    """

    types: Mapping[Any, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    time: str | int | None = None
    exposure: str | int | None = None
    series: Sequence[str | int] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {quoted(self.decimal)}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"The date order must be dmy or mdy, not {quoted(self.date_order)}.")


@dataclass(eq=False, slots=True)
class Parsed:
    """A column's cells as values.

    Attributes
    ----------
    strays
        The rows that are not blank, and still have no value.
    spelling
        The decimal mark, or the order of day and month, under which they were read.
    votes
        For each spelling, the number of cells that only it can read.
    doubtful
        Cells such as 1,234 that another spelling may read differently.
    remarks
        What there is to say of cells whose value is not simply what they show, each with the first such row.
    is_marked
        Whether a number has more than signs beside its digits, so that it may also be the name of a level.
    """

    values: Values
    strays: np.ndarray = field(default_factory=lambda: NO_ROWS)
    spelling: str = ""
    votes: Mapping[str, int] | None = None
    doubtful: Sequence[str] = ()
    remarks: Mapping[str, int] | None = None
    is_marked: bool = False

    @property
    def depends_on_spelling(self) -> bool:
        return bool(self.doubtful or (self.votes and any(self.votes.values())))

    @property
    def n_known(self) -> int:
        """The number of rows that have a value."""
        if isinstance(self.values, Text):
            return int(np.count_nonzero(self.values.codes))
        return len(self.values) - int(np.count_nonzero(np.isnan(self.values)))

    @property
    def share(self) -> float:
        """How many of the filled cells have a value. It is 1 if none is filled."""
        return 1 - len(self.strays) / (self.n_known + len(self.strays)) if len(self.strays) else 1.0


class CellError(InputError):
    """A cell for which a whole table is refused. The `ColumnReader` adds its column and its row to the message."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class AmbiguityError(InputError):
    """A column can be read in two ways, and nothing tells which is meant."""


@dataclass(frozen=True)
class Column:
    """How one column of the training rows was read, and so how new cells are. Each subclass is a type."""

    name: str
    type: str = ""
    missing: int = 0
    used: bool = True
    note: str = ""
    spelling: str = ""  # one of `spellings`, if the training rows showed it
    strays: int = 0  # cells of other text, taken as missing
    unit: str = ""
    zone: str = ""  # of the training rows' times
    variants: tuple[str, ...] = ()  # other spellings of a category's levels in the training rows, for ONNX
    is_time_counter: bool = False  # it would be an identifier if it did not tell the time; new rows may lack it
    is_given: bool = False  # the user gave its type, or named it in a formula, so no check changes its role

    #: The types are offered a column in this order, and the first to accept it becomes its type.
    precedence: ClassVar[int] = 0
    spellings: ClassVar[tuple[str, ...]] = ()
    is_numeric: ClassVar[bool] = False  # its values are numbers, as a date's are
    holds_strings: ClassVar[bool] = False  # its values are text that kernels compare by its content

    def __init_subclass__(cls) -> None:
        if cls.type:
            TYPES[cls.type] = cls

    @classmethod
    def infer(cls, cells: Cells, is_given: bool) -> tuple[Self, Parsed] | None:
        """Learns a column from training cells and parses them. Returns None for another type's cells, unless given."""
        raise NotImplementedError

    def parse(self, cells: Cells, spelling: str = "") -> Parsed:
        """Reads cells under this spelling, or else under the one that reads most of them."""
        raise NotImplementedError

    def parse_cell(self, cell: object) -> Any:
        """The value of one Python object, or None if it needs the full reader. A type may add shortcuts."""
        if not isinstance(cell, str | bool | date | None):
            return None
        try:
            parsed = self.parse(from_objects(self.name, [cell]))
        except InputError:
            return None
        is_settled = not parsed.depends_on_spelling or parsed.spelling == self.spelling
        if len(parsed.strays) or parsed.remarks or not is_settled:
            return None
        values = parsed.values
        return values.values[values.codes[0]] if isinstance(values, Text) else float(values[0])

    @property
    def contents(self) -> str:
        """What its cells should be, for a message."""
        return f"{self.type}s"

    def stated_spelling(self, hints: Hints) -> str | None:
        return None

    def likelier_spelling(self, doubtful: Sequence[str]) -> str | None:
        """The spelling that these cells suggest together, although each can be read in either."""
        return None

    def guessed_spelling(self, doubtful: str, hints: Hints) -> str:
        """The spelling where nothing shows it. It raises an `AmbiguityError` where no convention decides."""
        raise NotImplementedError

    def is_key(self, values: Any) -> bool:
        """Whether these values only tell the rows apart."""
        return False

    def described(self, values: Any) -> str:
        """The note that `kernevo inspect` shows for the column."""
        return ""

    def left_out(self, reason: str) -> Self:
        return replace(self, used=False, note=reason, variants=(), is_time_counter=False)

    def as_identifier(self) -> "Column":
        return column_of(vars(self.left_out(AN_IDENTIFIER)) | {"type": "identifier"})

    def as_number(self) -> "Column":
        """Turns an identifier of whole numbers into a column of numbers that is learned from."""
        return column_of(vars(self) | {"type": "number", "used": True, "note": ""})


def column_of(fields: Mapping[str, Any]) -> Column:
    """The column with these fields, in the class of its type."""
    return TYPES[fields["type"]](**fields)


def leader(votes: Mapping[str, int] | None) -> str | None:
    """The spelling that reads more of the cells than any other, if one does."""
    if not votes:
        return None
    most = max(votes.values())
    leaders = [spelling for spelling, count in votes.items() if count == most]
    return leaders[0] if most and len(leaders) == 1 else None


def agreed(spellings: Iterable[str | None]) -> str | None:
    """The one spelling that a table's columns show, or None if they show none or several."""
    seen = set(filter(None, spellings))
    return seen.pop() if len(seen) == 1 else None
