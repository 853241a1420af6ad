"""The command line. Commands import what they need when they run, so that `--help` and `predict` start fast."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from kernevo.cli.options import parser
from kernevo.cli.output import tell
from kernevo.errors import InputError, recorded_warnings

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in stops}
    try:
        options = parser().parse_args(arguments)
        if options.command is None:
            parser().print_help()
            return 0
        with recorded_warnings(lambda message: tell(f"warning: {message}")) as options.warnings:
            import_module(f"kernevo.cli.{options.command}").run(options)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has what it wanted, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, MemoryError) as problem:
        tell(f"error: {_message(problem)}")
        return BAD_INPUT
    except KeyboardInterrupt:
        tell("Interrupted.")
        return INTERRUPTED
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 0


def _message(problem: Exception) -> str:
    if isinstance(problem, MemoryError):
        return "Out of memory. Use fewer rows or columns, or a lower --memory."
    if isinstance(problem, OSError) and problem.strerror:
        return f"{problem.filename}: {problem.strerror}." if problem.filename else f"{problem.strerror}."
    return str(problem)
