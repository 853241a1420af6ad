"""Choosing, from a finished search, the kernels that will predict."""

from collections import Counter

import numpy as np

from kernevo.errors import InputError, warn
from kernevo.kernels.atoms import Matern
from kernevo.model.fitted import Blended
from kernevo.search.blending import blend_weights
from kernevo.search.candidates import Candidate, Proposal, ranked
from kernevo.search.loop import Search
from kernevo.search.scoring import UNSCORABLE
from kernevo.svm.solver import Effort, Ending
from kernevo.svm.stopping import Stop

_BLEND_POOL = 48
_BLEND_VALUES = 2**22  # of the whole pool, which is smaller with very many classes
_FEWEST_IN_POOL = 6
_SAFE = Proposal(Matern(2.0, view="standard"), 1.0)


def distinct(search: Search) -> list[Candidate]:
    """Each kernel with its best C, the best first."""
    best = {record.kernel.canonical: record for record in reversed(ranked(search.history))}
    return ranked(list(best.values()))


def blend_pool(search: Search) -> list[Candidate]:
    """The kernels among which a blend is chosen."""
    values_each = len(search.trial.folds.scored) * search.trial.formulation.outputs
    return distinct(search)[: min(_BLEND_POOL, max(_FEWEST_IN_POOL, _BLEND_VALUES // values_each))]


def weighted(search: Search, pool: list[Candidate], most: int, stop: Stop) -> list[tuple[Candidate, float]]:
    known = [(r, values) for r, values in zip(pool, search.values_of(pool, stop), strict=True) if values is not None]
    if len(known) < 2 or known[0][0] is not pool[0]:
        return [(pool[0], 1.0)]
    pairwise = search.trial.formulation.pairwise
    weights = blend_weights([values for _, values in known], search.trial.held, pairwise, most, stop)
    return [(record, float(weight)) for (record, _), weight in zip(known, weights, strict=True) if weight]


def blended(search: Search, most: int, stop: Stop, is_given: bool) -> tuple[Proposal, float, list[Blended], np.ndarray]:
    """The best candidate and its score, the blend, and the blend's held-out values."""
    if search.best:
        chosen = weighted(search, blend_pool(search)[: None if most > 1 else 1], most, stop)
        parts = search.values_of([record for record, _ in chosen], stop)
        if all(part is not None for part in parts):
            values = np.tensordot([weight for _, weight in chosen], np.array(parts), 1)
            blend = [Blended(record.kernel, record.C, weight) for record, weight in chosen]
            return search.best.proposal, search.best.score, blend, values
    best, values = _last_resort(search, is_given)
    score = search.best.score if search.best else search.trial.scoring.score(values, search.trial.held)
    return best, score, [Blended(best.kernel, best.C, 1.0)], values


def _last_resort(search: Search, is_given: bool) -> tuple[Proposal, np.ndarray]:
    """With no finished candidate, a few solver steps on the given kernel or a safe one still give a model."""
    if search.first is None:
        raise KeyboardInterrupt
    reasons = [record.reason for record in search.history]
    if not search.best and (refusal := next((reason for reason in reasons if reason.startswith(UNSCORABLE)), None)):
        raise InputError(f"No candidate was usable: {refusal}")
    best = search.best.proposal if search.best else search.first if is_given else _SAFE
    if best is _SAFE:
        statuses = Counter(record.status for record in search.history)
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "none was finished"
        warn(f"No candidate was usable ({counts}), so the model is a default kernel. Give the search a larger budget.")
    effort = Effort(search.trial.tol, min(search.trial.iterations, 2000), search.trial.memory)
    values, ending = search.trial.evaluator.held_out_values(best, effort, persist=True)
    if ending == Ending.NON_FINITE:
        raise InputError(f"Cannot fit {best.kernel}: {ending.reason}. Lower its degree or gamma.")
    return best, values
