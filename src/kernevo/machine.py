"""The share of the machine that this process may use: threads and memory."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from kernevo.errors import InputError, quoted

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """None honours affinity and OMP_NUM_THREADS; -1 is every core, -2 all but one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        allowed = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        return min(cores, int(allowed)) if allowed.isdecimal() and int(allowed) else cores
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs (--jobs) must be a number of threads, or -1 for all cores, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


def memory_bytes(limit: float | str | None) -> int:
    """Bytes from a number or from text such as "4GB". None is a quarter of what the process may use, at most 2 GiB."""
    if limit is None:
        return min(_usable_memory() // 4, 2 * 2**30)
    size = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d{1,2})?)\s*(?:([kmgt])i?)?b?\s*", str(limit).lower())
    if not size:
        raise InputError(f"memory_limit (--memory) must be a size such as 500MB or 4GB, not {quoted(limit)}.")
    count = int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " "))
    if count < 2**20:
        raise InputError(f"memory_limit (--memory) is only {count:,} bytes. Give a size with its unit, such as 4GB.")
    return count


@cache
def _usable_memory() -> int:
    sizes = [8 * 2**30]
    for control in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path(control).read_text()))
    with suppress(AttributeError, ValueError, ImportError):
        import resource

        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(size for size in sizes if size > 0)


class _SerialBlas:
    """Holds BLAS to one thread while any caller needs that, so that results do not depend on the core count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._controller: Any = None
        self._limiter: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._controller is None:
                import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, which must be loaded to be found)
                from threadpoolctl import ThreadpoolController

                self._controller = ThreadpoolController()
            if not self._users:
                self._limiter = self._controller.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limiter.restore_original_limits()


serial_blas = _SerialBlas()


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, cancel: Callable[[], None] | None = None
) -> list[Result]:
    """`work` on each item, in order.

    Compiled loops do not see Ctrl-C. Given `cancel`, the work leaves the main thread, which waits and calls it.
    """
    watched = cancel is not None and threading.current_thread() is threading.main_thread()
    if min(threads, len(items)) <= 1 and not watched:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(work, item) for item in items]
        for future in futures:
            # polars' handler for SIGINT restarts an untimed wait, so Python would never get to raise.
            while not wait([future], timeout=0.1).done:
                pass
            future.result()
        return [future.result() for future in futures]
    except BaseException:
        if cancel:
            cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
