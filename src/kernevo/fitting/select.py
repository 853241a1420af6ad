"""select: from a finished search, the kernels that will predict."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kernevo.errors import InputError, warn
from kernevo.fitting.calibrate import OutOfFold
from kernevo.fitting.cross_selection import CalibrationRows, calibration_rows
from kernevo.fitting.formula import has_signal, shortest_of_the_best, trust_in
from kernevo.model.expansion import Blended
from kernevo.search.blending import LEAST_GAIN, Blender
from kernevo.search.candidates import Candidate, Proposal, finite_or_none
from kernevo.search.evaluator import Objective
from kernevo.search.loop import Search
from kernevo.search.methods.string_shapes import generic_kernel
from kernevo.search.rules import Rules
from kernevo.search.scorers import UNSCORABLE, UnscorableError
from kernevo.svm.solver import SolverOptions, Status
from kernevo.svm.stopping import Stop

_BLEND_POOL = 48
_BLEND_VALUES = 2**22  # of the whole pool, which is smaller with very many classes
_FEWEST_IN_POOL = 6
# Of the loss, that a member must gain on a large table, where it costs a long fit.
_LEAST_GAIN_OF_CLASSES = 0.005
_LEAST_GAIN_OF_NUMBERS = 0.02  # which is 1% of the RMSE
_LAST_RESORT_ITERATIONS = 2000  # there is no time left, or the user is waiting


@dataclass(frozen=True, eq=False)
class Winners:
    """The formula to read with its score, and the blend that predicts, of which it is a member.

    `support_share` is about how many of all rows will be support vectors. `blend_score` is None for a blend of one.
    Without `has_signal` the formula is no better than a constant, and outputs keep only the share `trust` of their
    distance from the base rate. If it `is_tuned`, labels made one of the members.
    """

    best: Proposal
    score: float
    blend: list[Blended]
    support_share: float
    blend_score: float | None = None
    has_signal: bool = True
    is_tuned: bool = False
    trust: float = 1.0


def select(
    search: Search, most: int, rules: Rules, fallback: Proposal | None, stop: Stop, is_large: bool = False
) -> tuple[Winners, OutOfFold, CalibrationRows]:
    """Chooses a blend of at most `most` kernels. Returns it with its out-of-fold values, and with unflattered ones."""
    objective = search.objective
    validation = objective.validation
    formula = formula_of(search, rules, stop) if search.best else None
    least_gain = LEAST_GAIN
    if is_large:
        least_gain = _LEAST_GAIN_OF_CLASSES if validation.n_classes else _LEAST_GAIN_OF_NUMBERS
    pool, blender = _blender(search, blend_pool(search, formula), most, stop) if formula else ([], None)
    members: list[Candidate] = []
    chosen_without = None
    if blender:
        weights = blender.weights(most, stop, least_gain)
        places = np.flatnonzero(weights).tolist()
        members = [pool[place] for place in places]
        blend = [Blended(pool[place].kernel, pool[place].C, float(weights[place])) for place in places]
        values = np.sum([float(weights[place]) * blender.values[place] for place in places], axis=0)
        formula_values = blender.values[0]
        if len(pool) > 1 and not stop.is_set:
            chosen_without = partial(blender.chosen_without, most=most, stop=stop, least_gain=least_gain)
    else:
        blend, values = _last_resort(search, formula, fallback)
        formula_values = values
    is_clear = not rules.prefers_short or has_signal(formula_values, objective)
    trust = 1.0 if is_clear else trust_in(values, objective)
    winners = Winners(
        best=Proposal(blend[0].kernel, blend[0].C),
        score=formula.score if formula else objective.scoring.score(values, validation),
        blend=blend,
        support_share=objective.solver.formulation.support_share(values, validation),
        blend_score=_score_of(values, objective) if len(blend) > 1 else None,
        is_tuned=is_large or any(member.twins for member in members),
        has_signal=is_clear,
        trust=trust,
    )
    if trust < 1:
        objective = replace(objective, scoring=replace(objective.scoring, trust=trust))
    return winners, OutOfFold(values, validation), calibration_rows(objective, values, chosen_without)


def formula_of(search: Search, rules: Rules, stop: Stop) -> Candidate:
    """The formula to read, from a search that has a usable candidate."""
    assert search.best
    return shortest_of_the_best(search, stop) if rules.prefers_short else search.best


def distinct(search: Search) -> list[Candidate]:
    """Each kernel with its best C, the best first."""
    best: dict[str, Candidate] = {}
    for candidate in search.contenders():
        best.setdefault(candidate.kernel.canonical, candidate)
    return list(best.values())


def blend_pool(search: Search, formula: Candidate) -> list[Candidate]:
    """The kernels among which a blend is chosen, with the formula first.

    The best few are often near copies of one another, so those that the search for structure made have a place too.
    """
    objective = search.objective
    values_each = len(objective.folds.validation_rows) * objective.solver.formulation.n_outputs
    size = min(_BLEND_POOL, max(_FEWEST_IN_POOL, _BLEND_VALUES // values_each))
    others = [candidate for candidate in distinct(search) if candidate.kernel.canonical != formula.kernel.canonical]
    twinned = [candidate for candidate in others if candidate.twins][: size // _FEWEST_IN_POOL]
    return list(dict.fromkeys([formula, *others[: size - 1], *twinned]))


def blend_members(search: Search, pool: list[Candidate], most: int, stop: Stop) -> list[Candidate]:
    """Those of the best blend from the pool. The pool's first is one."""
    known, blender = _blender(search, pool, most, stop)
    if blender is None:
        return pool[:1]
    return [known[place] for place in np.flatnonzero(blender.weights(most, stop))]


def _blender(search: Search, pool: list[Candidate], most: int, stop: Stop) -> tuple[list[Candidate], Blender | None]:
    """The candidates that have values, and their blender. There is none if `stop` comes before the first's values."""
    if most == 1:  # the others only show what choosing was worth, which does not merit a second evaluation
        pool = [pool[0], *filter(search.has_values, pool[1:])]
    pairs = zip(pool, search.values_of(pool, stop), strict=True)
    known = {candidate: values for candidate, values in pairs if values is not None}
    if pool[0] not in known:
        return [], None
    pairwise = search.objective.solver.formulation.pairwise
    blender = Blender.of(list(known.values()), search.objective.validation, pairwise, stop)
    return list(known)[: len(blender.values)], blender


def _score_of(values: np.ndarray, objective: Objective) -> float | None:
    try:
        return finite_or_none(objective.scoring.score(values, objective.validation))
    except UnscorableError:
        return None


def _last_resort(
    search: Search, formula: Candidate | None, fallback: Proposal | None
) -> tuple[list[Blended], np.ndarray]:
    """With no finished values, a few solver steps on the best kernel, the given one or a safe one give a model."""
    if search.first is None:  # Ctrl-C came before anything was proposed
        raise KeyboardInterrupt
    proposal = formula.proposal if formula else _stand_in(search, fallback)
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
    return Proposal(generic_kernel(search.objective.data.features), C=1.0)
