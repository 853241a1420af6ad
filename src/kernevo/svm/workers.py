"""Where a solver's work on blocks of rows is done. A cluster can take the place of this machine's threads."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from kernevo.runtime.machine import in_threads, serial_blas
from kernevo.runtime.stopping import Stop

Part = TypeVar("Part")
Argument = TypeVar("Argument")
Result = TypeVar("Result")


class StoppedError(Exception):
    """The `Stop` was set before all the work was done."""


class Workers(Protocol):
    def map(
        self, work: Callable[[Part, Argument, Stop], Result], parts: Sequence[Part], argument: Argument, stop: Stop
    ) -> list[Result]:
        """The result for each part, in their order; or a `StoppedError`.

        A part is large, and stays where it is from one call to the next. The argument and the results are small.
        """


class LocalWorkers:
    def __init__(self, threads: int) -> None:
        self._threads = threads

    def map(
        self, work: Callable[[Part, Argument, Stop], Result], parts: Sequence[Part], argument: Argument, stop: Stop
    ) -> list[Result]:
        def on_part(part: Part) -> Result:
            check(stop)
            return work(part, argument, stop)

        with serial_blas():
            return in_threads(on_part, parts, self._threads, stop.request if self._threads > 1 else None)


def check(stop: Stop) -> None:
    if stop.is_set:
        raise StoppedError
