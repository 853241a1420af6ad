"""kernevo fit: searches for a kernel, scores it on unseen rows and saves the model."""

import copy
import time
from argparse import Namespace
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kernevo.analysis.uncertainty.intervals import conformalized
from kernevo.cli.fit_result import FitResult
from kernevo.cli.output import Steps, check_outputs, show, show_json, tell
from kernevo.cli.settings import configured, estimator_settings
from kernevo.cli.training_rows import training_and_test
from kernevo.comparison.holdout import audited, fitted_on, scoring_quietly, train_and_test
from kernevo.data.splits import group_codes
from kernevo.errors import InputError, warn
from kernevo.estimators.arguments import trainable
from kernevo.estimators.base import Evolved
from kernevo.estimators.baselines import can_forecast, seasonal_naive_outcome
from kernevo.estimators.parameters import as_strategy
from kernevo.fitting.embed import seconds_to_load
from kernevo.model import Model
from kernevo.output.file_kinds import HISTORY, MODEL, REPORT
from kernevo.output.files import holds_something, replacing
from kernevo.output.spreadsheets import write_csv
from kernevo.report.formula_scores import formula_scores
from kernevo.report.scores import Outcome
from kernevo.report.series_scores import SeriesScores
from kernevo.search.progress import shown
from kernevo.search.warm_up import compile_search
from kernevo.tables.encoding.levels import series_places
from kernevo.tables.labelled import Dataset

_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".arff", ".svm")
_REFITTED_NOTE = "The saved model was then refitted on {}, so its terms may differ a little from this page's."
_NO_TIME_TO_REFIT = "There was no time left to refit on all rows, so the model has not seen the held-out ones."
_SEARCH_SHARE = 0.85  # of --time, when a refit follows
_FEWEST_TO_CONFORMALIZE = 500  # effective rows or groups; 90% coverage then has a standard error of 1.3%
_REFIT_COST = 1.5  # a refit has a quarter more rows than the first fit, and time grows with their square


def run(options: Namespace) -> None:
    settings = fit_settings(options)
    check_fit_outputs(options, options.out or _default_name(options.data), [options.data, options.test])
    data, test = training_and_test(options)
    fit_and_show(data, test, settings, options)


def check_fit_outputs(options: Namespace, model_path: str | None, inputs: list[str | None]) -> None:
    outputs = [(model_path, MODEL), (options.report, REPORT), (options.history, HISTORY), (options.checkpoint, None)]
    check_outputs(outputs, inputs)


def fit_settings(options: Namespace) -> dict[str, Any]:
    (method,) = configured([as_strategy(options.method).name], options)
    return estimator_settings(options) | {
        "method": as_strategy(method),
        "random_state": options.seed,
        "checkpoint": options.checkpoint,
    }


def _default_name(data: str) -> str:
    """The data file's name with .kev."""
    name = Path(data)
    while name.suffix.lower() in _SUFFIXES:
        name = name.with_suffix("")
    return _free_name(Path(f"{name.name}.kev"))


def _free_name(wanted: Path) -> str:
    """The wanted name, with a number added if a file already has it."""
    path = wanted
    numbers = count(2)
    while path.exists():
        path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
    return str(path)


def fit_and_show(data: Dataset, test: Dataset | None, settings: dict[str, Any], options: Namespace) -> FitResult:
    """Holds rows out, searches, refits on all rows, writes the files and prints the result."""
    data = audited(data, settings)
    train = data
    if test is None:
        train, test = train_and_test(data, options.holdout, options.seed)
    if test is None and options.holdout:
        warn("There are too few rows or groups to hold any out, so there is no test score.")
    if options.generation_table and test is None:
        raise InputError("--generation-table needs unseen rows: give --test, or a --holdout above 0.")
    result = _fitted(train, data, test, settings, options)
    test = test and test.with_columns(result.searched.model_.schema.columns)
    with Steps() as steps:
        _save(result, options, steps)
        try:
            with scoring_quietly(is_held_out=train is not data):
                if test is not None:
                    with steps.attempt("The unseen rows could not be scored."):
                        _score(result, train, test)
                _analyse(result, test, options, steps)
        finally:
            result.is_interrupted = steps.is_interrupted
            if options.json:
                show_json(result.as_dict() | options.said)
            else:
                show(*result.paragraphs(test is not None, steps.written, steps.has_failed))
    return result


def _fitted(
    train: Dataset, data: Dataset, test: Dataset | None, settings: dict[str, Any], options: Namespace
) -> FitResult:
    """Searches on `train`. If that is only a part of `data`, a copy is then refitted on the whole."""
    needs_refit = train is not data
    if options.time:
        with shown(settings["verbose"]):
            has_strings = bool(data.table.schema.strings)
            compile_search(has_strings, settings["method"].finds_structure, not data.is_classification)
            if settings["kernel"] is None and settings["method"].finds_structure:
                seconds_to_load(options.text_encoder, data.table.schema)
        if needs_refit:
            settings = settings | {"time_limit": options.time * _SEARCH_SHARE}
    started = time.monotonic()
    searched = fitted_on(train, settings)
    final = searched
    if needs_refit and not searched.interrupted_:
        seconds_left = options.time and options.time - (time.monotonic() - started)
        final = _refitted(searched, data, test, seconds_left)
    is_interrupted = final.interrupted_
    if is_interrupted:
        final = searched
    return FitResult(searched, final, len(data), time.monotonic() - started, is_interrupted)


def _refitted(searched: Evolved, data: Dataset, held_out: Dataset | None, seconds: float | None) -> Evolved:
    if seconds is not None and seconds < _REFIT_COST * searched.run_.final_seconds:
        warn(_NO_TIME_TO_REFIT)
        return searched
    final = copy.copy(searched).set_params(time_limit=seconds)
    try:
        final.model_ = _conformalized(searched.model_, held_out)
        final.refit_audited(trainable(data))
    except KeyboardInterrupt:
        final.interrupted_ = True
        return final
    except InputError as problem:
        warn(f"The model has not seen the held-out rows, because refitting on all rows failed. {problem}")
        return searched
    if seconds is not None and final.run_.fitted_rows < searched.run_.fitted_rows:
        warn(_NO_TIME_TO_REFIT)
        return searched
    return final


def _conformalized(model: Model, held_out: Dataset | None) -> Model:
    """Calibrates the intervals on the held-out rows if there are enough, since they do it better than the folds.

    Rows in time order are not used, because the hold-out covers only one stretch of time.
    """
    if held_out is None or held_out.splitting.times is not None:
        return model
    groups = held_out.splitting.groups
    weights = held_out.weight if groups is None else np.bincount(group_codes(groups), held_out.weight)
    if weights.sum() ** 2 < _FEWEST_TO_CONFORMALIZE * (weights @ weights) or not weights.any():
        return model
    try:
        with scoring_quietly(is_held_out=True):
            table = held_out.table.with_columns(model.schema.columns)
            return conformalized(model, table, held_out.y, held_out.weight)
    except InputError:  # scoring those rows will say why
        return model


def _save(result: FitResult, options: Namespace, steps: Steps) -> None:
    def place_for(path: str) -> str:
        """An interrupted fit writes beside an earlier result, and does not replace it."""
        if result.is_interrupted and holds_something(path):
            return _free_name(Path(path).with_stem(f"{Path(path).stem}-interrupted"))
        return path

    path = options.out
    if not path and options.command == "fit":
        path = _default_name(options.data)
    if path:
        path = place_for(path)
        with steps.writing(path, "model"):
            result.final.save(path)
            result.model_path = path
            if result.is_interrupted:
                tell(f"The best so far is saved in {path}.")
    if options.history:
        path = place_for(options.history)
        with steps.writing(path, "history"), replacing(path, HISTORY) as stream:
            write_csv(pl.DataFrame(result.searched.history_), stream)
    steps.is_interrupted |= result.is_interrupted


def _score(result: FitResult, train: Dataset, test: Dataset) -> None:
    """Scores the model that has not seen the test rows, and the guesses that the training rows suggest."""
    model = result.searched.model_
    outcome = Outcome.of(model, test.table, test.y, test.weight, result.searched.n_jobs)
    if train.is_classification:
        codes = model.head.targets(train.y)
        train = replace(train, y=codes)[np.flatnonzero(codes >= 0)]
    rates = train.as_rates()
    constant = outcome.of_constant(rates.y, rates.weight)
    result.baseline_name = outcome.constant_name
    result.holds_out_latest = test.splitting.times is not None
    result.test_scores = outcome.scores
    result.formula_scores = formula_scores(model, test, result.searched.n_jobs)
    result.baseline_scores = constant.scores
    if can_forecast(train, test):
        naive = seasonal_naive_outcome(train, test, outcome)
        result.naive_scores = naive.scores
        if model.schema.series:
            result.series_scores = SeriesScores.of(series_places(train.table, test.table), outcome, naive)


def _analyse(result: FitResult, test: Dataset | None, options: Namespace, steps: Steps) -> None:
    with shown(not options.quiet) as progress:
        if options.generation_table and test and not steps.is_interrupted:
            progress.stage("Scoring every candidate on the test rows")
            with steps.attempt("The generation table could not be made."):
                result.generation_table = result.searched.generation_table(test.table, test.y)
        if options.report and not steps.is_interrupted:
            progress.stage("Writing the report, with its baselines")
            notes = (_REFITTED_NOTE.format(result.refitted_rows),) if result.is_refitted else ()
            with steps.writing(options.report, "report"):
                result.searched.write_report(options.report, test, result.generation_table, notes)
