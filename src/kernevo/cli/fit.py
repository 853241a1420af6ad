"""kernevo fit"""

import copy
import time
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from kernevo.cli.files import training_and_test
from kernevo.cli.output import Steps, check_outputs, score_table, show, show_json, tell
from kernevo.cli.settings import announce, configured, estimator_settings
from kernevo.comparison.splits import audited, fitted_on, forward_labelled, train_and_test
from kernevo.errors import InputError, counted, quoted, warn
from kernevo.estimators.evidence import write_report
from kernevo.estimators.evolved import Evolved
from kernevo.estimators.planning import as_strategy
from kernevo.files import replacing
from kernevo.model.heads import ClassHead
from kernevo.report.generations import MEASURES, anova_sentence
from kernevo.report.scores import Outcome
from kernevo.search.progress import shown
from kernevo.spreadsheets import write_csv
from kernevo.svm.solver import compile_engine
from kernevo.tables.dataset import Dataset
from kernevo.tables.targets import class_codes
from kernevo.terminal import aligned

_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".arff", ".svm")
_REFITTED_NOTE = "The model was then refitted on all rows, the held-out ones included."
_NO_TIME_TO_REFIT = "There was no time left to refit on all rows, so the model has not seen the held-out ones."
_SEARCH_SHARE = 0.85  # of --time, when a refit follows


def run(options: Namespace) -> None:
    settings = fit_settings(options)
    outputs = [options.out or _free_name(options.data), options.report, options.history, options.checkpoint]
    check_outputs(outputs, [options.data, options.test])
    fit_and_show(*training_and_test(options), settings, options)


def fit_settings(options: Namespace) -> dict[str, Any]:
    method = as_strategy(configured([as_strategy(options.method).name], options)[0])
    return estimator_settings(options) | {
        "method": method,
        "random_state": options.seed,
        "checkpoint": options.checkpoint,
    }


def _free_name(data: str) -> str:
    name = Path(data)
    while name.suffix.lower() in _SUFFIXES:
        name = name.with_suffix("")
    return next(path for k in count(1) if not Path(path := f"{name.name}{f'-{k}' * (k > 1)}.kev").exists())


def fit_and_show(data: Dataset, test: Dataset | None, settings: dict[str, Any], options: Namespace) -> None:
    announce(data, options)
    data = audited(data, test, settings)
    train = data
    if test is None:
        train, test = train_and_test(data, options.holdout, options.seed)
    if test is None and options.holdout:
        warn("There are too few rows or groups to hold any out, so there is no test score.")
    if options.generation_table and test is None:
        raise InputError("--generation-table needs unseen rows: give --test, or a --holdout above 0.")
    if options.time:
        with shown(settings["verbose"]):
            compile_engine()
        settings["time_limit"] *= 1 if train is data else _SEARCH_SHARE
    started = time.monotonic()
    searched = final = fitted_on(train, settings)
    if train is not data and not searched.interrupted_:
        final = _refitted(searched, data, options.time and options.time - (time.monotonic() - started))
    seconds, is_interrupted = time.monotonic() - started, final.interrupted_
    final = searched if is_interrupted else final
    path = options.out or (_free_name(options.data) if options.command == "fit" else None)
    with Steps() as steps:
        if path:
            with steps.writing(path, "model"):
                final.save(path)
                if is_interrupted:
                    tell(f"The best so far is saved in {path}.")
        if options.history:
            with steps.writing(options.history, "history"), replacing(options.history) as stream:
                write_csv(pl.DataFrame(searched.history_), stream)
        steps.is_interrupted |= is_interrupted
        result = _result(searched, final, data, seconds, path if path in steps.written else None)
        try:
            with steps.attempt("The unseen rows could not be scored."):
                result |= _test_scores(searched, train, test)
            result |= _analyses(searched, final, test, options, steps)
        finally:
            result["interrupted"] = steps.is_interrupted
            if options.json:
                show_json(result | {"warnings": options.warnings})
            else:
                show(*_summary(result, final, test is not None), _files(result, final is not searched, steps))


def _result(searched: Evolved, final: Evolved, data: Dataset, seconds: float, path: str | None) -> dict[str, Any]:
    """What `--json` prints, so far without the scores on unseen rows."""
    origin = final.model_.origin
    return {
        "method": origin.method,
        "task": data.task,
        "target": data.target,
        "kernel": str(origin.kernel),
        "C": origin.C,
        "rows": len(data),
        "evaluations": origin.evaluations,
        "seconds": seconds,
        "metric": origin.scoring,
        "search_score": origin.search_score,
        "test": None,
        "baseline": None,
        "model": path,
        "ensemble": [{"kernel": str(part.kernel), "C": part.C, "weight": part.weight} for part in final.ensemble_],
        "best_by_size": [best._asdict() | {"kernel": str(best.kernel)} for best in final.best_by_size_],
        "generations": searched.generations(),
        "threshold": getattr(final, "threshold_", None),
    }


def _refitted(searched: Evolved, data: Dataset, seconds: float | None) -> Evolved:
    if seconds is not None and seconds < 1.5 * searched.run_.final_seconds:
        warn(_NO_TIME_TO_REFIT)
        return searched
    final = copy.copy(searched).set_params(time_limit=seconds)
    try:
        final.refit_audited(forward_labelled(data))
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


def _test_scores(searched: Evolved, train: Dataset, test: Dataset | None) -> dict[str, Any]:
    if test is None:
        return {"test": None, "baseline": None}
    outcome, head = Outcome.of(searched.model_, test.table, test.y, test.weight, searched.n_jobs), searched.model_.head
    y = class_codes(train.y, head.classes) if isinstance(head, ClassHead) else train.y
    known = y >= 0 if isinstance(head, ClassHead) else slice(None)
    constant = outcome.of_constant(y[known], None if train.weight is None else train.weight[known])
    return {"test": outcome.scores, "baseline": constant.scores}


def _analyses(
    searched: Evolved, final: Evolved, test: Dataset | None, options: Namespace, steps: Steps
) -> dict[str, Any]:
    table = None
    with shown(not options.quiet) as progress:
        if options.generation_table and test and not steps.is_interrupted:
            progress.stage("Scoring every candidate on the test rows")
            with steps.attempt("The generation table could not be made."):
                table = searched.generation_table(test.table, test.y)
        if options.report and not steps.is_interrupted:
            progress.stage("Writing the report, with its baselines")
            notes = (_REFITTED_NOTE,) if final is not searched else ()
            X, y, weight = (test.table, test.y, test.weight) if test else (None, None, None)
            with steps.writing(options.report, "report"):
                write_report(searched, options.report, X, y, weight=weight, generations=table, notes=notes)
    return {"generation_table": table.as_dict()} if table else {}


def _summary(result: dict[str, Any], final: Evolved, has_test_rows: bool) -> list[str | None]:
    lines = [f"Kernel   {result['kernel']}", f"C        {result['C']:g}"]
    if len(result["ensemble"]) > 1:
        lines.append(
            f"Model    a blend of {len(result['ensemble'])} kernels (--ensemble-size 1 gives the one above alone)"
        )
    if (sizes := result["best_by_size"]) and sizes[0]["kernel"] != result["kernel"]:
        is_comparable = any(best["score"] == result["search_score"] for best in sizes)  # not after a confirmation
        own = f", search score {sizes[0]['score']:.4g}" if is_comparable else ""
        lines.append(f"Simplest {sizes[0]['kernel']} with C {sizes[0]['C']:g}{own}")
    score = (
        ""
        if result["search_score"] is None
        else f"; best {result['metric']} {result['search_score']:.4g} (not a test score)"
    )
    effort = f"{counted(result['evaluations'], 'candidate')} in {result['seconds']:.1f} s"
    lines.append(f"Search   {result['method']}, {effort}{score}")
    head = final.model_.head
    if isinstance(head, ClassHead) and head.threshold is not None:
        lines.append(
            f"Predicts {quoted(head.classes[head.positive])} above the probability threshold {head.threshold:.3g}"
        )
    elif isinstance(head, ClassHead) and head.offsets.any():
        lines.append("Predicts with a threshold for each class that favours the rarer ones (see kernevo inspect)")
    scores = "" if has_test_rows else "No rows were held out, so there is no test score."
    if test := result["test"]:
        rows = {"kernevo": test, "majority class" if isinstance(head, ClassHead) else "mean": result["baseline"]}
        scores = score_table(f"On {test['rows']:,} unseen rows", rows)
        if test.get("g_mean", 1) < 0.3 and result["metric"] in ("neg_log_loss", "accuracy"):
            scores += (
                "\nA class is seldom predicted. Rank rows with predict --top, or tune for it with --metric g_mean."
            )
    generations = None
    if table := result.get("generation_table"):
        body = [
            [
                row["generation"],
                row["candidates"],
                *(f"{row[f'{m}_mean']:.3f} ± {row[f'{m}_sd']:.3f}" for m in MEASURES),
            ]
            for row in table["rows"]
        ]
        generations = (
            f"{aligned([['generation', 'usable', *MEASURES], *body])}\n{anova_sentence(table['anova']['test'])}"
        )
    return ["\n".join(lines), scores, generations]


def _files(result: dict[str, Any], is_refitted: bool, steps: Steps) -> str:
    lines = []
    for path in steps.written:
        if path != result["model"]:
            lines.append(f"Wrote {path}.")
        elif is_refitted:
            lines.append(f"Saved {path}, refitted on all rows.")
        else:
            lines.append(f"Saved {path}.")
    return "\n".join(lines)
