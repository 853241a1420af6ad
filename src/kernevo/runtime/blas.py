"""Holding BLAS to one thread, so that results do not depend on the core count, and leaving it as it was found."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import LibController, ThreadpoolController

from kernevo.runtime.forks import fork_safe_lock, in_forked_children


class _SerialBlas:
    """A context in which BLAS runs on one thread. Calls may nest, and overlap on several threads.

    Most libraries have one limit for the whole process, and the last call to end restores it. Those that have one
    for each thread (MKL, and OpenBLAS on OpenMP) are restored by the call that changed them.
    """

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._calls: Counter[int] = Counter()  # by thread
        self._process_limits: dict[LibController, int] = {}
        self._is_process_wide: dict[str, bool] = {}
        self._controllers: dict[bool, ThreadpoolController] = {}  # by whether SciPy is loaded
        in_forked_children(self._forget_other_threads)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        thread = threading.get_ident()
        thread_limits: dict[LibController, int] = {}
        with self._lock:
            self._calls[thread] += 1
        try:
            with self._lock:
                self._lower(thread_limits)
            yield
        finally:
            with self._lock:
                self._calls[thread] -= 1
                if not self._calls[thread]:
                    del self._calls[thread]
                self._restore(thread_limits)
                if not self._calls:
                    self._restore(self._process_limits)

    @property
    def _controller(self) -> ThreadpoolController:
        """The loaded BLAS libraries.

        They are kept, since finding them takes milliseconds. SciPy brings its own, which only a fit loads.
        """
        has_scipy = "scipy.linalg" in sys.modules
        if has_scipy not in self._controllers:
            if has_scipy:
                import scipy.linalg  # noqa: F401  (another thread may still be loading it)
            self._controllers[has_scipy] = ThreadpoolController().select(user_api="blas")
        return self._controllers[has_scipy]

    def _lower(self, thread_limits: dict[LibController, int]) -> None:
        """Sets each library to one thread, and notes its old limit: in `thread_limits` if it is this thread's alone."""
        threaded = [library for library in self._controller.lib_controllers if (library.num_threads or 1) > 1]
        for library in threaded:
            limit = library.num_threads
            library.set_num_threads(1)
            if library.num_threads != 1:  # a `threadpool_limits` on another thread has control, and will restore it
                continue
            if library.filepath not in self._is_process_wide:
                self._is_process_wide[library.filepath] = _limit_on_another_thread(library) == 1
            limits = self._process_limits if self._is_process_wide[library.filepath] else thread_limits
            limits[library] = limit
        if threaded:
            self._give_up_control()

    def _restore(self, limits: dict[LibController, int]) -> None:
        for library, limit in limits.items():
            if library.num_threads == 1:  # else the user has set another since
                library.set_num_threads(limit)
        if limits:
            self._give_up_control()
        limits.clear()

    def _give_up_control(self) -> None:
        """Lets other threads set limits again.

        From threadpoolctl 3.8, a thread that sets OpenBLAS's limit shuts out others until it leaves a `with`.
        """
        with self._controller.limit(limits=None):
            pass

    def _forget_other_threads(self) -> None:
        thread = threading.get_ident()
        own_calls = self._calls[thread]
        self._calls = Counter()
        if own_calls:
            self._calls[thread] = own_calls
        else:
            self._restore(self._process_limits)


def _limit_on_another_thread(library: LibController) -> int:
    seen = []
    thread = threading.Thread(target=lambda: seen.append(library.num_threads))
    thread.start()
    thread.join()
    return int(seen[0])


serial_blas = _SerialBlas()
