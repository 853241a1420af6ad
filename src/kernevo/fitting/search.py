"""search: the strategy's candidates, cross-validated on a sample of the rows."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kernevo.data.splits import FEWEST_ROWS_FOR_STRUCTURE, Splitting
from kernevo.errors import warn
from kernevo.fitting.configuration import Configuration, Context
from kernevo.search.blending import row_losses
from kernevo.search.candidates import Proposal, rounded
from kernevo.search.evaluator import Objective
from kernevo.search.loop import Budget, Proposals, Search
from kernevo.search.methods.auto import Auto
from kernevo.search.methods.base import Setting, Strategy
from kernevo.search.methods.string_shapes import generic_kernel
from kernevo.search.pacing import affords_both_searches, affords_ranks, affords_structure
from kernevo.search.structure.archipelago import Archipelago
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.solver import SolverOptions
from kernevo.svm.stopping import Stop

# Shares of the time that is left. The more rows the search did not see, the more the later steps need.
_PILOT_SHARE = 0.2
_SHARE_ON_ALL_ROWS = 0.85
_MOST_SHARE_ON_A_SAMPLE = 0.7
_LEAST_SHARE_ON_A_SAMPLE = 0.25
_SHARE_ON_A_LARGE_TABLE = 0.12

_FOLDS_OF_A_LARGE_TABLE = 3
_CANDIDATES_ON_A_LARGE_TABLE = 96  # given no budget
_SEPARABLE = 0.4  # the log loss over the classes' entropy

# A small table still needs so many solver steps.
_FEWEST_COUNTED_ROWS = 500
_FEWEST_ITERATIONS = 15_000

# The noise of a regression is a pilot model's out-of-fold error, in standard deviations of the target.
_PILOT_EPSILON = 0.03
_PILOT_TOL = 0.01
_PILOT_C = 4.0
_LEAST_NOISE = 0.003  # a narrower tube would be lost in the rounding of float32
_EPSILON_IN_NOISE = 0.15
_TOL_IN_NOISE = 0.15
_SLACK_ON_STRINGS = 0.3  # times those two: each row has features of its own to teach, which slack would leave unlearned


def search(
    data: TrainingData,
    sample: TrainingData,
    strategy: Strategy,
    configuration: Configuration,
    context: Context,
    is_interrupted: bool = False,
    is_large: bool = False,
) -> Search:
    """Runs the strategy on a sample of the data, until it, the budget or the user ends it.

    On a table that `is_large` it only finds finalists on all columns. Those seldom win for numbers, so one split does.
    """
    n_folds = configuration.rules.folds
    if is_large:
        n_folds = _FOLDS_OF_A_LARGE_TABLE if data.n_classes else None
    objective = _objective(data, sample, n_folds, strategy, configuration, context)
    seeds = configuration.seeds
    if context.checkpoint:
        context.checkpoint.match(objective)
        seeds += context.checkpoint.inherited
    has_ranks = affords_ranks(configuration.time_limit, data)
    has_structure = has_ranks and not is_large and affords_structure(configuration.time_limit, sample)
    count = replace(configuration, strategy=strategy).most_candidates(len(seeds))
    # A forecast needs its trend, and a checkpoint may resume with more time.
    may_defer = count is None and not configuration.time_column and not context.checkpoint
    result = Search(objective, context.executor, context.progress, context.checkpoint)
    setting = Setting(
        data=objective.data,
        rng=context.rng("strategy"),
        seeds=seeds,
        may_stop_early=configuration.may_stop_early,
        affords_ranks=has_ranks,
        time_column=configuration.time_column,
        search=result if has_structure else None,
        defers_structure=may_defer and not affords_both_searches(configuration.time_limit, sample),
        is_C_given=configuration.C is not None,
        n_rows=len(data),
    )
    share = _SHARE_ON_ALL_ROWS
    if len(sample) < len(data) and not configuration.rules.sampling.undersamples:
        share = max(_LEAST_SHARE_ON_A_SAMPLE, _MOST_SHARE_ON_A_SAMPLE * (len(sample) / len(data)) ** 0.5)
    if is_large:
        share = _SHARE_ON_A_LARGE_TABLE
    proposals = with_C(strategy.propose(setting), configuration.C)
    if is_large and configuration.may_stop_early:
        proposals = _few_unless_separable(proposals, result, _CANDIDATES_ON_A_LARGE_TABLE + len(seeds))
    deadline = time.monotonic() if is_interrupted else context.deadline_after(share)
    result.run(proposals, Budget(count, deadline))
    result.interrupted |= is_interrupted
    if isinstance(strategy, Auto) and not is_large and deadline is not None and len(result.history) != count:
        _warn_if_structure_was_left_out(result, configuration)
    is_short = objective.folds.train.sum(axis=1).min() < FEWEST_ROWS_FOR_STRUCTURE
    if isinstance(strategy, Auto) and configuration.time_column and is_short:
        warn(f"A fold has under {FEWEST_ROWS_FOR_STRUCTURE} earlier rows, too few to search for a trend or cycles.")
    return result


def _warn_if_structure_was_left_out(result: Search, configuration: Configuration) -> None:
    if result.interrupted or not Archipelago.suits(result) or any(candidate.twins for candidate in result.history):
        return
    missed = "a trend, cycles or terms" if configuration.time_column else "terms"
    warn(f"The time limit (--time) left no room to search for {missed} on named columns.")


def are_classes_separable(search: Search) -> bool:
    """Whether the best candidate leaves little of their entropy. A better kernel then gains much, at little cost."""
    validation = search.objective.validation
    if not validation.n_classes or not search.best:
        return False
    (values,) = search.values_of([search.best])
    if values is None:
        return False
    losses = row_losses(values, validation, search.objective.solver.formulation.pairwise)
    return bool(validation.weight @ (losses + _SEPARABLE * np.log(validation.shares[validation.y])) < 0)


def _few_unless_separable(proposals: Proposals, search: Search, most: int) -> Proposals:
    with suppress(StopIteration):
        batch = next(proposals)
        while len(search.history) + len(batch) < most or are_classes_separable(search):
            batch = proposals.send((yield batch))
        if len(search.history) < most:
            yield batch[: most - len(search.history)]


def with_C(proposals: Proposals, C: float | None) -> Proposals:
    """The same proposals, each with this C if there is one."""
    candidates = None
    while True:
        try:
            batch = next(proposals) if candidates is None else proposals.send(candidates)
        except StopIteration:
            return
        candidates = yield [replace(proposal, C=float(C or proposal.C)) for proposal in batch]


def class_weights_for(data: TrainingData, configuration: Configuration) -> np.ndarray:
    """The user's class weights, with the method's own."""
    rules = configuration.rules
    if not data.n_classes:
        return configuration.class_weight
    if rules.sampling.undersamples:  # the sample's rows are weighted back to the true rate, which this undoes
        return configuration.class_weight * data.balancing_weights
    rebalancing = 0.0 if configuration.is_class_weight_given else rules.svm.rebalancing
    balancing = data.balancing_weights**rebalancing
    return configuration.class_weight * (balancing / (balancing @ data.shares))


def _objective(
    data: TrainingData,
    sample: TrainingData,
    n_folds: int | None,
    strategy: Strategy,
    configuration: Configuration,
    context: Context,
) -> Objective:
    rules = configuration.rules
    pairwise = configuration.scoring.uncalibrated.pairwise
    formulation = Formulation(class_weights_for(data, configuration), pairwise, huber_width=rules.svm.huber_width)
    objective = Objective(
        data=sample,
        folds=sample.folds(n_folds, context.rng("folds")),
        solver=rules.svm.solver(formulation),
        scoring=configuration.scoring,
        tol=rules.tol,
        iterations=max(rules.steps * max(len(sample), _FEWEST_COUNTED_ROWS), _FEWEST_ITERATIONS),
        mercer=rules.mercer,
        memory=context.memory,
    )
    if data.n_classes or not rules.svm.follows_noise:
        return objective
    pilot_solver = rules.svm.solver(replace(formulation, epsilon=_PILOT_EPSILON, huber_width=0))
    pilot_folds = objective.folds
    if configuration.time_column:  # a generic kernel's forecasts say nothing of the noise
        pilot_folds = Splitting(sample.splitting.groups).folds(sample.strata, rules.folds, context.rng("pilot"))
    noise = _noise(replace(objective, solver=pilot_solver, folds=pilot_folds), strategy, context)
    slack = noise * (_SLACK_ON_STRINGS if configuration.has_strings else 1.0)
    formulation = replace(formulation, epsilon=_EPSILON_IN_NOISE * slack, huber_width=rules.svm.huber_width * noise)
    return replace(objective, solver=rules.svm.solver(formulation), tol=_TOL_IN_NOISE * slack)


def _noise(objective: Objective, strategy: Strategy, context: Context) -> float:
    """The least out-of-fold error of a generic kernel and of the strategy's own pilots."""
    data = objective.data
    generic = Proposal(generic_kernel(data.features, has_metric=True), _PILOT_C / data.weight.mean())
    errors = []
    with Stop(context.deadline_after(_PILOT_SHARE)) as stop:
        options = SolverOptions(_PILOT_TOL, objective.iterations, context.memory, stop=stop)
        for pilot in (*strategy.pilots, generic):
            residuals = objective.evaluator.cross_validate(pilot, options).values[:, 0] - objective.validation.y
            errors.append(np.sqrt(np.average(np.square(residuals), weights=objective.validation.weight)))
    return rounded(np.clip(np.nan_to_num(errors, nan=1).min(), _LEAST_NOISE, 1))
