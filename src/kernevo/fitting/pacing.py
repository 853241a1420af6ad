"""How many rows a time limit leaves room for.

Only the solver can be cut short. Encoding, distances and learned metrics cannot, so they are kept small from the start.
"""

import math
import time
from dataclasses import replace

import numpy as np

from kernevo.data.splits import Splitting, even_order
from kernevo.kernels import Kernel
from kernevo.runtime.stopping import Stop
from kernevo.search.evolution.base_kernels import generic_kernel
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Workspace
from kernevo.svm.smo import SMO
from kernevo.svm.solver import SolverOptions

# With less than these, a search cannot tell good kernels from bad.
_FEWEST_CANDIDATES = 12
_FEWEST_ROWS = 200
_FEWEST_ROWS_A_CLASS = 5
_TIMED_TOL = 0.03

# The rows are cut before any work on them that could be timed.
_CELLS_A_SECOND = 1_000_000  # cells kept for each second of the limit. Checking and encoding them takes a quarter of it
_CELLS_A_ROW = 10  # what a row costs beside its cells
_FEWEST_KEPT_ROWS = 1_000  # so few are quick to prepare under any limit


def rows_to_keep(seconds: float, columns: float) -> int:
    """The most rows that a fit in this time can afford to prepare."""
    return max(_FEWEST_KEPT_ROWS, int(seconds * _CELLS_A_SECOND / (columns + _CELLS_A_ROW)))


def rows_to_search(data: TrainingData, seconds: float, n_folds: int | None, pairwise: bool = False) -> int:
    """The most of these rows on which a search in this time can evaluate a few candidates.

    A generic candidate is timed on ever more of them. Its time grows with their square.
    """
    fewest = max(_FEWEST_ROWS, _FEWEST_ROWS_A_CLASS * data.n_classes)
    if len(data) <= fewest:
        return len(data)
    order = even_order(data.strata, np.random.default_rng(0))
    kernel = generic_kernel(data.features[order[:fewest]])
    seconds_each = seconds / _FEWEST_CANDIDATES
    count = fewest
    while True:
        taken = _seconds_for(kernel, data[order[:count]], n_folds, pairwise, seconds_each)
        affordable = int(count * math.sqrt(seconds_each / taken))
        if affordable >= len(data):
            return len(data)
        if affordable < 2 * count:
            return max(fewest, affordable)
        count *= 2


def _seconds_for(kernel: Kernel, data: TrainingData, n_folds: int | None, pairwise: bool, most: float) -> float:
    data = replace(data, splitting=Splitting(), weight=np.ones(len(data)))
    solver = SMO(Formulation(np.ones(data.n_classes), pairwise))
    started = time.perf_counter()
    with Stop.after(most) as stop:
        gram = Workspace(data.features, data.learner().map_of).gram(kernel)
        folds = data.folds(n_folds, np.random.default_rng(0))
        solver.cross_validate(gram, data, folds, 1.0, SolverOptions(_TIMED_TOL, stop=stop, persist=False))
    return time.perf_counter() - started
