"""select: from a finished search, the kernels that will predict."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from kernevo.errors import InputError, warn
from kernevo.fitting.calibrate import OutOfFold
from kernevo.model.expansion import Blended
from kernevo.search.blending import blend_weights
from kernevo.search.candidates import Candidate, Proposal, ranked
from kernevo.search.loop import Search
from kernevo.search.methods.base import SAFE_PROPOSAL
from kernevo.search.scorers import UNSCORABLE
from kernevo.svm.solver import SolverOptions, Status
from kernevo.svm.stopping import Stop

_BLEND_POOL = 48
_BLEND_VALUES = 2**22  # of the whole pool, which is smaller with very many classes
_FEWEST_IN_POOL = 6
_LAST_RESORT_ITERATIONS = 2000  # there is no time left, or the user is waiting


@dataclass(frozen=True, eq=False)
class Winners:
    """The best single candidate with its score, and the blend that predicts.

    `support_share` is about how many of all rows will be support vectors.
    """

    best: Proposal
    score: float
    blend: list[Blended]
    support_share: float


def select(search: Search, most: int, fallback: Proposal | None, stop: Stop) -> tuple[Winners, OutOfFold]:
    """Chooses a blend of at most `most` kernels. Returns it with its out-of-fold values."""
    objective = search.objective
    blend, values = _blend(search, most, stop) or _last_resort(search, fallback)
    if search.best:
        best = search.best.proposal
        score = search.best.score
    else:
        best = Proposal(blend[0].kernel, blend[0].C)
        score = objective.scoring.score(values, objective.validation)
    support_share = objective.solver.formulation.support_share(values, objective.validation)
    return Winners(best, score, blend, support_share), OutOfFold(values, objective.validation)


def distinct(search: Search) -> list[Candidate]:
    """Each kernel with its best C, the best first."""
    best: dict[str, Candidate] = {}
    for candidate in ranked(search.history):
        best.setdefault(candidate.kernel.canonical, candidate)
    return list(best.values())


def blend_pool(search: Search) -> list[Candidate]:
    """The kernels among which a blend is chosen."""
    objective = search.objective
    values_each = len(objective.folds.validation_rows) * objective.solver.formulation.n_outputs
    return distinct(search)[: min(_BLEND_POOL, max(_FEWEST_IN_POOL, _BLEND_VALUES // values_each))]


def weighted(search: Search, pool: list[Candidate], most: int, stop: Stop) -> dict[Candidate, float]:
    """The members of the best blend from the pool, with their weights."""
    pairs = zip(pool, search.values_of(pool, stop), strict=True)
    known = {candidate: values for candidate, values in pairs if values is not None}
    if len(known) < 2 or pool[0] not in known:
        return {pool[0]: 1.0}
    pairwise = search.objective.solver.formulation.pairwise
    weights = blend_weights(list(known.values()), search.objective.validation, pairwise, most, stop)
    return {candidate: float(weight) for candidate, weight in zip(known, weights, strict=True) if weight}


def _blend(search: Search, most: int, stop: Stop) -> tuple[list[Blended], np.ndarray] | None:
    """None if no candidate is usable, or if `stop` comes before their values are at hand."""
    if not search.best:
        return None
    members = weighted(search, blend_pool(search), most, stop) if most > 1 else {search.best: 1.0}
    values = search.values_of(list(members), stop)
    if any(part is None for part in values):
        return None
    blend = [Blended(candidate.kernel, candidate.C, weight) for candidate, weight in members.items()]
    return blend, np.tensordot(list(members.values()), np.array(values), 1)


def _last_resort(search: Search, fallback: Proposal | None) -> tuple[list[Blended], np.ndarray]:
    """With no finished values, a few solver steps on the best kernel, the given one or a safe one give a model."""
    if search.first is None:  # Ctrl-C came before anything was proposed
        raise KeyboardInterrupt
    proposal = search.best.proposal if search.best else _stand_in(search, fallback)
    objective = search.objective
    options = SolverOptions(objective.tol, min(objective.iterations, _LAST_RESORT_ITERATIONS), objective.memory)
    result = objective.evaluator.cross_validate(proposal, options)
    if result.status == Status.NON_FINITE:
        raise InputError(f"Cannot fit {proposal.kernel}: {result.status.reason}. Lower its degree or gamma.")
    return [Blended(proposal.kernel, proposal.C, 1.0)], result.values


def _stand_in(search: Search, fallback: Proposal | None) -> Proposal:
    for candidate in search.history:
        if candidate.reason.startswith(UNSCORABLE):
            raise InputError(f"No candidate was usable: {candidate.reason}")
    if fallback:
        return fallback
    statuses = Counter(candidate.status for candidate in search.history)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "none was finished"
    warn(f"No candidate was usable ({counts}), so the model is a default kernel. Give the search a larger budget.")
    return SAFE_PROPOSAL
