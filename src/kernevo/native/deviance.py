"""SMO for a deviance under a log link, in the manner of Keerthi, Duan, Shevade and Poo (2005). It minimises

    ½ ‖f‖² + Σ weight · deviance(y, exp(f + b)) / 2

in the dual, where f = Kβ and Σβ = 0. At the minimum, β = weight · (y − μ) · μ^(1 − power) for each row's mean μ. So
each β implies a log mean, which falls as β rises, and the solution is optimal once those all differ from Kβ by the
same intercept.

That log mean takes the place of the offsets in `working_set.py`, whose passes over the rows then serve as they are.
No row ever settles at a bound, so there is no shrinking.
"""

import math
from typing import NamedTuple

import numpy as np

from kernevo.native import lanes, smo
from kernevo.native.kernel_cache import NO_ROW, cache_at, gram_row
from kernevo.native.lanes import WIDTH, Address, Pointer, Record, address_of, doubles, int_at, offset
from kernevo.native.rows import fill_diagonal, machine_at
from kernevo.native.short_rows import plain_row, value_at
from kernevo.native.smo import CONVERGED, ITERATION_CAP, NON_FINITE
from kernevo.native.working_set import BARRED, ActiveSet, frame_at, move_and_find_top, select_second, vector_mask
from kernevo.runtime.compiling import compiled_loop, inlined, subroutine

_LEAST_TARGET = 1e-7  # of the mean. It stands for 0, so that β = 0 implies a finite log
_PAIR_STEPS = 40
_PAIR_TOLERANCE = 0.02  # of the pair's violation


class _Rows(NamedTuple):
    """One problem's targets, as multiples of their mean, and weights. A held-out row has the weight 0."""

    power: float
    y: Pointer
    weight: Pointer
    bound: float  # which multiplies the weights
    diagonal: Pointer  # the Gram matrix's own


@subroutine
def _implied(rows: _Rows, t: int, beta: float) -> tuple[float, float]:
    """The log mean that β implies, and how fast that falls as β rises. It is infinite where no mean would do."""
    y = max(rows.y[t], _LEAST_TARGET)
    weight = rows.bound * rows.weight[t]
    pull = beta / weight
    if rows.power == 1:
        mean = y - pull
        if not mean > 0:
            return -math.inf, math.inf
        return math.log(mean), 1 / (weight * mean)
    if rows.power == 2:
        if not pull > -1:
            return math.inf, math.inf
        return math.log(y / (1 + pull)), 1 / (weight * (1 + pull))
    spread = math.sqrt(pull * pull + 4 * y)
    root = 2 * y / (spread + pull) if pull > 0 else (spread - pull) / 2
    return 2 * math.log(root), 2 / (weight * spread)


@inlined
def _set(frame: ActiveSet, rows: _Rows, t: int, beta: float) -> None:
    log_mean, steepness = _implied(rows, t, beta)
    frame.beta[t] = beta
    frame.up_offset[t] = frame.down_offset[t] = log_mean
    frame.diagonal[t] = rows.diagonal[t] + steepness


@subroutine
def _pair_step(frame: ActiveSet, rows: _Rows, i: int, j: int, between: float) -> float:
    """By how much to raise β[i] and lower β[j]: Newton's method, which bisects where a step leaves the bracket."""
    curvature = max(rows.diagonal[i] + rows.diagonal[j] - 2 * between, 0.0)
    gap = np.float64(frame.residual[i]) - np.float64(frame.residual[j])
    enough = _PAIR_TOLERANCE * (gap + frame.up_offset[i] - frame.up_offset[j])
    step = low = 0.0
    high = math.inf
    for _ in range(_PAIR_STEPS):
        log_i, steepness_i = _implied(rows, i, frame.beta[i] + step)
        log_j, steepness_j = _implied(rows, j, frame.beta[j] - step)
        violation = gap + log_i - log_j - step * curvature
        if abs(violation) <= enough:
            return step
        if violation > 0:
            low = step
        else:
            high = step
        step += violation / (curvature + steepness_i + steepness_j)
        if not low < step < high:
            step = (low + high) / 2
    return low


@subroutine
def _iterate(cache: Record, frame: ActiveSet, rows: _Rows, tol: float, max_iterations: int) -> tuple[int, int]:
    """As `smo._iterate`."""
    mask = vector_mask(frame.width)
    row_i = row_j = plain_row(address_of(frame.up_offset))
    step = 0.0
    for iteration in range(max_iterations + 1):
        i, g_max = move_and_find_top(frame, row_i, row_j, step, np.bool_(False))
        if int_at(cache.stop, 0):
            return int_at(cache.stop, 0), iteration
        if g_max < -BARRED / 2:  # no row trains
            return CONVERGED, iteration
        row_i = gram_row(cache, i, NO_ROW)
        if not row_i.address or not g_max < BARRED / 2:
            return NON_FINITE, iteration
        j, largest_violation = select_second(frame, i, row_i, g_max, mask, np.bool_(False))
        if not largest_violation >= tol:
            return CONVERGED, iteration
        if iteration == max_iterations:
            break
        row_j = gram_row(cache, j, i)
        if not row_j.address:
            return NON_FINITE, iteration
        step = _pair_step(frame, rows, i, j, np.float64(value_at(row_i, j)))
        _set(frame, rows, i, frame.beta[i] + step)
        _set(frame, rows, j, frame.beta[j] - step)
    return ITERATION_CAP, max_iterations


@inlined
def _solve(cache: Record, frame: ActiveSet, problems: Record, p: int) -> int:
    """Solves problem p, writes what it found, and returns its status. The frame's lower bounds hold the diagonal."""
    n_rows = cache.n_rows
    first = p * n_rows
    y = doubles(offset(problems.y, 2 * first))
    rows = _Rows(problems.power, y, doubles(offset(problems.upper, 2 * first)), problems.bound, frame.lower)
    for t in range(frame.width):
        frame.beta[t] = frame.residual[t] = 0
        frame.up_offset[t] = -BARRED
        frame.down_offset[t] = BARRED
        if t < n_rows and rows.weight[t] > 0:
            _set(frame, rows, t, 0.0)
            frame.diagonal[t] = rows.diagonal[t] + 1 / (
                rows.bound * rows.weight[t]
            )  # or a 0 would seem not worth moving
    status, iterations = _iterate(cache, frame, rows, problems.tol, problems.max_iterations)

    total = total_weight = 0.0
    for t in range(n_rows):
        if rows.weight[t] > 0:
            weight = 1 / _implied(rows, t, frame.beta[t])[1]
            total += weight * (frame.residual[t] + frame.up_offset[t])
            total_weight += weight
    intercept = total / total_weight if total_weight else 0.0
    for t in range(n_rows):
        doubles(problems.beta)[first + t] = frame.beta[t]
        doubles(problems.values)[first + t] = intercept - frame.residual[t]
        if not abs(intercept - frame.residual[t]) < np.inf:
            status = NON_FINITE
    results = doubles(problems.results)
    results[3 * p] = intercept
    results[3 * p + 1] = status
    results[3 * p + 2] = iterations
    return status


@compiled_loop
def solve_all(cache_address: Address, problems_address: Address, memory: Address) -> None:
    """As `smo.solve_all`. The problems' upper bounds are the rows' weights, and the cache has no ridge."""
    mode = lanes.flush_subnormals()
    cache = cache_at(cache_address, 0)
    problems = smo.problems_at(problems_address, 0)
    frame = frame_at(memory, cache.width + WIDTH, cache.width, np.bool_(False), 0.0, 1.0)
    if fill_diagonal(machine_at(cache.machine, 0), address_of(frame.diagonal)):
        for t in range(cache.n_rows):
            frame.lower[t] = frame.diagonal[t]
        for p in range(problems.count):
            status = _solve(cache, frame, problems, p)
            if status == NON_FINITE or (status != CONVERGED and not problems.persist):
                break
    else:
        doubles(problems.results)[1] = NON_FINITE
    lanes.set_float_mode(mode)
