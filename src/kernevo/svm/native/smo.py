"""The solver. It minimises

    ½ βᵀKβ − yᵀβ + ε‖β‖₁    subject to    Σβ = 0,  lower ≤ β ≤ upper,

by SMO with second-order pair selection (Fan, Chen and Lin, JMLR 6, 2005).

    classification    y = ±1, ε = 0, bounds [0, C] for y = +1 and [−C, 0] for y = −1
    regression        bounds [−C, C]
    held-out row      bounds [0, 0]: it takes no part, and its decision value comes free

A ridge on K's diagonal rounds off the corner of the loss: with s / C, the loss is quadratic for violations up to s.

The residual is y − Kβ. `rise` and `fall` are what a row adds to its residual when its β moves up or down, or a
huge value where a bound bars the move, so the passes have no branches. Gram rows are made when first read.
A long solve goes on in a compact copy of the rows that can still move.
"""

from typing import Any, NamedTuple

import numpy as np

from kernevo.compiling import compiled, inlined, subroutine
from kernevo.svm.native import lanes
from kernevo.svm.native.lanes import WIDTH, at_least, bits_of, index_at, load, real_at, splat, splat_whole, store
from kernevo.svm.native.rows import Machine, fill_row

CONVERGED, DEADLINE, STOPPED, ITERATION_CAP, IMPRECISE, NON_FINITE = range(6)

_BARRED = np.float32(1e30)
# Row numbers are all int64, and no literals: numba would compile every callee again for each other type.
_NONE = np.int64(-1)


class Store(NamedTuple):
    """Gram rows made so far. With room for all, row i has slot i and threads may share the store."""

    machine: Machine
    scratch: int
    rows: int
    slots: np.ndarray  # each row's slot plus one, or 0
    owners: np.ndarray  # each slot's row
    recent: np.ndarray  # whether a slot was read since the clock hand, in the last cell, passed it
    stop: int  # the address of a flag that holds DEADLINE or STOPPED once set
    compact: int
    compact_size: int
    ridge: int  # the address of what each row adds to its diagonal entry


class Frame(NamedTuple):
    """The rows that SMO is working on: all of them, or a compact copy of some."""

    beta: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    residual: np.ndarray
    rise: np.ndarray
    fall: np.ndarray
    diagonal: np.ndarray
    members: np.ndarray  # in a compact frame, the row at each place; else empty
    places: np.ndarray  # in a compact frame, the address of each gathered Gram row, and then of the next


@inlined
def _address(array: np.ndarray) -> Any:
    return np.int64(array.ctypes.data)


@subroutine
def _full_row(gram: Store, i: int, keep: int) -> int:
    """The address of Gram row i, or 0 if it is not finite. Row `keep` is not evicted."""
    slots, capacity, size = _address(gram.slots), gram.owners.size, 4 * gram.machine.width
    slot = index_at(slots, i) - 1
    if slot < 0:
        slot = i
        if capacity < gram.slots.size:
            slot = gram.recent[capacity]
            while gram.recent[slot] or (keep >= 0 and gram.owners[slot] == keep):
                gram.recent[slot] = 0
                slot = (slot + 1) % capacity
            gram.recent[capacity] = (slot + 1) % capacity
            if gram.owners[slot] >= 0:
                gram.slots[gram.owners[slot]] = 0
            gram.owners[slot] = i
        if not fill_row(gram.machine, gram.scratch, i, gram.rows + size * slot):
            return 0
        lanes.set_real(gram.rows + size * slot, i, real_at(gram.rows + size * slot, i) + real_at(gram.ridge, i))
        lanes.publish(slots, i, slot + 1)
    gram.recent[slot] = 1
    return int(gram.rows + size * slot)


@inlined
def _row(gram: Store, frame: Frame, i: int, keep: int) -> int:
    members, places = frame.members, frame.places
    if not members.size:
        slot = index_at(_address(gram.slots), i) - 1
        if slot >= 0 and gram.owners.size == gram.slots.size:
            return int(gram.rows + 4 * gram.machine.width * slot)
        return int(_full_row(gram, i, keep))
    if not places[i]:
        source, place = _full_row(gram, np.int64(members[i]), _NONE), places[-1]
        if not source:
            return 0
        for t in range(members.size):
            lanes.set_real(place, t, real_at(source, members[t]))
        places[i], places[-1] = place, place + 4 * members.size
    return int(places[i])


@inlined
def _set_offsets(frame: Frame, t: int, epsilon: float) -> None:
    beta = frame.beta[t]
    frame.rise[t] = (-epsilon if beta >= 0 else epsilon) if beta < frame.upper[t] else -_BARRED
    frame.fall[t] = (epsilon if beta <= 0 else -epsilon) if beta > frame.lower[t] else _BARRED


@inlined
def _move_and_find_top(frame: Frame, row_i: int, row_j: int, step: float) -> tuple[Any, Any]:
    """Updates the residuals, and finds the row that most wants to rise."""
    residual, rise, length = _address(frame.residual), _address(frame.rise), splat(step)
    best, place = splat(-np.inf), splat(0.0)
    for t in range(0, frame.residual.size, WIDTH):
        moved = load(residual, t) - length * (load(row_i, t) - load(row_j, t))
        store(residual, t, moved)
        wish = moved + load(rise, t)
        place = lanes.if_greater(wish, best, lanes.from_bits(splat_whole(t)), place)
        best = lanes.if_greater(wish, best, wish, best)
    top = lanes.largest(best)
    places = lanes.from_bits(bits_of(place) + lanes.lane_numbers())
    return np.int64(lanes.largest_whole(bits_of(lanes.if_greater(splat(top), best, splat(0.0), places)))), top


@inlined
def _find_partner(frame: Frame, i: int, row_i: int, top: Any, mask: int) -> tuple[Any, Any]:
    """The row whose fall gains most, by slope² / curvature, and the largest slope.

    A float's bits are nearly its logarithm, so a subtraction of integers ranks the ratios well enough, and the low
    bits are free to carry the position.
    """
    residual, fall, diagonal = _address(frame.residual), _address(frame.fall), _address(frame.diagonal)
    own, peak, zero = splat(frame.diagonal[i]), splat(top), splat(0.0)
    flattest = splat(_least_curvature(frame.diagonal[i]))
    best, steepest = splat_whole(-(2**31)), splat_whole(0)
    high_bits, place, stride = splat_whole(~mask), splat_whole(0), splat_whole(1)
    for t in range(0, frame.residual.size, WIDTH):
        slope = peak - (load(residual, t) + load(fall, t))
        curvature = at_least(own + load(diagonal, t) - splat(2.0) * load(row_i, t), flattest)
        gain = (bits_of(slope * slope) - bits_of(curvature)) & high_bits | place
        best = lanes.larger_whole(best, bits_of(lanes.if_greater(slope, zero, lanes.from_bits(gain), splat(-0.0))))
        steepest = lanes.larger_whole(steepest, bits_of(slope))
        place = place + stride
    key = lanes.largest_whole(best)
    behind = lanes.to_real(splat_whole(key) - best)
    numbers = lanes.from_bits(lanes.lane_numbers())
    lane = lanes.largest_whole(bits_of(lanes.if_greater(lanes.absolute(behind), zero, zero, numbers)))
    gap = lanes.real_of_bits(lanes.largest_whole(steepest))
    return np.int64((key & mask) * WIDTH + lane), gap


@inlined
def _least_curvature(diagonal: Any) -> Any:
    return np.float32(1e-7) * abs(diagonal) + np.float32(1e-30)


@subroutine
def _descend(gram: Store, frame: Frame, epsilon: float, tol: float, most: int) -> tuple[int, int]:
    """SMO steps until no pair violates optimality by `tol`. Returns why it ended, and the number of steps."""
    beta, diagonal, unused = frame.beta, frame.diagonal, _address(frame.rise)
    mask = 1
    while mask * WIDTH < beta.size:
        mask = 2 * mask + 1
    row_i, row_j, step = unused, unused, 0.0
    for done in range(most + 1):
        i, top = _move_and_find_top(frame, row_i, row_j, step)
        if index_at(gram.stop, 0):
            return index_at(gram.stop, 0), done
        if top < -_BARRED / 2:
            return CONVERGED, done
        row_i = _row(gram, frame, i, _NONE)
        if not row_i or not top < _BARRED / 2:
            return NON_FINITE, done
        j, gap = _find_partner(frame, i, row_i, top, mask)
        if not gap >= tol:
            return CONVERGED, done
        if done == most:
            break
        row_j = _row(gram, frame, j, i)
        if not row_j:
            return NON_FINITE, done
        curvature = np.float64(diagonal[i]) + np.float64(diagonal[j]) - 2.0 * real_at(row_i, j)
        ceiling, floor = 0.0 if beta[i] < 0 else frame.upper[i], 0.0 if beta[j] > 0 else frame.lower[j]
        wanted = (top - (frame.residual[j] + frame.fall[j])) / max(curvature, _least_curvature(diagonal[i]))
        step = min(wanted, ceiling - beta[i], beta[j] - floor)
        beta[i] = ceiling if step >= (ceiling - beta[i]) * (1 - 1e-12) else beta[i] + step
        beta[j] = floor if step >= (beta[j] - floor) * (1 - 1e-12) else beta[j] - step
        _set_offsets(frame, i, epsilon)
        _set_offsets(frame, j, epsilon)
    return ITERATION_CAP, most


@subroutine
def _extremes(frame: Frame) -> tuple[float, float]:
    residual, rise, fall = _address(frame.residual), _address(frame.rise), _address(frame.fall)
    top = bottom = splat(-_BARRED)
    for t in range(0, frame.residual.size, WIDTH):
        top = at_least(top, load(residual, t) + load(rise, t))
        bottom = at_least(bottom, splat(0.0) - load(residual, t) - load(fall, t))
    return lanes.largest(top), -lanes.largest(bottom)


@subroutine
def _subtract_row(gram: Store, i: int, weight: float, residual: np.ndarray) -> None:
    row, length = _full_row(gram, i, _NONE), splat(weight)
    for t in range(0, residual.size if row else 0, WIDTH):
        store(_address(residual), t, load(_address(residual), t) - length * load(row, t))


@subroutine
def _load_compact(full: Frame, small: Frame, count: int, epsilon: float) -> None:
    for t in range(small.members.size):
        if t >= count:
            small.members[t] = small.members[0]
        i, real = small.members[t], 1.0 if t < count else 0.0
        small.beta[t], small.lower[t], small.upper[t] = real * full.beta[i], real * full.lower[i], real * full.upper[i]
        small.residual[t], small.diagonal[t], small.places[t] = full.residual[i], full.diagonal[i], 0
        _set_offsets(small, t, epsilon)


@subroutine
def _descend_compactly(
    gram: Store, full: Frame, spare: Frame, count: int, epsilon: float, tol: float, most: int
) -> tuple[int, int]:
    m = (count + WIDTH - 1) // WIDTH * WIDTH
    b, lo, up, res, rise, fall, diagonal, members, places = spare
    small = Frame(b[:m], lo[:m], up[:m], res[:m], rise[:m], fall[:m], diagonal[:m], members[:m], places[: m + 1])
    _load_compact(full, small, count, epsilon)
    small.places[m] = gram.compact
    ending, steps = _descend(gram, small, epsilon, tol, most)
    for t in range(count):
        i = np.int64(members[t])
        if b[t] != full.beta[i]:
            if not index_at(gram.stop, 0):
                _subtract_row(gram, i, b[t] - full.beta[i], full.residual)
            full.beta[i] = b[t]
            _set_offsets(full, i, epsilon)
    for t in range(count):
        full.residual[members[t]] = res[t]
    return ending, steps


@subroutine
def _movable(frame: Frame, top: float, bottom: float, members: np.ndarray) -> int:
    """Lists the rows that could be half of a violating pair, or nearly. Returns their count, which may not fit."""
    count, margin = 0, 0.2 * (top - bottom)
    for t in range(frame.beta.size):
        members[min(count, members.size - 1)] = t
        residual = frame.residual[t]
        count += (residual + frame.rise[t] > bottom - margin) | (residual + frame.fall[t] < top + margin)
    return count


@subroutine
def _optimise(gram: Store, frame: Frame, spare: Frame, epsilon: float, tol: float, most: int) -> tuple[int, int]:
    """Steps on all rows until some have settled at their bounds; then compact rounds, each to a smaller gap."""
    steps, trainable, width = 0, 0, frame.beta.size
    for t in range(width):
        trainable += frame.lower[t] < frame.upper[t]
    while True:
        top, bottom = _extremes(frame)
        count = _movable(frame, top, bottom, spare.members)
        worthwhile = 4 * count <= width or (2 * count <= width and 2 * steps > trainable)
        if worthwhile and 0 < count <= gram.compact_size and top - bottom >= tol:
            goal = max(0.9 * tol, 0.1 * (top - bottom)) if count < trainable else tol
            ending, more = _descend_compactly(gram, frame, spare, count, epsilon, goal, most - steps)
            if ending == CONVERGED and more:
                ending = ITERATION_CAP  # only a pass over all rows can tell
        else:
            ending, more = _descend(gram, frame, epsilon, tol, min(most - steps, 64 + trainable // 4))
        steps += more
        if ending != ITERATION_CAP or steps >= most:
            return ending, steps


@subroutine
def _refresh(gram: Store, frame: Frame, y: np.ndarray, exact: np.ndarray) -> None:
    """Clears the rounding that many float32 updates leave in the residuals."""
    for t in range(y.size):
        exact[t] = y[t]
    for i in range(y.size):
        weight = frame.beta[i]
        if weight and not index_at(gram.stop, 0):
            row = _full_row(gram, i, _NONE)
            for t in range(y.size):
                exact[t] -= weight * real_at(row, t)
    for t in range(0 if index_at(gram.stop, 0) else y.size):
        frame.residual[t] = exact[t]


@subroutine
def _intercept(frame: Frame) -> float:
    total, free = 0.0, 0
    for t in range(frame.beta.size):
        if frame.beta[t] != 0 and frame.lower[t] < frame.beta[t] < frame.upper[t]:
            total, free = total + frame.residual[t] + frame.rise[t], free + 1
    top, bottom = _extremes(frame)
    can_rise, can_fall = top > -_BARRED / 2, bottom < _BARRED / 2
    if free:
        return total / free
    return float((top + bottom) / 2 if can_rise and can_fall else top if can_rise else bottom if can_fall else 0.0)


@compiled
def solve_all(
    gram: Store,
    y: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    epsilon: float,
    tol: float,
    most: int,
    persist: bool,
    beta: np.ndarray,
    values: np.ndarray,
    results: np.ndarray,
) -> None:
    """Solves each row of `y`, filling `beta`, the decision `values`, and `results`: intercept, ending and steps."""
    n, width, spares = y.shape[1], gram.machine.width, gram.compact_size + WIDTH
    wide, loose = np.zeros((4, width)), np.zeros(4 * width + WIDTH, np.float32)
    narrow = loose[(-_address(loose) % 64) // 4 :][: 4 * width].reshape(4, width)
    no_members, no_places = np.zeros(0, np.int32), np.zeros(0, np.int64)
    frame = Frame(wide[0], wide[1], wide[2], narrow[0], narrow[1], narrow[2], narrow[3], no_members, no_places)
    a, loose_spares = np.empty((3, spares)), np.empty(4 * spares + WIDTH, np.float32)
    b = loose_spares[(-_address(loose_spares) % 64) // 4 :][: 4 * spares].reshape(4, spares)
    spare = Frame(a[0], a[1], a[2], b[0], b[1], b[2], b[3], np.empty(spares, np.int32), np.empty(spares, np.int64))
    mode = lanes.float_mode()
    lanes.set_float_mode(mode | lanes.FLUSH_SUBNORMALS)
    finite = fill_row(gram.machine, gram.scratch, _NONE, _address(frame.diagonal))
    for t in range(n):
        frame.diagonal[t] += real_at(gram.ridge, t)
    for p in range(len(y)):
        largest = 0.0
        for t in range(width):
            frame.beta[t] = frame.residual[t] = 0
            if t < n:
                frame.lower[t], frame.upper[t], frame.residual[t] = lower[p, t], upper[p, t], y[p, t]
                largest = max(largest, abs(y[p, t]))
            _set_offsets(frame, t, epsilon)
        reachable = max(tol, 1e-6 * largest)
        ending, steps = _optimise(gram, frame, spare, epsilon, reachable, most) if finite else (NON_FINITE, 0)
        if ending == CONVERGED and tol <= 1e-3 and steps > 4 * n:
            _refresh(gram, frame, y[p], wide[3])
            ending, more = _optimise(gram, frame, spare, epsilon, reachable, most - steps)
            steps += more
        intercept, rounding = _intercept(frame), 0.0
        for t in range(n):
            beta[p, t] = frame.beta[t]
            values[p, t] = y[p, t] - frame.residual[t] - real_at(gram.ridge, t) * frame.beta[t] + intercept
            rounding += (6e-8 * frame.beta[t] * frame.diagonal[t]) ** 2
            if not np.isfinite(values[p, t]):
                ending = NON_FINITE
        if ending == CONVERGED and rounding > (0.3 * largest) ** 2:
            ending = IMPRECISE
        results[p, 0], results[p, 1], results[p, 2] = intercept, ending, steps
        if ending == NON_FINITE or (ending != CONVERGED and not persist):
            break
    lanes.set_float_mode(mode)
