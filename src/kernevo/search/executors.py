"""Where a batch of candidates is judged: on threads here, or on Dask workers."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from kernevo.machine import in_threads, serial_blas
from kernevo.search.candidates import Evaluation, Proposal
from kernevo.search.connection import Connection, Job, client_address, connected
from kernevo.search.evaluator import Trial
from kernevo.svm.stopping import Stop

__all__ = ["Cluster", "Executor", "Threads", "client_address", "connected"]

Report: TypeAlias = Callable[[Proposal, Evaluation], None]


class Executor(Protocol):
    def judge(self, trial: Trial, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        """Reports each verdict as it comes, in any order and from any thread."""


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count

    def judge(self, trial: Trial, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        evaluator, abreast = trial.evaluator, min(self.count, len(batch))

        def work(task: Any) -> None:
            if not isinstance(task, Proposal):
                if not stop.is_set:
                    task()
            elif verdict := evaluator.judge(task, stop, self.count // abreast, abreast):
                report(task, verdict)

        # Candidates that need no learning come first, so that even a tight time limit leaves a result.
        # Among the others the dearest start first, so that no thread is left with a long one at the end.
        learning = evaluator.preparations([proposal.kernel for proposal in batch])
        plain = [proposal for proposal in batch if not any(space.metric for space in proposal.kernel.spaces)]
        learned = sorted((proposal for proposal in batch if proposal not in plain), key=lambda p: -p.kernel.size)
        with serial_blas():
            in_threads(
                work, [*plain, *learning, *learned] if learning else [*learned, *plain], self.count, stop.request
            )


class Cluster:
    """Dask workers. What they leave undone is judged here, on `threads` threads, and the verdicts are the same."""

    def __init__(self, connection: Connection, threads: int) -> None:
        self.connection = connection
        self._local = Threads(threads)
        self._job: Job | None = None

    def judge(self, trial: Trial, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        if self._job is None or self._job.shared is not trial:
            self._job = Job(_judge_remotely, trial)
        seconds = None if stop.deadline is None else stop.deadline - time.monotonic()
        undone = dict(enumerate(batch))
        for place, verdict in self.connection.results(self._job, [(proposal, seconds) for proposal in batch], stop):
            if verdict:
                report(undone.pop(place), verdict)
        if undone and not stop.is_set:
            self._local.judge(trial, list(undone.values()), stop, report)


def _judge_remotely(trial: Trial, task: tuple[Proposal, float | None]) -> Evaluation | None:
    proposal, seconds = task
    with Stop(None if seconds is None else time.monotonic() + seconds) as stop:
        return trial.evaluator.judge(proposal, stop)
