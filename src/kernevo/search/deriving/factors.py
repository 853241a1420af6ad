"""The factors of a law, and which of them could stand for a curve that breeding has found.

A factor is a **form** of k·e, where e is a monomial and k a number: 1 + k·e, sin(k·e), and so on. Any sum of two
terms is a monomial times 1 + k·e, whatever their units.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernevo.kernels.derived import Derived, Operand
from kernevo.search.deriving.monomials import RANGE_OF_AN_ANGLE, Monomial, Quantities, log_sizes, power

_ROUND_NUMBERS = {1: 0.0, 2: 0.3, 1 / 2: 0.3, 3: 0.6, 1 / 3: 0.6, 4: 0.6, 1 / 4: 0.6}
_ROUND_ANGLES = _ROUND_NUMBERS | {math.pi: 0.6, 2 * math.pi: 0.6}
LARGEST_EXPONENT = 50.0
_SIZES = np.geomspace(0.05, 20, 9)  # the sizes that are tried for k·e, where e is typical
_ANGLES = np.linspace(*RANGE_OF_AN_ANGLE, 16)  # the ranges that are tried for k·e in a wave
_LEEWAY = 10  # a fitted k may lie beyond the sizes by this factor
_EXPONENTS = (0.2, 3.0)  # the range of sizes for the exponent of a form that has a k


@dataclass(frozen=True, eq=False)
class Form:
    """A function of t = k·e, in NumPy and as a formula writes it. It is tried on these `powers` of a monomial."""

    function: Callable[[np.ndarray], np.ndarray]
    written: Callable[[Operand], Operand]
    powers: tuple[float, ...] = (1, -1)
    signs: tuple[int, ...] = (1,)  # of k. With none, it has no k
    length: float = 1.25

    @property
    def round_numbers(self) -> dict[float, float]:
        """The sizes of k that cost only this share of the charge for a free number."""
        return _ROUND_ANGLES if self in _WAVES else _ROUND_NUMBERS


def _exp(t: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(t, LARGEST_EXPONENT))


_ALL_POWERS = (1, -1, 2, -2, 0.5, -0.5)
PLAIN = Form(lambda t: t, lambda t: t, (1,), (), 0.0)
#: Its exponent stands for k.
EXPONENTIAL = Form(np.ones_like, lambda t: Derived("exp", t), _ALL_POWERS, (), 0.5)
ONE_PLUS = Form(lambda t: 1 + t, lambda t: Derived("+", 1.0, t), (1, -1, 2, -2), (1, -1), 0.5)
_WAVES = (
    Form(np.sin, lambda t: Derived("sin", t), length=0.5),
    Form(np.cos, lambda t: Derived("cos", t), length=0.5),
)
_FORMS = (
    PLAIN,
    EXPONENTIAL,
    ONE_PLUS,
    *_WAVES,
    Form(log_sizes, lambda t: Derived("log", t), (1,), length=0.5),
    Form(lambda t: _exp(t) - 1, lambda t: Derived("-", Derived("exp", t), 1.0), signs=(1, -1)),
    Form(lambda t: _exp(t) + 1, lambda t: Derived("+", Derived("exp", t), 1.0), signs=(1, -1)),
)


class Factor(NamedTuple):
    form: Form
    argument: Monomial
    k: float = 1.0

    def length(self, quantities: Quantities) -> float:
        return self.form.length + quantities.length(self.argument)


def is_degenerate(form: Form, t: np.ndarray, exponent: float) -> bool:
    """Whether k or the exponent is so small or so large that the form only mimics another."""
    if form.signs and not _EXPONENTS[0] <= abs(exponent) <= _EXPONENTS[1]:
        return True
    if form in _WAVES:
        return not _ANGLES[0] <= np.ptp(t) * (1 + 1e-9)
    return bool(form.signs) and not _SIZES[0] / _LEEWAY < np.abs(t).mean() < _SIZES[-1] * _LEEWAY


def logs_of(form: Form, t: np.ndarray) -> np.ndarray:
    """The log of the form's size."""
    return t if form is EXPONENTIAL else log_sizes(form.function(t))


def trials(
    quantities: Quantities, monomials: Iterable[Monomial]
) -> Iterator[tuple[Form, Monomial, np.ndarray, np.ndarray]]:
    """Each form on each of its powers of the monomials, with that argument's values and the ks to try."""
    for monomial in monomials:
        for exponent in _ALL_POWERS:
            argument = power(monomial, exponent)
            if not quantities.is_sensible(argument):
                continue
            values = quantities.values(argument)
            typical = float(np.abs(values).mean())
            span = float(np.ptp(values))
            if not (0 < typical < math.inf and span > 0):
                continue
            for form in _FORMS:
                is_defined = form.function is not log_sizes or quantities.is_positive(argument)
                if quantities.has_a_wave(argument) and form not in (PLAIN, ONE_PLUS, EXPONENTIAL):
                    continue
                if exponent in form.powers and is_defined:
                    sizes = _ANGLES / span if form in _WAVES else _SIZES / typical
                    round_ones = [size for size in form.round_numbers if sizes[0] < size < sizes[-1]]
                    ks = np.outer(form.signs, [*round_ones, *sizes]).ravel()
                    yield form, argument, values, ks if form.signs else np.ones(1)
