"""A law as it is told and used: a constant times a derived column."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels.derived import Derived, Operand, columns_in, product_of, python_text, values_of
from kernevo.kernels.printing import rounded
from kernevo.model.summaries import Equation, Exponent
from kernevo.search.deriving.factors import EXPONENTIAL, ONE_PLUS, PLAIN, Factor
from kernevo.search.deriving.law_fit import LawFit, robust_weights
from kernevo.search.deriving.monomials import Monomial, Quantities, power, times

_FEWEST_DIGITS = 2
_MOST_DIGITS = 10
_DIGITS_OF_A_FRACTION = 6
_STEPS_OF_THE_CONSTANT = 8
_STANDARD_ERRORS = 3.0  # by which the predictions' total must miss the targets', to be made equal to it


@dataclass(frozen=True, eq=False)
class Law:
    """y = constant · Π operand ** exponent, over its `powers`.

    `softness` is that of its errors (see `law_fit.py`). If it `is_complete`, no curve was found in them.
    """

    powers: tuple[tuple[Operand, float], ...]
    softness: float
    is_complete: bool
    exponents: tuple[Exponent, ...] = ()
    constant: float = 1.0

    @classmethod
    def of(cls, fit: LawFit, is_complete: bool) -> "Law":
        """With each free number in the digits that its standard error supports. Its constant is yet to be fitted."""
        quantities = fit.seen.quantities
        errors = np.sqrt(fit.covariance.diagonal())[1:].reshape(2, -1)
        exponents = [_in_few_digits(*each) for each in zip(fit.exponents, errors[0], strict=True)]
        ks = [_in_few_digits(each.k, abs(each.k) * error) for each, error in zip(fit.factors, errors[1], strict=True)]
        pairs = [(each._replace(k=k), exponent) for each, k, exponent in zip(fit.factors, ks, exponents, strict=True)]
        plain = times(*(power(factor.argument, exponent) for factor, exponent in pairs if factor.form is PLAIN))
        others: list[tuple[Operand, float]] = []
        for factor, exponent in pairs:
            if factor.form is EXPONENTIAL:
                others.append((factor.form.written(quantities.operand(factor.argument, exponent)), 1))
            elif factor.form is ONE_PLUS:
                plain, operand = _as_a_sum(quantities, plain, factor, exponent)
                others.append((operand, exponent))
            elif factor.form is not PLAIN:
                others.append((factor.form.written(quantities.operand(factor.argument, factor.k)), exponent))
        powers = [(quantities.bases[key].operand, rounded(exponent, _MOST_DIGITS)) for key, exponent in plain]
        return cls((*powers, *others), fit.softness, is_complete)

    @property
    def column(self) -> str:
        """The law without its constant."""
        column = product_of(self.powers)
        assert isinstance(column, str)
        return column

    def as_equation(self) -> Equation:
        return Equation(product_of(self.powers, self.constant), self.exponents)

    @property
    def columns(self) -> frozenset[str]:
        return frozenset(columns_in(self.column))

    def fitted(self, features: Features, y: np.ndarray, weight: np.ndarray) -> "Law":
        """With the constant that suits these rows, and its exponents' standard errors on them."""
        law = self._signed(features, y)
        values = values_of(law.column, features.numbers)
        is_known = ~np.isnan(values)
        if not values[is_known].any():
            return replace(law, constant=0.0)
        values, y, weight = values[is_known], y[is_known], weight[is_known] / weight[is_known].mean()
        constant = float(np.sign(values @ y) * np.abs(y).sum() / np.abs(values).sum())
        for _ in range(_STEPS_OF_THE_CONSTANT):
            residuals, slopes = self._residuals(constant * values, y)
            weights, variance = robust_weights(residuals, weight)
            information = weights @ np.square(slopes) or 1.0
            constant *= math.exp(np.clip(weights @ (slopes * residuals) / information, -1, 1))
        misses = weight * (y - constant * values) * np.sign(constant * values)
        if abs(misses.sum()) > _STANDARD_ERRORS * np.linalg.norm(misses):  # noise that is lopsided leaves a median
            constant *= 1 + misses.sum() / (weight @ np.abs(constant * values))
        roots = np.sqrt(weights / variance)
        exponents = _exponents(law.powers, features[is_known], roots * slopes, roots * residuals)
        constant = _in_few_digits(constant, abs(constant) * math.sqrt(variance / information) / 10)
        return replace(law, constant=constant, exponents=exponents)

    def _residuals(self, predictions: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """On the scale of its errors; and how each moves with the log of its prediction."""
        residuals = np.arcsinh(y / self.softness) - np.arcsinh(predictions / self.softness)
        return residuals, predictions / np.hypot(predictions, self.softness)

    def errors(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of any predictions, on the scale that suits this law."""
        return np.abs(self._residuals(predictions, y)[0])

    def _signed(self, features: Features, y: np.ndarray) -> "Law":
        """A difference is turned round where that makes it positive, or the constant."""
        powers = list(self.powers)
        for place, (operand, exponent) in enumerate(powers):
            if _is_a_difference(operand) and not (values_of(operand, features.numbers) > 0).any():
                powers[place] = _turned(operand), exponent
        odd = [
            place for place, (operand, exponent) in enumerate(powers) if exponent % 2 == 1 and _is_a_difference(operand)
        ]
        if odd and np.nansum(values_of(product_of(powers), features.numbers) * y) < 0:
            powers[odd[0]] = _turned(powers[odd[0]][0]), powers[odd[0]][1]
        return replace(self, powers=tuple(powers))

    def predictions(self, features: Features, training: Features) -> np.ndarray:
        """Where its column is missing, that has its median in training."""
        known = values_of(self.column, training.numbers)
        known = known[~np.isnan(known)]
        values = values_of(self.column, features.numbers)
        return self.constant * np.where(np.isnan(values), np.median(known) if known.size else 0, values)


def _is_a_difference(operand: Operand) -> bool:
    return isinstance(operand, Derived) and operand.operator == "-"


def _turned(difference: Operand) -> Operand:
    assert isinstance(difference, Derived)
    return Derived("-", *difference.operands[::-1])


def _as_a_sum(quantities: Quantities, plain: Monomial, factor: Factor, exponent: float) -> tuple[Monomial, Operand]:
    """1 + k·a/b; or b + k·a, if the plain factors then have fewer columns. It also gives those."""
    divisor = tuple((key, -own) for key, own in factor.argument if own < 0)
    shortened = times(plain, power(divisor, -exponent))
    if len(shortened) >= len(plain):
        divisor, shortened = (), plain
    second = quantities.operand(times(factor.argument, divisor), abs(factor.k))
    return shortened, Derived("+" if factor.k > 0 else "-", quantities.operand(divisor), second)


def _in_few_digits(value: float, error: float) -> float:
    """Its last digit is about as large as its standard error. One that was rounded has none."""
    if not (error > 0 and value):
        return rounded(value, _DIGITS_OF_A_FRACTION)
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(min(error, abs(value)))) + 1
    return rounded(value, min(max(digits, _FEWEST_DIGITS), _MOST_DIGITS))


def _exponents(
    powers: tuple[tuple[Operand, float], ...], features: Features, roots: np.ndarray, residuals: np.ndarray
) -> tuple[Exponent, ...]:
    """What each would be if all were free, by one step from the law, with its standard error."""
    logs = [np.log(np.abs(values_of(operand, features.numbers))) for operand, _ in powers]
    design = np.nan_to_num(np.column_stack([np.ones(len(roots)), *logs]), posinf=0, neginf=0) * roots[:, None]
    steps = np.linalg.pinv(design)[1:]
    return tuple(
        Exponent(python_text(operand), exponent + float(step @ residuals), float(np.linalg.norm(step)))
        for (operand, exponent), step in zip(powers, steps, strict=True)
    )
