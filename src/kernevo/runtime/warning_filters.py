"""Python's warning filters, which all threads share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from kernevo.runtime.forks import fork_safe_lock

_filters_lock = fork_safe_lock()


@contextmanager
def ignoring_warning(opening: str) -> Iterator[None]:
    """Hides another library's warning whose text starts so. Threads take turns, so that each restores what it found."""
    with _filters_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", opening)
        yield
