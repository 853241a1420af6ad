"""`confirm` for a large table: formulas that were tuned on its neighbourhoods meet the search's finalists."""

from dataclasses import replace

import numpy as np

from kernevo.data.features import is_sparse
from kernevo.data.splits import Folds, even_draw
from kernevo.fitting import confirm
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.sampling import WORTH_A_SECOND_STAGE
from kernevo.fitting.search import are_classes_separable, with_C
from kernevo.runtime.machine import spread_over
from kernevo.search.candidates import Proposal, loss_of, ranked
from kernevo.search.evaluator import MORE_ITERATIONS_WHEN_TUNED
from kernevo.search.loop import Budget, Proposals, Search
from kernevo.search.methods.auto import Random
from kernevo.search.methods.base import Strategy
from kernevo.search.pacing import affords_neighbourhoods
from kernevo.search.structure.large_table import POOL_ROWS, Found, search_large_table
from kernevo.svm.data import TrainingData
from kernevo.svm.large.conjugate import ConjugateGradients
from kernevo.svm.smo import SMO
from kernevo.svm.stopping import Stop

#: A table with more rows is large: one split of it validates as well as the folds of a small one.
LARGE_ROWS = 6_000

_PARTS = 5  # of the rows, of which one validates
_CONFIRMING_ROWS = 15_000
_POOL_CELLS = 2**24
_FINALISTS_OF_CLASSES = 2  # from the search's blend. For numbers its best is guard enough
_FINALISTS_OF_SEPARABLE_CLASSES = 4
_MOST_STEPS = 3
_LEAST_GAIN = 0.005  # of the loss, for a step to be followed by another
# Shares of the time that is left.
_TUNING_SHARE = 0.3
_CONFIRMING_SHARE = 0.4


def is_large(data: TrainingData, configuration: Configuration, context: Context) -> bool:
    """A search with a checkpoint may resume with more time, and must then keep its folds."""
    rules = configuration.rules
    has_rows = len(data) > max(LARGE_ROWS, WORTH_A_SECOND_STAGE * rules.rows)
    is_affordable = context.checkpoint is not None or affords_neighbourhoods(configuration.time_limit, data)
    has_neighbourhoods = not is_sparse(data.features.matrix) and data.features.strings is None
    return has_rows and rules.tunes_on_neighbourhoods and is_affordable and has_neighbourhoods


def confirm_large_table(
    search: Search, data: TrainingData, strategy: Strategy, configuration: Configuration, context: Context
) -> Search | None:
    """A second, short search, on rows that no formula was tuned on; or None if there is no such split."""
    split = _split(data, context)
    n_rows = confirm.affordable_rows(search, min(_CONFIRMING_ROWS, len(data)), context) or len(search.objective.data)
    rows = even_draw(data.strata, n_rows, context.rng("confirmation"))
    if not split.among(rows).is_usable.all():
        return None
    finalists = _finalists(search, strategy, configuration, context)
    search.objective = search.objective.without_caches()
    found = _found(data, split, search, configuration, context)
    if found.does_time_matter and not data.n_classes:  # a kernel on all columns may win one split, and lose the trend
        finalists = []

    context.progress.stage("Confirming the finalists on more rows")
    solver = search.objective.solver
    if isinstance(solver, SMO) and not data.n_classes:  # close fits to numbers take SMO very many steps
        solver = ConjugateGradients(solver.formulation)
    objective = replace(
        search.objective,
        data=data.at_true_rate(rows),
        folds=split.among(rows),
        solver=solver,
        keeps_distances=False,
        iterations=configuration.rules.steps * len(rows) * MORE_ITERATIONS_WHEN_TUNED,
    )
    confirmation = Search(objective, context.executor)
    proposals = with_C(_refined(found.proposals, finalists, strategy, bool(data.n_classes)), configuration.C)
    confirmation.run(proposals, Budget(deadline=context.deadline_after(_CONFIRMING_SHARE)))
    return confirmation


def _finalists(search: Search, strategy: Strategy, configuration: Configuration, context: Context) -> list[Proposal]:
    """Separable classes get more, each also with other bandwidths, since many rows carry a narrower kernel."""
    if not are_classes_separable(search):
        count = _FINALISTS_OF_CLASSES if search.objective.data.n_classes else 1
        return [candidate.proposal for candidate in confirm.best_blended(search, count, configuration, context)]
    finalists = []
    for candidate in confirm.best_blended(search, _FINALISTS_OF_SEPARABLE_CLASSES, configuration, context):
        reshaped = [each for each in strategy.refinements(candidate.proposal) if each.kernel != candidate.kernel]
        finalists += [candidate.proposal, *reshaped]
    return finalists


def _split(data: TrainingData, context: Context) -> Folds:
    """Of settled folds it is the last, which in time order is the latest."""
    return data.splitting.without_count().folds(data.strata, _PARTS, context.rng("confirming folds"))[-1:]


def _found(data: TrainingData, split: Folds, search: Search, configuration: Configuration, context: Context) -> Found:
    context.progress.stage("Tuning formulas on the table's neighbourhoods")
    train = np.flatnonzero(split.train[0])
    most = min(POOL_ROWS, max(_POOL_CELLS // data.features.width, LARGE_ROWS))
    pool = data[train[even_draw(data.strata[train], most, context.rng("pool"))]]
    huber_width = search.objective.solver.formulation.huber_width
    seed = int(context.rng("neighbourhoods").integers(2**32))
    is_blind = isinstance(configuration.strategy, Random)
    with Stop(context.deadline_after(_TUNING_SHARE)) as stop, spread_over(context.threads) as spread:
        return search_large_table(pool, configuration.time_column, huber_width, seed, stop, is_blind, spread)


def _refined(tuned: list[Proposal], finalists: list[Proposal], strategy: Strategy, has_classes: bool) -> Proposals:
    """All of them; and then the leader's neighbours, each way for as long as that pays.

    A tuned formula has the right bandwidths already, and for numbers the right C.
    """
    candidates = ranked((yield [*tuned, *finalists]))
    if not candidates:
        return
    best = candidates[0]
    is_tuned = best.kernel in [proposal.kernel for proposal in tuned]
    if is_tuned and not has_classes:
        return
    for way in reversed(range(len(strategy.refinements(best.proposal)))):
        for _ in range(_MOST_STEPS):
            neighbour = strategy.refinements(best.proposal)[way]
            if is_tuned and neighbour.kernel != best.kernel:
                break
            (tried,) = yield [neighbour]
            gain = tried.score - best.score if tried.status == "ok" else 0.0
            if gain > 0:
                best = tried
            if gain < _LEAST_GAIN * loss_of(best.score):
                break
