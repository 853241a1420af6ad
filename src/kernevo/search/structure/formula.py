"""What the search for structure varies: a sum of products of shapes on some columns, with all its numbers as logs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kernevo.search.structure.shapes import LOCAL_SHAPES, TREND

_LENGTH_OF_STRAIGHTNESS = 0.5  # less than a curve has, so that a curve must show that it bends
_LENGTH_OF_AN_INTERACTION = 1.5
_MOST_CHARGED_INTERACTIONS = 2  # in a term. One on more columns claims no particular pair


@dataclass(frozen=True)
class Factor:
    """A shape on a view of some columns.

    `columns` are places in the table of `Columns`. Each is multiplied by the exponential of its entry in `log_rates`,
    which is its inverse length scale. A periodic factor has one column, and a `period` in that column's own units.
    """

    shape: str
    view: str
    columns: tuple[int, ...]
    log_rates: tuple[float, ...]
    period: float = 0.0

    def on(self, columns: Sequence[int]) -> "Factor":
        """The same on these of its columns alone."""
        rates = dict(zip(self.columns, self.log_rates, strict=True))
        return replace(self, columns=tuple(columns), log_rates=tuple(rates[column] for column in columns))

    def with_column(self, column: int, log_rate: float) -> "Factor":
        return replace(self, columns=(*self.columns, column), log_rates=(*self.log_rates, log_rate))

    def shifted(self, shift: float) -> "Factor":
        return replace(self, log_rates=tuple(rate + shift for rate in self.log_rates))

    @property
    def fades(self) -> bool:
        """Whether it is largest between a row and itself."""
        return self.shape in (*LOCAL_SHAPES, "match", "periodic")

    @property
    def outline(self) -> str:
        return f"{self.shape}{sorted(self.columns)}{self.view}{self.period:.3g}"


@dataclass(frozen=True)
class Term:
    log_weight: float
    factors: tuple[Factor, ...]

    @property
    def columns(self) -> frozenset[int]:
        return frozenset(column for factor in self.factors for column in factor.columns)

    @property
    def is_trend(self) -> bool:
        """Whether it is the line in time, or its square."""
        return all(factor.shape == TREND for factor in self.factors)

    @property
    def is_straight(self) -> bool:
        """Whether it is a line in each of its columns."""
        return len(self.factors) == 1 and self.factors[0].shape == "linear"

    @property
    def length(self) -> float:
        """How many things it asserts: itself, each column of a factor, each period, and that its columns interact.

        A wide term on two columns can pass for a line plus a curve, so it must cost more than those two terms do.
        """
        if self.is_trend:
            return 0
        if self.is_straight:
            return _LENGTH_OF_STRAIGHTNESS + len(self.columns)
        interactions = min(len(self.columns) - 1, _MOST_CHARGED_INTERACTIONS)
        parts = sum(len(factor.columns) + bool(factor.period) for factor in self.factors)
        return 1 + parts + _LENGTH_OF_AN_INTERACTION * interactions

    @property
    def outline(self) -> str:
        return "*".join(sorted(factor.outline for factor in self.factors))


class Site(NamedTuple):
    """The place of a factor in a formula."""

    term: int
    factor: int


@dataclass(frozen=True)
class Formula:
    """The covariance of standardised targets: the terms, and noise on the diagonal."""

    terms: tuple[Term, ...]
    log_noise: float

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Formula":
        """From what `dataclasses.asdict` gives, also once JSON has turned its tuples into lists."""
        terms = []
        for term in record["terms"]:
            factors = [
                Factor(each["shape"], each["view"], tuple(each["columns"]), tuple(each["log_rates"]), each["period"])
                for each in term["factors"]
            ]
            terms.append(Term(term["log_weight"], tuple(factors)))
        return cls(tuple(terms), record["log_noise"])

    @property
    def outline(self) -> str:
        """What formulas share that differ only in their numbers."""
        return "+".join(sorted(term.outline for term in self.terms))

    @property
    def length(self) -> float:
        return sum(term.length for term in self.terms)

    @property
    def columns(self) -> frozenset[int]:
        return frozenset(column for term in self.terms for column in term.columns)

    def sites(self) -> Iterator[tuple[Site, Factor]]:
        for term_place, term in enumerate(self.terms):
            for factor_place, factor in enumerate(term.factors):
                yield Site(term_place, factor_place), factor

    def plus(self, *terms: Term) -> "Formula":
        return replace(self, terms=self.terms + terms)

    def with_terms(self, place: int, *terms: Term) -> "Formula":
        """With these in place of one term."""
        return replace(self, terms=self.terms[:place] + terms + self.terms[place + 1 :])

    def with_factors(self, site: Site, *factors: Factor) -> "Formula":
        """With these in place of one factor. A factor with no column goes, and so does a term with no factor."""
        term = self.terms[site.term]
        every = term.factors[: site.factor] + factors + term.factors[site.factor + 1 :]
        kept = tuple(factor for factor in every if factor.columns)
        return self.with_terms(site.term, replace(term, factors=kept)) if kept else self.with_terms(site.term)

    @property
    def theta(self) -> np.ndarray:
        """For each term its weight and then its factors' rates; and last the noise."""
        numbers = []
        for term in self.terms:
            numbers.append(term.log_weight)
            for factor in term.factors:
                numbers.extend(factor.log_rates)
        return np.array([*numbers, self.log_noise])

    def with_theta(self, theta: np.ndarray) -> "Formula":
        numbers = iter(theta.tolist())
        terms = []
        for term in self.terms:
            log_weight = next(numbers)
            factors = [
                replace(factor, log_rates=tuple(next(numbers) for _ in factor.columns)) for factor in term.factors
            ]
            terms.append(Term(log_weight, tuple(factors)))
        return Formula(tuple(terms), next(numbers))

    def places_in_theta(self) -> tuple[list[int], dict[Site, slice]]:
        """Where each term's weight is, and each factor's rates."""
        weights = []
        rates = {}
        place = 0
        for site, factor in self.sites():
            if site.factor == 0:
                weights.append(place)
                place += 1
            rates[site] = slice(place, place + len(factor.columns))
            place += len(factor.columns)
        return weights, rates
