"""Sums over columns, Σₖ δ(uₖ, vₖ), a tile at a time: `TILE` rows by one vector, which stay in registers.

Gram matrices, their Cholesky factors and their inverses are all made of such sums.

A symmetric matrix is kept as a *triangle*. Its columns are cut into panels one vector wide, and each panel has its rows
side by side, down to the end of the square block on the diagonal. So a loop down a panel is one stream through memory.
"""

from kernevo.native import lanes
from kernevo.native.lanes import WIDTH, Address, Floats, load, offset, splat, splat_at, store
from kernevo.runtime.compiling import inlined, subroutine

TILE = 4

# The kinds of summand.
SQUARED = lanes.variable(0)  # (u − v)²
MANHATTAN = lanes.variable(1)  # |u − v|
DOT = lanes.variable(2)  # u·v
MISMATCH = lanes.variable(3)  # the column's weight, where u and v differ
MINUS_DOT = lanes.variable(4)  # −u·v
DIFFERENCE = lanes.variable(5)  # u − v

#: `WIDTH` as the argument of a subroutine.
PANEL_STRIDE = lanes.variable(WIDTH)


@inlined
def panel_of(triangle: Address, column: int) -> Address:
    """Where the panel starts whose first column is this one."""
    return offset(triangle, column * (column + WIDTH) >> 1)


@inlined
def summand(kind: int, u: Floats, v: Floats, weight: Floats) -> Floats:
    if kind == SQUARED:
        return (u - v) * (u - v)
    if kind == MANHATTAN:
        return lanes.absolute(u - v)
    if kind == DOT:
        return u * v
    if kind == MISMATCH:
        return lanes.if_unequal(u, v, weight, splat(0.0))
    if kind == MINUS_DOT:
        return splat(-0.0) - u * v
    return u - v


@inlined
def _add_to_tile(
    kind: int, u: Address, u_stride: int, v: Address, v_stride: int, weights: Address, count: int, tile: Address
) -> None:
    sum_0 = load(tile, 0)
    sum_1 = load(tile, WIDTH)
    sum_2 = load(tile, 2 * WIDTH)
    sum_3 = load(tile, 3 * WIDTH)
    for k in range(count):
        across = load(v, 0)
        weight = splat_at(weights, k)
        sum_0 = sum_0 + summand(kind, splat_at(u, 0), across, weight)
        sum_1 = sum_1 + summand(kind, splat_at(u, 1), across, weight)
        sum_2 = sum_2 + summand(kind, splat_at(u, 2), across, weight)
        sum_3 = sum_3 + summand(kind, splat_at(u, 3), across, weight)
        u = offset(u, u_stride)
        v = offset(v, v_stride)
    store(tile, 0, sum_0)
    store(tile, WIDTH, sum_1)
    store(tile, 2 * WIDTH, sum_2)
    store(tile, 3 * WIDTH, sum_3)


@subroutine
def add_sums(
    kind: int, u: Address, u_stride: int, v: Address, v_stride: int, weights: Address, count: int, tile: Address
) -> None:
    """Adds Σₖ δ(u[k, i], v[k, j]) over `count` columns to tile[i, j]. `weights` has a float for each of them."""
    if kind == SQUARED:  # with the kind a constant, each call becomes a loop of its own with no branch in it
        _add_to_tile(SQUARED, u, u_stride, v, v_stride, weights, count, tile)
    elif kind == MANHATTAN:
        _add_to_tile(MANHATTAN, u, u_stride, v, v_stride, weights, count, tile)
    elif kind == DOT:
        _add_to_tile(DOT, u, u_stride, v, v_stride, weights, count, tile)
    else:
        _add_to_tile(MISMATCH, u, u_stride, v, v_stride, weights, count, tile)


@inlined
def subtract_products(u: Address, v: Address, count: int, tile: Address) -> None:
    """Takes Σₖ u[k, i]·v[k, j] from tile[i, j], over `count` rows of two panels.

    Each product leaves the tile in turn, so that the rounding is that of what is left, and not of the whole.
    """
    _add_to_tile(MINUS_DOT, u, PANEL_STRIDE, v, PANEL_STRIDE, v, count, tile)
