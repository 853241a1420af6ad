"""Expressions as they are bred: in one canonical form, and only those that make sense.

An expression is a **monomial**, a product of powers of **bases**. A base is a column, a sum of like monomials, or the
sine or cosine of one. No label has a part in this module.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernevo.kernels.derived import Derived, Operand, product_of

#: Each base's key with its exponent, in the order of the keys. The empty one is 1.
Monomial: TypeAlias = tuple[tuple[str, float], ...]
#: A term of a sum, with its sign.
Signed: TypeAlias = tuple[Monomial, int]

MOST_LEAVES = 6
_MOST_EXPONENT = 4
_LOG_OF_ZERO = -300.0
# Two quantities are alike if their deviations, and their sizes, are within these ratios.
_LIKE_DEVIATIONS = 4.0
_LIKE_SIZES = 8.0
#: Over less than a quarter turn a wave would only stand for some other curve.
RANGE_OF_AN_ANGLE = (math.pi / 2, 8 * math.pi)


@dataclass(frozen=True, eq=False)
class Base:
    """Its `operand` is what a formula writes. A sum has `terms`, and a sine or a cosine one term with the sign 0."""

    operand: Operand
    values: np.ndarray
    logs: np.ndarray
    is_positive: bool
    columns: frozenset[str]
    leaves: int = 1
    length: float = 1
    degree: float = 1
    terms: tuple[Signed, ...] = ()


def times(*factors: Iterable[tuple[str, float]]) -> Monomial:
    exponents: dict[str, float] = {}
    for factor in factors:
        for key, exponent in factor:
            exponents[key] = exponents.get(key, 0) + exponent
    return tuple(sorted(pair for pair in exponents.items() if pair[1]))


def power(monomial: Monomial, exponent: float) -> Monomial:
    return tuple((key, own * exponent) for key, own in monomial)


def log_sizes(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(np.abs(values)), _LOG_OF_ZERO)


class Quantities:
    """Some columns' values on one set of rows, and the bases that have been made of them.

    `keys` are those of the columns.
    """

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self.bases: dict[str, Base] = {}
        self.keys = [f"{place:03}" for place in range(len(columns))]
        self._sums: dict[tuple[Signed, ...], Monomial | None] = {}
        self._values: dict[Monomial, np.ndarray] = {}
        self._spreads: dict[Monomial, tuple[float, float]] = {}
        for key, (name, values) in zip(self.keys, columns.items(), strict=True):
            self.bases[key] = Base(name, values, log_sizes(values), bool(values.min() > 0), frozenset([key]))

    def operand(self, monomial: Monomial, constant: float = 1.0) -> Operand:
        return product_of([(self.bases[key].operand, exponent) for key, exponent in monomial], constant)

    def columns(self, monomial: Monomial) -> frozenset[str]:
        return frozenset().union(*(self.bases[key].columns for key, _ in monomial))

    def leaves(self, monomial: Monomial) -> int:
        return sum(self.bases[key].leaves for key, _ in monomial)

    def length(self, monomial: Monomial) -> float:
        """The monomial's length, in which a column counts 1, a function a half, and a square, root or sum a quarter."""
        return sum(self.bases[key].length + abs(math.log2(abs(exponent))) / 4 for key, exponent in monomial)

    def is_positive(self, monomial: Monomial) -> bool:
        return all(self.bases[key].is_positive for key, _ in monomial)

    def has_a_wave(self, monomial: Monomial) -> bool:
        return any(not sign or self.has_a_wave(term) for key, _ in monomial for term, sign in self.bases[key].terms)

    def is_sensible(self, monomial: Monomial) -> bool:
        """Whether the monomial is short, and divides by or takes roots of only what stays above 0."""
        for key, exponent in monomial:
            if abs(exponent) > _MOST_EXPONENT or 2 * exponent % 1:
                return False
            if not self.bases[key].is_positive and (exponent < 0 or exponent % 1):
                return False
        return 0 < self.leaves(monomial) <= MOST_LEAVES

    def under_a_curve(self, monomial: Monomial) -> Monomial:
        """The monomial without any outer power, which a curve can stand for.

        It has whole exponents, and few divisors.
        """
        doubled = [round(2 * exponent) for _, exponent in monomial]
        divisor = math.gcd(*doubled)
        if self.is_positive(monomial) and (sum(map(np.sign, doubled)), doubled[0]) < (0, 0):
            divisor = -divisor
        return monomial if divisor == 2 else power(monomial, 2 / divisor)

    def values(self, monomial: Monomial) -> np.ndarray:
        if monomial not in self._values:
            with np.errstate(all="ignore"):
                self._values[monomial] = np.asarray(math.prod(self.bases[key].values ** own for key, own in monomial))
        return self._values[monomial]

    def logs(self, monomials: Sequence[Monomial]) -> tuple[np.ndarray, np.ndarray]:
        """The logs of their sizes, and flags for their negative values. Both have shape (n_monomials, n_rows)."""
        places = {key: place for place, key in enumerate(dict.fromkeys(key for each in monomials for key, _ in each))}
        exponents = np.zeros((len(monomials), len(places)), np.float32)
        for own, monomial in zip(exponents, monomials, strict=True):
            for key, exponent in monomial:
                own[places[key]] = exponent
        bases = [self.bases[key] for key in places]
        logs = exponents @ np.array([base.logs for base in bases], np.float32)
        negatives = exponents @ np.array([base.values < 0 for base in bases], np.float32)
        return logs, (negatives.astype(np.int8) & 1).view(bool)

    def parts(self, monomial: Monomial) -> list[Monomial]:
        """The monomial without its powers; its sums and waves; their angles; and the ratio of a sum's two terms."""
        parts: list[Monomial] = [tuple((key, math.copysign(1, exponent)) for key, exponent in monomial)]
        for key, _ in monomial:
            match self.bases[key].terms:
                case [(angle, _)]:
                    parts += [((key, 1),), angle]
                case [(first, _), (second, _)]:
                    parts += [((key, 1),), times(first, power(second, -1))]
        return parts

    def sum(self, terms: Iterable[Signed]) -> Monomial | None:
        """The sum or its negative, whichever has a positive mean.

        None unless the terms are of like size and share no column.
        """
        flat = sorted(inner for term in terms for inner in self._opened(*term))
        key = tuple((term, sign * flat[0][1]) for term, sign in flat)
        if key not in self._sums:
            self._sums[key] = self._sum(key) if len(key) > 1 else key[0][0]
        return self._sums[key]

    def _opened(self, term: Monomial, sign: int) -> list[Signed]:
        (key, exponent), *others = term
        inner = self.bases[key].terms
        if others or exponent != 1 or len(inner) < 2:
            return [(term, sign)]
        return [(each, sign * own) for each, own in inner]

    def _sum(self, terms: tuple[Signed, ...]) -> Monomial | None:
        monomials = [term for term, _ in terms]
        columns = [self.columns(term) for term in monomials]
        all_columns = frozenset().union(*columns)
        degrees = {sum(self.bases[key].degree * exponent for key, exponent in term) for term in monomials}
        if len(degrees) > 1 or len(all_columns) < sum(map(len, columns)) or not all(map(self.is_sensible, monomials)):
            return None
        deviations, sizes = zip(*map(self._spread, monomials), strict=True)
        if not (max(deviations) < _LIKE_DEVIATIONS * min(deviations) and max(sizes) < _LIKE_SIZES * min(sizes)):
            return None
        values = np.sum([sign * self.values(term) for term, sign in terms], axis=0)
        if values.mean() < 0 and any(sign < 0 for _, sign in terms):
            values = -values
            terms = tuple((term, -sign) for term, sign in terms)
        (first, _), *others = sorted(terms, key=lambda term: -term[1])
        operand = self.operand(first)
        for term, sign in others:
            operand = Derived("+" if sign > 0 else "-", operand, self.operand(term))
        # A difference that is positive in these rows need not be so in new ones.
        is_positive = bool(values.min() > 0) and all(sign > 0 for _, sign in terms)
        leaves = sum(map(self.leaves, monomials))
        length = sum(map(self.length, monomials)) + (len(terms) - 1) / 4
        base = Base(operand, values, log_sizes(values), is_positive, all_columns, leaves, length, degrees.pop(), terms)
        self.bases[f"({terms})"] = base
        return ((f"({terms})", 1),)

    def wave(self, function: str, angle: Monomial) -> Monomial | None:
        """The sine or cosine of a monomial, if its values could be angles in radians."""
        key = f"{function}{angle}"
        if key not in self.bases:
            if not self.is_sensible(angle) or self.has_a_wave(angle):
                return None
            angles = self.values(angle)
            if not (np.ptp(angles) > RANGE_OF_AN_ANGLE[0] and np.abs(angles).max() < RANGE_OF_AN_ANGLE[1]):
                return None
            values = getattr(np, function)(angles)
            sizes = self.leaves(angle), self.length(angle) + 0.5
            operand = Derived(function, self.operand(angle))
            self.bases[key] = Base(
                operand, values, log_sizes(values), False, self.columns(angle), *sizes, 0, ((angle, 0),)
            )
        return ((key, 1),)

    def _spread(self, monomial: Monomial) -> tuple[float, float]:
        if monomial not in self._spreads:
            values = self.values(monomial)
            with np.errstate(all="ignore"):
                self._spreads[monomial] = float(values.std()), float(np.abs(values).mean())
        return self._spreads[monomial]
