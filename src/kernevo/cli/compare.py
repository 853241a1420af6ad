"""kernevo compare: several methods on the same splits of a data file."""

from argparse import Namespace
from functools import partial

from kernevo.cli.output import Steps, check_outputs, show, show_json, tell_unless_quiet
from kernevo.cli.settings import configured, estimator_settings
from kernevo.cli.training_rows import training_and_test
from kernevo.comparison.contest import DEFAULT_METHODS, default_methods, run_comparison
from kernevo.comparison.results import Comparison
from kernevo.output.file_kinds import COMPARISON, REPORT
from kernevo.output.terminal import standard_error


def run(options: Namespace) -> None:
    settings = estimator_settings(options)
    names = list(DEFAULT_METHODS)
    if options.methods is not None:
        names = [name.strip() for name in options.methods.split(",") if name.strip()]
    methods = configured(names, options)
    check_outputs([(options.report, REPORT), (options.csv, COMPARISON)], [options.data, options.test])
    data, test = training_and_test(options)
    if options.methods is None:
        by_name = dict(zip(names, methods, strict=True))
        methods = [by_name.get(name, name) for name in default_methods(data, test)]
    if not standard_error().isatty():
        settings["verbose"] = 0  # in a log, a line for each run is enough

    say = partial(tell_unless_quiet, options)
    comparison = run_comparison(data, test, methods, options.holdout, options.repeats, options.seed, settings, say)
    _write_and_show(comparison, options)


def _write_and_show(comparison: Comparison, options: Namespace) -> None:
    """Writes the files that were asked for, and prints the result even if that fails."""
    with Steps() as steps:
        try:
            if options.csv:
                with steps.writing(options.csv, "table"):
                    comparison.to_csv(options.csv)
            if options.report and not steps.is_interrupted:
                with steps.writing(options.report, "report"):
                    comparison.report(options.report)
        finally:
            if options.json:
                show_json(comparison.as_dict() | options.said)
            else:
                show(str(comparison), "\n".join(f"Wrote {path}." for path in steps.written))
