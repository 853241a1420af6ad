"""The base kernels that the search for structure uses, in the quick float32 form that tuning needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from kernevo.kernels.atoms import RBF, Atom, Laplace, Linear, Match, Matern, Periodic
from kernevo.search.structure import loops

_FARTHEST = np.float32(25)  # exp(−25) is as good as 0, and products of less would be slow subnormal numbers
_NEAREST = np.float32(1e-6)


@dataclass(frozen=True)
class Shape:
    """A base kernel as a function of one sum over columns.

    Attributes
    ----------
    atom : type
        The base kernel that it is, with its other `settings`.
    kind : int
        Which sum of `loops` it takes.
    profile : callable
        From the sums, which it may overwrite, to the kernel and to `slope`.
    gain : float
        A column's log rate changes the kernel by gain · slope · δ, with δ as in `loops.column_derivatives`.
    power : int
        The base kernel's `gamma` is the rate to this power. With 0 it has none.
    log_reach : float
        The log rate, for one column of unit variance, at which it bends a few times over the column's range.
    """

    atom: type[Atom]
    kind: int
    profile: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    gain: float
    power: int
    log_reach: float
    settings: Mapping[str, int] = field(default_factory=dict)

    def log_rate(self, n_columns: int) -> float:
        """Where the rates of so many columns start, so that the sum over them has its usual size."""
        return self.log_reach - float(np.log(n_columns)) / (1 if self.kind in (loops.MANHATTAN, loops.MISMATCH) else 2)


def _falling(distance: np.ndarray) -> np.ndarray:
    """exp(−distance), in a new array. The distance is first capped in place."""
    np.minimum(distance, _FARTHEST, out=distance)
    values = np.negative(distance)
    return np.asarray(np.exp(values, out=values))


def _exponential(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = _falling(sums)
    return values, values


def _matern(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distance = np.sqrt(sums, out=sums)
    decay = _falling(distance)
    distance += 1
    return np.multiply(distance, decay, out=distance), decay


def _laplace(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distance = np.sqrt(sums, out=sums)
    values = _falling(distance)
    distance += _NEAREST
    return values, np.divide(values, distance, out=distance)


def _identity(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return sums, np.ones_like(sums)


#: The line in the time column. The evidence cannot tell it from a slow wave, but a wave turns back after the last date.
#: So its numbers are not tuned, no mutation changes it, and it is dropped only where it is all but flat.
TREND = "trend"

SHAPES = {
    "rbf": Shape(RBF, loops.SQUARED, _exponential, gain=-2, power=2, log_reach=-0.6),
    "matern": Shape(Matern, loops.SQUARED, _matern, gain=-1, power=1, log_reach=0.0),
    "laplace2": Shape(Laplace, loops.SQUARED, _laplace, gain=-1, power=1, log_reach=-1.2, settings={"p": 2}),
    "laplace1": Shape(Laplace, loops.MANHATTAN, _exponential, gain=-1, power=1, log_reach=-1.0, settings={"p": 1}),
    "linear": Shape(Linear, loops.DOT, _identity, gain=2, power=0, log_reach=0.0),
    TREND: Shape(Linear, loops.DOT, _identity, gain=2, power=0, log_reach=0.0),
    "match": Shape(Match, loops.MISMATCH, _exponential, gain=-1, power=1, log_reach=-1.0),
    "periodic": Shape(Periodic, loops.SQUARED, _exponential, gain=-2, power=2, log_reach=0.3),
}

#: The shapes that fade with distance, on any columns. One may stand in for another.
LOCAL_SHAPES = ("rbf", "matern", "laplace2", "laplace1")
