"""Every command's flags."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from kernevo.errors import InputError, quoted
from kernevo.version import __version__

#: The `add_argument` of a command, or of a group of its flags.
Add: TypeAlias = Callable[..., argparse.Action]

#: Flags that are settings of a method.
METHOD_SETTINGS = ("population", "generations", "crossover", "mutation", "max_depth")

_SEVERAL: dict[str, Any] = {"action": "append", "default": [], "metavar": "COL"}
_TEXT_ENCODER = "for the meaning of text: a model on huggingface.co, a folder, or none (default: a small English one)"
_EXAMPLES = """examples:
  kernevo demo
  kernevo fit customers.csv --target churn --report report.html
  kernevo predict customers.kev new.csv --keep id --top 500 --out best.csv

Each command has its own --help."""


class _ArgumentParser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


class _Once(argparse.Action):
    """Refuses two different values for one flag, where argparse would silently keep the last."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        earlier = getattr(options, self.dest)
        if earlier not in (None, value):
            parser.error(f"{flag} takes one value, but is given {quoted(earlier)} and {quoted(value)}")
        setattr(options, self.dest, value)


def parser() -> argparse.ArgumentParser:
    root = _ArgumentParser(
        prog="kernevo", description="Find the SVM kernel for a table by evolution.", epilog=_EXAMPLES
    )
    root.add_argument("--version", action="version", version=f"kernevo {__version__}")
    commands = root.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def command(name: str, job: str, needs: str = "", **operands: str) -> argparse.ArgumentParser:
        usage = " ".join(["kernevo", name, *map(str.upper, operands), *needs.split(), "[options]"])
        own = commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.", usage=usage)
        for operand, meaning in operands.items():
            own.add_argument(operand, metavar=operand.upper(), help=meaning)
        return own

    data = "a CSV, TSV, Excel, Parquet, LIBSVM or ARFF file, compressed or not"
    model = "a .kev file"
    demo = command("demo", "run the main job on two simulated tables, and show what was planted in them")
    fit = command("fit", "search for a kernel, score it on unseen rows and save the model", data=data)
    predict = command(
        "predict", "write a prediction for each row, with intervals and reasons if asked", model=model, data=data
    )
    forecast = command("forecast", "write the next steps of each series, with intervals", "--horizon N", model=model)
    evaluate = command("evaluate", "score a model on labelled rows", model=model, data=data)
    inspect = command("inspect", "show how a data file is read, or what a model holds", file=f"{data}; or {model}")
    compare = command("compare", "run methods side by side on the same splits, with statistics", data=data)
    export = command("export", "write a model as ONNX", model=model)
    drift = command(
        "drift", "name the columns whose values have moved since the model was fitted", model=model, data=data
    )
    compress = command("compress", "write a small, fast model that holds no training row", model=model)

    for own in (fit, compare, demo):
        _training(own, reads_files=own is not demo, is_comparison=own is compare)
    _target(inspect.add_argument)
    _columns(inspect)
    _prediction_outputs(predict.add_argument)
    _forecast_outputs(forecast.add_argument)
    drift.add_argument("--check", action="store_true", help="exit with status 1 if a column has drifted")
    evaluate.add_argument("--target", action=_Once, metavar="COL", help="the true values (default: the model's target)")
    evaluate.add_argument("--weight", action=_Once, metavar="COL", help="a weight for each row")
    export.add_argument("--onnx", required=True, metavar="FILE", help="the file to write")
    compress.add_argument("--centres", type=int, default=256, metavar="N", help="synthetic centres (default 256)")
    compress.add_argument("--out", required=True, metavar="FILE", help="the model file to write")
    for own in commands.choices.values():
        add = own.add_argument_group("running").add_argument
        if own in (fit, compare, demo, predict, evaluate):
            add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
        if own in (fit, compare, demo):
            _resources(add, is_comparison=own is compare)
        if own not in (export, compress):
            add("--text-encoder", metavar="NAME", help=_TEXT_ENCODER)
        add("--quiet", action="store_true", help="no progress; notices and warnings still show")
        if own not in (predict, forecast):
            add("--json", action="store_true", help="print one JSON object")
        if own not in (demo, export, compress):
            _file(own.add_argument_group("file layout (recognised unless given)").add_argument)
    return root


def _training(command: argparse.ArgumentParser, reads_files: bool, is_comparison: bool) -> None:
    """Adds the flags of a command that fits, from the everyday ones to the rare."""
    add = command.add_argument_group("everyday").add_argument
    if reads_files:
        _target(add)
    if is_comparison:
        _comparison(add)
    else:
        default = "the data's name with .kev" if reads_files else "none"
        add("--out", metavar="FILE", help=f"the model file (default: {default})")
    add("--report", metavar="FILE", help="write an HTML report")
    add("--time", type=float, metavar="SECONDS", help="the most time that a fit may take")
    add("--holdout", type=float, default=0.2, metavar="FRACTION", help="rows held out for the score (default 0.2)")
    if reads_files:
        add("--test", action=_Once, metavar="FILE", help="score on this file, and hold nothing out")
        _columns(command)
    _aim(command.add_argument_group("what to aim for").add_argument)
    _formula(command.add_argument_group("a formula of your own").add_argument)
    _search(command.add_argument_group("the search").add_argument, is_comparison)


def _target(add: Add) -> None:
    add("--target", action=_Once, metavar="COL", help="what to predict (default: the last column)")
    add("--drop", **_SEVERAL, help="leave a column out; may be repeated")


def _columns(command: argparse.ArgumentParser) -> None:
    roles = command.add_argument_group("roles of columns (recognised unless given)")
    add: Add = roles.add_argument
    add("--task", choices=("classification", "regression"), metavar="TASK", help="classification or regression")
    add("--weight", action=_Once, metavar="COL", help="a weight for each row")
    add("--exposure", action=_Once, metavar="COL", help="what a count or an amount is proportional to, such as years")
    add("--group", action=_Once, metavar="COL", help="keep the rows of each group on one side of every split")
    add = roles.add_mutually_exclusive_group().add_argument
    add("--series", **_SEVERAL, help="the column that names a row's series, such as a store; may be repeated")
    add("--no-series", action="store_true", help="learn all rows on one scale, even if they are many series")
    add = roles.add_mutually_exclusive_group().add_argument
    add("--time-column", action=_Once, metavar="COL", help="learn from earlier rows, and score on later ones")
    add("--no-time-column", action="store_true", help="shuffle the rows, even if they are in time order")
    add = command.add_argument_group("types of columns (recognised unless given)").add_argument
    add("--number", **_SEVERAL, help="learn from a column as numbers")
    add("--category", **_SEVERAL, help="as categories")
    add("--date", **_SEVERAL, help="as dates")
    add("--text", **_SEVERAL, help="as words, their spelling and their meaning")
    add("--smiles", **_SEVERAL, help="as molecules (needs the chem extra)")
    add("--sequence", **_SEVERAL, help="as DNA, RNA or protein sequences")
    add("--identifier", **_SEVERAL, help="take a column for an identifier, and leave it out")


def _comparison(add: Add) -> None:
    add(
        "--methods",
        metavar="A,B,C",
        help="of auto, random, gp, gk, ga, and the baselines grid, majority, logistic, boosting, poly, rbf, "
        "sigmoid, radial-grid, poly-grid, seasonal-naive (default: auto,grid,logistic,boosting,majority, and "
        "seasonal-naive for a numeric target with a time column)",
    )
    add("--repeats", type=int, default=1, metavar="N", help="so many splits; with --test, so many seeds")
    add("--csv", "--out", metavar="FILE", help="write a row for each method and repeat")


def _prediction_outputs(add: Add) -> None:
    add("--out", metavar="FILE", help="a CSV, .xlsx or .parquet file (default: CSV on standard output)")
    add("--keep", **_SEVERAL, help="copy a column through; may be repeated")
    add("--top", type=int, metavar="N", help="only the N best prospects, ranked")
    add("--positive", metavar="LABEL", help="the class that --top ranks by (default: the model's positive class)")
    add("--threshold", type=float, metavar="T", help="predict the model's positive class above this probability")
    add("--interval", type=float, metavar="COVERAGE", help="an interval, or a set of classes, such as 0.9 for 90%%")
    add("--explain", type=int, metavar="N", help="the N largest reasons, in words")
    add("--neighbours", type=int, metavar="N", help="the N most similar support vectors, by their training rows")


def _forecast_outputs(add: Add) -> None:
    add("--horizon", type=int, required=True, metavar="N", help="so many steps past each series' last row")
    add("--future", action=_Once, metavar="FILE", help="the other columns at those times, if the model reads any")
    add("--interval", type=float, default=0.9, metavar="COVERAGE", help="that of the intervals (default 0.9)")
    add("--out", metavar="FILE", help="a CSV, .xlsx or .parquet file (default: CSV on standard output)")


def _aim(add: Add) -> None:
    add(
        "--metric",
        metavar="NAME",
        help="accuracy, g_mean, f1, roc_auc, log_loss, rmse, mae, r2 or a scikit-learn scorer",
    )
    add("--positive", action=_Once, metavar="LABEL", help="the class of interest (default: the rarer one)")
    add("--class-weight", nargs="?", const="balanced", metavar="WEIGHTS", help="balanced, or such as yes=5,no=1")
    add("--keep-outliers", action="store_true", help="learn from outlying targets, cells and weights as they are")
    add(
        "--loss",
        choices=("auto", "squared_error", "poisson", "gamma", "tweedie", "quantile"),
        default="auto",
        metavar="NAME",
        help="for a numeric target: %(choices)s (default auto)",
    )
    add("--quantile", type=float, metavar="Q", help="predict this quantile, such as 0.9, and not the mean")
    add(
        "--target-transform",
        choices=("auto", "none", "log", "sqrt"),
        default="auto",
        metavar="NAME",
        help="the scale on which a numeric target is learned: auto (default), none, log or sqrt",
    )


def _formula(add: Add) -> None:
    add("--kernel", metavar="FORMULA", help="fit this kernel, with no search of structure")
    add("--tune", action="store_true", help="with --kernel: keep its structure, and tune its numbers")
    add("--C", "-C", type=float, help="fix C instead of tuning it")
    add("--seed-kernel", action="append", default=[], metavar="FORMULA", help="start the search with this too")


def _search(add: Add, is_comparison: bool) -> None:
    if not is_comparison:
        add("--method", default="auto", metavar="NAME", help="auto (default), gp, gk, ga, grid (tuned RBF) or random")
    add("--evaluations", type=int, metavar="N", help="evaluate so many candidates")
    add("--folds", type=int, metavar="N", help="cross-validation folds")
    add("--ensemble-size", type=int, metavar="N", help="blend at most N kernels; 1 gives one formula")
    add("--population", type=int, metavar="N", help="candidates in a generation")
    add("--generations", type=int, metavar="N", help="generations after the first")
    add("--crossover", type=float, metavar="P", help="crossover probability (gp, gk, ga)")
    add("--mutation", type=float, metavar="P", help="mutation probability (gp, gk, ga)")
    add("--max-depth", type=int, metavar="N", help="tree depth (gp, gk)")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="any other setting of the method")
    if not is_comparison:
        add("--history", metavar="FILE", help="write every candidate as CSV")
        add("--generation-table", action="store_true", help="test scores by generation, with an analysis of variance")


def _resources(add: Add, is_comparison: bool) -> None:
    add("--seed", type=int, default=0, metavar="N", help="one seed gives one result (default 0)")
    add("--memory", metavar="SIZE", help="memory for Gram rows, such as 4GB (default: a safe share)")
    add("--scheduler", metavar="ADDRESS", help="evaluate candidates on a Dask cluster")
    if not is_comparison:
        add("--checkpoint", metavar="FILE", help="save the search as it goes, and resume from there")


def _file(add: Add) -> None:
    add("--format", choices=("csv", "excel", "parquet", "libsvm", "arff"), metavar="NAME", help="%(choices)s")
    add("--sheet", action=_Once, metavar="NAME", help="a workbook's sheet, by name or number")
    add("--separator", "--sep", "--delimiter", metavar="CHAR", help="such as ';' or tab")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1250")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--skip-rows", type=int, metavar="N", help="title lines above the table")
    add("--all-rows", action="store_true", help="keep rows that look like totals or units")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--date-order", choices=("dmy", "mdy"), help="day or month first")
