"""Solves a batch of SVM problems that share one Gram matrix. `native/smo.py` states the problem."""

import time
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from kernevo.machine import in_threads
from kernevo.svm.buffers import address, borrowed, padded
from kernevo.svm.native import smo
from kernevo.svm.program import Program, program_for_matrix
from kernevo.svm.stopping import Stop

_COMPACT_ROWS = 4096
_QUICK_WORK = 1e9  # rows² · C · problems; less ends too soon to be worth a thread that watches for Ctrl-C


class Ending(IntEnum):
    """Why a solve ended, from best to worst."""

    CONVERGED = smo.CONVERGED
    DEADLINE = smo.DEADLINE
    STOPPED = smo.STOPPED
    ITERATION_CAP = smo.ITERATION_CAP
    IMPRECISE = smo.IMPRECISE
    NON_FINITE = smo.NON_FINITE

    @property
    def reason(self) -> str:
        return {
            Ending.CONVERGED: "it converged",
            Ending.DEADLINE: "the time limit was reached",
            Ending.STOPPED: "it was interrupted",
            Ending.ITERATION_CAP: "it reached its iteration cap",
            Ending.IMPRECISE: "the kernel's values are too large for their differences to be resolved",
            Ending.NON_FINITE: "the kernel's values overflow or are not numbers",
        }[self]


@dataclass(frozen=True)
class Problems:
    """One problem in each row. The bounds are for C = 1."""

    y: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float = 0.0
    ridge: np.ndarray | float = 0.0  # for each row, and for C = 1

    @classmethod
    def of_signs(cls, signs: np.ndarray, weight: np.ndarray) -> "Problems":
        """Classification. A row whose sign or weight is 0 is held out."""
        bound = signs * weight
        return cls(np.broadcast_to(signs, bound.shape).astype(float), np.minimum(bound, 0), np.maximum(bound, 0))

    @classmethod
    def of_values(cls, y: np.ndarray, weight: np.ndarray, epsilon: float) -> "Problems":
        """Regression. `weight` has a row for each problem."""
        return cls(np.broadcast_to(y, weight.shape).astype(float), -weight, weight, epsilon)

    def __getitem__(self, chosen: slice) -> "Problems":
        return replace(self, y=self.y[chosen], lower=self.lower[chosen], upper=self.upper[chosen])


@dataclass(frozen=True)
class Effort:
    """What a solve may spend. With no `iterations`, the cap is far beyond any problem that converges."""

    tol: float = 1e-3
    iterations: int | None = None
    memory: int = 2**30
    threads: int = 1
    stop: Stop = field(default_factory=Stop)
    persist: bool = True  # whether to go on to the next problem once one has failed


@dataclass(frozen=True)
class Solution:
    """For each problem: a coefficient and a decision value for every row, and how the solve went."""

    coefficients: np.ndarray
    values: np.ndarray
    intercepts: np.ndarray
    iterations: np.ndarray
    ending: Ending


def solve(program: Program, problems: Problems, C: float, effort: Effort) -> Solution:
    n, row_bytes = program.count, 4 * padded(program.count)
    # The compact size shapes the path of a solve, so it must not depend on memory.
    compact_size = min(padded(n // 2), _COMPACT_ROWS)
    compact_bytes = 4 * compact_size**2
    capacity = min(n, max(8, (effort.memory - compact_bytes) // row_bytes))
    most = max(2_000_000, 100 * n) if effort.iterations is None else effort.iterations
    slots, owners, recent = np.zeros(n, "i4"), np.full(capacity, -1, "i4"), np.zeros(capacity + 1, "i4")
    count, bound = len(problems.y), min(C * program.scale, 1e300)
    beta, values, results = np.zeros((count, n)), np.zeros((count, n)), np.zeros((count, 3))
    ridge = np.full(n, np.minimum(problems.ridge / max(bound, 1e-300), 1e30), "f4")
    threads = min(effort.threads, count) if capacity == n else 1

    def run(part: slice) -> None:
        machine, scratch = program.machine()
        with borrowed(compact_bytes) as compact:
            flag = address(effort.stop.flag)
            store = smo.KernelCache(
                machine, address(scratch), rows, slots, owners, recent, flag, compact, compact_size, address(ridge)
            )
            y, lower, upper = problems.y[part], problems.lower[part] * bound, problems.upper[part] * bound
            arrays = (np.ascontiguousarray(array) for array in (y, lower, upper))
            settings = float(problems.epsilon), float(effort.tol), int(most), effort.persist
            smo.solve_all(store, *arrays, *settings, beta[part], values[part], results[part])

    step = count if threads == 1 else max(1, count // (4 * threads))
    parts = [slice(start, start + step) for start in range(0, count, step)]
    with borrowed(capacity * row_bytes) as rows:
        in_threads(run, parts, threads, effort.stop.request if n * n * max(bound, 30) * count > _QUICK_WORK else None)
    return Solution(beta / program.scale, values, results[:, 0], results[:, 2].astype(int), Ending(results[:, 1].max()))


def compile_engine() -> float:
    """Loads or compiles the solver, and returns the seconds that this took."""
    start = time.monotonic()
    if not smo.solve_all.signatures:
        problems = Problems.of_signs(np.array([[-1.0, 1.0]]), np.ones((1, 2)))
        solve(program_for_matrix(np.eye(2)), problems, 1.0, Effort())
    return time.monotonic() - start
