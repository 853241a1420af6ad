"""What a product costs to state, and the rounding of its numbers where the rows allow."""

import math
from dataclasses import replace

import numpy as np

from kernevo.search.deriving.factors import EXPONENTIAL, ONE_PLUS, PLAIN, Factor, is_degenerate
from kernevo.search.deriving.product_fit import ProductFit

#: Exponents are rounded to wholes, halves and thirds. Each costs this share of the charge for a free number.
_FRACTIONS = ((1, 0.0), (2, 0.2), (3, 0.7))
# A form under a high power could mimic anything, and so could one under a free power. These shares are added.
_SHARE_OF_A_HIGHER_POWER = 0.3
_SHARE_OF_A_FREE_POWER = 0.8


def cost_of(fit: ProductFit) -> float:
    """The fit's misfit, plus a charge for all that it states and for any signs that it cannot tell."""
    length = float(fit.are_free.sum())
    for factor, exponent, free in zip(fit.factors, fit.exponents, fit.are_free[1:].reshape(2, -1).T, strict=True):
        if is_degenerate(factor.form, fit.argument(factor), exponent):
            return math.inf
        length += factor.length(fit.seen.quantities)
        if free[0] and factor.form.signs:
            length += _SHARE_OF_A_FREE_POWER
        length += 0 if free[0] else _share_of(exponent, _round_exponents(factor, exponent))
        length += 0 if free[1] else _share_of(abs(factor.k), factor.form.round_numbers)
    of_signs = len(fit.seen.y) * math.log(2) if fit.signed_targets is None else 0
    return fit.misfit + of_signs + fit.seen.charge * length


def with_round_numbers(fit: ProductFit, keeps_last: bool = False) -> ProductFit:
    """Rounds the fit's numbers while that saves more than it loses.

    An exponent of 0 drops its factor, but not the last if it `keeps_last`.
    """
    signed = np.flatnonzero(fit.are_negative.any(axis=0))  # they have no roots
    if signed.size:
        fit = _held(fit, fit.holding(1 + signed, fit.exponents[signed].round()).numbers, 1 + signed)
    while steps := _roundings(fit, keeps_last):
        # The steps take the law to be linear in its numbers. If they lead too far for that, the first may still do.
        counts = dict.fromkeys((len(steps), len(steps) // 2 or 1, 1))
        tried = (_held(fit, steps[count - 1][1], [place for place, _ in steps[:count]]) for count in counts)
        simpler = next((each for each in tried if cost_of(each) < cost_of(fit)), None)
        if simpler is None:
            break
        fit = simpler
    return fit


def simplest(fit: ProductFit) -> ProductFit:
    """The fit with round numbers, and with its last factor kept.

    The exponent and the k of 1 + k·e can make up for each other, so that neither seems round by itself. Such a factor
    is also tried as it stands, and under a root.
    """
    starts = [fit]
    if fit.factors[-1].form is ONE_PLUS:
        with_free_k = replace(fit, are_free=np.r_[fit.are_free[:-1], True])
        exponents = np.copysign([1, 0.5], fit.exponents[-1])
        starts += [with_free_k.holding([len(fit.factors)], [exponent]).fitted() for exponent in exponents]
    near = [start for start in starts if start.misfit < fit.misfit + 2 * fit.seen.charge]
    return min((with_round_numbers(start, keeps_last=True) for start in near or starts), key=cost_of)


def _held(fit: ProductFit, numbers: np.ndarray, places: list[int] | np.ndarray) -> ProductFit:
    held = fit.at(numbers).holding(places, numbers[places])
    return held.with_only(held.exponents != 0).fitted()


def _roundings(fit: ProductFit, keeps_last: bool) -> list[tuple[int, np.ndarray]]:
    """One after another, the place of the number that is best rounded, and all the numbers after that."""
    numbers = fit.numbers
    covariance = fit.covariance
    count = len(fit.factors)
    steps = []
    places = np.flatnonzero(fit.are_free)[1:].tolist()
    of_exponents = [place for place in places if place <= count]
    of_ks = [place for place in places if place > count]
    for free in (of_exponents, of_ks):  # a k has its column's units, and so is seldom round
        while free:
            gain, place, value = max(
                _best_rounding(fit, place, numbers[place], covariance[place, place], keeps_last) for place in free
            )
            if not gain > 0:
                break
            moves = covariance[place] / covariance[place, place]
            numbers = numbers + moves * (value - numbers[place])
            numbers[place] = value
            covariance = covariance - np.outer(moves, covariance[place])
            covariance[place] = covariance[:, place] = 0
            free.remove(place)
            steps.append((place, numbers))
    return steps


def _best_rounding(
    fit: ProductFit, place: int, number: float, variance: float, keeps_last: bool
) -> tuple[float, int, float]:
    """What the best round value for the number at this place gains, the place, and that value."""
    may_drop = not keeps_last or place != len(fit.factors)
    return max(
        (saving * fit.seen.charge - (value - number) ** 2 / abs(2 * variance), place, value)
        for value, saving in _savings(fit, place, number, may_drop)
    )


def _savings(fit: ProductFit, place: int, number: float, may_drop: bool) -> list[tuple[float, float]]:
    """The round values for the number at this place, and the charges that each saves."""
    count = len(fit.factors)
    if place > count:
        form = fit.factors[place - 1 - count].form
        return [(math.log(size), 1 - share) for size, share in form.round_numbers.items()]
    factor = fit.factors[place - 1]
    savings = [(value, 1 - share) for value, share in _round_exponents(factor, number).items()]
    return [*savings, (0.0, 1 + factor.length(fit.seen.quantities))] if may_drop else savings


def _round_exponents(factor: Factor, exponent: float) -> dict[float, float]:
    """The round exponents near this one, each with its share of a charge."""
    if factor.form is EXPONENTIAL:
        return {math.copysign(size, exponent): share for size, share in factor.form.round_numbers.items()}
    of_height = 0 if factor.form is PLAIN else max(abs(exponent) - 1, 0) * _SHARE_OF_A_HIGHER_POWER
    nearest = {round(exponent * parts, 0) / parts: min(share + of_height, 1) for parts, share in reversed(_FRACTIONS)}
    return {value: share for value, share in nearest.items() if value} or {math.copysign(1, exponent): 0}


def _share_of(value: float, shares: dict[float, float]) -> float:
    return shares[min(shares, key=lambda other: abs(other - value))]
