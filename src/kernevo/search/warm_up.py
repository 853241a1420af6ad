"""Compiling before a search starts, so that a time limit or a timing holds the search alone."""

import time

import numpy as np

from kernevo.search.structure import loops
from kernevo.strings.products import compile_products
from kernevo.svm.smo import compile_engine


def compile_search(has_strings: bool = False) -> float:
    """Loads or compiles the solver and the loops of the search for structure. Returns the seconds that this took."""
    start = time.monotonic()
    compile_engine()
    if has_strings:
        compile_products()
    square = np.eye(2, dtype=np.float32)
    loops.column_sums(loops.SQUARED, square, square)
    loops.mismatches(square, square, square[0])
    loops.column_derivatives(loops.SQUARED, square, square, square, square[0])
    return time.monotonic() - start
