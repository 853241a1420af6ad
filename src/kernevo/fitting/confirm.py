"""confirm: after a search on a sample, its best few and their neighbours are evaluated again on more rows."""

import time
from dataclasses import replace

import numpy as np

from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.contenders import contenders, distinct
from kernevo.fitting.derive import derive
from kernevo.fitting.formula import formula_of
from kernevo.fitting.plan import (
    CLEAR_GAIN_FROM_ROWS,
    CONFIRMING_SHARE,
    FINALISTS_SHARE,
    POOL_SHARE,
    WORTH_A_SECOND_STAGE,
    Confirmation,
)
from kernevo.fitting.search import setting_for
from kernevo.fitting.select import blend_members, blend_pool
from kernevo.model.losses import SquaredError
from kernevo.runtime.machine import map_on_threads
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, Proposal, loss_of, ranked
from kernevo.search.evaluator import MORE_ITERATIONS_FOR_CLOSE_FITS
from kernevo.search.loop import Budget, Proposals, Search
from kernevo.search.methods.base import Strategy
from kernevo.svm.data import TrainingData
from kernevo.svm.hashed_leaves import rows_that_stay_whole
from kernevo.svm.large.conjugate import ConjugateGradients
from kernevo.svm.smo import SMO

_FAR_BEHIND = 0.1  # a finalist is far behind if its loss exceeds the best by this share
_MOST_STEPS = 3  # the most steps towards one kind of neighbour
_LEAST_GAIN = 0.005  # the share of the loss that a step must gain to be followed by another


def confirm(
    search: Search, data: TrainingData, stage: Confirmation, configuration: Configuration, context: Context
) -> Search | None:
    """A second, short search; or None if time or the folds leave it too few more rows than the first saw."""
    n_searched = len(search.objective.data)
    n_rows = _affordable_rows(search, stage, context)
    if n_rows < min(len(stage.rows), WORTH_A_SECOND_STAGE * n_searched):
        return None
    finalists = _finalists(search, stage.n_finalists, configuration, context)
    n_whole = rows_that_stay_whole(finalist.kernel for finalist in finalists)
    rows = np.sort(stage.rows[: min(n_rows, max(n_whole or n_rows, n_searched))])
    table_folds = stage.extended_folds if any(finalist.counterparts for finalist in finalists) else stage.folds
    folds = table_folds and table_folds.among(rows)
    if not folds or not folds.is_usable.all():
        return None

    search.objective = search.objective.without_caches()
    objective = replace(
        search.objective,
        data=data.at_true_rate(rows),
        folds=folds,
        iterations=configuration.rules.steps * len(rows),
        mercer=False,
        keeps_distances=n_whole is None,  # otherwise the whole matrices of string kernels need that memory
    )
    made = []
    if stage.pool is not None:
        made = _from_pool(data.for_evidence(stage.pool), search, configuration, context)
        objective = replace(
            objective, iterations=objective.iterations * MORE_ITERATIONS_FOR_CLOSE_FITS, keeps_distances=False
        )
        is_squared_error = not data.n_classes and isinstance(data.loss, SquaredError)
        if isinstance(objective.solver, SMO) and is_squared_error:  # close fits to numbers take SMO very many steps
            objective = replace(objective, solver=ConjugateGradients(objective.solver.formulation))

    context.progress.stage("Confirming the finalists on more rows")
    confirmation = Search(objective, context.executor, C=search.C)
    proposals = _refined(made, finalists, configuration.strategy, data)
    confirmation.run(proposals, Budget(deadline=context.deadline_after(CONFIRMING_SHARE)))
    return confirmation


def _affordable_rows(search: Search, stage: Confirmation, context: Context) -> int:
    """How many rows there is time for, if the time of the search's best candidates grows with the rows squared."""
    if context.deadline is None:
        return len(stage.rows)
    taken = float(np.mean([candidate.seconds for candidate in ranked(search.history)[: stage.n_finalists]]))
    seconds = CONFIRMING_SHARE * max(context.deadline - time.monotonic(), 0) * context.threads
    growth = np.sqrt(seconds / (stage.n_finalists + _MOST_STEPS) / max(taken, 1e-6))
    return min(len(stage.rows), int(len(search.objective.data) * growth))


def _finalists(search: Search, count: int, configuration: Configuration, context: Context) -> list[Candidate]:
    """The formula to read and the candidates that add most to it in a blend.

    The best candidates with no learned metric join them, since those gain most from more rows.
    """
    with Stop(context.deadline_after(FINALISTS_SHARE)) as stop:
        eligible = contenders(search, stop)
        pool = blend_pool(search, eligible, formula_of(search, eligible, configuration.strategy, stop))
        members = blend_members(search, pool, min(count, configuration.ensemble_size), stop)
    without_metric = [candidate for candidate in distinct(eligible) if not candidate.kernel.sees_labels]
    best = list(dict.fromkeys([*members, *pool]))[:count]
    return list(dict.fromkeys([*best, *without_metric[: count // 3]]))


def _from_pool(pool: TrainingData, search: Search, configuration: Configuration, context: Context) -> list[Proposal]:
    context.progress.stage("Tuning formulas on the table's neighbourhoods")
    setting = setting_for(replace(search.objective, data=pool), len(pool), configuration, context.rng("neighbourhoods"))
    sample = pool[context.rng("deriving sample").permutation(len(pool))[: configuration.rules.rows]]
    setting = replace(setting, derived=[each.columns for each in derive(sample, [], configuration, context)])
    with Stop(context.deadline_after(POOL_SHARE)) as stop, map_on_threads(context.threads) as parallel_map:
        return configuration.strategy.on_whole_table(setting, stop, parallel_map)


def _refined(made: list[Proposal], finalists: list[Candidate], strategy: Strategy, data: TrainingData) -> Proposals:
    """Proposes the kernels `made` from the pool and the finalists, and then the neighbours of the best.

    Without a pool the formula's neighbours are tried too, or a longer kernel could win by refinement alone.

    A kernel from the pool has the right bandwidths already, and in a regression the right C. If those kernels leave the
    first finalist far behind, the other finalists are not tried. If the extra rows have hardly changed the best score,
    no neighbours are tried.
    """
    proposals = [finalist.proposal for finalist in finalists]
    n_first = 1 if made else len(finalists)
    candidates = yield [*made, *proposals[:n_first]]
    best = max(candidate.score for candidate in candidates)
    is_far_behind = candidates[-1].status == "ok" and candidates[-1].score < best - _FAR_BEHIND * loss_of(best)
    if finalists[n_first:] and not is_far_behind:
        candidates += yield proposals[n_first:]
    earlier = max(finalist.score for finalist in finalists)
    if made and abs(max(each.score for each in candidates) - earlier) < CLEAR_GAIN_FROM_ROWS * loss_of(earlier):
        return
    leaders = ranked(candidates)[:1] + ([] if made else ranked(candidates[:1]))
    for leader in dict.fromkeys(leaders):
        is_made = leader.index < len(made)
        if data.n_classes or not is_made:
            yield from _climb(leader, strategy, keeps_kernel=is_made)


def _climb(best: Candidate, strategy: Strategy, keeps_kernel: bool) -> Proposals:
    """Steps towards each kind of neighbour in turn, for as long as that pays. C never steps back the way it came."""
    first = best
    for way in range(len(strategy.refinements(best.proposal))):
        for _ in range(_MOST_STEPS):
            neighbour = strategy.refinements(best.proposal)[way]
            goes_back = (neighbour.C - best.C) * (best.C - first.C) < 0
            if goes_back or (keeps_kernel and neighbour.kernel != best.kernel):
                break
            (tried,) = yield [neighbour]
            gain = tried.score - best.score if tried.status == "ok" else 0.0
            if gain > 0:
                best = tried
            if gain < _LEAST_GAIN * loss_of(best.score):
                break
