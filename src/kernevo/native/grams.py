"""Gram matrices of one sum over columns, and their derivatives, each in a single pass.

Coordinates have shape (n_coordinates, size), where size is the number of rows, padded to whole vectors.
"""

import numpy as np

from kernevo.native import elementary, lanes
from kernevo.native.lanes import WIDTH, Address, address_of, load, offset, splat, splat_at, store
from kernevo.native.tiles import DIFFERENCE, DOT, MANHATTAN, MISMATCH, SQUARED, TILE, add_sums, panel_of, summand
from kernevo.runtime.compiling import compiled_loop, inlined

# The profiles: functions from the sum s to the kernel, with the slope that its derivatives need.
IDENTITY = 0  # s, with the slope 1
EXPONENTIAL = 1  # exp(−s), which is its own slope
MATERN = 2  # (1 + √s)·exp(−√s), with the slope exp(−√s)
LAPLACE = 3  # exp(−√s), with the slope exp(−√s) / √s

_FARTHEST = 25.0  # exp(−25) is as good as 0, and products of less would be slow subnormal numbers
_NEAREST = 1e-6


@inlined
def apply_profile(profile: int, values: Address, slopes: Address, count: int) -> None:
    """Turns sums into values, in place. `slopes` may be the same memory, and then holds the values."""
    for t in range(0, count, WIDTH):
        value = load(values, t)
        slope = splat(1.0)
        if profile != IDENTITY:
            distance = value if profile == EXPONENTIAL else lanes.square_root(value)
            distance = lanes.at_most(distance, splat(_FARTHEST))
            value = slope = elementary.exp(splat(0.0) - distance)
            if profile == MATERN:
                value = slope + distance * slope
            elif profile == LAPLACE:
                slope = value / (distance + splat(_NEAREST))
        store(slopes, t, slope)
        store(values, t, value)


@compiled_loop
def fill_gram(
    kind: int,
    profile: int,
    left: np.ndarray,
    n_left: int,
    right: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    is_triangle: bool,
) -> None:
    """Fills a triangle; or else, for each vector of `right`, a panel of `n_left` rows, which are whole tiles."""
    done = 0
    for column in range(0, right.shape[1], WIDTH):
        height = column + WIDTH if is_triangle else n_left
        panel = offset(address_of(values), done)
        across = offset(address_of(right), column)
        for row in range(0, height, TILE):
            tile = offset(panel, row * WIDTH)
            for t in range(0, TILE * WIDTH, WIDTH):
                store(tile, t, splat(0.0))
            down = offset(address_of(left), row)
            add_sums(kind, down, left.shape[1], across, right.shape[1], address_of(weights), left.shape[0], tile)
        apply_profile(profile, panel, offset(address_of(slopes), done), height * WIDTH)
        done += height * WIDTH


@inlined
def _weighted_sum(kind: int, u: Address, column: int, weights: Address, height: int) -> lanes.Floats:
    """Σᵢ δ(u[i], u[j])·weights[i, j] down a panel, for each of its columns j."""
    across = load(u, column)
    one = splat(1.0)
    sum_0 = sum_1 = sum_2 = sum_3 = splat(0.0)
    for _ in range(0, height, TILE):
        sum_0 = sum_0 + summand(kind, splat_at(u, 0), across, one) * load(weights, 0)
        sum_1 = sum_1 + summand(kind, splat_at(u, 1), across, one) * load(weights, WIDTH)
        sum_2 = sum_2 + summand(kind, splat_at(u, 2), across, one) * load(weights, 2 * WIDTH)
        sum_3 = sum_3 + summand(kind, splat_at(u, 3), across, one) * load(weights, 3 * WIDTH)
        u = offset(u, TILE)
        weights = offset(weights, TILE * WIDTH)
    return (sum_0 + sum_1) + (sum_2 + sum_3)


@inlined
def _scaled_columns(triangle: Address, column: int, size: int, scales: Address, panel: Address) -> None:
    """Writes one vector of whole columns of a symmetric matrix as a panel, with each row times its scale."""
    own = panel_of(triangle, column)
    for row in range(column + WIDTH):
        store(panel, row * WIDTH, load(own, row * WIDTH) * splat_at(scales, row))
    for first in range(column + WIDTH, size, WIDTH):
        mirror = offset(panel_of(triangle, first), column * WIDTH)
        for row in range(WIDTH):
            scale = splat_at(scales, first + row)
            store(panel, (first + row) * WIDTH, lanes.load_column(mirror, row) * scale)


@compiled_loop
def differentiate(
    kind: int,
    coordinates: np.ndarray,
    slopes: np.ndarray,
    alpha: np.ndarray,
    by_gram: np.ndarray,
    panel: np.ndarray,
    products: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """With Dₖ = slopes ∘ δₖ for each coordinate k, writes Dₖᵀ·alpha to `products` and ⟨by_gram, Dₖ⟩ to `gradient`.

    That starts as zeros. An empty `gradient` asks for the products alone. `panel` is scratch space.
    """
    mode = lanes.flush_subnormals()
    count, size = coordinates.shape
    weights = address_of(panel)
    n_passes = 2 if gradient.size else 1  # they share one copy of the loops below, which are slow to compile
    for column in range(0, size, WIDTH):
        for own_pass in range(n_passes):
            is_gradient = own_pass == 1
            height = size
            if is_gradient:
                height = column + WIDTH
                own_slopes = panel_of(address_of(slopes), column)
                own_by_gram = panel_of(address_of(by_gram), column)
                for t in range(0, height * WIDTH, WIDTH):
                    copies = splat(2.0 if t < column * WIDTH else 1.0)  # the mirror image counts too
                    store(weights, t, copies * load(own_slopes, t) * load(own_by_gram, t))
            else:
                _scaled_columns(address_of(slopes), column, size, address_of(alpha), weights)
            for k in range(count):
                u = offset(address_of(coordinates), k * size)
                if kind == SQUARED:
                    total = _weighted_sum(SQUARED, u, column, weights, height)
                elif kind == MANHATTAN:
                    total = _weighted_sum(MANHATTAN, u, column, weights, height)
                elif kind == DOT:
                    total = _weighted_sum(DOT, u, column, weights, height)
                elif kind == MISMATCH:
                    total = _weighted_sum(MISMATCH, u, column, weights, height)
                else:
                    total = _weighted_sum(DIFFERENCE, u, column, weights, height)
                if is_gradient:
                    gradient[k] += lanes.reduce_sum(total)
                else:
                    store(address_of(products), k * size + column, total)
    lanes.set_float_mode(mode)
