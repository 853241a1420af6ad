"""Base kernels for series: a term of each series' own, a level that wanders, a step, and days of the calendar."""

import calendar
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from kernevo.data.features import ColumnError, Features, Rows, Selection
from kernevo.errors import quoted
from kernevo.kernels import expression as ex
from kernevo.kernels.algebra import Kernel
from kernevo.kernels.atoms import Atom, ParameterError
from kernevo.kernels.expression import Expression
from kernevo.kernels.inputs import Codes, Input, OwnUnits
from kernevo.kernels.parameters import Parameter
from kernevo.kernels.products import Product, products_of

#: The calendar repeats after 400 years.
DAYS_OF_THE_CALENDAR = 146_097
#: Of a day. Encoding and decoding a midnight may leave it this early.
ROUNDING_OF_A_DATE = 1e-6

_APART = 1000.0  # exp(−this) is 0
_LONGEST_MONTH = 31
_DAYS_FROM_THE_END = 3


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
        """For values in the column's own units, which for a date are days."""
        raise NotImplementedError

    @property
    def labels(self) -> list[str]:
        """For each kind, with its preposition."""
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
    """The day of the month, or of the year. A month's last three days are counted from its end."""

    tells_months: bool

    def of(self, values: np.ndarray) -> np.ndarray:
        days = (np.floor(values + ROUNDING_OF_A_DATE) % DAYS_OF_THE_CALENDAR).astype("M8[D]")
        months = days.astype("M8[M]")
        from_start = (days - months).astype(float) + 1
        if self.tells_months:
            return np.asarray(months.astype(int) % 12 * _LONGEST_MONTH + from_start)
        from_end = (months + np.timedelta64(1, "M") - days).astype(float) - 1
        return np.where(from_end < _DAYS_FROM_THE_END, _LONGEST_MONTH - from_end, from_start)

    @property
    def labels(self) -> list[str]:
        days = range(1, _LONGEST_MONTH + 1)
        if self.tells_months:
            return ["", *(f"on {day} {month}" for month in calendar.month_name[1:] for day in days)]
        from_the_end = ["two days before the last", "on the last day but one", "on the last day"]
        return ["", *(f"on day {day}" for day in days[:-_DAYS_FROM_THE_END]), *from_the_end]

    def selector(self, like: Features) -> Callable[[Features], Rows]:
        self.select(like[:0])
        block = like.blocks[self.columns[0]]
        if block.type != "date":
            raise ColumnError(f"{quoted(block.name)} holds numbers, and a day of the calendar needs dates")
        return self.select


@dataclass(frozen=True, eq=False, repr=False)
class Fixed(Atom):
    """It reads plain columns in their own units, and no tuning moves its numbers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("view", "metric", "scales"):
            if getattr(self, option):
                raise ParameterError.of(option, f"cannot be set in {self.name}, which reads a column as it is")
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
class Step(Fixed):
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
    """[x and z are the same day of their months], where the last three days are counted from the end"""

    name = "day_of_month"
    notation = r"[\mathrm{day}(<x>) = \mathrm{day}(<z>)]"
    meaning = "their <columns> is the same day of the month"

    @property
    def source(self) -> Input:
        return Days(self.columns, tells_months=False)

    def _expression(self) -> Expression:
        return _alike(self.space)


@dataclass(frozen=True, eq=False, repr=False)
class DayOfYear(Fixed):
    """[x and z are the same day of their years]"""

    name = "day_of_year"
    notation = r"[\mathrm{date}(<x>) = \mathrm{date}(<z>)]"
    meaning = "their <columns> is the same day of the year"

    @property
    def source(self) -> Input:
        return Days(self.columns, tells_months=True)

    def _expression(self) -> Expression:
        return _alike(self.space)


def is_own(term: Product, key: Collection[str]) -> bool:
    """Whether each series has this term to itself, where these columns name the series."""
    return any(_is_key(factor, key) for factor in term.factors)


def without_key(term: Product, key: Collection[str]) -> Product:
    """The term within one series."""
    return Product(term.weight, tuple(factor for factor in term.factors if not _is_key(factor, key)))


def shared_and_own(kernel: Kernel, key: Collection[str]) -> tuple[list[Product], list[Product]]:
    """Its terms."""
    terms = products_of(kernel)
    return [term for term in terms if not is_own(term, key)], [term for term in terms if is_own(term, key)]


def _is_key(factor: Kernel, key: Collection[str]) -> bool:
    return isinstance(factor, Same) and bool(key) and set(factor.columns) == set(key)
