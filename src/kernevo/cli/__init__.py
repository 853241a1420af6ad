"""The command line. Commands import what they need when they run, so that `--help` and `predict` start fast."""

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from kernevo.cli.options import parser
from kernevo.cli.output import FAILURES, Unfinished, message_of, standard_streams, tell
from kernevo.errors import InputError, recorded_warnings

BAD_INPUT, INTERRUPTED = 2, 130

_FILE_OPTIONS = ("out", "report", "history", "csv", "onnx")


def main(arguments: Sequence[str] | None = None) -> int:
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in stops}
    has_stdout = sys.stdout is not None
    try:
        with standard_streams():
            return _status(arguments, has_stdout)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _status(arguments: Sequence[str] | None, has_stdout: bool) -> int:
    try:
        _run(parser().parse_args(arguments), has_stdout)
    except Unfinished:
        return BAD_INPUT
    except FAILURES as problem:
        tell(f"error: {message_of(problem)}")
        return BAD_INPUT
    except KeyboardInterrupt:
        tell("Interrupted.")
        return INTERRUPTED
    return 0


def _run(options: Namespace, has_stdout: bool) -> None:
    if options.command is None:
        parser().print_help()
        return
    writes_file = options.command == "fit" or any(getattr(options, name, None) for name in _FILE_OPTIONS)
    if not has_stdout and not writes_file:
        raise InputError("Standard output is closed, so the result would be lost.")
    with recorded_warnings(lambda message: tell(f"warning: {message}")) as options.warnings:
        import_module(f"kernevo.cli.{options.command}").run(options)
