"""Compiling before a search starts, so that a time limit or a timing holds the search alone."""

import time

from kernevo.native.process import compile_process
from kernevo.strings.products import compile_products
from kernevo.svm.smo import compile_engine


def compile_search(has_strings: bool = False) -> float:
    """Loads or compiles the solver and the loops of the search for structure. Returns the seconds that this took."""
    start = time.monotonic()
    compile_engine()
    if has_strings:
        compile_products()
    compile_process()
    return time.monotonic() - start
