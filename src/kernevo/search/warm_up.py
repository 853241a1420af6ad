"""Compiling before a search starts, so that a time limit or a timing holds the search alone."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kernevo.native.hats import compile_hats
from kernevo.native.process import compile_process
from kernevo.strings.hashing import compile_hashing
from kernevo.strings.products import compile_products
from kernevo.svm.smo import compile_deviance, compile_engine


def compile_search(has_strings: bool = False, needs_evidence: bool = True, may_need_deviance: bool = False) -> float:
    """Loads or compiles the solver, and whatever else such a search needs. Returns the seconds that this took."""
    start = time.monotonic()
    with _without_garbage_collection():
        compile_engine()
        if needs_evidence:
            compile_process()
            compile_hats()
        if may_need_deviance:
            compile_deviance()
        if has_strings:
            compile_products()
            compile_hashing()
    return time.monotonic() - start


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The compiler makes so many objects that looking for cycles among them would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
