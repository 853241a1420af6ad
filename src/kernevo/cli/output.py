"""Results go to standard output; progress, warnings and errors to standard error."""

import io
import json
import os
import sys
from argparse import Namespace
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, Self

from kernevo.errors import InputError
from kernevo.output.file_kinds import PREDICTIONS
from kernevo.output.files import FileKind, check_writable, descriptor_of, naming, replacing, streaming
from kernevo.output.terminal import aligned, printable, standard_error

#: What a command reports in one line, with no traceback.
FAILURES = (InputError, OSError, MemoryError)
GUESSED_TARGET = " (the last column; --target picks another)"
_LONGEST_NAME = 40  # characters of a column's name in a table; --json has the whole name
_STANDARD_OUTPUT = "standard output"
_STANDARD_OUTPUT_DESCRIPTOR = 1


def message_of(problem: Exception) -> str:
    """What to tell the user of one of `FAILURES`."""
    if isinstance(problem, MemoryError):
        return "Out of memory. Use fewer rows or columns, or a lower --memory."
    if isinstance(problem, OSError) and problem.strerror:
        if problem.filename:
            return f"{problem.filename}: {problem.strerror}."
        return f"{problem.strerror}."
    return str(problem)


@contextmanager
def standard_streams() -> Iterator[None]:
    """Keeps a closed or broken standard stream from changing what a command does, or its exit status."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # else the next file to be opened would get its number, and its messages
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        with suppress(AttributeError):
            getattr(sys, name).reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and then make the status 120
                with open(os.devnull, "wb") as nowhere:
                    os.dup2(nowhere.fileno(), stream.fileno())


def tell(message: str) -> None:
    """Prints progress, a warning or an error."""
    print(printable(message), file=standard_error(), flush=True)


def tell_unless_quiet(options: Namespace, message: str) -> None:
    if not options.quiet:
        tell(message)


def show(*paragraphs: str | None) -> None:
    """Prints a result, leaving out the paragraphs that are empty."""
    text = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    _print(printable(text))


def show_json(result: Mapping[str, Any]) -> None:
    _print(json.dumps(result, indent=2, allow_nan=False))


def _print(text: str) -> None:
    with suppress(BrokenPipeError), naming(_STANDARD_OUTPUT):  # a reader such as `head` has what it wanted
        print(text, flush=True)


@contextmanager
def rows_output(path: str | None, access: int) -> Iterator[IO[bytes]]:
    """Opens a file for rows, or else standard output, whose reader may leave early and so end the block."""
    if path and descriptor_of(path) != _STANDARD_OUTPUT_DESCRIPTOR:
        with replacing(path, PREDICTIONS, access) as stream:
            yield stream
        return
    try:
        stream = streaming(sys.stdout.fileno(), path or _STANDARD_OUTPUT)
    except io.UnsupportedOperation:  # it is captured in memory
        yield sys.stdout.buffer
        return
    with suppress(BrokenPipeError), stream:
        yield stream


class Unfinished(Exception):
    """A command has done what it could, and has said what failed."""


class CheckFailed(Exception):
    """A command has shown its result, which fails the check that --check asked for."""


class Steps:
    """The steps that follow a long search. If one fails, the others still run and the result is still printed.

    As the `with` block ends, each failure is told, and the command ends with the status that they call for.
    """

    def __init__(self) -> None:
        self.written: list[str] = []
        self.is_interrupted = False
        self._failures: list[str] = []

    def __enter__(self) -> Self:
        return self

    @property
    def has_failed(self) -> bool:
        return bool(self._failures)

    @contextmanager
    def attempt(self, failure: str) -> Iterator[None]:
        """Runs a step. If it fails, the sentence `failure` and the cause are told at the end."""
        try:
            yield
        except FAILURES as problem:
            self._failures.append(f"{failure} {message_of(problem)}")
        except KeyboardInterrupt:
            self.is_interrupted = True

    @contextmanager
    def writing(self, path: str, content: str) -> Iterator[None]:
        """Runs a step that writes `content`, such as "report", and adds the path to `written` if it succeeds."""
        with self.attempt(f"The {content} was not written to {path}."):
            try:
                yield
            except OSError as problem:
                if problem.filename != path:
                    raise
                raise OSError(problem.errno, problem.strerror) from None  # the message names it already
            self.written.append(path)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for failure in self._failures:
            tell(f"error: {failure}")
        if kind is not None:  # the exception on its way out decides the status
            return
        if self._failures:
            raise Unfinished
        if self.is_interrupted:
            raise KeyboardInterrupt


def score_table(corner: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    """Tabulates each method's `Outcome.scores`, by its name. `corner` heads the column of names."""
    from kernevo.report.scores import TITLES, score_text

    first_scores = next(iter(rows.values()))
    metrics = [metric for metric in first_scores if metric in TITLES and metric != "balanced_accuracy"]
    table = [[corner, *(TITLES[metric] for metric in metrics)]]
    for name, scores in rows.items():
        table.append([name, *(score_text(metric, scores[metric]) for metric in metrics)])
    return aligned(table)


def column_table(header: Sequence[str], rows: Sequence[Sequence[str]], most: int, left: Collection[int]) -> str:
    """Tabulates at most `most` rows, each of which starts with a column's name, and counts the rest."""
    shown = [[name[:_LONGEST_NAME], *cells] for name, *cells in rows[:most]]
    text = aligned([header, *shown], left)
    return f"{text}\n{more_in_json(len(rows) - most)}" if len(rows) > most else text


def more_in_json(count: int) -> str:
    return f"... and {count:,} more; --json lists them all."


def check_outputs(outputs: Iterable[tuple[str | None, FileKind | None]], inputs: Iterable[str | None]) -> None:
    """Checks, before any work, that each output can be written, and would replace only a file of its own kind."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path, kind in outputs:
        if not path:
            continue
        real_path = os.path.realpath(path)
        is_device = real_path.startswith("/dev/")
        if real_path in taken and not is_device:
            raise InputError(f"Cannot write {path}: this command already uses that file. Give another name.")
        check_writable(path, kind)
        taken.add(real_path)
