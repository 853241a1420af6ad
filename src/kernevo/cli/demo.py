"""kernevo demo"""

from argparse import Namespace

import polars as pl
from sklearn.datasets import load_breast_cancer

from kernevo.cli.fit import fit_and_show, fit_settings
from kernevo.cli.output import check_outputs, tell
from kernevo.tables.dataset import Dataset
from kernevo.tables.inference import infer_table


def run(options: Namespace) -> None:
    settings = fit_settings(options)
    check_outputs([options.out, options.report, options.history, options.checkpoint], [])
    source = load_breast_cancer()
    table = infer_table(pl.from_numpy(source.data, schema=source.feature_names.tolist(), orient="row"))
    if not options.quiet:
        tell("The Wisconsin breast cancer table (Wolberg, Street and Mangasarian), from scikit-learn.")
    fit_and_show(
        Dataset(table, source.target_names[source.target], "classification", "diagnosis"), None, settings, options
    )
    if not options.quiet:
        tell("\nOn a table of your own: kernevo fit FILE --target COLUMN --report report.html")
