"""kernevo compare"""

import sys
from argparse import Namespace

from kernevo.cli.files import training_and_test
from kernevo.cli.output import check_outputs, show, show_json, tell
from kernevo.cli.settings import announce, configured, estimator_settings
from kernevo.comparison.contest import run_comparison


def run(options: Namespace) -> None:
    settings = estimator_settings(options)
    methods = configured([name.strip() for name in options.methods.split(",") if name.strip()], options)
    check_outputs([options.report, options.csv], [options.data, options.test])
    data, test = training_and_test(options)
    announce(data, options)
    settings["verbose"] &= sys.stderr.isatty()  # in a log, a line for each run is enough
    say = (lambda _: None) if options.quiet else tell
    comparison = run_comparison(data, test, methods, options.holdout, options.repeats, options.seed, settings, say)
    if options.csv:
        comparison.to_csv(options.csv)
    if options.report:
        comparison.report(options.report)
    if options.json:
        show_json(comparison.as_dict() | {"warnings": options.warnings})
    else:
        show(str(comparison), "\n".join(f"Wrote {path}." for path in (options.csv, options.report) if path))
