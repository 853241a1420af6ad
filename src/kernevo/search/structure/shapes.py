"""The base kernels that the search for structure uses, in the quick float32 form that tuning needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from kernevo.kernels.atoms import RBF, Atom, Laplace, Linear, Match, Matern, Periodic
from kernevo.native.grams import EXPONENTIAL, IDENTITY, LAPLACE, MATERN
from kernevo.native.tiles import DOT, MANHATTAN, MISMATCH, SQUARED


@dataclass(frozen=True)
class Shape:
    """A base kernel as a function of one sum over columns.

    Attributes
    ----------
    atom : type
        The base kernel that it is, with its other `settings`.
    kind : int
        Which sum of `native.tiles` it takes.
    profile : int
        Which function of `native.grams` makes the kernel and its slope from that sum.
    gain : float
        A column's log rate changes the kernel by gain · slope · δ, where δ is that column's summand.
    power : int
        The base kernel's `gamma` is the rate to this power. With 0 it has none.
    log_reach : float
        The log rate, for one column of unit variance, at which it bends a few times over the column's range.
    """

    atom: type[Atom]
    kind: int
    profile: int
    gain: float
    power: int
    log_reach: float
    settings: Mapping[str, int] = field(default_factory=dict)

    def log_rate(self, n_columns: int) -> float:
        """Where the rates of so many columns start, so that the sum over them has its usual size."""
        return self.log_reach - math.log(n_columns) / (1 if self.kind in (MANHATTAN, MISMATCH) else 2)


#: The line in the time column. The evidence cannot tell it from a slow wave, but a wave turns back after the last date.
#: So its numbers are not tuned, no mutation changes it, and it is dropped only where it is all but flat.
TREND = "trend"

SHAPES = {
    "rbf": Shape(RBF, SQUARED, EXPONENTIAL, gain=-2, power=2, log_reach=-0.6),
    "matern": Shape(Matern, SQUARED, MATERN, gain=-1, power=1, log_reach=0.0),
    "laplace2": Shape(Laplace, SQUARED, LAPLACE, gain=-1, power=1, log_reach=-1.2, settings={"p": 2}),
    "laplace1": Shape(Laplace, MANHATTAN, EXPONENTIAL, gain=-1, power=1, log_reach=-1.0, settings={"p": 1}),
    "linear": Shape(Linear, DOT, IDENTITY, gain=2, power=0, log_reach=0.0),
    TREND: Shape(Linear, DOT, IDENTITY, gain=2, power=0, log_reach=0.0),
    "match": Shape(Match, MISMATCH, EXPONENTIAL, gain=-1, power=1, log_reach=-1.0),
    "periodic": Shape(Periodic, SQUARED, EXPONENTIAL, gain=-2, power=2, log_reach=0.3),
}

#: The shapes that fade with distance, on any columns. One may stand in for another.
LOCAL_SHAPES = ("rbf", "matern", "laplace2", "laplace1")
