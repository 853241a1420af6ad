"""One step of SMO: the state that it reads, the selection of a pair, and that pair's update.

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

from kernevo.native import lanes
from kernevo.native.lanes import (
    WIDTH,
    Address,
    Pointer,
    address_of,
    at_least,
    bits_of,
    doubles,
    floats,
    from_bits,
    if_greater,
    load,
    offset,
    splat,
    splat_int,
    store,
)
from kernevo.native.short_rows import Row, value_at, values_at
from kernevo.runtime.compiling import inlined, subroutine

BARRED = np.float32(1e30)  # the offset of a move that a bound forbids
LARGEST_GRADIENT = float(BARRED) / 2  # anything beyond it comes from `BARRED` or from overflow
_LOWEST_INT32 = -(2**31)

# LIBSVM's τ, the floor under the curvature. The relative part is the rounding of a float32 Gram entry.
_RELATIVE_TAU = np.float32(1e-7)
_ABSOLUTE_TAU = np.float32(1e-30)
_SNAP_TO_BOUND = 1 - 1e-12  # a step that goes this much of the way to a bound lands on it, so that no sliver stays free


class ActiveSet(NamedTuple):
    """The solver's state on its active set: all rows, or a contiguous copy of those that shrinking has left.

    The pointers are to `width` items, a multiple of `WIDTH`. The padding has bounds [0, 0].
    """

    epsilon: float
    relaxation: float
    width: int
    is_shrunk: bool
    beta: Pointer  # float64, like the bounds
    lower: Pointer
    upper: Pointer
    residual: Pointer  # float32, like the next three
    up_offset: Pointer
    down_offset: Pointer
    diagonal: Pointer
    # Only a shrunk frame uses these two.
    active_set: Pointer  # the row of the whole problem at each place
    gathered: Pointer  # the address of each place's Gram row, or 0; then where the next one goes


#: The room that a frame takes for each of its rows, in floats. It needs `WIDTH` rows to spare.
FRAME_FLOATS = 13


@inlined
def frame_at(memory: Address, room: int, width: int, is_shrunk: bool, epsilon: float, relaxation: float) -> ActiveSet:
    """In memory that has `room` for so many rows."""
    return ActiveSet(
        epsilon,
        relaxation,
        width,
        is_shrunk,
        doubles(memory),
        doubles(offset(memory, 2 * room)),
        doubles(offset(memory, 4 * room)),
        floats(offset(memory, 6 * room)),
        floats(offset(memory, 7 * room)),
        floats(offset(memory, 8 * room)),
        floats(offset(memory, 9 * room)),
        lanes.ints(offset(memory, 10 * room)),
        lanes.addresses(offset(memory, 11 * room)),
    )


@inlined
def set_offsets(frame: ActiveSet, t: int) -> None:
    """Records whether row t is in I_up and in I_low, and what the ε term adds to its gradient in each direction."""
    epsilon = frame.epsilon
    beta = frame.beta[t]
    if beta < frame.upper[t]:
        frame.up_offset[t] = -epsilon if beta >= 0 else epsilon
    else:
        frame.up_offset[t] = -BARRED
    if beta > frame.lower[t]:
        frame.down_offset[t] = epsilon if beta <= 0 else -epsilon
    else:
        frame.down_offset[t] = BARRED


@inlined
def _tau(diagonal: np.float32) -> np.float32:
    """The least curvature of a pair with this row. It keeps the step finite where K is not positive definite."""
    return _RELATIVE_TAU * abs(diagonal) + _ABSOLUTE_TAU


@inlined
def move_and_find_top(
    frame: ActiveSet, row_i: Row, row_j: Row, step: float, is_short: np.bool_
) -> tuple[np.int64, np.float32]:
    """Updates the gradient for the last step, and in the same pass selects the first of the next working set.

    Returns i, the row of I_up with the largest −yG, and that value, g_max.
    """
    residual = address_of(frame.residual)
    up_offset = address_of(frame.up_offset)
    steps = splat(step)
    best = splat(-np.inf)
    best_start = splat(0.0)  # the t of each lane's best. Integers go through `if_greater` as bits
    for t in range(0, frame.width, WIDTH):
        updated = load(residual, t) - steps * (values_at(row_i, t, is_short) - values_at(row_j, t, is_short))
        store(residual, t, updated)
        violation = updated + load(up_offset, t)
        best_start = if_greater(violation, best, from_bits(splat_int(t)), best_start)
        best = if_greater(violation, best, violation, best)
    g_max = lanes.reduce_max(best)
    best_rows = from_bits(bits_of(best_start) + lanes.lane_numbers())
    winning_rows = if_greater(splat(g_max), best, splat(0.0), best_rows)
    return np.int64(lanes.reduce_max_int(bits_of(winning_rows))), g_max


@inlined
def vector_mask(width: int) -> int:
    """Enough bits to number the vectors of rows."""
    mask = 1
    while mask * WIDTH < width:
        mask = 2 * mask + 1
    return mask


@inlined
def select_second(
    frame: ActiveSet, i: int, row_i: Row, g_max: np.float32, mask: int, is_short: np.bool_
) -> tuple[np.int64, np.float32]:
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
    for t in range(0, frame.width, WIDTH):
        violation = g_i - (load(residual, t) + load(down_offset, t))
        curvature = at_least(k_ii + load(diagonal, t) - splat(2.0) * values_at(row_i, t, is_short), tau)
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
def update_pair(frame: ActiveSet, i: int, j: int, row_i: Row, g_max: np.float32) -> float:
    """Solves the two-variable subproblem: raises β[i] and lowers β[j] by one step, which it returns.

    A coefficient stops at zero as at a bound, since the ε term has its corner there.
    """
    beta = frame.beta
    diagonal = frame.diagonal
    curvature = np.float64(diagonal[i]) + np.float64(diagonal[j]) - 2.0 * value_at(row_i, j)
    ceiling = 0.0 if beta[i] < 0 else frame.upper[i]
    floor = 0.0 if beta[j] > 0 else frame.lower[j]
    violation = g_max - (frame.residual[j] + frame.down_offset[j])
    newton_step = frame.relaxation * violation / max(curvature, _tau(diagonal[i]))
    step = min(newton_step, ceiling - beta[i], beta[j] - floor)
    beta[i] = ceiling if step >= (ceiling - beta[i]) * _SNAP_TO_BOUND else beta[i] + step
    beta[j] = floor if step >= (beta[j] - floor) * _SNAP_TO_BOUND else beta[j] - step
    set_offsets(frame, i)
    set_offsets(frame, j)
    return step


@subroutine
def gradient_extremes(frame: ActiveSet) -> tuple[float, float]:
    """g_max and g_min. Each is beyond `LARGEST_GRADIENT` if its set of rows is empty."""
    residual = address_of(frame.residual)
    up_offset = address_of(frame.up_offset)
    down_offset = address_of(frame.down_offset)
    g_max = splat(-BARRED)
    minus_g_min = splat(-BARRED)
    for t in range(0, frame.width, WIDTH):
        g_max = at_least(g_max, load(residual, t) + load(up_offset, t))
        minus_g_min = at_least(minus_g_min, splat(0.0) - load(residual, t) - load(down_offset, t))
    return lanes.reduce_max(g_max), -lanes.reduce_max(minus_g_min)
