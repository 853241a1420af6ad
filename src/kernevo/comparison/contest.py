"""Running each method on each split."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from kernevo.analysis.captions import blend_text
from kernevo.comparison.holdout import (
    audited,
    estimator_for,
    fitted_on,
    scoring_quietly,
    train_and_test,
    without_copies_of,
)
from kernevo.comparison.results import Comparison, Entry
from kernevo.errors import InputError, listed, notify, quoted, recorded_warnings, warn
from kernevo.estimators.arguments import key_labels, trainable
from kernevo.estimators.audit import with_roles
from kernevo.estimators.baselines import SEASONAL_NAIVE, baseline_outcome, can_forecast, seasonal_naive_outcome
from kernevo.estimators.checks import check_positive
from kernevo.estimators.heads import uncalibrated_head
from kernevo.estimators.parameters import as_strategy, seed_of
from kernevo.estimators.screening import screened
from kernevo.model.heads import ClassHead
from kernevo.model.losses import SQUARED_ERROR, Deviance, Loss
from kernevo.report.scores import Outcome, metric_of, true_codes
from kernevo.runtime.stopping import Stop
from kernevo.search.connection import Connection, Job, connected
from kernevo.search.methods.base import METHODS
from kernevo.search.metric_names import metric_name
from kernevo.search.progress import shown
from kernevo.search.warm_up import compile_search
from kernevo.strategies import Strategy
from kernevo.tables.checks.inputs import with_inputs_chosen
from kernevo.tables.checks.task import asks_for_numbers, infer_task
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.given_labels import groups_of, labels_of
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.columns.new_rows import new_table
from kernevo.tables.columns.schema import Table
from kernevo.tables.columns.targets import is_missing
from kernevo.tables.labelled import Dataset

DEFAULT_METHODS = ("auto", "grid", "logistic", "boosting", "majority")
LEARNERS = ("majority", "logistic", "boosting", SEASONAL_NAIVE)
#: The first paper's fixed kernels, each with C = 1 and that paper's preparation.
FIXED_KERNELS = {"poly": "poly(degree=2)", "rbf": "rbf(gamma=0.01)", "sigmoid": "sigmoid(gamma=0.01)"}
PAPER_GRIDS = ("radial-grid", "poly-grid")
BASELINES = (*LEARNERS, *FIXED_KERNELS, *PAPER_GRIDS, "grid")
#: Baselines ignore these settings, so that they are the same whatever budget or formula the searches get.
_FOR_SEARCHES_ONLY = (
    "kernel",
    "tune_kernel",
    "max_evaluations",
    "time_limit",
    "ensemble_size",
    "seed_kernels",
    "C",
    "target_transform",
)


def compare(
    X: Any,
    y: Any,
    methods: Sequence[str | Strategy] | Mapping[str, str | Strategy] | None = None,
    *,
    X_test: Any = None,
    y_test: Any = None,
    holdout: float = 0.2,
    repeats: int = 1,
    task: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = 0,
    column_types: Mapping[str, str] | None = None,
    time_column: str | int | Literal[False] | None = None,
    exposure_column: str | int | None = None,
    series_column: str | int | Sequence[str | int] | Literal[False] | None = None,
    **settings: Any,
) -> Comparison:
    """Fits each method on the same rows and scores it on the same unseen rows, `repeats` times.

    Parameters
    ----------
    X, y : table of shape (n_rows, n_columns), and array of shape (n_rows,)
    methods : sequence or mapping of str or Strategy, optional
        Search methods and baselines. A mapping gives them names of your own. The default is "auto", "grid",
        "logistic", "boosting" and "majority", and "seasonal-naive" for a numeric target with a `time_column`.
    X_test, y_test : optional
        The unseen rows. Without them, each repeat holds out other rows of X.
    holdout : float, default=0.2
    repeats : int, default=1
    task : {"classification", "regression"}, optional
        By default it is inferred from y.
    sample_weight, groups : array of shape (n_rows,), optional
    random_state : int, default=0
    column_types : mapping, optional
    time_column : str, int or False, optional
        The column that tells each row's time. The latest rows are then held out, and folds run forward. By default it
        is recognised, and False says that there is none.
    series_column : str, int, list of them or False, optional
        The columns that name a row's series. By default they are recognised, and False says that there are none.
    exposure_column : str or int, optional
        The column to which every method's predictions are proportional.
    **settings
        Parameters of the estimators, such as `scoring`, `loss`, `max_evaluations`, `n_jobs` and `client`. The
        baselines of a numeric target have the loss that `EvolvedSVR` takes for it, which also ranks the methods.

    Returns
    -------
    Comparison
        It has `methods`, `pairs`, `verdict`, `as_dict()`, `to_csv(path)` and `report(path)`.
    """
    if (X_test is None) != (y_test is None):
        raise InputError("Give both X_test and y_test, or neither.")
    if task not in (None, "classification", "regression"):
        raise InputError(f"task must be 'classification' or 'regression', not {quoted(task)}.")
    time = None if time_column is False else time_column
    key = key_labels(series_column)
    if exposure_column is not None:
        settings["exposure_column"] = exposure_column
    if task is None and (key or asks_for_numbers(settings, exposure_column)):
        task = "regression"
    table = infer_table(X, Hints(column_types or {}, time=time, exposure=exposure_column, series=key))
    data = _dataset(table, y, task, sample_weight, groups, time)
    data = with_roles(data, settings | {"series_column": series_column}, may_be_in_time=time_column is None)
    test = None
    if X_test is not None:
        data = with_inputs_chosen(data, settings.get("text_encoder"))
        test = without_copies_of(data, _dataset(new_table(X_test, data.table.schema), y_test, data.task))
    if methods is None:
        methods = default_methods(data, test)
    return run_comparison(data, test, methods, holdout, repeats, seed_of(random_state), settings)


def default_methods(data: Dataset, test: Dataset | None) -> list[str]:
    """The methods to compare by default. "grid" is left out if all columns are strings, which an RBF cannot read."""
    schema = data.table.schema
    has_only_strings = bool(schema.strings) and len(schema.strings) == len(schema.used)
    methods = [method for method in DEFAULT_METHODS if not (method == "grid" and has_only_strings)]
    return [*methods, SEASONAL_NAIVE] if can_forecast(data, test) else methods


def _dataset(
    table: Table, y: Any, task: str | None, weight: Any = None, groups: Any = None, time_column: str | int | None = None
) -> Dataset:
    """The rows that have a target."""
    name = getattr(y, "name", None)
    target = str(name) if name else None
    y = labels_of(y)
    if weight is not None:
        weight = np.asarray(weight)
    if groups is not None:
        groups = np.asarray(groups_of(groups))
    if any(part is not None and part.shape != (len(table),) for part in (y, weight, groups)):
        raise InputError(f"y, sample_weight and groups must have a value for each of the {len(table):,} rows.")
    known = ~is_missing(y)
    if not known.all():
        notify(f"Left out {(~known).sum():,} rows with no target.")
    values = np.array(y[known].tolist()) if y.dtype.kind == "O" else y[known]
    dataset = Dataset.of(
        table, y, task or infer_task(values, target, table[known]), target, weight=weight, groups=groups
    )
    return dataset.in_time(time_column)[known]


class _Task(NamedTuple):
    method: str
    repeat: int


@dataclass(frozen=True, eq=False)
class _Contest:
    data: Dataset
    test: Dataset | None
    methods: dict[str, str | Strategy]
    holdout: float
    seed: int
    settings: dict[str, Any]
    loss: Loss = SQUARED_ERROR

    def with_its_loss(self) -> "_Contest":
        """A copy with the loss that the default search chooses on the first split.

        Every method is scored by that loss.
        """
        if self.data.is_classification:
            return self
        with recorded_warnings():  # each fit says these for itself
            estimator = estimator_for(self.data, self.settings)
            loss = estimator.loss_for(trainable(self.split(0)[0]))
        all_rows = [self.data] if self.test is None else [self.data, self.test]
        if isinstance(loss, Deviance) and not all(loss.takes(rows.numeric_targets()).all() for rows in all_rows):
            notify(f"The {loss.name} deviance cannot take every target, so baselines and scores use the squared error.")
            return self
        return replace(self, loss=loss)

    def split(self, repeat: int) -> tuple[Dataset, Dataset]:
        if self.test is not None:
            return self.data, self.test
        train, test = train_and_test(self.data, self.holdout, self.seed + repeat)
        if test is None:
            raise InputError("No row is held out to compare on. Raise --holdout, or give --test.")
        train = with_inputs_chosen(train, self.settings.get("text_encoder"))
        return train, test.with_columns(train.table.schema.columns)

    def entry(self, task: _Task, **overrides: Any) -> Entry:
        """Fits one method on one split, and scores it."""
        train, test = self.split(task.repeat)
        method = self.methods[task.method]
        settings = {**self.settings, "random_state": self.seed + task.repeat, **overrides}
        if method in BASELINES and method != SEASONAL_NAIVE:
            train = train.without_time_counter()
            test = test.without_time_counter()
        started = time.perf_counter()
        if method in LEARNERS:
            outcome = replace(
                _learner_outcome(str(method), train, test, settings, self.loss), groups=test.splitting.groups
            )
            return Entry(outcome, time.perf_counter() - started, len(train))
        if method in BASELINES and isinstance(self.loss, Deviance):
            settings["loss"] = self.loss.name
        estimator = fitted_on(train, _with_method(settings, method))
        if estimator.interrupted_:
            raise KeyboardInterrupt
        seconds = time.perf_counter() - started
        test = test.with_columns(estimator.model_.schema.columns)
        grid_mean = None
        if method in PAPER_GRIDS:
            grid_mean = float(estimator.generation_table(test.table, test.y).measures[:, -1].mean())
        with scoring_quietly(is_held_out=self.test is None):
            outcome = Outcome.of(estimator.model_, test.table, test.y, test.weight, estimator.n_jobs)
        outcome = replace(outcome, groups=test.splitting.groups, loss=self.loss)
        origin = estimator.model_.origin
        blend_note = blend_text(estimator.model_)
        return Entry(outcome, seconds, len(train), origin.kernel, origin.C, grid_mean, origin.scoring, blend_note)


def _with_method(settings: dict[str, Any], method: str | Strategy) -> dict[str, Any]:
    if method in BASELINES:
        settings = {name: value for name, value in settings.items() if name not in _FOR_SEARCHES_ONLY}
    if method in FIXED_KERNELS:
        return settings | {"method": "gp", "kernel": FIXED_KERNELS[str(method)], "C": 1.0}
    return settings | {"method": method}


def _learner_outcome(name: str, train: Dataset, test: Dataset, settings: dict[str, Any], loss: Loss) -> Outcome:
    with recorded_warnings():  # the audit has told of the rows that are left out
        training = trainable(train)
    if not settings.get("keep_outliers"):
        training = screened(training)
    head, _ = uncalibrated_head(training, settings.get("pos_label"), settings.get("class_weight"), pairwise=False)
    if isinstance(head, ClassHead):
        codes = true_codes(test.y, head.classes)
        truth = Outcome(codes, codes, test.weight, np.empty((len(codes), head.n_classes)), head.positive)
    else:
        values = test.numeric_targets()
        truth = Outcome(values, values, test.weight, loss=loss, exposures=test.table.exposures(test.row_numbers))
    if name == SEASONAL_NAIVE:
        return seasonal_naive_outcome(training, test, truth)
    return baseline_outcome(name, training, head, settings.get("scoring"), test.table, truth)


def _named(methods: Any) -> dict[str, str | Strategy]:
    """The methods by the names that the results will show."""
    if isinstance(methods, str):
        methods = [name.strip() for name in methods.split(",") if name.strip()]
    named = dict(methods) if isinstance(methods, Mapping) else _under_own_names(methods)
    known = list(dict.fromkeys([*METHODS, *BASELINES]))
    unknown = [method for method in named.values() if not isinstance(method, Strategy) and method not in known]
    if unknown or not named:
        raise InputError(f"Unknown method {listed(unknown or [''])}. Use any of {listed(known, 20)}.")
    return named


def _under_own_names(methods: Sequence[str | Strategy]) -> dict[str, str | Strategy]:
    """Names each method after itself. A second strategy with the same name gets a number."""
    named: dict[str, str | Strategy] = {}
    for method in methods:
        own_name = method if isinstance(method, str) else as_strategy(method).name
        name = own_name
        number = len(named)
        while name in named and named[name] != method:
            number += 1
            name = f"{own_name}-{number}"
        named[name] = method
    return named


def run_comparison(
    data: Dataset,
    test: Dataset | None,
    methods: Any,
    holdout: float,
    repeats: int,
    seed: int,
    settings: dict[str, Any],
    announce: Callable[[str], None] = lambda _: None,
) -> Comparison:
    """`compare`, on rows that have been read. `announce` is told of each run."""
    check_positive("repeats", repeats, whole=True)
    if "checkpoint" in settings or "method" in settings:
        raise InputError("compare takes `methods`, and no checkpoint.")
    settings = dict(settings)
    if isinstance(settings.get("scoring"), str):
        settings["scoring"] = metric_name(settings["scoring"], data.is_classification)
    named = _named(methods)
    if SEASONAL_NAIVE in named.values() and not can_forecast(data, test):
        raise InputError(
            f"{SEASONAL_NAIVE} needs a numeric target, and a time_column (--time-column) that the test rows have too."
        )
    if settings.get("kernel") is not None:
        _warn_of_given_kernel(named)
    client = settings.pop("client", None)
    contest = _Contest(audited(data, settings), test, named, holdout, seed, settings).with_its_loss()
    with connected(client) as connection:
        entries = _entries(contest, repeats, connection, announce)
    by_name = {name: [entries[_Task(name, repeat)] for repeat in range(repeats)] for name in named}
    baselines = frozenset(name for name, method in named.items() if method in BASELINES)
    has_one_split = test is not None or data.splitting.times is not None
    metric = _ranking_metric(settings.get("scoring"), entries[_Task(next(iter(named)), 0)].outcome)
    return Comparison(by_name, metric, baselines, has_one_split, seed, data.target)


def _warn_of_given_kernel(named: dict[str, str | Strategy]) -> None:
    searches = [name for name, method in named.items() if method not in BASELINES]
    if not searches:
        warn("kernel (--kernel) has no effect: every method here is a baseline. Add auto to fit it.")
    elif len(searches) > 1:
        warn(f"With kernel (--kernel), {listed(searches)} all fit that formula, and differ only in their rules.")


def _ranking_metric(scoring: Any, outcome: Outcome) -> str:
    if (metric := metric_of(str(scoring))) in outcome.metrics:
        return metric
    metric = outcome.metrics[0]
    if scoring:
        notify(f"The searches use the metric given, and the methods are ranked by {metric}.")
    return metric


def _entries(
    contest: _Contest, repeats: int, connection: Connection | None, announce: Callable[[str], None]
) -> dict[_Task, Entry]:
    """Runs each method on each repeat. With several repeats a cluster takes whole runs, and the rest run here."""
    tasks = [_Task(name, repeat) for repeat in range(repeats) for name in contest.methods]
    entries = {}
    if connection is not None and repeats > 1:
        for place, (entry, warnings) in connection.results(Job(_remote_entry, contest), tasks, Stop()):
            entries[tasks[place]] = entry
            announce(f"Finished {len(entries)} of {len(tasks)} runs")
            for message, category in warnings.items():
                warn(message, category)
    undone = [task for task in tasks if task not in entries]
    if any(contest.methods[task.method] not in LEARNERS for task in undone):
        with shown(contest.settings.get("verbose", 0)):
            compile_search(bool(contest.data.table.schema.strings))  # so that it is in no method's time
    for task in undone:
        which = f", repeat {task.repeat + 1} of {repeats}" if repeats > 1 else ""
        announce(f"Running {task.method}{which}")
        entries[task] = contest.entry(task, client=connection)
    return entries


def _remote_entry(contest: _Contest, task: _Task) -> tuple[Entry, dict[str, type[Warning]]]:
    with recorded_warnings() as warnings:
        return contest.entry(task, n_jobs=1, verbose=0), warnings
