"""The solver. It minimises

    ½ βᵀKβ − yᵀβ + ε‖β‖₁    subject to    Σβ = 0,  lower ≤ β ≤ upper,

by SMO with second-order working-set selection (Fan, Chen and Lin, JMLR 6, 2005), shrinking and a kernel cache.

    classification    y = ±1, ε = 0, bounds [0, C] for y = +1 and [−C, 0] for y = −1
    regression        bounds [−C, C]
    held-out row      bounds [0, 0]: it takes no part, and its decision value comes free

A ridge on K's diagonal gives the Huber loss: with s / C, the loss is quadratic for margin violations up to s.

Coefficients carry their sign, so there is no branch for each class. In LIBSVM's terms:

    β                         yα, or α − α* in regression
    residual = y − Kβ         the negative gradient, −yG, without its ε term
    residual + up_offset      −yG in I_up, the rows whose β can rise; hugely negative in the others
    residual + down_offset    −yG in I_low, the rows whose β can fall; hugely positive in the others
    g_max, g_min              the largest −yG in I_up and the smallest in I_low: the paper's m(α) and M(α)

The offsets hold both ε and the bounds, so the passes over the rows have no branches. A solution is optimal once the
largest violation, g_max − g_min, is below the tolerance.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from kernevo.compiling import compiled, inlined, subroutine
from kernevo.native import lanes
from kernevo.native.kernel_cache import NO_ROW, KernelCache, gram_row
from kernevo.native.lanes import (
    CACHE_LINE_BYTES,
    FLOAT_BYTES,
    WIDTH,
    Address,
    address_of,
    at_least,
    bits_of,
    float_at,
    from_bits,
    if_greater,
    int_at,
    load,
    splat,
    splat_int,
    store,
)
from kernevo.native.rows import DIAGONAL, fill_row

# The status of a solve, from best to worst.
CONVERGED = 0
DEADLINE = 1
STOPPED = 2
ITERATION_CAP = 3
IMPRECISE = 4
NON_FINITE = 5

_BARRED = np.float32(1e30)  # the offset of a move that a bound forbids
_LARGEST_GRADIENT = float(_BARRED) / 2  # anything beyond it comes from `_BARRED` or from overflow
_LOWEST_INT32 = -(2**31)

# LIBSVM's τ, the floor under the curvature. The relative part is the rounding of a float32 Gram entry.
_RELATIVE_TAU = np.float32(1e-7)
_ABSOLUTE_TAU = np.float32(1e-30)
_SNAP_TO_BOUND = 1 - 1e-12  # a step that goes this much of the way to a bound lands on it, so that no sliver stays free

# Shrinking. A shrunk problem must gather its own Gram rows, so it pays only if it is much smaller.
_ACTIVE_MARGIN = 0.2  # of the largest violation: rows this near to violating stay active, as they soon may
_SHRINK_AT_ONCE = 0.25  # the share of active rows at which shrinking always pays
_SHRINK_IF_LONG = 0.5  # and at which it pays in a long solve
_LONG_SOLVE = 0.5  # iterations for each training row
_ROUND_REDUCTION = 0.1  # a shrunk round cuts the violation to this share; by then its active set is out of date
_ROUND_TOLERANCE = 0.9  # of the tolerance: the last round overshoots, so that the check on all rows passes
_LEAST_SHRINK_INTERVAL = 64  # iterations between attempts to shrink, each of which costs passes over all rows
_ROWS_PER_INTERVAL_STEP = 4  # the interval grows by one iteration for so many training rows

# The limits of float32.
_FLOAT32_ROUNDING = 6e-8  # 2⁻²⁴
_FINEST_TOLERANCE = 1e-6  # of the largest target: the residuals resolve no less
_TIGHT_TOLERANCE = 1e-3  # at this tolerance or below, the residuals' drift matters
_DRIFT_ITERATIONS_PER_ROW = 4  # once there have been more updates than this
_MOST_NOISE = 0.3  # of the largest target: with more rounding in its decision values, a solution is IMPRECISE


class Frame(NamedTuple):
    """The solver's state on its active set: all rows, or a contiguous copy of those that shrinking has left.

    The arrays have shape (width,), a multiple of `WIDTH`. The padding has bounds [0, 0].
    """

    beta: np.ndarray  # float64, like the bounds
    lower: np.ndarray
    upper: np.ndarray
    residual: np.ndarray  # float32, like the next three
    up_offset: np.ndarray
    down_offset: np.ndarray
    diagonal: np.ndarray
    # These two are empty unless the frame is shrunk.
    active_set: np.ndarray  # the row of the whole problem at each place
    gathered: np.ndarray  # (width + 1,): the address of each place's Gram row, or 0; then where the next one goes


@inlined
def _set_offsets(frame: Frame, t: int, epsilon: float) -> None:
    """Records whether row t is in I_up and in I_low, and what the ε term adds to its gradient in each direction."""
    beta = frame.beta[t]
    if beta < frame.upper[t]:
        frame.up_offset[t] = -epsilon if beta >= 0 else epsilon
    else:
        frame.up_offset[t] = -_BARRED
    if beta > frame.lower[t]:
        frame.down_offset[t] = epsilon if beta <= 0 else -epsilon
    else:
        frame.down_offset[t] = _BARRED


@inlined
def _active_row(cache: KernelCache, frame: Frame, i: int, keep: int) -> Address:
    """Row i of the active set's Gram matrix, or 0 if it is not finite. Row `keep` stays where it is."""
    active_set = frame.active_set
    gathered = frame.gathered
    if not active_set.size:
        slot = int_at(address_of(cache.slots), i) - 1
        if slot >= 0 and cache.owners.size == cache.slots.size:  # the usual case needs no call
            return int(cache.rows + FLOAT_BYTES * cache.machine.width * slot)
        return int(gram_row(cache, i, keep))
    if not gathered[i]:
        source = gram_row(cache, np.int64(active_set[i]), NO_ROW)
        target = gathered[-1]
        if not source:
            return 0
        for t in range(active_set.size):
            lanes.set_float(target, t, float_at(source, active_set[t]))
        gathered[i] = target
        gathered[-1] = target + FLOAT_BYTES * active_set.size
    return int(gathered[i])


@inlined
def _tau(diagonal: np.float32) -> np.float32:
    """The least curvature of a pair with this row. It keeps the step finite where K is not positive definite."""
    return _RELATIVE_TAU * abs(diagonal) + _ABSOLUTE_TAU


@inlined
def _move_and_find_top(frame: Frame, row_i: Address, row_j: Address, step: float) -> tuple[np.int64, np.float32]:
    """Updates the gradient for the last step, and in the same pass selects the first of the next working set.

    Returns i, the row of I_up with the largest −yG, and that value, g_max.
    """
    residual = address_of(frame.residual)
    up_offset = address_of(frame.up_offset)
    steps = splat(step)
    best = splat(-np.inf)
    best_start = splat(0.0)  # the t of each lane's best. Integers go through `if_greater` as bits
    for t in range(0, frame.residual.size, WIDTH):
        updated = load(residual, t) - steps * (load(row_i, t) - load(row_j, t))
        store(residual, t, updated)
        violation = updated + load(up_offset, t)
        best_start = if_greater(violation, best, from_bits(splat_int(t)), best_start)
        best = if_greater(violation, best, violation, best)
    g_max = lanes.reduce_max(best)
    best_rows = from_bits(bits_of(best_start) + lanes.lane_numbers())
    winning_rows = if_greater(splat(g_max), best, splat(0.0), best_rows)
    return np.int64(lanes.reduce_max_int(bits_of(winning_rows))), g_max


@inlined
def _select_second(frame: Frame, i: int, row_i: Address, g_max: np.float32, mask: int) -> tuple[np.int64, np.float32]:
    """Selects the second of the working set: the j of I_low that maximises violation² / curvature when paired with i.

    Returns j and the largest violation, g_max − g_min.

    A float's bits are nearly its logarithm, so a subtraction of integers ranks the ratios well enough. The low bits,
    those of `mask`, are then free to say which vector of rows a ratio came from.
    """
    residual = address_of(frame.residual)
    down_offset = address_of(frame.down_offset)
    diagonal = address_of(frame.diagonal)
    k_ii = splat(frame.diagonal[i])
    g_i = splat(g_max)
    zero = splat(0.0)
    tau = splat(_tau(frame.diagonal[i]))
    no_gain = splat(-0.0)  # its bits are the lowest int32
    best_keys = splat_int(_LOWEST_INT32)
    violation_bits = splat_int(0)
    gain_mask = splat_int(~mask)
    vector_number = splat_int(0)
    for t in range(0, frame.residual.size, WIDTH):
        violation = g_i - (load(residual, t) + load(down_offset, t))
        curvature = at_least(k_ii + load(diagonal, t) - splat(2.0) * load(row_i, t), tau)
        log_gain = bits_of(violation * violation) - bits_of(curvature)
        keys = (log_gain & gain_mask) | vector_number
        best_keys = lanes.max_int(best_keys, bits_of(if_greater(violation, zero, from_bits(keys), no_gain)))
        violation_bits = lanes.max_int(violation_bits, bits_of(violation))
        vector_number = vector_number + splat_int(1)
    best_key = lanes.reduce_max_int(best_keys)
    shortfall = lanes.to_float(splat_int(best_key) - best_keys)
    winning_lanes = if_greater(lanes.absolute(shortfall), zero, zero, from_bits(lanes.lane_numbers()))
    lane = lanes.reduce_max_int(bits_of(winning_lanes))
    largest_violation = lanes.float_of_bits(lanes.reduce_max_int(violation_bits))
    return np.int64((best_key & mask) * WIDTH + lane), largest_violation


@inlined
def _update_pair(frame: Frame, i: int, j: int, row_i: Address, g_max: np.float32, epsilon: float) -> float:
    """Solves the two-variable subproblem: raises β[i] and lowers β[j] by one step, which it returns.

    A coefficient stops at zero as at a bound, since the ε term has its corner there.
    """
    beta = frame.beta
    diagonal = frame.diagonal
    curvature = np.float64(diagonal[i]) + np.float64(diagonal[j]) - 2.0 * float_at(row_i, j)
    ceiling = 0.0 if beta[i] < 0 else frame.upper[i]
    floor = 0.0 if beta[j] > 0 else frame.lower[j]
    violation = g_max - (frame.residual[j] + frame.down_offset[j])
    newton_step = violation / max(curvature, _tau(diagonal[i]))
    step = min(newton_step, ceiling - beta[i], beta[j] - floor)
    beta[i] = ceiling if step >= (ceiling - beta[i]) * _SNAP_TO_BOUND else beta[i] + step
    beta[j] = floor if step >= (beta[j] - floor) * _SNAP_TO_BOUND else beta[j] - step
    _set_offsets(frame, i, epsilon)
    _set_offsets(frame, j, epsilon)
    return step


@subroutine
def _iterate(cache: KernelCache, frame: Frame, epsilon: float, tol: float, max_iterations: int) -> tuple[int, int]:
    """Runs SMO on the active set until no pair violates optimality by `tol`. Returns the status and the iterations."""
    mask = 1  # enough bits to number the vectors of rows
    while mask * WIDTH < frame.beta.size:
        mask = 2 * mask + 1
    # Each pass applies the step before it. The first applies a step of 0, for which any finite row will do.
    row_i = row_j = address_of(frame.up_offset)
    step = 0.0
    for iteration in range(max_iterations + 1):
        i, g_max = _move_and_find_top(frame, row_i, row_j, step)
        if int_at(cache.stop, 0):
            return int_at(cache.stop, 0), iteration
        if g_max < -_LARGEST_GRADIENT:  # I_up is empty
            return CONVERGED, iteration
        row_i = _active_row(cache, frame, i, NO_ROW)
        if not row_i or not g_max < _LARGEST_GRADIENT:
            return NON_FINITE, iteration
        j, largest_violation = _select_second(frame, i, row_i, g_max, mask)
        if not largest_violation >= tol:
            return CONVERGED, iteration
        if iteration == max_iterations:
            break
        row_j = _active_row(cache, frame, j, i)
        if not row_j:
            return NON_FINITE, iteration
        step = _update_pair(frame, i, j, row_i, g_max, epsilon)
    return ITERATION_CAP, max_iterations


@subroutine
def _gradient_extremes(frame: Frame) -> tuple[float, float]:
    """g_max and g_min. Each is beyond `_LARGEST_GRADIENT` if its set of rows is empty."""
    residual = address_of(frame.residual)
    up_offset = address_of(frame.up_offset)
    down_offset = address_of(frame.down_offset)
    g_max = splat(-_BARRED)
    minus_g_min = splat(-_BARRED)
    for t in range(0, frame.residual.size, WIDTH):
        g_max = at_least(g_max, load(residual, t) + load(up_offset, t))
        minus_g_min = at_least(minus_g_min, splat(0.0) - load(residual, t) - load(down_offset, t))
    return lanes.reduce_max(g_max), -lanes.reduce_max(minus_g_min)


@subroutine
def _select_active_set(frame: Frame, g_max: float, g_min: float, active_set: np.ndarray) -> int:
    """Lists the rows that could be half of a violating pair, or nearly. Returns their count, which may not fit."""
    margin = _ACTIVE_MARGIN * (g_max - g_min)
    count = 0
    for t in range(frame.beta.size):
        active_set[min(count, active_set.size - 1)] = t  # the next row overwrites it unless it is counted
        may_rise = frame.residual[t] + frame.up_offset[t] > g_min - margin
        may_fall = frame.residual[t] + frame.down_offset[t] < g_max + margin
        count += int(may_rise | may_fall)
    return count


@subroutine
def _shrink(full: Frame, shrunk: Frame, n_active: int, epsilon: float) -> None:
    """Copies the state of the active set into `shrunk`. The padding repeats the first row, with bounds [0, 0]."""
    for t in range(shrunk.active_set.size):
        if t < n_active:
            i = shrunk.active_set[t]
            shrunk.beta[t] = full.beta[i]
            shrunk.lower[t] = full.lower[i]
            shrunk.upper[t] = full.upper[i]
        else:
            i = shrunk.active_set[0]
            shrunk.active_set[t] = i
            shrunk.beta[t] = shrunk.lower[t] = shrunk.upper[t] = 0.0
        shrunk.residual[t] = full.residual[i]
        shrunk.diagonal[t] = full.diagonal[i]
        shrunk.gathered[t] = 0
        _set_offsets(shrunk, t, epsilon)


@subroutine
def _unshrink(cache: KernelCache, full: Frame, shrunk: Frame, n_active: int, epsilon: float) -> None:
    """Copies the active set's coefficients back, and reconstructs the gradient of the other rows.

    Once the solve is told to stop, their gradient is left as it is.
    """
    residual = address_of(full.residual)
    for place in range(n_active):
        i = np.int64(shrunk.active_set[place])
        if shrunk.beta[place] == full.beta[i]:
            continue
        row = 0 if int_at(cache.stop, 0) else gram_row(cache, i, NO_ROW)
        if row:
            change = splat(shrunk.beta[place] - full.beta[i])
            for t in range(0, full.residual.size, WIDTH):
                store(residual, t, load(residual, t) - change * load(row, t))
        full.beta[i] = shrunk.beta[place]
        _set_offsets(full, i, epsilon)
    for place in range(n_active):
        full.residual[shrunk.active_set[place]] = shrunk.residual[place]


@subroutine
def _iterate_shrunk(
    cache: KernelCache, full: Frame, spare: Frame, n_active: int, epsilon: float, tol: float, max_iterations: int
) -> tuple[int, int]:
    """Runs `_iterate` on the first `n_active` rows that `spare.active_set` lists, in the memory of `spare`."""
    width = (n_active + WIDTH - 1) // WIDTH * WIDTH
    shrunk = Frame(
        spare.beta[:width],
        spare.lower[:width],
        spare.upper[:width],
        spare.residual[:width],
        spare.up_offset[:width],
        spare.down_offset[:width],
        spare.diagonal[:width],
        spare.active_set[:width],
        spare.gathered[: width + 1],
    )
    _shrink(full, shrunk, n_active, epsilon)
    shrunk.gathered[width] = cache.shrunk_gram
    status, iterations = _iterate(cache, shrunk, epsilon, tol, max_iterations)
    _unshrink(cache, full, shrunk, n_active, epsilon)
    return status, iterations


@subroutine
def _optimise(
    cache: KernelCache, frame: Frame, spare: Frame, epsilon: float, tol: float, max_iterations: int
) -> tuple[int, int]:
    """Runs SMO with shrinking. Returns the status and the iterations.

    It iterates on all rows until enough have settled at their bounds. Then come shrunk rounds, each with a fresh active
    set and a smaller violation to reach.
    """
    width = frame.beta.size
    n_train = 0
    for t in range(width):
        if frame.lower[t] < frame.upper[t]:
            n_train += 1
    shrink_interval = _LEAST_SHRINK_INTERVAL + n_train // _ROWS_PER_INTERVAL_STEP
    iterations = 0
    while True:
        g_max, g_min = _gradient_extremes(frame)
        violation = g_max - g_min
        n_active = _select_active_set(frame, g_max, g_min, spare.active_set)
        shrinking_share = _SHRINK_IF_LONG if iterations > _LONG_SOLVE * n_train else _SHRINK_AT_ONCE
        shrinking_pays = n_active <= shrinking_share * width
        remaining = max_iterations - iterations
        if shrinking_pays and 0 < n_active <= cache.max_active and violation >= tol:
            round_tol = tol
            if n_active < n_train:
                round_tol = max(_ROUND_TOLERANCE * tol, _ROUND_REDUCTION * violation)
            status, done = _iterate_shrunk(cache, frame, spare, n_active, epsilon, round_tol, remaining)
            if status == CONVERGED and done:
                status = ITERATION_CAP  # only a pass over all rows can tell
        else:
            status, done = _iterate(cache, frame, epsilon, tol, min(remaining, shrink_interval))
        iterations += done
        if status != ITERATION_CAP or iterations >= max_iterations:
            return status, iterations


@subroutine
def _recompute_gradient(cache: KernelCache, frame: Frame, y: np.ndarray, exact: np.ndarray) -> None:
    """Clears the rounding that many float32 updates leave in the residuals. `exact` is float64 scratch space."""
    for t in range(y.size):
        exact[t] = y[t]
    for i in range(y.size):
        beta = frame.beta[i]
        if beta and not int_at(cache.stop, 0):
            row = gram_row(cache, i, NO_ROW)
            for t in range(y.size):
                exact[t] -= beta * float_at(row, t)
    if int_at(cache.stop, 0):  # the sums may be unfinished
        return
    for t in range(y.size):
        frame.residual[t] = exact[t]


@subroutine
def _intercept(frame: Frame) -> float:
    """LIBSVM's −ρ: the mean of −yG over the free support vectors, or without any, the middle of its feasible range."""
    total = 0.0
    n_free = 0
    for t in range(frame.beta.size):
        if frame.beta[t] != 0 and frame.lower[t] < frame.beta[t] < frame.upper[t]:
            total = total + frame.residual[t] + frame.up_offset[t]
            n_free += 1
    if n_free:
        return total / n_free
    g_max, g_min = _gradient_extremes(frame)
    can_rise = g_max > -_LARGEST_GRADIENT
    can_fall = g_min < _LARGEST_GRADIENT
    if can_rise and can_fall:
        return (g_max + g_min) / 2
    if can_rise:
        return g_max
    if can_fall:
        return g_min
    return 0.0


@subroutine
def _start_at_zero(frame: Frame, y: np.ndarray, lower: np.ndarray, upper: np.ndarray, epsilon: float) -> None:
    """Loads a problem with β = 0, where the residual is y."""
    for t in range(frame.beta.size):
        frame.beta[t] = 0
        if t < y.size:
            frame.lower[t] = lower[t]
            frame.upper[t] = upper[t]
            frame.residual[t] = y[t]
        else:
            frame.residual[t] = 0
        _set_offsets(frame, t, epsilon)


@register_jitable
def _new_frame(width: int, max_active: int) -> Frame:
    """A frame of zeros whose float32 arrays start on cache lines. `max_active` is 0 for the frame of all rows."""
    doubles = np.zeros((3, width))
    unaligned = np.zeros(4 * width + WIDTH, np.float32)
    start = (-address_of(unaligned) % CACHE_LINE_BYTES) // FLOAT_BYTES
    singles = unaligned[start : start + 4 * width].reshape(4, width)
    return Frame(
        beta=doubles[0],
        lower=doubles[1],
        upper=doubles[2],
        residual=singles[0],
        up_offset=singles[1],
        down_offset=singles[2],
        diagonal=singles[3],
        active_set=np.zeros(max_active, np.int32),
        gathered=np.zeros(max_active, np.int64),
    )


@compiled
def solve_all(
    cache: KernelCache,
    y: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    epsilon: float,
    tol: float,
    max_iterations: int,
    persist: bool,
    beta: np.ndarray,
    values: np.ndarray,
    results: np.ndarray,
) -> None:
    """Solves problems that share one Gram matrix, one after another.

    `y`, `lower` and `upper` have shape (n_problems, n). It fills the coefficients `beta` and the decision `values`, of
    the same shape, and `results`, of shape (n_problems, 3), with each problem's intercept, status and iterations.

    It stops after a problem that is NON_FINITE, or unless `persist`, after any that has not converged.
    """
    n = y.shape[1]
    frame = _new_frame(cache.machine.width, 0)
    spare_width = cache.max_active + WIDTH  # a whole vector more, for the last cells of `active_set` and `gathered`
    spare = _new_frame(spare_width, spare_width)
    exact_residual = np.zeros(n)
    mode = lanes.flush_subnormals()
    is_finite = fill_row(cache.machine, cache.scratch, DIAGONAL, address_of(frame.diagonal))
    for t in range(n):
        frame.diagonal[t] += float_at(cache.ridge, t)

    for p in range(len(y)):
        _start_at_zero(frame, y[p], lower[p], upper[p], epsilon)
        largest_target = 0.0
        for t in range(n):
            largest_target = max(largest_target, abs(y[p, t]))
        reachable_tol = max(tol, _FINEST_TOLERANCE * largest_target)

        status = NON_FINITE
        iterations = 0
        if is_finite:
            status, iterations = _optimise(cache, frame, spare, epsilon, reachable_tol, max_iterations)
        if status == CONVERGED and tol <= _TIGHT_TOLERANCE and iterations > _DRIFT_ITERATIONS_PER_ROW * n:
            _recompute_gradient(cache, frame, y[p], exact_residual)
            status, more = _optimise(cache, frame, spare, epsilon, reachable_tol, max_iterations - iterations)
            iterations += more

        intercept = _intercept(frame)
        noise_variance = 0.0
        for t in range(n):
            beta[p, t] = frame.beta[t]
            values[p, t] = y[p, t] - frame.residual[t] - float_at(cache.ridge, t) * frame.beta[t] + intercept
            noise_variance += (_FLOAT32_ROUNDING * frame.beta[t] * frame.diagonal[t]) ** 2
            if not np.isfinite(values[p, t]):
                status = NON_FINITE
        if status == CONVERGED and noise_variance > (_MOST_NOISE * largest_target) ** 2:
            status = IMPRECISE

        results[p, 0] = intercept
        results[p, 1] = status
        results[p, 2] = iterations
        if status == NON_FINITE or (status != CONVERGED and not persist):
            break
    lanes.set_float_mode(mode)
