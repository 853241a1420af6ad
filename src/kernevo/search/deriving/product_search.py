"""The search for a law that is a product, on one set of rows.

It starts from a power law in the columns. Then it breeds an expression whose curve explains that law's errors, tries
the factors that could stand for the curve, and keeps the best of those while one pays.
"""

from collections.abc import Iterable

import numpy as np

from kernevo.runtime.stopping import Stop
from kernevo.search.deriving.breeding import Breeder
from kernevo.search.deriving.factors import EXPONENTIAL, ONE_PLUS, PLAIN, Factor, logs_of, trials
from kernevo.search.deriving.fitness import Fitness, spanning
from kernevo.search.deriving.monomials import Monomial
from kernevo.search.deriving.noise import Observations
from kernevo.search.deriving.product_fit import ProductFit
from kernevo.search.deriving.product_law import ProductLaw
from kernevo.search.deriving.rounding import cost_of, simplest, with_round_numbers

_MOST_ROUNDS = 3
_EXPRESSIONS = 3  # factors are tried for so many of the fittest expressions
_FITTED = 2  # so many of those factors are fitted
_SUMS = 3  # and so are this many of the form 1 + k·e, in any case
_IN_THE_RUNNING = 3.0  # a fit is simplified only if it is within so many charges of the closest
_LEAST_GAIN = 1.0  # in log likelihood
_STEEPEST_POWER = 10
_SCREENING_ROWS = 300
_RIDGE = 1e-9  # of functions of size 1


def product_on(seen: Observations, breeder: Breeder, stop: Stop) -> ProductLaw:
    """The best product on these rows, whose constant is yet to be fitted.

    If they follow no law, it may have no factor.
    """
    quantities = seen.quantities
    columns = tuple(Factor(PLAIN, ((key, 1),)) for key in quantities.keys if quantities.bases[key].values.all())
    loose = ProductFit.of(seen, columns)
    if (is_steep := np.abs(loose.exponents) > _STEEPEST_POWER).any():  # as growth over some years seems to be
        columns = tuple(
            each._replace(form=EXPONENTIAL) if steep else each for each, steep in zip(columns, is_steep, strict=True)
        )
        loose = ProductFit.of(seen, columns)
    best = with_round_numbers(loose)
    for count in range(_MOST_ROUNDS + 1):
        loose = loose.in_logs()
        held = loose.with_halves()  # or else the columns' free exponents would hide most of a gentle curve
        paying = [monomial for monomial, gain in breeder.fittest(_fitness(held)).items() if gain > 0][:_EXPRESSIONS]
        if not paying or count == _MOST_ROUNDS or stop.is_set:
            break
        arguments = dict.fromkeys([*paying, *(part for each in paying for part in quantities.parts(each))])
        grown = [loose.with_factor(factor) for factor in _promising([held, loose], arguments)]
        least = min(fit.misfit for fit in grown)
        simplified = {fit: simplest(fit) for fit in grown if fit.misfit <= least + _IN_THE_RUNNING * seen.charge}
        winner = min(simplified, key=lambda fit: cost_of(simplified[fit]))
        loose = winner.freed().with_best_softness()
        shortest = min(simplified[winner], with_round_numbers(loose), key=cost_of)
        if cost_of(shortest) > cost_of(best) - _LEAST_GAIN:
            break
        best = shortest
        kept = {factor[:2] for factor in (*columns, *best.factors)}
        loose = loose.with_only([factor[:2] in kept for factor in loose.factors]).fitted()
    lacks_a_curve = bool(paying) and _fitness(best)(paying).max() > 0
    return ProductLaw.of(best, is_complete=not lacks_a_curve and best.signed_targets is not None)


def _fitness(fit: ProductFit) -> Fitness:
    """The fitness of a curve that multiplies this law."""
    return Fitness(fit.seen.quantities, spanning(fit.design), fit.standardised, fit.roots, is_of_a_law=True)


def _promising(fits: list[ProductFit], monomials: Iterable[Monomial]) -> list[Factor]:
    """For each fit, the few factors that would gain most if it were linear in its numbers, and the best sums."""
    seen = fits[0].seen
    factors: list[Factor] = []
    logs = []
    firsts = []
    for form, argument, values, ks in trials(seen.quantities, monomials):
        firsts.append(len(factors))
        factors += [Factor(form, argument, k) for k in ks.tolist()]
        logs.append(logs_of(form, np.outer(ks, values[:_SCREENING_ROWS])))
    lengths = np.repeat([factors[first].length(seen.quantities) for first in firsts], list(map(len, logs)))
    lengths += [factor.form.round_numbers.get(abs(factor.k), 1) for factor in factors]
    promising = []
    for fit in fits:
        gains = _gains(fit, np.vstack(logs)) - seen.charge * lengths
        best_ks = [first + own.argmax() for first, own in zip(firsts, np.split(gains, firsts[1:]), strict=True)]
        ranked = [factors[place] for place in sorted(best_ks, key=lambda place: -gains[place])]
        promising += ranked[:_FITTED] + [factor for factor in ranked if factor.form is ONE_PLUS][:_SUMS]
    return list({factor[:2]: factor for factor in promising}.values())


def _gains(fit: ProductFit, logs: np.ndarray) -> np.ndarray:
    """The gain in log likelihood from each factor, whose `logs` are given for the first rows.

    It is the better of the gain at a round exponent, and the gain at a free one less its charge.
    """
    count = logs.shape[1]
    directions = spanning(fit.design[:count])
    residuals = fit.standardised[:count] - directions @ (directions.T @ fit.standardised[:count])
    functions = logs * fit.roots[:count]
    information = np.square(functions).sum(axis=1) * (1 + _RIDGE) - np.square(functions @ directions).sum(axis=1)
    correlations = functions @ residuals
    exponents = np.array([correlations / information, np.round(2 * correlations / information).clip(-4, 4) / 2])
    explained = np.nan_to_num(exponents * (2 * correlations - exponents * information) / (residuals @ residuals))
    free, of_halves = -len(fit.seen.y) / 2 * np.log1p(-explained.clip(-1, 1 - _RIDGE))
    return np.asarray(np.maximum(free - fit.seen.charge, np.where(exponents[1], of_halves, -np.inf)))
