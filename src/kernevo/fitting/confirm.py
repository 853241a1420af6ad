"""confirm: after a search on a sample, its best few and their neighbours are evaluated again on more rows."""

import time
from dataclasses import replace

import numpy as np

from kernevo.data.splits import even_draw
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.sampling import WORTH_A_SECOND_STAGE
from kernevo.fitting.search import with_C
from kernevo.fitting.select import blend_members, blend_pool, distinct, formula_of
from kernevo.search.candidates import Candidate, ranked
from kernevo.search.loop import Budget, Proposals, Search
from kernevo.search.methods.base import Strategy
from kernevo.svm.data import TrainingData
from kernevo.svm.hashed_leaves import rows_that_stay_whole
from kernevo.svm.stopping import Stop

CONFIRMING_ROWS = 12_000  # whose Gram matrix a thread can cache

_FOLDS = 3  # on so many rows, more would cost time and add little
_FINALISTS = 6
_FINALISTS_FROM_THE_BLEND = 4
_FINALISTS_WITHOUT_A_BLEND = 3
_FINALISTS_WITHOUT_A_METRIC = 2  # a small sample favours learned metrics, so the best others get their chance too
_REFINING_ROUNDS = 3
# Shares of the time that is left.
_BLENDING_SHARE = 0.2
_CONFIRMING_SHARE = 0.4


def confirm(
    search: Search,
    searched_rows: np.ndarray,
    data: TrainingData,
    strategy: Strategy,
    configuration: Configuration,
    context: Context,
) -> Search | None:
    """A second, short search on as many rows as is affordable; or None if that is too few more than the first saw."""
    context.progress.stage("Confirming the finalists on more rows")
    n_rows = affordable_rows(search, min(CONFIRMING_ROWS, len(data)), context)
    if n_rows is None:
        return None
    finalists = _finalists(search, configuration, context)
    if configuration.has_strings:
        n_rows = min(n_rows, max(rows_that_stay_whole(each.kernel for each in finalists), len(searched_rows)))
    rows = even_draw(data.strata, n_rows, context.rng("confirmation"))
    sample = data.at_true_rate(rows)
    rng = context.rng("confirming folds")
    if any(finalist.twins for finalist in finalists):  # a twin is honest only on the fold that it was made for
        folds = data.splitting.extended(search.objective.folds, searched_rows, data.strata, rng).among(rows)
        if not folds.is_usable.all():
            return None
    else:
        folds = sample.splitting.without_count().folds(sample.strata, _FOLDS, rng)
    iterations = configuration.rules.steps * len(sample)
    objective = replace(search.objective, data=sample, folds=folds, iterations=iterations, mercer=False)
    objective = replace(objective, keeps_distances=not configuration.has_strings)  # the strings' sums take the room
    search.objective = search.objective.without_caches()
    confirmation = Search(objective, context.executor)
    proposals = with_C(_refined(finalists, confirmation, strategy), configuration.C)
    confirmation.run(proposals, Budget(deadline=context.deadline_after(_CONFIRMING_SHARE)))
    return confirmation


def affordable_rows(search: Search, most: int, context: Context) -> int | None:
    """A candidate takes time in the square of its rows."""
    if context.deadline is None:
        return most
    searched_rows = len(search.objective.data)
    seconds_taken = float(np.mean([candidate.seconds for candidate in ranked(search.history)[:_FINALISTS]]))
    seconds_each = _CONFIRMING_SHARE * max(context.deadline - time.monotonic(), 0) * context.threads / _FINALISTS
    affordable = int(searched_rows * np.sqrt(seconds_each / max(seconds_taken, 1e-6)))
    if affordable < min(most, WORTH_A_SECOND_STAGE * searched_rows):
        return None
    return min(most, affordable)


def _finalists(search: Search, configuration: Configuration, context: Context) -> list[Candidate]:
    with Stop(context.deadline_after(_BLENDING_SHARE)) as stop:
        formula = formula_of(search, configuration.rules, stop)
        if configuration.ensemble_size == 1:
            best = [formula, *search.contenders()[:_FINALISTS_WITHOUT_A_BLEND]]
        else:
            pool = blend_pool(search, formula)
            members = blend_members(search, pool, _FINALISTS_FROM_THE_BLEND, stop)
            best = list(dict.fromkeys([*members, *pool]))[:_FINALISTS]
    return list(dict.fromkeys([*best, *_without_metric(search)[:_FINALISTS_WITHOUT_A_METRIC]]))


def best_blended(search: Search, most: int, configuration: Configuration, context: Context) -> list[Candidate]:
    """The best candidate, those that add most to it in a blend, and for classes the best that has no metric."""
    assert search.best
    if configuration.ensemble_size == 1:
        return [search.best]
    with Stop(context.deadline_after(_BLENDING_SHARE)) as stop:
        members = blend_members(search, blend_pool(search, search.best), most, stop)
    plain = _without_metric(search)[:1] if search.objective.data.n_classes else []
    return list(dict.fromkeys([*members, *plain]))


def _without_metric(search: Search) -> list[Candidate]:
    return [candidate for candidate in distinct(search) if not candidate.kernel.sees_labels]


def _refined(finalists: list[Candidate], confirmation: Search, strategy: Strategy) -> Proposals:
    """The finalists; then the leader's neighbours; and the formula's, or a longer one could win by refinement alone."""
    formula, *_ = yield [candidate.proposal for candidate in finalists]
    leader = confirmation.best
    if leader:
        yield from _climb(leader, strategy)
    if formula is not leader and formula.is_usable:
        yield from _climb(formula, strategy)


def _climb(candidate: Candidate, strategy: Strategy) -> Proposals:
    """Its neighbours, and theirs for as long as one of them is better. Twins on strings cost too much for that."""
    is_costly = bool(candidate.twins) and any(space.has_feature_ids for space in candidate.kernel.spaces)
    for _ in range(1 if is_costly else _REFINING_ROUNDS):
        if not (proposals := strategy.refinements(candidate.proposal)):
            return
        neighbours = yield proposals
        best = ranked([candidate, *neighbours])[0]
        if best is candidate:
            return
        candidate = best
