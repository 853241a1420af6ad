"""Holding BLAS to one thread, so that results do not depend on the core count, and leaving it as it was found."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

from kernevo.runtime.forks import fork_safe_lock, in_forked_children

_lock = fork_safe_lock()
_callers: list[int] = []  # the thread of each call that is under way
_old_limits: dict[LibController, int] = {}  # of the libraries that have one limit for the whole process


@contextmanager
def serial_blas() -> Iterator[None]:
    """A context in which BLAS runs on one thread. Calls may nest, and overlap on several threads.

    Most libraries have one limit for the whole process, so calls are counted, and the last to end restores it.
    """
    process_wide, by_thread = _libraries(has_scipy="scipy.linalg" in sys.modules)
    with _lock:
        _callers.append(threading.get_ident())
        threaded = {library: library.num_threads for library in process_wide if (library.num_threads or 1) > 1}
        _old_limits.update(threaded)
        _set_limits(dict.fromkeys(threaded, 1))
    try:
        with by_thread.limit(limits=1) if by_thread.lib_controllers else nullcontext():
            yield
    finally:
        with _lock:
            _callers.remove(threading.get_ident())
            _restore_if_idle()


@cache
def _libraries(has_scipy: bool) -> tuple[list[LibController], ThreadpoolController]:
    """Finds the BLAS libraries: those with one limit for the process, and a controller of those with one a thread.

    The search takes milliseconds, so it is cached. It runs once more after SciPy, which has its own BLAS, is loaded.
    """
    if has_scipy:
        import scipy.linalg  # noqa: F401  (another thread may still be loading it)
    blas = ThreadpoolController().select(user_api="blas")
    by_thread = blas.select(internal_api="mkl", threading_layer="openmp")
    return [library for library in blas.lib_controllers if library not in by_thread.lib_controllers], by_thread


def _set_limits(limits: dict[LibController, int]) -> None:
    """Sets each library's number of threads.

    It does so inside a `with`, because from threadpoolctl 3.8 a thread that sets OpenBLAS's limit blocks other threads
    until it leaves one.
    """
    if limits:
        with _libraries(has_scipy=False)[1].limit(limits=None):
            for library, limit in limits.items():
                library.set_num_threads(limit)


def _restore_if_idle() -> None:
    """Restores the old limits once no call is under way, except where the user has set another limit meanwhile."""
    if not _callers:
        _set_limits({library: limit for library, limit in _old_limits.items() if library.num_threads == 1})
        _old_limits.clear()


def _forget_other_threads() -> None:
    _callers[:] = [thread for thread in _callers if thread == threading.get_ident()]
    _restore_if_idle()


in_forked_children(_forget_other_threads)
