"""Compiled piecewise-linear maps, which take many rows to their ranks."""

import numpy as np

from kernevo.runtime.compiling import compiled_loop


def interpolated(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`np.interp`, several times as fast: its search guesses a branch for each step, and is wrong half the time."""
    out = np.array(values, float)
    _interpolate(out, np.array(knots, float), np.array(heights, float), np.zeros(len(out), np.uint32))
    return out


@compiled_loop
def _interpolate(values: np.ndarray, knots: np.ndarray, heights: np.ndarray, below: np.ndarray) -> None:
    """All the values take each step of the bisection together."""
    span = knots.size
    while span > 1:
        half = np.uint32(span >> 1)
        for i in range(values.size):
            middle = np.uint32(below[i] + half)
            below[i] = middle if knots[middle] <= values[i] else below[i]
        span -= span >> 1
    last = np.uint32(knots.size - 1)
    for i in range(values.size):
        low = below[i]
        high = np.uint32(low + (low < last))
        slope = (heights[high] - heights[low]) / (knots[high] - knots[low])
        is_at_a_knot = (values[i] <= knots[low]) | (values[i] >= knots[last])
        values[i] = heights[low] if is_at_a_knot else heights[low] + slope * (values[i] - knots[low])
