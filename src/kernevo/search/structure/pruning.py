"""Dropping the columns and terms that do not pay for themselves."""

from typing import NamedTuple

from kernevo.search.structure.evidence import Evidence
from kernevo.search.structure.formula import Formula, Site, Term
from kernevo.search.structure.newton import log_posterior
from kernevo.svm.stopping import Stop

_FAILURES = 3  # after so many parts that do pay, the stronger ones are taken to pay too
_SHARE_OF_CHARGE_IN_A_GROUP = 0.3  # or a group of idle columns could take a useful one with it
_FLAT = 0.01  # the variance of a trend that may be dropped, where the target's is 1


class Part(NamedTuple):
    """A column of a factor; or, with no column, the whole term."""

    site: Site
    column: int | None


def weakest_first(evidence: Evidence) -> list[Part]:
    """By how far each part moves the fitted values."""
    formula = evidence.formula
    influence = evidence.derivatives.influence
    weights, rates = formula.places_in_theta()
    parts = {Part(Site(term, 0), None): influence[place] for term, place in enumerate(weights)}
    n_rows = sum(map(len, evidence.batches))
    for site, factor in formula.sites():
        term = formula.terms[site.term]
        if term.is_trend:
            if len(term.factors) == 1 and parts[Part(site, None)] > _FLAT * n_rows:
                del parts[Part(site, None)]
        elif len(factor.columns) > 1 or len(term.factors) > 1:
            for column, value in zip(factor.columns, influence[rates[site]], strict=True):
                parts[Part(site, column)] = value
    return sorted(parts, key=parts.__getitem__)


def without(formula: Formula, parts: list[Part]) -> Formula:
    terms = []
    for term_place, term in enumerate(formula.terms):
        factors = []
        for factor_place, factor in enumerate(term.factors):
            site = Site(term_place, factor_place)
            if kept := [column for column in factor.columns if Part(site, column) not in parts]:
                factors.append(factor.on(kept))
        if factors and Part(Site(term_place, 0), None) not in parts:
            terms.append(Term(term.log_weight, tuple(factors)))
    return Formula(tuple(terms), formula.log_noise)


def pruned(evidence: Evidence, charge: float, stop: Stop) -> Evidence:
    """Without the parts whose loss costs less log evidence than `charge` each. It tries the weakest, many at a time."""
    whole = evidence.formula
    waiting = weakest_first(evidence)
    dropped: list[Part] = []
    count = max(1, len(waiting) // 3)
    failures = 0
    while waiting and failures < _FAILURES and not stop.is_set:
        shorter = without(whole, dropped + waiting[:count])
        saved = evidence.formula.length - shorter.length
        allowance = charge * (saved if count == 1 else 1 + _SHARE_OF_CHARGE_IN_A_GROUP * (saved - 1))
        trial = evidence.of(shorter) if shorter.terms else None
        if trial and log_posterior(trial) + allowance >= log_posterior(evidence):
            evidence = trial
            dropped += waiting[:count]
            waiting = waiting[count:]
            count = max(1, min(count, len(waiting) // 2))
        elif count > 1:
            count //= 2
        else:
            waiting = waiting[1:]
            failures += 1
    return evidence
