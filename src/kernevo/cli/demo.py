"""kernevo demo: fits on simulated tables, beside what was planted in them."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl
from sklearn.datasets import load_breast_cancer

from kernevo.analysis.captions import share_text
from kernevo.analysis.terms.summaries import TermSummary
from kernevo.cli.fit import check_fit_outputs, fit_and_show, fit_settings
from kernevo.cli.output import show, tell_unless_quiet
from kernevo.cli.planets import PLANTED_LAW, simulated_planets
from kernevo.cli.rents import Rents, simulated_rents
from kernevo.cli.training_rows import announce
from kernevo.errors import InputError, in_prose
from kernevo.output.terminal import aligned
from kernevo.search.metric_names import metric_name
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.labelled import Dataset


def run(options: Namespace) -> None:
    settings = fit_settings(options)
    check_fit_outputs(options, options.out, [])
    say = partial(tell_unless_quiet, options)
    if _needs_classes(options):
        say("The Wisconsin breast cancer table (Wolberg, Street and Mangasarian), from scikit-learn.")
        data = _breast_cancer()
        announce(data, options)
        fit_and_show(data, None, settings, options)
    else:
        if not options.json and settings["kernel"] is None and settings["method"].finds_structure:
            say("Simulated planets, of which kernevo is told nothing but the columns.")
            _discover_a_law(settings, options)
        say("A simulated table of rents, so that what is found can be held against what was planted.")
        rents = simulated_rents()
        data = Dataset.of(infer_table(rents.flats), rents.rents, "regression", "simulated rent")
        announce(data, options)
        result = fit_and_show(data, None, settings, options)
        if not options.json:
            show("\n" + _planted_beside_found(rents, result.final.terms_))
    say("\nOn a table of your own: kernevo fit FILE --target COLUMN --report report.html")


def _discover_a_law(settings: dict[str, Any], options: Namespace) -> None:
    """Fits the planets. This fit writes no file, and takes only the method, the seed, the threads and --quiet."""
    planets, periods = simulated_planets()
    data = Dataset.of(infer_table(planets), periods, "regression", "period")
    announce(data, options)
    own = {name: settings[name] for name in ("method", "random_state", "n_jobs", "verbose")}
    no_files = dict.fromkeys(("out", "report", "history", "time", "generation_table"))
    fit_and_show(data, None, own, Namespace(**vars(options) | no_files))
    show(f"\nPlanted  {PLANTED_LAW}\n")


def _needs_classes(options: Namespace) -> bool:
    """Whether a flag means something only for a classifier."""
    if options.positive is not None or options.class_weight is not None:
        return True
    if options.metric is None:
        return False
    try:
        metric_name(options.metric, is_classification=False)
    except InputError:
        return True
    return False


def _breast_cancer() -> Dataset:
    source = load_breast_cancer()
    frame = pl.from_numpy(source.data, schema=source.feature_names.tolist(), orient="row")
    labels = source.target_names[source.target]
    return Dataset.of(infer_table(frame), labels, "classification", "diagnosis")


def _planted_beside_found(rents: Rents, terms: Sequence[TermSummary]) -> str:
    rows = [["Planted in the simulation", "share", "Found in", "share"]]
    for part in sorted(rents.parts, key=rents.share, reverse=True):
        holders = [term for term in terms if set(part.columns) <= set(term.columns)]
        rows.append([part.description, share_text(rents.share(part)), *_found(holders)])
    holders = [term for term in terms if set(rents.idle_columns) & set(term.columns)]
    rows.append([f"Nothing in {in_prose(rents.idle_columns)}", "", *_found(holders)])
    return aligned(rows, left=(0, 2))


def _found(holders: Sequence[TermSummary]) -> list[str]:
    """The outline and share of the largest of the terms that see some columns."""
    if not holders:
        return ["no term", ""]
    return [holders[0].outline, share_text(holders[0].share)]
