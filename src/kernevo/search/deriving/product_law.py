"""A law that is a constant times a product of powers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.features import Features
from kernevo.kernels.derived import Derived, Operand, product_of, python_text, values_of, weighted_sum
from kernevo.kernels.printing import rounded
from kernevo.model.summaries import Equation, Exponent
from kernevo.search.deriving.factors import EXPONENTIAL, LARGEST_EXPONENT, ONE_PLUS, PLAIN, Factor
from kernevo.search.deriving.laws import MOST_DIGITS, MOST_SHORTFALL, Law, in_few_digits
from kernevo.search.deriving.monomials import Monomial, Quantities, log_sizes, power, times
from kernevo.search.deriving.noise import residuals_of, robust_weights
from kernevo.search.deriving.product_fit import ProductFit
from kernevo.search.deriving.rounding import cost_of

_STEPS_OF_THE_CONSTANT = 8
_STANDARD_ERRORS = 3.0  # the predictions' total is made the targets' if it misses by so many standard errors


@dataclass(frozen=True, eq=False, kw_only=True)
class ProductLaw(Law):
    """A law whose one summand is Π operand ** exponent, over its `powers`."""

    powers: tuple[tuple[Operand, float], ...] = ()
    exponents: tuple[Exponent, ...] = ()

    @classmethod
    def of(cls, fit: ProductFit, is_complete: bool) -> "ProductLaw":
        """The fit's law, with each free number in the digits that its standard error supports.

        Its constant is yet to be fitted.
        """
        quantities = fit.seen.quantities
        errors = np.sqrt(fit.covariance.diagonal())[1:].reshape(2, -1)
        exponents = [in_few_digits(*each) for each in zip(fit.exponents, errors[0], strict=True)]
        ks = [in_few_digits(each.k, abs(each.k) * error) for each, error in zip(fit.factors, errors[1], strict=True)]
        pairs = [(each._replace(k=k), exponent) for each, k, exponent in zip(fit.factors, ks, exponents, strict=True)]
        plain = times(*(power(factor.argument, exponent) for factor, exponent in pairs if factor.form is PLAIN))
        others: list[tuple[Operand, float]] = []
        for factor, exponent in pairs:
            if factor.form is EXPONENTIAL:
                others.append((_exponential(quantities, factor.argument, exponent), 1))
            elif factor.form is ONE_PLUS:
                plain, operand = _as_a_sum(quantities, plain, factor, exponent)
                others.append((operand, exponent))
            elif factor.form is not PLAIN:
                others.append((factor.form.written(quantities.operand(factor.argument, factor.k)), exponent))
        powers = [(quantities.bases[key].operand, rounded(exponent, MOST_DIGITS)) for key, exponent in plain]
        return cls((), fit.softness, cost_of(fit), is_complete)._with_powers([*powers, *others])

    def _with_powers(self, powers: list[tuple[Operand, float]]) -> "ProductLaw":
        column = product_of(powers)
        return replace(self, powers=tuple(powers), summands=(column,) if isinstance(column, str) else ())

    @property
    def is_a_plain_power_law(self) -> bool:
        """Whether it is complete with the columns alone, at round exponents."""
        return self.is_complete and not any(
            isinstance(each, Derived) or 2 * exponent % 1 for each, exponent in self.powers
        )

    def as_equation(self) -> Equation:
        return Equation(product_of(self.powers, self.coefficients[0]), self.exponents)

    def fitted(self, features: Features, y: np.ndarray, weight: np.ndarray) -> "ProductLaw":
        """The law with the constant that suits these rows, and with its exponents' standard errors on them."""
        law = self._signed(features, y)
        values = values_of(law.summands[0], features.numbers)
        is_known = ~np.isnan(values)
        if not values[is_known].any():
            return replace(law, coefficients=(0.0,))
        values = values[is_known]
        y = y[is_known]
        weight = weight[is_known] / weight[is_known].mean()
        constant = float(np.sign(values @ y) * np.abs(y).sum() / np.abs(values).sum())
        for _ in range(_STEPS_OF_THE_CONSTANT):
            residuals = residuals_of(y, constant * values, self.softness)
            slopes = constant * values / np.hypot(constant * values, self.softness)
            weights, variance = robust_weights(residuals, weight)
            information = weights @ np.square(slopes) or 1.0
            constant *= math.exp(np.clip(weights @ (slopes * residuals) / information, -1, 1))
        misses = weight * (y - constant * values) * np.sign(constant * values)
        total = weight @ np.abs(constant * values)
        # Noise that is lopsided leaves a median, and predictions are to add up to the targets.
        if abs(misses.sum()) > min(_STANDARD_ERRORS * np.linalg.norm(misses), MOST_SHORTFALL * total):
            constant *= 1 + misses.sum() / total
        roots = np.sqrt(weights / variance)
        exponents = _exponents(law.powers, features[is_known], roots * slopes, roots * residuals)
        constant = in_few_digits(constant, abs(constant) * math.sqrt(variance / information) / 10)
        return replace(law, coefficients=(constant,), exponents=exponents)

    def _signed(self, features: Features, y: np.ndarray) -> "ProductLaw":
        """The law with a difference turned round wherever that makes the difference, or the constant, positive."""
        powers = list(self.powers)
        for place, (operand, exponent) in enumerate(powers):
            if _is_a_difference(operand) and not (values_of(operand, features.numbers) > 0).any():
                powers[place] = _turned(operand), exponent
        odd = [
            place for place, (operand, exponent) in enumerate(powers) if exponent % 2 == 1 and _is_a_difference(operand)
        ]
        if odd and np.nansum(values_of(product_of(powers), features.numbers) * y) < 0:
            powers[odd[0]] = _turned(powers[odd[0]][0]), powers[odd[0]][1]
        return self._with_powers(powers)


def _is_a_difference(operand: Operand) -> bool:
    return isinstance(operand, Derived) and operand.operator == "-"


def _turned(difference: Operand) -> Operand:
    assert isinstance(difference, Derived)
    return Derived("-", *difference.operands[::-1])


def _exponential(quantities: Quantities, argument: Monomial, rate: float) -> Operand:
    """exp(rate · argument). An argument as far from 0 as a calendar year is counted from its least value."""
    values = quantities.values(argument)
    if np.abs(rate * values).max() <= LARGEST_EXPONENT:
        return EXPONENTIAL.written(quantities.operand(argument, rate))
    origin = in_few_digits(float(values.min()), 1 / abs(rate))
    elapsed = weighted_sum([(quantities.operand(argument), 1.0)], -origin)
    return EXPONENTIAL.written(product_of([(elapsed, 1)], rate))


def _as_a_sum(quantities: Quantities, plain: Monomial, factor: Factor, exponent: float) -> tuple[Monomial, Operand]:
    """The plain factors, and this factor as 1 + k·a/b; or as b + k·a, if the plain factors then have fewer columns."""
    divisor = tuple((key, -own) for key, own in factor.argument if own < 0)
    shortened = times(plain, power(divisor, -exponent))
    if len(shortened) >= len(plain):
        divisor, shortened = (), plain
    second = quantities.operand(times(factor.argument, divisor), abs(factor.k))
    return shortened, Derived("+" if factor.k > 0 else "-", quantities.operand(divisor), second)


def _exponents(
    powers: tuple[tuple[Operand, float], ...], features: Features, roots: np.ndarray, residuals: np.ndarray
) -> tuple[Exponent, ...]:
    """What each exponent would be if all were free, by one step from the law, with its standard error."""
    logs = [log_sizes(values_of(operand, features.numbers)) for operand, _ in powers]
    design = np.column_stack([np.ones(len(roots)), *logs]) * roots[:, None]
    steps = np.linalg.pinv(design)[1:]
    return tuple(
        Exponent(python_text(operand), exponent + float(step @ residuals), float(np.linalg.norm(step)))
        for (operand, exponent), step in zip(powers, steps, strict=True)
    )
