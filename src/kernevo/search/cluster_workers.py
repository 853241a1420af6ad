"""A large fit on Dask: each block of rows is sent once, and stays with its Gram values on a worker."""

from collections.abc import Callable, Sequence
from typing import Any

from kernevo.runtime.machine import serial_blas
from kernevo.runtime.stopping import Stop
from kernevo.search.connection import Connection, Job
from kernevo.svm.workers import Argument, LocalWorkers, Part, Result, StoppedError, check


class ClusterWorkers:
    """Maps work over Dask workers. What they leave undone is done here, on `threads` threads, with the same results."""

    def __init__(self, connection: Connection, threads: int) -> None:
        self._connection = connection
        self._local = LocalWorkers(threads)
        self._parts: Sequence[Any] = ()
        self._jobs: list[Job] = []

    def map(
        self, work: Callable[[Part, Argument, Stop], Result], parts: Sequence[Part], argument: Argument, stop: Stop
    ) -> list[Result]:
        if parts is not self._parts:
            self._parts = parts
            self._jobs = [Job(_work_remotely, part) for part in parts]
        seconds = stop.seconds_left
        tasks = [(job, (work, argument, seconds)) for job in self._jobs]
        results = {place: result for place, result in self._connection.results_of(tasks, stop) if result is not None}
        check(stop)
        undone = [place for place in range(len(parts)) if place not in results]
        results |= zip(undone, self._local.map(work, [parts[place] for place in undone], argument, stop), strict=True)
        return [results[place] for place in range(len(parts))]


def _work_remotely(part: Any, task: tuple[Callable[[Any, Any, Stop], Any], Any, float | None]) -> Any:
    work, argument, seconds = task
    with Stop.after(seconds) as stop, serial_blas():
        try:
            return work(part, argument, stop)
        except StoppedError:
            return None
