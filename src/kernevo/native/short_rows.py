"""Gram rows in 16 bits, which take half the memory and half the time to read.

A value is the middle of its row's range, plus a whole number of the row's units.
"""

from typing import NamedTuple

import numpy as np

from kernevo.native import lanes
from kernevo.native.elementary import ROUNDER
from kernevo.native.lanes import WIDTH, Address, float_at, load, offset, set_float, splat
from kernevo.runtime.compiling import inlined, subroutine

_UNITS = 65_532  # in a row's range. A few are to spare for rounding
#: The root mean square of the rounding, as a share of a unit and of the range.
ROUNDING_IN_UNITS = 12**-0.5
ROUNDING = ROUNDING_IN_UNITS / _UNITS
_LEAST_UNIT = 1e-7  # of the middle: float32 has no finer steps
_TINY = 1e-30  # so that a row of zeros has a unit too
_AHEAD = 32 * WIDTH  # floats


class Row(NamedTuple):
    """The address of int16 values; or, if the `unit` is 0, of plain float32 ones."""

    address: Address
    unit: np.float32
    middle: np.float32


@inlined
def plain_row(address: Address) -> Row:
    return Row(offset(address, 0), np.float32(0), np.float32(0))


@inlined
def row_at(address: Address, scales: Address, i: int) -> Row:
    """`scales` has the unit and the middle of each row i."""
    return Row(address, float_at(scales, 2 * i), float_at(scales, 2 * i + 1))


@subroutine
def shorten(source: Address, width: int, target: Address, scales: Address, i: int) -> None:
    """Writes a float32 row at `target` in 16 bits, and enters it among the `scales` as row i."""
    low = high = load(source, 0)
    for t in range(0, width, WIDTH):
        low = lanes.at_most(low, load(source, t))
        high = lanes.at_least(high, load(source, t))
    least, largest = -lanes.reduce_max(splat(0.0) - low), lanes.reduce_max(high)
    middle = np.float32(least / 2 + largest / 2)
    unit = np.float32(max((largest - least) / _UNITS, _LEAST_UNIT * abs(middle), _TINY))
    for t in range(0, width, WIDTH):
        rounded = (load(source, t) - splat(middle)) * splat(1 / unit) + splat(ROUNDER)
        lanes.store_shorts(target, t, lanes.bits_of(rounded))
    set_float(scales, 2 * i, unit)
    set_float(scales, 2 * i + 1, middle)


@inlined
def values_at(row: Row, t: int, is_short: np.bool_) -> lanes.Floats:
    """A vector of the row. It also asks for one further on, since the row comes from main memory."""
    if is_short:
        lanes.prefetch(row.address, (t >> 1) + _AHEAD)
        return lanes.load_shorts(row.address, t) * splat(row.unit) + splat(row.middle)
    lanes.prefetch(row.address, t + _AHEAD)
    return load(row.address, t)


@inlined
def gathered(row: Row, places: Address) -> lanes.Floats:
    """The row's values at a vector of int32 places."""
    if row.unit:
        return lanes.gather_shorts(row.address, places) * splat(row.unit) + splat(row.middle)
    return lanes.gather(row.address, places)


@inlined
def value_at(row: Row, j: int) -> np.float32:
    if row.unit:
        return np.float32(np.float32(lanes.shorts(row.address)[j]) * row.unit + row.middle)
    return np.float32(float_at(row.address, j))
