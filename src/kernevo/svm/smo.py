"""The first solver: sequential minimal optimisation, on Gram rows that are made when they are first read.

All folds and outputs share those rows: a validation row has bounds [0, 0], and its decision value comes free.
`native/smo.py` states the problem and solves it, and `native/deviance.py` does so for counts and amounts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from kernevo.data.splits import Folds
from kernevo.model.losses import Deviance
from kernevo.native import deviance, short_rows, smo
from kernevo.native.buffers import address, aligned, borrowed, padded, record, unfilled
from kernevo.native.kernel_cache import KERNEL_CACHE
from kernevo.native.lanes import FLOAT_BYTES, WIDTH
from kernevo.native.tiles import TILE
from kernevo.native.working_set import FRAME_FLOATS
from kernevo.runtime.machine import in_threads
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Gram
from kernevo.svm.program import Machine, Program, program_for_matrix
from kernevo.svm.solver import CrossValidation, Solution, SolverOptions, Status

Result = TypeVar("Result", CrossValidation, Solution)

_BYTES_A_ROW = 80  # that one problem and its solution take while it is solved
_LEAST_BATCH_BYTES = 32 * 2**20  # each batch may make the Gram rows again, so a smaller one would be slow
_ACTIVE_ROWS = 4096  # the most in the active set after shrinking, whose Gram matrix is copied
_FEWEST_CACHED_ROWS = 8
_LEAST_ITERATION_CAP = 2_000_000
_MOST_ITERATIONS = 2**62
_ITERATIONS_A_ROW = 100  # as in LIBSVM
_OVER_RELAXATION = 1.3  # which saves a fifth of the steps of a long solve. With a ridge it saves none
_PARTS_A_THREAD = 4  # so that no thread is left with a long part at the end
_COLUMNS_WORTH_A_GUESS = 10  # a third of the rows that are made on a guess are never read
_FEWEST_ROWS_TO_HELP = 3_000
_FEWEST_SHORT_ROWS = 2_100  # fewer fit the processor's caches in float32
_SAFETY = 2.5  # the factor by which their rounding must fall short of doing harm
_QUICK_WORK = 1e9  # rows² · C · problems; less ends too soon to be worth a thread that watches for Ctrl-C
_LEAST_COUNTED_C = 30  # below which the work no longer falls with C
#: These keep C, and what is divided by it, within float64 and float32.
_LARGEST_BOUND = 1e300
_LARGEST_RIDGE = 1e30


@dataclass(frozen=True, eq=False)
class SMO:
    formulation: Formulation

    def cross_validate(
        self, gram: Gram, data: TrainingData, folds: Folds, C: float, options: SolverOptions
    ) -> CrossValidation:
        work = partial(self._cross_validate, gram, data, folds, C, options)
        return _in_least_precision(work, self._suits_short_rows(gram.program, data, C, options.tol))

    def fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, calibrating: Folds | None = None
    ) -> Solution:
        work = partial(self._fit, gram, data, C, options, calibrating)
        return _in_least_precision(work, self._suits_short_rows(gram.program, data, C, options.tol))

    def _suits_short_rows(self, program: Program, data: TrainingData, C: float, tol: float) -> bool:
        """Whether the rounding of 16 bits stays well within the tolerance even if every coefficient is at its bound.

        For a loose tolerance it is enough that the ridge outweighs the rounding, whose norm is that of a random matrix.
        """
        if len(data) < _FEWEST_SHORT_ROWS or isinstance(data.loss, Deviance):
            return False
        with np.errstate(all="ignore"):
            bounds = C * program.scale * self.formulation.weights(data)
            rounding = short_rows.ROUNDING * np.linalg.norm(bounds * program.diagonal())
        allowed = max(tol, self.formulation.rounding(data.loss)) if tol > smo.TIGHT_TOLERANCE else tol
        return bool(_SAFETY * rounding < allowed)

    def _cross_validate(
        self, gram: Gram, data: TrainingData, folds: Folds, C: float, options: SolverOptions, cell: type
    ) -> CrossValidation:
        values = np.empty((len(folds.validation_rows), self.formulation.n_outputs))
        intercepts = np.empty((len(folds), self.formulation.n_outputs))
        status = Status.CONVERGED
        for outputs in self._batches(len(data) * len(folds), options):
            solved = solve(gram.program, self._problems(data, folds.train, outputs), C, options, cell)
            status = max(status, solved.status)
            if status != Status.CONVERGED and not options.persist:
                break
            by_fold = solved.values.reshape(len(folds), -1, len(data))
            values[:, outputs] = by_fold.transpose(0, 2, 1)[folds.validation]
            intercepts[:, outputs] = solved.intercepts.reshape(len(folds), -1)
        return CrossValidation(values, intercepts, status)

    def _fit(
        self, gram: Gram, data: TrainingData, C: float, options: SolverOptions, calibrating: Folds | None, cell: type
    ) -> Solution:
        n_outputs = self.formulation.n_outputs
        train = np.ones((1, len(data)), bool)
        held_out_rows = np.empty(0, int)
        if calibrating is not None:
            train = np.vstack([train, calibrating.train])
            held_out_rows = calibrating.validation_rows
        coefficients, values = np.empty((2, len(data), n_outputs))
        intercepts = np.empty(n_outputs)
        iterations = np.empty(n_outputs, int)
        held_out_values = np.empty((len(held_out_rows), n_outputs))
        status = Status.CONVERGED
        for outputs in self._batches(train.size, options):
            solved = solve(gram.program, self._problems(data, train, outputs), C, options, cell)
            count = len(solved.intercepts) // len(train)
            coefficients[:, outputs] = solved.coefficients[:count].T
            values[:, outputs] = solved.values[:count].T
            intercepts[outputs] = solved.intercepts[:count]
            iterations[outputs] = solved.iterations[:count]
            held_out_values[:, outputs] = solved.values[-count:, held_out_rows].T
            status = max(status, solved.status)
        held_out = None if calibrating is None else held_out_values
        return Solution(coefficients, intercepts, values, iterations, status, held_out)

    def _batches(self, rows_an_output: int, options: SolverOptions) -> list[slice]:
        """The outputs, in batches whose problems and solutions fit in half the memory."""
        size = max(1, max(options.memory // 2, _LEAST_BATCH_BYTES) // (_BYTES_A_ROW * rows_an_output))
        return [slice(start, start + size) for start in range(0, self.formulation.n_outputs, size)]

    def _problems(self, data: TrainingData, train: np.ndarray, outputs: slice) -> "Problems":
        """The problems of each fold in turn, for these outputs. `train` has a row of flags for each fold."""
        formulation = self.formulation
        weight = formulation.weights(data)
        if data.n_classes:
            signs = formulation.targets(data, outputs)
            problems = Problems.of_signs(np.concatenate([signs] * len(train)), (train * weight).repeat(len(signs), 0))
        elif isinstance(data.loss, Deviance):
            return Problems.of_amounts(data.y, train * weight / (formulation.huber_width or 1), data.loss.power)
        else:
            problems = Problems.of_values(data.y, train * weight, formulation.epsilon, data.loss.pulls)
        if not formulation.huber_width:
            return problems
        return replace(problems, ridge=formulation.rounding(data.loss) / np.where(weight > 0, weight, np.inf))


def _in_least_precision(work: Callable[[type], Result], may_be_short: bool) -> Result:
    """If any solve fails on Gram rows of 16 bits, all are done again, so that no grouping of them changes a result."""
    if may_be_short:
        result = work(np.int16)
        if result.status not in (Status.ITERATION_CAP, Status.IMPRECISE):
            return result
    return work(np.float32)


@dataclass(frozen=True)
class Problems:
    """Dual problems on one Gram matrix, in arrays of shape (n_problems, n_rows). The bounds are for C = 1."""

    y: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float = 0.0
    ridge: np.ndarray | float = 0.0  # for each row, and for C = 1
    power: float = 0.0  # of a deviance

    @classmethod
    def of_signs(cls, signs: np.ndarray, weight: np.ndarray) -> "Problems":
        """Classification. A row whose sign or weight is 0 is left out."""
        bound = signs * weight
        return cls(np.full(bound.shape, signs, float), np.minimum(bound, 0), np.maximum(bound, 0))

    @classmethod
    def of_values(
        cls, y: np.ndarray, weight: np.ndarray, epsilon: float, pulls: tuple[float, float] = (1, 1)
    ) -> "Problems":
        """Regression. `weight` has a row for each problem, and `pulls` multiply it below and above the function."""
        return cls(np.full(weight.shape, y, float), -pulls[0] * weight, pulls[1] * weight, epsilon)

    @classmethod
    def of_amounts(cls, logs: np.ndarray, weight: np.ndarray, power: float) -> "Problems":
        """Regression under a deviance, whose coefficients have no bounds."""
        return cls(np.full(weight.shape, np.exp(logs)), -weight, weight, power=power)


@dataclass(frozen=True)
class Solved:
    """For each problem: a coefficient and a decision value for every row, and how the solve went."""

    coefficients: np.ndarray
    values: np.ndarray
    intercepts: np.ndarray
    iterations: np.ndarray
    status: Status


def solve(program: Program, problems: Problems, C: float, options: SolverOptions, cell: type = np.float32) -> Solved:
    """Solves a batch of problems on one kernel cache, whose values are float32 or int16.

    Threads share the cache if it has room for all rows. Each takes some problems, or makes rows for a lone one.
    """
    batch = _Batch(program, problems, C, options, cell)
    n_problems = len(problems.y)
    threads = options.threads if batch.capacity == program.count else 1
    step = n_problems if threads == 1 else max(1, n_problems // (_PARTS_A_THREAD * threads))
    tasks = [partial(batch.solve, slice(start, start + step)) for start in range(0, n_problems, step)]
    if n_problems == 1 and threads > 1 and program.count >= _FEWEST_ROWS_TO_HELP:
        frames = batch.new_frames()
        tasks = [partial(batch.solve, slice(1), frames), partial(batch.make_rows_ahead, frames)]
    is_long = program.count**2 * max(batch.bound, _LEAST_COUNTED_C) * n_problems > _QUICK_WORK
    cancel = options.stop.request if is_long or min(threads, len(tasks)) > 1 else None
    with borrowed(batch.capacity * batch.row_bytes) as rows:
        in_threads(lambda task: task(rows=rows), tasks, threads, cancel)
    intercepts, statuses, steps = batch.results.T
    coefficients = batch.coefficients / program.scale
    return Solved(coefficients, batch.values, intercepts, steps.astype(int), Status(statuses.max()))


class _Batch:
    """The arrays of `native.smo` that all threads share: the problems, their solutions and the cache's tables."""

    def __init__(self, program: Program, problems: Problems, C: float, options: SolverOptions, cell: type) -> None:
        n_rows = program.count
        self._program = program
        self._problems = problems
        self._options = options
        self._width = padded(n_rows)
        # The size of the active set shapes the path of a solve, so it must not depend on memory.
        self._max_active = min(padded(n_rows // 2), _ACTIVE_ROWS)
        self._active_bytes = FLOAT_BYTES * self._max_active**2
        self._is_short = cell is np.int16
        self.row_bytes = np.dtype(cell).itemsize * self._width
        affordable = (options.memory - self._active_bytes) // self.row_bytes
        self.capacity = min(n_rows, max(_FEWEST_CACHED_ROWS, affordable))
        self.bound = min(C * program.scale, _LARGEST_BOUND)
        ridge = np.minimum(problems.ridge / max(self.bound, 1 / _LARGEST_BOUND), _LARGEST_RIDGE)
        self._ridge = np.full(n_rows, ridge, np.float32)
        self._inputs = [np.ascontiguousarray(each, float) for each in (problems.y, problems.lower, problems.upper)]
        self._tables = np.zeros((3, self._width), np.int32)
        self._scales = np.zeros((n_rows, 2), np.float32)
        self._has_ended, self._filled = np.zeros((2, 1), np.int32)
        self.coefficients, self.values = np.zeros((2, *problems.y.shape))
        self.results = np.zeros((len(problems.y), 3))

    def new_frames(self) -> np.ndarray:
        return aligned(FRAME_FLOATS * (self._width + self._max_active + 2 * WIDTH))

    def solve(self, part: slice, frames: np.ndarray | None = None, *, rows: np.ndarray) -> None:
        """Solves a part of the problems, with the cache's Gram rows in `rows`."""
        try:
            with borrowed(self._active_bytes) as shrunk_gram:
                self._run(part, self.new_frames() if frames is None else frames, rows, shrunk_gram)
        finally:
            self._has_ended[0] = 1

    def make_rows_ahead(self, frames: np.ndarray, *, rows: np.ndarray) -> None:
        """Helps the thread that solves in these `frames`, as `solve_all` does when it is given no problems."""
        self._run(slice(0), frames, rows, shrunk_gram=np.empty(0))

    def _run(self, part: slice, frames: np.ndarray, rows: np.ndarray, shrunk_gram: np.ndarray) -> None:
        machine = self._program.machine()
        own = unfilled(WIDTH + TILE * self._width if self._is_short else WIDTH)
        cache = self._cache(machine, rows, shrunk_gram, own)
        problems = self._record(part)
        is_helping = not len(self._problems.y[part])
        engine = deviance if self._problems.power and not is_helping else smo
        engine.solve_all(address(cache), address(problems), address(frames))

    def _record(self, part: slice) -> np.ndarray:
        options = self._options
        iterations = options.iterations
        if iterations is None:
            iterations = max(_LEAST_ITERATION_CAP, _ITERATIONS_A_ROW * self._program.count)
        y, lower, upper = self._inputs
        return record(
            smo.PROBLEMS,
            count=len(y[part]),
            y=address(y[part]),
            lower=address(lower[part]),
            upper=address(upper[part]),
            bound=self.bound,
            epsilon=self._problems.epsilon,
            power=self._problems.power,
            relaxation=1.0 if self._ridge.any() else _OVER_RELAXATION,
            tol=options.tol,
            max_iterations=min(iterations, _MOST_ITERATIONS),
            persist=options.persist,
            has_ended=address(self._has_ended),
            beta=address(self.coefficients[part]),
            values=address(self.values[part]),
            results=address(self.results[part]),
        )

    def _cache(self, machine: Machine, rows: np.ndarray, shrunk_gram: np.ndarray, own: np.ndarray) -> np.ndarray:
        """One thread's view of the cache, with its `own` memory for the rows that it is making."""
        slots, owners, recent = self._tables
        return record(
            KERNEL_CACHE,
            machine=address(machine.record),
            n_rows=self._program.count,
            width=self._width,
            capacity=self.capacity,
            rows=address(rows),
            row_bytes=self.row_bytes,
            unrounded=address(own[WIDTH:]) if self._is_short else 0,
            scales=address(self._scales),
            wanted_slots=address(own),
            slots=address(slots),
            owners=address(owners),
            recent=address(recent),
            hand=0,
            filled=address(self._filled),
            guesses_rows=self._program.shared_columns >= _COLUMNS_WORTH_A_GUESS,
            stop=address(self._options.stop.flag),
            shrunk_gram=address(shrunk_gram),
            max_active=self._max_active,
            ridge=address(self._ridge),
        )


def compile_engine() -> None:
    """Loads or compiles the solver."""
    if not smo.solve_all.signatures:
        problems = Problems.of_signs(np.array([[-1.0, 1.0]]), np.ones((1, 2)))
        solve(program_for_matrix(np.eye(2)), problems, 1.0, SolverOptions())


def compile_deviance() -> None:
    """Loads or compiles the solver for counts and amounts."""
    solve(program_for_matrix(np.eye(2)), Problems.of_amounts(np.zeros(2), np.ones((1, 2)), 1), 1.0, SolverOptions())
