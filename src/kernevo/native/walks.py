"""A base kernel along rows that each differ from the last in a few coordinates. Only those are worked out."""

import numpy as np

from kernevo.native import elementary, lanes
from kernevo.native.grams import apply_profile
from kernevo.native.lanes import WIDTH, Address, address_of, load, offset, splat, store
from kernevo.native.rows import DECAY
from kernevo.native.tiles import DOT, MANHATTAN, SQUARED, summand
from kernevo.runtime.compiling import compiled_loop, inlined

_FAR = 10.0  # from the centre. A step to or from such a coordinate would leave its large rounding in the sums


@inlined
def _summand(kind: int, value: float, z: lanes.Floats) -> lanes.Floats:
    if kind == DECAY:
        return elementary.exp(splat(0.0) - lanes.absolute(splat(value) - z))
    return summand(kind, splat(value), z, splat(1.0))


@inlined
def _add_change(kind: int, new: float, old: float, is_first: bool, z: Address, width: int, sums: Address) -> None:
    """Adds one coordinate's summand at its new value. Unless that `is_first`, it takes away the old one's."""
    share_of_old = splat(0.0 if is_first else 1.0)
    for t in range(0, width, WIDTH):
        change = _summand(kind, new, load(z, t)) - share_of_old * _summand(kind, old, load(z, t))
        store(sums, t, load(sums, t) + change)


@compiled_loop
def multiply_along(
    kind: int,
    profile: int,
    rows: np.ndarray,
    is_start: np.ndarray,
    others: np.ndarray,
    room: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Multiplies `gram`, of shape (n_rows, width), by the kernel between the rows and the `others`.

    Those have shape (n_coordinates, width), in whole vectors, and `room` has shape (2, width). All are float32.
    Distances are worked out afresh at each row that `is_start`, as the first must be, so rounding goes no further.
    """
    mode = lanes.flush_subnormals()
    width = others.shape[1]
    least = splat(-np.inf if kind == DOT else 0.0)  # rounding must not leave a distance below 0
    sums = address_of(room)
    values = offset(sums, width)
    for i in range(rows.shape[0]):
        is_first = is_start[i]
        for k in range(0 if is_first else rows.shape[1]):
            is_first |= rows[i, k] != rows[i - 1, k] and max(abs(rows[i, k]), abs(rows[i - 1, k])) > _FAR
        last = i if is_first else i - 1
        for t in range(0, width if is_first else 0, WIDTH):
            store(sums, t, splat(0.0))
        for k in range(rows.shape[1]):
            if not is_first and rows[i, k] == rows[last, k]:
                continue
            z = offset(address_of(others), k * width)
            if kind == SQUARED:
                _add_change(SQUARED, rows[i, k], rows[last, k], is_first, z, width, sums)
            elif kind == DOT:
                _add_change(DOT, rows[i, k], rows[last, k], is_first, z, width, sums)
            elif kind == DECAY:
                _add_change(DECAY, rows[i, k], rows[last, k], is_first, z, width, sums)
            else:
                _add_change(MANHATTAN, rows[i, k], rows[last, k], is_first, z, width, sums)
        for t in range(0, width, WIDTH):
            store(values, t, lanes.at_least(load(sums, t), least))
        apply_profile(profile, values, values, width)
        out = offset(address_of(gram), i * width)
        for t in range(0, width, WIDTH):
            store(out, t, load(out, t) * load(values, t))
    lanes.set_float_mode(mode)
