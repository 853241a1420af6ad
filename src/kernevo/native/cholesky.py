"""A = UᵀU, with solves and the inverse, on the triangles of `tiles.py`.

LAPACK spends most of its time on matrices of a few hundred rows in packing them, and SciPy holds the GIL meanwhile.

U is kept without its diagonal, whose reciprocals are the `scales`. The padding has scales of 0, and so takes no part.
"""

import math

import numpy as np

from kernevo.native import lanes
from kernevo.native.lanes import WIDTH, Address, address_of, float_at, load, offset, set_float, splat, splat_at, store
from kernevo.native.tiles import panel_of, subtract_products
from kernevo.runtime.compiling import compiled_loop, inlined, subroutine

_TOP = lanes.variable(0)


@subroutine
def _substitute(factor: Address, scales: Address, panel: Address, first: int, last: int) -> None:
    """Solves Uᵀ·X = B for some blocks of rows of the panel B, in place. X is taken to be 0 above `first`."""
    for top in range(first, last, WIDTH):
        u = panel_of(factor, top)
        block = offset(panel, top * WIDTH)
        subtract_products(offset(u, first * WIDTH), offset(panel, first * WIDTH), top - first, block)
        u = offset(u, top * WIDTH)
        for row in range(WIDTH):
            rest = load(block, row * WIDTH)
            for above in range(row):
                rest = rest - splat_at(u, above * WIDTH + row) * load(block, above * WIDTH)
            store(block, row * WIDTH, rest * splat_at(scales, top + row))


@inlined
def _factorise_block(block: Address, scales: Address, count: int) -> bool:
    """Factorises a square block, of which `count` rows are not padding. False if it is not positive definite."""
    lane_numbers = lanes.to_float(lanes.lane_numbers())
    for row in range(WIDTH):
        scale = 0.0
        if row < count:
            pivot = float_at(block, row * WIDTH + row)
            if not 0 < pivot < math.inf:
                return False
            scale = 1 / math.sqrt(pivot)
        set_float(scales, row, scale)
        solved = lanes.if_greater(lane_numbers, splat(row), load(block, row * WIDTH) * splat(scale), splat(0.0))
        store(block, row * WIDTH, solved)
        for below in range(row + 1, WIDTH):
            store(block, below * WIDTH, load(block, below * WIDTH) - splat_at(block, row * WIDTH + below) * solved)
    return True


@inlined
def _solve(factor: Address, scales: Address, size: int, x: Address) -> None:
    """Overwrites a vector with A⁻¹ times it."""
    for column in range(0, size, WIDTH):
        panel = panel_of(factor, column)
        rest = load(x, column)
        for row in range(column):
            rest = rest - splat_at(x, row) * load(panel, row * WIDTH)
        for row in range(column, column + WIDTH):
            store(x, column, rest)
            rest = rest - splat_at(x, row) * splat_at(scales, row) * load(panel, row * WIDTH)
        store(x, column, rest * load(scales, column))
    for row in range(size - 1, -1, -1):
        known = splat(0.0)
        for column in range(row & -WIDTH, size, WIDTH):
            known = known + load(panel_of(factor, column), row * WIDTH) * load(x, column)
        set_float(x, row, (float_at(x, row) - lanes.reduce_sum(known)) * float_at(scales, row))


@compiled_loop
def factorise(
    terms: np.ndarray,
    weights: np.ndarray,
    constant: float,
    nugget: float,
    noise: np.ndarray,
    factor: np.ndarray,
    scales: np.ndarray,
    targets: np.ndarray,
) -> bool:
    """Factorises A = constant + Σ weight·term, with its diagonal raised by the share `nugget`, and then by `noise`.

    `terms` has the addresses of triangles, and `noise` has no padding. Each row of `targets` is overwritten with A⁻¹
    times it. Returns False if A is not positive definite.
    """
    mode = lanes.flush_subnormals()
    is_definite = True
    for column in range(0, scales.size, WIDTH):
        panel = panel_of(address_of(factor), column)
        block = offset(panel, column * WIDTH)
        for t in range(0, (column + WIDTH) * WIDTH, WIDTH):
            total = splat(constant)
            for term in range(terms.size):
                total = total + splat(weights[term]) * load(panel_of(terms[term], column), t)
            store(panel, t, total)
        for lane in range(WIDTH):
            if column + lane < noise.size:
                place = lane * WIDTH + lane
                set_float(block, place, float_at(block, place) * (1 + nugget) + noise[column + lane])
        _substitute(address_of(factor), address_of(scales), panel, _TOP, column)
        subtract_products(panel, panel, column, block)
        is_definite = _factorise_block(block, offset(address_of(scales), column), noise.size - column)
        if not is_definite:
            break
    for output in range(targets.shape[0] if is_definite else 0):
        _solve(address_of(factor), address_of(scales), scales.size, offset(address_of(targets), output * scales.size))
    lanes.set_float_mode(mode)
    return is_definite


@compiled_loop
def invert(
    factor: np.ndarray, scales: np.ndarray, panels: Address, count: int, diagonal: np.ndarray, result: np.ndarray
) -> None:
    """Overwrites `count` whole panels B with U⁻ᵀ·B.

    If `diagonal` is not empty, B is taken to be the identity, and it gets that of A⁻¹. If `result` is not empty either,
    A⁻¹ is taken from that triangle.
    """
    mode = lanes.flush_subnormals()
    size = scales.size
    for place in range(count):
        panel = offset(panels, place * size * WIDTH)
        column = place * WIDTH if diagonal.size else 0
        if diagonal.size:
            for row in range(column, size):
                store(panel, row * WIDTH, splat(0.0))
            for lane in range(WIDTH):
                set_float(panel, (column + lane) * WIDTH + lane, 1.0)
        _substitute(address_of(factor), address_of(scales), panel, column, size)
        if diagonal.size:
            squares = splat(0.0)
            for row in range(column, size):
                squares = squares + load(panel, row * WIDTH) * load(panel, row * WIDTH)
            store(address_of(diagonal), column, squares)
        if not result.size:
            continue
        for row in range(0, column + WIDTH, WIDTH):
            down = offset(panels, row * size + column * WIDTH)
            block = offset(panel_of(address_of(result), column), row * WIDTH)
            subtract_products(down, offset(panel, column * WIDTH), size - column, block)
    lanes.set_float_mode(mode)
