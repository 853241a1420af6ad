"""Where a batch of candidates is evaluated, and a strategy's own work is done: on threads here, or on Dask workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

from kernevo.runtime.machine import in_threads, serial_blas
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Evaluation, Proposal
from kernevo.search.cluster_workers import ClusterWorkers
from kernevo.search.connection import Connection, Job
from kernevo.search.evaluator import Objective
from kernevo.svm.workers import Workers

Item = TypeVar("Item")
Result = TypeVar("Result")

Report: TypeAlias = Callable[[Proposal, Evaluation], None]
#: A strategy's own work on one item. Once the `Stop` is set it ends soon, and its result is not used.
Task: TypeAlias = Callable[[Item, Stop], Result]
#: Takes an item's place and its result.
Keep: TypeAlias = Callable[[int, Result], None]
_Remote: TypeAlias = Callable[[Objective, Any, Stop], Any]


class Executor(Protocol):
    @property
    def cluster(self) -> Workers | None:
        """What a large fit's blocks of rows go to, if not to this machine's threads."""

    def evaluate(self, objective: Objective, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        """Reports each evaluation as it comes, in any order and from any thread."""

    def perform(
        self, objective: Objective, work: Task[Item, Result], items: Sequence[Item], stop: Stop, keep: Keep[Result]
    ) -> None:
        """Does the work on each item, and hands over each result as it comes."""


class Threads:
    cluster = None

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
        with_metric = [partial(evaluate_one, proposal) for proposal in dearest_first if proposal.kernel.sees_labels]
        plain = [partial(evaluate_one, proposal) for proposal in batch if not proposal.kernel.sees_labels]
        preparations = evaluator.preparations([proposal.kernel for proposal in batch])
        tasks: list[Callable[[], object]] = [*with_metric, *plain]
        if preparations:  # those that need no learning come first, so that even a tight time limit leaves a result
            tasks = [*plain, *preparations, *with_metric]
        with serial_blas():
            in_threads(run, tasks, self.count, stop.request)

    def perform(
        self, objective: Objective, work: Task[Item, Result], items: Sequence[Item], stop: Stop, keep: Keep[Result]
    ) -> None:
        def run(place: int) -> None:
            if not stop.is_set:
                keep(place, work(items[place], stop))

        with serial_blas():
            in_threads(run, range(len(items)), self.count, stop.request)


class Cluster:
    """Dask workers. What they leave undone is done here, on `threads` threads, with the same results."""

    def __init__(self, connection: Connection, threads: int) -> None:
        self.connection = connection
        self._local = Threads(threads)
        self._job: Job | None = None
        self.cluster = ClusterWorkers(connection, threads)

    def evaluate(self, objective: Objective, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        undone = self._undone(objective, _evaluation, batch, stop, lambda place, result: report(batch[place], result))
        if undone and not stop.is_set:
            self._local.evaluate(objective, [batch[place] for place in undone], stop, report)

    def perform(
        self, objective: Objective, work: Task[Item, Result], items: Sequence[Item], stop: Stop, keep: Keep[Result]
    ) -> None:
        undone = self._undone(objective, partial(_without_objective, work), items, stop, keep)
        rest = [items[place] for place in undone]
        self._local.perform(objective, work, rest, stop, lambda place, result: keep(undone[place], result))

    def _undone(self, objective: Objective, work: _Remote, items: Sequence[Any], stop: Stop, keep: Keep) -> list[int]:
        """Has the workers do what they can, and gives the places of the items that are left undone."""
        if self._job is None or self._job.shared is not objective:
            self._job = Job(_work_remotely, objective)
        seconds = stop.seconds_left
        undone = list(range(len(items)))
        for place, result in self.connection.results(self._job, [(work, item, seconds) for item in items], stop):
            if result is not None:
                undone.remove(place)
                keep(place, result)
        return undone


def _work_remotely(objective: Objective, task: tuple[_Remote, Any, float | None]) -> Any:
    work, item, seconds = task
    with Stop.after(seconds) as stop:
        return work(objective, item, stop)


def _evaluation(objective: Objective, proposal: Proposal, stop: Stop) -> Evaluation | None:
    return objective.evaluator.evaluate(proposal, stop)


def _without_objective(work: Task[Item, Result], objective: Objective, item: Item, stop: Stop) -> Result | None:
    with serial_blas():
        result = work(item, stop)
    return None if stop.is_set else result
