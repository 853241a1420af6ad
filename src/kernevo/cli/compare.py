"""kernevo compare"""

from argparse import Namespace

from kernevo.cli.files import training_and_test
from kernevo.cli.output import Steps, check_outputs, show, show_json, tell
from kernevo.cli.settings import announce, configured, estimator_settings
from kernevo.comparison.contest import run_comparison
from kernevo.terminal import standard_error


def run(options: Namespace) -> None:
    settings = estimator_settings(options)
    methods = configured([name.strip() for name in options.methods.split(",") if name.strip()], options)
    check_outputs([options.report, options.csv], [options.data, options.test])
    data, test = training_and_test(options)
    announce(data, options)
    settings["verbose"] &= standard_error().isatty()  # in a log, a line for each run is enough
    say = (lambda _: None) if options.quiet else tell
    comparison = run_comparison(data, test, methods, options.holdout, options.repeats, options.seed, settings, say)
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
                show_json(comparison.as_dict() | {"warnings": options.warnings})
            else:
                show(str(comparison), "\n".join(f"Wrote {path}." for path in steps.written))
