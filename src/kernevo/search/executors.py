"""Where a batch of candidates is evaluated: on threads here, or on Dask workers."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, TypeAlias

from kernevo.machine import in_threads, serial_blas
from kernevo.search.candidates import Evaluation, Proposal
from kernevo.search.connection import Connection, Job
from kernevo.search.evaluator import Objective
from kernevo.svm.stopping import Stop

Report: TypeAlias = Callable[[Proposal, Evaluation], None]


class Executor(Protocol):
    def evaluate(self, objective: Objective, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        """Reports each evaluation as it comes, in any order and from any thread."""


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count

    def evaluate(self, objective: Objective, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        evaluator = objective.evaluator
        concurrent = min(self.count, len(batch))

        def evaluate_one(proposal: Proposal) -> None:
            if evaluation := evaluator.evaluate(proposal, stop, self.count // concurrent, concurrent):
                report(proposal, evaluation)

        def run(task: Callable[[], object]) -> None:
            if not stop.is_set:
                task()

        # The dearest start first, so that no thread is left with a long one at the end.
        dearest_first = sorted(batch, key=lambda proposal: -proposal.kernel.size)
        with_metric = [partial(evaluate_one, proposal) for proposal in dearest_first if proposal.kernel.has_metric]
        plain = [partial(evaluate_one, proposal) for proposal in batch if not proposal.kernel.has_metric]
        preparations = evaluator.preparations([proposal.kernel for proposal in batch])
        tasks: list[Callable[[], object]] = [*with_metric, *plain]
        if preparations:  # those that need no learning come first, so that even a tight time limit leaves a result
            tasks = [*plain, *preparations, *with_metric]
        with serial_blas():
            in_threads(run, tasks, self.count, stop.request)


class Cluster:
    """Dask workers. What they leave undone is evaluated here, on `threads` threads, with the same results."""

    def __init__(self, connection: Connection, threads: int) -> None:
        self.connection = connection
        self._local = Threads(threads)
        self._job: Job | None = None

    def evaluate(self, objective: Objective, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        if self._job is None or self._job.shared is not objective:
            self._job = Job(_evaluate_remotely, objective)
        seconds = None if stop.deadline is None else stop.deadline - time.monotonic()
        undone = dict(enumerate(batch))
        tasks = [(proposal, seconds) for proposal in batch]
        for place, evaluation in self.connection.results(self._job, tasks, stop):
            if evaluation:
                report(undone.pop(place), evaluation)
        if undone and not stop.is_set:
            self._local.evaluate(objective, list(undone.values()), stop, report)


def _evaluate_remotely(objective: Objective, task: tuple[Proposal, float | None]) -> Evaluation | None:
    proposal, seconds = task
    with Stop(None if seconds is None else time.monotonic() + seconds) as stop:
        return objective.evaluator.evaluate(proposal, stop)
