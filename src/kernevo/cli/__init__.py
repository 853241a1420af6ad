"""The command line. Commands import what they need when they run, so that `--help` and `predict` start fast."""

import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from kernevo.cli.options import parser
from kernevo.cli.output import FAILURES, CheckFailed, Unfinished, message_of, standard_streams, tell
from kernevo.errors import InputError, KernevoNotice, KernevoWarning

# Exit statuses
CHECK_FAILED = 1
BAD_INPUT = 2  # as argparse gives for a bad flag
INTERRUPTED = 130  # as a shell gives for Ctrl-C

#: The options that name a file to write.
_FILE_OPTIONS = ("out", "report", "history", "csv", "onnx")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command in `arguments`, or else in `sys.argv`, and returns its exit status."""
    has_stdout = sys.stdout is not None
    with _interruptible(), standard_streams():
        return _exit_status(arguments, has_stdout)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Makes both SIGINT and SIGTERM raise KeyboardInterrupt, so that a search keeps its best so far."""
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _exit_status(arguments: Sequence[str] | None, has_stdout: bool) -> int:
    """Runs the command, and turns a failure that is no bug into a message."""
    try:
        _run(parser().parse_args(arguments), has_stdout)
    except CheckFailed:
        return CHECK_FAILED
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
    with _telling_warnings() as options.said:
        command = import_module(f"kernevo.cli.{options.command}")
        command.run(options)


@contextmanager
def _telling_warnings() -> Iterator[dict[str, list[str]]]:
    """Prints each distinct message as it comes, and collects it for --json, where "warnings" include the notices."""
    said: dict[str, list[str]] = {"warnings": [], "notices": []}

    def show(message: object, category: type[Warning], *_: object, **__: object) -> None:
        text = str(message)
        if text in said["warnings"]:
            return
        said["warnings"].append(text)
        if issubclass(category, KernevoNotice):
            said["notices"].append(text)
            tell(text)
        else:
            tell(f"warning: {text}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", KernevoWarning)
        warnings.showwarning = show
        yield said
