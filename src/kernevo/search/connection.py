"""A connection to a Dask cluster that may be empty, may fail, or may fall silent at any moment.

A call that needs an answer can wait for minutes on a peer that is gone. So each is made on a daemon thread, and the
caller's own thread only ever waits on a queue, for a bounded time.
"""

import logging
import math
import operator
import pickle
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from kernevo.errors import InputError, optional, quoted, warn
from kernevo.output.terminal import one_line
from kernevo.runtime.stopping import Stop
from kernevo.runtime.warning_filters import ignoring_warning
from kernevo.version import __version__

if TYPE_CHECKING:
    from distributed import Client, Future

_SECONDS_TO_CONNECT = 10  # a mistyped address should fail soon
_SECONDS_TO_CLOSE = 0.5  # a scheduler that answers needs a few milliseconds
_SECONDS_BETWEEN_LOOKS = 0.05  # the stop flag is read so often, which bounds the overrun of a time limit
_SECONDS_BETWEEN_PINGS = 0.25  # half a heartbeat in a small cluster
# Patience is how long a cluster may show no sign of life, in seconds.
_PATIENCE = 10.0  # two heartbeats of a worker in a large cluster
_LEAST_PATIENCE = 1.0  # two heartbeats in a small one
_PATIENCE_SHARE = 0.15  # under a time limit, patience is this share of it, kept between those two
_FIRST_RESULT_SHARE = 0.5  # workers that are alive but busy, or still compiling, get this share of a time limit
_LONGEST_CAUSE = 150  # in characters, so that a warning stays readable
#: These log a traceback when the scheduler goes.
_CLIENT_LOGGERS = ("distributed.client", "distributed.batched")

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

#: An item's index and result, or what went wrong.
_Arrival: TypeAlias = tuple[int, _Result] | BaseException


class Job(Generic[_Shared, _Item, _Result]):
    """`function(shared, item)`, to be run on many items. Each worker fetches the large `shared` argument once."""

    def __init__(self, function: Callable[[_Shared, _Item], _Result], shared: _Shared) -> None:
        self.function = function
        self.shared = shared
        self.version = __version__
        self._size = 0

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        return vars(self) | {"shared": cloudpickle.dumps(self.shared)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, shared=pickle.loads(state["shared"]), _size=len(state["shared"]))

    def __sizeof__(self) -> int:
        """On a worker, the bytes that were sent. Dask takes a task to its input only if that is large."""
        return self._size

    def __call__(self, pickled_item: bytes) -> _Result:
        if self.version != __version__:
            raise RuntimeError(f"a worker has kernevo {__version__}, and this machine {self.version}")
        return self.function(self.shared, pickle.loads(pickled_item))


class Connection:
    """Runs jobs on the workers for as long as that works. The caller does whatever is left undone."""

    def __init__(self, client: "Client") -> None:
        self.client = client
        self._remote_jobs: WeakKeyDictionary[Job, Future] = WeakKeyDictionary()
        self._last_sign_of_life = time.monotonic()
        self._patience = _PATIENCE
        self._has_delivered = False
        self._has_failed = False
        self._has_warned = False
        self._closed = threading.Event()
        threading.Thread(target=self._watch_heartbeats, daemon=True).start()

    def close(self) -> None:
        """Stops watching the cluster and releases the jobs. The client stays open."""
        self._closed.set()
        self._remote_jobs.clear()

    def results(
        self, job: Job[Any, _Item, _Result], items: Sequence[_Item], stop: Stop
    ) -> Iterator[tuple[int, _Result]]:
        """Runs the job on each item, and yields the item's index and result as they come."""
        return self.results_of([(job, item) for item in items], stop)

    def results_of(
        self, tasks: Sequence[tuple[Job[Any, _Item, _Result], _Item]], stop: Stop
    ) -> Iterator[tuple[int, _Result]]:
        """As `results`, for items with a job each. A job stays on the cluster for as long as it lives here.

        It ends early at `stop`, or if the cluster is of no use. A cluster that was silent is tried again once it has a
        live worker. One that has failed is not.
        """
        started = time.monotonic()
        if self._has_failed or (self._has_warned and self._is_silent):
            return
        try:
            remote_tasks = [(self._upload(job), item) for job, item in tasks]
        except Exception as problem:  # the client is closed, or the job does not pickle
            self._fail(_described(problem))
            return
        first_result_due = math.inf
        if stop.deadline is not None and not self._has_delivered:
            seconds_left = stop.deadline - time.monotonic()
            self._patience = min(_PATIENCE, max(_LEAST_PATIENCE, _PATIENCE_SHARE * seconds_left))
            first_result_due = time.monotonic() + _FIRST_RESULT_SHARE * seconds_left
        arrivals: queue.SimpleQueue[_Arrival[_Result]] = queue.SimpleQueue()
        ended = threading.Event()
        threading.Thread(target=self._run, args=(remote_tasks, arrivals.put, ended), daemon=True).start()
        n_pending = len(tasks)
        try:
            while n_pending and not stop.is_set:
                try:
                    arrival = arrivals.get(timeout=_SECONDS_BETWEEN_LOOKS)
                except queue.Empty:
                    if self._gives_up(started, first_result_due):
                        return
                    continue
                if isinstance(arrival, InputError):
                    raise arrival
                if isinstance(arrival, BaseException):
                    self._fail(_described(arrival))
                    return
                self._has_delivered = True
                self._last_sign_of_life = time.monotonic()
                n_pending -= 1
                yield arrival
        finally:
            ended.set()

    def _gives_up(self, started: float, first_result_due: float) -> bool:
        """Decides whether the wait for results has gone on too long, and warns if so."""
        if self._is_silent and time.monotonic() - started > self._patience:
            self._warn("has no live worker, or does not answer")
            return True
        if not self._has_delivered and time.monotonic() > first_result_due:
            self._fail("gave no result in half of the time")
            return True
        return False

    @property
    def _is_silent(self) -> bool:
        return time.monotonic() - self._last_sign_of_life > self._patience

    def _fail(self, fault: str) -> None:
        """Gives the cluster up for good."""
        self._has_failed = True
        self._warn(fault)

    def _warn(self, fault: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"The Dask cluster {fault}. The work goes on locally.")

    def _watch_heartbeats(self) -> None:
        """Notes each time that the scheduler has heard from a worker."""
        last_heartbeat = None
        while not self._closed.is_set():
            with suppress(Exception):  # no answer is no sign of life
                workers = self.client.scheduler_info()["workers"].values()
                latest = max(worker["last_seen"] for worker in workers)
                if latest != last_heartbeat:
                    last_heartbeat = latest
                    self._last_sign_of_life = time.monotonic()
            self._closed.wait(_SECONDS_BETWEEN_PINGS)

    def _run(
        self,
        tasks: Sequence[tuple["Future", object]],
        deliver: Callable[[_Arrival], None],
        ended: threading.Event,
    ) -> None:
        """Submits a task for each item and delivers the results, until all have come or the wait has `ended`.

        Tasks name only the standard library, so that one on a worker without kernevo is an error, not a crash.
        """
        import cloudpickle
        from distributed import as_completed

        try:
            jobs = [remote_job for remote_job, _ in tasks]
            items = [cloudpickle.dumps(item) for _, item in tasks]
            futures = self.client.map(operator.call, jobs, items, pure=False)
            threading.Thread(target=self._cancel, args=(futures, ended), daemon=True).start()
            places = {future: place for place, future in enumerate(futures)}
            for done in as_completed(futures, loop=self.client.loop).batches():
                for future, result in zip(done, self.client.gather(done), strict=True):
                    deliver((places[future], result))
        except BaseException as problem:  # a cancelled future raises no ordinary exception
            deliver(problem)

    def _cancel(self, futures: Sequence["Future"], ended: threading.Event) -> None:
        ended.wait()
        with suppress(BaseException):
            if pending := [future for future in futures if not future.done()]:
                self.client.cancel(pending)

    def _upload(self, job: Job) -> "Future":
        """Puts the job on the cluster, once, as a task's result.

        Scattered data would die with its worker, and make no adaptive cluster grow.
        """
        import cloudpickle

        if job not in self._remote_jobs:
            with ignoring_warning("Sending large graph"):
                self._remote_jobs[job] = self.client.submit(pickle.loads, cloudpickle.dumps(job), pure=False)
        return self._remote_jobs[job]


def _described(problem: BaseException) -> str:
    """What went wrong, as words that follow "The Dask cluster"."""
    if "Cancelled" in type(problem).__name__:  # Dask has had several such classes, not all with one base
        return "has lost its tasks, as it does when its scheduler ends"
    first_line, _, _ = str(problem).partition("\n")
    cause = one_line(first_line[:_LONGEST_CAUSE])
    return f"failed with {type(problem).__name__}: {cause.rstrip('.')}"


def client_address(client: "Client | Connection | str | None") -> str | None:
    """The address of the client's scheduler. Unlike a client, it can be pickled."""
    if isinstance(client, Connection):
        client = client.client
    if client is None or isinstance(client, str):
        return client
    return getattr(client.scheduler, "address", None)


@contextmanager
def connected(client: "Client | Connection | str | None") -> Iterator[Connection | None]:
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
def _own_client(address: str) -> Iterator["Client"]:
    """Opens a client for the length of the block, with its logging muted. Closing never waits long on the scheduler."""
    distributed = optional("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {quoted(address)}. Start one with: dask scheduler") from None
    client_thread = client.sync(_this_thread)

    def is_from_another_client(record: logging.LogRecord) -> bool:
        return record.thread != client_thread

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
    """A coroutine, so that a client runs it on the thread of its event loop."""
    return threading.get_ident()
