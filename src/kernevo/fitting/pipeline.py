"""A fit, as one line of steps on prepared rows.

plan → derive → search → confirm → name → select → law → fit → calibrate
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from kernevo.errors import notify, warn
from kernevo.fitting.calibrate import BlendValues, calibrate, for_one_split
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.confirm import confirm
from kernevo.fitting.cross_selection import CalibrationRows
from kernevo.fitting.derive import derive
from kernevo.fitting.fit import FinalFit, fit
from kernevo.fitting.law import in_plain_units, law_if_enough
from kernevo.fitting.name import name
from kernevo.fitting.plan import PREPARING_SHARE, SELECTING_SHARE, Plan, plan_for
from kernevo.fitting.search import search
from kernevo.fitting.select import Winners, select
from kernevo.fitting.series import Scales
from kernevo.fitting.solvers import Solvers, measured, unmeasured_solvers
from kernevo.fitting.steadiness import grows_steadily
from kernevo.fitting.totals import balanced
from kernevo.model.expansion import Expansion
from kernevo.model.heads import Head, ValueHead
from kernevo.runtime.machine import map_on_threads
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, ranked
from kernevo.search.deriving.derivation import Derivation
from kernevo.search.evaluator import Objective
from kernevo.search.evolution.archipelago import has_columns_to_name
from kernevo.search.loop import Search
from kernevo.search.setting import Setting
from kernevo.svm.data import TrainingData
from kernevo.svm.hashed_leaves import can_share_sums

_SECONDS_TO_SELECT_WHEN_INTERRUPTED = 0.3
_ROOM_TO_GROW = 100  # steady growth may go on to this many times the largest target


@dataclass(frozen=True, eq=False)
class Run:
    """What a fit found, and how. A pickle leaves out the search's rows.

    Attributes
    ----------
    configuration : Configuration
    seed : int
    objective : Objective
        What the first search maximised.
    history : list of Candidate
    winners : Winners
    solvers : Solvers
    expansion : Expansion
    head, formula_head : Head
        The blend's, and that of its formula alone.
    interrupted : bool
    fitted_rows : int
    is_on_a_sample : bool
        Whether the time limit or the method left the final fit only some of the rows.
    final_seconds : float
        The time that the final fit and its calibration took.
    scales : Scales or None
        Each series' scales, if there are many.
    """

    configuration: Configuration
    seed: int
    objective: Objective
    history: list[Candidate]
    winners: Winners
    solvers: Solvers
    expansion: Expansion
    head: Head
    formula_head: Head
    interrupted: bool
    fitted_rows: int
    is_on_a_sample: bool
    final_seconds: float
    scales: Scales | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"objective": self.objective.without_rows()}


def run(data: TrainingData, configuration: Configuration, context: Context) -> tuple[Run, CalibrationRows]:
    """Finds the kernels for these rows, and fits them. It also gives the rows to conformalize on.

    Ctrl-C ends a step early, and the rest are then quick.
    """
    plan = plan_for(data, configuration, context)
    _tell_of_sample(len(plan.rows), data, configuration, context)
    is_interrupted = False
    derivations: list[Derivation] = []
    sample = data.at_true_rate(plan.rows)
    try:
        configuration = _prepared(data, plan, configuration, context)
        if has_columns_to_name(sample, plan.folds) and not data.series:
            derivations = derive(sample, list(plan.folds.train), configuration, context, needs_a_law=plan.has_pool)
    except KeyboardInterrupt:
        is_interrupted = True
    first_search = search(data, plan, derivations, configuration, context, is_interrupted)
    last_search = _confirmed(first_search, data, plan, configuration, context)
    winners, out_of_fold, calibration_rows = _selected(last_search, len(data), plan, configuration, context)
    history = first_search.history
    if lawful := law_if_enough(derivations, sample, plan.folds, out_of_fold.data, calibration_rows, configuration):
        winners, calibration_rows = lawful
        history = _with_winner(history, winners)
        data, configuration = in_plain_units(data, configuration)
    solvers = unmeasured_solvers(last_search.objective, winners)
    scoring = replace(configuration.scoring, trust=winners.trust)
    if plan.has_pool and last_search is not first_search and not winners.law:
        scoring = for_one_split(scoring)
        winners = replace(winners, fits_closely=True)
        try:
            solvers = measured(solvers, first_search, last_search, len(data), context)
        except KeyboardInterrupt:
            last_search.interrupted = True
    configuration = replace(configuration, scoring=scoring)
    objective = first_search.objective.without_caches()
    is_interrupted = last_search.interrupted
    del first_search, last_search  # their caches make room for the final fit's

    def fit_and_calibrate(is_interrupted: bool) -> Run:
        started = time.monotonic()
        fitted = fit(winners, solvers, data, objective, configuration, context, is_interrupted=is_interrupted)
        heads = calibrate(configuration.scoring, fitted.out_of_fold or out_of_fold)
        head, formula_head = _finished(heads, fitted, data, configuration)
        return Run(
            configuration=configuration,
            seed=context.seed,
            objective=objective,
            history=history,
            winners=replace(winners, law=fitted.law),
            solvers=solvers,
            expansion=fitted.expansion,
            head=head,
            formula_head=formula_head,
            interrupted=is_interrupted,
            fitted_rows=fitted.n_rows,
            is_on_a_sample=fitted.n_rows < len(data),
            final_seconds=time.monotonic() - started,
            scales=fitted.scales,
        )

    context.progress.stage("Fitting the winner")
    return _despite_ctrl_c(fit_and_calibrate, is_interrupted), calibration_rows


def rerun(earlier: Run, data: TrainingData, context: Context, may_split: bool) -> Run:
    """Fits and calibrates the earlier winners on other rows.

    The earlier calibration stays, unless these rows give a new one.
    """
    configuration = earlier.configuration

    def fit_and_calibrate(is_interrupted: bool) -> Run:
        started = time.monotonic()
        fitted = fit(
            earlier.winners, earlier.solvers, data, earlier.objective, configuration, context, is_interrupted, may_split
        )
        heads = earlier.head, earlier.formula_head
        if fitted.out_of_fold:
            heads = calibrate(configuration.scoring, fitted.out_of_fold)
        head, formula_head = _finished(heads, fitted, data, configuration)
        return replace(
            earlier,
            winners=replace(earlier.winners, law=fitted.law),
            expansion=fitted.expansion,
            head=head,
            formula_head=formula_head,
            interrupted=is_interrupted,
            fitted_rows=fitted.n_rows,
            is_on_a_sample=fitted.n_rows < len(data),
            final_seconds=time.monotonic() - started,
            scales=fitted.scales,
        )

    return _despite_ctrl_c(fit_and_calibrate, is_interrupted=False)


def _finished(
    heads: tuple[Head, Head], fitted: FinalFit, data: TrainingData, configuration: Configuration
) -> tuple[Head, Head]:
    """The heads with means that add up, and with room to grow.

    Past the largest target a transform follows its tangent, since growth mostly slows. That limit is raised for steady
    growth, and for many series, whose trend fades by itself unless it is steady.
    """
    head, formula_head = balanced(heads, fitted.in_sample, data, configuration) if fitted.in_sample else heads
    times = data.splitting.times
    if times is None or not isinstance(head, ValueHead) or not isinstance(formula_head, ValueHead):
        return head, formula_head
    if data.series or grows_steadily(times, head.labels(data.y)):
        largest = _ROOM_TO_GROW * head.largest
        return replace(head, largest=largest), replace(formula_head, largest=largest)
    return head, formula_head


def _tell_of_sample(n_rows: int, data: TrainingData, configuration: Configuration, context: Context) -> None:
    if n_rows == len(data):
        return
    if configuration.rules.sampling.undersamples:
        kind = "balanced sample" if data.n_classes else "sample"
        notify(f"As in its paper, this method learns from a {kind} of {n_rows:,} of the {len(data):,} rows.")
    else:
        context.progress.stage(f"Searching on a sample of {n_rows:,} of the {len(data):,} rows")


def _prepared(data: TrainingData, plan: Plan, configuration: Configuration, context: Context) -> Configuration:
    is_C_given = configuration.C is not None
    setting = Setting(data.at_true_rate(plan.rows), plan.folds, context.rng("tuning"), len(data), is_C_given=is_C_given)
    with map_on_threads(context.threads) as parallel_map, Stop(context.deadline_after(PREPARING_SHARE)) as stop:
        return replace(configuration, strategy=configuration.strategy.prepared(setting, stop, parallel_map))


def _confirmed(first: Search, data: TrainingData, plan: Plan, configuration: Configuration, context: Context) -> Search:
    """The confirmation, if one is planned and finds a usable candidate; else the first search."""
    if plan.confirmation is None or not first.best or first.interrupted:
        return first
    try:
        confirmation = confirm(first, data, plan.confirmation, configuration, context)
    except KeyboardInterrupt:
        first.interrupted = True
        return first
    if confirmation is None:
        return first
    first.interrupted = confirmation.interrupted
    return confirmation if confirmation.best else first


def _selected(
    last: Search, n_rows: int, plan: Plan, configuration: Configuration, context: Context
) -> tuple[Winners, BlendValues, CalibrationRows]:
    """Names the terms and chooses the blend. After an interruption the blend is the formula alone."""
    strategy = configuration.strategy
    named = None
    names_terms = configuration.names_terms and not last.objective.data.series  # whose terms all have names already
    most = plan.most_members if last.best and can_share_sums(last.best.kernel, n_rows) else 1
    if not last.interrupted:
        try:
            named = name(last, n_rows, configuration, context) if names_terms else None
            with Stop(context.deadline_after(SELECTING_SHARE)) as stop:
                return select(last, named, most, plan.least_gain, strategy, stop)
        except KeyboardInterrupt:
            last.interrupted = True
    with Stop(time.monotonic() + _SECONDS_TO_SELECT_WHEN_INTERRUPTED) as stop:
        return select(last, named, 1, plan.least_gain, strategy, stop)


def _with_winner(history: list[Candidate], winners: Winners) -> list[Candidate]:
    """A law takes the place of the search's best candidate."""
    scored = ranked(history)
    if not scored:
        return history
    best = scored[0]
    history = list(history)
    proposal = replace(winners.best, generation=best.generation)
    history[best.index] = replace(best, proposal=proposal, score=winners.score)
    return history


def _despite_ctrl_c(fit_and_calibrate: Callable[[bool], Run], is_interrupted: bool) -> Run:
    """Runs the last two steps. If Ctrl-C ends them, it runs them again in the quick way."""
    try:
        result = fit_and_calibrate(is_interrupted)
    except KeyboardInterrupt:
        result = fit_and_calibrate(True)
    if result.interrupted:
        warn("Interrupted: the model is the best so far, fitted on no more rows than the search saw.")
    return result
