"""An estimator's parameters, checked and turned into a plan."""

from collections.abc import Callable
from dataclasses import fields
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state

from kernevo.errors import InputError, listed, quoted, warn
from kernevo.estimators.checks import check_positive
from kernevo.kernels import FittedKernel, Kernel, as_kernel
from kernevo.machine import memory_bytes, thread_count
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.search.discovery import Plan
from kernevo.search.methods.base import METHODS, Rules
from kernevo.search.methods.grid import Given
from kernevo.search.scoring import Scoring, known_metric, metric_name, name_of_callable
from kernevo.strategies import Strategy

if TYPE_CHECKING:
    from kernevo.estimators.evolved import Evolved


def as_strategy(method: str | Strategy) -> Strategy:
    if isinstance(method, Strategy):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"Unknown method {quoted(method)}. Use one of {listed(METHODS, 20)}.")
    return METHODS[method]()


def strategy_of(estimator: "Evolved") -> Strategy:
    check_positive("C", estimator.C, optional=True)
    check_positive("time_limit (--time)", estimator.time_limit, optional=True)
    check_positive("max_evaluations (--evaluations)", estimator.max_evaluations, whole=True, optional=True)
    check_positive("ensemble_size (--ensemble-size)", estimator.ensemble_size, whole=True, optional=True)
    strategy = as_strategy(estimator.method)
    return strategy if estimator.kernel is None else Given(strategy, _recipe(estimator.kernel), estimator.C)


def plan_of(estimator: "Evolved", blank: ClassHead | ValueHead, class_weight: np.ndarray, started: float) -> Plan:
    strategy = strategy_of(estimator)
    rules = strategy.rules
    given = estimator.seed_kernels
    seeds = tuple(map(_recipe, [given] if isinstance(given, str | Kernel) else given or ()))
    if seeds and estimator.kernel is not None:
        warn("seed_kernels (--seed-kernel) has no effect beside kernel (--kernel), which is fitted with no search.")
    class_weight_given = getattr(estimator, "class_weight", None)
    return Plan(
        strategy,
        Scoring(_metric(estimator.scoring, rules, isinstance(blank, ClassHead)), blank, rules.native, rules.balanced),
        class_weight,
        seed=seed_of(estimator.random_state),
        ensemble_size=int(estimator.ensemble_size or rules.ensemble_size),
        max_evaluations=estimator.max_evaluations,
        time_limit=estimator.time_limit,
        deadline=estimator.time_limit and started + estimator.time_limit,
        threads=thread_count(estimator.n_jobs),
        memory=memory_bytes(estimator.memory_limit),
        C=estimator.C and float(estimator.C),
        seeds=seeds,
        rebalances=not rules.native and class_weight_given is None,
    )


def _metric(scoring: Any, rules: Rules, is_classes: bool) -> str | Callable[..., float]:
    if scoring is None:
        return rules.metric if is_classes else "neg_mean_squared_error"
    if callable(scoring):
        scoring = known_metric(scoring) or scoring
    return scoring if callable(scoring) else metric_name(str(scoring), is_classes)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        check_positive("random_state (--seed)", random_state, whole=True, zero=True)
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def _recipe(kernel: Kernel | str) -> Kernel:
    kernel = as_kernel(kernel)
    if kernel.is_vector:
        raise InputError(f"{kernel} is a vector, not a kernel.")
    return as_kernel(str(kernel)) if any(isinstance(node, FittedKernel) for node in kernel.nodes()) else kernel


def judging_settings(estimator: "Evolved", plan: Plan) -> dict[str, Any]:
    """As plain values, all that the candidates and their verdicts depend on. The budget is not among them."""
    method, blank, cv = as_strategy(estimator.method), plan.scoring.blank, estimator.cv
    options = {option.name: np.asarray(getattr(method, option.name)).tolist() for option in fields(method)}
    return {
        "method": method.name,
        **{
            name: value if isinstance(value, int | float | list) else str(value)
            for name, value in options.items()
            if name not in ("generations", "patience")
        },
        "metric": name_of_callable(estimator.scoring) if callable(estimator.scoring) else plan.scoring.name,
        "kernel": None if estimator.kernel is None else str(as_kernel(estimator.kernel)),
        "C": plan.C,
        "seed kernels": [str(seed) for seed in plan.seeds] or None,
        "folds": int(cv) if isinstance(cv, Integral) else None if cv is None else "given",
        "class weights": plan.class_weight.tolist() if np.ptp(np.r_[1, plan.class_weight]) else None,
        "positive class": str(blank.classes[blank.positive]) if isinstance(blank, ClassHead) else None,
        "class weights given": getattr(estimator, "class_weight", None) is not None or None,
        "outliers kept": bool(estimator.keep_outliers) or None,
    }


def stated_settings(estimator: "Evolved", plan: Plan) -> dict[str, Any]:
    budget = {
        "most candidates": plan.budget.count and int(plan.budget.count),
        "time limit": estimator.time_limit and float(estimator.time_limit),
        "ensemble size": plan.ensemble_size,
    }
    return {name: value for name, value in (judging_settings(estimator, plan) | budget).items() if value is not None}
