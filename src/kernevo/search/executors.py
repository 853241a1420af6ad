"""Where a batch of candidates is judged: on threads here, or on Dask workers."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeAlias

from kernevo.errors import InputError, optional, quoted
from kernevo.machine import in_threads, serial_blas
from kernevo.search.candidates import Proposal, Verdict
from kernevo.search.evaluator import Trial
from kernevo.svm.stopping import Stop

Report: TypeAlias = Callable[[Proposal, Verdict], None]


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
    """A trial travels as the result of a task: each worker fetches it once, and the scheduler can always remake it."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._trial: Trial | None = None
        self._remote: Any = None

    def judge(self, trial: Trial, batch: Sequence[Proposal], stop: Stop, report: Report) -> None:
        if trial is not self._trial:
            self._trial, self._remote = trial, share(self.client, trial)
        futures = {
            self.client.submit(
                _judge_remotely, self._remote, _Sealed(proposal), _seconds_left(stop), pure=False
            ): proposal
            for proposal in batch
        }
        for future, verdict in results(self.client, list(futures), stop):
            if verdict:
                report(futures[future], verdict)


class _Sealed:
    """Keeps Dask from taking a dataclass or a tuple apart."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _same(sealed: _Sealed) -> _Sealed:
    return sealed


def _seconds_left(stop: Stop) -> float | None:
    return None if stop.deadline is None else stop.deadline - time.monotonic()


def _judge_remotely(trial: _Sealed, proposal: _Sealed, seconds: float | None) -> Verdict | None:
    with Stop(None if seconds is None else time.monotonic() + seconds) as stop:
        return trial.content.evaluator.judge(proposal.content, stop)


def share(client: Any, content: Any) -> Any:
    """A future whose value has this `content`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # scattered data would die with its worker
        return client.submit(_same, _Sealed(content), pure=False)


def results(client: Any, futures: list[Any], stop: Stop) -> Iterator[tuple[Any, Any]]:
    """Each future with its result as it ends. Those left when `stop` is set, or on an error, are cancelled."""
    distributed, waiting = optional("distributed", "dask"), set(futures)
    try:
        while waiting and not stop.is_set:
            try:
                with client.as_current():
                    done, waiting = distributed.wait(waiting, timeout=0.25, return_when="FIRST_COMPLETED")
            except TimeoutError:
                continue
            yield from zip(done, client.gather(list(done)), strict=True)
    finally:
        if waiting:
            client.cancel(list(waiting))


def client_address(client: Any) -> str | None:
    return client if client is None or isinstance(client, str) else getattr(client.scheduler, "address", None)


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A client as it is, or one connected to an address for the length of the block."""
    with ExitStack() as stack:
        if isinstance(client, str):
            distributed = optional("distributed", "dask")
            try:
                client = stack.enter_context(distributed.Client(client, timeout=10, set_as_default=False))
            except (OSError, ValueError):
                raise InputError(
                    f"No Dask scheduler answers at {quoted(client)}. Start one with: dask scheduler"
                ) from None
        if client is not None:
            if not hasattr(client, "wait_for_workers"):
                raise InputError(
                    f"client must be a dask.distributed Client or a scheduler's address, not {quoted(client)}."
                )
            try:
                client.wait_for_workers(1, timeout=30)
            except TimeoutError:
                address = client_address(client)
                raise InputError(f"The Dask scheduler has no workers. Start one with: dask worker {address}") from None
        yield client
