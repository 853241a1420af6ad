"""select: from a finished search, the kernels that will predict."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kernevo.errors import InputError, warn
from kernevo.fitting.calibrate import BlendValues
from kernevo.fitting.contenders import contenders, distinct
from kernevo.fitting.cross_selection import CalibrationRows, calibration_rows
from kernevo.fitting.formula import formula_of, has_signal, trust_in
from kernevo.fitting.name import NamedFormula
from kernevo.model.expansion import Blended
from kernevo.model.summaries import Naming
from kernevo.runtime.stopping import Stop
from kernevo.search.blending import Blender
from kernevo.search.candidates import Candidate, Proposal, finite_or_none
from kernevo.search.deriving.laws import Law
from kernevo.search.evaluator import Objective
from kernevo.search.evolution.base_kernels import generic_kernel
from kernevo.search.loop import Search
from kernevo.search.methods.base import Strategy
from kernevo.search.scorers import UNSCORABLE, UnscorableError
from kernevo.svm.solver import SolverOptions, Status

_BLEND_POOL = 150  # a whole default search, since a weak kernel that errs differently adds more than a near copy
_BLEND_VALUES = 2**22  # the most decision values in the pool, which therefore shrinks with very many classes
_FEWEST_IN_POOL = 6
_LAST_RESORT_ITERATIONS = 2000  # there is no time left, or the user is waiting


@dataclass(frozen=True, eq=False)
class Winners:
    """The formula to read with its score, and the blend that predicts, whose first member it describes.

    `support_share` is about how many of all rows will be support vectors. `blend_score` is None for a blend of one.
    Without `has_signal` the formula is no better than a constant, and outputs keep only the share `trust` of their
    distance from the base rate. If it `fits_closely`, the evidence made a member, and the solver needs more steps.
    There is a `naming` if the search named the formula's terms, and a `law` if that is the whole model.
    """

    best: Proposal
    score: float
    blend: list[Blended]
    support_share: float
    blend_score: float | None = None
    has_signal: bool = True
    fits_closely: bool = False
    trust: float = 1.0
    naming: Naming | None = None
    law: Law | None = None


def select(
    search: Search, named: NamedFormula | None, most: int, least_gain: float, strategy: Strategy, stop: Stop
) -> tuple[Winners, BlendValues, CalibrationRows]:
    """Chooses a blend of at most `most` kernels. Returns it with its out-of-fold values, and with unflattered ones.

    The blend starts from the `named` formula, if there is one.
    """
    objective = search.objective
    validation = objective.validation
    formula = None
    pool: list[Candidate] = []
    blender = None
    if search.best:
        eligible = contenders(search, stop)
        formula = named.candidate if named else formula_of(search, eligible, strategy, stop)
        pool, blender = _blender(search, blend_pool(search, eligible, formula), most, stop)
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
        blend, values = _last_resort(search, formula, strategy.fallback)
        formula_values = values
    has_own_sizes = objective.data.series is not None  # which alone do better than a constant
    is_clear = not strategy.finds_structure or has_own_sizes or has_signal(formula_values, objective)
    trust = 1.0 if is_clear else trust_in(values, objective)
    winners = Winners(
        best=Proposal(named.formula if named else blend[0].kernel, blend[0].C),
        score=formula.score if formula else objective.scoring.score(values, validation),
        blend=blend,
        support_share=objective.solver.formulation.support_share(values, validation),
        blend_score=_score_of(values, objective) if len(blend) > 1 else None,
        fits_closely=any(member.counterparts for member in members),
        has_signal=is_clear,
        trust=trust,
        naming=named.naming if named else None,
    )
    if trust < 1:
        objective = replace(objective, scoring=replace(objective.scoring, trust=trust))
    return winners, BlendValues(values, formula_values, validation), calibration_rows(objective, values, chosen_without)


def blend_pool(search: Search, eligible: list[Candidate], formula: Candidate) -> list[Candidate]:
    """The kernels among which a blend is chosen, with the formula first.

    If the pool cannot hold them all, it has the best, and also a few that the evidence made.
    """
    objective = search.objective
    values_each = len(objective.folds.validation_rows) * objective.solver.formulation.n_outputs
    size = min(_BLEND_POOL, max(_FEWEST_IN_POOL, _BLEND_VALUES // values_each))
    others = [candidate for candidate in distinct(eligible) if candidate.kernel.canonical != formula.kernel.canonical]
    by_evidence = [candidate for candidate in others if candidate.counterparts][: size // _FEWEST_IN_POOL]
    return list(dict.fromkeys([formula, *others[: size - 1], *by_evidence]))


def blend_members(search: Search, pool: list[Candidate], most: int, stop: Stop) -> list[Candidate]:
    """The members of the best blend from the pool. The pool's first candidate is always among them."""
    known, blender = _blender(search, pool, most, stop)
    if blender is None:
        return pool[:1]
    return [known[place] for place in np.flatnonzero(blender.weights(most, stop))]


def _blender(search: Search, pool: list[Candidate], most: int, stop: Stop) -> tuple[list[Candidate], Blender | None]:
    """The candidates that have values, and their blender.

    There is no blender if `stop` leaves the first without values.
    """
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
    if search.first and search.objective.data.series:
        warn("No candidate was scored, so the model is the first formula, untuned. Give the search more time.")
        return search.first
    statuses = Counter(candidate.status for candidate in search.history)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "none was finished"
    warn(f"No candidate was usable ({counts}), so the model is a default kernel. Give the search a larger budget.")
    return Proposal(generic_kernel(search.objective.data.features), C=1.0)
