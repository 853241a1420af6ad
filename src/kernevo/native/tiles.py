"""Sums over columns, Σₖ δ(uₖ, vₖ), a tile at a time: `TILE` rows by one vector, which stay in registers.

Gram matrices, their Cholesky factors and their inverses are all made of such sums.

A symmetric matrix is kept as a *triangle*. Its columns are cut into panels one vector wide, and each panel has its rows
side by side, down to the end of the square block on the diagonal. So a loop down a panel is one stream through memory.
"""

from typing import TypeAlias

from kernevo.native import lanes
from kernevo.native.lanes import WIDTH, Address, Floats, load, offset, splat, splat_at, store
from kernevo.runtime.compiling import inlined, subroutine

TILE = 4
Tile: TypeAlias = tuple[Floats, Floats, Floats, Floats]
_ROWS_AT_ONCE = 2 * TILE if lanes.FITS_ONE_REGISTER else TILE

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
def load_tile(address: Address, stride: int) -> Tile:
    return load(address, 0), load(address, stride), load(address, 2 * stride), load(address, 3 * stride)


@inlined
def store_tile(address: Address, stride: int, tile: Tile) -> None:
    store(address, 0, tile[0])
    store(address, stride, tile[1])
    store(address, 2 * stride, tile[2])
    store(address, 3 * stride, tile[3])


@inlined
def with_column(kind: int, tile: Tile, u: Address, v: Floats, weight: Floats) -> Tile:
    """The tile plus δ(u[i], v[j]), for one column."""
    return (
        tile[0] + summand(kind, splat_at(u, 0), v, weight),
        tile[1] + summand(kind, splat_at(u, 1), v, weight),
        tile[2] + summand(kind, splat_at(u, 2), v, weight),
        tile[3] + summand(kind, splat_at(u, 3), v, weight),
    )


@inlined
def _add_to_tile(
    kind: int, u: Address, u_stride: int, v: Address, v_stride: int, weights: Address, count: int, tile: Address
) -> None:
    sums = load_tile(tile, PANEL_STRIDE)
    for k in range(count):
        sums = with_column(kind, sums, u, load(v, 0), splat_at(weights, k))
        u = offset(u, u_stride)
        v = offset(v, v_stride)
    store_tile(tile, PANEL_STRIDE, sums)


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


@subroutine
def subtract_products(u: Address, v: Address, count: int, block: Address) -> None:
    """Takes Σₖ u[k, i]·v[k, j] from a square block, over `count` rows of two panels.

    Each product leaves the block in turn, so that the rounding is that of what is left, and not of the whole.
    It takes eight registers of sums to keep a processor's multipliers busy: one tile, or with AVX-512 two.
    """
    for row in range(0, WIDTH, _ROWS_AT_ONCE):
        upper = load_tile(offset(block, row * WIDTH), PANEL_STRIDE)
        lower = load_tile(offset(block, (row + _ROWS_AT_ONCE - TILE) * WIDTH), PANEL_STRIDE)
        for k in range(0, count * WIDTH, WIDTH):
            across = load(v, k)
            upper = with_column(MINUS_DOT, upper, offset(u, k + row), across, across)
            lower = with_column(MINUS_DOT, lower, offset(u, k + row + _ROWS_AT_ONCE - TILE), across, across)
        store_tile(offset(block, row * WIDTH), PANEL_STRIDE, upper)
        if _ROWS_AT_ONCE > TILE:  # or else the compiler drops all work on it
            store_tile(offset(block, (row + TILE) * WIDTH), PANEL_STRIDE, lower)
