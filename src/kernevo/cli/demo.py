"""kernevo demo: a fit on a table that comes with scikit-learn."""

from argparse import Namespace

import polars as pl
from sklearn.datasets import load_breast_cancer

from kernevo.cli.fit import fit_and_show, fit_settings
from kernevo.cli.output import check_outputs, tell
from kernevo.tables.inference import infer_table
from kernevo.tables.labelled import Dataset


def run(options: Namespace) -> None:
    settings = fit_settings(options)
    check_outputs([options.out, options.report, options.history, options.checkpoint], [])
    data = _breast_cancer()
    if not options.quiet:
        tell("The Wisconsin breast cancer table (Wolberg, Street and Mangasarian), from scikit-learn.")
    fit_and_show(data, None, settings, options)
    if not options.quiet:
        tell("\nOn a table of your own: kernevo fit FILE --target COLUMN --report report.html")


def _breast_cancer() -> Dataset:
    source = load_breast_cancer()
    frame = pl.from_numpy(source.data, schema=source.feature_names.tolist(), orient="row")
    labels = source.target_names[source.target]
    return Dataset.of(infer_table(frame), labels, "classification", "diagnosis")
