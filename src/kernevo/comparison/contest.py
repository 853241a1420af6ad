"""Running each method on each split."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernevo.comparison.results import Comparison, Entry
from kernevo.comparison.splits import audited, fitted_on, forward_labelled, train_and_test
from kernevo.errors import InputError, listed, quoted, recorded_warnings, warn
from kernevo.estimators.baselines import baseline_outcome
from kernevo.estimators.checks import check_positive, class_weights
from kernevo.estimators.labels import groups_of, labels_of
from kernevo.estimators.planning import as_strategy, seed_of
from kernevo.estimators.screening import screened
from kernevo.model.heads import ClassHead, ValueHead
from kernevo.report.scores import Outcome, metric_of, true_codes
from kernevo.search.connection import Job, connected
from kernevo.search.methods.base import METHODS
from kernevo.search.progress import shown
from kernevo.search.scoring import metric_name
from kernevo.strategies import Strategy
from kernevo.svm.solver import compile_engine
from kernevo.svm.stopping import Stop
from kernevo.tables.dataset import Dataset
from kernevo.tables.inference import infer_table
from kernevo.tables.schema import Hints
from kernevo.tables.targets import infer_task, is_missing

DEFAULT_METHODS = ("auto", "grid", "logistic", "boosting", "majority")
LEARNERS = ("majority", "logistic", "boosting")
#: The first paper's fixed kernels, each with C = 1 and that paper's preparation.
FIXED_KERNELS = {"poly": "poly(degree=2)", "rbf": "rbf(gamma=0.01)", "sigmoid": "sigmoid(gamma=0.01)"}
PAPER_GRIDS = ("radial-grid", "poly-grid")
BASELINES = (*LEARNERS, *FIXED_KERNELS, *PAPER_GRIDS, "grid")
_BUDGET = ("kernel", "max_evaluations", "time_limit", "ensemble_size", "seed_kernels", "C")


def compare(
    X: Any,
    y: Any,
    methods: Sequence[str | Strategy] | Mapping[str, str | Strategy] = DEFAULT_METHODS,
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
    **settings: Any,
) -> Comparison:
    """Fits each method on the same rows and scores it on the same unseen rows, `repeats` times.

    A method is a name or a strategy; a mapping gives them names of your own. `settings` are parameters of
    `EvolvedSVC`, such as `scoring`, `max_evaluations`, `n_jobs` and `client`.
    """
    if (X_test is None) != (y_test is None):
        raise InputError("Give both X_test and y_test, or neither.")
    if task not in (None, "classification", "regression"):
        raise InputError(f"task must be 'classification' or 'regression', not {quoted(task)}.")
    data = _dataset(infer_table(X, Hints(column_types or {})), y, task, sample_weight, groups)
    test = None if X_test is None else _dataset(data.table.schema.table(X_test), y_test, data.task)
    return run_comparison(data, test, methods, holdout, repeats, seed_of(random_state), settings)


def _dataset(table: Any, y: Any, task: str | None, weight: Any = None, groups: Any = None) -> Dataset:
    name, y = getattr(y, "name", None), labels_of(y)
    weight, groups = (None if part is None else np.asarray(part) for part in (weight, groups_of(groups)))
    if any(part is not None and len(part) != len(table) for part in (y, weight, groups)):
        raise InputError(f"y, sample_weight and groups must have a value for each of the {len(table):,} rows.")
    known = ~is_missing(y)
    if not known.all():
        warn(f"Left out {(~known).sum():,} rows with no target.")
    values = np.array(y[known].tolist()) if y.dtype.kind == "O" else y[known]
    target = str(name) if name else None
    row_numbers = 1 + np.arange(len(y))
    return Dataset(table, y, task or infer_task(values, target), target, weight, groups, None, row_numbers)[known]


@dataclass(frozen=True, eq=False)
class _Contest:
    data: Dataset
    test: Dataset | None
    methods: dict[str, str | Strategy]
    holdout: float
    seed: int
    settings: dict[str, Any]

    def split(self, repeat: int) -> tuple[Dataset, Dataset]:
        if self.test is not None:
            return self.data, self.test
        train, test = train_and_test(self.data, self.holdout, self.seed + repeat)
        if test is None:
            raise InputError("No row is held out to compare on. Raise --holdout, or give --test.")
        return train, test

    def entry(self, name: str, repeat: int, **overrides: Any) -> Entry:
        (train, test), method, started = self.split(repeat), self.methods[name], time.perf_counter()
        settings = {**self.settings, "random_state": self.seed + repeat, **overrides}
        if method in LEARNERS:
            return Entry(
                _learner_outcome(str(method), train, test, settings), time.perf_counter() - started, len(train)
            )
        if method in BASELINES:  # a baseline is what it is, whatever budget the searches get
            settings = {key: value for key, value in settings.items() if key not in _BUDGET}
        fixed = {"method": "gp", "kernel": FIXED_KERNELS[str(method)], "C": 1.0} if method in FIXED_KERNELS else {}
        estimator = fitted_on(train, {**settings, "method": method, **fixed})
        if estimator.interrupted_:
            raise KeyboardInterrupt
        seconds, mean = time.perf_counter() - started, None
        if method in PAPER_GRIDS:
            mean = float(estimator.generation_table(test.table, test.y).measures[:, -1].mean())
        outcome = Outcome.of(estimator.model_, test.table, test.y, test.weight, estimator.n_jobs)
        kernel = estimator.model_.origin.kernel
        return Entry(outcome, seconds, len(train), kernel, estimator.C_, mean, estimator.model_.origin.scoring)


def _learner_outcome(name: str, train: Dataset, test: Dataset, settings: dict[str, Any]) -> Outcome:
    training = forward_labelled(train)
    if not settings.get("keep_outliers"):
        training = screened(training, train.task == "classification")
    weight = np.ones(len(test)) if test.weight is None else test.weight
    head: ClassHead | ValueHead
    if train.task == "regression":
        head, values = training.value_head(), test.y.astype(float)
        truth = Outcome(values, values, weight)
    else:
        head = training.class_head(settings.get("pos_label"), False)
        tilt = class_weights(settings.get("class_weight"), head.classes, training.targets(head), training.weight)
        head, codes = head.tilted(tilt), true_codes(test.y, head.classes)
        truth = Outcome(codes, codes, weight, np.empty((len(codes), len(head.classes))), head.positive)
    return baseline_outcome(name, training, head, settings.get("scoring"), test.table, truth)


def _named(methods: Any) -> dict[str, str | Strategy]:
    if isinstance(methods, str):
        methods = [name.strip() for name in methods.split(",") if name.strip()]
    named = dict(methods) if isinstance(methods, Mapping) else {}
    for method in () if named else methods:
        name = base = method if isinstance(method, str) else as_strategy(method).name
        while name in named and named[name] != method:
            name = f"{base}-{len(named) + 1}"
        named[name] = method
    known = list(dict.fromkeys([*METHODS, *BASELINES]))
    if unknown := [m for m in named.values() if not isinstance(m, Strategy) and m not in known] or (not named and [""]):
        raise InputError(f"Unknown method {listed(unknown)}. Use any of {listed(known, 20)}.")
    return named


def _remote_entry(contest: _Contest, task: tuple[str, int]) -> tuple[Entry, list[str]]:
    with recorded_warnings() as said:
        return contest.entry(*task, n_jobs=1, verbose=0), said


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
    check_positive("repeats", repeats, whole=True)
    if "checkpoint" in settings or "method" in settings:
        raise InputError("compare takes `methods`, and no checkpoint.")
    settings, is_classes = dict(settings), data.task == "classification"
    if isinstance(settings.get("scoring"), str):
        settings["scoring"] = metric_name(settings["scoring"], is_classes)
    metric = metric_of(str(settings.get("scoring"))) or ("accuracy" if is_classes else "rmse")
    if settings.get("scoring") and not metric_of(str(settings["scoring"])):
        warn(f"The searches use the metric given, and the methods are ranked by {metric}.")
    named, address = _named(methods), settings.pop("client", None)
    data = audited(data, test, settings)
    contest, entries = _Contest(data, test, named, holdout, seed, settings), {}
    tasks = [(name, repeat) for repeat in range(repeats) for name in named]
    with connected(address) as connection:
        if connection is not None and repeats > 1:
            for place, (entry, said) in connection.results(Job(_remote_entry, contest), tasks, Stop()):
                entries[tasks[place]] = entry
                announce(f"Finished {len(entries)} of {len(tasks)} runs")
                for message in said:
                    warn(message)
        undone = [task for task in tasks if task not in entries]
        if any(named[name] not in LEARNERS for name, _ in undone):
            with shown(settings.get("verbose", 0)):
                compile_engine()  # so that it is in no method's time
        for name, repeat in undone:
            announce(f"Running {name}" + (f", repeat {repeat + 1} of {repeats}" if repeats > 1 else ""))
            entries[name, repeat] = contest.entry(name, repeat, client=connection)
    baselines = frozenset(name for name, method in named.items() if method in BASELINES)
    by_name = {name: [entries[name, repeat] for repeat in range(repeats)] for name in named}
    return Comparison(by_name, metric, baselines, test is not None or data.times is not None, seed, data.target)
