"""The columns of the training rows: the name, type, spelling and unit of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kernevo.data.features import STRING_KINDS
from kernevo.errors import InputError, quoted
from kernevo.runtime.pickling import fields_alone
from kernevo.tables.dates import ORDERS

TYPES = ("number", "category", "date", "identifier", *STRING_KINDS)
AN_IDENTIFIER = "an identifier"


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
        The file's separator, from which a spelling is guessed if nothing else settles it.
    time
        The name or position of the column that tells the time. It is kept even if it only counts the rows.
    """

    types: Mapping[Any, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    time: str | int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {quoted(self.decimal)}.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"The date order must be dmy or mdy, not {quoted(self.date_order)}.")

    def spelling(self, is_date: bool) -> str | None:
        """The stated order of day and month for dates, or the stated decimal mark for numbers."""
        return self.date_order if is_date else self.decimal


@dataclass(frozen=True)
class Column:
    """How one column of the training rows was read. `type` is one of `TYPES`."""

    name: str
    type: str
    missing: int = 0
    used: bool = True
    note: str = ""
    spelling: str = ""  # the decimal mark, the order of day and month or a sequence's alphabet, if there was one
    strays: int = 0  # cells of other text, taken as missing
    unit: str = ""
    variants: tuple[str, ...] = ()  # other spellings of a category's levels in the training rows, for ONNX
    is_time_counter: bool = False  # it would be an identifier if it did not tell the time; new rows may lack it
    is_given: bool = False  # the user gave its type, or named it in a formula, so no check changes its role

    def left_out(self, reason: str) -> "Column":
        return replace(self, used=False, note=reason, variants=(), is_time_counter=False)

    def as_identifier(self) -> "Column":
        return replace(self.left_out(AN_IDENTIFIER), type="identifier")

    def as_number(self) -> "Column":
        """For one that was taken for an identifier."""
        return replace(self, type="number", used=True, note="")

    @property
    def is_numeric(self) -> bool:
        """Whether its values are numbers, as a date's are."""
        return self.type in ("number", "date")

    @property
    def holds_strings(self) -> bool:
        """Whether it is text, molecules or sequences."""
        return self.type in STRING_KINDS

    def __post_init__(self) -> None:
        """Checks the fields as a model file gives them, with a list for a tuple."""
        if self.unit == "" and self.variants == ():
            return
        is_listed = isinstance(self.variants, list | tuple)
        if not is_listed or not all(isinstance(text, str) for text in (self.unit, *self.variants)):
            raise ValueError("a column's unit or spellings are invalid")
        object.__setattr__(self, "variants", tuple(self.variants))


@dataclass(frozen=True)
class Structure:
    """The columns of the training rows, in their order. A numeric matrix has a width and no columns."""

    width: int
    columns: tuple[Column, ...] = ()
    named: bool = False
    index_base: int | None = None  # of a LIBSVM file
    numbered: bool = False  # fitted on a pandas frame with the default names 0, 1, 2 and so on

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] or [self.numeric_name(k) for k in range(self.width)]

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    @cached_property
    def inputs(self) -> list[Column]:
        """The columns that are read from new rows: a frame's used ones, or all of a matrix's, as numbers."""
        if self.columns:
            return self.used
        return [Column(name, "number", spelling=".") for name in self.names]

    @cached_property
    def numeric(self) -> list[str]:
        """The used columns that hold numbers or dates."""
        if self.columns:
            return [column.name for column in self.used if column.is_numeric]
        return self.names

    @cached_property
    def dates(self) -> list[str]:
        return [column.name for column in self.used if column.type == "date"]

    @cached_property
    def categories(self) -> list[str]:
        return [column.name for column in self.used if column.type == "category"]

    @cached_property
    def strings(self) -> list[str]:
        """The used columns of text, molecules and sequences."""
        return [column.name for column in self.used if column.holds_strings]

    @property
    def time_counter(self) -> Column | None:
        return next((column for column in self.columns if column.is_time_counter), None)

    def column(self, name: str) -> Column:
        return self.columns[self.places[name]]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def numeric_name(self, place: int) -> str:
        """The name `numeric[place]`, without listing the names of a matrix that may have millions."""
        if self.columns:
            return self.numeric[place]
        first_index = self.index_base or 0
        return f"x{first_index + place}"

    __getstate__ = fields_alone
