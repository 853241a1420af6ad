"""Results go to standard output; progress, warnings and errors to standard error."""

import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, Self

from kernevo.errors import InputError
from kernevo.files import check_writable, descriptor_of, naming, replacing, streaming
from kernevo.terminal import aligned, printable, standard_error

#: What a command reports in one line, with no traceback.
FAILURES = (InputError, OSError, MemoryError)
_STANDARD_OUTPUT = "standard output"


def message_of(problem: Exception) -> str:
    if isinstance(problem, MemoryError):
        return "Out of memory. Use fewer rows or columns, or a lower --memory."
    if isinstance(problem, OSError) and problem.strerror:
        return f"{problem.filename}: {problem.strerror}." if problem.filename else f"{problem.strerror}."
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
    print(printable(message), file=standard_error(), flush=True)


def show(*paragraphs: str | None) -> None:
    _print(printable("\n\n".join(filter(None, paragraphs))))


def show_json(result: Mapping[str, Any]) -> None:
    _print(json.dumps(result, indent=2, allow_nan=False))


def _print(text: str) -> None:
    with suppress(BrokenPipeError), naming(_STANDARD_OUTPUT):  # a reader such as `head` has what it wanted
        print(text, flush=True)


@contextmanager
def rows_output(path: str | None) -> Iterator[IO[bytes]]:
    """A file, or else standard output, whose reader may leave early and so end the block."""
    if path and descriptor_of(path) != 1:
        with replacing(path) as stream:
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


class Steps:
    """The steps that follow a long search. One that fails costs neither the others nor the printed result.

    As the `with` block ends, each failure is told, and the command ends with the status that they call for.
    """

    def __init__(self) -> None:
        self.written: list[str] = []
        self.is_interrupted = False
        self._failures: list[str] = []

    def __enter__(self) -> Self:
        return self

    @contextmanager
    def attempt(self, failure: str) -> Iterator[None]:
        try:
            yield
        except FAILURES as problem:
            self._failures.append(f"{failure} {message_of(problem)}")
        except KeyboardInterrupt:
            self.is_interrupted = True

    @contextmanager
    def writing(self, path: str, content: str) -> Iterator[None]:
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
        if kind is None and self._failures:
            raise Unfinished
        if kind is None and self.is_interrupted:
            raise KeyboardInterrupt


def score_table(corner: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    from kernevo.report.scores import TITLES, score_text

    metrics = [metric for metric in next(iter(rows.values())) if metric in TITLES and metric != "balanced_accuracy"]
    body = [[name, *(score_text(metric, scores[metric]) for metric in metrics)] for name, scores in rows.items()]
    return aligned([[corner, *(TITLES[metric] for metric in metrics)], *body])


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Before any work: each can be written, and none would replace an input or another."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if os.path.realpath(path) in taken and not os.path.realpath(path).startswith("/dev/"):
            raise InputError(f"Cannot write {path}: this command already uses that file. Give another name.")
        taken.add(os.path.realpath(path))
