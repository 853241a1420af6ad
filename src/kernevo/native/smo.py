"""The solver. It minimises

    ½ βᵀKβ − yᵀβ + ε‖β‖₁    subject to    Σβ = 0,  lower ≤ β ≤ upper,

by SMO with second-order working-set selection (Fan, Chen and Lin, JMLR 6, 2005), shrinking and a kernel cache.

    classification    y = ±1, ε = 0, bounds [0, C] for y = +1 and [−C, 0] for y = −1
    regression        bounds [−C, C]
    a quantile τ      bounds [−2(1 − τ)·C, 2τ·C]
    held-out row      bounds [0, 0]: it takes no part, and its decision value comes free

A ridge on K's diagonal gives the Huber loss: with s / C, the loss is quadratic for margin violations up to s.

`working_set.py` has the state of a solve, and the passes over it that make one step.
"""

import numpy as np

from kernevo.native import lanes
from kernevo.native.kernel_cache import NO_ROW, cache_at, gram_row, make_wanted, want
from kernevo.native.lanes import (
    WIDTH,
    Address,
    Pointer,
    Record,
    address_of,
    at_least,
    bits_of,
    doubles,
    float_at,
    from_bits,
    if_greater,
    int_at,
    load,
    offset,
    splat,
    splat_int,
    store,
)
from kernevo.native.rows import fill_diagonal, machine_at
from kernevo.native.short_rows import ROUNDING_IN_UNITS, Row, gathered, plain_row, value_at, values_at
from kernevo.native.tiles import TILE
from kernevo.native.working_set import (
    FRAME_FLOATS,
    LARGEST_GRADIENT,
    ActiveSet,
    frame_at,
    gradient_extremes,
    move_and_find_top,
    select_second,
    set_offsets,
    update_pair,
    vector_mask,
)
from kernevo.runtime import stopping
from kernevo.runtime.compiling import compiled_loop, inlined, subroutine

# The status of a solve, from best to worst.
CONVERGED = 0
DEADLINE = stopping.DEADLINE
STOPPED = stopping.STOPPED
ITERATION_CAP = 3
IMPRECISE = 4
NON_FINITE = 5

_MOST_IDLE_ROUNDS = 2000  # of a thread that makes rows ahead: some milliseconds with none to make

# Shrinking. A shrunk problem must gather its own Gram rows, so it pays only if it is much smaller.
_ACTIVE_MARGIN = 0.2  # of the largest violation: rows this near to violating stay active, as they soon may
_SHRINK_AT_ONCE = 0.25  # the share of active rows at which shrinking always pays
_SHRINK_IF_LONG = 0.5  # and at which it pays in a long solve
_LONG_SOLVE = 0.5  # iterations for each training row
_ROUND_REDUCTION = 0.1  # a shrunk round cuts the violation to this share; by then its active set is out of date
_ROUND_TOLERANCE = 0.9  # of the tolerance: the last round overshoots, so that the check on all rows passes
_LEAST_SHRINK_INTERVAL = 64  # iterations between attempts to shrink, each of which costs passes over all rows
_ROWS_PER_INTERVAL_STEP = 4  # the interval grows by one iteration for so many training rows

# Unless it is told to persist, a solve ends early where it is far from converging within its cap.
_HOPELESS = 8.0  # times the largest target. The first violation is at most 2
_PATIENCE = 0.1  # of the cap
_FEWEST_ROWS_TO_GIVE_UP = 2500  # fewer are quick, and their cap is so high for them that some recover

# The limits of float32.
_FLOAT32_ROUNDING = 6e-8  # 2⁻²⁴
_FINEST_TOLERANCE = 1e-6  # of the largest target: the residuals resolve no less
TIGHT_TOLERANCE = 1e-3  # at this tolerance or below, the residuals' drift matters
_DRIFT_ITERATIONS_PER_ROW = 4  # once there have been more updates than this
_MOST_NOISE = 0.3  # of the largest target: with more rounding in its decision values, a solution is IMPRECISE


@subroutine
def _gather_row(cache: Record, shrunk: ActiveSet, i: int) -> Address:
    """Copies the active set's part of a Gram row, and returns where that is; or 0 if the row is not finite."""
    source = gram_row(cache, np.int64(shrunk.active_set[i]), NO_ROW)
    if not source.address:
        return 0
    target = shrunk.gathered[shrunk.width]
    for t in range(0, shrunk.width, WIDTH):
        store(target, t, gathered(source, offset(address_of(shrunk.active_set), t)))
    shrunk.gathered[i] = target
    shrunk.gathered[shrunk.width] = offset(target, shrunk.width)
    return target


@subroutine
def _want_worst_violators(cache: Record, frame: ActiveSet, keep: int) -> None:
    """Fills up the wanted rows with the worst violators that are not cached, as the solver will soon read those."""
    g_max, g_min = gradient_extremes(frame)
    middle = splat((g_max + g_min) / 2)
    mask = vector_mask(frame.width) * WIDTH + WIDTH - 1  # these low bits of a violation give way to its row's number
    worst = zero = splat(0.0)
    for t in range(0, frame.width, WIDTH):
        excess = load(address_of(frame.residual), t) - middle
        rising = excess + load(address_of(frame.up_offset), t)
        violation = at_least(rising, zero - excess - load(address_of(frame.down_offset), t))
        keys = from_bits(bits_of(violation) & splat_int(~mask) | splat_int(t) + lanes.lane_numbers())
        keys = lanes.if_unequal(lanes.to_float(bits_of(load(cache.slots, t))), zero, zero, keys)
        worst = if_greater(keys, worst, keys, worst)
    for _ in range(TILE - machine_at(cache.machine, 0).n_wanted):
        key = lanes.reduce_max_int(bits_of(worst))
        if key and key & mask < cache.n_rows:
            want(cache, key & mask, keep)
        worst = if_greater(from_bits(splat_int(key)), worst, worst, zero)


@inlined
def _active_row(cache: Record, frame: ActiveSet, i: int, keep: int) -> Row:
    """Row i of the active set's Gram matrix, as `gram_row` gives it."""
    if frame.is_shrunk:
        return plain_row(frame.gathered[i] or _gather_row(cache, frame, i))
    if cache.guesses_rows and not int_at(cache.slots, i):
        want(cache, i, keep)
        _want_worst_violators(cache, frame, keep)
        make_wanted(cache)
    return gram_row(cache, i, keep)


@subroutine
def _iterate(cache: Record, frame: ActiveSet, tol: float, max_iterations: int) -> tuple[int, int]:
    """Runs SMO on the active set until no pair violates optimality by `tol`. Returns the status and the iterations."""
    if cache.unrounded and not frame.is_shrunk:  # with that a constant, each call has loops with no branch in them
        return _iterate_on(cache, frame, tol, max_iterations, np.bool_(True))
    return _iterate_on(cache, frame, tol, max_iterations, np.bool_(False))


@inlined
def _iterate_on(
    cache: Record, frame: ActiveSet, tol: float, max_iterations: int, is_short: np.bool_
) -> tuple[int, int]:
    mask = vector_mask(frame.width)
    # Each pass applies the step before it. The first applies a step of 0, for which any finite row will do.
    row_i = row_j = plain_row(address_of(frame.up_offset))
    step = 0.0
    for iteration in range(max_iterations + 1):
        i, g_max = move_and_find_top(frame, row_i, row_j, step, is_short)
        if int_at(cache.stop, 0):
            return int_at(cache.stop, 0), iteration
        if g_max < -LARGEST_GRADIENT:  # I_up is empty
            return CONVERGED, iteration
        row_i = _active_row(cache, frame, i, NO_ROW)
        if not row_i.address or not g_max < LARGEST_GRADIENT:
            return NON_FINITE, iteration
        j, largest_violation = select_second(frame, i, row_i, g_max, mask, is_short)
        if not largest_violation >= tol:
            return CONVERGED, iteration
        if iteration == max_iterations:
            break
        row_j = _active_row(cache, frame, j, i)
        if not row_j.address:
            return NON_FINITE, iteration
        step = update_pair(frame, i, j, row_i, g_max)
    return ITERATION_CAP, max_iterations


@subroutine
def _select_active_set(frame: ActiveSet, g_max: float, g_min: float, spare: ActiveSet) -> int:
    """Lists the rows that could be half of a violating pair, or nearly. Returns their count, which may not fit."""
    margin = _ACTIVE_MARGIN * (g_max - g_min)
    count = 0
    for t in range(frame.width):
        place = count if count < spare.width else spare.width
        spare.active_set[place] = t  # the next row overwrites it unless it is counted
        may_rise = frame.residual[t] + frame.up_offset[t] > g_min - margin
        may_fall = frame.residual[t] + frame.down_offset[t] < g_max + margin
        count += may_rise | may_fall
    return count


@subroutine
def _shrink(full: ActiveSet, shrunk: ActiveSet, n_active: int) -> None:
    """Copies the state of the active set into `shrunk`. The padding repeats the first row, with bounds [0, 0]."""
    for t in range(shrunk.width):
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
        set_offsets(shrunk, t)


@subroutine
def _unshrink(cache: Record, full: ActiveSet, shrunk: ActiveSet, n_active: int) -> None:
    """Copies the active set's coefficients back, and reconstructs the gradient of the other rows.

    Once the solve is told to stop, their gradient is left as it is.
    """
    residual = address_of(full.residual)
    for place in range(n_active):
        i = np.int64(shrunk.active_set[place])
        if shrunk.beta[place] == full.beta[i]:
            continue
        row = plain_row(0) if int_at(cache.stop, 0) else gram_row(cache, i, NO_ROW)
        if row.address:
            change = splat(shrunk.beta[place] - full.beta[i])
            for t in range(0, full.width, WIDTH):
                store(residual, t, load(residual, t) - change * values_at(row, t, row.unit != 0))
        full.beta[i] = shrunk.beta[place]
        set_offsets(full, i)
    for place in range(n_active):
        full.residual[shrunk.active_set[place]] = shrunk.residual[place]


@subroutine
def _iterate_shrunk(
    cache: Record, full: ActiveSet, spare: ActiveSet, n_active: int, tol: float, max_iterations: int
) -> tuple[int, int]:
    """Runs `_iterate` on the first `n_active` rows that `spare.active_set` lists, in the memory of `spare`."""
    width = (n_active + WIDTH - 1) & -WIDTH
    shrunk = frame_at(
        address_of(spare.beta), spare.width + WIDTH, width, spare.is_shrunk, full.epsilon, full.relaxation
    )
    _shrink(full, shrunk, n_active)
    shrunk.gathered[width] = cache.shrunk_gram
    status, iterations = _iterate(cache, shrunk, tol, max_iterations)
    _unshrink(cache, full, shrunk, n_active)
    return status, iterations


@subroutine
def _optimise(
    cache: Record, frame: ActiveSet, spare: ActiveSet, tol: float, max_iterations: int, hopeless: float
) -> tuple[int, int]:
    """Runs SMO with shrinking. Returns the status and the iterations.

    It iterates on all rows until enough have settled at their bounds. Then come shrunk rounds, each with a fresh active
    set and a smaller violation to reach. It gives up if the violation is still `hopeless` well on the way to the cap.
    """
    width = frame.width
    n_train = 0
    for t in range(width):
        if frame.lower[t] < frame.upper[t]:
            n_train += 1
    shrink_interval = _LEAST_SHRINK_INTERVAL + n_train // _ROWS_PER_INTERVAL_STEP
    iterations = 0
    while True:
        g_max, g_min = gradient_extremes(frame)
        violation = g_max - g_min
        if violation > hopeless and iterations > _PATIENCE * max_iterations:
            return ITERATION_CAP, iterations
        n_active = _select_active_set(frame, g_max, g_min, spare)
        shrinking_share = _SHRINK_IF_LONG if iterations > _LONG_SOLVE * n_train else _SHRINK_AT_ONCE
        shrinking_pays = n_active <= shrinking_share * width
        remaining = max_iterations - iterations
        longest_round = np.int64(_PATIENCE * max_iterations) + 1 if violation > hopeless else remaining
        if shrinking_pays and 0 < n_active <= cache.max_active and violation >= tol:
            round_tol = tol
            if n_active < n_train:
                round_tol = max(_ROUND_TOLERANCE * tol, _ROUND_REDUCTION * violation)
            status, done = _iterate_shrunk(cache, frame, spare, n_active, round_tol, min(remaining, longest_round))
            if status == CONVERGED and done:
                status = ITERATION_CAP  # only a pass over all rows can tell
        else:
            status, done = _iterate(cache, frame, tol, min(remaining, shrink_interval))
        iterations += done
        if status != ITERATION_CAP or iterations >= max_iterations:
            return status, iterations


@subroutine
def _recompute_gradient(cache: Record, frame: ActiveSet, y: Pointer, exact: Pointer) -> None:
    """Clears the rounding that many float32 updates leave in the residuals. `exact` is float64 scratch space."""
    rows = range(cache.n_rows)
    for t in rows:
        exact[t] = y[t]
    for i in rows:
        beta = frame.beta[i]
        if beta and not int_at(cache.stop, 0):
            row = gram_row(cache, i, NO_ROW)
            for t in rows:
                exact[t] -= beta * value_at(row, t)
    if int_at(cache.stop, 0):  # the sums may be unfinished
        return
    for t in rows:
        frame.residual[t] = exact[t]


@subroutine
def _intercept(frame: ActiveSet) -> float:
    """LIBSVM's −ρ: the mean of −yG over the free support vectors, or without any, the middle of its feasible range."""
    total = 0.0
    n_free = 0
    for t in range(frame.width):
        if frame.beta[t] != 0 and frame.lower[t] < frame.beta[t] < frame.upper[t]:
            total = total + frame.residual[t] + frame.up_offset[t]
            n_free += 1
    if n_free:
        return total / n_free
    g_max, g_min = gradient_extremes(frame)
    can_rise = g_max > -LARGEST_GRADIENT
    can_fall = g_min < LARGEST_GRADIENT
    if can_rise and can_fall:
        return (g_max + g_min) / 2
    if can_rise:
        return g_max
    if can_fall:
        return g_min
    return 0.0


#: Problems that share one Gram matrix. The addresses are of float64 of shape (n_problems, n_rows), unless they say.
PROBLEMS = np.dtype(
    [
        ("count", "i8"),
        ("y", "i8"),
        ("lower", "i8"),
        ("upper", "i8"),
        ("bound", "f8"),  # which multiplies those two
        ("epsilon", "f8"),
        ("power", "f8"),  # of a deviance, which `deviance.py` solves for
        ("relaxation", "f8"),  # each step is so many times the one that is best for its pair
        ("tol", "f8"),
        ("max_iterations", "i8"),
        ("persist", "i8"),  # whether to go on after a problem that has not converged
        ("has_ended", "i8"),  # the address of an int32 flag, for a thread that helps
        # What is solved for.
        ("beta", "i8"),
        ("values", "i8"),
        ("results", "i8"),  # (n_problems, 3): the intercept, the status and the iterations
    ]
)
problems_at = lanes.record_reader(PROBLEMS)


@inlined
def _start_at_zero(frame: ActiveSet, problems: Record, first: int, n_rows: int) -> float:
    """Loads the problem whose cells start at `first`, with β = 0, where the residual is y. Returns the largest |y|."""
    largest_target = 0.0
    for t in range(frame.width):
        target = 0.0
        frame.beta[t] = 0
        if t < n_rows:
            frame.lower[t] = problems.bound * doubles(problems.lower)[first + t]
            frame.upper[t] = problems.bound * doubles(problems.upper)[first + t]
            target = doubles(problems.y)[first + t]
        frame.residual[t] = target
        largest_target = max(largest_target, abs(target))
        set_offsets(frame, t)
    return largest_target


@inlined
def _solve(cache: Record, frame: ActiveSet, spare: ActiveSet, problems: Record, p: int) -> int:
    """Solves problem p, writes what it found, and returns its status."""
    n_rows = cache.n_rows
    first = p * n_rows
    y = doubles(offset(problems.y, 2 * first))
    values = doubles(offset(problems.values, 2 * first))
    largest_target = _start_at_zero(frame, problems, first, n_rows)
    tol = max(problems.tol, _FINEST_TOLERANCE * largest_target)
    hopeless = np.inf if problems.persist or n_rows < _FEWEST_ROWS_TO_GIVE_UP else _HOPELESS * largest_target
    status, iterations = _optimise(cache, frame, spare, tol, problems.max_iterations, hopeless)
    if status == CONVERGED and problems.tol <= TIGHT_TOLERANCE and iterations > _DRIFT_ITERATIONS_PER_ROW * n_rows:
        _recompute_gradient(cache, frame, y, values)
        status, more = _optimise(cache, frame, spare, tol, problems.max_iterations - iterations, hopeless)
        iterations += more

    intercept = _intercept(frame)
    noise_variance = 0.0
    for t in range(n_rows):
        beta = frame.beta[t]
        doubles(problems.beta)[first + t] = beta
        values[t] = y[t] - frame.residual[t] - float_at(cache.ridge, t) * beta + intercept
        noise = beta * (_FLOAT32_ROUNDING * frame.diagonal[t] + ROUNDING_IN_UNITS * float_at(cache.scales, 2 * t))
        noise_variance += noise * noise
        if not abs(values[t]) < np.inf:
            status = NON_FINITE
    most_noise = tol if cache.unrounded else _MOST_NOISE * largest_target
    if status == CONVERGED and noise_variance > most_noise * most_noise:
        status = IMPRECISE
    results = doubles(problems.results)
    results[3 * p] = intercept
    results[3 * p + 1] = status
    results[3 * p + 2] = iterations
    return status


@inlined
def _make_rows_ahead(cache: Record, frame: ActiveSet, problems: Record) -> None:
    """Makes the Gram rows that another thread's solve is most likely to read next, while there are any.

    That thread's `frame` changes as it is read, which only spoils a guess.
    """
    idle_rounds = 0
    while idle_rounds < _MOST_IDLE_ROUNDS and not int_at(problems.has_ended, 0) and not int_at(cache.stop, 0):
        _want_worst_violators(cache, frame, NO_ROW)
        idle_rounds = 0 if machine_at(cache.machine, 0).n_wanted else idle_rounds + 1
        make_wanted(cache)


@compiled_loop
def solve_all(cache_address: Address, problems_address: Address, memory: Address) -> None:
    """Solves the problems one after another. It stops after one that is NON_FINITE, and unless told to persist, after
    any that has not converged.

    `memory` has zeros for two frames: one of all rows, and then one of the most that may be active. Given no
    problems, it helps the thread whose memory that is.
    """
    mode = lanes.flush_subnormals()
    cache = cache_at(cache_address, 0)
    problems = problems_at(problems_address, 0)
    room = cache.width + WIDTH
    frame = frame_at(memory, room, cache.width, np.bool_(False), problems.epsilon, problems.relaxation)
    memory = offset(memory, FRAME_FLOATS * room)
    room = cache.max_active + WIDTH
    spare = frame_at(memory, room, cache.max_active, np.bool_(True), problems.epsilon, problems.relaxation)
    if not problems.count:
        _make_rows_ahead(cache, frame, problems)
    elif not fill_diagonal(machine_at(cache.machine, 0), address_of(frame.diagonal)):
        doubles(problems.results)[1] = NON_FINITE
    else:
        for t in range(cache.n_rows):
            frame.diagonal[t] += float_at(cache.ridge, t)
        for p in range(problems.count):
            status = _solve(cache, frame, spare, problems, p)
            if status == NON_FINITE or (status != CONVERGED and not problems.persist):
                break
    lanes.set_float_mode(mode)
