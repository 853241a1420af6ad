"""A connection to a Dask cluster that may be empty, may fail, or may fall silent at any moment.

A call that needs an answer can wait for minutes on a peer that is gone. So each is made on a daemon thread, and the
caller's own thread only ever waits on a queue, for a bounded time.
"""

import logging
import operator
import pickle
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kernevo.errors import InputError, optional, quoted, warn
from kernevo.svm.stopping import Stop
from kernevo.terminal import one_line
from kernevo.version import __version__

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_CLOSE = 0.5  # a scheduler that answers needs a few milliseconds
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_BETWEEN_PINGS = 0.25
_PATIENCE = 10.0  # in seconds: two heartbeats of a worker in a large cluster
_LEAST_PATIENCE = 1.0  # two heartbeats in a small one
_PATIENT_SHARE = 0.15  # of a time limit, for a sign of life
_FIRST_RESULT_SHARE = 0.5  # of a time limit, for workers that are alive but busy, or still compiling
_LONGEST_CAUSE = 150
#: These log a traceback when the scheduler goes.
_CLIENT_LOGGERS = ("distributed.client", "distributed.batched")


class Job:
    """A function with its large first argument, which each worker fetches once."""

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any) -> None:
        self.function = function
        self.shared = shared
        self.version = __version__

    def __call__(self, pickled_item: bytes) -> Any:
        if self.version != __version__:
            raise RuntimeError(f"a worker has kernevo {__version__}, and this machine {self.version}")
        return self.function(self.shared, pickle.loads(pickled_item))


class Connection:
    """Runs jobs on the workers for as long as that works. The caller does whatever is left undone."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._job: Job | None = None
        self._remote_job: Any = None
        self._alive_at = time.monotonic()
        self._patience = _PATIENCE
        self._has_delivered = False
        self._has_failed = False
        self._has_warned = False
        self._closed = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._remote_job = None

    def results(self, job: Job, items: Sequence[Any], stop: Stop) -> Iterator[tuple[int, Any]]:
        """The place and result of each item, as they come. It ends early at `stop`, or if the cluster is of no use.

        A cluster that was silent is tried again once it has a live worker. One that has failed is not.
        """
        started = time.monotonic()
        if self._has_failed or (self._has_warned and self._is_silent):
            return
        try:
            remote_job = self._shared(job)
        except Exception as problem:  # the client is closed, or the job does not pickle
            self._fail(_described(problem))
            return
        first_due = self._first_result_due(stop)
        arrivals: queue.SimpleQueue[tuple[int, Any] | BaseException] = queue.SimpleQueue()
        abandoned = Stop()
        threading.Thread(target=self._run, args=(remote_job, items, arrivals.put, abandoned), daemon=True).start()
        waiting = len(items)
        try:
            while waiting and not stop.is_set:
                try:
                    arrival = arrivals.get(timeout=_SECONDS_BETWEEN_LOOKS)
                except queue.Empty:
                    if self._is_silent and time.monotonic() - started > self._patience:
                        self._warn("has no live worker, or does not answer")
                        return
                    if not self._has_delivered and time.monotonic() > first_due:
                        self._fail("gave no result in half of the time")
                        return
                    continue
                if isinstance(arrival, InputError):
                    raise arrival
                if isinstance(arrival, BaseException):
                    self._fail(_described(arrival))
                    return
                self._has_delivered = True
                self._alive_at = time.monotonic()
                waiting -= 1
                yield arrival
        finally:
            abandoned.request()

    def _first_result_due(self, stop: Stop) -> float:
        """The first job with a deadline also settles how long a silence may last."""
        if stop.deadline is None or self._has_delivered:
            return float("inf")
        seconds = stop.deadline - time.monotonic()
        self._patience = min(_PATIENCE, max(_LEAST_PATIENCE, _PATIENT_SHARE * seconds))
        return time.monotonic() + _FIRST_RESULT_SHARE * seconds

    @property
    def _is_silent(self) -> bool:
        return time.monotonic() - self._alive_at > self._patience

    def _fail(self, fault: str) -> None:
        self._has_failed = True
        self._warn(fault)

    def _warn(self, fault: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"The Dask cluster {fault}. The work goes on locally.")

    def _listen(self) -> None:
        """Notes each time that the scheduler has heard from a worker."""
        heard = None
        while not self._closed.is_set():
            with suppress(Exception):  # no answer is no sign of life
                workers = self.client.scheduler_info()["workers"].values()
                latest = max(worker["last_seen"] for worker in workers)
                if latest != heard:
                    heard = latest
                    self._alive_at = time.monotonic()
            self._closed.wait(_SECONDS_BETWEEN_PINGS)

    def _run(self, remote_job: Any, items: Sequence[Any], deliver: Callable[[Any], None], abandoned: Stop) -> None:
        """Tasks name only the standard library, so that one on a worker without kernevo is an error, not a crash."""
        import cloudpickle
        import distributed

        waiting: set[Any] = set()
        try:
            places = {
                self.client.submit(operator.call, remote_job, cloudpickle.dumps(item), pure=False): place
                for place, item in enumerate(items)
            }
            waiting = set(places)
            while waiting and not abandoned.is_set:
                try:
                    with self.client.as_current():
                        done, waiting = distributed.wait(waiting, _SECONDS_BETWEEN_PINGS, "FIRST_COMPLETED")
                except TimeoutError:
                    continue
                for future, result in zip(done, self.client.gather(list(done)), strict=True):
                    deliver((places[future], result))
        except BaseException as problem:  # a cancelled future raises no ordinary exception
            deliver(problem)
        with suppress(BaseException):
            if waiting:
                self.client.cancel(list(waiting))

    def _shared(self, job: Job) -> Any:
        """The job as a task's result. Scattered data would die with its worker, and make no adaptive cluster grow."""
        import cloudpickle

        if job is not self._job:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._remote_job = self.client.submit(pickle.loads, cloudpickle.dumps(job), pure=False)
            self._job = job
        return self._remote_job


def _described(problem: BaseException) -> str:
    if "Cancelled" in type(problem).__name__:  # Dask has had several such classes, not all with one base
        return "has lost its tasks, as it does when its scheduler ends"
    cause = one_line(str(problem).partition("\n")[0][:_LONGEST_CAUSE])
    return f"failed with {type(problem).__name__}: {cause.rstrip('.')}"


def client_address(client: Any) -> str | None:
    if isinstance(client, Connection):
        client = client.client
    if client is None or isinstance(client, str):
        return client
    return getattr(client.scheduler, "address", None)


@contextmanager
def connected(client: Any) -> Iterator[Connection | None]:
    """A connection, for the length of the block, through a Dask client or to a scheduler's address."""
    if client is None or isinstance(client, Connection):
        yield client
    elif isinstance(client, str):
        with _own_client(client) as own, connected(own) as connection:
            yield connection
    elif hasattr(client, "wait_for_workers") and hasattr(client, "submit"):
        connection = Connection(client)
        try:
            yield connection
        finally:
            connection.close()
    else:
        raise InputError(f"client must be a dask.distributed Client or a scheduler's address, not {quoted(client)}.")


@contextmanager
def _own_client(address: str) -> Iterator[Any]:
    distributed = optional("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {quoted(address)}. Start one with: dask scheduler") from None
    thread = client.sync(_this_thread)

    def is_from_another_client(record: logging.LogRecord) -> bool:
        return record.thread != thread

    def close() -> None:
        with suppress(BaseException):
            client.close()
        for name in _CLIENT_LOGGERS:
            logging.getLogger(name).removeFilter(is_from_another_client)

    for name in _CLIENT_LOGGERS:
        logging.getLogger(name).addFilter(is_from_another_client)
    try:
        yield client
    finally:
        closing = threading.Thread(target=close, daemon=True)
        closing.start()
        closing.join(_SECONDS_TO_CLOSE)


async def _this_thread() -> int:
    return threading.get_ident()
