"""Base kernels for series: a term of each series' own, a level that wanders, a step, and days of the calendar."""

import calendar
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from kernevo.data.features import ColumnError, Features, Rows, Selection
from kernevo.data.times import LONGEST_MONTH, day_of_month, day_of_year
from kernevo.errors import quoted
from kernevo.kernels import expression as ex
from kernevo.kernels.algebra import Kernel
from kernevo.kernels.atoms import Atom, ParameterError
from kernevo.kernels.expression import Expression
from kernevo.kernels.inputs import Codes, Input, OwnUnits
from kernevo.kernels.parameters import Parameter
from kernevo.kernels.products import Product, products_of

_APART = 1000.0  # exp(−this) is 0
_MONTHS = 12


@dataclass(frozen=True)
class OneColumn(OwnUnits):
    """One column of numbers or dates, in its own units."""

    def selection(self, features: Features) -> Selection | None:
        if len(self.columns) != 1:
            raise ColumnError("A walk, a step or a day of the calendar needs one column, by name")
        return super().selection(features)


@dataclass(frozen=True)
class Kinds(Input):
    """A whole number for each value of one column of numbers or dates."""

    columns: tuple[str, ...]

    def of(self, values: np.ndarray) -> np.ndarray:
        """The kind of each value. Values are in the column's own units, which for a date are days."""
        raise NotImplementedError

    @property
    def labels(self) -> list[str]:
        """A phrase for each kind, with its preposition, as in "on day 3"."""
        raise NotImplementedError

    def select(self, features: Features) -> Rows:
        return self.of(np.asarray(OneColumn(self.columns).select(features)))

    def widths(self, features: Features) -> list[int]:
        return [1]


@dataclass(frozen=True)
class Sides(Kinds):
    """1 past a value, and 0 up to it."""

    at: float

    def of(self, values: np.ndarray) -> np.ndarray:
        return (values > self.at).astype(float)

    @property
    def labels(self) -> list[str]:
        return ["before it", "after it"]


@dataclass(frozen=True)
class Days(Kinds):
    """The day of the month, or of the year. With `only` one day, it is 1 on that and 0 on the others."""

    tells_months: bool
    only: int = 0

    def of(self, values: np.ndarray) -> np.ndarray:
        kinds = day_of_year(values) if self.tells_months else day_of_month(values)
        return (kinds == self.only if self.only else kinds).astype(float)

    @property
    def labels(self) -> list[str]:
        days = range(1, LONGEST_MONTH + 1)
        if self.tells_months:
            labels = ["", *(f"on {day} {month}" for month in calendar.month_name[1:] for day in days)]
        else:
            from_the_end = ["on the last day but two", "on the last day but one", "on the last day"]
            labels = ["", *(f"on day {day}" for day in days[: -len(from_the_end)]), *from_the_end]
        return ["on other days", labels[self.only]] if self.only else labels

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        self.select(like[:0])
        block = like.blocks[self.columns[0]]
        if block.type != "date":
            raise ColumnError(f"{quoted(block.name)} holds numbers, and a day of the calendar needs dates")
        return self.select


@dataclass(frozen=True, eq=False, repr=False)
class Fixed(Atom):
    """A base kernel that reads plain columns in their own units, and whose numbers no tuning moves."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(("view", "metric", "scales"), "which reads a column as it is")
        if self.has_derived_columns:
            raise ParameterError.of("columns", f"of {self.name} must be plain ones")

    @property
    def own_parameters(self) -> tuple[Parameter, ...]:
        return ()


def _alike(space: Input) -> Expression:
    """[x = z]"""
    return (-_APART * ex.mismatch(space)).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Walk(Fixed):
    """(reach·exp(−|x−z| / reach) − momentum·exp(−|x−z| / momentum)) / (reach − momentum), in the column's own units

    It is a random walk that returns to its mean over about `reach`. With a `momentum`, its slope lasts about so long,
    as a damped trend's does.
    """

    name = "walk"
    notation = r"\mathrm{walk}_{<reach>,\, <momentum>}(<x>, <z>)"
    meaning = "they are close in <columns>, which gives a level that wanders"

    reach: float = 1.0
    momentum: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.reach > 0:
            raise ParameterError.of("reach", f"must be above 0, not {self.reach:g}")
        if not 0 <= self.momentum < self.reach:
            raise ParameterError.of("momentum", f"must be from 0 to below the reach, not {self.momentum:g}")

    @property
    def source(self) -> Input:
        return OneColumn(self.columns)

    def _expression(self) -> Expression:
        distance = ex.manhattan_distance(self.space)
        level = (distance * (-1 / self.reach)).apply("exp")
        if not self.momentum:
            return level
        share = self.momentum / (self.reach - self.momentum)
        return (1 + share) * level - share * (distance * (-1 / self.momentum)).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Same(Fixed):
    """[x = z]. As a factor, it gives each series a term of its own."""

    name = "same"
    notation = r"[<x> = <z>]"
    meaning = "they have the same <columns>"

    @property
    def source(self) -> Input:
        return Codes(tuple(sorted(self.columns)))

    def _expression(self) -> Expression:
        return _alike(self.space)


@dataclass(frozen=True, eq=False, repr=False)
class StepAt(Fixed):
    """[x and z are on one side of `at`], in the column's own units, which for a date are days since 1970"""

    name = "step"
    notation = r"[(<x> > <at>) = (<z> > <at>)]"
    meaning = "they are on the same side of <at> in <columns>, which gives a step"

    at: float = 0.0

    @property
    def source(self) -> Input:
        return Sides(self.columns, self.at)

    def _expression(self) -> Expression:
        return _alike(self.space)


@dataclass(frozen=True, eq=False, repr=False)
class DayOfMonth(Fixed):
    """[x and z are the same day of their months]. With a `day`, it only tells that one from the others.

    The last three days of every month count as 29, 30 and 31.
    """

    name = "day_of_month"
    notation = r"[\mathrm{day}_{<day>}(<x>) = \mathrm{day}_{<day>}(<z>)]"
    meaning = "their <columns> is the same day of the month"

    day: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("day", self.day, LONGEST_MONTH)

    @property
    def source(self) -> Input:
        return Days(self.columns, tells_months=False, only=int(self.day))

    def _expression(self) -> Expression:
        return _alike(self.space)


@dataclass(frozen=True, eq=False, repr=False)
class DayOfYear(Fixed):
    """[x and z are the same day of their years]. With a `month` and a `day`, it only tells that one from the others."""

    name = "day_of_year"
    notation = r"[\mathrm{day}_{<month>/<day>}(<x>) = \mathrm{day}_{<month>/<day>}(<z>)]"
    meaning = "their <columns> is the same day of the year"

    month: int = 0
    day: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("month", self.month, _MONTHS)
        _check_count("day", self.day, LONGEST_MONTH)
        if bool(self.month) != bool(self.day):
            raise ParameterError.of("day" if self.day else "month", "must come with both a month and a day")

    @classmethod
    def of_kind(cls, kind: int, column: str) -> "DayOfYear":
        month, day = divmod(kind - 1, LONGEST_MONTH)
        return cls(month + 1, day + 1, columns=(column,))

    @property
    def source(self) -> Input:
        only = (self.month - 1) * LONGEST_MONTH + self.day if self.day else 0
        return Days(self.columns, tells_months=True, only=int(only))

    def _expression(self) -> Expression:
        return _alike(self.space)


def _check_count(name: str, value: float, most: int) -> None:
    if value not in range(most + 1):
        raise ParameterError.of(name, f"must be a whole number from 1 to {most}, or 0 for each, not {value:g}")


def is_own(term: Product, key: Collection[str]) -> bool:
    """Whether each series has this term to itself. `key` has the columns that name the series."""
    return any(_is_key(factor, key) for factor in term.factors)


def without_key(term: Product, key: Collection[str]) -> Product:
    """The term within one series, which is without its `same` factor on the key."""
    return Product(term.weight, tuple(factor for factor in term.factors if not _is_key(factor, key)))


def shared_and_own(kernel: Kernel, key: Collection[str]) -> tuple[list[Product], list[Product]]:
    """The kernel's terms that all series share, and those that each series has to itself."""
    terms = products_of(kernel)
    return [term for term in terms if not is_own(term, key)], [term for term in terms if is_own(term, key)]


def _is_key(factor: Kernel, key: Collection[str]) -> bool:
    return isinstance(factor, Same) and bool(key) and set(factor.columns) == set(key)
