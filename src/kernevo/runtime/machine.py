"""The share of the machine that this process may use: threads and memory."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

from kernevo.errors import InputError, quoted
from kernevo.runtime import cgroups
from kernevo.runtime.blas import serial_blas

__all__ = ["ParallelMap", "in_threads", "map_on_threads", "memory_bytes", "serial_blas", "thread_count"]

_DEFAULT_MEMORY_DIVISOR = 4  # the rest is left to the rows and to other programs
_MOST_DEFAULT_BYTES = 2 * 2**30
_ASSUMED_BYTES = _DEFAULT_MEMORY_DIVISOR * _MOST_DEFAULT_BYTES  # assumed where the system gives no size
_LEAST_BYTES = 2**20  # a smaller limit is a number whose unit was forgotten
_SIZE = re.compile(r"\s*(?P<number>\d+\.?\d*(?:e\+?\d{1,2})?)\s*(?:(?P<prefix>[kmgt])i?)?b?\s*")
_PREFIX_BYTES = {None: 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_POLL_SECONDS = 0.1  # the longest that Ctrl-C goes unseen

#: Set once kernevo has loaded numba. From then on, compiled loops pay on smaller jobs.
compiler_is_loaded = threading.Event()

Item = TypeVar("Item")
Result = TypeVar("Result")
#: A function that does what `map` does, perhaps on several threads.
ParallelMap: TypeAlias = Callable[..., Iterator[Any]]


def thread_count(n_jobs: int | None) -> int:
    """The number of threads that `n_jobs` asks for.

    None honours OMP_NUM_THREADS; -1 is every core that affinity and a container allow, and -2 all but one.
    """
    if n_jobs is None:
        allowed = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        if allowed.isdecimal() and int(allowed) > 0:
            return min(_usable_cores(), int(allowed))
        return _usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs (--jobs) must be a number of threads, or -1 for all cores, not {n_jobs!r}.")
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, _usable_cores() + 1 + int(n_jobs))


def _usable_cores() -> int:
    import joblib  # only now: it takes a tenth of a second, and a few rows need no threads

    return int(joblib.cpu_count())


def memory_bytes(limit: float | str | None) -> int:
    """Bytes from a number or from text such as "4GB". None is a quarter of what the process may use, at most 2 GiB."""
    if limit is None:
        return min(_usable_memory() // _DEFAULT_MEMORY_DIVISOR, _MOST_DEFAULT_BYTES)
    size = _SIZE.fullmatch(str(limit).lower())
    if not size:
        raise InputError(f"memory_limit (--memory) must be a size such as 500MB or 4GB, not {quoted(limit)}.")
    count = int(float(size["number"]) * _PREFIX_BYTES[size["prefix"]])
    if count < _LEAST_BYTES:
        raise InputError(f"memory_limit (--memory) is only {count:,} bytes. Give a size with its unit, such as 4GB.")
    return count


@cache
def _usable_memory() -> int:
    sizes = [_ASSUMED_BYTES, *cgroups.memory_limits()]
    with suppress(AttributeError, ValueError, ImportError):
        import resource

        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(size for size in sizes if size > 0)


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, cancel: Callable[[], None] | None = None
) -> list[Result]:
    """Runs `work` on each item, on up to `threads` threads, and returns the results in order.

    Compiled loops do not see Ctrl-C. So with `cancel` the main thread only waits, and calls `cancel` on any error.
    """
    watched = cancel is not None and threading.current_thread() is threading.main_thread()
    if min(threads, len(items)) <= 1 and not watched:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(work, item) for item in items]
        for future in futures:
            # polars' handler for SIGINT restarts an untimed wait, so Python would never get to raise.
            while not wait([future], timeout=_POLL_SECONDS).done:
                pass
            future.result()
        return [future.result() for future in futures]
    except BaseException:
        if cancel:
            cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def map_on_threads(threads: int) -> Iterator[ParallelMap]:
    """Gives a `map` on one pool of threads, for many small jobs. `in_threads` starts new threads at each call."""
    if threads == 1:
        yield map
        return
    with ThreadPoolExecutor(threads) as pool:
        yield pool.map
