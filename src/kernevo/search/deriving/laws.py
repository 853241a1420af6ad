"""A law as it is told and used: a few derived columns, each with a coefficient."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels.derived import columns_in, nodes_of, values_of
from kernevo.kernels.printing import rounded
from kernevo.model.summaries import Equation
from kernevo.search.deriving.noise import residuals_of

MOST_DIGITS = 10
#: The share of the targets' total by which a law's predictions may miss it.
MOST_SHORTFALL = 0.03
_FEWEST_DIGITS = 2
_DIGITS_OF_A_FRACTION = 6


@dataclass(frozen=True, eq=False)
class Law(ABC):
    """y = Σ coefficient · summand + intercept. It has its coefficients once it is `fitted`.

    Attributes
    ----------
    summands : tuple of str
        Columns, plain or derived.
    softness : float
        The size below which its errors are absolute, and above which they are relative (see `noise.py`).
    cost : float
        Its negative log likelihood where it was found, with a charge for all that it states.
    is_complete : bool
        Whether nothing more was found in its errors.
    """

    summands: tuple[str, ...]
    softness: float
    cost: float
    is_complete: bool
    coefficients: tuple[float, ...] = ()
    intercept: float = 0.0

    @abstractmethod
    def fitted(self, features: Features, y: np.ndarray, weight: np.ndarray) -> Self:
        """The law with the coefficients that suit these rows, whose targets are in the user's units."""

    @abstractmethod
    def as_equation(self) -> Equation: ...

    @property
    def columns(self) -> frozenset[str]:
        return frozenset(columns_in(*self.summands))

    @property
    def repeats(self) -> int:
        """How often it names a column that it has named before."""
        return sum(type(node) is str for each in self.summands for node in nodes_of(each)) - len(self.columns)

    def is_defined(self, features: Features) -> np.ndarray:
        """Flags the rows in which no summand is missing."""
        return ~np.isnan(np.sum([values_of(summand, features.numbers) for summand in self.summands], axis=0))

    def predictions(self, features: Features, training: Features) -> np.ndarray:
        """The law's values on these rows. A missing summand is replaced by its median in `training`."""
        total = np.full(len(features), self.intercept)
        for summand, coefficient in zip(self.summands, self.coefficients, strict=True):
            known = values_of(summand, training.numbers)
            known = known[~np.isnan(known)]
            values = values_of(summand, features.numbers)
            total += coefficient * np.where(np.isnan(values), np.median(known) if known.size else 0, values)
        return total

    def errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The absolute errors of any predictions, on the scale that suits this law."""
        return np.abs(residuals_of(y, predictions, self.softness))


def in_few_digits(value: float, error: float) -> float:
    """The value, with a last digit about as large as its standard error.

    A number that was held at a round value has no error.
    """
    if not (error > 0 and value):
        return rounded(value, _DIGITS_OF_A_FRACTION)
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(min(error, abs(value)))) + 1
    return rounded(value, min(max(digits, _FEWEST_DIGITS), MOST_DIGITS))
