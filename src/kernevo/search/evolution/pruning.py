"""Dropping the columns and terms that do not pay for themselves."""

from typing import NamedTuple

from kernevo.kernels import Kernel
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.kernels.series_atoms import Fixed, without_key
from kernevo.runtime.stopping import Stop
from kernevo.search.evolution.forms import is_trend, length_of, says_something

_FAILURES = 3  # after so many parts that do pay, the stronger ones are taken to pay too
_SHARE_OF_CHARGE_IN_A_GROUP = 0.3  # parts dropped together save less, or idle ones could take a useful one with them
_FLAT = 0.01  # a trend may be dropped if its variance is below this, where the target's is 1


class Removable(NamedTuple):
    """A column of one of a term's factors; or, with neither, the whole term."""

    term: int
    factor: int | None = None
    column: str | None = None


def weakest_first(evidence: Evidence[ColumnViews]) -> list[Removable]:
    """The kernel's removable parts, ordered by how far each moves the fitted values."""
    table = evidence.batches[0].rows
    influence = evidence.derivatives.influence
    n_rows = sum(map(len, evidence.batches))
    parts = {}
    for place, (term, (weight, rates)) in enumerate(zip(products_of(evidence.kernel), evidence.places(), strict=True)):
        if is_trend(term, table):
            if len(term.factors) > 1 or influence[weight] <= _FLAT * n_rows:
                parts[Removable(place)] = influence[weight]
            continue
        parts[Removable(place)] = influence[weight]
        for factor, atom in enumerate(term.atoms):
            has_others = len(atom.columns) > 1 or len(without_key(term, table.key).factors) > 1
            if has_others and not isinstance(atom, Fixed):
                for column, value in zip(atom.columns, influence[rates[factor]], strict=True):
                    parts[Removable(place, factor, column)] = value
    return sorted(parts, key=parts.__getitem__)


def without(kernel: Kernel, parts: set[Removable], table: ColumnViews) -> Kernel | None:
    """The kernel without these parts, or None if nothing is left."""
    terms = []
    for place, term in enumerate(products_of(kernel)):
        atoms = []
        for factor, atom in enumerate(term.atoms):
            if kept := [column for column in atom.columns if Removable(place, factor, column) not in parts]:
                atoms.append(table.on(atom, kept))
        if Removable(place) not in parts and (len(atoms) == len(term.atoms) or says_something(atoms)):
            terms.append(Product(term.weight, tuple(atoms)))
    return sum_of(terms) if terms else None


def pruned(evidence: Evidence[ColumnViews], charge: float, stop: Stop) -> Evidence[ColumnViews]:
    """Drops the parts whose loss costs less log evidence than `charge` each.

    It tries the weakest first, many at a time.
    """
    if not evidence.is_sound:
        return evidence
    table = evidence.batches[0].rows
    whole = evidence.kernel
    waiting = weakest_first(evidence)
    dropped: set[Removable] = set()
    count = max(1, len(waiting) // 3)
    failures = 0
    while waiting and failures < _FAILURES and not stop.is_set:
        trial = None
        allowance = 0.0
        if shorter := without(whole, dropped.union(waiting[:count]), table):
            trial = evidence.of_child(shorter)
            saved = length_of(evidence.kernel, table) - length_of(shorter, table)
            allowance = charge * (saved if count == 1 else 1 + _SHARE_OF_CHARGE_IN_A_GROUP * (saved - 1))
        if trial and trial.log_posterior + allowance >= evidence.log_posterior:
            evidence = trial
            dropped.update(waiting[:count])
            waiting = waiting[count:]
            count = max(1, min(count, len(waiting) // 2))
        elif count > 1:
            count //= 2
        else:
            waiting = waiting[1:]
            failures += 1
    return evidence
