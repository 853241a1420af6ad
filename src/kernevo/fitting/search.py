"""search: the strategy's candidates, cross-validated on a sample of the rows."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.data.splits import Splitting
from kernevo.errors import notify, warn
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.plan import PILOT_SHARE, Plan
from kernevo.kernels.printing import rounded
from kernevo.model.losses import Deviance, Pinball, SquaredError
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Proposal
from kernevo.search.deriving.derivation import Derivation, is_found_exactly
from kernevo.search.evaluator import Objective
from kernevo.search.evolution.base_kernels import generic_kernel
from kernevo.search.loop import Budget, Search
from kernevo.search.setting import Setting
from kernevo.svm.blockwise import Blockwise
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.solver import SolverOptions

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
#: Multiplies ε and the tolerance for hashed features. Each row then has features of its own, which a wide tube would
#: leave unlearned.
_SLACK_WITH_FEATURE_IDS = 0.3

_VARIANCE_AT_UNIT_C = 0.1  # under a deviance, the prior variance of the log mean that a C of 1 stands for
_LOOSEST_TOL_OF_A_LOG = 0.03
_FALL_OF_C = 10  # a given C that does not converge is divided by this


def search(
    data: TrainingData,
    plan: Plan,
    derivations: Sequence[Derivation],
    configuration: Configuration,
    context: Context,
    is_interrupted: bool = False,
) -> Search:
    """Runs the strategy on the plan's rows, until it, the budget or the user ends it."""
    strategy = configuration.strategy
    objective = _objective(data, plan, configuration, context)
    seeds = configuration.seeds
    if context.checkpoint:
        context.checkpoint.match(objective)
        seeds += context.checkpoint.inherited
    count = configuration.most_candidates(len(seeds))
    if data.series and configuration.may_stop_early:  # it ends after a few candidates, so no count shows its progress
        count = None
    deadline = time.monotonic() if is_interrupted else context.deadline_after(plan.search_share)
    are_laws_complete = all(each.law and each.law.is_complete for each in derivations)
    setting = replace(
        setting_for(objective, len(data), configuration, context.rng("strategy")),
        seeds=seeds,
        deadline=deadline if count is None else None,
        is_preliminary=plan.has_pool,
        derived=[derivation.columns for derivation in derivations],
        has_law=is_found_exactly(derivations) and are_laws_complete and not configuration.time_column,
        threads=context.threads,
    )
    result = Search(objective, context.executor, context.progress, context.checkpoint, configuration.C)
    result.run(strategy.propose(setting), Budget(count, deadline))
    while result.C and result.C > 1 and _is_C_too_large(result, configuration):
        result = Search(objective, context.executor, context.progress, context.checkpoint, result.C / _FALL_OF_C)
        result.run(strategy.propose(setting), Budget(count, deadline))
    if result.C != configuration.C:
        notify(f"The solver does not converge with a C of {configuration.C:g}, so the model has {result.C:g}.")
    result.interrupted |= is_interrupted
    ran_out_of_time = deadline is not None and len(result.history) != count and not result.interrupted
    for shortcoming in strategy.shortcomings(setting, result.history, ran_out_of_time):
        warn(shortcoming)
    return result


def _is_C_too_large(search: Search, configuration: Configuration) -> bool:
    """Whether no solve converged for a GLM with next to no penalty.

    SMO's steps grow with C, long after the solution has ceased to change.
    """
    is_kernel_given = configuration.strategy.fallback is not None
    has_failed = bool(search.history) and all(each.status == "not_converged" for each in search.history)
    return is_kernel_given and has_failed and not isinstance(search.objective.data.loss, SquaredError)


def setting_for(
    objective: Objective, table_rows: int, configuration: Configuration, rng: np.random.Generator
) -> Setting:
    return Setting(
        data=objective.data,
        folds=objective.folds,
        rng=rng,
        table_rows=table_rows,
        time_column=configuration.time_column,
        C_at_unit_noise=objective.solver.formulation.C_at_unit_noise(objective.data),
        is_C_given=configuration.C is not None,
        may_stop_early=configuration.may_stop_early,
    )


def class_weights_for(data: TrainingData, configuration: Configuration) -> np.ndarray:
    """The user's class weights, multiplied by the method's own."""
    rules = configuration.rules
    if not data.n_classes:
        return configuration.class_weight
    if rules.sampling.undersamples:  # the sample's rows are weighted back to the true rate, which this undoes
        return configuration.class_weight * data.balancing_weights
    rebalancing = 0.0 if configuration.is_class_weight_given else rules.svm.rebalancing
    balancing = data.balancing_weights**rebalancing
    return configuration.class_weight * (balancing / (balancing @ data.shares))


def _objective(data: TrainingData, plan: Plan, configuration: Configuration, context: Context) -> Objective:
    sample = data.at_true_rate(plan.rows)
    rules = configuration.rules
    pairwise = configuration.scoring.uncalibrated.pairwise
    formulation = Formulation(class_weights_for(data, configuration), pairwise, huber_width=rules.svm.huber_width)
    objective = Objective(
        data=sample,
        folds=plan.folds,
        solver=rules.svm.solver(formulation),
        scoring=configuration.scoring,
        tol=rules.tol,
        iterations=max(rules.steps * max(len(sample), _FEWEST_COUNTED_ROWS), _FEWEST_ITERATIONS),
        mercer=rules.mercer,
        memory=context.memory,
    )
    if data.series:
        return replace(objective, solver=Blockwise(replace(formulation, epsilon=0, huber_width=0)))
    if isinstance(data.loss, Deviance):
        formulation, tol = for_deviance(data.loss, sample.weight)
        return replace(objective, solver=rules.svm.solver(formulation), tol=tol)
    if isinstance(data.loss, Pinball):
        formulation = replace(formulation, epsilon=0)
    if data.n_classes or not rules.svm.follows_noise:
        return replace(objective, solver=rules.svm.solver(formulation))
    pilot_solver = rules.svm.solver(replace(formulation, epsilon=_PILOT_EPSILON, huber_width=0))
    pilot_folds = objective.folds
    if configuration.time_column:  # a generic kernel's forecasts say nothing of the noise
        pilot_folds = Splitting(sample.splitting.groups).folds(sample.strata, rules.folds, context.rng("pilot"))
    generic = Proposal(generic_kernel(sample.features, "weights"), _PILOT_C / sample.weight.mean())
    pilots = (*configuration.strategy.pilots, generic)
    if pilot_folds is not objective.folds:  # counterparts belong to the search's folds
        pilots = tuple(replace(pilot, counterparts=()) for pilot in pilots)
    noise = _noise(
        replace(objective, data=sample.as_gaussian(), solver=pilot_solver, folds=pilot_folds), pilots, context
    )
    has_feature_ids = any(space.has_feature_ids for space in generic.kernel.spaces)
    slack = noise * (_SLACK_WITH_FEATURE_IDS if has_feature_ids else 1.0)
    epsilon = _EPSILON_IN_NOISE * slack if formulation.epsilon else 0.0
    formulation = replace(formulation, epsilon=epsilon, huber_width=rules.svm.huber_width * noise)
    return replace(objective, solver=rules.svm.solver(formulation), tol=_TOL_IN_NOISE * slack)


def for_deviance(loss: Deviance, weight: np.ndarray) -> tuple[Formulation, float]:
    """The formulation and the tolerance for rows with these weights."""
    variance = loss.dispersion / weight.mean()
    tol = float(np.clip(_TOL_IN_NOISE * np.sqrt(variance), _TOL_IN_NOISE * _LEAST_NOISE, _LOOSEST_TOL_OF_A_LOG))
    return Formulation(np.empty(0), epsilon=0, huber_width=variance / _VARIANCE_AT_UNIT_C), tol


def _noise(objective: Objective, pilots: tuple[Proposal, ...], context: Context) -> float:
    """The least out-of-fold error of the pilots."""
    errors = []
    with Stop(context.deadline_after(PILOT_SHARE)) as stop:
        options = SolverOptions(_PILOT_TOL, objective.iterations, context.memory, stop=stop)
        for pilot in pilots:
            residuals = objective.evaluator.cross_validate(pilot, options).values[:, 0] - objective.validation.y
            errors.append(np.sqrt(np.average(np.square(residuals), weights=objective.validation.weight)))
    return rounded(np.clip(np.nan_to_num(errors, nan=1).min(), _LEAST_NOISE, 1))
